"""Evaluation, by the `model_fn`'s metrics or by the workload's own evaluator. All ranks share it where they can."""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError

from estimator_harness.api.rows import PLACE_KEYS, with_metrics
from estimator_harness.api.sources import IndexedSource, Shard
from estimator_harness.base.errors import Interrupted, UsageError
from estimator_harness.base.lazy import takes
from estimator_harness.distributed.cluster import Cluster
from estimator_harness.engine.core.snapshots import Snapshot
from estimator_harness.engine.evaluation.metric_ops import MetricOps
from estimator_harness.engine.model.inference import Predictor, Weights
from estimator_harness.engine.model.model_input import features_and_labels
from estimator_harness.engine.model.workload_model import Model
from estimator_harness.planning.plan import Mode, Plan
from estimator_harness.run_folder.checkpoints import Checkpoint
from estimator_harness.run_folder.metrics import Evaluation, Row


class _PartDone(BaseException):
    """The rest of the evaluation is rank 0's."""


class _Meeting:
    """The one exchange of an evaluation's parts. Every rank comes to it, whatever became of its part."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.is_over = False

    def parts(self, own: Any) -> list[Any]:
        """On rank 0."""
        self.is_over = True
        parts = self._cluster.gather(own)
        if not self._cluster.is_chief:
            raise _PartDone
        if any(part is None for part in parts):
            raise Interrupted
        return parts

    def close(self) -> None:
        if not self.is_over:
            self._cluster.gather(None)


class Evaluator:
    def __init__(self, plan: Plan, model: Model) -> None:
        self._plan = plan
        self._model = model
        self._cluster = model.cluster
        self._predictor = Predictor(model)

    def evaluate(self, weights: Weights) -> Evaluation:
        """Rank 0's weights. All ranks get the row, or a signal has them all `Interrupted`."""
        if isinstance(weights, Snapshot) and self._is_shared:
            weights = weights.of_chief(self._cluster)
        meeting, row, summary = _Meeting(self._cluster), {}, b""
        with contextlib.suppress(Interrupted, _PartDone):
            if self._is_shared or self._cluster.is_chief:
                self._abandon_on_signal()
                results = self._results(weights, meeting)
                row, summary = self._as_row(weights.step, results), _summary_of(results)
        meeting.close()
        if not (row := self._cluster.from_chief(row)):
            raise Interrupted
        return Evaluation(row, summary)

    def check_fits(self, checkpoint: Checkpoint) -> None:
        """For a workload's own evaluator or job, only an indexed validation source tells what the graph takes."""
        if self._plan.mode is Mode.EVALUATE and not self._plan.workload.evaluator:
            self._metric_ops.graph.load(checkpoint)
        elif isinstance(self._plan.data.validation, IndexedSource):
            with contextlib.closing(self._model.input.validation_batches(1)) as batches:
                self._predictor.with_weights(checkpoint)(features_and_labels(next(batches))[0])

    @functools.cached_property
    def _is_shared(self) -> bool:
        if self._cluster.shard.count == 1:
            return False
        if evaluator := self._plan.workload.evaluator:
            return takes(evaluator, "spread")
        return self._model.input.can_share_evaluation and self._shared_metric_ops.adds_up

    @functools.cached_property
    def _shared_metric_ops(self) -> MetricOps:
        return MetricOps(self._model, self._cluster.shard)

    @functools.cached_property
    def _metric_ops(self) -> MetricOps:
        return self._shared_metric_ops if self._is_shared else MetricOps(self._model, Shard())

    def _results(self, weights: Weights, meeting: _Meeting) -> Mapping[str, Any]:
        if not (evaluator := self._plan.workload.evaluator):
            tally = self._metric_ops.count(weights, self._abandon_on_signal)
            return self._metric_ops.results(meeting.parts(tally) if self._is_shared else [tally])
        predict = self._predictor.with_weights(weights)

        def interruptible(features: Any) -> Any:
            self._abandon_on_signal()
            return predict(features)

        def spread(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
            if meeting.is_over:
                return list(map(function, items))
            shard = self._cluster.shard
            parts = meeting.parts([function(items[place]) for place in range(shard.index, len(items), shard.count)])
            return [parts[place % shard.count][place // shard.count] for place in range(len(items))]

        further = {"spread": spread} if takes(evaluator, "spread") else {}
        return evaluator(interruptible, self._model.job_params(weights.step), **further)

    def _abandon_on_signal(self) -> None:
        if self._model.signal.received:
            raise Interrupted

    def _as_row(self, step: int, results: Mapping[str, Any]) -> Row:
        # A metric may also be a serialized summary, which JSON cannot hold.
        numbers = {name: np.asarray(value).tolist() for name, value in results.items() if not isinstance(value, bytes)}
        row = with_metrics({"step": step, "split": "eval"}, dict(sorted(numbers.items())))
        names = [name for name in row if name not in PLACE_KEYS]
        if (goal := self._plan.workload.goal.metric) not in names:
            raise UsageError(f"The workload ranks by {goal!r}, but its metrics are {', '.join(names)}.")
        return row


def _summary_of(results: Mapping[str, Any]) -> bytes:
    """Merges the metrics that are serialized summaries, under the tags that `Estimator.evaluate` gives them."""
    merged = tf.compat.v1.Summary()
    for name, value in results.items():
        if isinstance(value, bytes):
            for number, part in enumerate(_parts_of(value)):
                part.tag = f"{name}/{number}"
                merged.value.append(part)
    return bytes(merged.SerializeToString())


def _parts_of(metric: bytes) -> Sequence[Any]:
    """Returns the values of a serialized summary. Any other string becomes a summary of text."""
    try:
        return list(tf.compat.v1.Summary.FromString(metric).value)
    except DecodeError:
        metadata = {"plugin_data": {"plugin_name": "text"}}
        return [tf.compat.v1.Summary.Value(tensor=tf.make_tensor_proto(metric), metadata=metadata)]
