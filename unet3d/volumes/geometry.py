"""Cuts, pads and resizes arrays along their leading axes. Further axes, such as the channels, are unchanged."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def cut(array: Array, start: Iterable[int], size: Iterable[int]) -> Array:
    """Returns a copy of the box at `start`, with zeros where the box lies outside the array."""
    size = [int(side) for side in size]
    result = np.zeros((*size, *array.shape[len(size) :]), array.dtype)
    inside, target = [], []
    for first, side, length in zip(start, size, array.shape, strict=False):
        low = min(max(first, 0), length)
        high = max(min(first + side, length), low)
        inside.append(slice(low, high))
        target.append(slice(max(low - first, 0), max(low - first, 0) + high - low))
    result[tuple(target)] = array[tuple(inside)]
    return result


def centre_start(shape: Iterable[int], size: Iterable[int]) -> list[int]:
    """Returns the start of a centred box of `size`.

    An odd voxel is added or cut at the far end, so padding and cutting back undo each other.

    >>> centre_start([5, 2], [2, 5])
    [1, -1]
    """
    return [int((length - side) / 2) for length, side in zip(shape, size, strict=False)]


def centred(array: Array, size: Iterable[int]) -> Array:
    """Cuts or zero-pads the array to `size`, around its centre."""
    size = tuple(size)
    return array if array.shape[: len(size)] == size else cut(array, centre_start(array.shape, size), size)


def random_start(shape: Iterable[int], size: Sequence[int], rng: np.random.RandomState) -> list[int]:
    """Returns a random start at which a box of `size` fits. On an axis that is too short, the box is centred."""
    spare = [length - side for length, side in zip(shape, size, strict=False)]
    return [rng.randint(room + 1) if room >= 0 else int(room / 2) for room in spare]


def nearest(array: Array, size: Sequence[int]) -> Array:
    """Resizes the array by nearest-neighbour interpolation."""
    for axis, side in enumerate(size):
        array = np.take(array, ((np.arange(side) + 0.5) * array.shape[axis] / side).astype(int), axis)
    return array


def cubic(array: Array, size: Sequence[int]) -> Array:
    """Resizes the array by Catmull-Rom interpolation, with voxel centres aligned and edges repeated.

    This is many times faster than a spline.
    """
    for axis, side in enumerate(size):
        length = array.shape[axis]
        if length == side:
            continue
        position = (np.arange(side) + 0.5) * length / side - 0.5
        result = np.zeros((*array.shape[:axis], side, *array.shape[axis + 1 :]), np.float32)
        for tap in np.floor(position).astype(int) + np.arange(-1, 3)[:, None]:
            d = np.abs(position - tap)
            weight = np.where(d <= 1, (1.5 * d - 2.5) * d**2 + 1, ((2.5 - 0.5 * d) * d - 4) * d + 2).astype(np.float32)
            result += np.take(array, tap, axis, mode="clip") * weight.reshape(-1, *[1] * (array.ndim - axis - 1))
        array = result
    return array
