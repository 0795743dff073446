"""Expands named sweeps and command-line overrides into jobs."""

import math
from collections.abc import Sequence
from itertools import islice, product
from typing import Any

from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override

from lowlevel_seg.config.compose import resolve_tuner_config
from lowlevel_seg.errors import InputError, format_value_suggestion
from lowlevel_seg.published.tables import load_tables

#: The overrides of one `train` command: each key, and its value in Hydra's override grammar.
Job = dict[str, str]

ALL_TABLES_SWEEP = "paper"
MAX_JOB_COUNT = 100_000


def plan_jobs(sweep_names: Sequence[str], overrides: Sequence[str]) -> list[Job]:
    """Return one job per combination of the override values and per distinct row of the named sweeps."""
    parser = OverridesParser.create(GlobalHydra.instance().config_loader())  # `glob()` lists a group's options.
    axes = {override.get_key_element(): _list_values(override) for override in parser.parse_overrides(list(overrides))}
    rows: list[Job] = [{}]
    if sweep_names:
        rows = _list_table_rows(sweep_names)
        if "recipe" in axes:  # Otherwise the recipe's tuner would replace that of the rows which use the default.
            rows = [row | {"tuner": _resolve_row_value(row, "tuner")} for row in rows]
        _validate_appended_keys(list(axes), rows)
        filter_keys = [key for key in axes if _is_filter_key(key, rows)]
        for key in filter_keys:
            requested_values = {text: parser.parse_override(f"{key}={text}").value() for text in axes.pop(key)}
            rows = _filter_rows(rows, key, requested_values, sweep_names)
    if len(rows) * math.prod(map(len, axes.values())) > MAX_JOB_COUNT:
        raise InputError(f"These overrides expand to over {MAX_JOB_COUNT:,} jobs. Sweep over fewer values.")
    jobs = [row | dict(zip(axes, values, strict=True)) for values in product(*axes.values()) for row in rows]
    return _deduplicate_jobs(jobs)


def job_to_arguments(job: Job) -> list[str]:
    """Return the job's overrides as command-line arguments."""
    return [key if key.startswith("~") and not value else f"{key}={value}" for key, value in job.items()]


def _list_values(override: Override) -> list[str]:
    if override.is_delete() and override.value() is None:
        return [""]
    if not override.is_sweep_override():
        return [override.get_value_element_as_str()]
    if not override.is_discrete_sweep() or next(override.sweep_string_iterator(), None) is None:
        raise InputError(f"{override.input_line} has no list of values. Write them as a,b,c or range(0,3).")
    return list(islice(override.sweep_string_iterator(), MAX_JOB_COUNT + 1))


def _list_table_rows(sweep_names: Sequence[str]) -> list[Job]:
    """Return one job per runnable row and task of the published tables in the named sweeps."""
    _validate_sweep_names(sweep_names)
    rows = []
    for table in load_tables().values():
        if table.sweep in sweep_names or ALL_TABLES_SWEEP in sweep_names:
            for row, task in product(table.runnable_rows, table.columns):
                overrides = f"task={task} {table.overrides} {row.overrides}".split()
                rows.append(dict(override.split("=") for override in overrides))
    return rows


def _validate_sweep_names(sweep_names: Sequence[str]) -> None:
    known_names = [*dict.fromkeys(table.sweep for table in load_tables().values()), ALL_TABLES_SWEEP]
    for name in sweep_names:
        if name not in known_names:
            suggestion = format_value_suggestion("sweep", name, known_names)
            raise InputError(f"sweep={name} is unknown. Choose one of: {', '.join(known_names)}.{suggestion}")


def _validate_appended_keys(keys: Sequence[str], rows: Sequence[Job]) -> None:
    for key in keys:
        bare_key = key.lstrip("+")
        if key != bare_key and any(bare_key in row for row in rows):
            raise InputError(f"{key} conflicts with the sweep, which sets {bare_key}. Remove the + prefix.")


def _is_tuner_key(key: str) -> bool:
    return key.partition(".")[0] in ("tuner", "r")


def _is_filter_key(key: str, rows: Sequence[Job]) -> bool:
    """Return whether `key` varies between the rows. Overriding it would make them identical, so it filters them."""
    if key == "task":
        return True
    return _is_tuner_key(key) and len({repr(_resolve_row_value(row, key)) for row in rows}) > 1


def _filter_rows(
    rows: Sequence[Job], key: str, requested_values: dict[str, Any], sweep_names: Sequence[str]
) -> list[Job]:
    """Keep the rows in which `key` has a requested value. `requested_values` maps each one's text to its value."""
    row_values = [_resolve_row_value(row, key) for row in rows]
    for text, value in requested_values.items():
        if value not in row_values:
            names = [row_value for row_value in row_values if isinstance(row_value, str)]
            raise InputError(
                f"{key} filters the jobs of sweep={','.join(sweep_names)}, and none has {key}={text}. "
                f"List them with dry_run=true, or remove sweep.{format_value_suggestion(key, text, names)}"
            )
    return [row for row, value in zip(rows, row_values, strict=True) if value in requested_values.values()]


def _resolve_row_value(row: Job, key: str) -> Any:
    """Return the value of `task` or of a tuner key in the row's config, or "" if its tuner has no such key."""
    if key == "task":
        return row["task"]
    tuner_overrides = [f"{row_key}={value}" for row_key, value in row.items() if _is_tuner_key(row_key)]
    tuner_name, tuner_config = resolve_tuner_config(" ".join(tuner_overrides))
    if key == "tuner":
        return tuner_name
    return tuner_config.get(key.removeprefix("tuner."), "")


def _deduplicate_jobs(jobs: Sequence[Job]) -> list[Job]:
    return list({frozenset(job.items()): job for job in jobs}.values())
