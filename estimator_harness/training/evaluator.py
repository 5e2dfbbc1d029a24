"""Evaluation, by the `model_fn`'s metrics or by the workload's own evaluator."""

import functools
import itertools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_harness.errors import UsageError
from estimator_harness.inputs.sources import Source
from estimator_harness.planning.plan import Plan
from estimator_harness.run_folder.checkpoints import Checkpoint
from estimator_harness.run_folder.metrics import Row
from estimator_harness.training.inference import InferenceGraph, Predictor, Weights
from estimator_harness.training.model import ModeKeys, Model, features_and_labels

Interruption = Callable[[], None]
"""Called before each batch. It may raise, to abandon the evaluation."""


class Evaluator:
    def __init__(self, plan: Plan, model: Model) -> None:
        self._plan = plan
        self._model = model
        self._predictor = Predictor(model)

    def evaluate(self, weights: Weights, interrupt: Interruption = lambda: None) -> Row:
        workload = self._plan.workload
        if workload.evaluator:
            predict = self._predictor.with_weights(weights)

            def interruptible(features: Any) -> Any:
                interrupt()
                return predict(features)

            results = workload.evaluator(interruptible, self._model.job_params(weights.step))
        else:
            results = self._metric_ops.run(weights, interrupt)
        if workload.goal.metric not in results:
            raise UsageError(
                f"The workload ranks by {workload.goal.metric!r}, but its metrics are {', '.join(results)}."
            )
        # A metric may also be a serialized summary, which JSON cannot hold.
        numbers = {name: np.asarray(value).tolist() for name, value in results.items() if not isinstance(value, bytes)}
        return {"step": weights.step, "split": "eval", **dict(sorted(numbers.items()))}

    def check_fits(self, checkpoint: Checkpoint) -> None:
        """A workload's own evaluator has no graph until it runs."""
        if not self._plan.workload.evaluator:
            self._metric_ops.graph.load(checkpoint)

    @functools.cached_property
    def _metric_ops(self) -> "_MetricOps":
        assert self._plan.data.validation is not None
        return _MetricOps(self._model, self._plan.data.validation)


class _MetricOps:
    """What `Estimator.evaluate` computes, without building the graph again each time."""

    def __init__(self, model: Model, source: Source) -> None:
        self._model = model
        self.graph = InferenceGraph(model, lambda: self._build(source))
        self._hooks = self.graph.spec.evaluation_hooks

    def run(self, weights: Weights, interrupt: Interruption) -> Mapping[str, Any]:
        self.graph.load(weights)
        # Hooks look tensors up in the default graph, which is otherwise the training graph.
        with self.graph.session.graph.as_default():
            return self._run_pass(self.graph.session, interrupt)

    def _run_pass(self, session: tf.compat.v1.Session, interrupt: Interruption) -> Mapping[str, Any]:
        session.run(self._restart_input)
        for hook in self._hooks:
            hook.after_create_session(session, tf.train.Coordinator())
        for batch in itertools.count():
            interrupt()
            try:
                if self._run_batch(session).stop_requested:
                    break
            except tf.errors.OutOfRangeError:
                if batch == 0:
                    raise UsageError("The validation input is empty. Check --data_dir.") from None
                break
            except tf.errors.OpError:
                self._model.blame_evaluation_batch(batch)
                raise
        # Closes the input now. An autotuned one can take as long to close as it has been open.
        session.run(self._restart_input)
        values: dict[str, Any] = session.run(self._values)
        for hook in self._hooks:
            hook.end(session)
        return values

    def _build(self, source: Source) -> tf.estimator.EstimatorSpec:
        with tf.device("/cpu:0"):
            iterator = tf.compat.v1.data.make_initializable_iterator(self._model.evaluation_input(source))
            batch = iterator.get_next()
        features, labels = features_and_labels(batch)
        spec = self._model.build(features, labels, ModeKeys.EVAL)

        # Estimator averages the batches' losses, which over-weights a short last batch.
        metrics = {"loss": tf.compat.v1.metrics.mean(spec.loss, weights=_batch_size(features, labels))}
        for name, metric in spec.eval_metric_ops.items():
            metrics[name] = metric if isinstance(metric, tuple) else (metric.result(), metric.updates)
        self._values = {name: value for name, (value, _) in metrics.items()}
        self._update = tf.group([update for _, update in metrics.values()])
        self._restart_input = iterator.initializer
        for hook in spec.evaluation_hooks:
            hook.begin()
        return spec

    def _run_batch(self, session: tf.compat.v1.Session) -> tf.compat.v1.train.SessionRunContext:
        # By hand, because a MonitoredSession would close the session after one pass.
        train = tf.compat.v1.train
        context = train.SessionRunContext(train.SessionRunArgs(self._update), session)
        requests = [hook.before_run(context) or train.SessionRunArgs([]) for hook in self._hooks]
        feeds = {tensor: value for request in requests for tensor, value in (request.feed_dict or {}).items()}
        fetches: list[Any] = [[] if request.fetches is None else request.fetches for request in requests]
        _, results = session.run([self._update, fetches], feeds)
        for hook, result in zip(self._hooks, results, strict=True):
            hook.after_run(context, train.SessionRunValues(result, options=None, run_metadata=None))
        return context


def _batch_size(features: Any, labels: Any) -> Any:
    tensors = (part for part in tf.nest.flatten([labels, features]) if part is not None and part.shape.rank != 0)
    return next((tf.shape(tensor)[0] for tensor in tensors), 1)
