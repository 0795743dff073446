"""Several metrics under both protocols in one pass, on any number of processes."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, distributed
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from lowlevel_seg.metrics.functional.definitions import PROTOCOLS, ScoringProtocol
from lowlevel_seg.metrics.functional.histogram import THRESHOLD_COUNT, Float64Array
from lowlevel_seg.metrics.functional.suite import (
    Measurements,
    MetricKey,
    MetricResults,
    MetricSuite,
    group_by_protocol,
)

TensorOrArray = Tensor | NDArray[Any]


class Scorer(Metric):
    """Computes several segmentation metrics under one or both protocols.

    Pass images in name order. In a distributed run, shard them as `DistributedSampler(shuffle=False)` does.

    Args:
        metrics: Metric names, such as `["s_measure", "mae"]`. With `classes`, "miou" or "iou".
        protocols: "standard" resizes each prediction to its mask and quantizes it to uint8. "paper" resizes the
            mask to the prediction, or both to `size`.
        logits: Whether predictions are logits. Otherwise they are probabilities or uint8 values from 0 to 255.
        stretch: Whether MAE min-max normalizes each prediction.
        size: The height and width at which "paper" scores. By default, each prediction's shape.
        images: The dataset's length. If set, the duplicates with which `DistributedSampler` pads are dropped.
        classes: Class names. If not empty, predictions and masks hold class ids.
        threshold: Replaces the default threshold of the "standard" protocol's thresholded metrics.
        **kwargs: Passed to `torchmetrics.Metric`.

    Raises:
        InputError: If a metric or protocol name is unknown, or `threshold` is out of range or applies to no metric.
    """

    is_differentiable = False
    full_state_update = False
    image_rows: list[Tensor]  # one (1, 1 + sum(column_counts)) row per image: its dataset index, then measurements
    curve_sums: Tensor
    max_uint8_value: Tensor

    def __init__(
        self,
        metrics: Sequence[str],
        protocols: Sequence[ScoringProtocol] = PROTOCOLS,
        *,
        logits: bool = False,
        stretch: bool = False,
        size: int | None = None,
        images: int | None = None,
        classes: Sequence[str] = (),
        threshold: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.metric_suite = MetricSuite(metrics, protocols, stretch, size, classes, threshold)
        self.logits = logits
        self.dataset_length = images
        self.local_image_count = 0

        # To keep the state small, curves are summed over images, and an image's row holds only its curve's maximum.
        definitions = self.metric_suite.definitions
        self.curve_keys = [key for key, definition in definitions.items() if definition.is_curve]
        self.column_counts = [
            1 if definition.is_curve else definition.measurement_length for definition in definitions.values()
        ]
        # The extra row keeps the tensor non-empty if no metric is a curve.
        curve_sums = torch.zeros(len(self.curve_keys) + 1, THRESHOLD_COUNT, dtype=torch.float64)
        self.add_state("image_rows", [], dist_reduce_fx="cat")
        self.add_state("curve_sums", curve_sums, dist_reduce_fx="sum")
        self.add_state("max_uint8_value", torch.tensor(0), dist_reduce_fx="max")

        # MetricCollection merges metrics whose states are equal after one batch, so the arguments are state too.
        arguments_digest = hashlib.sha256(repr((self.metric_suite, logits, images)).encode()).digest()
        self.add_state("arguments_digest", torch.tensor(list(arguments_digest)), dist_reduce_fx="max")

    def update(self, predictions: Iterable[TensorOrArray], masks: Iterable[TensorOrArray]) -> None:
        """Add a batch to the state.

        Args:
            predictions: (B, H, W), (B, 1, H, W), or a list of (H, W) or (1, H, W) tensors or arrays of any sizes.
                Bool or float probabilities, uint8 values from 0 to 255, logits with `logits=True`, or class ids
                with `classes`.
            masks: The same forms, not necessarily of the predictions' sizes. Foreground is above 0.5, or above half
                of the mask's maximum if that exceeds 1. The masked pixels of a NumPy masked array are void. With
                `classes`, class ids, of which 255 is ignored.

        Raises:
            ValueError: If the batch sizes differ, an image has another shape, or a prediction is not finite or is
                outside the range of probabilities.
        """
        for prediction, mask in zip(predictions, masks, strict=True):
            self.add_measurements(self.measure_image(prediction, mask))

    def measure_image(self, prediction: TensorOrArray, mask: TensorOrArray) -> Measurements:
        """Measure one image, which is the expensive part of `update`. Thread-safe with `logits` or `classes`.

        Args:
            prediction: (H, W) or (1, H, W), with the values that `update` accepts.
            mask: (H', W') or (1, H', W'), with the values that `update` accepts.

        Returns:
            The argument for `add_measurements`.

        Raises:
            ValueError: As `update` does.
        """
        prediction_array = _to_2d_array(prediction, "prediction")
        mask_array = _to_2d_array(mask, "mask")
        if self.metric_suite.classes:
            return self.metric_suite.measure_image(prediction_array.astype(np.uint8), mask_array.astype(np.uint8))
        prediction_array = self._preprocess_prediction(prediction_array)
        return self.metric_suite.measure_image(prediction_array, _binarize_mask(mask_array), self.logits)

    def add_measurements(self, measurements: Measurements) -> None:
        """Add one image to the state. Call it in the order of this rank's images.

        Args:
            measurements: The result of `measure_image`.
        """
        dataset_index = _get_dataset_index(self.local_image_count)
        self.local_image_count += 1
        columns = dict(measurements)
        for curve_index, key in enumerate(self.curve_keys):
            curve = measurements[key]
            if not self._is_padding(dataset_index):
                self.curve_sums[curve_index] += self.curve_sums.new_tensor(np.nan_to_num(curve))
            columns[key] = curve.max(keepdims=True)
        row = np.concatenate([[dataset_index], *columns.values()])
        self.image_rows.append(self.curve_sums.new_tensor(row)[None])

    def compute(self) -> Any:
        """Compute the scores of all images since the last `reset`.

        Returns:
            `{PROTOCOL: {METRIC: score}}` of floats, with None for a metric that is undefined on every image.

        Raises:
            ValueError: If the maximum of all uint8 predictions is 1.
        """
        return group_by_protocol(self._compute_results().scores)

    def compute_results(self) -> MetricResults:
        """Compute the scores in detail. In a distributed run, every rank must call it.

        Returns:
            The dataset's scores, the (N,) scores of its images, and the number of images that each metric excludes.

        Raises:
            ValueError: As `compute` does.
        """
        with self.sync_context():
            return self._compute_results()

    def forward(self, predictions: Iterable[TensorOrArray], masks: Iterable[TensorOrArray]) -> Any:
        """Add a batch to the state, and score that batch.

        Args:
            predictions: See `update`.
            masks: See `update`.

        Returns:
            The result of `compute` for this batch on this rank.
        """
        # Metric.forward resets the state temporarily, which would restart the dataset indices.
        batch_scorer = self.clone()
        batch_scorer.reset()
        batch_scorer.dataset_length = None
        batch_scorer._to_sync = False
        batch_scorer.update(predictions, masks)
        self.update(predictions, masks)
        self._forward_cache = batch_scorer.compute()  # LightningModule.log reads the step's value from here
        return self._forward_cache

    def reset(self) -> None:
        """Clear the state."""
        super().reset()
        self.local_image_count = 0

    def _compute_results(self) -> MetricResults:
        if self.max_uint8_value == 1:
            raise ValueError(
                "The uint8 predictions hold only 0 and 1, expected values from 0 to 255. Pass them as bool or float."
            )
        measurements = self._collect_measurements()
        results = self.metric_suite.compute_results(measurements)
        for curve_index, key in enumerate(self.curve_keys):
            image_count = len(measurements[key]) - results.left_out[key]
            results.scores[key] = self.curve_sums[curve_index].max().item() / image_count if image_count else None
        return results

    def _collect_measurements(self) -> dict[MetricKey, Float64Array]:
        """Return each metric's columns of `image_rows`, in dataset order and without the sampler's padding."""
        rows = dim_zero_cat(self.image_rows).cpu().numpy()
        rows = rows[rows[:, 0].argsort(kind="stable")]
        is_in_dataset = [not self._is_padding(dataset_index) for dataset_index in rows[:, 0]]
        split_indices = np.cumsum(self.column_counts)[:-1]
        columns = np.split(rows[is_in_dataset, 1:], split_indices, axis=1)
        return dict(zip(self.metric_suite.definitions, columns, strict=True))

    def _is_padding(self, dataset_index: float) -> bool:
        return self.dataset_length is not None and dataset_index >= self.dataset_length

    def _preprocess_prediction(self, prediction: NDArray[Any]) -> NDArray[Any]:
        """Validate a binary prediction's range, and return it as uint8, float32 or float64."""
        if prediction.dtype == np.uint8 and not self.logits:
            # A maximum of 1 is plausible in one image, so `compute` validates it over the whole dataset.
            self.max_uint8_value.clamp_(min=int(prediction.max()))
            return prediction
        if not np.isfinite(prediction).all():
            raise ValueError("A prediction holds NaN or infinity, expected finite values. Check the model's output.")
        if not self.logits and not 0 <= prediction.min() <= prediction.max() <= 1:
            raise ValueError(
                f"A prediction holds values from {prediction.min():g} to {prediction.max():g}, expected probabilities "
                "from 0 to 1. Pass logits=True for logits, or uint8 for values from 0 to 255."
            )
        return prediction if prediction.dtype == np.float64 else prediction.astype(np.float32, copy=False)


def _get_dataset_index(local_index: int) -> int:
    """Invert the round-robin sharding of `DistributedSampler(shuffle=False)`."""
    if not distributed.is_initialized():
        return local_index
    return local_index * distributed.get_world_size() + distributed.get_rank()


def _to_2d_array(values: TensorOrArray, parameter_name: str) -> NDArray[Any]:
    if isinstance(values, Tensor):
        if values.dtype == torch.bfloat16:  # NumPy has no bfloat16
            values = values.float()
        values = values.numpy(force=True)
    if values.ndim != 2 and values.shape[:-2] != (1,):
        raise ValueError(
            f"A {parameter_name} has shape {values.shape}, expected (H, W) or (1, H, W). "
            "Pass a batch of single-channel images."
        )
    return values.reshape(values.shape[-2:])


def _binarize_mask(mask: NDArray[Any]) -> NDArray[np.bool_]:
    if mask.dtype == bool:
        return mask
    max_value = np.ma.filled(mask, 0).max()
    threshold = 0.5 if max_value <= 1 else max_value / 2
    return mask > threshold
