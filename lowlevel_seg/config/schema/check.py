"""The config of `check`."""

from lowlevel_seg.config.schema.base import (
    OutputDirectory,
)
from lowlevel_seg.config.schema.data import (
    DataSelectionConfig,
)


class CheckConfig(DataSelectionConfig):
    """The config of `check`."""

    output: OutputDirectory
