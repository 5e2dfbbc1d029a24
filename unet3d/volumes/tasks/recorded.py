"""Checks that data agrees with the flags, and with the preprocessing and the task in a run's record."""

from collections.abc import Mapping, Sequence
from typing import Any

from estimator_harness import AnyPath, Settings, UsageError
from unet3d.volumes.tasks.decathlon import Task

NEWEST_VERSION = 2
"""The preprocessing version of new runs and newly prepared data. Version 1 is the preprocessing of NVIDIA's nnU-Net."""


def preprocessing_version(settings: Settings, *, legacy_quirks: bool = False) -> int:
    """Returns the preprocessing version of this launch.

    A run keeps the version that it began with. A record without a version, and `legacy_quirks`, mean version 1.
    """
    if legacy_quirks:
        return 1
    return int(settings.trained_on.get("preprocessing_version", 1)) if settings.trained_on else NEWEST_VERSION


def merged_with_data(settings: Settings, found: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the flag values found in the data, except where a flag or the checkpoint's record already sets a value.

    A different number of channels or classes is refused.
    """
    for name, what in (("in_channels", "channel(s)"), ("n_class", "classes")):
        if settings[name] not in (None, found[name]):
            source = f"--{name} says" if settings.was_given(name) else "the checkpoint has"
            raise UsageError(f"The data has {found[name]} {what}, and {source} {settings[name]}. Check --data_dir.")
    return {name: settings.get(name) or value for name, value in found.items()}


def check_fits_the_network(task: Task, settings: Settings) -> None:
    """Refuses a task whose channels or classes the network would mistake for others."""
    path = task.folder / "dataset.json"
    check_channels(path, task.modalities, settings)
    check_classes(path, task.class_names, task.label_values, settings)


def check_channels(path: AnyPath, modalities: Sequence[str], settings: Settings) -> None:
    """Refuses the data at `path` if it has the network's channels in another order."""
    _check_order(path, "channels", modalities, settings.trained_on.get("modalities", ()))


def check_classes(path: AnyPath, names: Sequence[str], values: tuple[int, ...], settings: Settings) -> None:
    """Refuses the data at `path` if it has the network's classes in another order, or under other label values."""
    _check_order(path, "classes", names, settings.class_names)
    if len(settings.label_values) == len(values) and settings.label_values != values:
        raise UsageError(
            f"{path} has the label values {_listed(values)}, and the network's classes have "
            f"{_listed(settings.label_values)}. If they are the same classes, give --label_values={_listed(values)}."
        )


def _check_order(path: AnyPath, what: str, found: Sequence[str], known: Sequence[str]) -> None:
    first, second = ([name.casefold() for name in names] for names in (found, known))
    if first != second and sorted(first) == sorted(second):
        raise UsageError(
            f"{path} has the {what} {', '.join(found)}, and the network has them in the order {', '.join(known)}. "
            "Give the data the network's order."
        )


def _listed(values: Sequence[int]) -> str:
    return ",".join(map(str, values))
