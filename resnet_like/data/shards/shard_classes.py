"""Opens the shards of a data folder, and finds which class each of their labels stands for."""

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from estimator_harness import UsageError, warn
from resnet_like.data.catalog import DATASETS
from resnet_like.data.class_names import (
    CLASSES_FILE,
    UNUSED,
    canonical,
    has_background,
    label_of_first_line,
    read_names,
    were_misread,
)
from resnet_like.data.dataset import Dataset, Request, check_labels
from resnet_like.data.images import LabelledImages
from resnet_like.data.layout import Layout
from resnet_like.data.record import LabelRange, Record
from resnet_like.data.shards import shard_reader

_MOST_INFERRED_CLASSES = 1_000_000


def open_as_stored(layout: Layout, request: Request) -> Dataset:
    """Opens shards with their labels unchanged, for `resnet`. If labels start at 1, class 0 is unused."""
    with_own_classes = {"validation"} if request.for_retrieval else set()
    found = {s: shard_reader.read_split(layout.shards[s], may_lack_labels=s in with_own_classes) for s in layout.splits}
    names = names_by_stored_label(layout, request) if layout.shards["train"] or not with_own_classes else []
    known = DATASETS[request.dataset_name].classes if request.dataset_name else None
    # Labels cannot show that the last classes are absent, so a data set's name or a list of classes comes first.
    classes = request.num_classes or known or len(names) or _labels_found(layout, request).highest + 1
    if not with_own_classes and _needs_relabelling(found, names, classes, request.record):
        return _relabelled_as_trained(found["validation"], names, classes, layout, request.record)
    for split in found.keys() - with_own_classes:
        check_labels(found[split], classes)
    return Dataset(found, classes, names or request.record.names, layout=layout, label_offset=0)


def open_from_zero(layout: Layout, request: Request, usual_classes: int | None) -> Dataset:
    """Opens shards for `efficientnet`, and subtracts 1 from labels that start at 1.

    The labels of shards without a `classes.txt` are assumed to start at 1.
    """
    found, record = {split: shard_reader.read_split(layout.shards[split]) for split in layout.splits}, request.record
    if names := names_by_stored_label(layout, request, may_guess=bool(layout.shards["train"])):
        is_trained_class = names[:1] == record.names[:1] or (request.num_classes == len(names) and not record.names)
        is_spare = has_background(names) and not is_trained_class and _labels_found(layout, request).lowest > 0
        offset = int(names[0] == UNUSED or is_spare)
    else:
        offset = next(each for each in (request.first_label, record.label_offset, 1) if each is not None)
    classes = request.num_classes or len(names[offset:]) or usual_classes
    classes = classes or max(1, _labels_found(layout, request).highest + 1 - offset)
    if _needs_relabelling(found, names[offset:], classes, record):
        return _relabelled_as_trained(found["validation"], names, classes, layout, record)
    for images in found.values():
        check_labels(images, classes, offset)
    splits = {split: dataclasses.replace(images, labels=images.labels - offset) for split, images in found.items()}
    return Dataset(splits, classes, names[offset:] or record.names, layout=layout, label_offset=offset)


def names_by_stored_label(layout: Layout, request: Request, *, may_guess: bool = True) -> list[str]:
    """Returns the names in `classes.txt`, indexed by the labels in the shards.

    If the first line names the label 1, the list starts with `UNUSED`. If the labels leave that open, `may_guess` lets
    an old run keep counting from 0, as it did in training.
    """
    path, record = layout.data_dir / CLASSES_FILE, request.record
    if not (names := _listed_names(layout, record)):
        return []
    labels = _labels_found(layout, request, len(names))
    first = label_of_first_line(names, labels) if request.first_label is None else request.first_label
    if first is None and request.dataset_name and labels.highest < len(names):
        spare = DATASETS[request.dataset_name].classes - len(names)
        first = spare if spare in (0, 1) else None
    problem = f"{path} has {len(names)} names, and the shards have labels from {labels.lowest} to {labels.highest}"
    if first is None and _without_unused(names) == _without_unused(record.names):
        if record.label_offset is not None:
            first = record.label_offset + (record.names[0] == UNUSED)
        elif record.is_old and may_guess:
            warn(f"{problem}. The first name stays that of the label 0, as this run was trained.")
            first = 0
        if first is not None:
            return [*[UNUSED] * first, *names]
    if labels.highest >= len(names) + (min(1, labels.lowest) if first is None else first):
        raise UsageError(f"{problem}, so some have no name. Give each label a line.")
    if first is None:
        raise UsageError(f"{problem}, so its first line could name 0 or 1. Say which with --first_label=0 or 1.")
    if labels.lowest < first:
        raise UsageError(f"{problem}, which does not fit --first_label={first}. Leave the flag out.")
    return [*[UNUSED] * first, *names]


def _listed_names(layout: Layout, record: Record) -> Sequence[str]:
    if not (path := layout.data_dir / CLASSES_FILE).is_file():
        return []
    try:
        return read_names(path)
    except UsageError as error:
        if not were_misread(record.names):
            raise
        warn(f"{error} The run keeps the names that it has recorded.")
        return record.names


def _without_unused(names: Sequence[str]) -> list[str]:
    return [canonical(name) for name in names if name != UNUSED]


def _labels_found(layout: Layout, request: Request, listed: int = -1) -> LabelRange:
    """Returns the range of the labels in the shards.

    It reads the training shards if there are any, so that an evaluation counts classes as training did. Validation
    labels up to `listed` count too. A higher one is an error, which is later reported with its record.
    """
    training, validation = layout.shards["train"], layout.shards["validation"]
    labels = shard_reader.read_index(training or validation).labels
    if training and "validation" in layout.splits and not request.for_retrieval:
        further = shard_reader.read_index(validation).labels
        labels = np.concatenate([labels, further[further <= listed]])
    labels = labels[(labels >= 0) & (labels < _MOST_INFERRED_CLASSES)]
    return LabelRange(int(labels.min()), int(labels.max())) if labels.size else LabelRange(0, 0)


def _needs_relabelling(found: Mapping[str, LabelledImages], names: Sequence[str], classes: int, record: Record) -> bool:
    """Returns whether the launch only evaluates, on shards that number their classes differently from training."""
    is_reliable = not (were_misread(record.names) or (record.is_old and len(record.names) != classes))
    return "train" not in found and bool(names and record.names) and is_reliable and names != record.names


def _relabelled_as_trained(
    images: LabelledImages, names: Sequence[str], classes: int, layout: Layout, record: Record
) -> Dataset:
    """Relabels each image with the label that its class name had in training."""
    check_labels(images, len(names))
    trained = {key: label for label, key in enumerate(_numbered(record.names))}
    labels = np.array([trained.get(key, -1) for key in _numbered(names)], np.int64)[images.labels]
    if (unknown := np.flatnonzero(labels < 0)).size:
        raise UsageError(
            f"{layout.data_dir / CLASSES_FILE} names {names[images.labels[unknown[0]]]}, which is not a class that the "
            "checkpoint was trained on. Use the class names from training, or evaluate other shards."
        )
    relabelled = {"validation": dataclasses.replace(images, labels=labels)}
    return Dataset(relabelled, classes, record.names, layout=layout, label_offset=record.label_offset)


def _numbered(names: Sequence[str]) -> list[tuple[str, int]]:
    """Pairs each name with its occurrence number, to distinguish classes such as ImageNet's two "crane"s."""
    seen: Counter[str] = Counter()
    keys = []
    for name in (canonical(name.strip()) for name in names):
        keys.append((name, seen[name]))
        seen[name] += 1
    return keys
