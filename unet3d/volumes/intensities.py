"""Finds the part of an image that holds something, and brings its values to a common scale."""

from collections.abc import Sequence

import numpy as np

from unet3d.volumes.geometry import Array


def foreground_box(image: Array) -> tuple[Array, Array]:
    """Start and end of the voxels where a channel is above 0. Without one, the whole image."""
    is_filled = (image > 0).any(axis=-1)
    if not is_filled.any():
        return np.zeros(3, int), np.array(image.shape[:3])
    used = [np.flatnonzero(is_filled.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
    return np.array([each[0] for each in used]), np.array([each[-1] + 1 for each in used])


def normalized(image: Array, ct_statistics: Sequence[float]) -> Array:
    """CT is clipped and scaled by the task's statistics. Otherwise each channel's non-zero voxels are z-scored."""
    if ct_statistics:
        low, high, mean, deviation = ct_statistics
        return np.asarray((np.clip(image, low, high) - mean) / deviation, np.float32)
    result = np.zeros(image.shape, np.float32)
    for channel in range(image.shape[-1]):
        is_filled = image[..., channel] != 0
        if is_filled.any():
            values = image[..., channel][is_filled].astype(np.float64)  # Squares of millions lose too much in float32.
            result[..., channel][is_filled] = (values - values.mean()) / (values.std() or 1e-7)
    return result
