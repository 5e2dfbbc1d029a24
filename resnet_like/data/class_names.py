"""Reads lists of class names, and finds the label that each line belongs to."""

import unicodedata
from collections.abc import Sequence

from estimator_harness import AnyPath, UsageError, read_text
from resnet_like.data.catalog import DATASETS
from resnet_like.data.record import LabelRange, Record

CLASSES_FILE = "classes.txt"
"""The file beside the shards that names their classes, one a line, in label order."""

UNUSED = "(unused)"
"""The name of a class 0 that no image has."""

SHIFTED_NAMES = (
    "The run has recorded fewer names than classes, and they are taken to start at the label 0. "
    f"If it was trained on shards whose labels start at 1, add --label_file={CLASSES_FILE} --first_label=1."
)

_BACKGROUNDS = ("unused", "background", "bg", "dummy", "???")


def canonical(name: str) -> str:
    """Returns the name in Unicode form NFC, since macOS and other systems store names in different forms."""
    return unicodedata.normalize("NFC", name)


def read_names(path: AnyPath) -> list[str]:
    """Returns the lines of a file of class names. Raises `UsageError` if a line is empty."""
    try:
        names = [canonical(line.strip()) for line in read_text(path).rstrip().splitlines()]
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    if "" in names:
        raise UsageError(
            f"Line {names.index('') + 1} of {path} is empty, so the labels of the later names are unclear. "
            f"Remove it, or write {UNUSED} there."
        )
    return names


def has_background(names: Sequence[str]) -> bool:
    """Returns whether the first name is a placeholder, such as "background", for a label 0 without images."""
    return bool(names) and names[0].lower().removeprefix("0:").strip("_()<> ") in _BACKGROUNDS


def were_misread(names: Sequence[str]) -> bool:
    """Returns whether recorded names are empty or garbled, and so came from a file that `read_names` refuses."""
    return any(not name or "\N{REPLACEMENT CHARACTER}" in name for name in names)


def label_of_first_line(names: Sequence[str], labels: LabelRange) -> int | None:
    """Returns the label, 0 or 1, that the first name belongs to, or None if the labels leave that open.

    >>> [label_of_first_line(["a", "b", "c"], LabelRange(*found)) for found in ((0, 1), (1, 3), (1, 2), (0, 3))]
    [0, 1, None, None]
    """
    if labels.highest < len(names) and (labels.lowest == 0 or has_background(names)):
        return 0
    return 1 if labels.lowest > 0 and labels.highest == len(names) and names[0] != UNUSED else None


def names_from_label_file(path: AnyPath, classes: int, record: Record, first_label: int | None) -> list[str]:
    """Returns the names in `--label_file`, indexed by the labels of a network with `classes` outputs."""
    lines, offset = read_names(path), record.label_offset or 0
    start = _start_of(lines, classes, record) if first_label is None else first_label - offset
    names = [] if start is None else [*[UNUSED] * start, *lines[max(0, -start) :]]
    needed = record.label_range.highest + 1 if record.label_range else classes if first_label is None else 1
    if not needed <= len(names) <= classes:
        raise UsageError(
            f"--label_file={path} has {len(lines)} lines for {classes} classes. Give each class a line, "
            "or name the label of the first line with --first_label."
        )
    return names


def _start_of(lines: Sequence[str], classes: int, record: Record) -> int | None:
    """Returns the network's label for the first line, or None if it is unknown.

    The label is -1 for a background line that the network has no class for.
    """
    found, count = record.label_range, len(lines)
    lacks_background = record.label_offset == 1 and found is not None and count == found.highest + 2
    if has_background(lines) and (lacks_background or count == classes + 1):
        return -1
    if count == classes:
        return 0
    if found:
        return label_of_first_line(lines, found)
    has_unused_class = record.names[:1] == [UNUSED] or classes == DATASETS["imagenet"].classes
    return 1 if has_unused_class else None
