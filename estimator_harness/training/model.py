"""Connects a workload's `model_fn` and input to the Estimator."""

import inspect
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from estimator_harness.errors import Diverged, UsageError
from estimator_harness.inputs.order import Stream, stream_seed
from estimator_harness.inputs.pipelines import IndexedPipeline, read_forward
from estimator_harness.inputs.sources import IndexedSource, Source
from estimator_harness.lazy import resolved
from estimator_harness.planning.plan import Plan
from estimator_harness.runtime.cluster import Cluster
from estimator_harness.runtime.signals import StopSignal
from estimator_harness.training.integrity import variable_shapes
from estimator_harness.workload import Params

ModeKeys = tf.estimator.ModeKeys


class Model:
    def __init__(self, plan: Plan, cluster: Cluster, config: tf.estimator.RunConfig, signal: StopSignal) -> None:
        self.signal = signal
        self.config = config
        self.workload = plan.workload
        self._plan = plan
        self._cluster = cluster
        self._stored_variables = frozenset(variable_shapes(plan.start.prefix) if plan.start else ())

    def build(self, features: Any, labels: Any, mode: str) -> tf.estimator.EstimatorSpec:
        """Calls the workload's `model_fn` in the default graph."""
        seed = tf.constant(stream_seed(self._plan.settings.seed, Stream.NETWORK), tf.int64)
        # A tensor of this step's own, so that no reader can see the increment that ends the step.
        step = tf.compat.v1.train.get_global_step().read_value() + 0
        with tf.control_dependencies([step]):
            features = tf.nest.map_structure(tf.identity, features)
        params = self.params(
            random_key=tf.stack([seed, step]),
            wrap_optimizer=self._wrap_optimizer,
            stored_variables=self._stored_variables,
        )
        arguments = {"features": features, "labels": labels, "mode": mode, "params": params, "config": self.config}
        return call_with_those_it_takes(self.workload.model_fn, arguments)

    def build_for_training(self) -> tf.estimator.EstimatorSpec:
        """The graph that `Estimator.train` would build, for looking at."""
        tf.compat.v1.set_random_seed(self.config.tf_random_seed)
        tf.compat.v1.train.create_global_step()
        batch = tf.compat.v1.data.make_initializable_iterator(self.training_input()).get_next()
        return self.build(*features_and_labels(batch), ModeKeys.TRAIN)

    def estimator(self, finish: Callable[[tf.estimator.EstimatorSpec], Any]) -> tf.estimator.Estimator:
        """An Estimator whose specs pass through `finish`."""
        return tf.estimator.Estimator(
            lambda features, labels, mode: finish(self.build(features, labels, mode)), config=self.config
        )

    def training_input(self) -> tf.data.Dataset:
        source = self._plan.data.train
        if source is None:
            raise UsageError(f"The workload {self.workload.name} has no training data. Use --eval_only.")
        if isinstance(source, IndexedSource):
            return self._pipeline(source).training_batches(self._plan.steps)
        shard = self._cluster.shard
        batches = self._call_input_fn(source, ModeKeys.TRAIN).repeat()
        return read_forward(batches.shard(shard.count, shard.index), self._plan.first_step, self.signal)

    def evaluation_input(self, source: Source) -> tf.data.Dataset:
        if isinstance(source, IndexedSource):
            return self._pipeline(source).evaluation_batches()
        shard = self._cluster.shard
        return self._call_input_fn(source, ModeKeys.EVAL).shard(shard.count, shard.index)

    def divergence(self, what: str, step: int) -> Diverged:
        """`step` is the one that the batch led to."""
        if step == 0:
            return Diverged(what, step)
        if isinstance(source := self._plan.data.train, IndexedSource):
            return Diverged(what, step, self._pipeline(source).describe_training_step(step - 1))
        return Diverged(what, step, [f"batch {step} of the input_fn, counted from 1 across its repeats"])

    def blame_training_step(self, step: int) -> None:
        """After a failure, raises a `UsageError` if an example is its cause."""
        if isinstance(source := self._plan.data.train, IndexedSource):
            self._pipeline(source).blame_training_step(step)

    def blame_evaluation_batch(self, batch: int) -> None:
        if isinstance(source := self._plan.data.validation, IndexedSource):
            self._pipeline(source).blame_evaluation_batch(batch)

    def _pipeline(self, source: IndexedSource) -> IndexedPipeline:
        return IndexedPipeline(source, self._plan.data.batch_size, self._plan.settings.seed, self._cluster.shard)

    def _call_input_fn(self, input_fn: Callable[..., Any], mode: str) -> tf.data.Dataset:
        dataset = call_with_those_it_takes(input_fn, {"mode": mode, "params": self.params(), "config": self.config})
        if not isinstance(dataset, tf.data.Dataset):
            raise UsageError("An input_fn must return its tf.data.Dataset, so that a resume can skip ahead in it.")
        return dataset

    def params(self, **extras: Any) -> Params:
        plan = self._plan
        values = {**plan.data.facts, **plan.settings}
        return Params(values, shard=self._cluster.shard, recorded_flags=plan.recorded_flags, **extras)

    def job_params(self, step: int) -> Params:
        trained_on = self._plan.record.start.get("data_details", {}) if self._plan.record else {}
        return self.params(step=step, trained_on=trained_on, session_config=self.config.session_config)

    def _wrap_optimizer(self, optimizer: Any, loss_scale: float | None = None) -> Any:
        optimizer = self._cluster.average_gradients(optimizer)
        if loss_scale in (None, 1):
            return optimizer
        return tf.compat.v1.mixed_precision.MixedPrecisionLossScaleOptimizer(optimizer, loss_scale)


def features_and_labels(batch: Any) -> tuple[Any, Any]:
    return batch if isinstance(batch, tuple) else (batch, None)


def call_with_those_it_takes(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    accepted = inspect.signature(resolved(function)).parameters
    return function(**{name: value for name, value in arguments.items() if name in accepted})
