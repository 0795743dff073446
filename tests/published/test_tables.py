"""The published tables against the paper, and the models that their rows configure."""

import json
import re

import torch

from lowlevel_seg.published.tables import load_tables
from lowlevel_seg.training.losses import bce
from tests.support import configs


def flatten_parameters(parameters):
    return torch.cat([parameter.detach().flatten() for parameter in parameters])


def parse_cell(cell):
    if cell == "-":
        return None
    return float(cell if "." in cell else f".{cell}")  # Two values lack their decimal point in the extracted text.


def test_runnable_rows_configure_36_distinct_trainable_models():
    row_overrides = set()
    for table in load_tables().values():
        row_overrides.update(f"{table.overrides} {row.overrides}".strip() for row in table.runnable_rows)
    model_keys = set()
    for text in sorted(row_overrides):
        overrides = ["backbone=tiny_mit", *text.replace("vit_b", "tiny_vit").split(), "decoder.width=8"]
        exceeds_stage_width = "r=64" in overrides or "r=32" in overrides
        if exceeds_stage_width and "backbone=tiny_vit" not in overrides:
            overrides.append("backbone.options.embed_dims=[64,64,80,64]")
        architecture = configs.compose_architecture(*overrides)
        model_keys.add(json.dumps([architecture.tuner, architecture.backbone.taps], sort_keys=True))

        model = architecture.build_segmenter("random")
        parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        initial_values = flatten_parameters(parameters)
        bce(model(torch.rand(2, 3, 64, 64)), torch.rand(2, 1, 64, 64).round()).backward()
        assert all(parameter.grad is not None and parameter.grad.isfinite().all() for parameter in parameters), text
        torch.optim.AdamW(parameters).step()
        assert not torch.equal(flatten_parameters(parameters), initial_values), text
    assert len(model_keys) == 36


def test_table_values_match_paper_text(shared):
    paper_text = (shared / "papers/explicit-visual-prompting.txt").read_text()
    for name, table in load_tables().items():
        caption_offset = paper_text.index(f"\nTable {name.removeprefix('table')}:")
        table_text = paper_text[:caption_offset].rpartition("\n\n")[2]
        lines = [line.split("\t") for line in table_text.splitlines()]
        paper_rows = [cells for cells in lines if re.fullmatch(r"[\d.]+", cells[-1])]
        assert len(paper_rows) == len(table.rows), name
        for cells, row in zip(paper_rows, table.rows, strict=True):
            assert len(row.values) == len(table.flat_columns)
            actual = [row.parameters_millions, *row.values] if row.parameters_millions else row.values
            assert actual == [parse_cell(cell) for cell in cells[-len(actual) :]]
