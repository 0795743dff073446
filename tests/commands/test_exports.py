"""check, train and evaluate on exports, IMDLBenCo lists and extra test sets."""

import shutil
from pathlib import Path

import pytest
from PIL import Image

from lowlevel_seg.config.compose import compose_config
from lowlevel_seg.data.datamodule import SegmentationData
from lowlevel_seg.data.discovery import find_splits
from lowlevel_seg.data.input_paths import list_data_paths
from lowlevel_seg.storage.model_file import load_model
from tests.support.commands import (
    TINY,
    assert_contains,
    get_error_message,
    read_json,
    read_scored_names,
    run_command,
    run_training,
)
from tests.support.exports import COLORS, LABELS, edit_json, write_export, write_image, write_json
from tests.support.images import write_cuhk, write_dataset_directory, write_pair

SMALL_MODEL = ["recipe=paper", "decoder.width=8"]
REAL_EXPORTS = {
    "cvat-segmentation-mask": ("CVAT segmentation mask", "tool"),
    "labelme": ("LabelMe JSON", "person"),
    "labelme-as-voc": ("Pascal VOC", "person"),
    "roboflow-coco": ("COCO JSON", "window"),
    "roboflow-png": ("Roboflow PNG masks", "door"),
}


def write_image_list(path, directory, base=""):
    """Write two forged images and an authentic one to `directory`, and their list to `path`."""
    entries = [[f"{directory}/Tp/{index}.jpg", f"{directory}/Gt/mask {index}.png"] for index in range(2)]
    for image_path, mask_path in entries:
        write_pair(base + image_path, base + mask_path)
    write_image(f"{base}{directory}/Au/{directory}.jpg")
    write_json(path, [*entries, [f"{directory}/Au/{directory}.jpg", "Negative"]])


def test_check_names_format_and_classes(capsys):
    write_export("yolo")
    run_command("check", "task=multiclass", "data_root=export", "output=report")
    description = read_json("report/check.json")["sets"]["train (train)"]
    assert (description["format"], tuple(description["class_shares"])) == ("YOLO segmentation", LABELS)
    assert "YOLO segmentation" in capsys.readouterr().out


def test_check_rejects_image_without_labelme_file():
    write_image(write_export("labelme") / "train/jpg/skipped.jpg")
    message = get_error_message("check", "task=binary", "data_root=export", "data.foreground=crack")
    assert_contains(message, "skipped.jpg", "negatives=")


def test_multiclass_model_takes_classes_from_export_and_evaluate_maps_them_by_name():
    write_export("cvat_masks")
    result = run_training("run", "task=multiclass", "data_root=export", *SMALL_MODEL)
    classes = load_model(Path("run"))[1].task.classes
    assert (classes.names, classes.colours) == (LABELS, COLORS)
    for path in write_export("coco_polygons", "reordered").rglob("*.json"):
        edit_json(path, lambda document: document["categories"].reverse())
    run_command("evaluate", "model=run", "data_root=reordered", "output=evaluation")
    assert read_json("evaluation/result.json")["scores"] == result["scores"]


def test_evaluate_reuses_foreground_and_scores_extra_tests_without_data_root():
    write_export("coco_list_rle")
    result = run_training("run", "task=binary", "data_root=export", "data.foreground=[crack]", *SMALL_MODEL)
    write_export("labelme", "other")
    run_command("evaluate", "model=run", "data.extra_tests=other", "output=evaluation")
    assert read_json("evaluation/result.json")["scores"] == {"other": result["scores"]["test"]}
    message = get_error_message("evaluate", "model=run", "data_root=other", "data.foreground=hole")
    assert_contains(message, "hole", "crack")


def write_labelme_images(directory, *labels):
    """Write three images, each with one triangle per label."""
    for index in range(3):
        name = f"{Path(directory).name}_{index}"
        write_image(f"{directory}/{name}.jpg")
        shapes = [
            {"label": label, "points": [[1, 1 + 12 * row], [20 + index, 1 + 12 * row], [20, 10 + 12 * row]]}
            for row, label in enumerate(labels)
        ]
        write_json(f"{directory}/{name}.json", {"imagePath": f"{name}.jpg", "shapes": shapes})


def test_stored_config_with_foreground_for_extra_tests_is_valid():
    write_labelme_images("mine", "crack", "hole")
    overrides = ["task=shadow", "data=synthetic", "data.foreground=[crack]"]
    config = compose_config("train", [*overrides, "data.extra_tests=mine"])
    assert type(config).model_validate(config.model_dump(by_alias=True)).data.foreground == ["crack"]
    assert_contains(get_error_message("check", *overrides), "data.foreground", "data=folder")


def test_inferred_foreground_is_stored_and_selects_label_of_test_sets():
    write_labelme_images("cracks", "crack")
    write_labelme_images("holes", "hole")
    write_labelme_images("both", "hole", "crack")
    overrides = ["task=binary", "data_root=cracks"]
    run_training("run", *overrides, "data.extra_tests=both", *SMALL_MODEL)
    assert load_model(Path("run"))[1].data.foreground == ["crack"]
    assert "- crack" not in Path("run/config.yaml").read_text()
    assert_contains(get_error_message("evaluate", f"model={Path.cwd()}/run", "data_root=holes"), "crack", "hole")
    assert_contains(get_error_message("check", *overrides, "data.extra_tests=holes"), "crack", "hole")


@pytest.mark.parametrize("source", ["images", "train.txt"])
def test_check_rejects_yolo_image_without_label_file_if_one_is_unpaired(source):
    Path("export/labels").mkdir(parents=True)
    for index in range(3):
        write_image(f"export/images/{index}.jpg")
        Path(f"export/labels/{index}.txt").write_text("0 .1 .1 .5 .1 .5 .5\n")
    Path("export/train.txt").write_text("images/0.jpg\nimages/1.jpg\nimages/2.jpg\n")
    Path("export/data.yaml").write_text(f"train: {source}\nnames: [crack]\n")
    misnamed_path = Path("export/labels/2.txt").rename("export/labels/2.jpg.txt")
    overrides = ["task=binary", "data_root=export", "data.test_fraction=0"]
    assert_contains(get_error_message("check", *overrides), "2.jpg", "no mask")
    misnamed_path.unlink()
    assert len(find_splits(compose_config("check", overrides)).train[0].samples) == 3


@pytest.mark.parametrize("directory", ["test", "train/batch_2"])
def test_check_rejects_split_directory_without_labelme_files(directory):
    write_labelme_images("export/train", "crack")
    write_image(f"export/{directory}/skipped.jpg")
    assert "skipped.jpg" in get_error_message("check", "task=binary", "data_root=export")


def test_coco_export_per_split_uses_its_own_images():
    for split in ("train", "val"):
        write_image(f"export/{split}/images/0.jpg")
        document = {
            "images": [{"id": 0, "file_name": "0.jpg", "width": 64, "height": 64}],
            "categories": [{"id": 1, "name": "crack"}],
            "annotations": [{"image_id": 0, "category_id": 1, "segmentation": [[1, 1, 20, 1, 20, 20]]}],
        }
        write_json(f"export/{split}/annotations/instances_default.json", document)
    splits = find_splits(compose_config("check", ["task=binary", "data_root=export"]))
    paths = {split: sample_set.samples[0].image_path for split, sample_set in splits}
    assert paths == {split: Path(f"export/{split}/images/0.jpg") for split in ("train", "val")}


def test_extra_tests_are_scored_beside_published_sets_without_copies_of_training_images():
    write_cuhk("data")
    write_dataset_directory("private_set", 3)
    Image.open("data/CUHK/image/out_of_focus0001.jpg").save("private_set/images/0.jpg", quality=60)
    Image.open("private_set/masks/0.png").point(lambda value: 255 - value).save("private_set/masks/0.png")  # as CUHK's
    write_image_list("list.json", "forged")
    extra_tests = "data.extra_tests=[mine:private_set,list.json]"
    result = run_training("run", "task=defocus", extra_tests, *SMALL_MODEL)
    assert result["images"] == {"train": {"cuhk": 2}, "test": {"cuhk": 2, "mine": 2, "list": 3}}
    assert read_scored_names("run", "list") == ["Au/forged", "Tp/0", "Tp/1"]
    assert b"private_set" not in Path("run/model.safetensors").read_bytes()
    run_command("evaluate", "model=run", extra_tests, "output=evaluation")
    assert read_json("evaluation/result.json")["scores"] == result["scores"]


def test_training_set_of_only_near_duplicates_stays_and_its_copies_are_not_scored():
    write_dataset_directory("dataset/test", 3)
    shutil.copytree("dataset/test", "dataset/train", ignore=shutil.ignore_patterns("[12].*"))
    Image.open("dataset/test/images/0.jpg").save("dataset/train/images/0.jpg", quality=60)
    data = SegmentationData.from_train_config(compose_config("train", ["task=binary", "data_root=dataset", "size=64"]))
    names = [[sample.name for sample in data.datasets[split][0].sample_set.samples] for split in ("train", "test")]
    assert names == [["0"], ["1", "2"]]


def test_run_hash_covers_names_of_extra_tests_but_not_their_paths():
    write_dataset_directory("dataset", 3)
    shutil.copytree(write_dataset_directory("first", 2), "second")

    def list_hashed_values(extra_tests):
        config = compose_config("check", ["task=binary", "data_root=dataset", f"data.extra_tests={extra_tests}"])
        return config.model_dump(), find_splits(config).list_file_digests()

    assert list_hashed_values("{a:first}") == list_hashed_values("a:second") != list_hashed_values("b:second")


@pytest.mark.parametrize(
    ("value", "expected_fragment"),
    [("absent", "absent"), ("test:mine", "test"), ("camo:mine", "camo"), ("a/b:mine", "a/b"), ("[mine,mine]", "two")],
)
def test_invalid_extra_test_names_the_key(value, expected_fragment):
    write_dataset_directory("mine", 1)
    message = get_error_message("check", "task=shadow", "data=synthetic", f"data.extra_tests={value}")
    assert_contains(message, "data.extra_tests", expected_fragment)


def test_imdlbenco_files_work_as_data_root_and_as_test_sets():
    write_image_list("lists/casia.json", "casia")
    write_image_list("lists/nist.json", "nist", base="lists/")
    for directory in ("mani", "coverage"):
        write_pair(f"{directory}/Tp/a.jpg", f"{directory}/Gt/a_gt.png")
    write_json("lists/balanced.json", [["JsonDataset", "lists/casia.json"], ["ManiDataset", "mani"]])
    write_json("lists/tests.json", {"NIST16": "lists/nist.json", "coverage": "coverage"})
    overrides = ["task=binary", "data_root=lists/balanced.json", "data.extra_tests=lists/tests.json"]
    run_command("check", *overrides, "data.test_fraction=0", "output=report")
    sets = read_json("report/check.json")["sets"]
    assert {name: (sets[name]["pairs"], sets[name]["empty_masks"]) for name in sets} == {
        "train (train)": (4, ["casia/Au/casia"]),
        "NIST16 (test)": (3, ["Au/nist"]),
        "coverage (test)": (1, []),
    }
    input_paths = set(map(str, list_data_paths(compose_config("check", overrides))))
    assert {"lists/tests.json", "lists/nist/Gt/mask 1.png", "casia/Tp/0.jpg", "mani/Tp/a.jpg", "coverage"} < input_paths
    assert "data=folder" in get_error_message("check", "task=forgery", "data_root=lists/casia.json")
    Path("casia/Gt/mask 0.png").unlink()
    assert_contains(get_error_message("check", *overrides), "lists/casia.json", "mask 0.png")


def test_multiclass_without_names_or_export_names_the_key():
    assert "task.classes.names=" in get_error_message("train", *TINY, "task=multiclass", "data=synthetic")


@pytest.mark.slow
@pytest.mark.parametrize("task", ["binary", "multiclass"])
@pytest.mark.parametrize("name", REAL_EXPORTS)
def test_real_export_passes_check_and_trains(name, task, shared):
    format_name, foreground = REAL_EXPORTS[name]
    overrides = [f"task={task}", f"data_root={shared}/exports/{name}"]
    if task == "binary":
        overrides.append(f"data.foreground={foreground}")
    run_command("check", *overrides, "output=report")
    assert read_json("report/check.json")["sets"]["train (train)"]["format"] == format_name
    assert "test" in run_training("run", *overrides, *SMALL_MODEL, "size=256")["scores"]
