"""Renders a hub model card. Names are user input, so each is escaped, and none starts a line."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from huggingface_hub import EvalResult, ModelCardData

from lowlevel_seg import __version__
from lowlevel_seg.config.schema import CatalogDataConfig, SyntheticDataConfig
from lowlevel_seg.console import format_score
from lowlevel_seg.models.backbones.weights import RANDOM, is_hub_id
from lowlevel_seg.reporting.markdown import escape_markdown, format_markdown_row
from lowlevel_seg.storage.model_file import ModelMetadata

CARD_FILE = "README.md"
_PIPELINE_TAG = "image-segmentation"


def render_model_card(
    metadata: ModelMetadata, result: Mapping[str, Any] | None, repository: str, plugins: Sequence[str] = ()
) -> str:
    """Render the card: a YAML header, then the task, backbone, data, scores and usage.

    Args:
        metadata: The model's metadata, without local paths.
        result: The `result.json` of the run that trained the model, if it is known. Its paths are not read.
        repository: The hub id for the usage examples.
        plugins: The modules that loading the model needs.
    """
    paragraphs = [
        f"---\n{_build_header(metadata, result).to_yaml()}\n---",
        f"# Segmentation model for the {escape_markdown(metadata.task.name)} task",
        f"Exported by lowlevel_seg {__version__}.",
        _format_table(["Property", "Value"], _list_properties(metadata)),
        "## Data",
        *_describe_data(metadata, result),
        "## Scores",
        *_describe_scores(metadata, result),
        "## Usage",
        *_describe_usage(metadata, repository, plugins),
    ]
    return "\n\n".join(paragraphs) + "\n"


def needs_backbone_file(metadata: ModelMetadata) -> bool:
    """Return whether the frozen backbone is neither in the model file nor recorded as a hub id."""
    return metadata.fingerprint is not None and _get_backbone_hub_id(metadata) is None


def _get_backbone_hub_id(metadata: ModelMetadata) -> str | None:
    weights = metadata.blueprint.backbone.weights
    return weights if weights and is_hub_id(weights) else None


def _build_header(metadata: ModelMetadata, result: Mapping[str, Any] | None) -> ModelCardData:
    """Build the header. It has no `license`, which is the publisher's choice."""
    eval_results = [
        EvalResult(_PIPELINE_TAG, "custom", _label_dataset(metadata, dataset), metric, score)
        for dataset, scores in (result["scores"] if result else {}).items()
        for metric, score in scores["standard"].items()
        if score is not None
    ]
    return ModelCardData(
        library_name="lowlevel_seg",
        pipeline_tag=_PIPELINE_TAG,
        tags=["lowlevel_seg", metadata.task.subject],
        base_model=_get_backbone_hub_id(metadata),
        model_name=metadata.task.name if eval_results else None,
        eval_results=eval_results or None,
    )


def _list_properties(metadata: ModelMetadata) -> list[tuple[str, str]]:
    blueprint = metadata.blueprint
    class_names = metadata.task.class_names
    properties = [
        ("Task", metadata.task.name),
        ("Output", "a class id per pixel" if class_names else "a foreground probability per pixel"),
        *((f"Class {class_id}", name) for class_id, name in enumerate(class_names)),
        ("Input size", f"{metadata.size} px"),
        ("Backbone architecture", blueprint.backbone.architecture),
        ("Backbone weights", _describe_backbone_weights(metadata)),
        ("Backbone licence", _describe_backbone_licence(metadata)),
        ("Tuner", str(blueprint.tuner["_target_"]).rpartition(".")[2]),
        ("Decoder", str(blueprint.decoder["_target_"]).rpartition(".")[2]),
    ]
    if metadata.threshold is not None:
        properties.append(("Best threshold on the validation set", f"{metadata.threshold:.3f}"))
    return properties


def _describe_backbone_weights(metadata: ModelMetadata) -> str:
    weights = metadata.blueprint.backbone.weights
    if metadata.fingerprint is not None:
        return f"{weights}, frozen; not in the model file"
    if weights == RANDOM:
        return "not pretrained; in the model file"
    return f"from {weights or 'an unrecorded source'}; in the model file"


def _describe_backbone_licence(metadata: ModelMetadata) -> str:
    backbone = metadata.blueprint.backbone
    if backbone.weights == RANDOM:
        return "not applicable"
    hub_id = _get_backbone_hub_id(metadata)
    source_licence = f"see https://huggingface.co/{hub_id}" if hub_id else "that of the weights' source"
    if not backbone.licence:
        return source_licence
    if hub_id and hub_id.partition("@")[0] == str(backbone.hub).partition("@")[0]:
        return backbone.licence
    return f"{source_licence} (the default weights of this backbone: {backbone.licence})"


def _describe_data(metadata: ModelMetadata, result: Mapping[str, Any] | None) -> list[str]:
    if not metadata.trained_on:
        return ["The model does not record its training data."]
    if isinstance(metadata.data, SyntheticDataConfig):
        source = "synthetic images, so its scores say nothing about real ones"
    elif isinstance(metadata.data, CatalogDataConfig):
        source = f"published datasets: {', '.join(metadata.data.train or metadata.task.train_sets)}"
    else:
        source = "a custom dataset"
    paragraphs = [f"Trained on {escape_markdown(source)}."]
    if result:
        rows = [
            (split, _label_dataset(metadata, dataset), str(image_count))
            for split, image_counts in result["images"].items()
            for dataset, image_count in image_counts.items()
        ]
        paragraphs.append(_format_table(["Split", "Dataset", "Images"], rows))
        if result.get("init"):
            paragraphs.append("It was fine-tuned from another model, whose training data is not listed.")
    return paragraphs


def _describe_scores(metadata: ModelMetadata, result: Mapping[str, Any] | None) -> list[str]:
    if not result or not result["scores"]:
        return ["No scores were recorded with this model file."]
    paragraphs = [escape_markdown(f"From one run, with seed {result['seed']}, at epoch {result['epoch']}.")]
    for dataset, scores in result["scores"].items():
        left_out = result["left_out"][dataset]
        rows = [
            [metric, *(format_score(scores[protocol][metric], left_out[protocol][metric]) for protocol in scores)]
            for metric in scores["standard"]
        ]
        paragraphs.append(f"### On the {escape_markdown(_label_dataset(metadata, dataset))} set")
        if dataset in result["images"].get("val", {}):
            paragraphs.append("The model was selected on these images, so their scores are optimistic.")
        paragraphs.append(_format_table(["Metric", *(f"{protocol} protocol" for protocol in scores)], rows))
    return paragraphs + [f"Note: {escape_markdown(departure)}" for departure in result["departures"]]


def _describe_usage(metadata: ModelMetadata, repository: str, plugins: Sequence[str]) -> list[str]:
    override = f" plugins=[{','.join(plugins)}]" if plugins else ""
    argument = f", plugins={list(plugins)}" if plugins else ""
    paragraphs = [
        "With the lowlevel_seg package installed:",
        f"```sh\nlowlevel-seg predict model={repository}{override} input=images output=predictions\n"
        f"lowlevel-seg serve model={repository}{override}\n```",
        "```python\nimport lowlevel_seg\n\n"
        f'prediction = lowlevel_seg.load("{repository}"{argument}).predict("image.jpg")\n```',
    ]
    if needs_backbone_file(metadata):
        file_name = escape_markdown(str(metadata.blueprint.backbone.weights))
        paragraphs.append(
            f"The frozen backbone came from a local file, {file_name}. Unless this repository holds that file, or it "
            "equals the backbone's default weights, add `backbone.weights=FILE` (`backbone_weights=` in Python)."
        )
    if plugins:
        paragraphs.append(f"Install these modules, and list them in `plugins`: {escape_markdown(', '.join(plugins))}.")
    return paragraphs


def _label_dataset(metadata: ModelMetadata, dataset: str) -> str:
    is_unmarked = isinstance(metadata.data, SyntheticDataConfig) and "synthetic" not in dataset
    return f"{dataset} (synthetic)" if is_unmarked else dataset


def _format_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    header, *body = (format_markdown_row(map(escape_markdown, cells)) for cells in (headings, *rows))
    return "\n".join([header, "|" + "---|" * len(headings), *body])
