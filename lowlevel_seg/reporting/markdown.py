"""Renders a table as Markdown. Names and paths are user input, so every cell is escaped."""

import re
from collections.abc import Iterable

from lowlevel_seg.reporting.table import Table, TableCell

# An underscore between two alphanumeric characters does not start emphasis, so it needs no escape.
_MARKDOWN_SPECIAL_CHARACTER = re.compile(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])")


def render_markdown(table: Table) -> str:
    """Render a heading, the note, a pipe table and the footnotes."""
    alignments = ["---|" if heading.is_text else "--:|" for heading in table.column_headings]
    lines = [
        format_markdown_row(map(escape_markdown, table.list_flat_headings())),
        "|" + "---|" * len(table.label_headings) + "".join(alignments),
    ]
    for row in table.rows:
        cells = [*map(escape_markdown, row.labels), *map(_format_markdown_cell, row.cells)]
        lines.append(format_markdown_row(cells))

    paragraphs = [f"## {escape_markdown(table.title)}", escape_markdown(table.note), "\n".join(lines)]
    for marker, text in table.footnotes.items():
        paragraphs.append(escape_markdown(f"{marker} {text}"))
    return "\n\n".join(paragraphs) + "\n"


def format_markdown_row(escaped_cells: Iterable[str]) -> str:
    return f"| {' | '.join(escaped_cells)} |"


def _format_markdown_cell(cell: TableCell) -> str:
    text = escape_markdown(f"{cell.text} {cell.footnote_marker}")
    return f"**{text}**" if cell.is_bold else text


def escape_markdown(text: str) -> str:
    return _MARKDOWN_SPECIAL_CHARACTER.sub(r"\\\g<0>", " ".join(text.split()))
