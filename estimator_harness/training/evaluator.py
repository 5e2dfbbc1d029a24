"""Evaluation in a graph and a session that are built once and live as long as the launch."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_harness.errors import UsageError
from estimator_harness.inputs.sources import Source
from estimator_harness.run_folder.checkpoints import Checkpoint
from estimator_harness.run_folder.metrics import Row
from estimator_harness.training.model import ModeKeys, Model
from estimator_harness.training.weights import GraphState, Snapshot
from estimator_harness.workload import Goal


class Evaluator:
    def __init__(self, model: Model, source: Source, goal: Goal) -> None:
        self._model = model
        self._source = source
        self._goal = goal

    def evaluate(self, weights: Snapshot | Checkpoint, is_cancelled: Callable[[], object] = bool) -> Row | None:
        """The metrics over the whole validation set, or None if it was cancelled on the way."""
        graph = self._graph
        graph.reset(weights)
        for batch in itertools.count():
            if is_cancelled():
                return None
            try:
                graph.run_batch()
            except tf.errors.OutOfRangeError:
                break
            except tf.errors.OpError:
                self._model.blame_evaluation_batch(batch)
                raise
        if batch == 0:
            raise UsageError("The validation input is empty. Check --data_dir.")
        return {"step": weights.step, "split": "eval", **graph.results()}

    def close(self) -> None:
        if "_graph" in vars(self):
            self._graph.session.close()

    @functools.cached_property
    def _graph(self) -> "_EvaluationGraph":
        with tf.Graph().as_default():
            return _EvaluationGraph(self._model, self._source, self._goal)


class _EvaluationGraph:
    def __init__(self, model: Model, source: Source, goal: Goal) -> None:
        tf.compat.v1.set_random_seed(model.config.tf_random_seed)
        tf.compat.v1.train.create_global_step()
        with tf.device("/cpu:0"):
            iterator = tf.compat.v1.data.make_initializable_iterator(model.evaluation_input(source))
            batch = iterator.get_next()
        features, labels = batch if isinstance(batch, tuple) else (batch, None)
        spec = model.build(features, labels, ModeKeys.EVAL)

        # Estimator averages the batches' losses, which over-weights a short last batch.
        size = tf.shape(tf.nest.flatten(features)[0])[0]
        metrics = {"loss": tf.compat.v1.metrics.mean(spec.loss, weights=size)}
        for name, metric in spec.eval_metric_ops.items():
            metrics[name] = metric if isinstance(metric, tuple) else (metric.result(), metric.updates)
        if goal.metric not in metrics:
            raise UsageError(f"The workload ranks by {goal.metric!r}, but its metrics are {', '.join(metrics)}.")
        self._values = {name: value for name, (value, _) in sorted(metrics.items())}
        self._update = tf.group([update for _, update in metrics.values()])
        self._restart_input = iterator.initializer

        self._hooks = spec.evaluation_hooks
        for hook in self._hooks:
            hook.begin()
        self._state = GraphState(spec.scaffold)
        scaffold = tf.compat.v1.train.Scaffold(saver=self._state.saver, copy_from_scaffold=spec.scaffold).finalize()
        self._reset_metrics = scaffold.local_init_op
        self.session = tf.compat.v1.Session(config=model.config.session_config)

    def reset(self, weights: Snapshot | Checkpoint) -> None:
        if isinstance(weights, Snapshot):
            self._state.load(self.session, weights)
        else:
            self._state.check_fits(weights.prefix, allow_extra=True)
            self._state.saver.restore(self.session, str(weights.prefix))
        self.session.run(self._reset_metrics)
        self.session.run(self._restart_input)
        for hook in self._hooks:
            hook.after_create_session(self.session, tf.train.Coordinator())

    def run_batch(self) -> None:
        # By hand, because a MonitoredSession would close the session after one pass.
        train = tf.compat.v1.train
        context = train.SessionRunContext(train.SessionRunArgs(self._update), self.session)
        requests = [hook.before_run(context) or train.SessionRunArgs([]) for hook in self._hooks]
        feeds = {tensor: value for request in requests for tensor, value in (request.feed_dict or {}).items()}
        fetches = [[] if request.fetches is None else request.fetches for request in requests]
        _, results = self.session.run([self._update, fetches], feeds)
        for hook, result in zip(self._hooks, results, strict=True):
            hook.after_run(context, train.SessionRunValues(result, options=None, run_metadata=None))

    def results(self) -> dict[str, Any]:
        values = self.session.run(self._values)
        for hook in self._hooks:
            hook.end(self.session)
        return {name: np.asarray(value).tolist() for name, value in values.items() if not isinstance(value, bytes)}
