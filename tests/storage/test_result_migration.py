"""Results of releases 0.4.0 and 0.5.0 gain `departure_records` and `examples` when they are read."""

import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

from lowlevel_seg.data.departures import DataDeparture
from lowlevel_seg.errors import InputError
from lowlevel_seg.storage.result_migration import migrate_result
from lowlevel_seg.storage.run_directory import RunDirectory
from tests.support.commands import read_json
from tests.support.format_1 import FIXTURE_DIRECTORY

GRID_PATH = FIXTURE_DIRECTORY / "evaluation/predictions.png"


def test_read_result_adds_only_records_and_manifest():
    stored_result = read_json(FIXTURE_DIRECTORY / "evaluation/result.json")
    actual = RunDirectory(FIXTURE_DIRECTORY / "evaluation").read_result()
    assert actual.pop("departure_records") == [
        {
            "dataset": "test",
            "split": "test",
            "description": "left out 10 photos that the model was trained or selected on",
        }
    ]
    with Image.open(GRID_PATH) as image_grid:
        height = image_grid.height
    assert actual.pop("examples")["columns"] == {
        "image": [6, 0, 230, height],
        "mask": [236, 0, 460, height],
        "prediction": [466, 0, 690, height],
    }
    assert actual == stored_result


@pytest.mark.parametrize(
    "expected",
    [
        DataDeparture("dut", "test", "not found"),
        DataDeparture("cuhk", "train", "2 pairs where 604 were published"),
        DataDeparture("validation", "val", "left out 1 copies of dut (test): a.jpg"),
        DataDeparture("my (new) set", "unlabelled", "first line\nsecond line"),
    ],
)
def test_migrate_result_parses_departure_text(expected):
    actual = migrate_result({"departures": [str(expected)]}, Path("absent.png"))
    assert actual["departure_records"] == [expected._asdict()]


def test_migrate_result_keeps_existing_keys():
    result = {"departures": ["any text"], "departure_records": [], "examples": {"image_digests": ["a"], "columns": {}}}
    assert migrate_result(result, GRID_PATH) == result


@pytest.mark.parametrize(("x", "expected_equal"), [(100, False), (300, True), (500, True)])
def test_migrate_result_digest_depends_only_on_image_column(x, expected_equal):
    with Image.open(GRID_PATH) as image_grid:
        red, green, blue = image_grid.getpixel((x, 100))
        image_grid.putpixel((x, 100), (red ^ 1, green, blue))
        image_grid.save("changed.png")
    original_digests = migrate_result({}, GRID_PATH)["examples"]["image_digests"]
    changed_digests = migrate_result({}, Path("changed.png"))["examples"]["image_digests"]
    assert (changed_digests == original_digests) == expected_equal


def test_migrate_result_omits_manifest_for_missing_or_truncated_grid():
    Path("truncated.png").write_bytes(GRID_PATH.read_bytes()[:1000])
    assert migrate_result({}, Path("truncated.png")) == {}
    assert migrate_result({}, Path("absent.png")) == {}


def test_read_result_rejects_malformed_departure():
    directory = RunDirectory(Path(shutil.copytree(FIXTURE_DIRECTORY / "evaluation", "evaluation")))
    directory.result_path.write_text(json.dumps(read_json(directory.result_path) | {"departures": ["edited"]}))
    with pytest.raises(InputError, match=r"result\.json.*'edited'"):
        directory.read_result()
