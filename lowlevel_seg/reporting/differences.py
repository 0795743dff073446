"""Compares each method with the baseline: a test per score, and the images on which the two differ most."""

from collections.abc import Sequence
from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from lowlevel_seg.metrics.functional.histogram import Float64Array
from lowlevel_seg.reporting.columns import ScoreColumn
from lowlevel_seg.reporting.image_scores import ImageScores, read_image_scores
from lowlevel_seg.reporting.methods import Method, SeedResult
from lowlevel_seg.reporting.significance import DifferenceTest, compute_difference_test, linearize_class_mean

_LISTED_IMAGE_COUNT = 5
_MEAN_TOLERANCE = 1e-6

#: How a test accounts for the choice of images. "approximate": the dataset's score is not the mean of its images'.
ImageCoverage = Literal["exact", "approximate", "none", "other images"]


class ImageDifference(NamedTuple):
    """One image's scores, each averaged over seeds."""

    name: str
    score: float
    baseline_score: float

    @property
    def difference(self) -> float:
        """The method's score minus the baseline's."""
        return self.score - self.baseline_score


class Difference(NamedTuple):
    """The comparison of one method with the baseline on one score."""

    method: Method
    column: ScoreColumn
    value: float  # the method's mean minus the baseline's
    test: DifferenceTest | None
    covers_seeds: bool
    image_coverage: ImageCoverage
    largest_differences: list[ImageDifference]
    example_differences: list[ImageDifference]  # of the images in the method's `predictions.png`


class _ImageMatrices(NamedTuple):
    scores: Float64Array  # (S, N), NaN where undefined
    contributions: Float64Array  # (S, N): to the dataset's score. Except for mIoU, these are the scores.
    is_pooled: bool  # whether the dataset's score differs from the mean of `scores`


class _SeedScores(NamedTuple):
    dataset_scores: Float64Array  # (S,)
    images: _ImageMatrices | None


class _MethodReader:
    """Reads each per-image file of one method once, and releases them with this object."""

    def __init__(self, method: Method) -> None:
        self.method = method
        self._read_file = cache(read_image_scores)

    def _read_table(self, seed: SeedResult, column: ScoreColumn) -> ImageScores | None:
        """Return the rows of the images that `column` covers."""
        table = self._read_file(seed.per_image_path).get(seed.per_image_group)
        if table is None or column.includes_negatives:
            return table
        return table.split_negatives(self.method.datasets[column.dataset].negative_count)[0]

    def list_image_names(self, column: ScoreColumn) -> list[str]:
        results = self.method.datasets.get(column.dataset)
        image_scores = self._read_table(results.seeds[0], column) if results else None
        return list(image_scores.rows) if image_scores else []

    def read_scores(self, column: ScoreColumn, image_names: list[str]) -> _SeedScores | None:
        """Return the scores of the seeds that define `column`, or None if none does."""
        results = self.method.datasets.get(column.dataset)
        seeds = results.list_defined_seeds(column.protocol, column.metric) if results else []
        if not seeds:
            return None
        dataset_scores = np.array([score for _, score in seeds])
        tables = [self._read_table(seed, column) for seed, _ in seeds]
        complete_tables = [
            table for table in tables if table and table.has_scores(column.per_image_heading, image_names)
        ]
        if len(complete_tables) < len(seeds) or column.is_image_level:
            return _SeedScores(dataset_scores, None)
        scores = np.stack([table.parse_column(column.per_image_heading, image_names) for table in complete_tables])
        contributions = np.stack([_compute_contributions(table, column, image_names) for table in complete_tables])
        means = np.ma.masked_invalid(scores).mean(1).filled(np.nan)
        is_pooled = not np.allclose(means, dataset_scores, rtol=_MEAN_TOLERANCE, atol=_MEAN_TOLERANCE)
        return _SeedScores(dataset_scores, _ImageMatrices(scores, contributions, is_pooled))


def compare_methods(methods: Sequence[Method], baseline: Method, columns: Sequence[ScoreColumn]) -> list[Difference]:
    """Compare every other method with `baseline`, on each column that both have."""
    baseline_reader = _MethodReader(baseline)
    image_names = {column: baseline_reader.list_image_names(column) for column in columns}
    baseline_scores = {}
    for column in columns:
        if scores := baseline_reader.read_scores(column, image_names[column]):
            baseline_scores[column] = scores

    differences = []
    for method in methods:
        if method is baseline:
            continue
        reader = _MethodReader(method)
        for column, reference_scores in baseline_scores.items():
            names = image_names[column]
            if scores := reader.read_scores(column, names):
                differences.append(_compare_scores(method, baseline, column, scores, reference_scores, names))
    return differences


def _compute_contributions(table: ImageScores, column: ScoreColumn, image_names: list[str]) -> Float64Array:
    if class_headings := column.list_class_headings(table.header):
        return linearize_class_mean(np.stack([table.parse_column(heading, image_names) for heading in class_headings]))
    return table.parse_column(column.per_image_heading, image_names)


def _compare_scores(
    method: Method,
    baseline: Method,
    column: ScoreColumn,
    scores: _SeedScores,
    baseline_scores: _SeedScores,
    image_names: Sequence[str],
) -> Difference:
    value = float(scores.dataset_scores.mean() - baseline_scores.dataset_scores.mean())
    covers_seeds = min(len(scores.dataset_scores), len(baseline_scores.dataset_scores)) > 1
    if not method.datasets[column.dataset].has_same_images(
        baseline.datasets[column.dataset], column.includes_negatives
    ):
        return Difference(method, column, value, None, covers_seeds, "other images", [], [])

    image_coverage: ImageCoverage = "none"
    paired_scores = None
    image_differences = []
    images = scores.images
    baseline_images = baseline_scores.images
    if images and baseline_images:
        image_differences = _sort_images(image_names, images.scores, baseline_images.scores)
        paired_scores = _select_independent_images(
            images.contributions, baseline_images.contributions, column.group_size
        )
        if paired_scores:
            image_coverage = "approximate" if images.is_pooled or baseline_images.is_pooled else "exact"
    is_pooled = image_coverage == "approximate"
    test = compute_difference_test(scores.dataset_scores, baseline_scores.dataset_scores, paired_scores, is_pooled)
    example_rows = method.datasets[column.dataset].example_rows
    return Difference(
        method,
        column,
        value,
        test,
        covers_seeds,
        image_coverage,
        largest_differences=image_differences[:_LISTED_IMAGE_COUNT],
        example_differences=[image for image in image_differences if image.name in example_rows],
    )


def _select_independent_images(
    scores: Float64Array, baseline_scores: Float64Array, group_size: int
) -> tuple[Float64Array, Float64Array] | None:
    """Keep one image per group, if every seed defines its score. Return None if fewer than two remain."""
    scores = scores[:, ::group_size]
    baseline_scores = baseline_scores[:, ::group_size]
    is_defined = np.isfinite(scores).all(0) & np.isfinite(baseline_scores).all(0)
    if is_defined.sum() < 2:
        return None
    return scores[:, is_defined], baseline_scores[:, is_defined]


def _sort_images(names: Sequence[str], scores: Float64Array, baseline_scores: Float64Array) -> list[ImageDifference]:
    """Return the images on which the mean scores differ, from the largest absolute difference down."""
    means = scores.mean(0)
    baseline_means = baseline_scores.mean(0)
    magnitudes = np.nan_to_num(np.abs(means - baseline_means))
    indices = np.argsort(-magnitudes, kind="stable")[: np.count_nonzero(magnitudes)]
    return [ImageDifference(names[index], float(means[index]), float(baseline_means[index])) for index in indices]
