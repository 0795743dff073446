"""Writes a directory that `hf upload` can publish: the model file and its card."""

import logging
import shlex
from pathlib import Path
from typing import Any

from lowlevel_seg.config.schema import ExportConfig
from lowlevel_seg.errors import InputError, format_truncated_list
from lowlevel_seg.reporting.model_card import CARD_FILE, needs_backbone_file, render_model_card
from lowlevel_seg.storage.files import write_bytes
from lowlevel_seg.storage.hub_metadata import create_public_metadata
from lowlevel_seg.storage.model_file import get_model_path, load_model, read_model_metadata, save_model
from lowlevel_seg.storage.ownership import METADATA_DIRECTORY, is_generated_output, reserve_outputs
from lowlevel_seg.storage.run_directory import MODEL_FILE, RunDirectory, validate_not_run_directory

logger = logging.getLogger(__name__)

_PLACEHOLDER_REPOSITORY = "OWNER/NAME"


def export_hub_directory(config: ExportConfig) -> None:
    """Write the model and its card to `config.output`, and log the command that uploads them."""
    output_paths = [config.output / MODEL_FILE, config.output / CARD_FILE]
    if "__main__" in config.plugins:
        raise InputError(
            "plugins holds __main__, from which nobody else can import a class. Move it to a module, and train again."
        )
    validate_not_run_directory(config.output)
    reserve_outputs("export", output_paths)
    segmenter, loaded_metadata = load_model(config.model, config.backbone.weights)
    source_path = get_model_path(config.model)
    loaded_weights = loaded_metadata.blueprint.backbone.weights
    metadata = create_public_metadata(read_model_metadata(source_path), loaded_weights, config.signatures)
    result = _read_training_result(source_path)
    repository = config.repository or _PLACEHOLDER_REPOSITORY
    card = render_model_card(metadata, result, repository, config.plugins)

    save_model(config.output / MODEL_FILE, segmenter, metadata)
    write_bytes(config.output / CARD_FILE, card.encode(errors="replace"))

    if result is None:
        logger.warning("model=%s is not in its finished run's directory, so the card has no scores.", config.model)
    if needs_backbone_file(metadata):
        logger.warning(
            "The frozen backbone is the local %s, which was not copied. Unless it equals the backbone's default "
            "weights, others need it: if its licence allows, upload it beside the model.",
            loaded_weights,
        )
    other_paths = sorted(set(config.output.iterdir()) - {*output_paths, config.output / METADATA_DIRECTORY})
    if other_paths:
        logger.warning("Uploading the directory would also publish %s.", format_truncated_list(other_paths))
    upload_command = ["hf", "upload", repository, str(config.output), ".", "--exclude", f"{METADATA_DIRECTORY}/*"]
    logger.info("Wrote %s and %s. Review the card, then run:\n  %s", *output_paths, shlex.join(upload_command))


def _read_training_result(model_path: Path) -> dict[str, Any] | None:
    """Return the result of the run that wrote `model_path`, or None if the file is not, or no longer, that run's."""
    model_path = model_path.resolve()
    run = RunDirectory(model_path.parent)
    if model_path == run.model_path and run.result_path.is_file() and is_generated_output("train", model_path):
        return run.read_result()
    return None
