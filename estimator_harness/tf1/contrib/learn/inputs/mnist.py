"""The MNIST reader of TensorFlow's first tutorials, for files that are on the disk already."""

import gzip
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from estimator_harness.base.errors import Unsupported
from estimator_harness.tf1.contrib.learn.inputs.datasets import Datasets, maybe_download

DEFAULT_SOURCE_URL = "https://storage.googleapis.com/cvdf-datasets/mnist/"


def extract_images(f: Any) -> Any:
    return _idx_array(f, rank=3)[..., None]


def extract_labels(f: Any, one_hot: bool = False, num_classes: int = 10) -> Any:
    labels = _idx_array(f, rank=1)
    return dense_to_one_hot(labels, num_classes) if one_hot else labels


def dense_to_one_hot(labels_dense: Any, num_classes: int) -> Any:
    return np.eye(num_classes)[labels_dense.ravel()]


def _idx_array(file: Any, rank: int) -> Any:
    content = gzip.decompress(file.read())
    if content[:4] != bytes([0, 0, 8, rank]):
        raise ValueError(f"{file.name} is not an IDX file of bytes with {rank} dimensions.")
    shape = np.frombuffer(content, ">u4", rank, offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + 4 * rank).reshape(shape)


class DataSet:
    """Serves one split of MNIST in batches. As in 1.15, it seeds NumPy's global generator and shuffles with it."""

    def __init__(
        self,
        images: Any,
        labels: Any,
        fake_data: bool = False,
        one_hot: bool = False,
        dtype: Any = tf.float32,
        reshape: bool = True,
        seed: int | None = None,
    ) -> None:
        _refuse_fake_data(fake_data)
        if tf.as_dtype(dtype) not in (tf.uint8, tf.float32):
            raise TypeError(f"dtype must be uint8 or float32, not {dtype}.")
        if len(images) != len(labels):
            raise ValueError(f"There are {len(images)} images, but {len(labels)} labels.")
        graph_seed, own_seed = tf.get_seed(seed)
        np.random.seed(graph_seed if seed is None else own_seed)
        if reshape:
            images = images.reshape(len(images), images.shape[1] * images.shape[2])
        self._images = images.astype(np.float32) * (1 / 255) if tf.as_dtype(dtype) == tf.float32 else images
        self._labels = labels
        self._epochs_completed = self._index_in_epoch = 0

    @property
    def images(self) -> Any:
        return self._images

    @property
    def labels(self) -> Any:
        return self._labels

    @property
    def num_examples(self) -> int:
        return len(self._images)

    @property
    def epochs_completed(self) -> int:
        return self._epochs_completed

    def next_batch(self, batch_size: int, fake_data: bool = False, shuffle: bool = True) -> tuple[Any, Any]:
        _refuse_fake_data(fake_data)
        if shuffle and self._epochs_completed == self._index_in_epoch == 0:
            self._shuffle()
        images, labels = self._take(batch_size)
        if len(images) == batch_size:
            return images, labels
        self._epochs_completed, self._index_in_epoch = self._epochs_completed + 1, 0
        if shuffle:
            self._shuffle()
        more_images, more_labels = self._take(batch_size - len(images))
        return np.concatenate([images, more_images]), np.concatenate([labels, more_labels])

    def _take(self, count: int) -> tuple[Any, Any]:
        rows = slice(self._index_in_epoch, self._index_in_epoch + count)
        self._index_in_epoch = rows.stop
        return self._images[rows], self._labels[rows]

    def _shuffle(self) -> None:
        order = np.random.permutation(self.num_examples)
        self._images, self._labels = self._images[order], self._labels[order]


def read_data_sets(
    train_dir: Any,
    fake_data: bool = False,
    one_hot: bool = False,
    dtype: Any = tf.float32,
    reshape: bool = True,
    validation_size: int = 5000,
    seed: int | None = None,
    source_url: str | None = DEFAULT_SOURCE_URL,
) -> Datasets:
    _refuse_fake_data(fake_data)

    def opened(name: str) -> Any:
        return tf.gfile.GFile(maybe_download(name, train_dir, (source_url or DEFAULT_SOURCE_URL) + name), "rb")

    def read(part: str) -> tuple[Any, Any]:
        with opened(f"{part}-images-idx3-ubyte.gz") as images, opened(f"{part}-labels-idx1-ubyte.gz") as labels:
            return extract_images(images), extract_labels(labels, one_hot)

    (images, labels), cut = read("train"), validation_size
    if not 0 <= cut <= len(images):
        raise ValueError(f"validation_size is {cut}, but there are {len(images)} training images.")
    parts = (images[cut:], labels[cut:]), (images[:cut], labels[:cut]), read("t10k")
    return Datasets(*(DataSet(*part, dtype=dtype, reshape=reshape, seed=seed) for part in parts))


def load_mnist(train_dir: Any = "MNIST-data") -> Datasets:
    return read_data_sets(train_dir)


def load_dataset(name: str, size: str = "small", test_with_fake_data: bool = False) -> Datasets:
    if name != "mnist":
        raise Unsupported(f"The data set {name} is not supplied. Read your own copy with load_csv_with_header.")
    return load_mnist()


def _refuse_fake_data(fake_data: bool) -> None:
    if fake_data:
        raise Unsupported("The MNIST reader does not support fake_data=True.")
