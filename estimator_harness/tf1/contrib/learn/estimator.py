"""The first Estimator, with `fit`, and with arrays as an alternative to an `input_fn`."""

import copy
import functools
import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.util.function_utils import fn_args

from estimator_harness.base.errors import Unsupported
from estimator_harness.tf1.contrib.learn import signatures
from estimator_harness.tf1.contrib.learn.core import CoreEstimator, evaluation_spec, training_spec
from estimator_harness.tf1.contrib.learn.inputs.arrays import ArrayFeeder
from estimator_harness.tf1.contrib.learn.keys import ModeKeys
from estimator_harness.tf1.contrib.learn.metric_spec import metric_ops
from estimator_harness.tf1.contrib.learn.model_fn_ops import ModelFnOps
from estimator_harness.tf1.contrib.learn.monitors import replace_monitors_with_hooks
from estimator_harness.tf1.contrib.learn.run_config import RunConfig
from estimator_harness.tf1.contrib.named_arguments import call_offering


class NotFittedError(ValueError, AttributeError):
    """Raised when an Estimator has no checkpoint yet."""


class GraphRewriteSpec(NamedTuple):
    tags: Sequence[str]
    transforms: Sequence[str]


_FOR_SERVING = (GraphRewriteSpec(("serve",), ()),)


class Estimator:
    def __init__(
        self,
        model_fn: Any = None,
        model_dir: Any = None,
        config: Any = None,
        params: Any = None,
        feature_engineering_fn: Any = None,
    ) -> None:
        config = config or RunConfig()
        if model_dir and config.model_dir and model_dir != config.model_dir:
            raise ValueError(f"model_dir is {model_dir}, but the RunConfig says {config.model_dir}.")
        if model_fn and params is not None and "params" not in fn_args(model_fn):
            raise ValueError("The Estimator was given params, but its model_fn takes none.")
        self._config = config if config.model_dir else config.replace(model_dir=model_dir or tempfile.mkdtemp())
        self._model_dir = self._config.model_dir
        self._model_fn = model_fn
        self._feature_engineering_fn = feature_engineering_fn
        self._label_specs: Any = None
        self.params = params

    @property
    def config(self) -> Any:
        return copy.deepcopy(self._config)

    @property
    def model_dir(self) -> Any:
        return self._model_dir

    @property
    def model_fn(self) -> Callable[..., ModelFnOps]:
        return lambda features, labels, mode, config: self._call_model_fn(features, labels, mode, config=config)

    def get_variable_names(self) -> list[str]:
        return [name for name, _ in tf.train.list_variables(self.model_dir)]

    def get_variable_value(self, name: str) -> Any:
        return tf.train.load_variable(self.model_dir, name)

    def fit(
        self,
        x: Any = None,
        y: Any = None,
        input_fn: Any = None,
        steps: int | None = None,
        batch_size: int | None = None,
        monitors: Any = None,
        max_steps: int | None = None,
    ) -> "Estimator":
        input_fn, feed_fn = _input(x, y, input_fn, batch_size, for_training=True)
        hooks = [*_feeding(feed_fn), *replace_monitors_with_hooks(monitors, self)]

        def model_fn(features: Any, labels: Any) -> Any:
            return training_spec(self._get_train_ops(features, labels))

        core = CoreEstimator(model_fn, config=self._config)
        core.train(functools.partial(self._labelled_batch, input_fn), hooks, steps, max_steps)
        return self

    def partial_fit(
        self,
        x: Any = None,
        y: Any = None,
        input_fn: Any = None,
        steps: int | None = 1,
        batch_size: int | None = None,
        monitors: Any = None,
    ) -> "Estimator":
        return self.fit(x, y, input_fn, steps, batch_size, monitors)

    def evaluate(
        self,
        x: Any = None,
        y: Any = None,
        input_fn: Any = None,
        feed_fn: Any = None,
        batch_size: int | None = None,
        steps: int | None = None,
        metrics: Any = None,
        name: str | None = None,
        checkpoint_path: Any = None,
        hooks: Any = None,
        log_progress: bool = True,
    ) -> Any:
        input_fn, feed_arrays = _input(x, y, input_fn, batch_size)

        def model_fn(features: Any, labels: Any) -> Any:
            return evaluation_spec(self._get_eval_ops(features, labels, metrics))

        return CoreEstimator(model_fn, config=self._config).evaluate(
            functools.partial(self._labelled_batch, input_fn),
            steps or None,
            [*(hooks or ()), *_feeding(feed_arrays or feed_fn)],
            checkpoint_path or self._latest_checkpoint(),
            name,
        )

    def predict(
        self,
        x: Any = None,
        input_fn: Any = None,
        batch_size: int | None = None,
        outputs: Sequence[str] | None = None,
        as_iterable: bool = True,
        iterate_batches: bool = False,
    ) -> Any:
        """Without `as_iterable`, returns the predictions for all of `x`, or for the first batch of `input_fn`."""
        input_fn, feed_fn = _input(x, None, input_fn, batch_size)
        checkpoint = self._latest_checkpoint()
        with tf.Graph().as_default():
            tf.set_random_seed(self._config.tf_random_seed)
            tf.train.create_global_step()
            batch = input_fn()
            model = self._get_predict_ops(batch[0] if isinstance(batch, list | tuple) else batch)
            fetches = _selected(model.predictions, outputs)
            # As in 1.15, an input without a queue or a feed counts as a constant, even if it is a dataset.
            goes_on = feed_fn or (as_iterable and tf.get_collection(tf.GraphKeys.QUEUE_RUNNERS))
            config = self._config.session_config or tf.ConfigProto(allow_soft_placement=True)
            creator = tf.train.ChiefSessionCreator(model.scaffold, "", config, None, checkpoint)
            batches = _fetched(tf.train.MonitoredSession(creator, _feeding(feed_fn)), fetches, only_once=not goes_on)
        if not as_iterable:
            found = list(batches)
            return found[0] if len(found) == 1 else tf.nest.map_structure(lambda *parts: np.concatenate(parts), *found)
        return batches if iterate_batches else (example for each in batches for example in _examples(each))

    def export_savedmodel(
        self,
        export_dir_base: Any,
        serving_input_fn: Callable[[], signatures.InputFnOps],
        default_output_alternative_key: str | None = None,
        assets_extra: Any = None,
        as_text: bool = False,
        checkpoint_path: Any = None,
        graph_rewrite_specs: Sequence[GraphRewriteSpec] = _FOR_SERVING,
        strip_default_attrs: bool = False,
    ) -> Any:
        if tf.nest.flatten(graph_rewrite_specs) != ["serve"]:
            raise Unsupported("export_savedmodel does not support graph_rewrite_specs. Leave them out.")

        received: Any = None

        def receiver_fn() -> Any:
            nonlocal received
            received = serving_input_fn()
            return tf.estimator.export.ServingInputReceiver(received.features, received.default_inputs)

        def serving_spec(features: Any, labels: None) -> Any:
            model = self._call_model_fn(features, labels, ModeKeys.INFER)
            outputs = signatures.export_outputs(model, received.default_inputs, default_output_alternative_key)
            return tf.estimator.EstimatorSpec(ModeKeys.INFER, {}, export_outputs=outputs, scaffold=model.scaffold)

        checkpoint = checkpoint_path or self._latest_checkpoint()
        return CoreEstimator(serving_spec, config=self._config).export_savedmodel(
            export_dir_base, receiver_fn, assets_extra, as_text, checkpoint, strip_default_attrs
        )

    def _latest_checkpoint(self) -> Any:
        if checkpoint := tf.train.latest_checkpoint(self.model_dir):
            return checkpoint
        raise NotFittedError(f"There is no checkpoint in {self.model_dir}. Train the model first.")

    def _labelled_batch(self, input_fn: Any) -> tuple[Any, Any]:
        features, labels = input_fn()
        if labels is not None and self._label_specs is None:
            self._label_specs = tf.nest.map_structure(tf.type_spec_from_value, labels)
        return features, labels

    def _get_train_ops(self, features: Any, labels: Any) -> ModelFnOps:
        return self._call_model_fn(features, labels, ModeKeys.TRAIN)

    def _get_eval_ops(self, features: Any, labels: Any, metrics: Any) -> ModelFnOps:
        return self._call_model_fn(features, labels, ModeKeys.EVAL, metrics)

    def _get_predict_ops(self, features: Any) -> ModelFnOps:
        """Builds the prediction graph with placeholders for the labels, as many models always compute their loss."""
        return self._call_model_fn(features, tf.nest.map_structure(_placeholder, self._label_specs), ModeKeys.INFER)

    def _call_model_fn(
        self, features: Any, labels: Any, mode: str, metrics: Any = None, config: Any = None
    ) -> ModelFnOps:
        if self._feature_engineering_fn:
            features, labels = self._feature_engineering_fn(features, labels)
        offered = {"mode": mode, "params": self.params, "config": config or self.config, "model_dir": self.model_dir}
        returned = call_offering(self._model_fn, offered, features, labels)
        if not isinstance(returned, ModelFnOps) and len(returned) != 3:
            raise ValueError("The model_fn must return ModelFnOps, or the predictions, the loss and the train_op.")
        model = returned if isinstance(returned, ModelFnOps) else ModelFnOps(mode, *returned)
        model.eval_metric_ops.update(metric_ops(metrics or {}, features, labels, model.predictions))
        return model


class SKCompat:
    """An Estimator with the methods of scikit-learn."""

    def __init__(self, estimator: Estimator) -> None:
        self._estimator = estimator

    def fit(
        self,
        x: Any,
        y: Any,
        batch_size: int | None = 128,
        steps: int | None = None,
        max_steps: int | None = None,
        monitors: Any = None,
    ) -> "SKCompat":
        self._estimator.fit(x, y, None, steps, batch_size, monitors, max_steps)
        return self

    def score(
        self,
        x: Any,
        y: Any,
        batch_size: int | None = 128,
        steps: int | None = None,
        metrics: Any = None,
        name: str | None = None,
    ) -> Any:
        return self._estimator.evaluate(x, y, batch_size=batch_size, steps=steps, metrics=metrics, name=name)

    def predict(self, x: Any, batch_size: int | None = 128, outputs: Sequence[str] | None = None) -> Any:
        """Returns all predictions, even of a canned Estimator whose own `predict` gives only the classes."""
        return Estimator.predict(self._estimator, x, None, batch_size, outputs, as_iterable=False)


def _input(x: Any, y: Any, input_fn: Any, batch_size: int | None, *, for_training: bool = False) -> tuple[Any, Any]:
    """Returns an `input_fn`, and the function that feeds it if it needs one."""
    if input_fn is None and x is not None:
        feeder = ArrayFeeder(x, y, batch_size, for_training=for_training)
        return feeder.input_fn, feeder.feed_fn
    if input_fn is None or any(each is not None for each in (x, y, batch_size)):
        raise ValueError("Give either an input_fn, or x with its y and batch_size.")
    return input_fn, None


def _feeding(feed_fn: Any) -> list[Any]:
    return [tf.train.FeedFnHook(feed_fn)] if feed_fn else []


def _placeholder(spec: Any) -> Any:
    if spec is None:
        return None
    if isinstance(spec, tf.SparseTensorSpec):
        return tf.sparse_placeholder(spec.dtype)
    return tf.placeholder(spec.dtype, [None, *spec.shape[1:]] if spec.shape.rank else spec.shape)


def _selected(predictions: Any, outputs: Sequence[str] | None) -> Any:
    if not outputs:
        return predictions
    if not isinstance(predictions, dict) or not any(key in outputs for key in predictions):
        raise ValueError(f"The predictions are not a dict with any of the keys {outputs}.")
    return {key: tensor for key, tensor in predictions.items() if key in outputs}


def _fetched(session: Any, fetches: Any, *, only_once: bool) -> Iterator[Any]:
    with session:
        while not session.should_stop():
            yield session.run(fetches)
            if only_once:
                return


def _examples(batch: Any) -> Any:
    if not isinstance(batch, dict):
        return batch
    count = len(next(iter(batch.values())))
    return ({key: values[index] for key, values in batch.items()} for index in range(count))
