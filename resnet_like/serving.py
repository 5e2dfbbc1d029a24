"""The two SavedModels: one takes encoded images, and one the network's float input."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from estimator_harness import Export, Params, Settings
from resnet_like.data.geometry import Geometry, parse_preprocessing_type
from resnet_like.data.images import LabelledImages
from resnet_like.data.preprocessing import for_evaluation


def exports(settings: Settings, validation: LabelledImages | None) -> Sequence[Export]:
    check = functools.partial(_write_accuracy, validation, settings.val_batch_size) if validation else None
    return serving_forms(settings.preprocessing_type, f"{settings.data_format or 'channels_last'}/", check)


def serving_forms(
    preprocessing_type: str, parent: str = "", check: Callable[[Path, Params], None] | None = None
) -> Sequence[Export]:
    geometry = parse_preprocessing_type(preprocessing_type)
    return (
        Export(lambda: _encoded_input(geometry), f"{parent}binary_input", afterwards=check),
        Export(lambda: _float_input(geometry), f"{parent}preprocessed_input"),
    )


def _encoded_input(geometry: Geometry) -> Any:
    encoded = tf.compat.v1.placeholder(tf.string, [None], name="input_tensor")
    images = tf.map_fn(
        lambda one: for_evaluation(one, geometry, "INTEGER_ACCURATE"), encoded, fn_output_signature=tf.float32
    )
    return tf.estimator.export.TensorServingInputReceiver(images, {"image_bytes": encoded})


def _float_input(geometry: Geometry) -> Any:
    images = tf.compat.v1.placeholder(tf.float32, [None, geometry.eval_side, geometry.eval_side, 3], "input_tensor")
    return tf.estimator.export.TensorServingInputReceiver(images, images)


def _write_accuracy(validation: LabelledImages, batch_size: int, folder: Path, params: Params) -> None:
    """Runs the export as a server would load it."""
    hits = 0
    with tf.compat.v1.Session(graph=tf.Graph(), config=params.session_config) as session:
        signature = tf.compat.v1.saved_model.load(session, ["serve"], str(folder)).signature_def["serving_default"]
        for start in range(0, len(validation), batch_size):
            indices = range(len(validation))[start : start + batch_size]
            feeds = {signature.inputs["image_bytes"].name: [validation.encoded(index) for index in indices]}
            hits += int((session.run(signature.outputs["classes"].name, feeds) == validation.labels[indices]).sum())
    report = f"Top-1 accuracy of this export on {len(validation)} validation images: {hits / len(validation):.6f}\n"
    (folder / "model_performance.txt").write_text(report)
