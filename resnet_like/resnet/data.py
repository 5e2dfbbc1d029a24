"""The input of `resnet`: which images, and how they are preprocessed."""

import functools
from collections.abc import Sequence
from typing import Any

from estimator_harness import Data, IndexedSource, Settings, UsageError, tell, warn
from resnet_like.data import built_in
from resnet_like.data.catalog import DATASETS
from resnet_like.data.discovery import Dataset, check_labels, open_dataset
from resnet_like.data.geometry import parse_preprocessing_type
from resnet_like.data.images import LabelledImages
from resnet_like.resnet.data_files import find_files, is_built_in, splits_to_read
from resnet_like.resnet.flags import Input

_SYNTHETIC_CLASSES = 1000
_SYNTHETIC_BATCHES = {"train": 10, "validation": 2}


def open_data(settings: Settings) -> Data:
    options = Input.of(settings)
    dataset = _dataset(settings, options)
    if dataset.splits:
        counts = " and ".join(f"{len(images)} {split}" for split, images in dataset.splits.items())
        tell(f"Found {counts} images in {dataset.classes} classes.")
    sources = {
        split: IndexedSource(len(images), functools.partial(_load, images, options, split), images.describe)
        for split, images in dataset.splits.items()
    }
    return Data(
        train=sources.get("train"),
        validation=sources.get("validation"),
        batch_size=settings.batch_size,
        facts={
            "num_classes": dataset.classes,
            "train_examples": len(dataset.splits.get("train", ())),
            "validation_images": dataset.splits.get("validation"),
        },
        fingerprints={split: images.fingerprint for split, images in dataset.splits.items()},
    )


def _dataset(settings: Settings, options: Input) -> Dataset:
    if files := find_files(settings):
        return open_dataset(files, dataset_name=options.dataset_name, num_classes=options.num_classes)
    known = DATASETS.get(options.dataset_name or "")
    classes = options.num_classes or (known.classes if known else None)
    if is_built_in(settings):
        if settings.was_given("data_dir"):
            warn(f"--data_dir has no effect: the data is {'synthetic' if options.use_synthetic_data else 'built in'}.")
        return _built_in(options, splits_to_read(settings), classes or _SYNTHETIC_CLASSES, settings.batch_size)
    if not classes:
        raise UsageError("--export_only needs the number of classes. Add --num_classes, or the run's --data_dir.")
    return Dataset({}, classes)


def _built_in(options: Input, splits: Sequence[str], classes: int, batch_size: int) -> Dataset:
    if not options.use_synthetic_data:
        digits = {split: built_in.digits(split) for split in splits}
        check_labels(digits["validation"], classes)
        return Dataset(digits, classes)
    counts = {split: batches * batch_size for split, batches in _SYNTHETIC_BATCHES.items()}
    if options.dataset_name:
        counts["train"] = DATASETS[options.dataset_name].train  # So that epochs and schedules keep their length.
    side = parse_preprocessing_type(options.preprocessing_type).eval_side
    return Dataset({split: built_in.noise(counts[split], classes, side) for split in splits}, classes)


def _load(images: LabelledImages, options: Input, split: str, index: Any, key: Any) -> tuple[Any, Any]:
    import tensorflow as tf

    from resnet_like.data import preprocessing

    encoded, label = tf.numpy_function(
        lambda i: (images.encoded(int(i)), images.labels[i]), [index], (tf.string, tf.int64), stateful=False
    )
    encoded, label = tf.ensure_shape(encoded, []), tf.ensure_shape(label, [])
    geometry = parse_preprocessing_type(options.preprocessing_type)
    if split == "validation":
        return preprocessing.for_evaluation(encoded, geometry, options.dct_method), label
    crop = options.training_random_crop
    return preprocessing.for_training(encoded, key, geometry, options.dct_method, random_crop=crop), label
