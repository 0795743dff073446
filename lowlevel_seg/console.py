"""Prints tables to the terminal."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

_MAX_WIDTH = 10_000  # A truncated score is worse than a long line.


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table. Its cells are plain text, since they hold users' file names."""
    table = Table(*header, box=box.SIMPLE_HEAD, show_edge=False)
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, emoji=False, highlight=False, width=_MAX_WIDTH)
    console.print(title, style="bold")
    console.print(table)
    console.print()


def format_score(score: float | None, left_out: int = 0, interval: Sequence[float] | None = None) -> str:
    """Format a score with its confidence interval, and the number of images on which it is undefined."""
    if score is None:
        return "undefined"
    text = f"{score:.4f}"
    if interval:
        text += f" [{interval[0]:.4f}, {interval[1]:.4f}]"
    if left_out:
        text += f" ({left_out} left out)"
    return text


def format_scoring_conditions(image_count: int, result: Mapping[str, Any]) -> str:
    """Format the image count, with the negatives and the threshold that a stored result records."""
    text = f"{image_count} images"
    if "negatives" in result:
        text += f", {result['negatives']} negatives"
    threshold = result.get("threshold", result.get("image_threshold"))
    return text if threshold is None else f"{text}, threshold {threshold:g}"


def print_scores(title: str, result: Mapping[str, Any], dataset: str) -> None:
    """Print one dataset of a stored result, with a row per metric and a column per protocol."""
    scores = result["scores"][dataset]

    def format_cell(protocol: str, metric: str) -> str:
        left_out = result.get("left_out", {}).get(dataset, {}).get(protocol, {}).get(metric, 0)
        interval = result.get("intervals", {}).get(dataset, {}).get(protocol, {}).get(metric)
        return format_score(scores[protocol][metric], left_out, interval)

    metrics = next(iter(scores.values()))
    rows = [[metric, *(format_cell(protocol, metric) for protocol in scores)] for metric in metrics]
    print_table(title, ["metric", *scores], rows)
