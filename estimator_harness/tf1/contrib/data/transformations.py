"""Functions for `Dataset.apply`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.data.ops import dataset_ops
from tensorflow.python.data.util import nest

Transformation = Callable[[Any], Any]


class DerivedDataset(dataset_ops.UnaryDataset):
    """The dataset that a raw dataset op makes from another dataset."""

    def __init__(self, source: Any, element_spec: Any, op: Callable[..., Any], **arguments: Any) -> None:
        self._input_dataset = source
        self._element_spec = element_spec
        super().__init__(source, op(input_dataset=source._variant_tensor, **arguments, **self._flat_structure))

    @property
    def element_spec(self) -> Any:
        return self._element_spec


def batch_and_drop_remainder(batch_size: Any) -> Transformation:
    return lambda dataset: dataset.batch(batch_size, drop_remainder=True)


def padded_batch_and_drop_remainder(batch_size: Any, padded_shapes: Any, padding_values: Any = None) -> Transformation:
    return lambda dataset: dataset.padded_batch(batch_size, padded_shapes, padding_values, drop_remainder=True)


def sloppy_interleave(map_func: Callable[..., Any], cycle_length: Any, block_length: Any = 1) -> Any:
    return tf.data.experimental.parallel_interleave(map_func, cycle_length, block_length, sloppy=True)


def sliding_window_batch(
    window_size: Any, stride: Any = None, window_shift: Any = None, window_stride: Any = 1
) -> Transformation:
    """Batches each full window of elements. `stride` is the earlier name of `window_shift`."""
    if stride is not None and window_shift is not None:
        raise ValueError("stride and window_shift mean the same. Give only one of them.")
    shift = next(each for each in (window_shift, stride, 1) if each is not None)
    return lambda dataset: DerivedDataset(
        dataset,
        nest.map_structure(lambda spec: spec._batch(None), dataset.element_spec),
        tf.raw_ops.SlidingWindowDataset,
        window_size=window_size,
        window_shift=shift,
        window_stride=window_stride,
    )


def assert_element_shape(expected_shapes: Any) -> Transformation:
    """Adds to the static shapes of the elements, and checks each element as it passes."""

    def apply(dataset: Any) -> Any:
        structure = dataset.element_spec
        shapes = nest.flatten_up_to(structure, expected_shapes)

        def checked(*element: Any) -> Any:
            parts = [tf.ensure_shape(part, shape) for part, shape in zip(nest.flatten(element), shapes, strict=True)]
            return nest.pack_sequence_as(structure, parts)

        return dataset.map(checked)

    return apply


def reduce_dataset(dataset: Any, reducer: Any) -> Any:
    """Returns the reducer's last state. As in 1.15, its `finalize_func` is not applied."""
    return dataset.reduce(reducer.init_func(np.int64(0)), reducer.reduce_func)
