"""Writes image folders as shards that we and the original trainers read."""

import math
import os
import tempfile
from pathlib import Path

import numpy as np

from estimator_harness import UsageError, tell, warn
from resnet_like.data import folders, layout, shards
from resnet_like.data.class_names import CLASSES_FILE, UNUSED
from resnet_like.data.images import LabelledImages
from resnet_like.data.prepare import Conversion


def convert(options: Conversion) -> None:
    source, target = Path(options.input_dir).expanduser(), Path(options.output_dir).expanduser()
    train_folder = layout.split_folder(source, "train")
    if train_folder is None:
        raise UsageError(f"--input_dir={source} has no folder train/. Put the images in {source}/train/<class>/.")
    _check_is_free(target)
    classes = folders.class_names(train_folder)
    splits = {
        split: folders.read_split(folder, classes, options.first_label, as_jpeg=True)
        for split in layout.SPLIT_FOLDERS
        if (folder := layout.split_folder(source, split))
    }
    if "validation" not in splits:
        warn(f"{source} has no validation/ or val/. Training needs validation shards too.")

    try:
        target.mkdir(parents=True, exist_ok=True)
        # Staged, so that an interrupted conversion does not look like a smaller data set.
        with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=target) as staging:
            for split, images in splits.items():
                count = _write_split(images, Path(staging), split, options.images_per_shard)
                tell(f"Wrote {len(images)} {split} images in {count} shard(s).")
            names = [UNUSED] * options.first_label + [" ".join(name.splitlines()) for name in classes]
            (Path(staging) / CLASSES_FILE).write_bytes(os.fsencode("\n".join(names) + "\n"))
            for path in sorted(Path(staging).iterdir()):
                path.replace(target / path.name)
    except OSError as error:
        raise UsageError(f"--output_dir={target} cannot be written: {error}. Name another folder.") from None
    tell(f"Train on them with --data_dir={target}")


def _check_is_free(target: Path) -> None:
    taken = [
        path for pattern in ("train-*", "validation-*", CLASSES_FILE) for path in layout.find_shards(target, pattern)
    ]
    if taken:
        raise UsageError(f"--output_dir={target} already holds {taken[0].name}. Name a new folder.")


def _write_split(images: LabelledImages, folder: Path, split: str, images_per_shard: int) -> int:
    import tensorflow as tf

    # Mixed, for readers that shuffle through a small buffer.
    order = np.random.RandomState(0).permutation(len(images))
    count = math.ceil(len(images) / images_per_shard)
    try:
        for number, indices in enumerate(np.array_split(order, count)):
            with tf.io.TFRecordWriter(str(folder / f"{split}-{number:05}-of-{count:05}")) as writer:
                for index in indices:
                    example = tf.train.Example()
                    features = example.features.feature
                    features[shards.IMAGE_KEY].bytes_list.value.append(images.encoded(index))
                    features[shards.LABEL_KEY].int64_list.value.append(images.labels[index])
                    features["image/format"].bytes_list.value.append(b"JPEG")
                    features["image/filename"].bytes_list.value.append(os.fsencode(Path(images.describe(index)).name))
                    writer.write(example.SerializeToString(deterministic=True))
    except tf.errors.OpError as error:
        raise OSError(error.message) from None
    return count
