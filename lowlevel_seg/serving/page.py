"""The Gradio page: an upload, and for each model an overlay, a threshold and downloads."""

from collections import Counter
from html import escape
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import gradio as gr
import numpy as np

from lowlevel_seg.errors import InputError
from lowlevel_seg.serving.retention import RETENTION_SECONDS
from lowlevel_seg.serving.service import PredictionService, Segmentation, UploadPrediction

_THRESHOLD_STEP = 0.001
_MAX_NAME_LENGTH = 30  # of each part of a download's name, which must fit 255 bytes
_MIN_PANEL_WIDTH = 420
_OVERLAY_HEIGHT = 400

Updates = dict[Any, Any]  # the new value of each component


def create_page(service: PredictionService, temporary_directory: Path) -> gr.Blocks:
    """Build the page. It writes its results below `temporary_directory`, which must be Gradio's cache."""
    config = service.config
    page = gr.Blocks(title="lowlevel_seg", analytics_enabled=False)
    with page:
        gr.Markdown("# lowlevel_seg")
        # gr.Image would decode the file itself, and so differ from `predict` on 16-bit, HEIF and damaged files.
        label = f"Image: at most {config.max_upload_mb:g} MB and {config.max_megapixels:g} megapixels"
        upload = gr.File(label=label, height=170, elem_id="upload")
        message = gr.HTML(elem_id="message")
        with gr.Row():
            panels = [_ModelPanel(service, model_name, temporary_directory) for model_name in service.engines]

        def predict_upload(path: str | None) -> Updates:
            updates: Updates = {message: ""}
            predictions: dict[str, UploadPrediction] = {}
            try:
                if path:
                    predictions = service.predict_upload(Path(path), Path(path).name, service.engines)
            except InputError as error:
                updates[message] = _format_error(error)
            for panel in panels:
                updates |= panel.set_prediction(predictions.get(panel.model_name))
            return updates

        outputs = [message, *(component for panel in panels for component in (panel.state, *panel.outputs))]
        prediction_event = upload.change(predict_upload, upload, outputs, api_visibility="private")
        for panel in panels:
            panel.listen_for_updates(prediction_event)
    return page


class _ModelPanel:
    """One model's components. A model with a threshold keeps each session's prediction in `state`."""

    def __init__(self, service: PredictionService, model_name: str, temporary_directory: Path) -> None:
        self.model_name = model_name
        self._task_type = service.engines[model_name].task_type
        self._default_threshold = service.get_default_threshold(model_name)
        self._min_area = service.config.min_area
        self._temporary_directory = temporary_directory
        self.state = gr.State(time_to_live=RETENTION_SECONDS)
        self._slider: gr.Slider | None = None
        with gr.Column(min_width=_MIN_PANEL_WIDTH, elem_classes="model-panel"):
            self._overlay = gr.Image(
                label=model_name, interactive=False, height=_OVERLAY_HEIGHT, buttons=["download", "fullscreen"]
            )
            if self._task_type.foreground_label is not None:
                self._slider = gr.Slider(
                    0, 1 - _THRESHOLD_STEP, self._default_threshold, step=_THRESHOLD_STEP, label="Threshold"
                )
            with gr.Row():
                self._mask_button = gr.DownloadButton("Download mask", interactive=False)
                self._regions_button = gr.DownloadButton("Download regions", interactive=False)
            self._summary = gr.HTML(elem_classes="summary")
        self.outputs = [self._overlay, self._mask_button, self._regions_button, self._summary]

    def listen_for_updates(self, prediction_event: Any) -> None:
        """Apply the current threshold after each prediction, and whenever the slider moves."""
        if self._slider is None:
            return
        for listen in (prediction_event.then, self._slider.change):
            listen(
                self._render_prediction,
                [self.state, self._slider],
                self.outputs,
                api_visibility="private",
                show_progress="hidden",
                trigger_mode="always_last",
                concurrency_id=self.model_name,  # One queue for both, so that the last request is the one displayed.
            )

    def set_prediction(self, prediction: UploadPrediction | None) -> Updates:
        """Store a prediction for the slider, or without one render it at once, since its probabilities are large."""
        if self._slider is None:
            return self._render_prediction(prediction, self._default_threshold)
        return {self.state: prediction}

    def _render_prediction(self, prediction: UploadPrediction | None, threshold: float) -> Updates:
        if prediction is None:
            buttons = {button: _update_download(None) for button in (self._mask_button, self._regions_button)}
            return {self._overlay: None, self._summary: "", **buttons}
        segmentation = Segmentation(prediction, threshold, self._min_area)
        directory = Path(mkdtemp(dir=self._temporary_directory))
        prefix = f"{Path(prediction.file_name).stem[:_MAX_NAME_LENGTH]}-{self.model_name[:_MAX_NAME_LENGTH]}"

        def write_file(suffix: str, content: bytes) -> str:
            path = directory / f"{prefix}-{suffix}"
            path.write_bytes(content)
            return str(path)

        try:
            regions_path = write_file("regions.json", segmentation.encode_regions())
            summary = self._format_summary(segmentation)
        except InputError as error:  # There are too many regions, but the mask is still valid.
            regions_path = None
            summary = _format_error(error)
        return {
            self._overlay: write_file("overlay.png", segmentation.encode_overlay()),
            self._mask_button: _update_download(write_file("mask.png", segmentation.encode_mask())),
            self._regions_button: _update_download(regions_path),
            self._summary: summary,
        }

    def _format_summary(self, segmentation: Segmentation) -> str:
        """Return a legend in HTML, with each class's overlay color, region count and fraction of the image."""
        region_counts = Counter(region.class_id for region in segmentation.regions)
        lines = []
        for class_id, region_count in sorted(region_counts.items()):
            is_class = segmentation.labels == class_id
            red, green, blue = segmentation.get_overlay_color(class_id)
            swatch = f'<span style="color: rgb({red} {green} {blue})">&#9632;</span>'
            name = escape(self._task_type.region_classes[class_id])
            regions = "1 region" if region_count == 1 else f"{region_count} regions"
            lines.append(f"<div>{swatch} {name}: {regions}, {np.mean(is_class):.1%} of the image</div>")
        return "".join(lines) or "No regions."


def _update_download(path: str | None) -> Any:
    return gr.update(value=path, interactive=path is not None)


def _format_error(error: InputError) -> str:
    return f'<div role="alert" style="color: var(--error-text-color)">{escape(str(error))}</div>'
