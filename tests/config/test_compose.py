"""Composition and validation of configs from Python."""

from pathlib import Path
from types import SimpleNamespace

import hydra
import pytest
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig

from lowlevel_seg import InputError
from lowlevel_seg.cli import main as cli_main
from lowlevel_seg.config.compose import compose_config, compose_train_config, resolve_tuner_config
from tests.support.commands import run_command
from tests.support.configs import TINY_CONFIG_DIRECTORY, TUNERS


@pytest.mark.parametrize(
    ("subcommand", "overrides"),
    [
        ("train", ["task=shadow", "backbone=tiny_mit", "tuner=lora", "data_root=my data (1)"]),
        ("train", ["task=rain", "task.classes.names=[fond,chaussée]"]),
        ("evaluate", ["model=run", "refine=sam"]),
        ("predict", ["model=[a,b]", "input=images", "output=predictions"]),
        ("score", ["task=shadow", "predictions=predictions", "masks=masks"]),
        ("check", ["task=forgery"]),
        ("report", []),
        ("convert", ["task=defocus", "source=a.pth", "output=a.safetensors"]),
        ("export", ["model=run", "output=model.onnx"]),
        ("serve", ["model=[a,owner/name@v1]"]),
    ],
)
def test_compose_config_matches_command_line(subcommand, overrides, monkeypatch):
    received_configs = []
    monkeypatch.setattr(cli_main, "_import_command", lambda _: SimpleNamespace(run_command=received_configs.append))
    for flags in ([], ["--run"]):  # The flag makes the command a Hydra application.
        run_command(subcommand, *flags, f"--config-dir={TINY_CONFIG_DIRECTORY}", *overrides)
    assert [compose_config(subcommand, overrides, TINY_CONFIG_DIRECTORY)] * 2 == received_configs


def test_compose_config_resolves_label_and_overrides_on_each_call():
    for tuner in ("lora", "vpt"):
        overrides = ["task=shadow", f"tuner={tuner}"]
        config = compose_config("train", overrides)
        assert config.label == f"shadow-mit_b4-{tuner}"
        assert config.overrides == overrides


def test_compose_config_leaves_hydra_uninitialized():
    compose_config("train", ["task=shadow"])
    with pytest.raises(InputError):
        compose_config("train", ["task=shadow", "epoch=3"])
    assert not GlobalHydra.instance().is_initialized()
    assert not HydraConfig.initialized()
    assert list(Path().iterdir()) == []


def test_compose_train_config_preserves_hydra_state_of_host_application(tmp_path):
    Path("host.yaml").write_text("value: 1\n")
    with hydra.initialize_config_dir(str(tmp_path), job_name="host_job", version_base="1.2"):
        config = compose_train_config(["task=shadow"])
        host_config = hydra.compose("host", return_hydra_config=True)
    assert (config.task.name, config.label, config.overrides) == ("shadow", "", [])
    assert host_config.value == 1
    assert host_config.hydra.job.name == "host_job"
    assert host_config.hydra.runtime.version_base == "1.2"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (("fit", []), "subcommand=fit"),
        (("train", "task=shadow"), "overrides='task=shadow'"),
        (("train", [3]), "overrides=[3]"),
        (("train", ["task=shadow"], "absent"), "config directory absent"),
        (("train", ["hydra.searchpath=[]"], "."), "hydra.searchpath"),
        (("train", []), "task="),
        (("train", ["shadow"]), "key=value"),
        (("train", ["task=shadow", "r=0"]), "r=0"),
        (("train", ["task=shadow", "r=4,8"]), "r=[4,8]"),
        (("train", ["task=shadow", "seed=range(3)"]), "seed=range(3)"),
        (("train", ["task=shadow", "lr=${absent}"]), "absent"),
        (("train", ["task=shadow", "+seed=1"]), "seed"),
        (("train", ["task=shadow", "~lr"]), "lr"),
        (("train", ["task=shadow", "init=run", "tuner=lora"]), "tuner"),
    ],
)
def test_compose_config_raises_input_error(arguments, expected):
    with pytest.raises(InputError) as error_info:
        compose_config(*arguments)
    assert expected in str(error_info.value)


@pytest.mark.parametrize("overrides", [*(f"tuner={tuner}" for tuner in TUNERS), "r=8 tuner.tuned_stages=[1,2]"])
def test_resolve_tuner_config_matches_hydra(overrides):
    expected = compose_config("train", ["task=shadow", *overrides.split()])
    name, tuner_config = resolve_tuner_config(overrides)
    assert expected.label == f"shadow-mit_b4-{name}"
    assert tuner_config == expected.tuner
