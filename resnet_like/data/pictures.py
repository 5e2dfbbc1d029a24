"""Reads an image file as the picture that a viewer shows."""

import io
import re
import warnings

import numpy as np
import simplejpeg
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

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

# Damaged EXIF blocks and very large photographs are ordinary, and the pixels are checked anyway.
warnings.filterwarnings("ignore", module=r"PIL\.")


class Unreadable(Exception):
    """The message says why."""


def inspect(content: bytes, *, obey_orientation: bool) -> bool:
    """Decodes the image to prove that it is whole, and tells whether TensorFlow reads it right as it is."""
    try:
        with _open(content) as image:
            is_plain = image.format in _JPEG_FORMATS and image.mode in ("RGB", "L")
            if obey_orientation and image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
                is_plain = False
            if is_plain and _is_flawless_jpeg(content):
                return True
            _as_seen(image, obey_orientation)
            return False
    except UnidentifiedImageError:
        raise Unreadable("it is not an image" if content else "it is empty") from None
    except Exception as error:  # Pillow's decoders raise all kinds.
        raise Unreadable(str(error).rstrip(".")) from None


def _is_flawless_jpeg(content: bytes) -> bool:
    """Pillow hides libjpeg's warnings, and TensorFlow would print them, or fail, in the middle of training."""
    try:
        simplejpeg.decode_jpeg(content, min_height=1, min_width=1, strict=True)  # At 1/8 size, which reads it all.
    except ValueError as error:
        if _PIXELS_LOST.search(str(error)):
            raise
        return False
    return True


def to_png(content: bytes, *, obey_orientation: bool = True) -> bytes:
    with _open(content) as image:
        return _encode(_as_seen(image, obey_orientation), "PNG", compress_level=0)


def to_jpeg(content: bytes) -> bytes:
    with _open(content) as image:
        return _encode(_as_seen(image), "JPEG", quality=100, subsampling="4:4:4")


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
    if picture.mode.startswith("I") or picture.mode == "F":
        picture = _to_eight_bits(picture)
    if not picture.has_transparency_data:
        return picture.convert("RGB")
    return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA")).convert("RGB")


def _to_eight_bits(grey: Image.Image) -> Image.Image:
    # Pillow's own conversion clips at 255, which turns most 16-bit pictures white.
    values = np.asarray(grey)
    white = 1.0 if grey.mode == "F" else 65535.0
    levels = np.rint(np.clip(np.nan_to_num(values / white), 0, 1) * 255).astype(np.uint8)
    if "transparency" in grey.info:
        levels[values == grey.info["transparency"]] = 255
    return Image.fromarray(levels)
