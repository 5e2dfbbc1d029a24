import dataclasses
import io

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from resnet_like.data.pixels.geometry import parse_preprocessing_type
from resnet_like.data.pixels.preprocessing import for_evaluation, for_training
from resnet_like.metrics import classification_metrics, expected_calibration_error
from resnet_like.resnet.flags import Network, Optimization
from resnet_like.resnet.model import losses
from resnet_like.resnet.network.builder import resnet

v1 = tf.compat.v1


@pytest.mark.parametrize(
    ("size", "classes", "millions"),
    [
        ("8", 10, "0.08"),
        ("20", 10, "0.27"),
        ("32", 10, "0.47"),
        ("56", 10, "0.86"),
        ("110", 10, "1.7"),
        ("18", 1000, "11.689512"),
        ("34", 1000, "21.797672"),
        pytest.param("101", 1000, "44.549160", marks=pytest.mark.full_size),
        pytest.param("152", 1000, "60.192808", marks=pytest.mark.full_size),
        pytest.param("200", 1000, "64.673832", marks=pytest.mark.full_size),
    ],
)
def test_parameter_counts(size, classes, millions):
    with tf.Graph().as_default():
        logits = resnet(tf.zeros([2, 32, 32, 3]), Network(resnet_size=size), classes, training=False).logits
        count = sum(variable.shape.num_elements() for variable in v1.trainable_variables())
    assert logits.shape == [2, classes]
    assert round(count / 1e6, len(millions.partition(".")[2])) == float(millions)


def test_initial_values():
    with tf.Graph().as_default(), v1.Session() as session:
        resnet(tf.zeros([1, 32, 32, 3]), Network(resnet_size="8", zero_gamma=True), 10, training=True)
        session.run(v1.global_variables_initializer())
        values = session.run({v.op.name.removeprefix("resnet_model/"): v for v in v1.global_variables()})
    zeroed = [name for name, value in values.items() if name.endswith("gamma") and not value.any()]
    assert zeroed == [f"batch_normalization_{number}/gamma" for number in (2, 5, 8)]
    assert values["conv2d_8/kernel"].var() == pytest.approx(1 / (3 * 3 * 64), rel=0.05)
    assert (values["conv2d_1/kernel"] != values["conv2d_2/kernel"]).all()


def one_hot(labels, classes):
    return {"label": tf.one_hot(labels, classes)}


def test_label_smoothing():
    with tf.Graph().as_default(), v1.Session() as session:
        logits = tf.math.log([[0.7, 0.2, 0.1]])
        cross_entropy = session.run(losses(one_hot([0], 3), logits, Optimization(label_smoothing=0.3)))["cross_entropy"]
    assert cross_entropy == pytest.approx(-np.dot([0.8, 0.1, 0.1], np.log([0.7, 0.2, 0.1])))


def accumulated(build, *batches):
    with tf.Graph().as_default(), v1.Session() as session:
        inputs = tuple(v1.placeholder(np.asarray(part).dtype, (None, *np.shape(part)[1:])) for part in batches[0])
        metrics = build(*inputs)
        session.run(v1.local_variables_initializer())
        for batch in batches:
            session.run([update for _, update in metrics.values()], {inputs: batch})
        return session.run({name: value for name, (value, _) in metrics.items()})


def test_ece_accumulates_over_batches():
    batches = np.float32([[[0.95, 0.55, 0.3], [1, 1, 0]], [[0.95, 0.1, 1.0], [0, 1, 1]]])
    results = accumulated(lambda *pair: {"ece": expected_calibration_error(*pair)}, *map(tuple, batches))
    assert results["ece"] == pytest.approx(0.425)


def test_top_5_counts_ties_as_hits():
    logits = np.float32([[9, 8, 7, 6, 5, 5, 1]] * 4)
    results = accumulated(classification_metrics, (np.int64([0, 4, 5, 6]), logits))
    assert (results["accuracy"], results["accuracy_top_5"]) == (0.25, 0.75)


def ramp(side, file_format):
    """Red rises to the right and green downwards, so an output shows which box it came from."""
    steps = np.linspace(0, 255, side).astype(np.uint8)
    buffer = io.BytesIO()
    pixels = np.dstack([*np.meshgrid(steps, steps), np.zeros((side, side), np.uint8)])
    Image.fromarray(pixels).save(buffer, file_format, quality=100)
    return buffer.getvalue()


def augmented(encoded, name, keys, random_crop=True, **changes):
    geometry = dataclasses.replace(parse_preprocessing_type(name), **changes)
    load = tf.function(lambda key: for_training(encoded, key, geometry, "", random_crop=random_crop), autograph=False)
    return np.stack([load(tf.constant([7, key], tf.int64)) for key in keys])


@pytest.mark.parametrize("file_format", ["JPEG", "PNG"])
def test_training_boxes_and_mirroring_follow_the_key(file_format):
    images = augmented(ramp(128, file_format), "imagenet_064", [*range(200), 0])
    assert (images[0] == images[-1]).all()
    width, height = images[:, 32, -1, 0] - images[:, 32, 0, 0], images[:, -1, 32, 1] - images[:, 0, 32, 1]
    area, aspect = np.abs(width) * height / 255**2, np.abs(width) / height
    assert 0.08 < area.min() < 0.2
    assert area.max() > 0.8
    assert 0.7 < aspect.min() < 0.85
    assert 1.2 < aspect.max() < 1.42
    assert 0.35 < (width < 0).mean() < 0.65


def test_without_the_random_crop_the_whole_image_is_used():
    images = augmented(ramp(64, "PNG"), "imagenet_064", range(20), random_crop=False)
    assert len(np.unique(images, axis=0)) == 2
    assert np.ptp(images[..., :2], axis=(1, 2)) == pytest.approx(255)


@pytest.mark.parametrize(("name", "shift", "mirrors"), [("cifar", 4, (1, -1)), ("digits", 1, (1,))])
def test_small_images_are_shifted_and_only_photographs_mirrored(name, shift, mirrors):
    encoded = ramp(32, "PNG")
    plain = tf.function(lambda: for_evaluation(encoded, parse_preprocessing_type(name), ""), autograph=False)().numpy()
    padded, side = np.pad(plain, [(shift, shift), (shift, shift), (0, 0)]), len(plain)
    offsets = range(2 * shift + 1)
    allowed = {padded[y : y + side, x : x + side][:, ::m].tobytes() for y in offsets for x in offsets for m in mirrors}
    assert {image.tobytes() for image in augmented(encoded, name, range(1500))} == allowed


def test_reid_trains_on_the_whole_image_or_on_224_of_256():
    images = augmented(ramp(256, "PNG"), "reid", range(100))
    spans = images[:, 0, -1, 0] - images[:, 0, 0, 0]
    assert set(np.abs(spans).round()) == {223, 255}
    assert 0.3 < (np.abs(spans) < 230).mean() < 0.7
    assert 0.3 < (spans < 0).mean() < 0.7


def test_inception_jitters_luma_and_chroma_within_their_ranges():
    grey = io.BytesIO()
    Image.new("RGB", (16, 16), (128, 128, 128)).save(grey, "PNG")
    sizes = {"train_side": 8, "cb_range": 0.05, "cr_range": 0.2}
    shifts = augmented(grey.getvalue(), "inception_331", range(300), **sizes)[:, 0, 0] - 128 / 255
    draws = shifts @ np.linalg.inv([[1, 1, 1], [0, -0.344136, 1.772], [1.402, -0.714136, 0]])
    assert np.abs(draws).max(axis=0) == pytest.approx([32 / 255, 0.05, 0.2], rel=0.03)

    tinted = io.BytesIO()
    Image.new("RGB", (16, 16), (150, 100, 100)).save(tinted, "PNG")
    colours = augmented(tinted.getvalue(), "inception_331", range(300), train_side=8, fast_jitter=False)[:, 0, 0] * 255
    assert (colours[:, 0].min(), colours[:, 0].max()) == pytest.approx((118, 182), abs=2)
    chroma = colours[:, 0] - colours[:, 1]
    assert (chroma.min(), chroma.max()) == pytest.approx((25, 75), abs=1)
