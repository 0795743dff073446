"""Renders the report's plots as reproducible SVG files."""

import io
import warnings
from typing import Any

from matplotlib.figure import Figure

#: Text stays text, so that the browser supplies the fonts for users' names, in which `$` must not start mathtext.
SVG_STYLE: dict[Any, Any] = {"svg.hashsalt": "fixed", "svg.fonttype": "none", "font.size": 9, "text.parse_math": False}


def render_svg(figure: Figure) -> bytes:
    """Render a figure. Call it under `rc_context(SVG_STYLE)`."""
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # Matplotlib's font only measures the text.
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    return buffer.getvalue()
