"""The keys of every subcommand that loads a saved model."""

from pydantic import Field

from lowlevel_seg.config.schema.base import BaseConfig, Names


class BackboneLocationConfig(BaseConfig):
    """The location of a frozen backbone's weights, if it differs from the one in the model file."""

    weights: str | None


class SavedModelConfig(BaseConfig):
    """What loading a model file may need besides the file."""

    backbone: BackboneLocationConfig
    plugins: Names = Field(default=[])  # The modules whose classes a model file may name.
