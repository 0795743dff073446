"""Lists the files and directories from which a config's samples are read."""

from pathlib import Path

from lowlevel_seg.config.schema import DataSelectionConfig, DirectoryDataConfig, SyntheticDataConfig


def list_data_paths(config: DataSelectionConfig) -> list[Path]:
    """Return paths at or below which every image, mask and annotation of `config` lies.

    Raises:
        InputError: A JSON or YAML file that the config names is invalid.
    """
    paths = [path for path in (config.negatives, config.unlabelled) if path]
    if isinstance(config.data, DirectoryDataConfig):
        paths += _list_dataset_paths(config.root)
    elif not isinstance(config.data, SyntheticDataConfig):
        paths.append(config.root)
    if config.data.extra_tests:
        from lowlevel_seg.data.sources.extra_tests import resolve_extra_tests  # Imports the image libraries.

        paths += config.data.extra_tests.values()
        for path in resolve_extra_tests(config.data.extra_tests).values():
            paths += _list_dataset_paths(path)
    return list(dict.fromkeys(paths))


def _list_dataset_paths(root: Path) -> list[Path]:
    """Return `root`, and the files outside it that it names."""
    if root.is_dir() and not any(root.glob("*.json")):  # Only an IMDLBenCo list can name files outside its directory.
        return [root]
    from lowlevel_seg.data.annotations.detection import read_export  # Imports the image libraries.

    export = read_export(root)
    paths = [root]
    for split in export.splits.values() if export else ():
        paths.append(split.source)
        for image in split.images:
            paths.append(image.path)
            if image.annotation:
                paths.append(image.annotation if isinstance(image.annotation, Path) else image.annotation.path)
    return [path for path in paths if root not in path.parents]
