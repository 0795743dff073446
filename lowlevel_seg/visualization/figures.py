"""What all Matplotlib plots share: labels as plain text, and rendering to an image."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image


@contextmanager
def disable_mathtext() -> Iterator[None]:
    """Render labels literally. They hold users' names, in which `$` must not start mathtext."""
    with rc_context({"text.parse_math": False}):
        yield


def add_legend(axes: Axes, handles: Sequence[Artist], labels: Iterable[str]) -> None:
    """Add a legend that shows every label."""
    # Matplotlib omits a label that starts with `_`, so each one starts with a space.
    axes.legend(handles, [f" {label}" for label in labels], loc="best")


def render_figure(figure: Figure) -> Image.Image:
    """Render `figure` as an RGB image."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
