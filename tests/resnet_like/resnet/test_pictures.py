"""Each awkward kind of image file reaches the network as the picture that a viewer shows."""

import numpy as np
import pytest
import tensorflow as tf
from PIL import ExifTags, Image

from resnet_like.data.folders import folder_reader

WHITE, RED, BLUE = (255, 255, 255), (220, 30, 30), (30, 30, 220)


def halves(left, right, mode="RGB"):
    image = Image.new(mode, (48, 32), right)
    image.paste(Image.new(mode, (24, 32), left))
    return image


def sixteen_bits(left, right):
    return Image.fromarray(np.repeat(np.uint16([[left, right]] * 32), 24, axis=1))


def on_its_side():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return halves(RED, BLUE).transpose(Image.Transpose.ROTATE_90), {"exif": exif}


def palette():
    image = halves(0, 1, "P")
    image.putpalette([*RED, *BLUE])
    return image


CASES = {
    "plain.JPG": (halves(RED, BLUE), {}, RED, BLUE),
    "progressive.Jpeg": (halves(RED, BLUE), {"progressive": True}, RED, BLUE),
    "grey.jpg": (halves(50, 200, "L"), {}, 50, 200),
    "cmyk.jpg": (halves(RED, BLUE).convert("CMYK"), {}, RED, BLUE),
    "turned.jpg": (*on_its_side(), RED, BLUE),
    "turned.webp": (*on_its_side(), RED, BLUE),
    "png named.jpg": (halves(RED, BLUE), {"format": "PNG"}, RED, BLUE),
    "alpha.PNG": (halves((*RED, 255), (*BLUE, 0), "RGBA"), {}, RED, WHITE),
    "half alpha.png": (halves((0, 128), (100, 255), "LA"), {}, 127, 100),
    "palette.png": (palette(), {"transparency": 0}, WHITE, BLUE),
    "one bit.png": (halves(0, 1, "1"), {}, 0, 255),
    "one bit, black clear.png": (halves(0, 1, "1"), {"transparency": 0}, 255, 255),
    "deep.png": (sixteen_bits(50 * 257, 200 * 257), {}, 50, 200),
    "deep clear.png": (sixteen_bits(1000, 100 * 257), {"transparency": 1000}, 255, 100),
    "deep.tif": (sixteen_bits(50 * 257, 200 * 257), {}, 50, 200),
    "alpha.webp": (halves((*RED, 255), (*BLUE, 0), "RGBA"), {"lossless": True}, RED, WHITE),
    "palette.bmp": (palette(), {}, RED, BLUE),
    "animated.gif": (
        palette(),
        {"save_all": True, "append_images": [halves(BLUE, RED)], "transparency": 1},
        RED,
        WHITE,
    ),
}


@pytest.mark.parametrize("as_jpeg", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_picture(tmp_path, name, as_jpeg):
    image, options, left, right = CASES[name]
    (tmp_path / "class").mkdir()
    image.save(tmp_path / "class" / name, **options)
    encoded = folder_reader.read_split(tmp_path, ["class"], as_jpeg=as_jpeg).encoded(0)
    pixels = tf.io.decode_jpeg(encoded, channels=3).numpy().astype(int)
    assert pixels.shape == (32, 48, 3)
    assert np.abs(pixels[:, :12] - left).max() <= 6
    assert np.abs(pixels[:, -12:] - right).max() <= 6
    assert not as_jpeg or encoded.startswith(b"\xff\xd8")
