"""Copies what a checkpoint would hold from a session into memory, and back into a session."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from estimator_harness.base.errors import UsageError
from estimator_harness.distributed.cluster import Cluster
from estimator_harness.distributed.loss_scale import loss_scale_variables
from estimator_harness.engine.core.graph_analysis.dataflow import VARIABLES, nearest


class Entry(NamedTuple):
    """The key of one tensor in a checkpoint."""

    name: str
    slice: str
    """The tensor's part of a partitioned variable, or empty. "10 4 0,5:-" is 5 rows from row 0 of a 10 by 4 matrix."""

    def whole_shape(self, part_shape: tf.TensorShape) -> tf.TensorShape:
        """Returns the shape of the whole variable, given the shape of this entry's tensor."""
        return tf.TensorShape([int(size) for size in self.slice.split()[:-1]]) if self.slice else part_shape

    def part_of(self, whole: Any) -> Any:
        """Returns this entry's part of the whole variable's value."""
        if not self.slice:
            return whole
        extents = self.slice.split()[-1].split(":")
        return whole[tuple(map(_as_range, extents))]


@dataclass(frozen=True)
class Snapshot:
    """The content of a checkpoint of `step`, held in memory."""

    step: int
    values: Mapping[Entry, Any]

    def broadcast(self, cluster: Cluster) -> "Snapshot":
        """Returns rank 0's snapshot on every rank. The other ranks may call this on an empty snapshot."""
        if cluster.shard.count == 1:
            return self
        items = cluster.from_chief(list(self.values.items()))
        return self if cluster.is_chief else Snapshot(self.step, {Entry(*entry): value for entry, value in items})


class GraphState:
    """Reads and loads the default graph's state through the `Saver` that the Estimator would use.

    Fetching the inputs of the save op, and feeding the outputs of the restore op, moves a checkpoint's exact content
    without a file. That holds for renamed, averaged and partitioned variables and for lookup tables too.
    """

    def __init__(self, scaffold: tf.compat.v1.train.Scaffold) -> None:
        savers = tf.compat.v1.get_collection(tf.compat.v1.GraphKeys.SAVERS)
        self.saver = scaffold.saver or (savers[0] if savers else tf.compat.v1.train.Saver(sharded=True))
        self.saver.build()
        graph = tf.compat.v1.get_default_graph()
        self._restore = graph.get_operation_by_name(self.saver.saver_def.restore_op_name)
        save = graph.get_tensor_by_name(self.saver.saver_def.save_tensor_name).op
        self._saved = {e: t for op in nearest(save, "SaveV2") for e, t in _entries(op, list(op.inputs)[3:])}
        self._restored = {e: t for op in nearest(self._restore, "RestoreV2") for e, t in _entries(op, op.outputs)}
        self._loss_scales = {Entry(name, ""): v.read_value() for name, v in loss_scale_variables().items()}

    @functools.cached_property
    def _sources(self) -> dict[tf.Operation, Entry]:
        return {source: entry for entry, tensor in self._saved.items() for source in nearest(tensor.op, *VARIABLES)}

    def entry_of(self, variable: tf.Variable) -> Entry:
        """Returns the key of `variable` in a checkpoint, which is not its name if it is partitioned or renamed."""
        return self._sources.get(copies_of(variable)[0].op, Entry(variable.op.name, ""))

    def size_in_bytes(self) -> int:
        """Returns the size of a checkpoint, without its tables and strings, whose size is not known from the graph."""
        sized = (tensor for tensor in self._saved.values() if tensor.dtype != tf.string)
        return sum((tensor.shape.num_elements() or 0) * tensor.dtype.size for tensor in sized)

    def non_finite_entries(self, snapshot: Snapshot) -> list[Entry]:
        floats = {entry for entry, tensor in self._saved.items() if tensor.dtype.is_floating or tensor.dtype.is_complex}
        return [entry for entry, value in snapshot.values.items() if entry in floats and not _is_finite(value)]

    def build_snapshot_function(self) -> Callable[[tf.compat.v1.Session, int], Snapshot]:
        """Adds copy ops to the graph, and returns a function of a session and a step that takes a snapshot with them.

        A fetched variable is copied by one thread into fresh memory, and again when it is fed. A copy made in the
        graph uses all threads and TensorFlow's own pool, and passes to NumPy and back as it is.
        """
        with tf.device("/cpu:0"), tf.name_scope("snapshot"):
            copies = {entry: tf.raw_ops.DeepCopy(x=t) for entry, t in {**self._loss_scales, **self._saved}.items()}
        return lambda session, step: Snapshot(step, dict(zip(copies, session.run([*copies.values()]), strict=True)))

    def load(self, session: tf.compat.v1.Session, snapshot: Snapshot) -> None:
        """Sets the session's variables and tables to the values of `snapshot`."""
        if missing := [entry.name for entry in self._restored if entry not in snapshot.values]:
            raise UsageError(f"model_fn makes {missing[0]} in evaluation but not in training. Make it in both.")
        session.run(self._restore, {tensor: snapshot.values[entry] for entry, tensor in self._restored.items()})

    def shapes(self) -> dict[str, tf.TensorShape]:
        """Returns the shape of each tensor that a checkpoint of this graph holds, by name."""
        return {entry.name: entry.whole_shape(tensor.shape) for entry, tensor in self._saved.items()}


def _is_finite(value: Any) -> bool:
    """Returns whether all elements are finite. It first tries a sum of squares, which is quicker but can overflow."""
    with np.errstate(all="ignore"):
        has_finite_norm = value.dtype in (np.float32, np.float64) and np.isfinite(np.vdot(value, value))
    return bool(has_finite_norm or np.isfinite(value).all())


def _as_range(extent: str) -> slice:
    if extent == "-":
        return slice(None)
    start, length = map(int, extent.split(","))
    return slice(start, start + length)


def _entries(op: tf.Operation, tensors: list[tf.Tensor]) -> Iterator[tuple[Entry, tf.Tensor]]:
    # `tf.get_static_value` would forbid feeding these constants, which restoring under other names needs.
    names, slices = (tf.make_ndarray(op.inputs[index].op.get_attr("value")) for index in (1, 2))
    for name, part, tensor in zip(names, slices, tensors, strict=True):
        yield Entry(name.decode(), part.decode()), tensor


def copies_of(variable: tf.Variable) -> Sequence[tf.Variable]:
    """Returns a mirrored variable's copy on each device, or a list of just `variable` if it is not mirrored."""
    return variable.values if isinstance(variable, tf.distribute.DistributedValues) else [variable]
