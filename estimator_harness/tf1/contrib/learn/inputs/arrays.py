"""Feeds the `x` and `y` of the scikit-learn interface through placeholders."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from estimator_harness.base.errors import Unsupported

_SHUFFLE_SEED = 42  # As in 1.15, so that the batches are the same.


class ArrayFeeder:
    """Feeds arrays in batches: repeated and reshuffled for training, and otherwise in one pass."""

    def __init__(self, x: Any, y: Any, batch_size: int | None, *, for_training: bool = False) -> None:
        if isinstance(x, Iterator):
            raise Unsupported("tf.contrib.learn does not support an iterator as x. Pass an array, or an input_fn.")
        if tf.is_tensor(x) or tf.is_tensor(y):
            raise ValueError("x and y cannot be tensors. Pass arrays, or an input_fn.")
        if batch_size is not None and batch_size <= 0:
            raise ValueError(f"batch_size must be positive, not {batch_size}.")
        self._arrays = _each(_as_features, x), _each(_as_labels, y)
        count = len(tf.nest.flatten(self._arrays)[0])
        self._batches = _batches(count, batch_size or count, for_training)

    def input_fn(self) -> Any:
        self._placeholders = _placeholders(self._arrays[0], "input"), _placeholders(self._arrays[1], "output")
        return self._placeholders

    def feed_fn(self) -> dict[Any, Any]:
        """Returns the next batch's feeds. After the last it raises `StopIteration`, which ends a monitored session."""
        rows = next(self._batches)
        pairs = zip(tf.nest.flatten(self._placeholders), tf.nest.flatten(self._arrays), strict=True)
        return {placeholder: array[rows] for placeholder, array in pairs if array is not None}


def _each(convert: Any, values: Any) -> Any:
    if isinstance(values, dict):
        return {key: convert(np.asarray(value)) for key, value in values.items()}
    return None if values is None else convert(np.asarray(values))


def _as_features(array: Any) -> Any:
    return array[:, None] if array.ndim == 1 else array


def _as_labels(array: Any) -> Any:
    return array[:, 0] if array.shape[1:2] == (1,) else array


def _placeholders(arrays: Any, name: str) -> Any:
    if isinstance(arrays, dict):
        return {key: _placeholders(array, f"{name}_{key}") for key, array in arrays.items()}
    return None if arrays is None else tf.placeholder(arrays.dtype, [None, *arrays.shape[1:]], name)


def _batches(count: int, batch_size: int, for_training: bool) -> Iterator[Any]:
    random = np.random.RandomState(_SHUFFLE_SEED)
    for order in map(random.permutation, itertools.repeat(count)) if for_training else [np.arange(count)]:
        yield from np.split(order, range(batch_size, count, batch_size))
