"""The `threshold`, `negatives` and `perturbations` keys of `evaluate`."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import f1_score, roc_auc_score

import lowlevel_seg
from lowlevel_seg.commands import evaluate
from lowlevel_seg.data.samples import FileSample
from lowlevel_seg.data.sources.synthetic import SyntheticSample
from lowlevel_seg.evaluation.perturbations import PERTURBATIONS, Perturbation
from lowlevel_seg.file_digests import hash_file
from lowlevel_seg.inference.torch_engine import TorchEngine
from lowlevel_seg.storage.model_file import load_model, save_model
from tests.support.commands import (
    RAIN,
    SMALL_RESNET,
    assert_contains,
    get_error_message,
    read_csv_rows,
    read_json,
    read_scored_names,
    run_command,
    run_subprocess,
    run_training,
)
from tests.support.images import generate_image, save_image

IMAGE_COUNT = 3
NEGATIVE_COUNT = 3
DIRECTORY_DATA = ["data=folder", "data_root=data", "trainer.accelerator=cpu"]


@pytest.fixture(autouse=True)
def _dataset_directories():
    """Write synthetic shadow images to `data/`, and images with no shadow to `authentic/`."""
    for index in range(IMAGE_COUNT):
        sample = SyntheticSample(f"evaluate-{index}", "shadow", 7, 96)
        save_image(sample.read_image(), f"data/images/{index}.png")
        save_image(Image.fromarray(sample.read_mask().pixels), f"data/masks/{index}.png")
    for index in range(NEGATIVE_COUNT):
        save_image(
            generate_image(index).point(lambda value, offset=60 * index: value + offset), f"authentic/{index}.png"
        )


@pytest.fixture(scope="module")
def multiclass_model(tmp_path_factory):
    directory = tmp_path_factory.mktemp("multiclass")
    run_training(directory, *RAIN, *SMALL_RESNET, "semi=none", "data.test_scenes=2", "test=false")
    return directory


def run_evaluation(model, *arguments):
    run_command("evaluate", f"model={model}", *DIRECTORY_DATA, "output=out", *arguments)
    return read_json("out/result.json")


def copy_model(model, **metadata_updates):
    segmenter, metadata = load_model(model)
    save_model(Path("copy.safetensors"), segmenter, metadata.model_copy(update=metadata_updates))
    return "copy.safetensors"


def predict_directory(model, directory):
    return lowlevel_seg.load(model, device="cpu").predict(sorted(Path(directory).iterdir()))


def assert_same_scores(actual, expected):
    """Compare `{PROTOCOL: {METRIC: value}}`. The batch size can change the last bits of the logits."""
    assert actual == {protocol: pytest.approx(scores, rel=1e-3, abs=1e-5) for protocol, scores in expected.items()}


def test_evaluate_returns_the_result_that_it_writes(model, monkeypatch):
    returned = []
    run_evaluate = evaluate.run_command
    monkeypatch.setattr(evaluate, "run_command", lambda config: returned.append(run_evaluate(config)))
    result = run_evaluation(model)
    assert json.loads(json.dumps({"format_version": 1, **returned[0]})) == result
    assert not {"threshold", "negatives", "robustness"} & set(result)


def test_evaluate_threshold_scores_the_masks_of_predict(model, capsys):
    result = run_evaluation(copy_model(model, threshold=0.3), "threshold=best", "metrics=[f1,ber]")
    assert result["threshold_source"] == "best"
    assert result["threshold"] == result["ber_threshold"] == 0.3
    assert "threshold 0.3" in capsys.readouterr().out
    assert run_evaluation(model, "threshold=0.3", "metrics=[f1,ber]")["scores"] == result["scores"]

    run_command("predict", f"model={model}", "input=data/images", "output=maps", "masks=masks", "threshold=0.3")
    masks, labels = (
        [np.ravel(Image.open(path)) > 0 for path in sorted(Path(name).glob("*.png"))]
        for name in ("data/masks", "masks")
    )
    assert result["scores"]["test"]["standard"]["f1"] == pytest.approx(f1_score(masks, labels, average="samples"), 1e-3)
    default_scores = run_evaluation(model, "metrics=[f1,ber]")["scores"]["test"]
    assert default_scores["paper"] == result["scores"]["test"]["paper"]
    assert default_scores["standard"]["f1"] != result["scores"]["test"]["standard"]["f1"]


def test_evaluate_negatives_equal_sklearn_and_keep_pixel_scores(model):
    predictions = [*predict_directory(model, "data/images"), *predict_directory(model, "authentic")]
    peaks = np.array([prediction.max() for prediction in predictions])
    labels = np.arange(len(peaks)) < IMAGE_COUNT
    threshold = round(float(np.median(peaks[~labels])) - 0.01, 2)
    is_detected = np.rint(255 * peaks) > int(255 * threshold)
    arguments = ["metrics=[ber,mae,f_beta,s_measure,f_max,false_positive_rate]", f"threshold={threshold}"]
    plain_result = run_evaluation(model, *arguments)
    result = run_evaluation(model, *arguments, "negatives=authentic")

    assert (list(result["scores"]), result["negatives"], result["image_threshold"]) == (["test"], 3, threshold)
    pixel_rate = np.mean([np.rint(255 * values) > int(255 * threshold) for values in predictions[IMAGE_COUNT:]])
    assert result["scores"]["test"]["standard"] == plain_result["scores"]["test"]["standard"] | {
        "false_positive_rate": pytest.approx(pixel_rate, abs=1e-3),
        "image_auc": pytest.approx(roc_auc_score(labels, peaks)),
        "image_f1": pytest.approx(f1_score(labels, is_detected)),
        "image_false_positive_rate": pytest.approx(is_detected[~labels].mean()),
    }
    assert result["scores"]["test"]["paper"]["f_beta"] == plain_result["scores"]["test"]["paper"]["f_beta"]
    assert read_scored_names("out") == ["0", "1", "2", "negatives/0", "negatives/1", "negatives/2"]
    assert [bool(row["standard/mae"]) for row in read_csv_rows("out/per_image.csv")] == labels.tolist()


def test_evaluate_excludes_negatives_that_the_model_was_trained_on(model):
    result = run_evaluation(copy_model(model, trained_on=[hash_file(Path("authentic/0.png"))]), "negatives=authentic")
    assert result["negatives"] == NEGATIVE_COUNT - 1
    assert "negatives/0" not in read_scored_names("out")
    assert any(departure.startswith("negatives (test): left out 1") for departure in result["departures"])


def test_evaluate_perturbation_equals_evaluating_perturbed_files(model):
    result = run_evaluation(model, "perturbations=[blur,resize]", "negatives=authentic")
    curves = result["robustness"]["test"]
    assert [point["level"] for point in curves["blur"]] == [None, 3, 7, 11, 15, 19, 23]
    assert [point["level"] for point in curves["resize"]] == [None, 0.75, 0.5, 0.25]
    assert Image.open("out/robustness.png").width > 2 * 380

    plain_scores = run_evaluation(model, "negatives=authentic")["scores"]["test"]
    assert curves["blur"][0]["scores"] == curves["resize"][0]["scores"] == result["scores"]["test"] == plain_scores
    assert not Path("out/robustness.png").exists()

    for path in [*Path("data/images").iterdir(), *Path("authentic").iterdir()]:
        cv2.imwrite(str(path), cv2.GaussianBlur(cv2.imread(str(path)), (15, 15), 0))
    blurred_scores = run_evaluation(model, "negatives=authentic")["scores"]["test"]
    assert_same_scores(curves["blur"][4]["scores"], blurred_scores)
    assert blurred_scores["standard"]["ber"] != pytest.approx(plain_scores["standard"]["ber"], rel=1e-2)


def test_evaluate_identity_perturbation_equals_clean_scores(model, monkeypatch):
    monkeypatch.setitem(PERTURBATIONS, "blur", Perturbation(lambda image, level, seed: image, (1,)))
    clean_point, point = run_evaluation(model, "perturbations=blur", "threshold=0.4")["robustness"]["test"]["blur"]
    assert point["scores"] == clean_point["scores"]


def test_evaluate_perturbations_cost_one_decode_and_one_forward_pass_per_level(model, monkeypatch):
    decoded_names = []
    batch_sizes = []
    read_image = FileSample.read_image
    compute_logits = TorchEngine.compute_logits
    monkeypatch.setattr(FileSample, "read_image", lambda self: decoded_names.append(self.name) or read_image(self))
    monkeypatch.setattr(
        TorchEngine,
        "compute_logits",
        lambda self, images: batch_sizes.append(len(images)) or compute_logits(self, images),
    )
    run_command("evaluate", f"model={model}", *DIRECTORY_DATA, "perturbations=[jpeg,blur,noise,resize]")
    assert sum(batch_sizes) == IMAGE_COUNT * (1 + 21)
    assert max(batch_sizes) == 4
    assert sorted(decoded_names) == ["0", "0", "1", "1", "2", "2"]  # once to validate the data, and once for all levels


def test_evaluate_noise_is_independent_of_names_and_batch_size(model):
    expected_points = run_evaluation(model, "perturbations=noise", "metrics=mae")["robustness"]["test"]["noise"]
    for directory in ("images", "masks"):
        shutil.move(f"data/{directory}/0.png", f"data/{directory}/9.png")
    points = run_evaluation(model, "perturbations=noise", "metrics=mae", "batch_size=11")["robustness"]["test"]["noise"]
    expected_errors = [point["scores"]["paper"]["mae"] for point in expected_points]
    assert [point["scores"]["paper"]["mae"] for point in points] == pytest.approx(expected_errors, abs=1e-6)
    assert len(set(expected_errors)) == 7


def test_evaluate_perturbs_images_of_multiclass_model(multiclass_model, monkeypatch):
    monkeypatch.setitem(PERTURBATIONS, "blur", Perturbation(lambda image, level, seed: image, (1,)))
    run_command("evaluate", f"model={multiclass_model}", "perturbations=[blur,resize]", "output=out")
    (curves,) = read_json("out/result.json")["robustness"].values()
    assert curves["blur"][1]["scores"] == curves["blur"][0]["scores"]
    assert [0 <= point["scores"]["standard"]["miou"] <= 1 for point in curves["resize"]] == [True] * 4


@pytest.mark.parametrize("argument", ["threshold=0.6", "negatives=authentic"])
def test_evaluate_rejects_binary_keys_for_multiclass_model(multiclass_model, argument):
    message = get_error_message("evaluate", f"model={multiclass_model}", argument)
    assert_contains(message, argument.partition("=")[0], "4 classes")


@pytest.mark.parametrize(
    ("arguments", "expected_fragments"),
    [
        (["threshold=best"], ["threshold=best", "val_fraction"]),
        (["threshold=1.5"], ["threshold=1.5", "best"]),
        (["threshold=0.6", "metrics=mae"], ["threshold=0.6", "metrics"]),
        (["perturbations=[jpg]"], ["perturbations", "jpg", "jpeg"]),
        (["perturbations=jpeg", "refine=sam"], ["perturbations", "refine"]),
        (["negatives=data/images"], ["negatives=data/images", "0.png"]),
        (["negatives=absent"], ["absent"]),
    ],
)
def test_evaluate_rejects_invalid_arguments(model, arguments, expected_fragments):
    assert_contains(get_error_message("evaluate", f"model={model}", *DIRECTORY_DATA, *arguments), *expected_fragments)


def test_evaluate_keeps_foreign_robustness_plot(model):
    content = save_image(generate_image(), "out/robustness.png").read_bytes()
    message = get_error_message("evaluate", f"model={model}", *DIRECTORY_DATA, "output=out", "perturbations=jpeg")
    assert "robustness.png" in message
    run_evaluation(model)
    assert Path("out/robustness.png").read_bytes() == content


@pytest.mark.slow
def test_evaluate_on_two_ranks_equals_one_rank(model):
    arguments = ["perturbations=[noise]", "negatives=authentic", "threshold=0.4"]
    expected_points = run_evaluation(model, *arguments)["robustness"]["test"]["noise"]
    process = run_subprocess(
        "evaluate", f"model={model}", *DIRECTORY_DATA, *arguments, "trainer.devices=2", "output=two"
    )
    assert process.returncode == 0, process.stderr
    points = read_json("two/result.json")["robustness"]["test"]["noise"]
    for point, expected_point in zip(points, expected_points, strict=True):
        assert_same_scores(point["scores"], expected_point["scores"])
