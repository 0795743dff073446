"""Builds the tables of the user's methods: their scores, their differences, and the images that differ most."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

from lowlevel_seg.reporting.columns import ScoreColumn
from lowlevel_seg.reporting.differences import Difference
from lowlevel_seg.reporting.method_comparisons import MethodComparison
from lowlevel_seg.reporting.methods import DatasetResults, Method
from lowlevel_seg.reporting.significance import adjust_p_values
from lowlevel_seg.reporting.table import (
    PARAMETERS_HEADING,
    ColumnHeading,
    Table,
    TableCell,
    TableRow,
    format_metric_name,
    format_seed_statistics,
    format_value,
    statistics_to_record,
)

SIGNIFICANCE_LEVEL = 0.05
_MIN_PRINTED_P_VALUE = 0.001
_LABEL_HEADINGS = ("Experiment", "Scored on", "Metric")
_ONE_SEED_MARKER = "a"
_ONE_SEED_NOTE = "A method has one seed, so seed variation is not covered: the result holds for that model only."
_IMAGE_COVERAGE_NOTES = {
    "approximate": (
        "b",
        "This score pools pixels or curves over the dataset. The difference and the seed variation are those of the "
        "pooled score; the image variation is approximated as twice the variance of the images' own scores.",
    ),
    "none": (
        "c",
        "Per-image scores are missing or do not apply, so the result holds for these images only.",
    ),
    "other images": ("d", "The two were scored on different images, so they are not tested."),
}


def build_main_tables(comparison: MethodComparison) -> list[Table]:
    """Build the table of scores and, if there is a baseline to compare with, the table of differences."""
    tables = [_build_score_table(comparison)]
    if comparison.differences:
        tables.append(_build_difference_table(comparison))
    return tables


def build_image_table(comparison: MethodComparison) -> Table:
    """Build a table of the images on which each method differs most from the baseline, by the first metric."""
    assert comparison.baseline is not None
    headings = [ColumnHeading("", name) for name in ("Baseline", "Experiment", "Difference")]
    title = f"{comparison.title}, the images that differ most from {comparison.baseline.name}"
    note = "Each image's own score, averaged over seeds."
    table = Table(f"{comparison.name}_images", title, note, [*_LABEL_HEADINGS, "Image"], headings)
    primary_columns = comparison.primary_columns
    for difference in comparison.differences:
        if difference.column not in primary_columns:
            continue
        metric = difference.column.metric
        for image in difference.largest_differences:
            cells = [
                TableCell(format_value(image.baseline_score, metric)),
                TableCell(format_value(image.score, metric)),
                TableCell(format_value(image.difference, metric, "+")),
            ]
            table.rows.append(TableRow([*_list_labels(comparison, difference), image.name], cells))
            values = {"ours": image.score, "baseline_score": image.baseline_score, "difference": image.difference}
            table.records.append(_identify_difference(comparison, difference) | {"image": image.name} | values)
    return table


def _build_score_table(comparison: MethodComparison) -> Table:
    """Build a table with a row per method, and the best mean of each column in bold."""
    methods = comparison.methods
    columns = comparison.columns
    references = {}  # The first results on each dataset, which define its images.
    for method in reversed(methods):
        references.update(method.datasets)

    has_parameters = any(method.experiment for method in methods)
    headings = [ColumnHeading("", "Seeds"), *([PARAMETERS_HEADING] if has_parameters else [])]
    for column in columns:
        dataset = f"{column.dataset} ({references[column.dataset].image_count} images)"
        headings.append(ColumnHeading(dataset, f"{_format_metric(column, columns)} {'↑' if column.sign > 0 else '↓'}"))
    table = Table(comparison.name, comparison.title, _format_score_note(comparison), ["Experiment"], headings)

    cells_by_column = [_build_score_cells(table, methods, column, references[column.dataset]) for column in columns]
    for method, score_cells in zip(methods, zip(*cells_by_column, strict=True), strict=True):
        cells = [TableCell(str(method.seed_count))]
        if has_parameters:
            cells.append(TableCell(f"{method.experiment.parameters_millions:.2f}" if method.experiment else ""))
        table.rows.append(TableRow([method.name], [*cells, *score_cells]))
        table.records += [_score_to_record(method, column) for column in columns if column.dataset in method.datasets]
    return table


def _build_difference_table(comparison: MethodComparison) -> Table:
    """Build a table with a row per method and score. Its tests are one family, for which they are corrected."""
    assert comparison.baseline is not None
    differences = comparison.differences
    tests = [difference.test for difference in differences if difference.test]
    adjusted_p_values = iter(adjust_p_values([test.p_value for test in tests]))
    note = "Each experiment minus the baseline. The t-test treats seeds and images as random, except where marked."
    if len(tests) > 1:
        note += f" Corrected for {len(tests)} comparisons: p by Holm's method, the intervals by Bonferroni's."
    headings = [
        ColumnHeading("", "Difference"),
        ColumnHeading("", f"{1 - SIGNIFICANCE_LEVEL:.0%} interval"),
        ColumnHeading("", "p"),
        ColumnHeading("", "Result", is_text=True),
    ]
    title = f"{comparison.title}, against {comparison.baseline.name}"
    table = Table(f"{comparison.name}_differences", title, note, _LABEL_HEADINGS, headings)
    for difference in differences:
        p_value = next(adjusted_p_values) if difference.test else None
        _add_difference_row(table, comparison, difference, p_value, len(tests))
    table.footnotes = dict(sorted(table.footnotes.items()))
    return table


def _format_score_note(comparison: MethodComparison) -> str:
    protocols = {column.protocol for column in comparison.columns}
    sentences = [f"{protocols.pop().capitalize()} protocol."] if len(protocols) == 1 else []
    if any(method.seed_count > 1 for method in comparison.methods):
        sentences.append("Mean ± standard deviation over seeds.")
    if any(method.seed_count == 1 for method in comparison.methods):
        sentences.append("With one seed, seed variation is not covered.")
    if len(comparison.methods) > 1:
        sentences.append("The best mean is in bold.")
    if comparison.omitted_settings:
        sentences.append(f"Unless named: {', '.join(comparison.omitted_settings)}.")
    return " ".join(sentences)


def _format_metric(column: ScoreColumn, columns: Sequence[ScoreColumn]) -> str:
    name = format_metric_name(column.metric)
    has_several_protocols = any(other.protocol != column.protocol for other in columns)
    return f"{name} ({column.protocol})" if has_several_protocols else name


def _build_score_cells(
    table: Table, methods: Sequence[Method], column: ScoreColumn, reference: DatasetResults
) -> list[TableCell]:
    """Build one column. Only methods that were scored on the same images compete for bold."""
    cells = [TableCell()] * len(methods)
    signed_means: dict[Hashable, dict[int, float]] = defaultdict(dict)  # by set of images, then by row index
    for index, method in enumerate(methods):
        results = method.datasets.get(column.dataset)
        statistics = results.aggregate_score(column.protocol, column.metric) if results else None
        if results is None or statistics is None:
            continue
        if column.includes_negatives and not signed_means:  # The first row with this score defines the negatives.
            reference = replace(
                reference, negative_count=results.negative_count, negative_names_digest=results.negative_names_digest
            )
        marker = ""
        if not results.has_same_images(reference, column.includes_negatives):
            marker = "*"
            table.footnotes[marker] = "Scored on other images than the column's unmarked rows, so not comparable."
        image_set = results.get_image_set_key(column.includes_negatives) if marker else None
        signed_means[image_set][index] = column.sign * statistics.mean
        cells[index] = TableCell(format_seed_statistics(statistics, column.metric, method.seed_count), marker)
    for means in signed_means.values():
        best_mean = max(means.values())
        for index, mean in means.items():
            cells[index] = cells[index]._replace(is_bold=len(means) > 1 and mean == best_mean)
    return cells


def _score_to_record(method: Method, column: ScoreColumn) -> dict[str, object]:
    results = method.datasets[column.dataset]
    return {
        "experiment": method.name,
        **column._asdict(),
        **statistics_to_record(results.aggregate_score(column.protocol, column.metric)),
        "images": results.image_count,
        "millions": method.experiment.parameters_millions if method.experiment else None,
        "runs": "; ".join(seed.source for seed in results.seeds),
    }


def _add_difference_row(
    table: Table, comparison: MethodComparison, difference: Difference, p_value: float | None, test_count: int
) -> None:
    metric = difference.column.metric
    test = difference.test
    interval = test.compute_interval(SIGNIFICANCE_LEVEL / test_count) if test else (None, None)
    test_outcome = _format_test_outcome(difference, p_value)
    cells = [
        TableCell(format_value(difference.value, metric, "+")),
        TableCell(f"[{', '.join(format_value(bound, metric, '+') for bound in interval)}]" if test else ""),
        TableCell(_format_p_value(p_value)),
        TableCell(
            test_outcome, _add_coverage_footnotes(table, difference), is_bold=test_outcome in ("better", "worse")
        ),
    ]
    table.rows.append(TableRow(_list_labels(comparison, difference), cells))
    table.records.append(
        {
            **_identify_difference(comparison, difference),
            "difference": difference.value,
            "lower": interval[0],
            "upper": interval[1],
            "p_value": p_value,
            "uncorrected_p_value": test.p_value if test else None,
            "standard_error": test.standard_error if test else None,
            "degrees_of_freedom": test.degrees_of_freedom if test else None,
            "covers_seeds": difference.covers_seeds,
            "covers_images": difference.image_coverage,
        }
    )


def _format_test_outcome(difference: Difference, p_value: float | None) -> str:
    if p_value is None:
        return "not tested"
    if p_value >= SIGNIFICANCE_LEVEL:
        return "not significant"
    test_outcome = "better" if difference.column.sign * difference.value > 0 else "worse"
    return test_outcome if difference.covers_seeds else f"{test_outcome} for this seed"


def _format_p_value(p_value: float | None) -> str:
    if p_value is None:
        return ""
    return f"<{_MIN_PRINTED_P_VALUE}" if p_value < _MIN_PRINTED_P_VALUE else f"{p_value:.3f}"


def _add_coverage_footnotes(table: Table, difference: Difference) -> str:
    """Add a footnote for each source of variation that the test does not fully cover, and return their markers."""
    footnotes = {} if difference.covers_seeds else {_ONE_SEED_MARKER: _ONE_SEED_NOTE}
    if difference.image_coverage in _IMAGE_COVERAGE_NOTES:
        marker, text = _IMAGE_COVERAGE_NOTES[difference.image_coverage]
        footnotes[marker] = text
    table.footnotes |= footnotes
    return ",".join(footnotes)


def _list_labels(comparison: MethodComparison, difference: Difference) -> list[str]:
    return [difference.method.name, difference.column.dataset, _format_metric(difference.column, comparison.columns)]


def _identify_difference(comparison: MethodComparison, difference: Difference) -> dict[str, object]:
    assert comparison.baseline is not None
    return {"experiment": difference.method.name, "baseline": comparison.baseline.name, **difference.column._asdict()}
