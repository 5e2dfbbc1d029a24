"""Compares the augmentation operations with Pillow's, and tests how often each is chosen."""

import collections

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageEnhance, ImageOps
from support.reference_arrays import figures

from resnet_like.augment.augmenters import auto_augment, rand_augment, sub_policies
from resnet_like.augment.operations import OPERATIONS, Operations
from resnet_like.keys import Keys

USUAL = Operations(cutout=10, translate=10)
LEGACY = Operations(cutout=10, translate=10, legacy_colours=True, legacy_fill=True)
GREY = (128, 128, 128)


def keys(number):
    return Keys(tf.stack([tf.constant(7, tf.int64), tf.cast(number, tf.int64)]))


@tf.function(autograph=False)
def _applied(operations, image, number, level, key):
    return operations.apply(image, number, level, keys(key))


def applied(name, image, level, key=0, operations=USUAL):
    arguments = (np.uint8(image), np.int32(OPERATIONS.index(name)), np.float64(level), np.int64(key))
    return _applied(operations, *map(tf.constant, arguments)).numpy().astype(int)


def picture(seed=0):
    """Returns an image in which each channel has a different range."""
    return np.uint8(np.random.RandomState(seed).beta(2, 3, (40, 48, 3)) * [255, 180, 90] + [0, 30, 100])


def enhancer(kind):
    return lambda image, m: kind(image).enhance(0.1 + 1.8 * m)


PILLOW = {
    # Each has its tolerance at level 10. The original trainers truncate where Pillow rounds.
    "AutoContrast": (lambda image, m: ImageOps.autocontrast(image), 1),
    "Equalize": (lambda image, m: ImageOps.equalize(image), 0),
    "Invert": (lambda image, m: ImageOps.invert(image), 0),
    "Posterize": (lambda image, m: ImageOps.posterize(image, max(1, int(4 * m))), 0),
    "Solarize": (lambda image, m: ImageOps.solarize(image, int(256 * m)), 0),
    "SolarizeAdd": (lambda image, m: image.point(lambda v: min(255, v + int(110 * m)) if v < 128 else v), 0),
    "Color": (enhancer(ImageEnhance.Color), 2),
    "Contrast": (enhancer(ImageEnhance.Contrast), 1),
    "Brightness": (enhancer(ImageEnhance.Brightness), 1),
    "Sharpness": (enhancer(ImageEnhance.Sharpness), 2),
}


@pytest.mark.parametrize("name", PILLOW)
def test_colour_operations_are_pillow_s(name):
    reference, slack = PILLOW[name]
    for level in (0, 3, 7, 10, 15):
        for pixels in (picture(level), np.full((40, 48, 3), 100, np.uint8)):
            expected = np.asarray(reference(Image.fromarray(pixels), level / 10))
            assert np.abs(applied(name, pixels, level) - expected).max() <= slack


def affine(image, a, b, c, d, e, f):
    """Pillow measures from a pixel's corner, and TensorFlow from its centre."""
    matrix = (a, b, c + (1 - a - b) / 2, d, e, f + (1 - d - e) / 2)
    return image.transform(image.size, Image.Transform.AFFINE, matrix, fillcolor=GREY)


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("Rotate", lambda image, m: image.rotate(30 * m, fillcolor=GREY)),
        ("ShearX", lambda image, m: affine(image, 1, 0.3 * m, 0, 0, 1, 0)),
        ("ShearY", lambda image, m: affine(image, 1, 0, 0, 0.3 * m, 1, 0)),
        ("TranslateX", lambda image, m: affine(image, 1, 0, 10 * m, 0, 1, 0)),
        ("TranslateY", lambda image, m: affine(image, 1, 0, 0, 0, 1, 10 * m)),
    ],
)
def test_geometric_operations_are_pillow_s_with_either_sign(name, reference):
    both = [np.asarray(reference(Image.fromarray(picture()), m)) for m in (-0.7, 0.7)]
    agreement = np.array([[(applied(name, picture(), 7, key) == each).mean() for each in both] for key in range(40)])
    assert agreement.max(axis=1).min() > 0.995
    assert 10 < agreement.argmax(axis=1).sum() < 30


def test_cutout_is_a_square_anywhere_cut_off_at_the_border():
    masks = np.array([applied("Cutout", np.zeros((40, 48, 3)), 5, key)[..., 0] == 128 for key in range(300)])
    heights, widths = masks.any(axis=2).sum(axis=1), masks.any(axis=1).sum(axis=1)
    assert (masks.sum(axis=(1, 2)) == heights * widths).all()
    assert (heights.min(), heights.max(), widths.min(), widths.max()) == (5, 10, 5, 10)
    assert masks.any(axis=0).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "side", "value", "level", "right", "legacy"),
    [
        ("Contrast", 224, 100, 0, 100, 186),
        ("Contrast", 224, 0, 0, 0, 176),
        ("Contrast", 32, 100, 0, 100, 13),
        ("Solarize", 32, 50, 10, 50, 205),
        ("Solarize", 32, 200, 15, 200, 55),
    ],
)
def test_the_originals_colour_faults_need_legacy_quirks(name, side, value, level, right, legacy):
    flat = np.full((side, side, 3), value)
    assert [applied(name, flat, level, operations=each).mean() for each in (USUAL, LEGACY)] == [right, legacy]


@pytest.mark.slow
def test_a_shift_uncovers_grey_and_under_legacy_quirks_a_mirror_image():
    ramp = np.tile(np.arange(0, 80, 10)[:, None], (8, 1, 3))
    usual, legacy = (
        {tuple(applied("TranslateX", ramp, 3, key, each)[0, :, 0]) for key in range(8)} for each in (USUAL, LEGACY)
    )
    assert (30, 40, 50, 60, 70, 128, 128, 128) in usual
    assert (30, 40, 50, 60, 70, 70, 60, 50) in legacy


def test_the_policies_are_the_published_ones():
    published = figures("resnet/autoaugment_policies")
    published["simple"] = [published["v0"][row - 1] for row in (2, 4, 5, 6, 7, 9, 12, 13, 14, 20, 21, 23, 24)]
    for name, rows in published.items():
        assert [list(map(list, row)) for row in sub_policies(name)] == rows


class Noting:
    """Replaces `Operations`, and writes each choice into the image."""

    def apply(self, image, number, level, keys):
        return tf.concat([image, tf.cast(tf.stack([number, tf.cast(level, tf.int32)]), tf.uint8)], axis=0)


def choices(augment, count):
    numbers = tf.data.Dataset.range(count)
    load = tf.autograph.experimental.do_not_convert(lambda n: augment(tf.zeros([0]), keys(n)))
    return numbers.map(load).batch(count).get_single_element().numpy().astype(int).reshape(count, -1, 2)


@pytest.mark.slow
def test_autoaugment_draws_a_row_and_each_step_by_its_chance():
    drawn = choices(lambda *a: auto_augment(*a, policy="v0", operations=Noting()), 20000)
    for place in (0, 1):
        expected = collections.Counter()
        for name, chance, level in (row[place] for row in sub_policies("v0")):
            expected[OPERATIONS.index(name), level] += chance / 25
            expected[len(OPERATIONS), level] += (1 - chance) / 25
        found = collections.Counter(map(tuple, drawn[:, place]))
        assert {step: count / len(drawn) for step, count in found.items()} == pytest.approx(+expected, abs=0.008)


def test_randaugment_draws_each_layer_among_seventeen():
    drawn = choices(lambda *a: rand_augment(*a, layers=3, level=15, operations=Noting()), 6000)
    assert (drawn.shape[1], set(drawn[..., 1].ravel())) == (3, {15})
    assert np.bincount(drawn[..., 0].ravel()) / 18000 == pytest.approx([1 / 17] * 17, abs=0.007)
    assert (drawn[:, 0, 0] == drawn[:, 1, 0]).mean() == pytest.approx(1 / 17, abs=0.012)
