"""The maximum image size, and a context manager that raises Pillow's default limit to it."""

import threading

from PIL import Image

#: Above the 400 megapixels of a medium-format camera's pixel-shift mode.
MAX_PIXELS = 500_000_000


class _RaisedPillowLimit:
    """Raises `Image.MAX_IMAGE_PIXELS` while any thread is inside, then restores the host process's value.

    Pillow has no per-call limit, and its default is below the size of a phone's images.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entry_count = 0
        self._host_limit: int | None = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._entry_count:
                self._host_limit = Image.MAX_IMAGE_PIXELS
                # With a margin, so that `validate_pixel_count` rejects an image before Pillow warns about it.
                Image.MAX_IMAGE_PIXELS = 2 * MAX_PIXELS
            self._entry_count += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._entry_count -= 1
            if not self._entry_count:
                Image.MAX_IMAGE_PIXELS = self._host_limit


raised_pillow_limit = _RaisedPillowLimit()


def validate_pixel_count(pixel_count: int) -> None:
    """Raise `DecompressionBombError` if `pixel_count` exceeds `MAX_PIXELS`."""
    if pixel_count > MAX_PIXELS:
        raise Image.DecompressionBombError
