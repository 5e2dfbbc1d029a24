"""Opens the data of `resnet`: image folders, shards, built-in images, or the images to predict."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from estimator_harness import Data, Settings, UsageError, as_path, lazy, warn
from resnet_like.data import built_in
from resnet_like.data.catalog import DATASETS
from resnet_like.data.class_names import SHIFTED_NAMES
from resnet_like.data.dataset import Dataset, Request, check_labels
from resnet_like.data.discovery import open_dataset
from resnet_like.data.folders import folder_reader
from resnet_like.data.pixels.geometry import parse_preprocessing_type
from resnet_like.data.record import Record
from resnet_like.data.shards.records import LOGITS_KEY
from resnet_like.data.shards.shard_classes import names_by_stored_label
from resnet_like.data.shards.shard_reader import DISTRACTOR
from resnet_like.data.sources import as_data
from resnet_like.resnet.data_files import (
    find_files,
    find_training_shards,
    is_built_in,
    is_new,
    only_exports,
    splits_to_read,
)
from resnet_like.resnet.example_options import ExampleOptions
from resnet_like.resnet.flags import Input, geometry_of

_SYNTHETIC_CLASSES = 1000
_SYNTHETIC_BATCHES = {"train": 10, "validation": 2}
_LOADS = {"train": "training_example", "validation": "validation_example"}


def open_data(settings: Settings) -> Data:
    options = Input.of(settings)
    if settings.predict_dir:
        images = folder_reader.read_unlabelled(as_path(settings.predict_dir), "predict_dir")
        classes = _named_classes(options, "--predict_dir")
        dataset = Dataset({"validation": images}, classes, _trained_names(settings, classes), is_labelled=False)
    else:
        dataset = find_dataset(settings, for_retrieval=settings.zeroshot_eval)
    if settings.zeroshot_eval and dataset.is_labelled:
        _check_has_queries(dataset)
    evaluates_loss = dataset.is_labelled and not (settings.zeroshot_eval or only_exports(settings))
    kd_temp = _usable_temperature(settings, dataset, evaluates_loss)
    example_options = ExampleOptions(
        options, dataset.classes, kd_temp, settings.mixup_type == 1, settings.legacy_quirks, geometry_of(settings)
    )
    facts: dict[str, Any] = {"kd_temp": kd_temp}
    if settings.pool_type == "flatten":
        facts["flatten_order"] = settings.flatten_order or settings.data_format or "channels_last"
    return data_of(settings, dataset, example_options, evaluates_loss=evaluates_loss, **facts)


def data_of(
    settings: Settings, dataset: Dataset, options: ExampleOptions, *, evaluates_loss: bool = True, **facts: object
) -> Data:
    """Returns the `Data` of an opened data set. Validation needs teacher logits only if `evaluates_loss` is true."""
    by_split = {"train": options, "validation": options if evaluates_loss else replace(options, kd_temp=0)}
    loads = {s: functools.partial(lazy(f"resnet_like.resnet.examples:{_LOADS[s]}"), by_split[s]) for s in _LOADS}
    return as_data(settings, dataset, loads, facts=facts, batch_size=settings.batch_size)


def find_dataset(settings: Settings, *, for_retrieval: bool = False) -> Dataset:
    """Returns the data set in `--data_dir`, a built-in one, or an empty one for an export without data."""
    options = Input.of(settings)
    if files := find_files(settings):
        return open_dataset(
            files,
            dataset_name=options.dataset_name,
            num_classes=options.num_classes,
            for_retrieval=for_retrieval,
            first_label=settings.first_label,
            label_file=settings.label_file,
            validation_fraction=settings.validation_fraction,
            record=Record.of(settings),
        )
    if not is_built_in(settings):
        return Dataset({}, _named_classes(options, "--export_only"), is_labelled=False)
    if is_new(settings, "data_dir"):
        warn(f"--data_dir has no effect: the data is {'synthetic' if options.use_synthetic_data else 'built in'}.")
    classes = _named_classes(options, "") if options.num_classes or options.dataset_name else _SYNTHETIC_CLASSES
    return _built_in(options, splits_to_read(settings), classes, settings.batch_size)


def _trained_names(settings: Settings, classes: int) -> Sequence[str]:
    """Returns the class names that the run recorded, indexed by label.

    An old record lists them from label 0 even if the labels start at 1. The training shards are used to correct that.
    """
    record = Record.of(settings)
    if settings.label_file or not (record.is_old and 0 < len(record.names) < classes):
        return record.names
    if layout := find_training_shards(settings):
        names = names_by_stored_label(layout, Request(first_label=settings.first_label, record=record))
        if names[-len(record.names) :] == record.names:
            return names
    warn(SHIFTED_NAMES)
    return record.names


def _named_classes(options: Input, flag: str) -> int:
    if not (options.num_classes or options.dataset_name):
        raise UsageError(f"{flag} needs the number of classes. Add --num_classes.")
    return options.num_classes or DATASETS[options.dataset_name or ""].classes


def _check_has_queries(dataset: Dataset) -> None:
    if (dataset.splits["validation"].labels == DISTRACTOR).all():
        raise UsageError(f"--zeroshot_eval has no query, as every validation label is {DISTRACTOR}. Check --data_dir.")


def _usable_temperature(settings: Settings, dataset: Dataset, evaluates_loss: bool) -> float:
    """Returns the distillation temperature, after checking that the data has the teacher logits that a loss needs.

    If the logits are missing and an evaluation only inherited `--kd_temp` from the run, it returns 0.
    """
    for split, images in dataset.splits.items():
        sizes = np.broadcast_to(images.teacher_sizes, len(images))
        wrong = np.flatnonzero(sizes != dataset.classes)
        if not (settings.kd_temp and wrong.size and (split == "train" or evaluates_loss)):
            continue
        if "train" not in dataset.splits and not settings.was_given("kd_temp"):
            warn(f"The loss leaves distillation out, as the data has no {LOGITS_KEY} for each class.")
            return 0.0
        raise UsageError(
            f"--kd_temp={settings.kd_temp} needs shards with {dataset.classes} finite values of {LOGITS_KEY} in each "
            f"record, and {images.describe(int(wrong[0]))} has {sizes[wrong[0]]}. Add them, or use --kd_temp=0."
        )
    return float(settings.kd_temp)


def _built_in(options: Input, splits: Sequence[str], classes: int, batch_size: int) -> Dataset:
    if not options.use_synthetic_data:
        digits = {split: built_in.digits(split) for split in splits}
        check_labels(digits["validation"], classes)
        return Dataset(digits, classes, [str(digit) for digit in range(10)])
    counts = {split: batches * batch_size for split, batches in _SYNTHETIC_BATCHES.items()}
    if options.dataset_name:
        counts["train"] = DATASETS[options.dataset_name].train  # So that epochs and schedules keep their length.
    side = parse_preprocessing_type(options.preprocessing_type).eval_side
    return Dataset({split: built_in.noise(counts[split], classes, side) for split in splits}, classes)
