"""Finds the foreground of an image, and normalizes the image's intensities."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from unet3d.volumes.geometry import Array
from unet3d.volumes.options import effective_scaling


def foreground_box(image: Array, crop: str) -> tuple[Array, Array]:
    """Returns the start and end of the box that `--crop` keeps. An image without foreground is kept whole."""
    is_filled = (image > 0 if crop == "positive" else image != 0).any(axis=-1)
    if crop == "none" or not is_filled.any():
        return np.zeros(3, int), np.array(image.shape[:3])
    used = [np.flatnonzero(is_filled.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
    return np.array([each[0] for each in used]), np.array([each[-1] + 1 for each in used])


def normalized(image: Array, channel_scaling: Sequence[str], ct_statistics: Sequence[float]) -> Array:
    """Scales each channel by its entry in `--channel_scaling`. CT channels have four statistics each, or share four."""
    statistics = itertools.cycle(ct_statistics)
    result = np.empty(image.shape, np.float32)
    for channel, scaling in enumerate(effective_scaling(channel_scaling, ct_statistics, image.shape[-1])):
        values = image[..., channel]
        if scaling == "ct":
            low, high, mean, deviation = itertools.islice(statistics, 4)
            result[..., channel] = (np.clip(values, low, high) - mean) / deviation
        else:
            result[..., channel] = _SCALINGS[scaling](values)
    return result


def _z_score(values: Array) -> Array:
    values = values.astype(np.float64)  # Squares of millions lose too much precision in float32.
    return np.asarray((values - values.mean()) / (values.std() or 1e-7))


def _z_score_of_nonzero(values: Array) -> Array:
    result, is_filled = np.zeros(values.shape, np.float32), values != 0
    if is_filled.any():
        result[is_filled] = _z_score(values[is_filled])
    return result


_SCALINGS: dict[str, Callable[[Array], Array]] = {
    "z_score_nonzero": _z_score_of_nonzero,
    "z_score": _z_score,
    "rescale_to_0_1": lambda values: (values - values.min()) / (np.ptp(values) or 1),
    "rgb_to_0_1": lambda values: values / 255,
    "none": lambda values: values,
}
