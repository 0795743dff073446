"""Prints the report's main tables to the terminal."""

from collections.abc import Sequence
from typing import Any

from rich.text import Text

from lowlevel_seg.console import print_table
from lowlevel_seg.reporting.table import Table, TableCell


def print_tables(tables: Sequence[Table], max_row_count: int | None = None) -> None:
    """Print each table below its note and footnotes, with at most `max_row_count` of its rows."""
    for table in tables:
        header = list(table.label_headings)
        previous_dataset = ""
        for dataset, name, _ in table.column_headings:
            header.append(name if dataset == previous_dataset else f"{dataset}\n{name}".strip())
            previous_dataset = dataset
        rows = [[*row.labels, *map(_format_cell, row.cells)] for row in table.rows[:max_row_count]]
        lines = [table.title, table.note, *(f"({marker}) {text}" for marker, text in table.footnotes.items())]
        if len(rows) < len(table.rows):
            lines.append(f"The first {len(rows)} of the {len(table.rows)} rows in {table.name}.md:")
        print_table("\n".join(lines), header, rows)


def _format_cell(cell: TableCell) -> Any:
    """Return a `Text`, which `print_table` passes to rich as it does a string."""
    text = f"{cell.text} ({cell.footnote_marker})" if cell.footnote_marker else cell.text
    return Text(text, style="bold" if cell.is_bold else "")
