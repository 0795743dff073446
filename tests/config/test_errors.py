"""Messages for malformed config files and mistyped overrides, on the command line and from Python."""

import re
from pathlib import Path

import pytest

from lowlevel_seg import InputError
from lowlevel_seg.config.compose import compose_config
from tests.support.commands import get_error_message


@pytest.fixture(params=["command_line", "sweep", "python"])
def get_train_error(request):
    """Return a function that passes overrides to `train` through one interface, and returns the error message."""
    Path("custom/backbone").mkdir(parents=True)

    def get_message(*overrides):
        if request.param == "python":
            with pytest.raises(InputError) as error_info:
                compose_config("train", ["task=shadow", *overrides], "custom")
            return str(error_info.value)
        sweep_arguments = ["-m", "dry_run=true"] if request.param == "sweep" else []
        return get_error_message("train", "--config-dir=custom", *sweep_arguments, "task=shadow", *overrides)

    return get_message


def find_suggestions(message):
    return re.findall(r"Did you mean (\S+)\?", message)


@pytest.mark.parametrize(
    ("content", "expected_fragments"),
    [
        (b"a: [1\nb: 2\n", ["broken.yaml", "line 2"]),
        (b"a: 1\na: 2\n", ["broken.yaml", "duplicate key a"]),
        (b"a: \xe9\n", ["broken.yaml", "UTF-8"]),
        (b"defaults: 3\n", ["backbone/broken", "defaults"]),
        (b"depth: ${x\n", ["depth", "interpolation"]),
    ],
    ids=["syntax", "duplicate_key", "encoding", "defaults_list", "interpolation"],
)
def test_malformed_config_file_is_reported_in_one_line(content, expected_fragments, get_train_error):
    Path("custom/backbone/broken.yaml").write_bytes(content)
    (message,) = get_train_error("backbone=broken").splitlines()
    for fragment in expected_fragments:
        assert fragment in message


@pytest.mark.parametrize(
    ("override", "expected"), [("epoch=3", "epochs"), ("+epoch=3", "epochs"), ("tuner=evpp", "tuner=evp")]
)
def test_every_interface_suggests_replacement(override, expected, get_train_error):
    assert find_suggestions(get_train_error(override)) == [expected]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("trainer.max_epochs=3", ["epochs"]),
        ("+trainer.max_epochs=3", ["epochs"]),
        ("num_workers=2", ["workers"]),
        ("devices=2", ["trainer.devices"]),
        ("trainer_devices=2", ["trainer.devices"]),
        ("trainer.device=2", ["trainer.devices"]),
        ("tuner=lora tuner.rnk=2", ["tuner.rank"]),
        ("task=rain semi.queues=2", ["semi.queue"]),
        ("recipes=strong", ["recipe"]),
        ("dryrun=true", ["dry_run"]),
        ("data=synthetics", ["data=synthetic"]),
        ("backbone.taps=[0]", []),
        ("tuner=vpt tuner.tau=0.5", []),
        ("backbone=unknown", []),
    ],
)
def test_suggestion_names_most_similar_key(overrides, expected):
    with pytest.raises(InputError) as error_info:
        compose_config("train", ["task=shadow", *overrides.split()])
    assert find_suggestions(str(error_info.value)) == expected


def test_unknown_option_lists_presets_of_config_directory(get_train_error):
    Path("custom/backbone/custom_vit.yaml").touch()
    assert find_suggestions(get_train_error("backbone=custom_vt")) == ["backbone=custom_vit"]
