"""Checks and decodes image files, so that the network gets the picture that an image viewer shows."""

import io
import re
import warnings
from typing import NamedTuple

import numpy as np
import simplejpeg
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from resnet_like.data.index_cache import digest_of
from resnet_like.data.pixels import high_bit_depth
from resnet_like.data.pixels.high_bit_depth import Extent, PixelRange

# The format is detected from the content, since extensions are often wrong.
# This list keeps Pillow from opening formats that start other programs, such as EPS.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF")
_JPEG_FORMATS = ("JPEG", "MPO")  # Phones write MPO: a JPEG with further pictures behind it.
_PIXELS_LOST = re.compile("premature end|bad Huffman code|bad arithmetic code|instead of RST", re.IGNORECASE)
_START_OF_JPEG = b"\xff\xd8\xff"
_START_OF_SCAN = b"\xff\xda"
_FAINT_LEVELS = 20

# Damaged EXIF blocks and very large photographs are ordinary, and the pixels are checked anyway.
warnings.filterwarnings("ignore", module=r"PIL\.")


class Unreadable(Exception):
    """Raised for a file that cannot be decoded as an image. The message gives the reason."""


class Findings(NamedTuple):
    """The results of checking one image file."""

    is_plain: bool
    """Whether TensorFlow decodes the file correctly without a conversion."""
    picture: int
    """A digest of the pixels, which ignores the metadata and the kind of lossless compression."""
    extent: Extent | None = None
    """The range of the values, or None for an 8-bit image."""


def inspect(content: bytes, *, obey_orientation: bool) -> Findings:
    """Decodes the image to verify that it is intact. Raises `Unreadable` if it is not."""
    try:
        if _needs_no_pillow(content, obey_orientation) and (picture := _digest_of_flawless_jpeg(content)) is not None:
            return Findings(True, picture)
        with _open(content) as image:
            if (values := high_bit_depth.stored_values(image, lambda: _open(content))) is not None:
                return Findings(
                    False, digest_of(values.astype("<f8").tobytes()), high_bit_depth.extent_of(values, image)
                )
            is_plain = image.format in _JPEG_FORMATS and image.mode in ("RGB", "L")
            if is_plain and (picture := _digest_of_flawless_jpeg(content)) is not None:
                is_turned = obey_orientation and image.getexif().get(ExifTags.Base.Orientation, 1) != 1
                if is_turned:
                    _as_seen(image)
                return Findings(not is_turned, picture)
            seen = _as_seen(image, obey_orientation)
            return Findings(False, digest_of(repr(seen.size).encode() + seen.tobytes()))
    except UnidentifiedImageError:
        raise Unreadable("it is not an image" if content else "it is empty") from None
    except Exception as error:  # Pillow's decoders raise many kinds of exception.
        raise Unreadable(str(error).rstrip(".")) from None


def _needs_no_pillow(content: bytes, obey_orientation: bool) -> bool:
    """Returns whether the file is an plain, upright JPEG. Pillow takes longer to open a small one than to check it."""
    may_be_turned = obey_orientation and (b"Exif" in content or b"Orientation" in content)
    if may_be_turned or not content.startswith(_START_OF_JPEG):
        return False
    try:
        height, width, colours, _ = simplejpeg.decode_jpeg_header(content)
    except (ValueError, KeyError):  # The second is for an unusual subsampling.
        return False
    return colours in ("YCbCr", "Gray") and bool(height * width <= (Image.MAX_IMAGE_PIXELS or 0))


def _digest_of_flawless_jpeg(content: bytes) -> int | None:
    """Decodes at 1/8 of the size, which takes reading the whole file. Returns None if libjpeg has a warning.

    Pillow hides those warnings, and TensorFlow would print them, or fail, in the middle of training.
    """
    try:
        preview = simplejpeg.decode_jpeg(content, min_height=1, min_width=1, strict=True)
    except ValueError as error:
        if _PIXELS_LOST.search(str(error)):
            raise
        return None
    return digest_of(preview.tobytes() + content[content.rfind(_START_OF_SCAN) :])


def is_faint_grey(jpeg: bytes) -> bool:
    """Returns whether a JPEG's values span so few levels that it has almost no contrast."""
    return int(np.ptp(simplejpeg.decode_jpeg(jpeg))) < _FAINT_LEVELS


def to_png(content: bytes, pixel_range: PixelRange | None = None, *, obey_orientation: bool = True) -> bytes:
    return _encode(_as_seen(_in_eight_bits(content, pixel_range), obey_orientation), "PNG", compress_level=0)


def to_jpeg(content: bytes, pixel_range: PixelRange | None = None) -> bytes:
    return _encode(_as_seen(_in_eight_bits(content, pixel_range)), "JPEG", quality=100, subsampling="4:4:4")


def _open(content: bytes) -> Image.Image:
    return Image.open(io.BytesIO(content), formats=_FORMATS)


def _encode(picture: Image.Image, file_format: str, **options: object) -> bytes:
    picture.info.clear()
    buffer = io.BytesIO()
    picture.save(buffer, file_format, **options)
    return buffer.getvalue()


def _as_seen(image: Image.Image, obey_orientation: bool = True) -> Image.Image:
    """Returns the first frame, upright and in 8-bit RGB, with white behind any transparent pixels."""
    picture = ImageOps.exif_transpose(image) if obey_orientation else image
    if not picture.has_transparency_data:
        return picture.convert("RGB")
    return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA")).convert("RGB")


def _in_eight_bits(content: bytes, pixel_range: PixelRange | None) -> Image.Image:
    """Opens the image, and scales it to 8 bits by `pixel_range`.

    Without a range, the full range of the file's type is used. Pillow applies that itself to colour images.
    """
    image = _open(content)
    if not (pixel_range or high_bit_depth.is_deep_grey(image)):
        return image
    if (values := high_bit_depth.stored_values(image, lambda: _open(content))) is None:
        return image
    picture = high_bit_depth.to_eight_bits(values, image, pixel_range or high_bit_depth.full_range(image))
    picture.getexif()[ExifTags.Base.Orientation] = image.getexif().get(ExifTags.Base.Orientation, 1)
    return picture
