"""The two SavedModels of a classifier: one takes encoded images, and one the network's float input."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from resnet_like.data.geometry import Geometry
from resnet_like.data.preprocessing import for_evaluation

ENCODED = "binary_input"
FLOATS = "preprocessed_input"


@dataclass(frozen=True)
class Receivers:
    """Each method is a `serving_input_receiver_fn`."""

    geometry: Geometry
    dct_method: str = "INTEGER_ACCURATE"
    as_features: Callable[[tf.Tensor], Any] = lambda images: images
    takes_any_size: bool = False
    dtype: str = "float32"

    def encoded(self) -> Any:
        encoded = tf.compat.v1.placeholder(tf.string, [None], name="input_tensor")
        prepare = tf.autograph.experimental.do_not_convert(lambda x: for_evaluation(x, self.geometry, self.dct_method))
        images = tf.map_fn(prepare, encoded, fn_output_signature=tf.float32)
        return self._receiver(images, {"image_bytes": encoded})

    def floats(self) -> Any:
        side = None if self.takes_any_size else self.geometry.eval_side
        images = tf.compat.v1.placeholder(self.dtype, [None, side, side, 3], "input_tensor")
        return self._receiver(tf.cast(images, tf.float32), images)

    def _receiver(self, images: tf.Tensor, inputs: Any) -> Any:
        features, export = self.as_features(images), tf.estimator.export
        kind = export.ServingInputReceiver if isinstance(features, dict) else export.TensorServingInputReceiver
        return kind(features, inputs)
