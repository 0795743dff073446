"""Predicts a few images of a scored dataset, for `predictions.png`."""

from typing import Any

from lightning import Trainer
from numpy.typing import NDArray

from lowlevel_seg.data.datamodule import SegmentationData
from lowlevel_seg.data.samples import Sample
from lowlevel_seg.inference.torch_engine import TorchEngine
from lowlevel_seg.metrics.functional.suite import MetricSuite, nan_to_none
from lowlevel_seg.resize import resize_mask
from lowlevel_seg.selection import select_evenly_spaced
from lowlevel_seg.storage.files import write_png
from lowlevel_seg.storage.run_directory import RunDirectory
from lowlevel_seg.task_types.base import DEFAULT_THRESHOLD
from lowlevel_seg.training.module import SegmentationModule
from lowlevel_seg.visualization.examples import Example, draw_examples

_EXAMPLE_COUNT = 8
_MAX_SIZE = 640
_MIN_EXAMPLES_PER_DATASET = 2


def predict_examples(trainer: Trainer, module: SegmentationModule, data: SegmentationData) -> list[Example]:
    """Predict evenly spaced images of the test sets, or else of the validation or training sets."""
    engine = TorchEngine.from_metadata(module.segmenter.to(trainer.strategy.root_device).eval(), module.metadata)
    task_type = module.task_type
    datasets = data.datasets["test"] or data.datasets["val"] or data.datasets["train"]
    count_per_dataset = max(_MIN_EXAMPLES_PER_DATASET, _EXAMPLE_COUNT // len(datasets))
    examples = []
    for dataset in datasets:
        for index in select_evenly_spaced(range(len(dataset)), count_per_dataset):
            sample = dataset.sample_set.samples[index]
            (probabilities,) = task_type.predict_probabilities(engine, [dataset[index].image])
            examples.append(_create_example(f"{dataset.sample_set.name}: {sample.name}", sample, probabilities, module))
    return examples


def write_examples(examples: list[Example], output_directory: RunDirectory) -> dict[str, Any]:
    """Write `predictions.png`, and return the result entry that holds its manifest."""
    grid, manifest = draw_examples(examples)
    write_png(output_directory.predictions_path, grid)
    return {"examples": manifest}


def _create_example(name: str, sample: Sample, probabilities: NDArray[Any], module: SegmentationModule) -> Example:
    """Score a sample at its own resolution, and reduce it to a size that is small enough to store and to upload."""
    task_type = module.task_type
    metric_suite = module.metric_suite
    mask = sample.read_mask()
    image = sample.read_image().copy()
    image.thumbnail((_MAX_SIZE, _MAX_SIZE))
    shape = image.size[::-1]
    return Example(
        name=name,
        image_digest=sample.image_digest,
        image=image,
        mask=resize_mask(mask.pixels, shape),
        target=resize_mask(mask.training_target, shape),
        prediction=task_type.resize_prediction(task_type.probabilities_to_prediction(probabilities), shape),
        task_type=task_type,
        threshold=DEFAULT_THRESHOLD if metric_suite.threshold is None else metric_suite.threshold,
        metric=metric_suite.primary_metric.metric,
        score=_score_image(metric_suite, task_type.to_python_result(probabilities), mask.scoring_target),
    )


def _score_image(metric_suite: MetricSuite, prediction: NDArray[Any], target: NDArray[Any]) -> float | None:
    """Return the primary metric of one image, as in `per_image.csv`."""
    key = metric_suite.primary_metric
    measurement = metric_suite.measure_image(prediction, target)[key]
    return nan_to_none(metric_suite.compute_results({key: measurement[None]}).per_image[key][0])
