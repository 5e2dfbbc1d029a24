"""Connects a workload's `model_fn` and input to the Estimator."""

import contextlib
import itertools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from estimator_harness.api.sources import Shard
from estimator_harness.api.workload import Params
from estimator_harness.base.console import warn
from estimator_harness.base.errors import UsageError
from estimator_harness.base.lazy import call_with_those_it_takes
from estimator_harness.distributed.cluster import Cluster
from estimator_harness.distributed.loss_scale import DynamicLossScale, LossScale
from estimator_harness.distributed.optimizers import wrapped
from estimator_harness.distributed.replicas import MirroredReplica, RankReplica, Replica
from estimator_harness.engine.core.across_devices import check_loss_is_own
from estimator_harness.engine.core.across_ranks import check_gradients_are_averaged
from estimator_harness.engine.core.integrity import open_checkpoint, variable_shapes
from estimator_harness.engine.model.model_input import ModeKeys, ModelInput, Part, features_and_labels
from estimator_harness.hardware.precision import uses_onednn
from estimator_harness.hardware.signals import StopSignal
from estimator_harness.hardware.volume_gradients import fastest_filter_gradients
from estimator_harness.inputs.order import Stream, stream_seed
from estimator_harness.inputs.sharing import batch_size_of
from estimator_harness.planning.plan import Plan
from estimator_harness.tf1.internals import without_autograph_within


class Model:
    def __init__(self, plan: Plan, cluster: Cluster, config: tf.estimator.RunConfig, signal: StopSignal) -> None:
        self.signal = signal
        self.config = config
        self.cluster = cluster
        self.workload = plan.workload
        self._plan = plan
        self._stored_variables = frozenset(variable_shapes(plan.start.prefix) if plan.start else ())
        mirrors = config.train_distribute.num_replicas_in_sync if config.train_distribute else 1
        self.input = ModelInput(plan, cluster.shard, mirrors, self.params(), config, signal)

    def build(self, features: Any, labels: Any, mode: str) -> tf.estimator.EstimatorSpec:
        """Calls the workload's `model_fn` in the default graph."""
        shard = self.cluster.shard
        if mode != ModeKeys.TRAIN:
            return self._call(Part(features, labels, first=0, share=1), mode, shard, Replica())
        context = tf.distribute.get_replica_context()
        if is_mirrored := context.num_replicas_in_sync > 1:
            shard = Shard(int(tf.get_static_value(context.replica_id_in_sync_group)), context.num_replicas_in_sync)
        part = self.input.part(features, labels, shard)
        if is_mirrored:
            spec = self._call(part, mode, shard, MirroredReplica(part.share))
            check_loss_is_own(spec.loss, shard.index)
            return spec
        if shard.count == 1:
            return self._call(part, mode, shard, Replica())
        # Only now, as every rank's input must shuffle alike. Stateful dropout must not.
        tf.compat.v1.set_random_seed((self.config.tf_random_seed + shard.index) % 2**31)
        spec = self._call(part, mode, shard, RankReplica(self.cluster, part.share))
        check_gradients_are_averaged(spec.train_op, shard.count)
        return spec

    def build_for_training(self) -> tf.estimator.EstimatorSpec:
        """The graph that `Estimator.train` would build for the first replica, for looking at."""
        tf.compat.v1.set_random_seed(self.config.tf_random_seed)
        tf.compat.v1.train.create_global_step()
        batch = tf.compat.v1.data.make_initializable_iterator(self.input.training()).get_next()
        return self.build(*features_and_labels(batch), ModeKeys.TRAIN)

    def estimator(self, finish: Callable[[tf.estimator.EstimatorSpec], Any]) -> tf.estimator.Estimator:
        """An Estimator whose specs pass through `finish`."""
        # Mirroring would put the workload's code through AutoGraph, which one device does not.
        build = without_autograph_within(lambda *batch: finish(self.build(*batch)))
        return tf.estimator.Estimator(lambda features, labels, mode: build(features, labels, mode), config=self.config)

    def params(self, **extras: Any) -> Params:
        plan = self._plan
        ours = {"shard": self.cluster.shard, "replica_count": plan.settings.replica_count, **extras}
        ours["stored_variables"] = self._stored_variables
        known = {"batch_size": plan.data.batch_size, **plan.data.facts, **plan.settings}
        return Params({**known, "recorded_flags": plan.recorded_flags, **ours, **plan.data.params})

    def job_params(self, step: int) -> Params:
        return self.params(
            step=step,
            trained_on=self._plan.asked.trained_on,
            session_config=self.config.session_config,
            validation_batches=self.input.validation_batches,
        )

    def _call(self, part: Part, mode: str, shard: Shard, replica: Replica) -> tf.estimator.EstimatorSpec:
        # A tensor of this step's own, so that no reader can see the increment that ends the step.
        step = tf.compat.v1.train.get_global_step().read_value() + 0
        with tf.control_dependencies([step]):
            features = tf.nest.map_structure(tf.identity, part.features)
        numbers = itertools.count()
        params = self.params(
            shard=shard,
            **self._keys(step, part),
            wrap_optimizer=lambda optimizer, loss_scale=None: self._wrap(optimizer, replica, loss_scale, next(numbers)),
            mean_over_replicas=replica.mean,
        )
        arguments = {"features": features, "labels": part.labels, "mode": mode, "params": params, "config": self.config}
        with self._choosing_kernels(mode):
            spec = call_with_those_it_takes(self.workload.model_fn, arguments)
        if hasattr(spec, "as_estimator_spec"):  # A TPUEstimatorSpec.
            spec = spec.as_estimator_spec()
        if not isinstance(spec, tf.estimator.EstimatorSpec):
            raise UsageError(f"The model_fn returned a {type(spec).__name__} in mode {mode}. Return an EstimatorSpec.")
        is_unscaled = mode == ModeKeys.TRAIN and shard.index == 0 and not next(numbers)
        if is_unscaled and self._plan.settings.use_amp and self._plan.settings.amp_dtype == "float16":
            warn("The loss is not scaled, so small gradients may vanish in float16. Use params.wrap_optimizer.")
        return replica.finish(spec)

    def _choosing_kernels(self, mode: str) -> contextlib.AbstractContextManager[None]:
        settings = self._plan.settings
        runs_on_onednn = uses_onednn() and not (settings.num_gpus or settings.use_xla)
        if mode == ModeKeys.TRAIN and runs_on_onednn:
            return fastest_filter_gradients()
        return contextlib.nullcontext()

    def _keys(self, step: tf.Tensor, part: Part) -> dict[str, tf.Tensor]:
        seed, first = self._plan.settings.seed, tf.cast(part.first, tf.int64)
        own_seed = tf.bitwise.bitwise_xor(tf.constant(stream_seed(seed, Stream.NETWORK), tf.int64), first)
        count = tf.cast(batch_size_of([part.features, part.labels]), tf.int64)
        positions = step * self._plan.data.batch_size + first + tf.range(count)
        seeds = tf.fill([count], tf.constant(stream_seed(seed, Stream.NETWORK_EXAMPLES), tf.int64))
        return {"random_key": tf.stack([own_seed, step]), "example_keys": tf.stack([seeds, positions], axis=1)}

    def _wrap(self, optimizer: Any, replica: Replica, loss_scale: float | None, number: int) -> Any:
        if self._plan.settings.use_amp:
            return wrapped(optimizer, replica, DynamicLossScale(loss_scale, number, self._stored))
        is_needless = replica.count == 1 and loss_scale in (None, 1)
        return optimizer if is_needless else wrapped(optimizer, replica, LossScale(loss_scale or 1))

    def _stored(self, name: str) -> Any:
        return (
            open_checkpoint(self._plan.checkpoint.prefix).get_tensor(name) if name in self._stored_variables else None
        )
