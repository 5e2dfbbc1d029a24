"""Labelled images as the harness's indexed sources, and as its `Data`."""

from collections.abc import Callable, Mapping
from typing import Any

from estimator_harness import Data, IndexedSource, tell
from resnet_like.data.discovery import Dataset
from resnet_like.data.images import LabelledImages

Load = Callable[[LabelledImages, Any, Any], Any]
"""Graph code from (images, index, key) to one example."""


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
    return IndexedSource(len(images), lambda index, key: load(images, index, key), images.describe)


def read(images: LabelledImages, index: Any) -> tuple[Any, Any]:
    """The encoded image and its label, as tensors."""
    import tensorflow as tf

    encoded, label = tf.numpy_function(
        lambda i: (images.encoded(int(i)), images.labels[i]), [index], (tf.string, tf.int64), stateful=False
    )
    return tf.ensure_shape(encoded, []), tf.ensure_shape(label, [])
