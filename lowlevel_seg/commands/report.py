"""Finds the results of `train`, `evaluate` and `score`, and writes the report in every format."""

import logging
import re
from pathlib import Path

from lowlevel_seg.config.schema import ReportConfig
from lowlevel_seg.errors import InputError, format_truncated_list
from lowlevel_seg.reporting.console_tables import print_tables
from lowlevel_seg.reporting.contents import ReportContents, build_contents
from lowlevel_seg.reporting.html_report import render_html
from lowlevel_seg.reporting.latex import render_latex
from lowlevel_seg.reporting.markdown import render_markdown
from lowlevel_seg.reporting.stored_results import find_results
from lowlevel_seg.storage.files import write_bytes, write_csv
from lowlevel_seg.storage.ownership import remove_generated_output, reserve_outputs

logger = logging.getLogger(__name__)

_INDEX_FILE = "index.html"
_TABLE_SUFFIXES = ("md", "tex", "csv")
_TABLE_FILE_NAME = re.compile(r"((runs|experiments|evaluations)_.+|(refinement|tableB?)\d+)\.(md|tex|csv)")
_MAX_PRINTED_ROW_COUNT = 40


def run_command(config: ReportConfig) -> None:
    """Write the report of every result below `config.runs`, and print its main tables."""
    results = find_results(config.runs)
    if results.is_empty:
        raise InputError(
            f"There is no finished run in runs={format_truncated_list(config.runs)}, and no output of evaluate or "
            "score. Train one, or set runs=DIR."
        )
    contents = build_contents(results, config)
    output_directory = config.output or config.runs[0] / "report"
    _write_report(output_directory, contents)
    for section in contents.sections:
        print_tables(section.main_tables, _MAX_PRINTED_ROW_COUNT)
    logger.info(contents.summary)
    logger.info("Report: %s, with each table beside it as .md, .tex and .csv", output_directory / _INDEX_FILE)


def _write_report(output_directory: Path, contents: ReportContents) -> None:
    tables = contents.list_tables()
    index_path = output_directory / _INDEX_FILE
    table_paths = [output_directory / f"{table.name}.{suffix}" for table in tables for suffix in _TABLE_SUFFIXES]
    reserve_outputs("report", [index_path, *table_paths])
    html = render_html(contents)
    _remove_stale_tables(output_directory, set(table_paths))
    for table in tables:
        _write_text(output_directory / f"{table.name}.md", render_markdown(table))
        _write_text(output_directory / f"{table.name}.tex", render_latex(table))
        csv_rows = [record.values() for record in table.records]
        write_csv(output_directory / f"{table.name}.csv", list(table.records[0]), csv_rows)
    # Written last, because the previous index identifies the tables that have no ownership record.
    _write_text(index_path, html)


def _remove_stale_tables(output_directory: Path, current_paths: set[Path]) -> None:
    """Delete an earlier report's tables that this report lacks, unless they were edited."""
    for path in list(output_directory.glob("*")):
        if _TABLE_FILE_NAME.fullmatch(path.name) and path not in current_paths:
            remove_generated_output("report", path)


def _write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="replace"), durable=False)
