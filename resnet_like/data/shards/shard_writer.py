"""Writes image folders as TFRecord shards that these workloads and the original trainers can read."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from estimator_harness import AnyPath, UsageError, staged_files, tell, warn
from resnet_like.data import layout
from resnet_like.data.class_names import CLASSES_FILE, UNUSED
from resnet_like.data.folders import folder_reader
from resnet_like.data.folders.hold_out import hold_out
from resnet_like.data.images import LabelledImages
from resnet_like.data.overlap import check_overlap
from resnet_like.data.pixels.high_bit_depth import PixelRange
from resnet_like.data.pixels.pixel_ranges import RANGE_FILE, check_scaling, find_scaling, range_file_text
from resnet_like.data.record import NO_RECORD
from resnet_like.data.shards import records
from resnet_like.data.shards.conversion_flags import Conversion


def convert(options: Conversion) -> None:
    """Checks the image folders, and writes their shards, `classes.txt` and any pixel range to the output folder."""
    source, target = Path(options.input_dir).expanduser(), Path(options.output_dir).expanduser()
    folders = layout.find_folders(source)
    if (train_folder := folders.get("train")) is None:
        raise UsageError(f"--input_dir={source} has no folder train/. Put the images in {source}/train/<class>/.")
    _check_is_free(target)
    classes = folder_reader.class_names(train_folder)
    files = {CLASSES_FILE: _classes_file(classes, options.first_label, train_folder)}
    splits = {
        split: folder_reader.read_split(folder, classes, options.first_label, as_jpeg=True)
        for split, folder in sorted(folders.items())
    }
    if train_folder == source:
        names, fraction = [UNUSED] * options.first_label + classes, options.validation_fraction
        splits = dict(hold_out(splits["train"], source, names, fraction, NO_RECORD, layout.SPLIT_FOLDERS).splits)
    scaling = PixelRange(*options.pixel_range) if options.pixel_range else find_scaling(splits["train"])
    check_scaling(scaling, splits.values())
    if isinstance(scaling, PixelRange):
        files[RANGE_FILE] = range_file_text(scaling).encode()
    if "validation" in splits:
        check_overlap(splits["validation"], splits["train"].pictures, is_allowed=options.allow_validation_overlap)
    else:
        warn(f"{source} has no validation folder. Training needs validation shards too.")

    try:
        # The files are staged, so that an interrupted conversion does not look like a smaller data set.
        with staged_files() as stage:
            for name, content in files.items():
                stage(target / name).write_bytes(content)
            for split, images in splits.items():
                count = math.ceil(len(images) / options.images_per_shard)
                paths = [stage(target / f"{split}-{number:05}-of-{count:05}") for number in range(count)]
                _write_split(images.scaled_by(scaling), paths)
                tell(f"Wrote {len(images)} {split} images in {count} shard(s).")
    except OSError as error:
        raise UsageError(f"--output_dir={target} cannot be written: {error}. Name another folder.") from None
    tell(f"Train on them with --data_dir={target}")


def _classes_file(classes: Sequence[str], first_label: int, folder: AnyPath) -> bytes:
    """Returns the content of `classes.txt`."""
    lines = [UNUSED] * first_label + [" ".join(name.splitlines()) for name in classes]
    try:
        return "".join(f"{line}\n" for line in lines).encode()
    except UnicodeEncodeError as error:
        name = lines[error.object[: error.start].count("\n")]
        raise UsageError(f"The name of the class {name!a} in {folder} is not valid UTF-8. Rename it.") from None


def _check_is_free(target: Path) -> None:
    taken = [
        path
        for pattern in ("train-*", "validation-*", CLASSES_FILE, RANGE_FILE)
        for path in layout.find_shards(target, pattern)
    ]
    if taken:
        raise UsageError(f"--output_dir={target} already holds {taken[0].name}. Name a new folder.")


def _write_split(images: LabelledImages, paths: Sequence[AnyPath]) -> None:
    """Writes the images of one split, divided evenly among the shards at `paths`."""
    import tensorflow as tf

    # Shuffle the images, for readers that only shuffle through a small buffer.
    order = np.random.RandomState(0).permutation(len(images))
    try:
        for path, indices in zip(paths, np.array_split(order, len(paths)), strict=True):
            with tf.io.TFRecordWriter(str(path)) as writer:
                for index in indices:
                    example = tf.train.Example()
                    features = example.features.feature
                    features[records.IMAGE_KEY].bytes_list.value.append(images.encoded(index))
                    features[records.LABEL_KEY].int64_list.value.append(images.labels[index])
                    features["image/format"].bytes_list.value.append(b"JPEG")
                    features[records.FILE_NAME_KEY].bytes_list.value.append(
                        os.fsencode(Path(images.describe(index)).name)
                    )
                    writer.write(example.SerializeToString(deterministic=True))
    except tf.errors.OpError as error:
        raise OSError(error.message) from None
