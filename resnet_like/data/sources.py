"""Labelled images as the harness's indexed sources, and as its `Data`."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from estimator_harness import Data, IndexedSource, tell
from resnet_like.data.discovery import Dataset
from resnet_like.data.images import LabelledImages


class Stored(NamedTuple):
    """Tensors of what a data set holds for an image."""

    number: Any
    encoded: Any
    label: Any


Load = Callable[[LabelledImages, Stored, Any], Any]
"""Graph code from (images, stored, key) to one example."""


def as_data(
    dataset: Dataset,
    loads: Mapping[str, Load],
    *,
    facts: Mapping[str, Any],
    details: Mapping[str, Any] | None = None,
    **fields: Any,
) -> Data:
    """`loads` are by split. `fields` are further ones of `Data`."""
    if dataset.splits and dataset.is_labelled:
        counts = " and ".join(f"{len(images)} {split}" for split, images in dataset.splits.items())
        tell(f"Found {counts} images in {dataset.classes} classes.")
    sources = {split: as_source(images, loads[split]) for split, images in dataset.splits.items()}
    known = {
        "num_classes": dataset.classes,
        "train_examples": len(dataset.splits.get("train", ())),
        "validation_images": dataset.splits.get("validation"),
    }
    return Data(
        train=sources.get("train"),
        validation=sources.get("validation"),
        facts={**known, **facts},
        fingerprints={split: images.fingerprint for split, images in dataset.splits.items()},
        details={**({"class_names": list(dataset.names)} if dataset.names else {}), **(details or {})},
        **fields,
    )


def as_source(images: LabelledImages, load: Load) -> IndexedSource:
    return IndexedSource(
        len(images), functools.partial(load, images), images.describe, read=functools.partial(read, images)
    )


def read(images: LabelledImages, indices: Any) -> Stored:
    """`indices` is a tensor, a vector or a scalar, and each field gets its shape."""
    import tensorflow as tf

    def fetch(indices: Any) -> Any:
        encoded = np.array([images.encoded(index) for index in np.ravel(indices).tolist()], object)
        return encoded.reshape(np.shape(indices)), images.labels[indices]

    parts = tf.numpy_function(fetch, [indices], (tf.string, tf.int64), stateful=False)
    return Stored(indices, *(tf.ensure_shape(part, indices.shape) for part in parts))
