"""Reads images with more than 8 bits per channel, and scales them to the 8 bits that the networks expect."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

_OTHER_BYTE_ORDER = {"B": "L", "L": "B", "N": "B" if np.little_endian else "L"}
_COLOUR_MODES = ("RGB;16", "RGBA;16", "RGBX;16")
_GREY_WITH_ALPHA = "LA;16B"
_HOT_PIXELS = 8


class PixelRange(NamedTuple):
    """The stored values that become black and white."""

    black: float
    white: float

    def __str__(self) -> str:
        return f"{self.black:.10g},{self.white:.10g}"


class Extent(NamedTuple):
    """The range of the values in one image. `low` and `high` leave out the few most extreme pixels."""

    least: float
    low: float
    high: float
    most: float
    full_scale: float
    """The value of white in the full range of the file's type."""


def is_deep_grey(image: Image.Image) -> bool:
    """Returns whether the image is greyscale with 16-bit, 32-bit or floating-point values."""
    return image.mode.startswith("I") or image.mode == "F"


def full_range(image: Image.Image) -> PixelRange:
    """Returns the nominal range of the image's type: 0 to 1 for floats, and 0 to 65,535 for integers."""
    return PixelRange(0.0, 1.0 if image.mode == "F" else 65535.0)


def stored_values(image: Image.Image, reopen: Callable[[], Image.Image]) -> NDArray[Any] | None:
    """Returns the grey or RGB values of an image that is not yet loaded, or None if they have only 8 bits.

    Pillow keeps only the high byte of a 16-bit colour. Decoding again in the other byte order gives the low one.
    """
    if is_deep_grey(image):
        return np.asarray(image)
    if image.format == "PPM":
        return _colours_of_ppm(reopen())
    raw_mode = _raw_mode(image)
    if raw_mode == _GREY_WITH_ALPHA:
        low = _decoded_as(reopen(), "RGBA")[..., 1:2]
    elif raw_mode[:-1] in _COLOUR_MODES:
        low = _decoded_as(reopen(), raw_mode[:-1] + _OTHER_BYTE_ORDER[raw_mode[-1]])[..., :3]
    else:
        return None
    return np.asarray(np.asarray(image)[..., :3].astype(np.uint16) << 8 | low)


def extent_of(values: NDArray[Any], image: Image.Image) -> Extent:
    """Returns the `Extent` of the values that are finite and not transparent."""
    shown = values[np.isfinite(values) & ~_is_transparent(values, image)]
    if not shown.size:
        return Extent(0, 0, 0, 0, full_range(image).white)
    channels = values.size // (image.width * image.height)
    spare = max(min(_HOT_PIXELS * channels, shown.size // 32), shown.size // 1000)
    places = [0, spare, shown.size - 1 - spare, shown.size - 1]
    least, low, high, most = np.partition(shown, places)[places].tolist()
    return Extent(least, low, high, most, full_range(image).white)


def to_eight_bits(values: NDArray[Any], image: Image.Image, pixel_range: PixelRange) -> Image.Image:
    """Scales the values to 8 bits. Pillow's own conversion clips at 255, which turns most 16-bit images white."""
    black, white = pixel_range
    floats: NDArray[Any] = values.astype(np.float32 if image.mode == "F" else np.float64)
    shares = (floats - black) / (white - black)
    levels = np.rint(np.clip(np.nan_to_num(shares), 0, 1) * 255).astype(np.uint8)
    levels[_is_transparent(values, image)] = 255
    picture = Image.fromarray(levels)
    if image.mode == "RGBA":
        picture.putalpha(image.getchannel("A"))
    return picture


def _is_transparent(values: NDArray[Any], image: Image.Image) -> NDArray[np.bool_]:
    if "transparency" not in image.info:
        return np.zeros(values.shape, bool)
    matches = np.atleast_3d(values == image.info["transparency"]).all(axis=2, keepdims=True)
    return np.broadcast_to(matches, np.atleast_3d(values).shape).reshape(values.shape)


def _colours_of_ppm(image: Any) -> NDArray[Any] | None:
    """Returns the values on a scale to 65,535, as Pillow does for a grey file, or None if they have only 8 bits."""
    codec, _, offset, arguments = image.tile[0]
    if codec != "ppm" or arguments[1] <= 255:
        return None
    image.fp.seek(offset)
    values = np.frombuffer(image.fp.read(), ">u2", image.height * image.width * 3)
    return np.asarray(np.rint(values.reshape(image.height, image.width, 3) * (65535 / arguments[1])))


def _raw_mode(image: Any) -> str:
    """Returns Pillow's name for the way that a PNG or TIFF file lays out its pixels."""
    if image.format not in ("PNG", "TIFF") or not image.tile:
        return ""
    arguments = image.tile[0].args
    return str(arguments if isinstance(arguments, str) else arguments[0])


def _decoded_as(image: Any, raw_mode: str) -> NDArray[np.uint8]:
    image.tile = [
        tile._replace(args=raw_mode if isinstance(tile.args, str) else (raw_mode, *tile.args[1:]))
        for tile in image.tile
    ]
    return np.asarray(image)
