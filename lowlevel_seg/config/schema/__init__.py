"""The pydantic schema of each subcommand's config. The default values and the help text are in `conf/`."""

from lowlevel_seg.config.schema.base import BaseConfig, Size
from lowlevel_seg.config.schema.check import CheckConfig
from lowlevel_seg.config.schema.convert import ConvertConfig
from lowlevel_seg.config.schema.data import (
    AsTrainedDataConfig,
    CatalogDataConfig,
    ClassConfig,
    DataConfig,
    DataSelectionConfig,
    DirectoryDataConfig,
    MaskOrientation,
    Subject,
    SyntheticDataConfig,
    TaskConfig,
)
from lowlevel_seg.config.schema.evaluate import EvaluateConfig
from lowlevel_seg.config.schema.export import ExportConfig
from lowlevel_seg.config.schema.predict import PredictConfig
from lowlevel_seg.config.schema.refine import RefineConfig
from lowlevel_seg.config.schema.report import ReportConfig
from lowlevel_seg.config.schema.score import ScoreConfig
from lowlevel_seg.config.schema.serve import ServeConfig
from lowlevel_seg.config.schema.train import (
    HASH_EXCLUDED_FIELDS,
    BackboneConfig,
    DeviceConfig,
    SweepConfig,
    TrainConfig,
    U2PLConfig,
)

__all__ = [
    "HASH_EXCLUDED_FIELDS",
    "AsTrainedDataConfig",
    "BackboneConfig",
    "BaseConfig",
    "CatalogDataConfig",
    "CheckConfig",
    "ClassConfig",
    "ConvertConfig",
    "DataConfig",
    "DataSelectionConfig",
    "DeviceConfig",
    "DirectoryDataConfig",
    "EvaluateConfig",
    "ExportConfig",
    "MaskOrientation",
    "PredictConfig",
    "RefineConfig",
    "ReportConfig",
    "ScoreConfig",
    "ServeConfig",
    "Size",
    "Subject",
    "SweepConfig",
    "SyntheticDataConfig",
    "TaskConfig",
    "TrainConfig",
    "U2PLConfig",
]
