"""MiT-B4 with EVP on one image and on a directory, against transformers' SegFormer-B4 in a Pillow loop."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

import lowlevel_seg
from lowlevel_seg.inference.onnx_precision import convert_to_int8
from scripts.bench.harness import make_python_command, run_benchmark
from scripts.bench.models import build_baseline_segformer, compose_mit_b4_evp, generate_samples

IMAGE_COUNT = 200
IMAGE_SIZE = (2048, 1536)

_BASELINE_SCRIPT = """
import sys, pathlib, numpy, torch, transformers, PIL.Image
root = pathlib.Path(sys.argv[1])
model = transformers.SegformerForSemanticSegmentation.from_pretrained(root / "baseline").eval()
for path in sorted((root / "images").iterdir()):
    image = PIL.Image.open(path).convert("RGB")
    pixels = torch.tensor(numpy.array(image.resize((352, 352), PIL.Image.BILINEAR))).permute(2, 0, 1)[None] / 255
    with torch.inference_mode():
        prediction = (255 * model(pixels).logits[0, 0].sigmoid()).byte().numpy()
    PIL.Image.fromarray(prediction).resize(image.size, PIL.Image.BILINEAR).save(root / f"{path.stem}.png")
"""


def set_up_baseline_forward() -> Callable[[], object]:
    """Return a function that runs the baseline's forward pass on one image."""
    return torch.inference_mode()(partial(build_baseline_segformer().eval(), torch.rand(1, 3, 352, 352)))


def set_up_prediction(model_path: Path) -> Callable[[], object]:
    """Return a function that predicts one image with `lowlevel_seg.load`."""
    image = generate_samples("defocus", 1, 352)[0].read_image()
    return partial(lowlevel_seg.load(model_path, device="cpu").predict, image)


def _write_models(directory: Path) -> dict[str, Path]:
    """Write the baseline, a run and its exports, and return the model path for each runtime."""
    torch.manual_seed(0)
    weights_path = directory / "mit_b4.pth"
    torch.save(compose_mit_b4_evp().build_segmenter("random").backbone.net.state_dict(), weights_path)
    build_baseline_segformer().save_pretrained(directory / "baseline")

    run_directory = directory / "run"
    overrides = ["task=camouflage", "data=synthetic", "data.train_scenes=4", "test=false", "epochs=1", "logger=none"]
    overrides += [f"backbone.weights={weights_path}", f"run_dir={run_directory}"]
    run_training = make_python_command("-m", "lowlevel_seg.train", *overrides)
    run_training()

    onnx_path = directory / "model.onnx"
    run_export = make_python_command("-m", "lowlevel_seg.export", f"model={run_directory}", f"output={onnx_path}")
    print(run_export().stdout.decode())

    # `export precision=int8` would reject this model, since its validation needs a trained model's masks.
    int8_path = directory / "int8.onnx"
    int8_path.write_bytes(convert_to_int8(onnx_path.read_bytes(), []))
    return {"PyTorch": run_directory, "ONNX Runtime": onnx_path, "int8": int8_path}


def benchmark_single_image(model_paths: dict[str, Path]) -> None:
    """Time the prediction of one image in Python."""
    candidates = {"transformers' forward pass": set_up_baseline_forward}
    for runtime, model_path in model_paths.items():
        candidates[f"predict, {runtime}"] = partial(set_up_prediction, model_path)
    run_benchmark("One image in Python", candidates, rounds=2, repeats=9, warm_ups=2)


def benchmark_directory(directory: Path, model_paths: dict[str, Path]) -> None:
    """Time the whole `predict` command on a directory of images."""
    (directory / "images").mkdir()
    for sample in generate_samples("defocus", IMAGE_COUNT, 256):
        sample.read_image().resize(IMAGE_SIZE).save(directory / f"images/{sample.name}.jpg", quality=90)
    command = [
        "-m",
        "lowlevel_seg.predict",
        f"input={directory}/images",
        f"output={directory}/predictions",
        "device=cpu",
    ]
    candidates = {"transformers in a Pillow loop": partial(make_python_command, "-c", _BASELINE_SCRIPT, directory)}
    for runtime, model_path in model_paths.items():
        candidates[f"predict, {runtime}"] = partial(make_python_command, *command, f"model={model_path}")
    run_benchmark(f"{IMAGE_COUNT} images of 3 megapixels, whole command", candidates, rounds=1, repeats=1, warm_ups=0)


def run_benchmarks(directory: Path) -> None:
    """Run both prediction benchmarks."""
    model_paths = _write_models(directory)
    benchmark_single_image(model_paths)
    benchmark_directory(directory, model_paths)
