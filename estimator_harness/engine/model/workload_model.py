"""Connects a workload's `model_fn` and input to the Estimator."""

import contextlib
import copy
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from estimator_harness.api.sources import Shard
from estimator_harness.api.workload import Params
from estimator_harness.base.console import warn
from estimator_harness.base.errors import UsageError
from estimator_harness.base.signatures import call_with_accepted_arguments
from estimator_harness.distributed.cluster import Cluster
from estimator_harness.distributed.loss_scale import DynamicLossScale, LossScale
from estimator_harness.distributed.optimizers import wrapped
from estimator_harness.distributed.replicas import MirroredReplica, RankReplica, Replica
from estimator_harness.engine.core.graph_analysis.mirrored_loss import includes_other_replicas
from estimator_harness.engine.core.graph_analysis.per_rank_state import per_rank_trainable_variables
from estimator_harness.engine.core.integrity import open_checkpoint, variable_shapes
from estimator_harness.engine.model.model_input import ModeKeys, ModelInput, Part, features_and_labels
from estimator_harness.engine.model.repeatable_graph import RepeatableGraph
from estimator_harness.hardware.configs import for_cpu_kernels
from estimator_harness.hardware.cpu_kernels.choice import instruction_set, multiplies_in_bfloat16
from estimator_harness.hardware.cpu_kernels.sessions import use_cpu_kernels
from estimator_harness.hardware.precision import uses_onednn
from estimator_harness.hardware.signals import StopSignal
from estimator_harness.hardware.volume_gradients import fastest_filter_gradients
from estimator_harness.inputs.order import Stream, stream_seed
from estimator_harness.inputs.sharing import batch_size_of
from estimator_harness.planning.plan import Plan
from estimator_harness.tf1.internals import without_autograph_within


class Model:
    """A workload's `model_fn` and input, bound to this process's rank, run config and signal listener."""

    training_graph: RepeatableGraph
    """The training graph that is being built or run."""

    def __init__(self, plan: Plan, cluster: Cluster, config: tf.estimator.RunConfig, signal: StopSignal) -> None:
        self.signal = signal
        self.config = config
        self.cluster = cluster
        self.workload = plan.workload
        self._plan = plan
        self._stored_variables = frozenset(variable_shapes(plan.start.prefix) if plan.start else ())
        self.mirrors = config.train_distribute.num_replicas_in_sync if config.train_distribute else 1
        self.input = ModelInput(plan, cluster.shard, self.mirrors, self.params(), config)
        self._training_specs: list[tf.estimator.EstimatorSpec] = []
        settings = plan.settings
        self._runs_on_onednn = uses_onednn() and not (settings.num_gpus or settings.use_xla)
        self._has_cpu_kernels = self._runs_on_onednn and bool(instruction_set())
        self._in_bfloat16 = settings.use_amp and settings.amp_dtype == "bfloat16" and multiplies_in_bfloat16()
        self._training_config = copy.copy(config)
        if self._has_cpu_kernels:  # Evaluations keep the other config, as they use TensorFlow's kernels.
            self._training_config._session_config = for_cpu_kernels(
                config.session_config, in_bfloat16=self._in_bfloat16
            )

    @contextlib.contextmanager
    def training(self) -> Iterator[Callable[[], Any]]:
        """Encloses the building of a training graph, and yields its `input_fn`. `finish_training` completes it."""
        self._training_specs = []
        with RepeatableGraph(self._plan.data.train, self.cluster.shard) as self.training_graph:
            yield lambda: self.training_graph.begin(self.input.training)

    def finish_training(self) -> Any:
        """Completes the training graph after its hooks have begun, and returns the op that trains all its replicas."""
        specs = self._training_specs
        train_op = tf.group([spec.train_op for spec in specs]) if len(specs) > 1 else specs[0].train_op
        step = [train_op, [spec.loss for spec in specs]]
        self.training_graph.finish(step, train_op)
        if self._has_cpu_kernels:
            use_cpu_kernels(step, self._training_config.session_config, in_bfloat16=self._in_bfloat16)
        return train_op

    def build(self, features: Any, labels: Any, mode: str) -> tf.estimator.EstimatorSpec:
        """Calls the workload's `model_fn` in the default graph."""
        if mode != ModeKeys.TRAIN:
            return self._call(Part(features, labels, first=0, share=1), mode, self.cluster.shard, Replica())
        self._training_specs.append(spec := self._build_replica(features, labels))
        return spec

    def _build_replica(self, features: Any, labels: Any) -> tf.estimator.EstimatorSpec:
        shard, mode = self.cluster.shard, ModeKeys.TRAIN
        context = tf.distribute.get_replica_context()
        if is_mirrored := context.num_replicas_in_sync > 1:
            shard = Shard(int(tf.get_static_value(context.replica_id_in_sync_group)), context.num_replicas_in_sync)
        part = self.input.part(features, labels, shard)
        if is_mirrored:
            spec = self._call(part, mode, shard, MirroredReplica(part.share))
            _check_loss_is_local(spec.loss, shard.index)
            return spec
        if shard.count == 1:
            return self._call(part, mode, shard, Replica())
        # The seed changes only after the input is built: all ranks must shuffle alike, but draw different dropout.
        tf.compat.v1.set_random_seed((self.config.tf_random_seed + shard.index) % 2**31)
        spec = self._call(part, mode, shard, RankReplica(self.cluster, part.share))
        _check_gradients_are_averaged(spec.train_op, shard.count)
        return spec

    def build_for_training(self) -> tf.estimator.EstimatorSpec:
        """Builds the graph that `Estimator.train` would build for the first replica, so that it can be inspected."""
        tf.compat.v1.set_random_seed(self.config.tf_random_seed)
        tf.compat.v1.train.create_global_step()
        with self.training() as input_fn:
            if isinstance(batch := input_fn(), tf.data.Dataset):
                batch = tf.compat.v1.data.make_initializable_iterator(batch).get_next()
            spec = self.build(*features_and_labels(batch), ModeKeys.TRAIN)
            self.finish_training()
        return spec

    def estimator(
        self, finish: Callable[[tf.estimator.EstimatorSpec], Any] = lambda spec: spec
    ) -> tf.estimator.Estimator:
        """Returns an Estimator of the workload's `model_fn`, whose specs pass through `finish`."""
        # Mirroring would put the workload's code through AutoGraph, which training on one device does not.
        build = without_autograph_within(lambda *batch: finish(self.build(*batch)))
        config = self._training_config
        return tf.estimator.Estimator(lambda features, labels, mode: build(features, labels, mode), config=config)

    def params(self, **extras: Any) -> Params:
        """Returns the `params` that the workload's functions receive, with `extras` added."""
        plan = self._plan
        provided = {"shard": self.cluster.shard, "replica_count": plan.settings.replica_count, **extras}
        provided["stored_variables"] = self._stored_variables
        known = {"batch_size": plan.data.batch_size, **plan.data.facts, **plan.settings}
        return Params({**known, "recorded_flags": plan.recorded_flags, **provided, **plan.data.params})

    def job_params(self, step: int) -> Params:
        """Returns the `params` of a workload's own evaluator, mode or export callback, for the weights of `step`."""
        return self.params(
            step=step,
            trained_on=self._plan.settings.trained_on,
            session_config=self.config.session_config,
            validation_batches=self.input.validation_batches,
        )

    def _call(self, part: Part, mode: str, shard: Shard, replica: Replica) -> tf.estimator.EstimatorSpec:
        # This copy of the global step is made first, so that no op can see the increment that ends the step.
        step = tf.compat.v1.train.get_global_step().read_value() + 0
        with tf.control_dependencies([step]):
            features = tf.nest.map_structure(tf.identity, part.features)
        optimizer_numbers = itertools.count()
        params = self.params(
            shard=shard,
            **self._random_keys(step, part),
            wrap_optimizer=lambda optimizer, loss_scale=None: self._wrap_optimizer(
                optimizer, replica, loss_scale, next(optimizer_numbers)
            ),
            mean_over_replicas=replica.mean,
        )
        config = self._training_config if mode == ModeKeys.TRAIN else self.config
        arguments = {"features": features, "labels": part.labels, "mode": mode, "params": params, "config": config}
        with self._kernel_selection(mode):
            spec = call_with_accepted_arguments(self.workload.model_fn, arguments)
        if hasattr(spec, "as_estimator_spec"):  # The model_fn returned a TPUEstimatorSpec.
            spec = spec.as_estimator_spec()
        if not isinstance(spec, tf.estimator.EstimatorSpec):
            raise UsageError(f"The model_fn returned a {type(spec).__name__} in mode {mode}. Return an EstimatorSpec.")
        is_unscaled = mode == ModeKeys.TRAIN and shard.index == 0 and not next(optimizer_numbers)
        if is_unscaled and self._plan.settings.use_amp and self._plan.settings.amp_dtype == "float16":
            warn("The loss is not scaled, so small gradients may vanish in float16. Use params.wrap_optimizer.")
        return replica.finish(spec)

    def _kernel_selection(self, mode: str) -> contextlib.AbstractContextManager[None]:
        if mode == ModeKeys.TRAIN and self._runs_on_onednn:
            return fastest_filter_gradients()
        return contextlib.nullcontext()

    def _random_keys(self, step: tf.Tensor, part: Part) -> dict[str, tf.Tensor]:
        """Returns the keys for stateless random ops: one for the replica's step, and one for each example."""
        seed, first = self._plan.settings.seed, tf.cast(part.first, tf.int64)
        replica_seed = tf.bitwise.bitwise_xor(tf.constant(stream_seed(seed, Stream.NETWORK), tf.int64), first)
        count = tf.cast(batch_size_of([part.features, part.labels]), tf.int64)
        positions = step * self._plan.data.batch_size + first + tf.range(count)
        seeds = tf.fill([count], tf.constant(stream_seed(seed, Stream.NETWORK_EXAMPLES), tf.int64))
        return {"random_key": tf.stack([replica_seed, step]), "example_keys": tf.stack([seeds, positions], axis=1)}

    def _wrap_optimizer(self, optimizer: Any, replica: Replica, loss_scale: float | None, number: int) -> Any:
        if self._plan.settings.use_amp:
            return wrapped(optimizer, replica, DynamicLossScale(loss_scale, number, self._stored_value))
        is_needless = replica.count == 1 and loss_scale in (None, 1)
        return optimizer if is_needless else wrapped(optimizer, replica, LossScale(loss_scale or 1))

    def _stored_value(self, name: str) -> Any:
        """Returns a variable's value in the checkpoint that the launch starts from, or `None` if it has none."""
        return (
            open_checkpoint(self._plan.checkpoint.prefix).get_tensor(name) if name in self._stored_variables else None
        )


def _check_loss_is_local(loss: tf.Tensor, replica: int) -> None:
    if includes_other_replicas(loss, replica):
        raise UsageError(
            "The loss includes another device's, as get_total_loss() and get_losses() collect those of all mirrored "
            "devices. Add up the losses that the model_fn's own calls return, or use ranks (-np)."
        )


def _check_gradients_are_averaged(train_op: Any, ranks: int) -> None:
    if names := per_rank_trainable_variables(train_op):
        raise UsageError(
            f"train_op updates {names[0]} from one rank's batch alone, so the {ranks} ranks would train "
            "separate copies. Take the gradients from params.wrap_optimizer(optimizer)."
        )
