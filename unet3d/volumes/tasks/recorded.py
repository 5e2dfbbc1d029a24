"""Checks that data agrees with the flags, and with the preprocessing and the task in a run's record."""

from collections.abc import Mapping, Sequence
from typing import Any

from estimator_harness import Settings, UsageError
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
    path, trained = task.folder / "dataset.json", settings.trained_on.get("modalities", ())
    for what, found, known in (
        ("channels", task.modalities, trained),
        ("classes", task.class_names, settings.class_names),
    ):
        if _is_reordered(found, known):
            raise UsageError(
                f"{path} has the {what} {', '.join(found)}, and the network has them in the order {', '.join(known)}. "
                "Give the data the network's order."
            )
    values = settings.label_values
    if len(values) == len(task.label_values) and values != task.label_values:
        raise UsageError(
            f"{path} has the label values {_listed(task.label_values)}, and the network's classes have "
            f"{_listed(values)}. If they are the same classes, give --label_values={_listed(task.label_values)}."
        )


def _is_reordered(found: Sequence[str], known: Sequence[str]) -> bool:
    first, second = ([name.casefold() for name in names] for names in (found, known))
    return first != second and sorted(first) == sorted(second)


def _listed(values: Sequence[int]) -> str:
    return ",".join(map(str, values))
