"""Draw docs/results.jpg from scikit-image's sample images, which are CC0 or in the public domain.

Usage: python -m scripts.draw_results MODEL...   (a defocus, a shadow, a camouflage and a forgery model)
"""

import sys

from PIL import Image, ImageDraw, ImageOps
from skimage import data

import lowlevel_seg
from lowlevel_seg.visualization.image_grid import PANEL_SIZE, create_panel, draw_image_grid, draw_mask_overlay


def _create_ellipse_mask(size: tuple[int, int], opacity: int) -> Image.Image:
    mask = Image.new("L", size)
    ImageDraw.Draw(mask).ellipse((0, 0, *size), opacity)
    return mask


def create_forgery_image() -> Image.Image:
    """Paste the astronaut's helmet into the rocket image."""
    image = Image.fromarray(data.rocket())
    helmet = Image.fromarray(data.astronaut()).crop((280, 345, 500, 512))
    image.paste(helmet, (115, 200), _create_ellipse_mask(helmet.size, 255))
    return image


def create_camouflage_image() -> Image.Image:
    """Paste a small grayscale cat into the gravel image."""
    image = Image.fromarray(data.gravel())
    cat = Image.fromarray(data.chelsea()).convert("L").crop((70, 10, 390, 300)).resize((200, 180))
    image.paste(cat, (220, 240), _create_ellipse_mask(cat.size, 235))
    return image


def main(model_paths: list[str]) -> None:
    """Draw a column per model: its input above its thresholded prediction."""
    examples_by_task = {
        "defocus": ("sharp region", Image.fromarray(data.astronaut())),
        "shadow": ("shadow", Image.fromarray(data.coffee())),
        "camouflage": ("hidden object", create_camouflage_image()),
        "forgery": ("forged region", create_forgery_image()),
    }
    input_panels = []
    overlay_panels = []
    for model_path in model_paths:
        model = lowlevel_seg.load(model_path)
        task = model.engine.task.partition("_")[0]
        caption, image = examples_by_task[task]
        image = ImageOps.fit(image.convert("RGB"), (2 * PANEL_SIZE, 2 * PANEL_SIZE))
        input_panels.append(create_panel(task, image))
        overlay_panels.append(create_panel(caption, draw_mask_overlay(image, model.predict(image) > 0.5)))
    draw_image_grid([input_panels, overlay_panels]).save("docs/results.jpg", quality=88)


if __name__ == "__main__":
    main(sys.argv[1:])
