"""Finds the splits that a config selects: in the catalog, in a user's directory, or synthetic."""

from dataclasses import replace
from pathlib import Path

from lowlevel_seg.config.schema import (
    AsTrainedDataConfig,
    CatalogDataConfig,
    DataConfig,
    DataSelectionConfig,
    DirectoryDataConfig,
    EvaluateConfig,
    SyntheticDataConfig,
    TaskConfig,
)
from lowlevel_seg.data.annotations.detection import read_export
from lowlevel_seg.data.annotations.label_selection import complete_classes
from lowlevel_seg.data.samples import VALIDATION, SampleSet
from lowlevel_seg.data.sources.catalog import CatalogSplitName, DataRoot, get_catalog_entry
from lowlevel_seg.data.sources.custom import read_custom_dataset
from lowlevel_seg.data.sources.directory import UNSPLIT, read_dataset_directory, read_negatives
from lowlevel_seg.data.sources.extra_tests import read_extra_tests, select_test_split
from lowlevel_seg.data.sources.synthetic import generate_sample_set
from lowlevel_seg.data.sources.unlabelled import create_unlabelled_set, read_unlabelled, split_by_labelled_fraction
from lowlevel_seg.data.splits import Splits
from lowlevel_seg.errors import InputError
from lowlevel_seg.task_types import create_task_type

_DEFAULT_TEST_FRACTION = 0.2


def find_splits(config: DataSelectionConfig, require_training_data: bool = True) -> Splits:
    """Find the datasets of `config`, and create the holdout splits that it requests."""
    # Not a schema validator: a stored config has `foreground` without `extra_tests`.
    if config.data.foreground and not (isinstance(config.data, DirectoryDataConfig) or config.data.extra_tests):
        raise InputError("data.foreground selects the labels of an export. Add data=folder, or remove it.")
    task_type = create_task_type(config.task.classes)
    if isinstance(config.data, DirectoryDataConfig):
        splits = _find_directory_splits(config)
    elif isinstance(config.data, SyntheticDataConfig):
        splits = _generate_synthetic_splits(config, config.data)
    else:
        test_names = _get_dataset_names(config.data, config.task, "test")  # validated even with test=false
        train_names = _get_dataset_names(config.data, config.task, "train")
        splits = find_catalog_splits(config.root, train_names, test_names if config.test else [], require_training_data)
    splits = splits.update_file_samples(task_type=task_type, bit_depth=config.bit_depth)
    splits = _add_extra_tests(_create_holdouts(splits, config), resolve_foreground(config.data, splits), config.task)
    if config.negatives:
        labelled_samples = (sample for _, sample_set in splits for sample in sample_set.samples)
        splits = replace(splits, train=[*splits.train, read_negatives(config.negatives, labelled_samples)])
    if task_type.accepts_unlabelled:
        splits = _add_unlabelled_split(splits, config)
    return splits.update_file_samples(bit_depth=config.bit_depth)


def resolve_foreground(data: DataConfig, splits: Splits) -> DataConfig:
    """Return `data` with an unset `foreground` replaced by the label that was inferred from the training export."""
    inferred_labels = [label for sample_set in splits.train for label in sample_set.foreground_labels]
    return data.model_copy(update={"foreground": data.foreground or inferred_labels or None})


def find_test_sets(data: DataConfig, task: TaskConfig, root: Path, seed: int, size: int) -> Splits:
    """Find only the test split. A directory without one gives its validation split, or else all its images."""
    data.validate_foreground(task)
    task_type = create_task_type(task.classes)
    if isinstance(data, SyntheticDataConfig):
        splits = Splits(test=[generate_sample_set(task, "test", data.test_scenes, seed, size)])
    elif isinstance(data, DirectoryDataConfig) and data.skips_root:
        splits = Splits()
    elif isinstance(data, DirectoryDataConfig):
        sample_sets = read_custom_dataset(root, data, task, is_training=False)
        sample_set = select_test_split(sample_sets)
        if task_type.accepts_unlabelled and UNSPLIT in sample_sets:  # Training took images with no mask as unlabelled.
            sample_set, _ = split_by_labelled_fraction(sample_set, 1, seed)
        splits = Splits(test=[sample_set])
    else:
        names = _get_dataset_names(data, task, "test")
        test, absent = _find_catalog_datasets(DataRoot(root), names, "test", is_required=not data.extra_tests)
        splits = Splits(test=test, absent=absent)
    return _add_extra_tests(splits.update_file_samples(task_type=task_type), data, task)


def _add_extra_tests(splits: Splits, data: DataConfig, task: TaskConfig) -> Splits:
    extra = Splits(test=read_extra_tests(data, task)).update_file_samples(task_type=create_task_type(task.classes))
    return replace(splits, test=[*splits.test, *extra.test])


def find_catalog_splits(
    root: Path, train_names: list[str], test_names: list[str], require_training_data: bool = True
) -> Splits:
    """Find published datasets by name anywhere below `root`."""
    data_root = DataRoot(root)
    for name in {*map(str.lower, train_names)} & {*map(str.lower, test_names)}:
        entry = get_catalog_entry(name)
        if not (entry.train and entry.test):
            raise InputError(f"{name} has no split, so it cannot both train and test. Set data.test, or test=false.")
    test, absent_test = _find_catalog_datasets(data_root, test_names, "test", is_required=False)
    train, absent_train = _find_catalog_datasets(data_root, train_names, "train", require_training_data or not test)
    return Splits(train=train, test=test, absent=absent_train | absent_test)


def _get_dataset_names(data: CatalogDataConfig, task: TaskConfig, split: CatalogSplitName) -> list[str]:
    names = data.train if split == "train" else data.test
    if names is None:
        names = task.train_sets if split == "train" else task.test_sets
    for name in names:
        _validate_class_count(name, len(task.class_names))
    return names


def _validate_class_count(dataset_name: str, expected_count: int) -> None:
    actual_count = get_catalog_entry(dataset_name).classes
    if actual_count == expected_count or (expected_count and actual_count == "several"):
        return
    actual, expected = (f"{count} classes" if count else "binary masks" for count in (actual_count, expected_count))
    remedy = "Use task=rain data=camvid." if dataset_name.lower() == "camvid" else "For your own, use data=folder."
    raise InputError(f"{dataset_name} has {actual}, but this task has {expected}. {remedy}")


def _find_catalog_datasets(
    data_root: DataRoot, names: list[str], split: CatalogSplitName, is_required: bool
) -> tuple[list[SampleSet], dict[str, list[str]]]:
    """Return the sample sets that exist, and the other names under the key `split`."""
    sample_sets = {name: data_root.find_dataset(name, split) for name in names}
    if is_required and not any(sample_sets.values()):
        raise InputError(data_root.format_not_found_error(names, split))
    absent_names = [name for name in names if sample_sets[name] is None]
    return list(filter(None, sample_sets.values())), {split: absent_names} if absent_names else {}


def _find_directory_splits(config: DataSelectionConfig) -> Splits:
    sample_sets = read_custom_dataset(config.root, config.data, config.task, is_training=True)
    train = sample_sets.get("train") or sample_sets.get(UNSPLIT)
    if train is None:
        raise InputError(
            f"{config.root} has no train split, only {' and '.join(sample_sets)}. "
            "Put the training data in train/, or export it as the subset train."
        )
    return Splits(
        train=[replace(train, name="train")],
        val=[sample_sets[VALIDATION]] if VALIDATION in sample_sets else [],
        test=[sample_sets["test"]] if "test" in sample_sets else [],
    )


def _generate_synthetic_splits(config: DataSelectionConfig, data: SyntheticDataConfig) -> Splits:
    def generate_split(split: str, scene_count: int) -> SampleSet:
        return generate_sample_set(config.task, split, scene_count, config.split_seed, config.size)

    splits = Splits(train=[generate_split("train", data.train_scenes)], test=[generate_split("test", data.test_scenes)])
    if not create_task_type(config.task.classes).accepts_unlabelled:
        return splits
    scenes = generate_split("unlabelled", data.train_scenes)
    return replace(splits, unlabelled=[create_unlabelled_set("generated", scenes.samples, scenes.source)])


def _add_unlabelled_split(splits: Splits, config: DataSelectionConfig) -> Splits:
    train = []
    unlabelled = list(splits.unlabelled)
    for sample_set in splits.train:
        labelled, remainder = split_by_labelled_fraction(sample_set, config.labelled_fraction, config.split_seed)
        train.append(labelled)
        unlabelled += remainder
    if config.unlabelled:
        unlabelled.append(read_unlabelled(config.unlabelled))
    return replace(splits, train=train, unlabelled=unlabelled)


def _create_holdouts(splits: Splits, config: DataSelectionConfig) -> Splits:
    test_fraction = _get_test_fraction(splits, config.data)
    if config.val_fraction and splits.val:
        raise InputError(f"{splits.val[0].source} already is a validation set. Remove val_fraction.")
    if not splits.train or not (test_fraction or config.val_fraction):
        return splits
    from lowlevel_seg.data.holdout import create_holdout, group_scenes  # Imports scipy.spatial, which is slow.

    group_names = group_scenes(splits.train)
    if test_fraction:
        train, test = create_holdout(splits.train, group_names, "test", test_fraction, config.split_seed)
        splits = replace(splits, train=train, test=[test])
    if config.val_fraction:
        train, val = create_holdout(splits.train, group_names, VALIDATION, config.val_fraction, config.split_seed)
        splits = replace(splits, train=train, val=[val])
    return splits


def _get_test_fraction(splits: Splits, data: DataConfig) -> float:
    if not isinstance(data, DirectoryDataConfig):
        return 0
    if data.test_fraction is None:
        return 0 if splits.val or splits.test else _DEFAULT_TEST_FRACTION
    if splits.test:
        raise InputError(f"{splits.test[0].source} already is a test set. Remove data.test_fraction.")
    return data.test_fraction


def resolve_evaluation_data(config: EvaluateConfig, training_data: DataConfig) -> DataConfig:
    """Return the data to score on, with what `config` leaves unset taken from `training_data`."""
    data = _select_evaluation_data(config, training_data)
    extra_tests = config.data.extra_tests
    updates = {"foreground": config.data.foreground or training_data.foreground, "extra_tests": extra_tests}
    if isinstance(data, DirectoryDataConfig) and extra_tests and not config.data_root:
        return data.model_copy(update={**updates, "skips_root": True})
    return data.model_copy(update=updates)


def _select_evaluation_data(config: EvaluateConfig, training_data: DataConfig) -> DataConfig:
    data = config.data
    if isinstance(data, AsTrainedDataConfig):
        if data.test is not None or (isinstance(training_data, SyntheticDataConfig) and config.data_root):
            return CatalogDataConfig(test=data.test)
        return training_data
    is_ignored = {
        "data_root": isinstance(data, SyntheticDataConfig) and config.data_root,
        "data.train": isinstance(data, CatalogDataConfig) and data.train and not data.presets,
        "data.test_fraction": isinstance(data, DirectoryDataConfig) and data.test_fraction,
    }
    for key in is_ignored:
        if is_ignored[key]:
            raise InputError(f"evaluate with data={data.kind} would ignore {key}. Remove it.")
    if isinstance(data, DirectoryDataConfig) and isinstance(training_data, DirectoryDataConfig):
        unset_keys = [key for key in ("invert_masks", "mask_orientation") if getattr(data, key) is None]
        return data.model_copy(update={key: getattr(training_data, key) for key in unset_keys})
    return data


def resolve_task_config(config: DataSelectionConfig) -> TaskConfig:
    """Return `config.task`, with the classes that it leaves unset taken from the dataset."""
    task = config.task
    if task.classes is None:
        return task
    is_custom = isinstance(config.data, DirectoryDataConfig)
    export = read_export(config.root) if is_custom else None
    if export and export.labels:
        return task.model_copy(update={"classes": complete_classes(task.classes, export, config.root)})
    if task.classes.names:
        return task
    if is_custom and not export:
        read_dataset_directory(config.root, invert_masks=False)  # A missing dataset is the error to report first.
    source = f"The masks in {config.root} do" if is_custom else f"data={config.data.kind} does"
    raise InputError(
        f"{source} not name the classes. Set task.classes.names=[background,NAME,...] in the order of their ids, "
        "or task.classes.names=COUNT."
    )
