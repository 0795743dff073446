"""The font of captions and legends."""

from importlib.util import find_spec
from pathlib import Path

from PIL import ImageFont

_FONT_SIZE = 12
_ELLIPSIS = "…"


def load_font() -> ImageFont.FreeTypeFont:
    """Load Matplotlib's DejaVu Sans, without importing Matplotlib. Pillow's default font lacks accented letters."""
    spec = find_spec("matplotlib")
    assert spec is not None
    return ImageFont.truetype(Path(str(spec.origin)).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", _FONT_SIZE)


def truncate_text(text: str, font: ImageFont.FreeTypeFont, max_width: int) -> str:
    """Fit `text` on one line of `max_width` pixels. The start is removed, since file names differ most at the end."""
    text = " ".join(text.splitlines())[-max(max_width, 1) :]
    while font.getlength(text) > max_width and len(text) > 1:
        text = _ELLIPSIS + text[2:]
    return text
