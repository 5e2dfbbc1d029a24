"""Draws a mask over its image, in the axial, coronal and sagittal slices that hold the most foreground."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from unet3d.volumes import nifti
from unet3d.volumes.geometry import Array

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#e69f00", "#56b4e9", "#009e73", "#f0e442", "#cc79a7", "#d55e00", "#0072b2")
_VIEWS = (("axial", 2, "L", "R"), ("coronal", 1, "L", "R"), ("sagittal", 0, "P", "A"))
_PANEL_PIXELS = 360
_LINE_PIXELS = 24
_FILL_OPACITY = 0.25


def overlay_png(volume: nifti.Volume, mask: Array, class_names: Sequence[str]) -> bytes:
    upright = volume.reoriented_to("RAS")
    image, mask = upright.voxels[..., 0], nifti.reoriented(mask, volume.orientation, "RAS")
    extent = np.array(image.shape) * upright.spacing
    low, high = np.percentile(image[image != 0] if image.any() else 0, [0.5, 99.5])
    present = [int(number) for number in np.unique(mask) if number]
    page = Image.new("RGB", (len(_VIEWS) * _PANEL_PIXELS, _PANEL_PIXELS + _LINE_PIXELS * (1 + max(1, len(present)))))
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(14)

    for column, (title, axis, left, right) in enumerate(_VIEWS):
        areas = np.count_nonzero(mask, axis=tuple(other for other in range(3) if other != axis))
        index = int(areas.argmax()) if present else len(areas) // 2
        size = np.maximum(1, np.delete(extent, axis) / extent.max() * (_PANEL_PIXELS - 8)).astype(int)
        grey = np.clip((image.take(index, axis) - low) / ((high - low) or 1), 0, 1) * 255
        panel = _panel(grey, mask.take(index, axis), (int(size[0]), int(size[1])))
        page.paste(
            panel,
            (
                column * _PANEL_PIXELS + (_PANEL_PIXELS - panel.width) // 2,
                _LINE_PIXELS + (_PANEL_PIXELS - panel.height) // 2,
            ),
        )
        caption = f"{left}   {title}   {right}" if volume.orientation else f"across axis {axis + 1}"
        draw.text(((column + 0.5) * _PANEL_PIXELS, _LINE_PIXELS / 2), caption, "white", font, anchor="mm")

    for row, number in enumerate(present or [0]):
        name = (class_names[number] if number < len(class_names) else "") or f"class {number}"
        text = f"{name}: {np.count_nonzero(mask == number)} voxels" if number else "no foreground"
        draw.text(
            (8, _PANEL_PIXELS + _LINE_PIXELS * (row + 1.4)),
            text,
            _colour(number) if number else "white",
            font,
            anchor="lm",
        )
    content = io.BytesIO()
    page.save(content, "PNG")
    return content.getvalue()


def _panel(grey: Array, mask: Array, size: tuple[int, int]) -> Image.Image:
    def upright(plane: Array, resampling: Image.Resampling) -> Array:
        return np.asarray(Image.fromarray(np.rot90(plane).astype(np.uint8)).resize(size, resampling))

    pixels = np.repeat(upright(grey, Image.Resampling.BILINEAR)[..., None], 3, axis=2).astype(float)
    classes = upright(mask, Image.Resampling.NEAREST)
    is_edge = np.any([classes != np.roll(classes, step, axis) for step in (-1, 1) for axis in (0, 1)], axis=0)
    for number in np.unique(classes[classes > 0]):
        opacity = np.where(classes == number, np.where(is_edge, 1.0, _FILL_OPACITY), 0.0)[..., None]
        pixels += opacity * (np.array(_colour(int(number))) - pixels)
    return Image.fromarray(pixels.astype(np.uint8))


def _colour(number: int) -> tuple[int, ...]:
    return ImageColor.getrgb(_COLOURS[(number - 1) % len(_COLOURS)])
