"""Opens the splits of a data folder, and finds the number of classes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from estimator_harness import AnyPath, UsageError, warn
from resnet_like.data import folders, shards
from resnet_like.data.catalog import DATASETS
from resnet_like.data.class_names import UNUSED, names_beside_shards
from resnet_like.data.images import LabelledImages
from resnet_like.data.layout import Layout

_MOST_INFERRED_CLASSES = 1_000_000


@dataclass(frozen=True)
class Dataset:
    splits: Mapping[str, LabelledImages]
    classes: int
    names: Sequence[str] = ()
    """By label, as far as the data tells them."""
    is_labelled: bool = True


def open_dataset(
    layout: Layout,
    *,
    dataset_name: str | None,
    num_classes: int | None,
    for_retrieval: bool = False,
    trained_names: Sequence[str] = (),
) -> Dataset:
    """Reads and checks the layout's splits. Retrieval's validation images have classes of their own, or none.

    `trained_names` are a checkpoint's classes. In evaluating it, they give the folders their labels.
    """
    apart = {"validation"} if for_retrieval else set()
    only_evaluates = "train" not in layout.splits and not for_retrieval
    if layout.uses_shards:
        found = {s: shards.read_split(layout.shards[s], may_lack_labels=s in apart) for s in layout.splits}
        names = names_beside_shards(layout.data_dir)
        dataset = Dataset(found, num_classes or _classes_of_shards(layout, names, dataset_name), names)
    elif trained_names and only_evaluates and _has_trained_classes(layout.folders["validation"], trained_names):
        images = folders.read_split(layout.folders["validation"], trained_names)
        dataset = Dataset({"validation": images}, num_classes or len(trained_names), trained_names)
    else:
        dataset = _open_folders(layout, apart, dataset_name, num_classes)
    for split, images in dataset.splits.items():
        if split not in apart:
            check_labels(images, dataset.classes)
        _compare_count(split, len(images), dataset_name)
    return dataset


def _has_trained_classes(folder: AnyPath, trained_names: Sequence[str]) -> bool:
    """False if it calls them all something else."""
    present = folders.class_names(folder)
    unknown = sorted(set(present) - set(trained_names))
    if len(unknown) == len(present):
        warn(f"No folder in {folder} is named like a class of the checkpoint, so their sorted order gives the labels.")
    elif unknown:
        raise UsageError(
            f"{folder / unknown[0]} is not a class that the checkpoint was trained on. Rename or remove it."
        )
    return not unknown


def _open_folders(layout: Layout, apart: Collection[str], dataset_name: str | None, num_classes: int | None) -> Dataset:
    present = layout.folders
    names = folders.class_names(present.get("train") or present["validation"])
    first_label = _first_label(len(names), dataset_name)
    counted = first_label + len(names)
    if "train" not in present and not apart and num_classes not in (None, counted):
        raise UsageError(
            f"{present['validation']} has {len(names)} class folders for --num_classes={num_classes}, so their labels "
            "are unknown. Put the run's train/ beside it; its class folders may be empty."
        )
    if not apart and (num_classes or 0) > counted:
        fix = " For ImageNet's numbering, add --dataset_name=imagenet." if num_classes == counted + 1 == 1001 else ""
        warn(f"The network has {num_classes} classes, and the folders get the labels {first_label}-{counted - 1}.{fix}")
    found = {
        split: folders.read_split(
            present[split], folders.class_names(present[split]) if split in apart else names, first_label
        )
        for split in layout.splits
    }
    return Dataset(found, num_classes or counted, [*[UNUSED] * first_label, *names])


def check_labels(images: LabelledImages, classes: int, first: int = 0) -> None:
    wrong = np.flatnonzero((images.labels < first) | (images.labels >= first + classes))
    if wrong.size:
        label, needed = images.labels[wrong[0]], images.labels.max() + 1 - first
        fix = f"Correct it, or set --num_classes={needed}." if label >= first else "Correct it."
        raise UsageError(
            f"{images.describe(int(wrong[0]))} has the label {label}, outside {first} to {first + classes - 1} "
            f"({wrong.size} such in this split). {fix}"
        )


def highest_label(layout: Layout) -> int:
    """In the training shards if there are any, so that evaluation counts as training did."""
    labels = shards.read_split(layout.shards["train"] or layout.shards["validation"], may_lack_labels=True).labels
    return int(labels[labels < _MOST_INFERRED_CLASSES].max(initial=0))


def _classes_of_shards(layout: Layout, names: Sequence[str], dataset_name: str | None) -> int:
    """Labels cannot show that the last classes are absent, so a data set's name or a list of classes comes first."""
    return DATASETS[dataset_name].classes if dataset_name else len(names) or highest_label(layout) + 1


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
