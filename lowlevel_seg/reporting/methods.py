"""The rows of the user's tables: experiments, evaluated models and saved predictions, in one form."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from lowlevel_seg.reporting.experiments import Experiment, SeedStatistics, aggregate_seeds
from lowlevel_seg.reporting.image_scores import ImageScores, read_image_scores
from lowlevel_seg.reporting.stored_results import ResultFile
from lowlevel_seg.short_paths import shorten_path
from lowlevel_seg.storage.run_directory import MODEL_FILE, RunDirectory


class SeedResult(NamedTuple):
    """The result of one model, or of one directory of predictions, on one dataset."""

    scores: Mapping[str, Mapping[str, float | None]]  # by protocol and metric
    per_image_path: Path
    per_image_group: str  # the first column of its rows in that file
    source: str  # the path that the report shows
    robustness: Mapping[str, Any] | None = None
    threshold: float | None = None  # None for the metrics' default
    is_best_threshold: bool = False  # whether `threshold=best` selected it, so that each seed has its own

    @property
    def threshold_setting(self) -> float | str | None:
        """The value of `threshold=`: "best", a number or None."""
        return "best" if self.is_best_threshold else self.threshold


class ExampleRow(NamedTuple):
    """The location of one image's panels in a `predictions.png`."""

    image_digest: str
    grid_path: Path
    boxes: Mapping[str, Sequence[int]]  # (left, top, right, bottom) of "image", "mask" and "prediction"


@dataclass
class DatasetResults:
    """The results of one method on one set of images, one per seed."""

    image_count: int
    names_digest: str | None  # of the labelled images' names; None without a per-image file
    negative_count: int = 0
    negative_names_digest: str | None = None
    is_validation: bool = False
    seeds: list[SeedResult] = field(default_factory=list)
    example_rows: Mapping[str, ExampleRow] = field(default_factory=dict)  # of the first seed, by image name

    @property
    def first_image_digest(self) -> str | None:
        """The digest of the first image, which tells apart two datasets with equal file names. None if unknown."""
        return next((row.image_digest for row in self.example_rows.values()), None)

    def get_image_set_key(self, includes_negatives: bool) -> Hashable:
        """Return all that is known about the images."""
        negatives_key = (self.negative_count, self.negative_names_digest) if includes_negatives else None
        return self.image_count, self.names_digest, self.first_image_digest, negatives_key

    def has_same_images(self, other: "DatasetResults", includes_negatives: bool) -> bool:
        """Return whether the images are equal in all that is known about both sets."""
        if includes_negatives and not self._has_same_negatives(other):
            return False
        if self.first_image_digest and other.first_image_digest not in (None, self.first_image_digest):
            return False
        if self.names_digest and other.names_digest:
            return self.names_digest == other.names_digest
        return self.image_count == other.image_count

    def _has_same_negatives(self, other: "DatasetResults") -> bool:
        if self.negative_names_digest and other.negative_names_digest:
            return self.negative_names_digest == other.negative_names_digest
        return self.negative_count == other.negative_count

    def list_defined_seeds(self, protocol: str, metric: str) -> list[tuple[SeedResult, float]]:
        """List the seeds that define a score, each with that score."""
        scores = [seed.scores.get(protocol, {}).get(metric) for seed in self.seeds]
        return [(seed, score) for seed, score in zip(self.seeds, scores, strict=True) if score is not None]

    def aggregate_score(self, protocol: str, metric: str) -> SeedStatistics | None:
        """Aggregate a score over the seeds that define it, or return None if no seed does."""
        return aggregate_seeds([score for _, score in self.list_defined_seeds(protocol, metric)])


@dataclass(eq=False)
class Method:
    """One row of a table."""

    name: str
    source: str  # distinguishes methods with equal names
    experiment: Experiment | None = None  # the runs that trained its models, if the report has them
    datasets: dict[str, DatasetResults] = field(default_factory=dict)
    model_location: str | None = None  # of the first model that `evaluate` scored

    @property
    def seed_count(self) -> int:
        """The largest number of seeds on any dataset."""
        return max(len(results.seeds) for results in self.datasets.values())

    @property
    def conditions(self) -> set[Hashable]:
        """For each dataset: its images, the threshold setting, the metrics and the perturbations."""
        return {
            (dataset, results.seeds[0].threshold_setting, _describe_conditions(results))
            for dataset, results in self.datasets.items()
        }


class _Entry(NamedTuple):
    """A result on one dataset that `_merge_entries` assigns to a method."""

    method_name: str
    experiment: Experiment | None
    model_key: str  # equal for repeated results of one model, which must not count as several seeds
    dataset: str
    results: DatasetResults
    model_location: str | None = None


def list_trained_methods(names: Mapping[Experiment, str]) -> list[Method]:
    """Return a method for each named experiment that has scores."""
    methods = []
    for experiment, name in names.items():
        method = Method(name, experiment.name, experiment)
        method.datasets = _describe_datasets(experiment.result, experiment.runs[0].directory)
        for run in experiment.runs:
            for dataset, results in method.datasets.items():
                scores = run.result["scores"].get(dataset, {})
                results.seeds.append(SeedResult(scores, run.directory.per_image_path, dataset, run.short_path))
        if method.datasets:
            methods.append(method)
    return methods


def list_evaluated_methods(evaluations: Sequence[ResultFile], names: Mapping[Experiment, str]) -> list[Method]:
    """Group evaluations by the experiment that trained their model, or else by the model's path."""
    experiments_by_directory = {}
    experiments_by_directory_name = defaultdict(list)
    for experiment in names:
        for run in experiment.runs:
            run_path = run.directory.path.resolve()
            experiments_by_directory[run_path] = experiment
            experiments_by_directory_name[run_path.name].append(experiment)

    entries = []
    for path, result, short_path in evaluations:
        model_path = Path(result["model"])
        model_directory = (model_path.parent if model_path.name == MODEL_FILE else model_path).resolve()
        source_experiment = experiments_by_directory.get(model_directory)
        same_name_experiments = experiments_by_directory_name.get(model_directory.name, [])
        if len(same_name_experiments) == 1 and not model_directory.exists():  # The results were moved or copied here.
            (source_experiment,) = same_name_experiments
        name = names[source_experiment] if source_experiment else shorten_path(model_directory)
        directory = RunDirectory(path.parent)
        for dataset, results in _describe_datasets(result, directory).items():
            seed = SeedResult(
                result["scores"][dataset],
                directory.per_image_path,
                dataset,
                short_path,
                robustness=result.get("robustness", {}).get(dataset),
                threshold=result.get("threshold"),
                is_best_threshold=result.get("threshold_source") == "best",
            )
            results.seeds.append(seed)
            location = str(model_directory)
            entries.append(_Entry(name, source_experiment, location, dataset, results, location))
    return _merge_entries(entries)


def list_scored_methods(score_files: Sequence[ResultFile]) -> list[Method]:
    """Return a method for each directory of predictions that `score` read. Equal names are one method."""
    entries = []
    for path, summary, short_path in score_files:
        per_image_path = path.with_suffix(".csv")
        image_scores = read_image_scores(per_image_path)
        for name, record in summary["methods"].items():
            for dataset, scores in record["scores"].items():
                seed = SeedResult(scores, per_image_path, name, short_path, threshold=summary.get("threshold"))
                results = _describe_images(summary["images"], summary.get("negatives", 0), image_scores.get(name))
                results.seeds.append(seed)
                entries.append(_Entry(name, None, name, dataset, results))
    return _merge_entries(entries)


def make_names_unique(names: Sequence[str], sources: Sequence[str]) -> list[str]:
    """Append its source to each repeated name, and a number to those that are repeated even then."""
    name_counts = Counter(names)
    occurrence_counts: Counter[str] = Counter()
    unique_names = []
    for name, source in zip(names, sources, strict=True):
        qualified_name = f"{name} ({source})" if name_counts[name] > 1 else name
        occurrence_counts[qualified_name] += 1
        number = occurrence_counts[qualified_name]
        unique_names.append(f"{qualified_name} #{number}" if number > 1 else qualified_name)
    return unique_names


def _describe_datasets(result: Mapping[str, Any], directory: RunDirectory) -> dict[str, DatasetResults]:
    """Return a `DatasetResults` without seeds for each scored dataset of a `result.json`."""
    image_scores = read_image_scores(directory.per_image_path)
    test_counts = result["images"].get("test", {})
    image_counts = result["images"].get("val", {}) | test_counts
    datasets = {}
    for dataset in result["scores"]:
        results = _describe_images(image_counts[dataset], result.get("negatives", 0), image_scores.get(dataset))
        results.is_validation = dataset not in test_counts
        results.example_rows = _locate_examples(result.get("examples", {}), directory.predictions_path, dataset)
        datasets[dataset] = results
    return datasets


def _describe_images(image_count: int, negative_count: int, image_scores: ImageScores | None) -> DatasetResults:
    """Return a `DatasetResults` without seeds, with separate digests of the labelled images and the negatives."""
    if image_scores is None:
        return DatasetResults(image_count, None, negative_count)
    labelled_scores, negative_scores = image_scores.split_negatives(negative_count)
    return DatasetResults(image_count, labelled_scores.hash_names(), negative_count, negative_scores.hash_names())


def _locate_examples(manifest: Mapping[str, Any], grid_path: Path, dataset: str) -> dict[str, ExampleRow]:
    """Return the manifest's rows of `dataset` by image name. Releases up to 0.5.0 stored no `rows`."""
    prefix = f"{dataset}: "
    rows = {}
    for index, (caption, (top, bottom)) in enumerate(manifest.get("rows", {}).items()):
        if caption.startswith(prefix):
            boxes = {name: (left, top, right, bottom) for name, (left, _, right, _) in manifest["columns"].items()}
            rows[caption.removeprefix(prefix)] = ExampleRow(manifest["image_digests"][index], grid_path, boxes)
    return rows


def _merge_entries(entries: Iterable[_Entry]) -> list[Method]:
    """Merge the seeds and datasets of each method. Results that cannot be seeds of each other get separate rows."""
    repeat_counts: Counter[Hashable] = Counter()
    variants_by_cell: dict[Hashable, dict[Hashable, int]] = defaultdict(dict)
    methods: dict[Hashable, Method] = {}
    for name, experiment, model_key, dataset, results, model_location in entries:
        (seed,) = results.seeds
        method_key = (experiment or model_key, seed.threshold_setting)
        conditions = _describe_conditions(results)
        repeat_key = (method_key, model_key, dataset, conditions)
        repeat_counts[repeat_key] += 1
        variants = variants_by_cell[method_key, dataset]
        row_index = variants.setdefault((conditions, repeat_counts[repeat_key]), len(variants))
        new_method = Method(name + _format_threshold(seed), seed.source, experiment, model_location=model_location)
        method = methods.setdefault((method_key, row_index), new_method)
        if dataset in method.datasets:
            method.datasets[dataset].seeds.append(seed)
        else:
            method.datasets[dataset] = results
    return list(methods.values())


def _format_threshold(seed: SeedResult) -> str:
    """Return the suffix of a method's name, which is empty for the default threshold."""
    if seed.threshold is None:
        return ""
    return " threshold=best" if seed.is_best_threshold else f" threshold={seed.threshold:g}"


def _describe_conditions(results: DatasetResults) -> Hashable:
    """Return the images, the metrics and the perturbation levels that the first seed measured."""
    seed = results.seeds[0]
    metrics = frozenset(metric for scores in seed.scores.values() for metric in scores)
    curves = seed.robustness or {}
    levels = frozenset((name, tuple(point["level"] for point in points)) for name, points in curves.items())
    return results.get_image_set_key(includes_negatives=True), metrics, levels
