"""Executes the documentation's commands and Python examples on tiny backbones and datasets, and checks its links."""

import re
import shlex
from functools import partial
from pathlib import Path

import pytest
import torch

from lowlevel_seg import api, metrics, models, refine
from lowlevel_seg.cli.main import SUBCOMMANDS
from lowlevel_seg.refine import proposals, refiner
from lowlevel_seg.storage.model_file import load_model
from tests.support import configs
from tests.support.commands import SMALL_RESNET, SMALL_U2PL, TINY, run_command
from tests.support.images import generate_mask, save_image, write_dataset_directory, write_multiclass_pair, write_pair
from tests.support.sam import build_seeded_sam

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TINY_BACKBONE = [f"--config-dir={configs.TINY_CONFIG_DIRECTORY}", "backbone=tiny_mit"]
SHORT_RUN = [argument for argument in TINY if argument not in TINY_BACKBONE]


def find_code_blocks(markdown, language):
    return re.findall(rf"```{language}\n(.*?)```", markdown, re.DOTALL)


def find_commands(markdown):
    """Yield the subcommand and the arguments of each `python -m lowlevel_seg.SUBCOMMAND` line."""
    for line in "".join(find_code_blocks(markdown, "sh")).splitlines():
        if match := re.fullmatch(r"python -m lowlevel_seg\.(\w+)(.*)", line):
            yield match[1], shlex.split(match[2], comments=True)


def write_evp_checkpoint():
    """Write the tiny MiT's weights, and a prompt checkpoint for it in the EVP authors' format."""
    segmenter = configs.build_model("backbone=tiny_mit", "tuner.cue=none", "tuner.share_tune=true")
    torch.save(segmenter.backbone.net.state_dict(), "mit_b4.pth")
    decoder = segmenter.decoder
    prompt_state = {}
    head_state = {
        "linear_fuse.bn": decoder.norm.state_dict(),
        "linear_fuse.conv": decoder.fuse.state_dict(),
        "linear_pred": decoder.classify.state_dict(),
    }
    for stage, adaptor in enumerate(segmenter.tuner.adaptors.values(), 1):
        prompt_state[f"embedding_generator{stage}"] = adaptor.embed.state_dict()
        prompt_state[f"fully_shared_mlp{stage}"] = {"0": adaptor.tune[0].state_dict(), "2": adaptor.up[0].state_dict()}
        head_state[f"linear_c{stage}.proj"] = decoder.project[stage - 1].state_dict()
    torch.save({"prompt": prompt_state, "decode_head": head_state}, "prompt_epoch_last.pth")


def write_example_inputs():
    """Write the files that the examples expect in the working directory."""
    write_dataset_directory("my_data", 5)
    write_evp_checkpoint()
    for name in ("a", "b"):
        write_pair(f"my_images/{name}.jpg", f"my_masks/{name}.png")
    for split in ("Train", "Test"):
        write_pair(f"data/COD10K/{split}/Image/COD10K-CAM-1.jpg", f"data/COD10K/{split}/GT_Object/COD10K-CAM-1.png")
    for split, image_count in (("train", 5), ("test", 1)):
        for index in range(image_count):
            write_multiclass_pair(
                f"data/CamVid/{split}/{index}.png", f"data/CamVid/{split}annot/{index}.png", ignore=11
            )
    for name in ("out_of_focus0001", "out_of_focus0037"):
        write_pair(f"data/CUHK/image/{name}.jpg", f"data/CUHK/gt/{name}.png")
        for method in ("method_a", "method_b"):
            save_image(generate_mask(), f"{method}/{name}.png")


def stub_sam(monkeypatch):
    monkeypatch.setattr(refiner, "_load_proposer", lambda *_: proposals.Proposer(build_seeded_sam()))


def get_size_overrides(subcommand, arguments):
    """Return the additional arguments that make a documented command finish in seconds."""
    if subcommand == "convert":
        return [*TINY_BACKBONE, "size=64"]
    if subcommand != "train":
        return ["refine.anchors=3"] if "refine=sam" in arguments else []
    if "-m" in arguments:
        return ["dry_run=true"]
    if any(argument.startswith("init=") for argument in arguments):
        return SHORT_RUN
    if "task=rain" in arguments:
        return [*TINY, *SMALL_RESNET, *SMALL_U2PL]
    return TINY


def run_example_command(subcommand, arguments):
    if subcommand == "convert":
        Path("defocus.safetensors").unlink(missing_ok=True)
    arguments = [*arguments, *get_size_overrides(subcommand, arguments)]
    # argparse accepts the overrides only as one contiguous group.
    flags = [argument for argument in arguments if argument.startswith("-")]
    overrides = [argument for argument in arguments if not argument.startswith("-")]
    run_command(subcommand, *flags, *overrides)


def test_examples_run_and_cover_every_subcommand(monkeypatch):
    stub_sam(monkeypatch)
    tiny_keywords = {"config_dir": configs.TINY_CONFIG_DIRECTORY, "backbone": "tiny_mit", "size": 64, "epochs": 1}
    monkeypatch.setattr(api, "train_model", partial(api.train_model, **tiny_keywords, logger="none"))
    write_example_inputs()
    executed_commands = []
    for page in PAGES:
        if page.name in ("results.md", "extending.md"):  # One needs real datasets; test_packaging.py runs the other.
            continue
        markdown = page.read_text("utf-8")
        for command in find_commands(markdown):
            if command not in executed_commands:
                run_example_command(*command)
                executed_commands.append(command)
        namespace = {}
        for block in find_code_blocks(markdown, "python"):
            exec(block, namespace)
    assert {subcommand for subcommand, _ in executed_commands} == set(SUBCOMMANDS) - {"serve"}  # See tests/serving.


def test_example_backbone_config_trains():
    (backbone_yaml,) = find_code_blocks((ROOT / "docs/architecture.md").read_text("utf-8"), "yaml")
    Path("custom/backbone").mkdir(parents=True)
    Path("custom/backbone/large.yaml").write_text(backbone_yaml)
    backbone_overrides = [
        "backbone=large",
        "backbone.weights=random",
        "+backbone.options={embed_dim: 32, num_heads: 2, depth: 2}",
    ]
    data_overrides = ["task=shadow", "data=synthetic", "data.train_scenes=2", "test=false"]
    run_command("train", "--config-dir=custom", *backbone_overrides, *data_overrides, *SHORT_RUN, "run_dir=run")
    segmenter, _ = load_model(Path("run"))
    assert segmenter.backbone.net.num_prefix_tokens == 5  # The class token and four registers.


@pytest.mark.parametrize("package", [metrics, models, refine], ids=lambda package: package.__name__)
def test_api_reference_lists_every_export(package):
    documented_names = set(re.findall(r"`(\w+)", (ROOT / "docs/python.md").read_text("utf-8")))
    assert set(package.__all__) - documented_names == set()


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for relative_path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target_path = page.parent / relative_path if relative_path else page
        assert target_path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target_path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(",", "").replace(" ", "-") for heading in headings]
