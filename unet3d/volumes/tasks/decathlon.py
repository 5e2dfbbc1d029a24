"""Reads the `dataset.json` of a raw task, in the format of the Decathlon or of nnU-Net v1 or v2."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from estimator_harness import AnyPath, UsageError, read_json
from unet3d.volumes.options import MAX_LABEL_VALUE
from unet3d.volumes.tasks.case_files import RawCase, find_cases

FILE_NAME = "dataset.json"


@dataclass(frozen=True)
class Task:
    """A raw task: its channels, its classes and the files of its cases."""

    folder: AnyPath
    name: str
    modalities: Sequence[str]
    class_names: tuple[str, ...]
    label_values: tuple[int, ...]
    """The value that stands for each class in the label files."""
    training: Sequence[RawCase]
    test: Sequence[RawCase]


def read_task(folder: AnyPath) -> Task:
    path = folder / FILE_NAME
    content = read_json_object(path)
    modalities, labels = _modalities(content, path), _labels(content, path)
    training, test = find_cases(path, content, len(modalities))
    name = str(content.get("name", "")).strip()
    return Task(folder, name, modalities, tuple(labels.values()), tuple(labels), training, test)


def read_json_object(path: AnyPath) -> dict[str, Any]:
    try:
        content = read_json(path)
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}. Check the path and its permissions.") from None
    if not isinstance(content, dict):
        raise UsageError(f"{path} does not hold a JSON object. Repair it.")
    return content


def _modalities(content: Mapping[str, Any], path: AnyPath) -> tuple[str, ...]:
    key = "channel_names" if "channel_names" in content and "modality" not in content else "modality"
    entries = content.get(key)
    if isinstance(entries, dict) and entries:
        by_number = {_number(number): str(name or "").strip() for number, name in entries.items()}
        if by_number.keys() == set(range(len(entries))):
            return tuple(by_number[number] for number in range(len(entries)))
    found = f"has the keys {', '.join(entries)}" if isinstance(entries, dict) and entries else "is missing or no object"
    raise UsageError(f'{path}: "{key}" {found}. Number its entries from 0 without a gap, as in {{"0": "MRI"}}.')


def _labels(content: Mapping[str, Any], path: AnyPath) -> dict[int, str]:
    """Returns the class names by label value, in rising order."""
    entries = content.get("labels")
    if not isinstance(entries, dict):
        raise UsageError(f'{path}: "labels" is missing or no object. Write it as {{"0": "background", "1": "tumour"}}.')
    if not 2 <= len(entries) <= 256:
        raise UsageError(f'{path}: "labels" has {len(entries)} entries. List the background and 1 to 255 classes.')
    is_by_name = any(_number(key) is None for key in entries)
    labels: dict[int, str] = {}
    for key, item in entries.items():
        name, value = (key, _value_of(key, item, path)) if is_by_name else (item or "", _number(key))
        if value is None or value > MAX_LABEL_VALUE or value in labels:
            raise UsageError(
                f'{path}: "labels" has the entry "{key}": {item}. '
                f"Give each class a whole number of its own, from 0 to {MAX_LABEL_VALUE}."
            )
        labels[value] = str(name).strip()
    if 0 not in labels:
        raise UsageError(f'{path}: "labels" has no entry for the value 0. List the background under that value.')
    return dict(sorted(labels.items()))


def _value_of(name: str, item: object, path: AnyPath) -> int | None:
    """Returns the label value of an entry in nnU-Net v2's form, which has the class name as its key."""
    if name == "ignore":
        raise UsageError(
            f'{path}: "labels" has nnU-Net\'s "ignore" label, and leaving voxels out of the loss is not supported. '
            "Give those voxels a class, and remove the entry."
        )
    if isinstance(item, list) and len(item) > 1:
        raise UsageError(
            f'{path}: the label "{name}" is a region of several values, and training on regions is not supported. '
            "List each value as a class of its own."
        )
    return _number(item[0] if isinstance(item, list) and item else item)


def _number(text: object) -> int | None:
    digits = str(text).strip()
    return int(digits) if digits.isdecimal() and len(digits) < 10 else None
