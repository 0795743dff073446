import pytest

from lowlevel_seg.reporting import html_report


@pytest.fixture
def stub_plot(monkeypatch):
    """Skip drawing the plots, which takes most of the command's time."""
    for name in ("draw_training_curves", "draw_tradeoff"):
        monkeypatch.setattr(html_report, name, lambda _: b"")
