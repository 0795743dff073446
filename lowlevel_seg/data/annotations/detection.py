"""Detects the format of a file or directory, and indexes it with that format's reader."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lowlevel_seg.data.annotations import coco, image_lists, labelme, roboflow, voc, yolo
from lowlevel_seg.data.annotations.base import Export
from lowlevel_seg.data.annotations.paths import PathResolver, list_subdirectories
from lowlevel_seg.data.annotations.regions import create_boxes_only_error
from lowlevel_seg.data.annotations.text_files import read_json, read_yaml
from lowlevel_seg.data.io.directories import walk_directory
from lowlevel_seg.data.sources.directory import find_directory_names
from lowlevel_seg.errors import InputError, format_truncated_list
from lowlevel_seg.garbage_collection import pause_garbage_collection

_YAML_SUFFIXES = (".yaml", ".yml")
_BRUSH_FILE_NAME = re.compile(r"task-\d+-annotation-\d+-by-.*\.(png|npy)")
_LABEL_STUDIO_REMEDY = 'Export "Brush labels to COCO", or for polygons "COCO with Images".'


@pause_garbage_collection()
def read_export(root: Path) -> Export | None:
    """Index the export at `root`, without decoding any image.

    Args:
        root: An export's directory, or its COCO, YOLO or IMDLBenCo file.

    Returns:
        None if `root` has directories of images and plain masks, or nothing that resembles an export.

    Raises:
        InputError: The export is invalid, or in a format that is recognized but not supported.
    """
    if root.is_file():
        export: Export | None = _read_export_file(root)
    elif root.is_dir() and not find_directory_names(root):
        export = _read_export_directory(root)
    else:
        return None
    if export and not export.splits:
        raise InputError(f"{root} ({export.format_name}) lists no images. Export it again, with its images.")
    return export


def _read_export_file(path: Path) -> Export:
    suffix = path.suffix.lower()
    if suffix in _YAML_SUFFIXES:
        document = read_yaml(path)
        if yolo.is_yolo_document(document):
            return yolo.read_yolo(path, document)
    elif suffix == ".json":
        document = read_json(path)
        if coco.is_coco_document(document):
            return coco.read_coco(coco.get_coco_root(path), {path: document}, has_splits=False)
        if image_lists.is_image_list(document):
            return image_lists.read_image_list(path, document)
        if image_lists.is_test_set_table(document):
            raise InputError(f"{path} names several test sets. Give it as data.extra_tests={path}.")
        _reject_unsupported_formats([path], {path: document})
    raise InputError(
        f"{path} is not a COCO JSON file, a YOLO YAML file or an IMDLBenCo list. "
        "For other formats, give the export's directory, with any archive extracted."
    )


def _read_export_directory(root: Path) -> Export | None:
    if mask_directory := PathResolver(root).find_path(root, voc.MASK_DIRECTORY):
        return voc.read_voc(root, mask_directory)
    table_paths = [directory / roboflow.CLASS_TABLE for directory in (root, *list_subdirectories(root))]
    if table_paths := [path for path in table_paths if path.is_file()]:
        return roboflow.read_roboflow_masks(root, table_paths)

    paths = [directory / name for directory, names in walk_directory(root) for name in sorted(names)]
    yaml_paths = [path for path in paths if path.suffix.lower() in _YAML_SUFFIXES and path.parent == root]
    yolo_documents = {path: document for path in yaml_paths if yolo.is_yolo_document(document := read_yaml(path))}
    if yolo_documents:
        path = _get_only_path(list(yolo_documents), "YOLO YAML files")
        return yolo.read_yolo(path, yolo_documents[path])
    if (root / yolo.CLASS_LIST).is_file() and (root / "labels").is_dir():
        return yolo.read_yolo_without_yaml(root)

    documents = {path: _read_json_without_image(path) for path in paths if path.suffix.lower() == ".json"}
    export = _read_json_export(root, documents)
    if export is None:
        _reject_unsupported_formats(paths, documents)
    return export


def _read_json_export(root: Path, documents: Mapping[Path, Any]) -> Export | None:
    coco_documents = {path: document for path, document in documents.items() if coco.is_coco_document(document)}
    shape_documents = {path: document for path, document in documents.items() if labelme.is_labelme_document(document)}
    if coco_documents and shape_documents:
        raise InputError(
            f"{root} has both COCO JSON ({next(iter(coco_documents))}) and LabelMe JSON "
            f"({next(iter(shape_documents))}). Give the COCO file itself, or move it out of the directory."
        )
    if coco_documents:
        return coco.read_coco(root, coco_documents)
    if shape_documents:
        return labelme.read_labelme(root, shape_documents)
    list_paths = [path for path in documents if path.parent == root and image_lists.is_image_list(documents[path])]
    if list_paths:
        path = _get_only_path(list_paths, "IMDLBenCo lists")
        return image_lists.read_image_list(path, documents[path])
    return None


def _read_json_without_image(path: Path) -> Any:
    """Parse a JSON file and drop LabelMe's embedded image, which would keep the whole dataset in memory."""
    document = read_json(path)
    if isinstance(document, dict):
        document.pop("imageData", None)
    return document


def _get_only_path(paths: Sequence[Path], description: str) -> Path:
    if len(paths) > 1:
        raise InputError(f"Found several {description}: {format_truncated_list(paths, 3)}. Give the path of one.")
    return paths[0]


def _reject_unsupported_formats(paths: Sequence[Path], documents: Mapping[Path, Any]) -> None:
    """Raise an `InputError` that says what to export instead, if a file belongs to a known unsupported format."""
    for path in paths:
        if _BRUSH_FILE_NAME.fullmatch(path.name):
            raise InputError(
                f"{path} is a Label Studio brush mask, whose name does not identify its image. {_LABEL_STUDIO_REMEDY}"
            )
        if _is_label_studio_document(documents.get(path)):
            raise InputError(f"{path} is Label Studio's own JSON, which is not supported. {_LABEL_STUDIO_REMEDY}")
        if path.name == "annotations.xml":
            raise InputError(
                f'{path} is CVAT\'s own XML, which is not supported. Export "COCO 1.0" or "Segmentation mask 1.1".'
            )
        if path.name == "obj.names" or (path.suffix == ".xml" and path.parent.name == "Annotations"):
            raise create_boxes_only_error(path)
        if path.suffix == ".txt" and "labels" in (path.parent.name, path.parent.parent.name):
            raise InputError(f"{path} is a YOLO label file. Give the directory of its data.yaml, or add that file.")


def _is_label_studio_document(document: Any) -> bool:
    task = document[0] if isinstance(document, list) and document else None
    return isinstance(task, dict) and ({"annotations", "data"} <= task.keys() or "annotation_id" in task)
