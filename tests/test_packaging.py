"""An installed package includes its config and data files, and runs outside the checkout."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import lowlevel_seg
from tests.support.commands import SYNTHETIC, TINY, TINY_WITHOUT_BACKBONE, read_json, run_subprocess
from tests.support.images import generate_image, save_image
from tests.support.plugins import EXTENDING_PAGE, TUNER_SOURCE

CHECKOUT = Path(__file__).parents[1]


def run_pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", *map(str, arguments), "--quiet", "--no-deps"], check=True)


def install_package(source="wheel"):
    """Install the package into `site/`, and return an environment that imports it from there."""
    if source == "wheel":
        run_pip("wheel", CHECKOUT, "--wheel-dir=dist")
        run_pip("install", *Path("dist").iterdir(), "--target=site")
    elif (CHECKOUT / ".git").exists():
        run_pip("install", f"git+{CHECKOUT.as_uri()}", "--target=site")
    else:
        pytest.skip("not a git checkout")
    return os.environ | {"PYTHONPATH": str(Path("site").absolute())}


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
def test_installed_package_trains_outside_checkout(source):
    environment = install_package(source)
    site_directory = Path("site").absolute()
    search_path = run_subprocess("train", "--info", "searchpath", env=environment).stdout
    assert str(site_directory / "lowlevel_seg/conf") in search_path
    subprocess.run(["site/bin/lowlevel-seg", "train", *TINY, *SYNTHETIC, "run_dir=run"], env=environment, check=True)
    assert list(read_json("run/result.json")["scores"]) == ["synthetic"]
    check_error = run_subprocess("check", "task=defocus", env=environment).stderr
    assert check_error.startswith("error: ")
    assert "cuhk" in check_error
    assert "http" in check_error  # The download URL comes from the packaged catalog.
    assert (site_directory / "lowlevel_seg/data/cuhk_test.txt").exists()


@pytest.mark.slow
def test_extending_page_runs_against_wheel():
    environment = install_package()
    Path("my_method.py").write_text(TUNER_SOURCE)
    image_path = save_image(generate_image(), "my_images/a.png")
    (commands,) = re.findall(r"```sh\n(.*?)```", EXTENDING_PAGE, re.DOTALL)
    for line in commands.splitlines():
        subcommand, *arguments = line.removeprefix("python -m lowlevel_seg.").split()
        if subcommand == "train":
            arguments += [*SYNTHETIC[1:], *TINY_WITHOUT_BACKBONE]
        subprocess.run(["site/bin/lowlevel-seg", subcommand, *arguments], env=environment, check=True)
    _, check_source = re.findall(r"```python\n(.*?)```", EXTENDING_PAGE, re.DOTALL)
    subprocess.run([sys.executable, "-c", check_source], env=environment, check=True)

    for tuner_name in ("evp", "MyTuner"):
        result_paths = Path("outputs").glob(f"defocus-swin_t-{tuner_name}-*/result.json")
        assert sorted(read_json(path)["seed"] for path in result_paths) == [0, 1, 2]
    onnx_probabilities = lowlevel_seg.load("my_method.onnx").predict(image_path)
    np.testing.assert_allclose(Image.open("predictions/a.png"), onnx_probabilities * 255, atol=0.6)
