"""The config of `report`."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, StringConstraints

from lowlevel_seg.config.schema.base import BaseConfig, Names, OutputDirectory, UserPaths

_PROTOCOLS = ("standard", "paper")


def _validate_protocols(names: list[str]) -> list[str]:
    if not names or not set(names) <= set(_PROTOCOLS):
        raise ValueError("it should be standard, paper or [standard,paper]")
    return names


class ReportConfig(BaseConfig):
    """The config of `report`."""

    runs: UserPaths
    output: OutputDirectory | None
    baseline: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1), BeforeValidator(str)] | None
    metrics: Names  # Empty: the task's main metrics.
    datasets: Names  # Empty: the test sets.
    protocols: Annotated[Names, AfterValidator(_validate_protocols)]
    paper_tables: bool | None  # None: those in which a run belongs.
