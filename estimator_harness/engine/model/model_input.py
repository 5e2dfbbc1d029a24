"""Builds this process's datasets from a workload's sources, and names the examples behind a failed step."""

import dataclasses
from collections.abc import Generator
from typing import Any, NamedTuple

import tensorflow as tf

from estimator_harness.api.sources import IndexedSource, InputFn, Shard, Source
from estimator_harness.api.workload import Params
from estimator_harness.base.errors import Diverged, UsageError
from estimator_harness.base.signatures import accepts_argument, call_with_accepted_arguments
from estimator_harness.engine.core.draws.keying import Draws, key_draws
from estimator_harness.inputs.pipelines import IndexedPipeline
from estimator_harness.inputs.sharing import part_of_batch, split_batches, without_empty_parts
from estimator_harness.planning.plan import Plan

ModeKeys = tf.estimator.ModeKeys


class Part(NamedTuple):
    """One replica's part of a step's global batch."""

    features: Any
    labels: Any
    first: Any
    """The position of the part's first example in the global batch."""
    share: Any
    """The fraction of the global batch that the part holds."""


class ModelInput:
    """The training and validation input of one process, which is the shard `rank` and has `mirrors` replicas."""

    def __init__(self, plan: Plan, rank: Shard, mirrors: int, params: Params, config: tf.estimator.RunConfig) -> None:
        self._plan = plan
        self._rank = rank
        self._mirrors = mirrors
        self._replicas = rank.count * mirrors
        self._params = params
        self._config = config

    def training(self, draws: Draws) -> Any:
        """Returns the training batches, as a dataset or as the tensors of the next batch.

        An indexed source starts at the plan's first step, and an `input_fn` at step 0. Mirrored replicas take the
        elements in turn.
        """
        source, rank, mirrors = self._plan.data.train, self._rank, self._mirrors
        if source is None:
            raise UsageError(f"The workload {self._plan.workload.name} has no training data. Use --eval_only.")
        if isinstance(source, IndexedSource):
            return self._pipeline(_with_keyed_draws(source, draws), rank).training_batches(self._plan.steps, mirrors)
        batches = self._call(source, ModeKeys.TRAIN, rank)
        if not isinstance(batches, tf.data.Dataset):
            return self._tensors_of_this_rank(batches, source)
        batches = batches.repeat()
        if self._splits_global_batches(source):
            return split_batches(batches, [rank.index] if rank.count > 1 else range(mirrors), self._replicas)
        if rank.count > 1 and not accepts_argument(source, "shard"):
            return batches.shard(rank.count, rank.index)
        return batches

    def part(self, features: Any, labels: Any, replica: Shard) -> Part:
        """Returns a replica's part of the global batch, given the replica's element of the `training` dataset."""
        if self._splits_global_batches(self._plan.data.train):
            return Part(*features_and_labels(features["batch"]), features["first"], features["share"])
        positions = replica.part_of(batch_size := self._plan.data.batch_size)
        return Part(features, labels, positions.start, len(positions) / batch_size)

    @property
    def validation_source(self) -> Source | None:
        return self._plan.data.validation

    @property
    def can_shard_evaluation(self) -> bool:
        """Whether the ranks can split the validation data. An `input_fn` without `shard` may vary its order by rank."""
        source = self._plan.data.validation
        return isinstance(source, IndexedSource) or (source is not None and accepts_argument(source, "shard"))

    def evaluation(self, shard: Shard, draws: Draws) -> Any:
        """Returns a shard of the validation data: a dataset of one replica's batches, or the next batch's tensors."""
        source = self.validation_source
        assert source is not None
        if isinstance(source, IndexedSource):
            return self._pipeline(_with_keyed_draws(source, draws), shard).evaluation_batches(
                self._evaluation_batch_size
            )
        batches = self._call(source, ModeKeys.EVAL, shard)
        if isinstance(batches, tf.data.Dataset) and self._splits_global_batches(source):
            return without_empty_parts(split_batches(batches, range(self._replicas), self._replicas))
        return batches

    def validation_batches(self, size: int, shard: Shard | None = None) -> Generator[Any, None, None]:
        """Yields validation batches as arrays, for a workload's own evaluator or job.

        A shard has every `shard.count`th example, from `shard.index` on.
        """
        if not isinstance(source := self._plan.data.validation, IndexedSource):
            raise UsageError("params.validation_batches needs an IndexedSource as Data.validation. Give one.")
        own = shard or Shard()

        def build() -> tf.data.Dataset:
            with key_draws(tf.compat.v1.get_default_graph(), seed=self._config.tf_random_seed, input_seed=0) as draws:
                return self._pipeline(_with_keyed_draws(source, draws), own).evaluation_batches(size)

        return self._pipeline(source, own).evaluation_arrays(build, size, self._config.session_config)

    def end_of_input_error(self, step: int) -> UsageError:
        source = self._plan.data.train
        if self._rank.count > 1 and callable(source) and accepts_argument(source, "shard"):
            return UsageError(
                "The input_fn yields nothing for this rank's shard, as when there are fewer files than ranks. "
                "Shard the records instead of the files, or remove the `shard` argument so that the harness shards."
            )
        fix = ", and repeat a dataset before calling get_next() on it" * callable(source)
        return UsageError(f"The training input ran out at step {step}. Check --data_dir{fix}.")

    def divergence_error(self, what: str, step: int) -> Diverged:
        """Returns the error for a value that is not finite at `step`. It lists the batch that led to that step."""
        if step == 0:
            return Diverged(what, step)
        if isinstance(source := self._plan.data.train, IndexedSource):
            return Diverged(what, step, self._pipeline(source, Shard()).describe_training_step(step - 1))
        return Diverged(what, step, [f"batch {step} of the input_fn, counted from 1 across its repeats"])

    def diagnose_training_step(self, step: int) -> None:
        """Raises a `UsageError` that names the example which made a training step fail, if an example did."""
        if isinstance(source := self._plan.data.train, IndexedSource):
            self._pipeline(source, self._rank).diagnose_training_step(step)

    def diagnose_evaluation_batch(self, batch: int, shard: Shard) -> None:
        """Raises a `UsageError` that names the example which made an evaluation batch fail, if an example did."""
        if isinstance(source := self._plan.data.validation, IndexedSource):
            self._pipeline(source, shard).diagnose_evaluation_batch(batch, self._evaluation_batch_size)

    def _tensors_of_this_rank(self, batch: Any, input_fn: InputFn) -> Any:
        """Returns this rank's training input, given the tensors that `input_fn` has taken from an iterator."""
        if self._replicas == 1 or (self._mirrors == 1 and accepts_argument(input_fn, "shard")):
            return batch
        if self._mirrors == 1 and self._splits_global_batches(input_fn):
            return part_of_batch(batch, tf.constant(self._rank.index, tf.int64), [self._rank.index], self._replicas)
        raise UsageError(
            f"The input_fn returns the tensors of one batch, which cannot feed {self._replicas} "
            f"{'mirrored devices' if self._mirrors > 1 else 'ranks with a batch each'}. "
            "Return the dataset in place of its iterator's get_next()."
        )

    @property
    def _evaluation_batch_size(self) -> int:
        return max(1, self._plan.data.batch_size // self._replicas)

    def _splits_global_batches(self, source: Source | None) -> bool:
        return self._replicas > 1 and self._plan.yields_global_batches(source)

    def _pipeline(self, source: IndexedSource, shard: Shard) -> IndexedPipeline:
        return IndexedPipeline(source, self._plan.data.batch_size, self._plan.settings.seed, shard)

    def _call(self, input_fn: InputFn, mode: str, shard: Shard) -> Any:
        # The harness shards an input_fn that has no `shard` argument, so `params` must not make it shard itself too.
        params = Params(self._params, shard=shard if accepts_argument(input_fn, "shard") else Shard())
        params |= self._plan.data.params
        arguments = {"mode": mode, "params": params, "config": self._config, "shard": shard}
        with tf.xla.experimental.jit_scope(compile_ops=False):  # XLA compiles no input, as for an indexed source.
            batches = call_with_accepted_arguments(input_fn, arguments)
        parts = tf.nest.flatten(batches)
        if not (isinstance(batches, tf.data.Dataset) or any(map(tf.is_tensor, parts))):
            raise UsageError(
                f"The input_fn returned a {type(batches).__name__}. "
                "Return a tf.data.Dataset of batches, or the tensors of its iterator's get_next()."
            )
        return tuple(batches) if isinstance(batches, list) else batches


def _with_keyed_draws(source: IndexedSource, draws: Draws) -> IndexedSource:
    """Returns the source in which the stateful random ops of `load` draw from the example's key."""

    def load(index: Any, key: tf.Tensor) -> Any:
        with draws.keyed_by(key):
            return source.load(index, key)

    return dataclasses.replace(source, load=load)


def features_and_labels(batch: Any) -> tuple[Any, Any]:
    return batch if isinstance(batch, tuple) else (batch, None)
