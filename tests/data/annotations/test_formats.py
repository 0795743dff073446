"""Every export format gives the masks that were written, and that the reference implementations give."""

import base64
import codecs
import io
import shutil
import tempfile
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal, assert_equal
from PIL import ExifTags, Image, ImageOps
from pycocotools.coco import COCO

from lowlevel_seg.data.annotations.base import LabelMapping
from lowlevel_seg.data.annotations.regions import Region, RegionAnnotation, RunLengths
from lowlevel_seg.data.discovery import find_splits
from lowlevel_seg.errors import InputError
from tests.support import exports
from tests.support.exports import LABELS, SCENES, WRITERS, Box, create_config, draw_boxes, read_targets, write_export
from tests.support.images import generate_image, generate_region, save_image, write_pair

EXPECTED_IDS = {name: draw_boxes(boxes) for images in SCENES.values() for name, boxes in images.items()}


@st.composite
def draw_scene(draw):
    """Draw disjoint boxes of both classes, one in each 32-pixel cell. They may touch each other and the border."""
    boxes = []
    for cell_index, class_id in enumerate([1, 2, *draw(st.lists(st.sampled_from([1, 2]), max_size=4))]):
        intervals = st.lists(st.integers(0, 32), min_size=2, max_size=2, unique=True).map(sorted)
        left, right = (32 * (cell_index % 3) + offset for offset in draw(intervals))
        top, bottom = (32 * (cell_index // 3) + offset for offset in draw(intervals))
        boxes.append(Box(class_id, left, top, right, bottom))
    return draw(st.permutations(boxes))


@settings(max_examples=12)
@given(draw_scene())
def test_every_format_gives_the_same_mask(boxes):
    expected = draw_boxes(boxes)
    for format_name in WRITERS:
        with tempfile.TemporaryDirectory() as root:
            write_export(format_name, root, {"train": {"a": boxes}, "test": SCENES["test"]})
            assert_array_equal(read_targets(root, multiclass=True)["a"], expected, format_name)
            assert_array_equal(read_targets(root, foreground=LABELS[2])["a"], expected == 2, format_name)


@settings(max_examples=40)
@given(arrays(bool, st.tuples(st.integers(1, 70), st.integers(1, 70))))
def test_both_rle_forms_give_the_encoded_mask(mask):
    size = mask.shape[::-1]
    for encode in (exports.encode_compressed_rle, exports.encode_list_rle):
        annotation = RegionAnnotation(Path("a.json"), [Region("a", RunLengths(size, encode(mask)["counts"]))])
        assert_array_equal(annotation.rasterize(size, LabelMapping({"a": 1}, 0)), mask)


@pytest.mark.parametrize("format_name", WRITERS)
def test_export_gives_splits_classes_and_negatives(format_name):
    write_export(format_name)
    config = create_config(multiclass=True)
    assert config.task.class_names == LABELS
    names = {split: [sample.name for sample in sample_set.samples] for split, sample_set in find_splits(config)}
    assert names == {split: list(images) for split, images in SCENES.items()}
    assert_equal(read_targets(multiclass=True), EXPECTED_IDS)


@pytest.mark.parametrize("format_name", WRITERS)
def test_text_files_as_windows_and_macos_save_them_give_the_same_masks_and_digests(format_name):
    root = write_export(format_name)
    expected_digests = find_splits(create_config(multiclass=True)).list_file_digests()
    for path in [path for path in root.rglob("*") if path.suffix in (".json", ".yaml", ".txt", ".csv")]:
        text = "\n" + path.read_text("utf-8").replace("\n", " \n\n") + "\n"
        path.write_bytes(codecs.BOM_UTF8 + unicodedata.normalize("NFD", text).replace("\n", "\r\n").encode())
    assert_equal(read_targets(multiclass=True), EXPECTED_IDS)
    assert find_splits(create_config(multiclass=True)).list_file_digests() == expected_digests


@pytest.mark.parametrize("format_name", WRITERS)
def test_mask_digest_changes_only_for_the_edited_image(format_name):
    edited_scenes = SCENES | {"train": SCENES["train"] | {"café 1": [Box(2, 8, 8, 41, 60)]}}
    digests = [
        set(find_splits(create_config(write_export(format_name, root, scenes), multiclass=True)).list_file_digests())
        for root, scenes in (("original", SCENES), ("edited", edited_scenes))
    ]
    assert [name for _, name, _, _ in digests[1] - digests[0]] == ["café 1"]


def test_mask_digest_changes_with_the_label_table():
    table_path = write_export("roboflow_masks") / "test/_classes.csv"
    original_digests = find_splits(create_config(foreground="crack")).list_file_digests()
    exports.write_text(table_path, f"0, background\n2, crack\n1, {LABELS[2]}")
    assert find_splits(create_config(foreground="crack")).list_file_digests() != original_digests
    assert_array_equal(read_targets(foreground="crack")["b"], EXPECTED_IDS["b"] == 2)


def test_sample_is_rasterized_once(monkeypatch):
    sample = find_splits(create_config(write_export("coco_polygons"), multiclass=True)).test[0].samples[0]
    sample.read_mask().pixels[:] = 9
    monkeypatch.delattr(RegionAnnotation, "rasterize")
    assert_array_equal(sample.read_mask().pixels, EXPECTED_IDS["b"])


@pytest.mark.parametrize("format_name", ["coco_polygons", "yolo", "labelme"])
def test_overlapping_regions_follow_the_formats_order(format_name):
    inner, outer = Box(1, 20, 20, 30, 30), Box(2, 10, 10, 60, 50)
    write_export(format_name, scenes=SCENES | {"test": {"b": [inner, outer]}})
    is_ordered = format_name == "labelme"
    assert_array_equal(read_targets(multiclass=True)["b"], draw_boxes([outer] if is_ordered else [outer, inner]))
    assert_array_equal(read_targets(foreground=LABELS[2])["b"], draw_boxes([outer]) > 0)


def test_class_names_select_and_order_labels():
    write_export("cvat_masks")
    names = [LABELS[2], "background"]
    assert create_config(multiclass=True, names=names).task.classes.colours == (exports.COLORS[2], exports.COLORS[0])
    assert_array_equal(read_targets(multiclass=True, names=names)["a"], np.uint8([1, 1, 0])[EXPECTED_IDS["a"]])
    assert_array_equal(
        read_targets(multiclass=True, names=LABELS[:0:-1])["a"], np.uint8([255, 1, 0])[EXPECTED_IDS["a"]]
    )


@pytest.mark.parametrize("format_name", ["coco_polygons", "labelme", "yolo"])
def test_binary_task_takes_the_only_used_label(format_name):
    boxes = [Box(2, 5, 5, 50, 50)]
    write_export(format_name, scenes={"train": {"a": boxes}, "test": {"b": boxes}})
    assert_array_equal(read_targets()["a"], draw_boxes(boxes) > 0)
    assert_array_equal(read_targets(invert_masks=True)["a"], draw_boxes(boxes) == 0)


@pytest.mark.parametrize("mode", ["L", "P", "gray P", "RGB"])
def test_mask_file_void_is_ignored_in_every_mode(mode):
    write_export("voc")
    ids = EXPECTED_IDS["b"].copy()
    ids[-3:] = 255
    mask = Image.fromarray(ids)
    if mode == "gray P":
        mask = Image.fromarray(255 - ids)
        mask.putpalette(np.repeat(np.arange(255, -1, -1), 3).tolist())
    elif mode != "L":
        mask.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0, *[0] * 3 * 252, 224, 224, 192])
    mask.convert(mode.removeprefix("gray ")).save("export/SegmentationClass/b.png")
    assert_array_equal(read_targets(multiclass=True)["b"], ids)
    assert_array_equal(read_targets(foreground="crack")["b"], np.where(ids == 2, 0, ids))


def read_labelme_shape(shape_type, points, **keys):
    """Return the mask of one LabelMe shape."""
    write_export("labelme")
    shape = {"label": "shape", "shape_type": shape_type, "points": points, **keys}
    exports.edit_json("export/test/json/b.json", lambda document: document.update(shapes=[shape]))
    return read_targets(foreground="shape")["b"]


ROWS, COLUMNS = np.mgrid[: exports.HEIGHT, : exports.WIDTH]


@pytest.mark.parametrize(
    ("shape_type", "points", "signed_distance"),
    [
        ("rectangle", [[50, 40], [10, 20]], np.maximum(abs(COLUMNS - 30) - 20, abs(ROWS - 30) - 10)),
        ("oriented_rectangle", [[40, 10], [60, 30], [40, 50], [20, 30]], abs(COLUMNS - 40) + abs(ROWS - 30) - 20),
        ("circle", [[40, 30], [52, 46]], np.hypot(COLUMNS - 40, ROWS - 30) - 20),
        ("point", [[40, 30]], np.hypot(COLUMNS - 40, ROWS - 30) - 5),
        ("line", [[-5, 30], [100, 30]], abs(ROWS - 30) - 5),
        ("linestrip", [[40, -5], [40, 30], [40, 70]], abs(COLUMNS - 40) - 5),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_labelme_shape_matches_its_geometry_within_a_pixel(shape_type, points, signed_distance):
    mask = read_labelme_shape(shape_type, points)
    assert mask[signed_distance <= -1].all()
    assert not mask[signed_distance >= 1].any()


def test_labelme_mask_shape_is_placed_at_its_box_and_clipped():
    bitmap = generate_region((40, 30))
    buffer = io.BytesIO()
    Image.fromarray(bitmap.astype(np.uint8)).save(buffer, "PNG")
    expected = np.zeros((exports.HEIGHT, exports.WIDTH), bool)
    expected[10:40, 80:] = bitmap[:, :16]
    actual = read_labelme_shape("mask", [[80, 10], [119, 39]], mask=base64.b64encode(buffer.getvalue()).decode())
    assert_array_equal(actual, expected)


def test_coco_of_stored_pixels_needs_mask_orientation():
    write_export("coco_polygons")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    save_image(generate_image(), "export/test/b.jpg", exif=exif)
    with pytest.raises(InputError, match=r"96x64.*64x96.*mask_orientation=stored"):
        read_targets(multiclass=True)
    expected = Image.fromarray(EXPECTED_IDS["b"])
    expected.getexif()[ExifTags.Base.Orientation] = 6
    assert_array_equal(read_targets(multiclass=True, mask_orientation="stored")["b"], ImageOps.exif_transpose(expected))


@pytest.mark.parametrize("root", ["export", "export/regions.json"])
@pytest.mark.parametrize(("image_directory", "prefix"), [(".", ""), ("photos", ""), ("photos", "photos/")])
def test_single_coco_file_finds_its_images(root, image_directory, prefix):
    document = exports.create_coco_document({prefix + name: boxes for name, boxes in SCENES["train"].items()})
    document["annotations"] = [annotation | {"score": 0.6} for annotation in document["annotations"]]
    exports.write_json("export/regions.json", document)
    for name in SCENES["train"]:
        exports.write_image(f"export/{image_directory}/{name}.jpg")
    assert_equal(read_targets(root, multiclass=True), {name: EXPECTED_IDS[name] for name in SCENES["train"]})


def test_yolo_reads_list_files_and_takes_missing_label_file_as_negative():
    write_export("yolo")
    Path("export/train/labels/empty.txt").unlink()
    exports.write_text("export/train.txt", "".join(f"data/train/images/{name}.jpg\n" for name in SCENES["train"]))
    lines = ["path: /home/other/export", "Train: train.txt", "val: [test/images]", "test:", "names: {1: no, 0: 007}"]
    exports.write_text("export/data.yaml", "\n".join(lines))
    assert create_config("export/data.yaml", multiclass=True).task.class_names == ("background", "007", "no")
    assert_equal(read_targets("export/data.yaml", multiclass=True), EXPECTED_IDS)


def test_yolo_reads_class_list_without_yaml():
    write_export("yolo")
    exports.write_text("export/train/classes.txt", "\n".join(LABELS[1:]))
    assert_array_equal(read_targets("export/train", multiclass=True)["a"], EXPECTED_IDS["a"])


def test_cvat_image_without_mask_is_negative_unless_a_mask_is_unpaired():
    write_export("cvat_masks")
    shutil.move("export/SegmentationClass/empty.png", "export/SegmentationClass/misnamed.png")
    assert "empty" not in read_targets(foreground="crack")
    Path("export/SegmentationClass/misnamed.png").unlink()
    assert not read_targets(foreground="crack")["empty"].any()


@pytest.mark.parametrize("names", [("Imgs", "GT"), ("Tp", "Gt"), ("train/Image", "train/GT_Object")])
def test_benchmark_directory_names_are_read(names):
    for index in range(2):
        write_pair(f"export/{names[0]}/{index}.jpg", f"export/{names[1]}/{index}.png", index)
    assert_equal(read_targets(), {str(index): generate_region(shift=index) for index in range(2)})


def test_real_labelme_export_matches_labelmes_voc_masks(shared):
    names = list(create_config(shared / "exports/labelme", multiclass=True).task.class_names)
    voc_names = (shared / "exports/labelme-as-voc/class_names.txt").read_text().split("\n")
    voc_ids = np.full(256, 255)
    voc_ids[: len(names)] = [0, *map(voc_names.index, names[1:])]
    voc_targets = read_targets(shared / "exports/labelme-as-voc", multiclass=True)
    targets = read_targets(shared / "exports/labelme", multiclass=True)
    assert len(targets) == 3
    for name, ids in targets.items():
        expected = np.asarray(Image.open(shared / f"exports/labelme-as-voc/SegmentationClass/{name}.png"))
        assert np.mean(voc_ids[ids] == expected) >= 0.995
        assert_array_equal(voc_targets[name], expected)


def test_real_coco_export_matches_pycocotools(shared):
    root = shared / "exports/roboflow-coco"
    names = create_config(root, multiclass=True).task.class_names
    targets = read_targets(root, multiclass=True)
    facade_targets = read_targets(root, foreground="facade")
    assert len(targets) == 6
    for coco in map(COCO, root.glob("*/*.json")):
        for image_id, image in coco.imgs.items():
            covered = np.zeros((len(names), image["height"], image["width"]), bool)
            for annotation in coco.imgToAnns[image_id]:
                covered[names.index(coco.cats[annotation["category_id"]]["name"])] |= coco.annToMask(annotation) > 0
            covered[0] = ~covered.any(0)
            name = Path(image["file_name"]).stem
            assert np.take_along_axis(covered, targets[name][None], 0).all()
            assert_array_equal(facade_targets[name], covered[names.index("facade")])
