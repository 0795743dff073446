"""Renders a table as LaTeX floats that each fit a page.

A `longtable` is not allowed in the two-column layouts of conferences, and cannot be scaled to the line width.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from lowlevel_seg.reporting.latex_text import escape_latex
from lowlevel_seg.reporting.table import Table, TableCell, TableRow

# These describe \footnotesize text on a page of the `article` class, which is smaller than those of conferences.
_MAX_LINE_COUNT = 46  # of rows, footnotes and the caption
_CHARACTERS_PER_LINE = 80
_MAX_ROW_LENGTH = 135  # in characters; a longer row would be scaled below two thirds
_MAX_LABEL_LENGTH = 60  # counted toward that length, so that a long name leaves room for several columns
_COLUMN_GAP = 2
_MAX_PENDING_FLOAT_COUNT = 8  # LaTeX fails if several dozen floats are waiting for a page.
_MINUS_SIGN = re.compile(r"-(?=\d)")
_DEVIATION = re.compile(r" \$\\pm\$ (.*)")


def render_latex(table: Table) -> str:
    """Render one `table*` float per page, all with one table number. They need the booktabs and adjustbox packages."""
    parts = [part for column_part in _split_columns(table) for part in _split_rows(column_part)]
    lines = []
    for index, part in enumerate(parts):
        if index and index % _MAX_PENDING_FLOAT_COUNT == 0:
            lines.append(r"\clearpage")
        lines += _format_float(part, is_continuation=index > 0)
    return "\n".join(lines) + "\n"


def _split_columns(table: Table) -> Iterator[Table]:
    """Split a wide table between its datasets, into parts that each repeat the labels."""
    label_lengths = [sum(len(label) + _COLUMN_GAP for label in row.labels) for row in table.rows]
    available_length = _MAX_ROW_LENGTH - min(max(label_lengths), _MAX_LABEL_LENGTH)
    column_lengths = []
    for index, heading in enumerate(table.column_headings):
        # The deviation is set in a smaller font, without spaces.
        texts = [heading.name, *(row.cells[index].text.replace(" ± 0", "") for row in table.rows)]
        column_lengths.append(max(map(len, texts)) + _COLUMN_GAP)
    first_dataset_index = next((index for index, heading in enumerate(table.column_headings) if heading.dataset), 0)
    starts = [0]
    for block in _group_columns(table, column_lengths, available_length):
        # Leading columns, such as the seed count, stay with the first dataset.
        is_first_dataset = block.start == first_dataset_index
        if block.start and not is_first_dataset and sum(column_lengths[starts[-1] : block.stop]) > available_length:
            starts.append(block.start)
    for start, stop in pairwise([*starts, len(column_lengths)]):
        rows = [row._replace(cells=row.cells[start:stop]) for row in table.rows]
        yield replace(table, column_headings=table.column_headings[start:stop], rows=rows)


def _group_columns(table: Table, column_lengths: Sequence[int], max_length: int) -> Iterator[range]:
    """Yield the column indices of each dataset, in equal blocks if they exceed `max_length`."""
    start = 0
    for _, span in table.list_dataset_spans():
        stop = start + span
        block_size = math.ceil(span / math.ceil(sum(column_lengths[start:stop]) / max_length))
        for block_start in range(start, stop, block_size):
            yield range(block_start, min(block_start + block_size, stop))
        start = stop


def _split_rows(table: Table) -> Iterator[Table]:
    """Split a long table into parts that each fit a page, with the footnotes that their cells refer to."""
    caption_line_count = _count_lines(f"{table.title} {table.note}")
    rows: list[TableRow] = []
    footnotes: dict[str, str] = {}
    for block in _group_rows(table.rows):
        markers = [marker for row in block for cell in row.cells for marker in cell.footnote_marker.split(",")]
        block_footnotes = {marker: table.footnotes[marker] for marker in markers if marker}
        footnote_line_count = sum(map(_count_lines, (footnotes | block_footnotes).values()))
        if rows and caption_line_count + len(rows) + len(block) + footnote_line_count > _MAX_LINE_COUNT:
            yield replace(table, rows=rows, footnotes=footnotes)
            rows = []
            footnotes = {}
        rows += block
        footnotes |= block_footnotes
    yield replace(table, rows=rows, footnotes=footnotes)


def _group_rows(rows: Sequence[TableRow]) -> list[list[TableRow]]:
    """Group each row with the following ones that have no label of their own."""
    blocks: list[list[TableRow]] = []
    for row in rows:
        if row.labels[0] or not blocks:
            blocks.append([])
        blocks[-1].append(row)
    return blocks


def _count_lines(text: str) -> int:
    return math.ceil(len(text) / _CHARACTERS_PER_LINE)


def _format_float(table: Table, is_continuation: bool) -> list[str]:
    if is_continuation:
        caption = [r"\addtocounter{table}{-1}", rf"\caption[]{{{escape_latex(table.title)} (continued).}}"]
    else:
        label = re.sub(r"\W", "-", table.name, flags=re.ASCII)
        caption = [rf"\caption{{{escape_latex(f'{table.title}. {table.note}')}}}", rf"\label{{tab:{label}}}"]
    value_alignments = ["l" if heading.is_text else "r" for heading in table.column_headings]
    alignments = "l" * len(table.label_headings) + "".join(value_alignments)
    lines = [
        r"\begin{table*}",
        r"\centering",
        *caption,
        r"\footnotesize\setlength{\tabcolsep}{4pt}",
        r"\begin{adjustbox}{max width=\linewidth}",
        rf"\begin{{tabular}}{{{alignments}}}",
        r"\toprule",
        *_format_header(table),
        r"\midrule",
        *(_format_row([*map(escape_latex, row.labels), *map(_format_cell, row.cells)]) for row in table.rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{adjustbox}",
    ]
    for marker, text in table.footnotes.items():
        lines.append(rf"\par\smallskip\raggedright\textsuperscript{{{escape_latex(marker)}}} {escape_latex(text)}")
    lines.append(r"\end{table*}")
    return lines


def _format_header(table: Table) -> list[str]:
    lines = []
    if any(heading.dataset for heading in table.column_headings):
        cells = [""] * len(table.label_headings)
        rules = ""
        column_count = len(cells)
        for dataset, span in table.list_dataset_spans():
            cells.append(rf"\multicolumn{{{span}}}{{c}}{{{escape_latex(dataset)}}}")
            if dataset:
                rules += rf"\cmidrule(lr){{{column_count + 1}-{column_count + span}}}"
            column_count += span
        lines += [_format_row(cells), rules]
    column_names = [heading.name for heading in table.column_headings]
    lines.append(_format_row([escape_latex(name) for name in (*table.label_headings, *column_names)]))
    return lines


def _format_row(escaped_cells: Sequence[str]) -> str:
    return " & ".join(escaped_cells) + r" \\"


def _format_cell(cell: TableCell) -> str:
    text = _MINUS_SIGN.sub("$-$", escape_latex(cell.text))
    text = _DEVIATION.sub(r"{\\tiny$\\pm$\1}", text)
    if cell.is_bold:
        text = rf"\textbf{{{text}}}"
    if cell.footnote_marker:
        text += rf"\textsuperscript{{{escape_latex(cell.footnote_marker)}}}"
    return text
