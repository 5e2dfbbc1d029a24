"""The outputs of a network in prediction mode, and the export and loading of its SavedModel."""

from typing import Any

import tensorflow as tf

from estimator_harness import Predict, UsageError

v1 = tf.compat.v1


def prediction_spec(logits: tf.Tensor) -> tf.estimator.EstimatorSpec:
    """Returns the spec for prediction, which exports logits, probabilities and class numbers.

    A launch fetches only the logits, because it blends the sliding windows before it takes the arg-max.
    """
    outputs = {
        "logits": logits,
        "probabilities": tf.nn.softmax(logits, name="output_node"),
        "predictions": tf.argmax(logits, axis=-1, name="predictions"),
    }
    return tf.estimator.EstimatorSpec(
        tf.estimator.ModeKeys.PREDICT,
        predictions=logits,
        export_outputs={"serving_default": tf.estimator.export.PredictOutput(outputs)},
    )


def float_input(spatial_axes: int, channels: int) -> Any:
    """Returns a serving input receiver for a batch of float32 images of any size."""
    volumes = v1.placeholder(tf.float32, [None] * (1 + spatial_axes) + [channels], name="input_node")
    return tf.estimator.export.TensorServingInputReceiver(volumes, volumes)


def load_saved_model(folder: str, session_config: Any) -> Predict:
    """Loads a SavedModel, and returns a function from a batch of images to their logits."""
    session = v1.Session(graph=tf.Graph(), config=session_config)
    try:
        with session.graph.as_default():
            signature = v1.saved_model.load(session, ["serve"], folder).signature_def["serving_default"]
    except (OSError, RuntimeError, ValueError, tf.errors.OpError) as error:
        reason = str(error).strip().splitlines()[0]
        raise UsageError(f"The SavedModel {folder} cannot be loaded: {reason}. Export it again.") from None
    outputs = [signature.outputs["logits"]] if "logits" in signature.outputs else list(signature.outputs.values())
    if len(signature.inputs) != 1 or len(outputs) != 1:
        raise UsageError(f"The SavedModel {folder} must have one input, and logits as an output. Export it again.")
    (feed,) = signature.inputs.values()

    def predict(batch: Any) -> Any:
        try:
            return session.run(outputs[0].name, {feed.name: batch})
        except (ValueError, tf.errors.InvalidArgumentError):
            raise UsageError(
                f"The SavedModel {folder} does not accept an input of shape {batch.shape}. Check --data and --dim."
            ) from None

    return predict
