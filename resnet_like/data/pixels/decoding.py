"""Reads an image file as the picture that a viewer shows."""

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

EXTENSIONS = frozenset(
    (
        ".avif",
        ".bmp",
        ".gif",
        ".jfif",
        ".jpe",
        ".jpeg",
        ".jpg",
        ".pbm",
        ".pgm",
        ".png",
        ".ppm",
        ".tif",
        ".tiff",
        ".webp",
    )
)
# By content, as extensions often lie. The list keeps Pillow from formats that start other programs, such as EPS.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF")
_JPEG_FORMATS = ("JPEG", "MPO")  # Phones write MPO: a JPEG with further pictures behind it.
_PIXELS_LOST = re.compile("premature end|bad Huffman code|bad arithmetic code|instead of RST", re.IGNORECASE)
_START_OF_SCAN = b"\xff\xda"
_FAINT_LEVELS = 20

# Damaged EXIF blocks and very large photographs are ordinary, and the pixels are checked anyway.
warnings.filterwarnings("ignore", module=r"PIL\.")


class Unreadable(Exception):
    """The message says why."""


class Findings(NamedTuple):
    is_plain: bool
    """TensorFlow reads the file right as it is."""
    picture: int
    """A digest of what the file shows. Its metadata and the kind of lossless compression do not count."""
    extent: Extent | None = None
    """Only an image of more than 8 bits has one."""


def inspect(content: bytes, *, obey_orientation: bool) -> Findings:
    """Decodes the image to prove that it is whole."""
    try:
        with _open(content) as image:
            if (values := high_bit_depth.stored_values(image, lambda: _open(content))) is not None:
                return Findings(
                    False, digest_of(values.astype("<f8").tobytes()), high_bit_depth.extent_of(values, image)
                )
            is_plain = image.format in _JPEG_FORMATS and image.mode in ("RGB", "L")
            if is_plain and (preview := _preview_of_flawless_jpeg(content)):
                picture = digest_of(preview + content[content.rfind(_START_OF_SCAN) :])
                is_turned = obey_orientation and image.getexif().get(ExifTags.Base.Orientation, 1) != 1
                if is_turned:
                    _as_seen(image)
                return Findings(not is_turned, picture)
            seen = _as_seen(image, obey_orientation)
            return Findings(False, digest_of(repr(seen.size).encode() + seen.tobytes()))
    except UnidentifiedImageError:
        raise Unreadable("it is not an image" if content else "it is empty") from None
    except Exception as error:  # Pillow's decoders raise all kinds.
        raise Unreadable(str(error).rstrip(".")) from None


def _preview_of_flawless_jpeg(content: bytes) -> bytes | None:
    """Returns the pixels at 1/8 of the size, which takes reading the whole file, or None if libjpeg has a warning.

    Pillow hides those warnings, and TensorFlow would print them, or fail, in the middle of training.
    """
    try:
        return bytes(simplejpeg.decode_jpeg(content, min_height=1, min_width=1, strict=True).tobytes())
    except ValueError as error:
        if _PIXELS_LOST.search(str(error)):
            raise
        return None


def is_faint_grey(jpeg: bytes) -> bool:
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
    """The first frame, upright, in 8-bit RGB, with white behind what is transparent."""
    picture = ImageOps.exif_transpose(image) if obey_orientation else image
    if not picture.has_transparency_data:
        return picture.convert("RGB")
    return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA")).convert("RGB")


def _in_eight_bits(content: bytes, pixel_range: PixelRange | None) -> Image.Image:
    """Opens the image. Without a range it is scaled by its type's full one, which Pillow does itself for colours."""
    image = _open(content)
    if not (pixel_range or high_bit_depth.is_deep_grey(image)):
        return image
    if (values := high_bit_depth.stored_values(image, lambda: _open(content))) is None:
        return image
    picture = high_bit_depth.to_eight_bits(values, image, pixel_range or high_bit_depth.full_range(image))
    picture.getexif()[ExifTags.Base.Orientation] = image.getexif().get(ExifTags.Base.Orientation, 1)
    return picture
