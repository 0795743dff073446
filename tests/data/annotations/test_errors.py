"""An invalid or unsupported export is an error that names the file and the cause."""

import shutil
from pathlib import Path

import pytest
from PIL import Image

from lowlevel_seg.errors import InputError
from tests.support import exports
from tests.support.commands import assert_contains
from tests.support.exports import LABELS, edit_json, read_targets, write_export, write_text
from tests.support.images import write_dataset_directory

COCO_FILE = "export/test/_annotations.coco.json"
LABELME_FILE = "export/test/json/b.json"


def get_read_error(root="export", **options):
    with pytest.raises(InputError) as error_info:
        read_targets(root, **(options or {"multiclass": True}))
    return str(error_info.value)


@pytest.mark.parametrize(
    ("section", "changes", "expected_fragment"),
    [
        ("images", {"width": 100}, "100x64"),
        ("images", {"width": "wide"}, "images.0.width"),
        ("images", {"file_name": "../../outside.jpg"}, "outside the dataset"),
        ("images", {"file_name": "C:\\photos\\b.jpg"}, "outside the dataset"),
        ("images", {"file_name": "absent.jpg"}, "absent.jpg"),
        ("categories", {"id": 10}, "id 10"),
        ("annotations", {"image_id": 7}, "image_id=7"),
        ("annotations", {"category_id": 7}, "category_id=7"),
        ("annotations", {"segmentation": []}, "bounding box"),
        ("annotations", {"segmentation": [[1, 2, 3, 4, 5]]}, "odd"),
        ("annotations", {"segmentation": [[1, 2, 3, 4, 5, 1e12]]}, "1e+12"),
        ("annotations", {"segmentation": [[1, 2, 3, 4, 5, float("nan")]]}, "nan"),
        ("annotations", {"segmentation": {"size": [96, 64], "counts": [96 * 64]}}, "64x96"),
        ("annotations", {"segmentation": {"size": [64, 96], "counts": [5, 5]}}, "6144"),
        ("annotations", {"segmentation": {"size": [64, 96], "counts": "5o"}}, "6144"),
    ],
)
def test_invalid_coco_value_names_file_and_cause(section, changes, expected_fragment):
    write_export("coco_polygons")
    exports.write_image("outside.jpg")
    edit_json(COCO_FILE, lambda document: document[section][0].update(changes))
    if section == "categories":
        edit_json(COCO_FILE, lambda document: document[section][1].update(changes))
    assert_contains(get_read_error(), COCO_FILE, expected_fragment)


def test_coco_box_of_an_unselected_label_is_skipped():
    write_export("coco_polygons")
    edit_json(COCO_FILE, lambda document: document["annotations"][0].update(segmentation=[]))
    assert read_targets(foreground=LABELS[2])["b"].sum() == 18 * 18


@pytest.mark.parametrize(
    ("changes", "expected_fragment"),
    [
        ({"shapes": [{"label": "a", "points": [], "shape_type": "cuboid"}]}, "cuboid"),
        ({"shapes": [{"label": "a", "points": [[1, 1]], "shape_type": "circle"}]}, "1 points"),
        ({"shapes": [{"label": "a", "points": [[1, 1], [5, 5]], "shape_type": "mask", "mask": "AAAA"}]}, "mask"),
        ({"shapes": [{"points": []}]}, "shapes.0.label"),
        ({"imageHeight": 32}, "96x32"),
        ({"imagePath": "..\\..\\..\\outside.jpg"}, "outside the dataset"),
    ],
)
def test_invalid_labelme_value_names_file_and_cause(changes, expected_fragment):
    write_export("labelme")
    exports.write_image("outside.jpg")
    edit_json(LABELME_FILE, lambda document: document.update(changes))
    assert_contains(get_read_error(), LABELME_FILE, expected_fragment)


@pytest.mark.parametrize(
    ("format_name", "path", "content", "expected_fragment"),
    [
        ("coco_polygons", COCO_FILE, '{"images": [', "not valid JSON"),
        ("yolo", "export/test/labels/b.txt", "\n7 .1 .1 .5 .1 .5 .5", "line 2: class 7"),
        ("yolo", "export/test/labels/b.txt", "0 0,1 0,1 0,5 0,1 0,5 0,5", "decimal point"),
        ("yolo", "export/test/labels/b.txt", "0 10 10 50 10 50 50", "0 to 1"),
        ("yolo", "export/test/labels/b.txt", "0 .1 .1 .5 .1 .5 nan", "0 to 1"),
        ("yolo", "export/test/labels/b.txt", "0 .1 .1 .5 .1 .5 .5 .9", "7 coordinates"),
        ("yolo", "export/test/labels/b.txt", "0 .5 .5 .2 .2", "bounding box"),
        ("yolo", "export/data.yaml", "train: ../../other\nnames: [a]", "outside the dataset"),
        ("yolo", "export/data.yaml", "names: [a", "not valid YAML"),
        ("cvat_masks", "export/labelmap.txt", "background:0,0,0::\ncrack:250,50,83::", "#0ac81e"),
        ("cvat_masks", "export/labelmap.txt", "background:0,0,0::\ncrack:0,0,0::", "line 2"),
        ("cvat_masks", "export/labelmap.txt", "background:0;0;0::", "line 1"),
        ("voc", "export/ImageSets/Segmentation/test.txt", "../../b", "../../b"),
        ("voc", "export/ImageSets/Segmentation/holdout.txt", "b", "none of the splits"),
        ("roboflow_masks", "export/test/_classes.csv", "Pixel Value;Class\n0;background", "comma"),
        ("roboflow_masks", "export/test/_classes.csv", "0,background\n1,crack", "values 2"),
    ],
)
def test_invalid_text_file_names_file_and_cause(format_name, path, content, expected_fragment):
    write_export(format_name)
    write_text(path, content)
    assert_contains(get_read_error(), path, expected_fragment)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encoding_names_file_and_utf8(encoding):
    path = write_export("cvat_masks") / "labelmap.txt"
    path.write_text(path.read_text("utf-8"), encoding)
    assert_contains(get_read_error(), str(path), "UTF-8")


def test_boxes_only_is_reported_before_the_choice_of_labels():
    write_export("coco_polygons")
    edit_json(COCO_FILE, lambda document: [annotation.pop("segmentation") for annotation in document["annotations"]])
    assert_contains(get_read_error(foreground=None), COCO_FILE, "only bounding boxes")
    for path in write_export("yolo", "yolo").rglob("*.txt"):
        write_text(path, "0 .5 .5 .2 .2\n1 .1 .1 .1 .1")
    assert_contains(get_read_error("yolo", foreground=None), "a.txt", "only bounding boxes")
    shapes = [{"label": "a", "points": [[1, 1], [9, 9]], "shape_type": "rectangle"}]
    exports.write_json("labelme/a.json", {"shapes": shapes, "imagePath": "a.jpg"})
    exports.write_image("labelme/a.jpg")
    assert_contains(get_read_error("labelme"), "a.json", "only bounding boxes")


@pytest.mark.parametrize(
    ("name", "content", "expected_fragments"),
    [
        ("task-1-annotation-2-by-1-tag-Crack-0.png", "", ["Label Studio", "COCO"]),
        ("project-1.json", '[{"data": {}, "annotations": []}]', ["Label Studio", "COCO"]),
        ("annotations.xml", "", ["CVAT", "COCO"]),
        ("Annotations/a.xml", "", ["bounding boxes"]),
        ("labels/a.txt", "", ["data.yaml"]),
    ],
)
def test_unsupported_format_is_recognized(name, content, expected_fragments):
    write_text(f"export/{name}", content)
    assert_contains(get_read_error(), name, *expected_fragments)


@pytest.mark.parametrize(
    ("options", "expected_fragments"),
    [
        ({"foreground": None}, ["data.foreground", "task=multiclass"]),
        ({"foreground": ["crack", "Hole"]}, ["data.foreground", "Hole"]),
        ({"multiclass": True, "names": ["crack", "hole"]}, ["task.classes.names", "hole"]),
    ],
)
def test_label_choice_error_lists_the_labels(options, expected_fragments):
    write_export("coco_polygons")
    assert_contains(get_read_error(**options), *LABELS[1:], *expected_fragments)


def test_plain_masks_need_class_names_and_reject_foreground():
    write_dataset_directory("export", 2)
    assert "task.classes.names=" in get_read_error()
    assert "data.foreground" in get_read_error(foreground="crack")
    assert "data.foreground" in get_read_error(multiclass=True, names=2, foreground="crack")


def test_multiclass_mask_in_binary_task_points_to_multiclass():
    write_dataset_directory("export", 2)
    Image.fromarray(exports.draw_boxes(exports.SCENES["test"]["b"])).save("export/masks/1.png")
    assert_contains(get_read_error(foreground=None), "1.png", "task=multiclass")


def test_two_coco_files_for_one_image_are_rejected():
    write_export("coco_polygons")
    shutil.copy(COCO_FILE, "export/test/corrected.json")
    assert_contains(get_read_error(), "b.jpg", COCO_FILE, "corrected.json")


def test_coco_image_in_two_directories_is_rejected():
    write_export("coco_polygons")
    for directory in ("photos", "overlays"):
        exports.write_image(f"export/test/{directory}/b.jpg")
    Path("export/test/b.jpg").unlink()
    assert_contains(get_read_error(), COCO_FILE, "test/photos", "test/overlays")
