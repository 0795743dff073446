"""Build the wandb dashboard: a saved view per task, with a panel per table.

Usage: python -m scripts.dashboard ENTITY
"""

import argparse
import os

from wandb_workspaces.reports import v2 as panels
from wandb_workspaces.workspaces import Config, RunsetSettings, Section, Workspace

from lowlevel_seg.published.tables import get_primary_column, load_tables
from lowlevel_seg.training.wandb_logger import PROJECT


def build_workspaces(entity: str, project: str) -> list[Workspace]:
    """Build an unsaved workspace for each task in the published tables."""
    tasks = dict.fromkeys(task for table in load_tables().values() for task in table.columns)
    return [build_workspace(entity, project, task) for task in tasks]


def build_workspace(entity: str, project: str, task: str) -> Workspace:
    """Build the workspace of one task."""
    # Only the runs of a table log its `score` key, so the panels need no filter.
    table_panels = [
        panels.BarPlot(
            title=f"{table.title} ({' '.join(get_primary_column(task)[1:])})",
            metrics=[panels.SummaryMetric(f"{table.sweep}/score")],
            groupby=panels.Config(f"rows.{table.sweep}"),
            groupby_aggfunc="mean",
            groupby_rangefunc="stddev",
        )
        for table in load_tables().values()
        if task in table.columns
    ]
    run_panels = [
        panels.LinePlot(title="Training loss", x="epoch", y=["loss"]),
        panels.BarPlot(title="Trained parameters", metrics=[panels.SummaryMetric("parameters/trainable")]),
        panels.MediaBrowser(title="Masks and predictions", media_keys=["overlays"]),
    ]
    return Workspace(
        entity=entity,
        project=project,
        name=f"EVP: {task}",
        sections=[
            Section(name="Tables", panels=table_panels, is_open=True),
            Section(name="Runs", panels=run_panels, is_open=True),
        ],
        runset_settings=RunsetSettings(filters=[Config("task.name") == task]),
    )


def main() -> None:
    """Save the workspaces, and print their URLs."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("entity", help="your wandb user or team")
    parser.add_argument("--project", default=os.environ.get("WANDB_PROJECT", PROJECT))
    arguments = parser.parse_args()
    for workspace in build_workspaces(arguments.entity, arguments.project):
        print(workspace.save().url)


if __name__ == "__main__":
    main()
