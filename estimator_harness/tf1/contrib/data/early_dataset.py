"""The datasets of TensorFlow 1.2 to 1.4, which had a few more methods and arguments than their successors."""

from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.data.ops import dataset_ops

_SOURCES = "from_generator from_sparse_tensor_slices from_tensor_slices from_tensors list_files range zip"
_TRANSFORMATIONS = (
    "apply batch cache concatenate enumerate filter flat_map ignore_errors interleave padded_batch prefetch repeat "
    "shard shuffle skip take unbatch"
)


class Dataset(dataset_ops.DatasetV1Adapter):
    def map(
        self,
        map_func: Callable[..., Any],
        num_threads: Any = None,
        output_buffer_size: Any = None,
        num_parallel_calls: Any = None,
    ) -> "Dataset":
        mapped = super().map(map_func, num_parallel_calls if num_threads is None else num_threads)
        return Dataset(mapped if output_buffer_size is None else mapped.prefetch(output_buffer_size))

    def dense_to_sparse_batch(self, batch_size: Any, row_shape: Any) -> Any:
        return self.apply(tf.data.experimental.dense_to_sparse_batch(batch_size, row_shape))

    def group_by_window(self, key_func: Any, reduce_func: Any, window_size: Any = None, **named: Any) -> "Dataset":
        return Dataset(super().group_by_window(key_func, reduce_func, window_size, **named))


def _keeping_the_class(name: str) -> Callable[..., Dataset]:
    return lambda *arguments, **named: Dataset(getattr(tf.data.Dataset, name)(*arguments, **named))


for _name in _SOURCES.split():
    setattr(Dataset, _name, staticmethod(_keeping_the_class(_name)))
for _name in _TRANSFORMATIONS.split():
    setattr(Dataset, _name, _keeping_the_class(_name))


class TextLineDataset(Dataset):
    def __init__(self, filenames: Any, compression_type: Any = None, buffer_size: Any = None) -> None:
        super().__init__(tf.data.TextLineDataset(filenames, compression_type, buffer_size))


class TFRecordDataset(Dataset):
    def __init__(self, filenames: Any, compression_type: Any = None, buffer_size: Any = None) -> None:
        super().__init__(tf.data.TFRecordDataset(filenames, compression_type, buffer_size))


class FixedLengthRecordDataset(Dataset):
    def __init__(
        self,
        filenames: Any,
        record_bytes: Any,
        header_bytes: Any = None,
        footer_bytes: Any = None,
        buffer_size: Any = None,
    ) -> None:
        super().__init__(
            tf.data.FixedLengthRecordDataset(filenames, record_bytes, header_bytes, footer_bytes, buffer_size)
        )
