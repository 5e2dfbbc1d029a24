"""Plain `tf.data` pipelines: shuffle buffers, stateful random ops and the autotuner."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow as tf

from benchmarks.baselines.patches import patches
from benchmarks.baselines.recipes import Classifier, Segmenter

AUTOTUNE = tf.data.AUTOTUNE
_FEATURES = {
    "image/encoded": tf.io.FixedLenFeature([], tf.string),
    "image/class/label": tf.io.FixedLenFeature([], tf.int64),
}


def images(data: Path, split: str, recipe: Classifier) -> tf.data.Dataset:
    """Returns batches from class folders or TFRecord shards.

    Only the training split is shuffled, augmented and repeated.
    """
    training = split == "train"
    read: Callable[..., Any]
    if (data / split).is_dir():
        files = sorted((data / split).glob("*/*"))
        classes = sorted({path.parent.name for path in files})
        labels = [classes.index(path.parent.name) for path in files]
        records, read = tf.data.Dataset.from_tensor_slices(([str(path) for path in files], labels)), _read_file
    else:
        shards = tf.data.Dataset.list_files(str(data / f"{split}-*"), shuffle=training)
        records, read = shards.interleave(tf.data.TFRecordDataset, num_parallel_calls=AUTOTUNE), _parse

    def example(*record: Any) -> Any:
        encoded, label = read(*record)
        if not training:
            image = tf.image.resize(tf.image.central_crop(tf.io.decode_jpeg(encoded, 3), 0.875), [recipe.side] * 2)
        else:
            image = tf.image.random_flip_left_right((_shifted if recipe.is_small else _boxed)(encoded, recipe.side))
        image = tf.cast(image, tf.float32) - recipe.mean
        return image / recipe.deviation if recipe.is_small else image, label

    records = records.shuffle(1000).repeat() if training else records
    return records.map(example, AUTOTUNE).batch(recipe.batch, drop_remainder=training).prefetch(AUTOTUNE)


def volumes(data: Path, recipe: Segmenter) -> tf.data.Dataset:
    specs = (tf.TensorSpec(recipe.patch, tf.float32), tf.TensorSpec(recipe.patch, tf.int64))
    drawn = tf.data.Dataset.from_generator(lambda: patches(data, recipe), output_signature=specs)
    with_channel = drawn.map(lambda image, labels: (image[..., None], labels))
    return with_channel.batch(recipe.batch, drop_remainder=True).prefetch(AUTOTUNE)


def _read_file(path: Any, label: Any) -> Any:
    return tf.io.read_file(path), label


def _parse(record: Any) -> Any:
    features = tf.io.parse_single_example(record, _FEATURES)
    return features["image/encoded"], features["image/class/label"]


def _shifted(encoded: Any, side: int) -> Any:
    padded = tf.image.resize_with_crop_or_pad(tf.io.decode_jpeg(encoded, 3), side + 8, side + 8)
    return tf.image.random_crop(padded, [side, side, 3])


def _boxed(encoded: Any, side: int) -> Any:
    begin, size, _ = tf.image.sample_distorted_bounding_box(
        tf.image.extract_jpeg_shape(encoded),
        tf.zeros([1, 0, 4]),
        min_object_covered=0.1,
        aspect_ratio_range=(0.75, 1.33),
        area_range=(0.05, 1.0),
        use_image_if_no_bounding_boxes=True,
    )
    box = tf.io.decode_and_crop_jpeg(encoded, tf.concat([begin[:2], size[:2]], axis=0), channels=3)
    return tf.compat.v1.image.resize(box, [side, side])
