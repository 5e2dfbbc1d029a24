"""Moves a graph's state to and from memory."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from estimator_harness.base.errors import UsageError
from estimator_harness.base.paths import AnyPath
from estimator_harness.distributed.cluster import Cluster
from estimator_harness.distributed.loss_scale import loss_scale_variables
from estimator_harness.engine.core.checkpoint_fit import check_fits
from estimator_harness.engine.core.dataflow import VARIABLES, nearest
from estimator_harness.engine.core.integrity import open_checkpoint


class Entry(NamedTuple):
    """One tensor of a checkpoint. `slice` is empty unless it is a part of a partitioned variable."""

    name: str
    slice: str
    """As in "10 4 0,5:-": a variable of 10 by 4, then the part: five rows from row 0, and all columns."""

    def whole_shape(self, part_shape: tf.TensorShape) -> tf.TensorShape:
        return tf.TensorShape([int(size) for size in self.slice.split()[:-1]]) if self.slice else part_shape

    def part_of(self, whole: Any) -> Any:
        if not self.slice:
            return whole
        extents = self.slice.split()[-1].split(":")
        return whole[tuple(map(_as_range, extents))]


@dataclass(frozen=True)
class Snapshot:
    """What a checkpoint of `step` holds, in memory."""

    step: int
    values: Mapping[Entry, Any]

    def of_chief(self, cluster: Cluster) -> "Snapshot":
        """Rank 0's. The others' values may be left out."""
        if cluster.shard.count == 1:
            return self
        items = cluster.from_chief(list(self.values.items()))
        return self if cluster.is_chief else Snapshot(self.step, {Entry(*entry): value for entry, value in items})


class GraphState:
    """Taps the `Saver` that the Estimator would use.

    Reading what enters its save op, and feeding what leaves its restore op, gives a checkpoint's exact content with
    no file. That holds for renamed, averaged and partitioned variables and for lookup tables too.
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
        """A partitioned or renamed variable is not saved under its own name."""
        return self._sources.get(copies_of(variable)[0].op, Entry(variable.op.name, ""))

    def size_in_bytes(self) -> int:
        """Without tables and strings, whose size the graph does not tell."""
        sized = (tensor for tensor in self._saved.values() if tensor.dtype != tf.string)
        return sum((tensor.shape.num_elements() or 0) * tensor.dtype.size for tensor in sized)

    def not_finite(self, snapshot: Snapshot) -> list[Entry]:
        floats = {entry for entry, tensor in self._saved.items() if tensor.dtype.is_floating or tensor.dtype.is_complex}
        return [entry for entry, value in snapshot.values.items() if entry in floats and not _is_finite(value)]

    def snapshot_taker(self) -> Callable[[tf.compat.v1.Session, int], Snapshot]:
        """Adds its operations to the graph.

        A fetched variable is copied by one thread into fresh memory, and again when it is fed. A copy made in the
        graph uses all threads and TensorFlow's own pool, and passes to NumPy and back as it is.
        """
        with tf.device("/cpu:0"), tf.name_scope("snapshot"):
            copies = {entry: tf.raw_ops.DeepCopy(x=t) for entry, t in {**self._loss_scales, **self._saved}.items()}
        return lambda session, step: Snapshot(step, dict(zip(copies, session.run([*copies.values()]), strict=True)))

    def load(self, session: tf.compat.v1.Session, snapshot: Snapshot) -> None:
        if missing := [entry.name for entry in self._restored if entry not in snapshot.values]:
            raise UsageError(f"model_fn makes {missing[0]} in evaluation but not in training. Make it in both.")
        session.run(self._restore, {tensor: snapshot.values[entry] for entry, tensor in self._restored.items()})

    def check_fits(self, prefix: AnyPath, may_go_unused: Callable[[str], bool] = lambda name: False) -> None:
        shapes = {entry.name: entry.whole_shape(tensor.shape) for entry, tensor in self._saved.items()}
        stored = open_checkpoint(prefix).get_variable_to_shape_map()
        fix = "Give the network flags of that run, or use another --model_dir."
        check_fits(prefix, stored, shapes, may_go_unused, fix)


def _is_finite(value: Any) -> bool:
    """A sum of squares is the quickest pass, but can also overflow."""
    with np.errstate(all="ignore"):
        is_surely = value.dtype in (np.float32, np.float64) and np.isfinite(np.vdot(value, value))
    return bool(is_surely or np.isfinite(value).all())


def _as_range(extent: str) -> slice:
    if extent == "-":
        return slice(None)
    start, length = map(int, extent.split(","))
    return slice(start, start + length)


def _entries(op: tf.Operation, tensors: list[tf.Tensor]) -> Iterator[tuple[Entry, tf.Tensor]]:
    names, slices = (tf.get_static_value(op.inputs[index]) for index in (1, 2))
    for name, part, tensor in zip(names, slices, tensors, strict=True):
        yield Entry(name.decode(), part.decode()), tensor


def copies_of(variable: tf.Variable) -> Sequence[tf.Variable]:
    """A mirrored variable has one on each device."""
    return variable.values if isinstance(variable, tf.distribute.DistributedValues) else [variable]
