"""The multi-class task and SAM refinement, through the real commands."""

import os
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from sklearn.metrics import jaccard_score

import lowlevel_seg
from lowlevel_seg.data.sources.synthetic import generate_sample_set
from lowlevel_seg.refine import proposals, refine, refiner
from lowlevel_seg.storage.model_file import load_model
from tests.support.coco_masks import read_coco_masks
from tests.support.commands import (
    RAIN,
    SMALL_DECODER,
    SMALL_RESNET,
    SMALL_U2PL,
    TINY,
    TINY_WITHOUT_BACKBONE,
    assert_contains,
    assert_same_model,
    get_error_message,
    read_checkpoint,
    read_csv_rows,
    read_json,
    read_log_column,
    run_command,
    run_subprocess,
    run_training,
)
from tests.support.images import generate_image, save_image
from tests.support.nan_loss import run_training_until_nan
from tests.support.sam import build_seeded_sam
from tests.support.shadows import generate_shadow_pixels

U2PL_OVERRIDES = [*RAIN, *SMALL_RESNET, *SMALL_U2PL]
REFINE_OVERRIDES = ["refine=sam_paper", "refine.anchors=12", "refine.area=0.5", "refine.entropy=0.1"]


@pytest.fixture(scope="module")
def u2pl_run(tmp_path_factory):
    run_directory = tmp_path_factory.mktemp("u2pl") / "run"
    overrides = ["data.train_scenes=32", "epochs=4", "lr=0.05", "semi.warm_up=0.25", "semi.teacher_decay=0.8"]
    run_training(run_directory, *U2PL_OVERRIDES, *overrides)
    return run_directory


@pytest.fixture
def sam_encoder_calls(monkeypatch):
    """One entry per image encoder call of a tiny SAM, which replaces the pretrained one."""
    calls = []
    sam = build_seeded_sam()
    sam.image_encoder.register_forward_hook(lambda *_: calls.append(None))
    monkeypatch.setattr(refiner, "_load_proposer", lambda *_: proposals.Proposer(sam))
    return calls


def read_scores(output_directory):
    return read_json(Path(output_directory, "result.json"))["scores"]["synthetic"]


def generate_test_samples(run_directory):
    """Return the synthetic samples that the run was tested on."""
    _, metadata = load_model(run_directory)
    return generate_sample_set(metadata.task, "test", 3, 0, 64).samples


def test_u2pl_learns_and_fills_queues_after_warm_up(u2pl_run):
    assert read_scores(u2pl_run)["standard"]["miou"] > 0.6  # A random prediction scores 0.14.
    assert [loss > 0 for loss in read_log_column(u2pl_run, "train/contrastive")] == [False, True, True, True]
    queue_fills = read_log_column(u2pl_run, "train/queue_fill")
    assert (queue_fills[0], queue_fills[-1]) == (0, 1)
    assert read_log_column(u2pl_run, "lr") == pytest.approx([0.05 * (1 - epoch / 4) ** 0.9 for epoch in range(4)])


def test_u2pl_saves_teacher_as_model(u2pl_run):
    teacher_state = read_checkpoint(u2pl_run)["objective"]["_extra_state"]
    saved_state = load_file(u2pl_run / "model.safetensors")
    torch.testing.assert_close(saved_state, {key: teacher_state[key] for key in saved_state}, atol=0, rtol=0)


@pytest.mark.parametrize(
    "extra_overrides",
    [
        pytest.param([*SMALL_RESNET, "val_fraction=0.25"], id="resnet-validation"),
        pytest.param([SMALL_DECODER, "workers=1", "cache_gb=0"], id="mit-workers"),
    ],
)
def test_u2pl_resumes_exactly(extra_overrides):
    overrides = [*RAIN, *SMALL_U2PL, *extra_overrides, "task.classes.names=3", "epochs=3"]
    run_training_until_nan("run", *overrides, loss_name="ohem", finite_call_count=6, expected_epoch=2)
    assert run_training("run", *overrides)["scores"] == run_training("uninterrupted", *overrides)["scores"]
    assert_same_model("run", "uninterrupted")
    objective_state = read_checkpoint("run")["objective"]
    torch.testing.assert_close(objective_state, read_checkpoint("uninterrupted")["objective"], atol=0, rtol=0)
    assert min(objective_state["contrast._extra_state"]["pushed"]) > 0


def test_supervised_baseline_takes_as_many_steps_as_u2pl():
    overrides = [*RAIN, *SMALL_RESNET, "data.train_scenes=6", "labelled_fraction=0.34", "test=false"]
    run_training("u2pl", *overrides, *SMALL_U2PL)
    run_training("supervised", *overrides, "semi=none")
    assert read_checkpoint("supervised")["global_step"] == read_checkpoint("u2pl")["global_step"] == 5
    assert "train/contrastive" not in read_csv_rows("supervised/log.csv")[0]


@pytest.mark.slow
def test_u2pl_on_two_processes_gathers_queues_and_scores_like_single_process():
    overrides = [*U2PL_OVERRIDES, "epochs=2", "semi.warm_up=0.5", "task.classes.names=3", "trainer.devices=2"]
    process = run_subprocess("train", *TINY, *overrides, "run_dir=run", env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"})
    assert process.returncode == 0, process.stderr
    # In its one step after the warm-up, a single process has too few pixels at stride 4 to push this many.
    pushed_counts = read_checkpoint("run")["objective"]["contrast._extra_state"]["pushed"]
    assert sum(pushed_counts) > 2 * 2 * 16**2 + 2 * 16**2 * 0.2
    run_command("evaluate", "model=run", "output=evaluation", "trainer.accelerator=cpu")
    assert read_scores("run")["standard"] == pytest.approx(read_scores("evaluation")["standard"], abs=1e-3)


def test_init_fine_tunes_multiclass_model_and_is_reported(u2pl_run):
    run_command("train", *TINY_WITHOUT_BACKBONE, *RAIN, *SMALL_U2PL, f"init={u2pl_run}", "lr=1e-4", "run_dir=run")
    assert read_scores("run")["standard"]["miou"] > 0.5
    run_command("report", "runs=run", "output=report")
    assert "init=" in read_csv_rows("report/runs_rain.csv")[0]["departures"]


def test_init_rejects_model_with_other_classes(u2pl_run):
    overrides = [*TINY_WITHOUT_BACKBONE, *RAIN, f"init={u2pl_run}", "task.classes.names=5"]
    assert_contains(get_error_message("train", *overrides), f"init={u2pl_run}", "classes")


def test_predict_writes_class_ids_that_train_scores(u2pl_run):
    samples = generate_test_samples(u2pl_run)
    for sample in samples:
        save_image(sample.read_image(), f"images/{sample.name}.png")
    run_command("predict", f"model={u2pl_run}", "input=images", "output=predictions", "overlays=overlays")
    predictions = np.stack([Image.open(f"predictions/{sample.name}.png") for sample in samples])
    targets = np.stack([sample.read_mask().pixels for sample in samples])
    expected_miou = jaccard_score(targets.ravel(), predictions.ravel(), average="macro")
    assert read_scores(u2pl_run)["standard"]["miou"] == pytest.approx(expected_miou)
    assert Image.open(f"overlays/{samples[0].name}.png").mode == "RGB"
    np.testing.assert_array_equal(lowlevel_seg.load(u2pl_run).predict(samples[0].read_image()), predictions[0])


@pytest.mark.parametrize(
    ("arguments", "expected_fragments"),
    [
        ("masks=m", "masks binary"),
        ("tile=64", "tile"),
        ("steps=s", "refine=sam"),
        ("csv=a.csv threshold=best", "threshold=best binary"),
    ],
)
def test_predict_rejects_inapplicable_argument(arguments, expected_fragments, u2pl_run):
    save_image(generate_image(), "a.png")
    message = get_error_message("predict", f"model={u2pl_run}", "input=a.png", "output=predictions", *arguments.split())
    assert_contains(message, *expected_fragments.split())


def test_predict_writes_class_fractions_regions_and_legend(u2pl_run):
    save_image(generate_test_samples(u2pl_run)[0].read_image(), "a.png")
    output_arguments = ["output=predictions", "csv=summary.csv", "regions=regions.json", "overlays=overlays"]
    run_command("predict", f"model={u2pl_run}", "input=a.png", *output_arguments)
    class_ids = np.asarray(Image.open("predictions/a.png"))
    assert len(np.unique(class_ids)) > 1

    (row,) = read_csv_rows("summary.csv")
    assert list(row) == ["photo", "model", *(f"share/class_{class_id}" for class_id in range(4))]
    masks = read_coco_masks("regions.json")["a.png"]
    for class_id in range(4):
        assert float(row[f"share/class_{class_id}"]) == pytest.approx(np.mean(class_ids == class_id), abs=1e-6)
        np.testing.assert_array_equal(masks[f"class_{class_id}"], class_ids == class_id)
    overlay = Image.open("overlays/a.png")
    assert overlay.width == class_ids.shape[1]
    assert overlay.height > class_ids.shape[0]


def test_predict_combines_binary_and_multiclass_models(u2pl_run, model):
    save_image(Image.fromarray(generate_shadow_pixels((96, 64))), "a.png")
    output_arguments = ["output=predictions", "masks=masks", "csv=summary.csv", "regions=regions.json", "threshold=0.6"]
    run_command("predict", f"model=[{u2pl_run},{model}]", "input=a.png", *output_arguments)
    rain_row, shadow_row = read_csv_rows("summary.csv")
    assert list(rain_row)[:5] == ["photo", "model", "foreground_share", "peak", "share/class_0"]
    assert rain_row["peak"] == shadow_row["share/class_0"] == ""
    masks = read_coco_masks("regions.json")["a.png"]
    np.testing.assert_array_equal(masks["shadow/foreground"] * 255, Image.open("masks/shadow/a.png"))
    np.testing.assert_array_equal(masks["rain/class_1"], np.asarray(Image.open("predictions/rain/a.png")) == 1)
    regions = lowlevel_seg.load([u2pl_run, model]).predict_regions("a.png", threshold=0.6)
    assert sum(region.area for region in regions["rain"]) == 96 * 64
    assert sum(region.area for region in regions["shadow"]) == masks["shadow/foreground"].sum() > 0


def test_onnx_export_matches_sliding_window_probabilities(u2pl_run):
    run_command("export", f"model={u2pl_run}", "output=model.onnx")
    image = generate_image(size=(150, 50))
    expected = lowlevel_seg.load(u2pl_run).probabilities(image)
    assert expected.shape == (4, 50, 150)
    np.testing.assert_allclose(lowlevel_seg.load("model.onnx").probabilities(image), expected, atol=1e-4)


def test_ablation_encodes_each_image_once_and_is_reported(u2pl_run, sam_encoder_calls):
    run_command("evaluate", f"model={u2pl_run}", *REFINE_OVERRIDES, "ablation=true", "output=outputs/refined")
    assert len(sam_encoder_calls) == 3
    ablation = read_json("outputs/refined/result.json")["ablation"]["synthetic"]
    assert list(ablation) == ["base", "enhance", "with filter", "with filter and sort"]
    assert ablation["base"] == read_scores(u2pl_run)
    assert ablation["with filter and sort"] == read_scores("outputs/refined") != ablation["base"]
    assert Image.open("outputs/refined/refinement.png").width > 7 * 224

    run_command("report")
    rows = read_csv_rows("outputs/report/refinement1.csv")
    reported_mious = {row["row"]: float(row["ours"]) for row in rows if row["metric"] == "miou"}
    assert reported_mious == {step: scores["standard"]["miou"] for step, scores in ablation.items()}
    assert "refine.anchors=12" in Path("outputs/report/index.html").read_text()


@pytest.mark.usefixtures("sam_encoder_calls")
def test_predict_refines_binary_model_to_0_and_255(model):
    path = save_image(generate_image(size=(150, 80)), "a.png")
    output_arguments = ["output=predictions", "steps=steps", "csv=summary.csv", "regions=regions.json"]
    run_command("predict", f"model={model}", f"input={path}", *output_arguments, *REFINE_OVERRIDES)
    expected = refine(path, lowlevel_seg.load(model).predict(path), "sam_paper", anchors=12, area=0.5, entropy=0.1)
    assert set(np.unique(expected)) == {0, 1}
    np.testing.assert_array_equal(Image.open("predictions/a.png"), expected * 255)
    assert float(read_csv_rows("summary.csv")[0]["foreground_share"]) == pytest.approx(expected.mean(), abs=1e-5)
    np.testing.assert_array_equal(read_coco_masks("regions.json")["a.png"]["foreground"], expected)
    assert Path("steps/a.png").exists()


def test_evaluate_refines_binary_model_up_to_limit(model, sam_encoder_calls):
    run_command("evaluate", f"model={model}", *REFINE_OVERRIDES, "limit=2", "output=evaluation")
    result = read_json("evaluation/result.json")
    assert result["images"]["test"] == {"synthetic": 2}
    assert list(result["ablation"]["synthetic"]) == ["base", "with filter and sort"]
    assert len(sam_encoder_calls) == 2


@pytest.mark.parametrize(
    ("command", "expected_fragments"),
    [
        ("train task=rain loss=bce", "loss=bce ohem cross_entropy"),
        ("train task=defocus loss=ohem", "loss=ohem binary balanced_bce"),
        ("train task=defocus semi=u2pl", "semi=u2pl task=rain"),
        ("train task=defocus data=camvid", "camvid multi-class task=defocus"),
        ("train task=defocus unlabelled=more", "unlabelled multi-class task=defocus"),
        ("train task=rain negatives=clean", "negatives binary"),
        ("train task=rain semi=none semi.queue=5", "semi.queue"),
        ("train task=rain r=4", "r=4 evp"),
        ("train task=rain task.classes.ignore=3", "task.classes.ignore=3 class_3"),
        ("train task=rain task.classes.names=[a,a]", "task.classes.names"),
        ("train task=rain task.classes.names=1000", "task.classes.names"),
        ("train task=rain task.classes.colours=[[0,0,0]]", "task.classes.colours 18"),
        ("train task=rain task.metrics=[ber]", "ber miou"),
        ("train task=rain data.train=cuhk", "cuhk binary 18"),
        ("train task=rain", "rainy_wcity data_root"),
        ("score task=rain predictions=a masks=b", "task=rain evaluate"),
        ("convert task=rain source=a output=b", "binary"),
        ("evaluate model=a ablation=true", "ablation refine=sam"),
        ("evaluate model=a refine.anchors=5", "refine.anchors"),
        ("evaluate model=a refine=sam trainer.devices=2", "trainer device"),
        ("predict model=a input=b output=c refine=sam masks=d threshold=0.3", "threshold"),
    ],
)
def test_commands_reject_invalid_multiclass_and_refinement_arguments(command, expected_fragments):
    assert_contains(get_error_message(*command.split()), *expected_fragments.split())
