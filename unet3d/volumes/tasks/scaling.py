"""Chooses how each channel of a raw task is scaled, and measures the statistics that CT channels need."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from estimator_harness import warn
from unet3d.volumes.cached_results import cached_json
from unet3d.volumes.options import check_scaling, effective_scaling
from unet3d.volumes.tasks.decathlon import Task
from unet3d.volumes.tasks.survey import Survey, read_case

_BY_MODALITY = {"ct": "ct", "nonorm": "none", "rescale_to_0_1": "rescale_to_0_1", "rgb_to_0_1": "rgb_to_0_1"}
"""The scaling that a channel's name selects. Besides CT, these are the names that nnU-Net v2 recognizes."""
_MAX_LABELLED_AT_ZERO = 0.05


def scaling_for(
    found: Survey, flags: Mapping[str, Any], version: int, known_statistics: Sequence[float] = ()
) -> dict[str, Any]:
    """Returns `channel_scaling` and `ct_statistics`: from the flags, else from a known plan, else from the cases."""
    task, statistics, recommended = found.task, flags["ct_statistics"], _recommended_scaling(found)
    if version == 1:
        if task.modalities[0] == "CT":
            statistics = statistics or known_statistics or _statistics(task, 0)
        scaling = effective_scaling(flags["channel_scaling"], statistics, len(recommended))
        _warn_of_version_1(task, scaling, recommended)
    else:
        # Statistics for a task that names no CT channel mean that all its channels are CT.
        scaling = flags["channel_scaling"] or (
            ("ct",) * len(recommended) if statistics and "ct" not in recommended else recommended
        )
        if "ct" in scaling and len(scaling) == len(recommended) and not (statistics := statistics or known_statistics):
            scaling, statistics = _with_measured_statistics(task, scaling)
    check_scaling(scaling, statistics, len(recommended))
    return {"channel_scaling": tuple(scaling), "ct_statistics": tuple(statistics)}


def _recommended_scaling(found: Survey) -> tuple[str, ...]:
    """Returns the scaling that suits each channel.

    A z-score leaves out the voxels at 0, unless many of them are labelled or the channel holds only one other value.
    """
    summaries = found.summaries
    labelled, at_zero = sum(each.labelled for each in summaries), sum(each.labelled_at_zero for each in summaries)
    two_valued = {channel for each in summaries for channel in each.two_valued}

    def z_score_for(channel: int) -> str:
        return "z_score" if at_zero > _MAX_LABELLED_AT_ZERO * labelled or channel in two_valued else "z_score_nonzero"

    modalities = enumerate(found.task.modalities)
    return tuple(_BY_MODALITY.get(name.casefold()) or z_score_for(channel) for channel, name in modalities)


def _with_measured_statistics(task: Task, scaling: Sequence[str]) -> tuple[list[str], list[float]]:
    """Returns the scaling and the measured CT statistics.

    A CT channel without usable statistics is z-scored instead.
    """
    measured = {channel: _statistics(task, channel) for channel, each in enumerate(scaling) if each == "ct"}
    # Clipping to a range of a single value would leave nothing of the image.
    usable = {channel: values for channel, values in measured.items() if values and values[0] < values[1]}
    return (
        ["z_score" if each == "ct" and channel not in usable else each for channel, each in enumerate(scaling)],
        [value for values in usable.values() for value in values],
    )


def _warn_of_version_1(task: Task, scaling: Sequence[str], recommended: Sequence[str]) -> None:
    for channel, (modality, used, right) in enumerate(zip(task.modalities, scaling, recommended, strict=False)):
        if used != right:
            how = "clips it to the range of the CT" if used == "ct" else f"scales it as {used}"
            warn(
                f"Channel {channel} has the modality {modality}, and preprocessing version 1 {how}, which can remove "
                f"its contrast. A new run scales it as {right}."
            )


def _statistics(task: Task, channel: int) -> list[float]:
    """Returns the 0.5th and 99.5th percentile, the mean and the standard deviation of a channel's labelled voxels."""
    paths = [path for case in task.training for path in case.files]
    return list(cached_json(paths, f"CT statistics 2, channel {channel}", lambda: _measure(task, channel)))


def _measure(task: Task, channel: int) -> list[float]:
    # The voxels of all cases may not fit in memory, so they are counted in bins of 0.01.
    histogram: collections.Counter[float] = collections.Counter()
    for case in task.training:
        image, labels = read_case(task, case)
        assert labels is not None
        rounded = np.round(image.voxels[..., channel][labels > 0].astype(np.float64), 2)
        histogram.update(dict(zip(*(part.tolist() for part in np.unique(rounded, return_counts=True)), strict=True)))
    if not histogram:
        return []
    values, counts = np.array(sorted(histogram.items())).T
    ends = np.cumsum(counts)

    def percentile(share: float) -> float:
        rank = share * (ends[-1] - 1)
        below, above = values[np.searchsorted(ends, [np.floor(rank), np.ceil(rank)], side="right")]
        return float(below + (above - below) * (rank % 1))

    mean = float(np.average(values, weights=counts))
    deviation = float(np.sqrt(np.average((values - mean) ** 2, weights=counts)))
    return [percentile(0.005), percentile(0.995), mean, deviation or 1.0]
