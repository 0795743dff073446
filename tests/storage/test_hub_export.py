"""`export format=hub`: the directory, the model card, and what they must not reveal."""

import html
import shutil
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import ModelCard
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import lowlevel_seg
from lowlevel_seg.config.schema import ClassConfig
from lowlevel_seg.reporting.model_card import render_model_card
from lowlevel_seg.storage.hub_metadata import create_public_metadata
from lowlevel_seg.storage.model_file import read_model_metadata
from tests.support.commands import assert_contains, get_error_message, read_json, run_command
from tests.support.format_1 import FIXTURE_DIRECTORY
from tests.support.images import generate_image

MULTICLASS_RUN = FIXTURE_DIRECTORY / "runs/u2pl_finished"
BINARY_RUN = FIXTURE_DIRECTORY / "runs/binary_finished"
BACKBONE_PATH = FIXTURE_DIRECTORY / "backbone.safetensors"
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def export_for_hub(model, *overrides):
    run_command("export", f"model={model}", "format=hub", "output=shared", *overrides)
    return ModelCard.load("shared/README.md")


def read_exported_bytes():
    """Concatenate every file that `hf upload` could send, including hidden ones."""
    return b"".join(path.read_bytes() for path in Path("shared").rglob("*") if path.is_file())


def replace_backbone(metadata, **updates):
    backbone = metadata.blueprint.backbone.model_copy(update=updates)
    return metadata.model_copy(update={"blueprint": metadata.blueprint.model_copy(update={"backbone": backbone})})


def test_export_hub_writes_equal_model_and_card_with_run_scores(model, capsys):
    card = export_for_hub(model, "repository=owner/shadows")
    image = generate_image()
    exported = lowlevel_seg.load("shared", str(model.parent / "mit.pth"))
    np.testing.assert_array_equal(exported.predict(image), lowlevel_seg.load(model).predict(image))

    ((dataset, scores),) = read_json(model / "result.json")["scores"].items()
    assert {entry.metric_type: entry.metric_value for entry in card.data.eval_results} == scores["standard"]
    assert all("synthetic" in entry.dataset_name and dataset in entry.dataset_name for entry in card.data.eval_results)
    assert (card.data.library_name, card.data.pipeline_tag) == ("lowlevel_seg", "image-segmentation")
    assert card.data.license is None
    assert_contains(card.text, f"| iou | {scores['standard']['iou']:.4f} |", "synthetic images", "seed 0", "| 64 |")
    assert_contains(card.text, "predict model=owner/shadows", 'load("owner/shadows")', "mit.pth")
    output = capsys.readouterr()
    assert "hf upload owner/shadows shared ." in output.out
    assert "mit.pth" in output.err


def test_export_hub_rejects_classes_from_script(model):
    assert "__main__" in get_error_message("export", f"model={model}", "format=hub", "output=out", "plugins=__main__")
    assert not Path("out").exists()


def test_export_hub_omits_local_paths_and_signatures(model):
    stored = read_model_metadata(model / "model.safetensors")
    export_for_hub(model)
    content = read_exported_bytes()
    assert str(model.parent).encode() not in content
    assert stored.signatures[0].values[:40].encode() not in content
    exported = read_model_metadata(Path("shared/model.safetensors"))
    assert (exported.signatures, exported.has_all_signatures) == ([], False)
    assert exported.trained_on == stored.trained_on

    export_for_hub(model, "signatures=true")
    assert read_model_metadata(Path("shared/model.safetensors")) == stored


@pytest.mark.parametrize("arguments", [[BINARY_RUN, f"backbone.weights={BACKBONE_PATH}"], [MULTICLASS_RUN]])
def test_export_hub_omits_paths_that_release_0_4_stored(arguments):
    assert "/tmp/project" in (arguments[0] / "result.json").read_text()
    card = export_for_hub(*arguments)
    assert "optimistic" in card.text
    for directory in ("/tmp/", str(FIXTURE_DIRECTORY)):
        assert directory.encode() not in read_exported_bytes()


def test_export_hub_omits_scores_of_another_model(model, capsys):
    shutil.copytree(model, "run")
    shutil.copy(MULTICLASS_RUN / "model.safetensors", "run")
    assert export_for_hub("run").data.eval_results is None
    assert "no scores" in capsys.readouterr().err


@pytest.mark.parametrize("file_name", ["README.md", "model.safetensors"])
@pytest.mark.parametrize("was_exported", [False, True])
def test_export_hub_keeps_user_file(file_name, was_exported):
    if was_exported:
        export_for_hub(MULTICLASS_RUN)
    path = Path("shared", file_name)
    path.parent.mkdir(exist_ok=True)
    path.write_text("# My notes\n")
    assert str(path) in get_error_message("export", f"model={MULTICLASS_RUN}", "format=hub", "output=shared")
    assert path.read_text() == "# My notes\n"


def test_export_hub_warns_of_other_files_in_directory(capsys):
    Path("shared").mkdir()
    Path("shared/.env").touch()
    export_for_hub(MULTICLASS_RUN)
    assert "shared/.env" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("overrides", "expected_key"),
    [
        (["format=hub", "output=model.onnx"], "output=model.onnx"),
        (["format=hub", "output=shared", "precision=fp16"], "precision=fp16"),
        (["format=hub", "output=shared", "repository=name"], "repository=name"),
        (["format=hub", f"output={BINARY_RUN}"], "run directory"),
        (["output=model.onnx", "signatures=true"], "signatures"),
        (["output=shared"], "format=hub"),
    ],
)
def test_export_rejects_keys_of_other_format(overrides, expected_key):
    assert expected_key in get_error_message("export", f"model={MULTICLASS_RUN}", *overrides)


@pytest.mark.parametrize(
    ("default_weights", "expected_licence"),
    [
        ("nvidia/mit-b0", "non-commercial"),
        # The preset's licence need not be that of other weights.
        (
            "/home/user/mit",
            "see https://huggingface.co/nvidia/mit-b0 (the default weights of this backbone: non-commercial)",
        ),
    ],
)
def test_public_metadata_keeps_hub_id_and_licence_of_locally_loaded_backbone(default_weights, expected_licence):
    stored = read_model_metadata(BINARY_RUN / "model.safetensors")
    stored = replace_backbone(stored, weights="nvidia/mit-b0", hub=default_weights, licence="non-commercial")
    metadata = create_public_metadata(stored, "/home/user/copy.pth", keep_signatures=False)
    assert "/home" not in metadata.model_dump_json()
    card = ModelCard(render_model_card(metadata, None, "owner/name"))
    assert card.data.base_model == "nvidia/mit-b0"
    assert f"| Backbone licence | {expected_licence} |" in card.text
    assert "backbone.weights=" not in card.text


def test_public_metadata_rejects_path_in_backbone_options():
    stored = replace_backbone(read_model_metadata(BINARY_RUN / "model.safetensors"), options={"files": ["/home/a"]})
    with pytest.raises(lowlevel_seg.InputError, match=r"backbone\.options\.files=/home/a"):
        create_public_metadata(stored, None, keep_signatures=False)


def render_card_with_name(name):
    """Render a card whose task, first class, dataset and departure are all `name`."""
    metadata = read_model_metadata(MULTICLASS_RUN / "model.safetensors")
    classes = ClassConfig(names=(name, "other"), colours=None, ignore=None)
    task = metadata.task.model_copy(update={"name": name, "classes": classes})
    result = {
        "scores": {name: {"standard": {name: 0.5}}},
        "left_out": {name: {"standard": {name: 0}}},
        "images": {"test": {name: 2}},
        "departures": [name],
        "seed": 0,
        "epoch": 1,
    }
    return ModelCard(render_model_card(metadata.model_copy(update={"task": task}), result, "owner/name"))


def list_markdown_structure(text):
    tokens = MARKDOWN.parse(text)
    inline_types = {child.type for token in tokens for child in token.children or []}
    return [token.type for token in tokens], inline_types


@given(st.text("aé1 \n|\\`*_[]()<>&#!~-:'\"{}$", min_size=1, max_size=12).filter(str.strip))
@example("a\n---\nlicense: mit")
@example("<script>alert(1)</script> [a](b) ![a](b) &lt;")
def test_model_card_keeps_user_text_as_text(name):
    card = render_card_with_name(name)
    assert list_markdown_structure(card.text) == list_markdown_structure(render_card_with_name("a").text)
    assert f"<td>{' '.join(name.split())}</td>" in html.unescape(MARKDOWN.render(card.text))
    (entry,) = card.data.eval_results
    assert (card.data.model_name, entry.dataset_name, entry.metric_type) == (name, name, name)
    assert card.data.license is None
