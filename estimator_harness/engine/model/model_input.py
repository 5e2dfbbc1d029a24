"""Builds this process's datasets from a workload's sources, and names the examples behind a failed step."""

from collections.abc import Generator
from typing import Any, NamedTuple

import tensorflow as tf

from estimator_harness.api.sources import IndexedSource, InputFn, Shard, Source
from estimator_harness.api.workload import Params
from estimator_harness.base.errors import Diverged, UsageError
from estimator_harness.base.signatures import accepts_argument, call_with_accepted_arguments
from estimator_harness.hardware.signals import StopSignal
from estimator_harness.inputs.pipelines import IndexedPipeline, skip_batches
from estimator_harness.inputs.sharing import split_batches, with_deterministic_order, without_empty_parts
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

    def __init__(
        self, plan: Plan, rank: Shard, mirrors: int, params: Params, config: tf.estimator.RunConfig, signal: StopSignal
    ) -> None:
        self._plan = plan
        self._rank = rank
        self._mirrors = mirrors
        self._replicas = rank.count * mirrors
        self._params = params
        self._config = config
        self._signal = signal

    def training(self) -> tf.data.Dataset:
        """Returns the training batches from the plan's first step on. Mirrored replicas take the elements in turn."""
        source, rank, mirrors = self._plan.data.train, self._rank, self._mirrors
        if source is None:
            raise UsageError(f"The workload {self._plan.workload.name} has no training data. Use --eval_only.")
        if isinstance(source, IndexedSource):
            return self._pipeline(source, rank).training_batches(self._plan.steps, mirrors)
        batches = self._call(source, ModeKeys.TRAIN, rank).repeat()
        if rank.count > 1 and not accepts_argument(source, "shard"):
            batches = with_deterministic_order(batches)
        if self._splits_global_batches(source):
            batches = skip_batches(batches, self._plan.first_step, self._signal)
            parts = [rank.index] if rank.count > 1 else range(mirrors)
            return split_batches(batches, parts, self._replicas)
        if rank.count > 1 and not accepts_argument(source, "shard"):
            batches = batches.shard(rank.count, rank.index)
        return skip_batches(batches, self._plan.first_step * mirrors, self._signal)

    def part(self, features: Any, labels: Any, replica: Shard) -> Part:
        """Returns a replica's part of the global batch, given the replica's element of the `training` dataset."""
        if self._splits_global_batches(self._plan.data.train):
            return Part(*features_and_labels(features["batch"]), features["first"], features["share"])
        positions = replica.part_of(batch_size := self._plan.data.batch_size)
        return Part(features, labels, positions.start, len(positions) / batch_size)

    @property
    def can_shard_evaluation(self) -> bool:
        """Whether the ranks can split the validation data. An `input_fn` without `shard` may vary its order by rank."""
        source = self._plan.data.validation
        return isinstance(source, IndexedSource) or (source is not None and accepts_argument(source, "shard"))

    def evaluation(self, shard: Shard) -> tf.data.Dataset:
        """Returns a shard of the validation data, in batches of one replica's size."""
        source = self._plan.data.validation
        assert source is not None
        if isinstance(source, IndexedSource):
            return self._pipeline(source, shard).evaluation_batches(self._evaluation_batch_size)
        batches = self._call(source, ModeKeys.EVAL, shard)
        if self._splits_global_batches(source):
            return without_empty_parts(split_batches(batches, range(self._replicas), self._replicas))
        return batches

    def validation_batches(self, size: int, shard: Shard | None = None) -> Generator[Any, None, None]:
        """Yields validation batches as arrays, for a workload's own evaluator or job.

        A shard has every `shard.count`th example, from `shard.index` on.
        """
        if not isinstance(source := self._plan.data.validation, IndexedSource):
            raise UsageError("params.validation_batches needs an IndexedSource as Data.validation. Give one.")
        return self._pipeline(source, shard or Shard()).evaluation_arrays(size, self._config.session_config)

    def end_of_input_error(self, step: int) -> UsageError:
        source = self._plan.data.train
        if self._rank.count > 1 and callable(source) and accepts_argument(source, "shard"):
            return UsageError(
                "The input_fn yields nothing for this rank's shard, as when there are fewer files than ranks. "
                "Shard the records instead of the files, or remove the `shard` argument so that the harness shards."
            )
        return UsageError(f"The training input ran out at step {step}. Check --data_dir.")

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

    @property
    def _evaluation_batch_size(self) -> int:
        return max(1, self._plan.data.batch_size // self._replicas)

    def _splits_global_batches(self, source: Source | None) -> bool:
        return self._replicas > 1 and self._plan.yields_global_batches(source)

    def _pipeline(self, source: IndexedSource, shard: Shard) -> IndexedPipeline:
        return IndexedPipeline(source, self._plan.data.batch_size, self._plan.settings.seed, shard)

    def _call(self, input_fn: InputFn, mode: str, shard: Shard) -> tf.data.Dataset:
        # The harness shards an input_fn that has no `shard` argument, so `params` must not make it shard itself too.
        params = Params(self._params, shard=shard if accepts_argument(input_fn, "shard") else Shard())
        params |= self._plan.data.params
        arguments = {"mode": mode, "params": params, "config": self._config, "shard": shard}
        with tf.xla.experimental.jit_scope(compile_ops=False):  # XLA compiles no input, as for an indexed source.
            dataset = call_with_accepted_arguments(input_fn, arguments)
        if not isinstance(dataset, tf.data.Dataset):
            raise UsageError(
                "An input_fn must return its tf.data.Dataset, so that a resume can skip ahead in it. "
                "If it ends in an iterator's get_next(), return the dataset instead."
            )
        return dataset


def features_and_labels(batch: Any) -> tuple[Any, Any]:
    return batch if isinstance(batch, tuple) else (batch, None)
