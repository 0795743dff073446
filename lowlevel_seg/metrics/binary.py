"""One torchmetrics class per binary metric."""

from typing import Any, ClassVar, Literal

import torch
from torch import Tensor

from lowlevel_seg.metrics.functional.definitions import ScoringProtocol
from lowlevel_seg.metrics.scorer import Scorer

ThresholdVariant = Literal["mean", "max", "adaptive"]


class _SingleMetricScorer(Scorer):
    """A `Scorer` of one metric under one protocol, whose `compute` returns a scalar."""

    metric_name: ClassVar[str]
    higher_is_better = True

    def __init__(self, protocol: ScoringProtocol = "standard", **kwargs: Any) -> None:
        """Create the metric. See `Scorer.update` for the shapes and dtypes of its inputs.

        Args:
            protocol: "standard" or "paper".
            **kwargs: `logits`, `stretch`, `size`, `images` and the other keyword arguments of `Scorer`.
        """
        metric_name = kwargs.pop("metric", self.metric_name)
        super().__init__([metric_name], [protocol], **kwargs)

    def compute(self) -> Tensor | None:
        """Compute the score of all images since the last `reset`.

        Returns:
            A float64 scalar, or None if the metric is undefined on every image.

        Raises:
            ValueError: If the maximum of all uint8 predictions is 1.
        """
        score = self._compute_results().scores[self.metric_suite.primary_metric]
        return None if score is None else torch.tensor(score, dtype=torch.float64, device=self.device)

    def extra_repr(self) -> str:
        """Return the metric's name and protocol, for `repr`."""
        key = self.metric_suite.primary_metric
        return f"{key.metric}, protocol={key.protocol}"


class BER(_SingleMetricScorer):
    """Balanced error rate in percent, at the threshold 125/255.

    `update` takes predictions and masks of (B, H, W) or (B, 1, H, W), and `compute` returns a float64 scalar.

    Args:
        protocol: "standard" sums the confusion counts over all images. "paper" averages the BER of the images
            whose mask has both classes.
        **kwargs: See `Scorer`.
    """

    metric_name = "ber"
    higher_is_better = False


class MAE(_SingleMetricScorer):
    """Mean absolute error, averaged over images.

    `update` takes predictions and masks of (B, H, W) or (B, 1, H, W), and `compute` returns a float64 scalar.

    Args:
        protocol: "standard" or "paper".
        **kwargs: See `Scorer`. Camouflage benchmarks use `stretch=True`.
    """

    metric_name = "mae"
    higher_is_better = False


class FalsePositiveRate(_SingleMetricScorer):
    """The fraction of pixels above 0.5, averaged over the images whose mask has no foreground.

    `update` takes predictions and masks of (B, H, W) or (B, 1, H, W), and `compute` returns a float64 scalar.

    Args:
        protocol: "standard" or "paper".
        **kwargs: See `Scorer`.
    """

    metric_name = "false_positive_rate"
    higher_is_better = False


class FBeta(_SingleMetricScorer):
    """The F-measure of defocus blur detection, with beta squared 0.3.

    `update` takes predictions and masks of (B, H, W) or (B, 1, H, W), and `compute` returns a float64 scalar.

    Args:
        protocol: "standard" thresholds at 0.5 and averages over images with foreground. "paper" thresholds the
            prediction and the mask, each at 1.5 times its mean, and sums the counts of groups of four images.
        **kwargs: See `Scorer`.
    """

    metric_name = "f_beta"


class F1(_SingleMetricScorer):
    """Pixel-level F1, averaged over images with foreground.

    `update` takes predictions and masks of (B, H, W) or (B, 1, H, W), and `compute` returns a float64 scalar.

    Args:
        protocol: "standard" thresholds at 0.5. "paper" uses the threshold that maximizes each image's F1.
        **kwargs: See `Scorer`.
    """

    metric_name = "f1"


class AUC(_SingleMetricScorer):
    """The exact area under the pixel-level ROC curve, averaged over the images whose mask has both classes.

    `update` takes predictions and masks of (B, H, W) or (B, 1, H, W), and `compute` returns a float64 scalar.

    Args:
        protocol: "standard" or "paper".
        **kwargs: See `Scorer`. With `logits=True`, the logits are ranked, so a saturated sigmoid creates no ties.
    """

    metric_name = "auc"


class IoU(_SingleMetricScorer):
    """The foreground's intersection over union at the threshold 0.5, averaged over images with foreground.

    `update` takes predictions and masks of (B, H, W) or (B, 1, H, W), and `compute` returns a float64 scalar.

    Args:
        protocol: "standard" or "paper".
        **kwargs: See `Scorer`.
    """

    metric_name = "iou"


class SMeasure(_SingleMetricScorer):
    """Structure measure (Fan et al., 2017) of the min-max normalized prediction, averaged over images.

    `update` takes predictions and masks of (B, H, W) or (B, 1, H, W), and `compute` returns a float64 scalar.

    Args:
        protocol: "standard" or "paper".
        **kwargs: See `Scorer`.
    """

    metric_name = "s_measure"


class WeightedF(_SingleMetricScorer):
    """Weighted F-measure (Margolin et al., 2014) of the min-max normalized prediction, averaged over images.

    `update` takes predictions and masks of (B, H, W) or (B, 1, H, W), and `compute` returns a float64 scalar.

    Args:
        protocol: "standard" excludes an image without foreground, and "paper" scores it 0.
        **kwargs: See `Scorer`.
    """

    metric_name = "weighted_f"


class EMeasure(_SingleMetricScorer):
    """Enhanced-alignment measure (Fan et al., 2018) of the min-max normalized prediction.

    `update` takes predictions and masks of (B, H, W) or (B, 1, H, W), and `compute` returns a float64 scalar.

    Args:
        protocol: "standard" or "paper".
        variant: "mean" averages over 256 thresholds, "max" takes the maximum of the dataset's mean curve, and
            "adaptive" thresholds each prediction at twice its mean.
        **kwargs: See `Scorer`.
    """

    metric_name = "e_measure"

    def __init__(
        self, protocol: ScoringProtocol = "standard", variant: ThresholdVariant = "mean", **kwargs: Any
    ) -> None:
        metric_name = self.metric_name if variant == "mean" else f"e_{variant}"
        super().__init__(protocol, metric=metric_name, **kwargs)


class FMeasure(_SingleMetricScorer):
    """F-measure with beta squared 0.3, of the min-max normalized prediction.

    `update` takes predictions and masks of (B, H, W) or (B, 1, H, W), and `compute` returns a float64 scalar.

    Args:
        protocol: "standard" excludes an image without foreground, and "paper" scores it 0.
        variant: "mean" averages over 256 thresholds, "max" takes the maximum of the dataset's mean curve, and
            "adaptive" thresholds each prediction at twice its mean.
        **kwargs: See `Scorer`.
    """

    metric_name = "f_mean"

    def __init__(
        self, protocol: ScoringProtocol = "standard", variant: ThresholdVariant = "mean", **kwargs: Any
    ) -> None:
        super().__init__(protocol, metric=f"f_{variant}", **kwargs)
