"""Reads the plan of a prepared folder, and checks that the folder's arrays are what the network expects."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from estimator_harness import AnyPath, Settings, UsageError, trains, warn
from unet3d.nnunet.locations import CONFIG_NAMES, reads_no_cases
from unet3d.nnunet.prepared.config import read_config
from unet3d.volumes.options import effective_scaling
from unet3d.volumes.tasks.recorded import check_channels, check_classes, merged_with_data

_TOLERANCE = 1e-3


def plan_of_prepared(folder: AnyPath, settings: Settings) -> dict[str, Any]:
    """Returns the folder's plan. Refuses the folder if the flags or the checkpoint's record need different arrays."""
    config = read_config(folder, settings.dim, settings.task)
    is_pickle = not (folder / CONFIG_NAMES[0]).is_file()
    plan = merged_with_data(settings, config)
    if not reads_no_cases(settings):
        check_channels(folder, config["modalities"], settings)
        check_classes(folder, config["class_names"], config["label_values"], settings)
        if needed := list(_differences(config, settings, is_pickle=is_pickle)):
            raise UsageError(
                f"{folder} was not prepared as the network needs it, with {' '.join(needed)}. "
                "Name the raw task in --data, or prepare it again with those flags."
            )
        _warn_of_version_1(folder, config, is_pickle=is_pickle)
    return plan


def _differences(config: Mapping[str, Any], settings: Settings, *, is_pickle: bool) -> Iterator[str]:
    """Yields each flag of the network that the arrays were not prepared with. A `config.pkl` records no scaling."""
    asked = {"spacings": settings.spacings} if settings.dim == 3 else {}
    asked |= {"orientation": settings.orientation} if config["orientation"] else {}
    asked |= {"crop": settings.crop} if config["crop"] else {}
    if not is_pickle:
        config = {**config, "channel_scaling": _scaling_of(config)}
        # An evaluation inherits these flags from the record, so empty values also determine a scaling.
        is_recorded = settings.trained_on and settings.class_names and not trains(settings)
        asked["channel_scaling"] = _scaling_of(settings) if is_recorded else settings.channel_scaling
        asked["ct_statistics"] = settings.ct_statistics
    for name, value in asked.items():
        if value and not _are_close(value, config[name]):
            yield f"--{name}={value if isinstance(value, str) else ','.join(map(str, value))}"


def _scaling_of(plan: Mapping[str, Any]) -> Sequence[str]:
    return effective_scaling(plan["channel_scaling"], plan["ct_statistics"], plan["in_channels"])


def _are_close(first: Any, second: Any) -> bool:
    return len(first) == len(second) and all(
        a == b if isinstance(a, str) else math.isclose(a, b, rel_tol=_TOLERANCE)
        for a, b in zip(first, second, strict=True)
    )


def _warn_of_version_1(folder: AnyPath, config: Mapping[str, Any], *, is_pickle: bool) -> None:
    if config["preprocessing_version"] > 1:
        return
    if config["ct_statistics"] and config["in_channels"] > 1:
        warn(
            f"{folder} has preprocessing version 1, which clipped every channel to the range of the CT and can have "
            "removed the others' contrast. Prepare the task again for a new run."
        )
    if not (config["orientation"] or is_pickle):
        warn(
            f"The cases in {folder} have no orientation in common, and preprocessing version 1 kept each as it was "
            "stored. Prepare the task again for a new run."
        )
