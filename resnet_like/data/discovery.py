"""Opens the splits of a data folder, and finds the number of classes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from estimator_harness import AnyPath, UsageError, warn
from resnet_like.data import folders, shards
from resnet_like.data.catalog import DATASETS
from resnet_like.data.images import LabelledImages
from resnet_like.data.layout import Layout

CLASSES_FILE = "classes.txt"
"""Beside shards: the name of label i on line i + 1."""

_MOST_INFERRED_CLASSES = 1_000_000


@dataclass(frozen=True)
class Dataset:
    splits: Mapping[str, LabelledImages]
    classes: int


def open_dataset(layout: Layout, *, dataset_name: str | None, num_classes: int | None) -> Dataset:
    """Reads and checks the layout's splits."""
    if layout.uses_shards:
        found = {split: shards.read_split(layout.shards[split]) for split in layout.splits}
        labelled = layout.shards["train"] or layout.shards["validation"]
        dataset = Dataset(found, num_classes or _classes_of_shards(layout.data_dir, labelled, dataset_name))
    else:
        dataset = _open_folders(layout.folders, layout.splits, dataset_name, num_classes)
    for split, images in dataset.splits.items():
        check_labels(images, dataset.classes)
        _compare_count(split, len(images), dataset_name)
    return dataset


def _open_folders(
    present: Mapping[str, AnyPath], splits: Collection[str], dataset_name: str | None, num_classes: int | None
) -> Dataset:
    names = folders.class_names(present.get("train") or present["validation"])
    first_label = _first_label(len(names), dataset_name)
    counted = first_label + len(names)
    if "train" not in present and num_classes not in (None, counted):
        raise UsageError(
            f"{present['validation']} has {len(names)} class folders for --num_classes={num_classes}, so their labels "
            "are unknown. Put the run's train/ beside it; its class folders may be empty."
        )
    found = {split: folders.read_split(present[split], names, first_label) for split in splits}
    return Dataset(found, num_classes or counted)


def check_labels(images: LabelledImages, classes: int) -> None:
    wrong = np.flatnonzero((images.labels < 0) | (images.labels >= classes))
    if wrong.size:
        label = images.labels[wrong[0]]
        fix = f"Correct it, or set --num_classes={images.labels.max() + 1}." if label >= 0 else "Correct it."
        raise UsageError(
            f"{images.describe(int(wrong[0]))} has the label {label}, outside 0 to {classes - 1} "
            f"({wrong.size} such in this split). {fix}"
        )


def _classes_of_shards(data_dir: AnyPath, paths: Sequence[AnyPath], dataset_name: str | None) -> int:
    """Labels cannot show that the last classes are absent, so a data set's name or a list of classes comes first."""
    if dataset_name:
        return DATASETS[dataset_name].classes
    if (data_dir / CLASSES_FILE).is_file():
        return len((data_dir / CLASSES_FILE).read_bytes().rstrip().splitlines())
    labels = shards.read_split(paths).labels
    return int(labels[labels < _MOST_INFERRED_CLASSES].max(initial=0)) + 1


def _first_label(folder_count: int, dataset_name: str | None) -> int:
    if not dataset_name:
        return 0
    known = DATASETS[dataset_name]
    if folder_count + known.first_label == known.classes:
        return known.first_label
    if folder_count != known.classes:
        warn(f"{dataset_name} has {known.classes} classes, but there are {folder_count} class folders. Using those.")
    return 0


def _compare_count(split: str, count: int, dataset_name: str | None) -> None:
    if dataset_name and count != (expected := getattr(DATASETS[dataset_name], split)):
        warn(f"{dataset_name} has {expected} {split} images, but --data_dir holds {count}. Using {count}.")
