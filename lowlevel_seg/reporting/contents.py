"""Decides which tables the report has, and in which order."""

from dataclasses import dataclass
from typing import NamedTuple

from lowlevel_seg.config.schema import ReportConfig
from lowlevel_seg.errors import format_truncated_list
from lowlevel_seg.published.tables import load_tables
from lowlevel_seg.reporting.ablation import build_ablation_table
from lowlevel_seg.reporting.columns import ColumnRequest
from lowlevel_seg.reporting.comparison import build_comparison_table, has_matching_experiment
from lowlevel_seg.reporting.experiments import Experiment, group_runs_by_config
from lowlevel_seg.reporting.method_comparisons import (
    MethodComparison,
    build_comparisons,
    format_table_name,
    name_experiments_by_task,
)
from lowlevel_seg.reporting.method_tables import build_image_table, build_main_tables
from lowlevel_seg.reporting.stored_results import StoredResults
from lowlevel_seg.reporting.table import Table
from lowlevel_seg.reporting.task_tables import build_task_table


class Section(NamedTuple):
    """The tables of one comparison."""

    comparison: MethodComparison
    main_tables: list[Table]  # the scores, and any differences
    image_table: Table | None


@dataclass(frozen=True)
class ReportContents:
    """The parts of the report, in the order of the page."""

    summary: str
    experiments: list[Experiment]
    sections: list[Section]
    refinement_tables: list[Table]
    paper_tables: list[Table]
    task_tables: list[Table]

    def list_tables(self) -> list[Table]:
        """List every table that is written to files."""
        tables = []
        for section in self.sections:
            tables += section.main_tables
            if section.image_table:
                tables.append(section.image_table)
        return [*tables, *self.refinement_tables, *self.paper_tables, *self.task_tables]


def build_contents(results: StoredResults, config: ReportConfig) -> ReportContents:
    """Build the tables of `results`."""
    experiments = group_runs_by_config(results.runs)
    experiments_by_task = name_experiments_by_task(experiments)
    request = ColumnRequest(config.datasets, config.protocols, config.metrics)
    comparisons = build_comparisons(
        experiments_by_task, results.evaluations, results.score_files, config.baseline, request
    )
    task_tables = [
        build_task_table(format_table_name("runs", task, task_number), task, task_experiments.names)
        for task_number, (task, task_experiments) in enumerate(experiments_by_task.items(), 1)
    ]
    return ReportContents(
        summary=_format_summary(results, len(experiments)),
        experiments=experiments,
        sections=[_build_section(comparison) for comparison in comparisons],
        refinement_tables=[
            build_ablation_table(f"refinement{number}", result) for number, result in enumerate(results.refinements, 1)
        ],
        paper_tables=_build_paper_tables(experiments, config.paper_tables),
        task_tables=[table for table in task_tables if table.rows],
    )


def _build_section(comparison: MethodComparison) -> Section:
    image_table = build_image_table(comparison) if comparison.baseline else None
    return Section(comparison, build_main_tables(comparison), image_table if image_table and image_table.rows else None)


def _build_paper_tables(experiments: list[Experiment], is_requested: bool | None) -> list[Table]:
    tables = []
    for name, published_table in load_tables().items():
        if is_requested or (is_requested is None and has_matching_experiment(published_table, experiments)):
            tables.append(build_comparison_table(name, published_table, experiments))
    return tables


def _format_summary(results: StoredResults, experiment_count: int) -> str:
    summary = f"{len(results.runs)} finished runs in {experiment_count} experiments."
    if evaluation_count := len(results.evaluations) + len(results.refinements):
        summary += f" Results of evaluate: {evaluation_count}."
    if results.score_files:
        summary += f" Results of score: {len(results.score_files)}."
    if results.unfinished_paths:
        summary += f" Unfinished, and left out: {format_truncated_list(results.unfinished_paths, 3)}."
    return summary
