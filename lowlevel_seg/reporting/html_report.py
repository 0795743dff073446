"""Renders the report as one self-contained HTML page."""

import base64
from pathlib import Path
from typing import NamedTuple

import jinja2

from lowlevel_seg.reporting.contents import ReportContents, Section
from lowlevel_seg.reporting.galleries import Gallery, build_difference_galleries, build_galleries
from lowlevel_seg.reporting.robustness_plots import draw_robustness_plots
from lowlevel_seg.reporting.tradeoff import draw_tradeoff
from lowlevel_seg.reporting.training_curves import assign_colors, draw_training_curves


class _Figures(NamedTuple):
    """The plots and galleries of one section."""

    colors: dict[str, str]  # by method name
    training_svg: bytes | None
    robustness_pngs: list[bytes]
    difference_galleries: list[Gallery]
    galleries: list[Gallery]


def render_html(contents: ReportContents) -> str:
    """Render the tables, with the plots and the galleries."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,  # By default, a misspelled attribute renders as empty text.
    )
    environment.filters["data_url"] = _encode_data_url
    return environment.get_template("html_report.html").render(
        contents=contents,
        sections=[(section, _draw_figures(section)) for section in contents.sections],
        tradeoff_svg=draw_tradeoff(contents.experiments) if contents.paper_tables else None,
    )


def _draw_figures(section: Section) -> _Figures:
    comparison = section.comparison
    colors = assign_colors(comparison) if comparison.has_training_logs else {}
    return _Figures(
        colors={method.name: color for method, color in colors.items()},
        training_svg=draw_training_curves(comparison) if colors else None,
        robustness_pngs=draw_robustness_plots(comparison),
        difference_galleries=build_difference_galleries(comparison),
        galleries=build_galleries(comparison) if colors else [],
    )


def _encode_data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
