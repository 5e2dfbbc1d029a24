"""Models that stay loaded, and are called with a dictionary of arrays."""

from collections.abc import Mapping
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_harness.tf1.contrib.learn import signatures
from estimator_harness.tf1.contrib.saved_model import get_signature_def_by_key

DEFAULT_TAGS = "serve"


class Predictor:
    _graph: Any
    _session: Any
    _feed_tensors: Mapping[str, Any]
    _fetch_tensors: Mapping[str, Any]

    @property
    def graph(self) -> Any:
        return self._graph

    @property
    def session(self) -> Any:
        return self._session

    @property
    def feed_tensors(self) -> Mapping[str, Any]:
        return self._feed_tensors

    @property
    def fetch_tensors(self) -> Mapping[str, Any]:
        return self._fetch_tensors

    def __call__(self, input_dict: Mapping[str, Any]) -> Any:
        if unknown := set(input_dict.keys()) - set(self.feed_tensors):
            raise ValueError(f"The model has no inputs {sorted(unknown)}. It takes {sorted(self.feed_tensors)}.")
        feeds = {self.feed_tensors[key]: value for key, value in input_dict.items() if value is not None}
        return self.session.run(self.fetch_tensors, feeds)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(feed_tensors={self.feed_tensors}, fetch_tensors={self.fetch_tensors})"

    def _connect(self, input_names: Mapping[str, str], output_names: Mapping[str, str]) -> None:
        self._feed_tensors = {key: self._graph.get_tensor_by_name(name) for key, name in input_names.items()}
        self._fetch_tensors = {key: self._graph.get_tensor_by_name(name) for key, name in output_names.items()}


class SavedModelPredictor(Predictor):
    def __init__(
        self,
        export_dir: Any,
        signature_def_key: str | None = None,
        signature_def: Any = None,
        input_names: Any = None,
        output_names: Any = None,
        tags: str | None = None,
        graph: Any = None,
        config: Any = None,
    ) -> None:
        if (input_names is None) != (output_names is None):
            raise ValueError("Give both input_names and output_names, or neither.")
        if sum(each is not None for each in (signature_def_key, signature_def, input_names)) > 1:
            raise ValueError("Give only one of signature_def_key, signature_def, and input_names with output_names.")
        self._graph = graph or tf.Graph()
        with self._graph.as_default():
            self._session = tf.Session(config=config)
            loaded = tf.saved_model.load(self._session, (tags or DEFAULT_TAGS).split(","), export_dir)
        if input_names is None:
            key = signature_def_key or signatures.DEFAULT_SIGNATURE
            input_names, output_names = _tensor_names(signature_def or get_signature_def_by_key(loaded, key))
        self._connect(input_names, output_names)


class CoreEstimatorPredictor(Predictor):
    def __init__(
        self,
        estimator: Any,
        serving_input_receiver_fn: Any,
        output_key: str | None = None,
        graph: Any = None,
        config: Any = None,
    ) -> None:
        if hasattr(estimator, "fit"):
            raise TypeError("This Estimator is one of tf.contrib.learn. Use from_contrib_estimator.")
        self._graph = graph or tf.Graph()
        with self._graph.as_default():
            receiver = serving_input_receiver_fn()
            spec = estimator.model_fn(receiver.features, None, tf.estimator.ModeKeys.PREDICT, estimator.config)
            output = spec.export_outputs[output_key or signatures.DEFAULT_SIGNATURE]
            self._connect(*_tensor_names(output.as_signature_def(receiver.receiver_tensors)))
            self._session = _restored_session(estimator, config)


class ContribEstimatorPredictor(Predictor):
    def __init__(
        self,
        estimator: Any,
        prediction_input_fn: Any,
        input_alternative_key: str | None = None,
        output_alternative_key: str | None = None,
        graph: Any = None,
        config: Any = None,
    ) -> None:
        if not hasattr(estimator, "fit"):
            raise TypeError("This Estimator is not one of tf.contrib.learn. Use from_estimator.")
        self._graph = graph or tf.Graph()
        with self._graph.as_default():
            inputs, features = signatures.get_input_alternatives(prediction_input_fn())
            model = estimator._get_predict_ops(features)
            self._session = _restored_session(estimator, config)
        outputs, chosen = signatures.get_output_alternatives(model, output_alternative_key)
        self._feed_tensors = inputs[input_alternative_key or signatures.DEFAULT_INPUT_ALTERNATIVE_KEY]
        _, self._fetch_tensors = outputs[chosen]


def _tensor_names(signature: Any) -> list[dict[str, str]]:
    return [{key: info.name for key, info in side.items()} for side in (signature.inputs, signature.outputs)]


def _restored_session(estimator: Any, config: Any) -> Any:
    return tf.train.MonitoredSession(tf.train.ChiefSessionCreator(config=config, checkpoint_dir=estimator.model_dir))
