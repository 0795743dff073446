"""Legends and their text."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from lowlevel_seg.visualization.fonts import load_font, truncate_text
from lowlevel_seg.visualization.legend import LegendEntry, append_legend
from tests.support.images import generate_image


@settings(max_examples=12)
@given(st.integers(30, 500), st.lists(st.text(max_size=60), min_size=1, max_size=12))
def test_append_legend_shows_every_color_below_unchanged_image(width, labels):
    image = generate_image(size=(width, 20))
    entries = [LegendEntry(label, (250, 10 * index, 7)) for index, label in enumerate(labels)]
    pixels = np.asarray(append_legend(image, entries))
    np.testing.assert_array_equal(pixels[:20], image)
    for entry in entries:
        assert (pixels[20:] == entry.color).all(2).sum() > 100


def test_append_legend_adds_nothing_without_entries():
    assert append_legend(generate_image(), [], "title") == generate_image()


def test_load_font_has_accented_letters():
    assert len({bytes(load_font().getmask(letter)) for letter in "cçčć\uffff"}) == 5


def test_truncate_text_keeps_end():
    font = load_font()
    assert truncate_text("a.jpg", font, 100) == "a.jpg"
    text = truncate_text("directory/" * 500 + "a.jpg", font, 100)
    assert text.endswith("/a.jpg")
    assert 85 < font.getlength(text) <= 100
