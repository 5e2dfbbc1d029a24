"""Writes snapshots as ordinary checkpoints, without touching the training session."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_harness.base.paths import AnyPath
from estimator_harness.engine.core.snapshots import Entry, Snapshot
from estimator_harness.run_folder.checkpoints import Checkpoint
from estimator_harness.run_folder.storage import files

_SUFFIXES = (".data-00000-of-00001", ".index")


class CheckpointWriter:
    """Writes snapshots that have the same entries and types as `like`, in a small session of its own."""

    def __init__(self, like: Snapshot) -> None:
        with tf.Graph().as_default():
            self._prefix = tf.compat.v1.placeholder(tf.string, [])
            self._inputs = {entry: tf.compat.v1.placeholder(_dtype(value)) for entry, value in like.values.items()}
            self._save = tf.raw_ops.SaveV2(
                prefix=self._prefix,
                tensor_names=[entry.name for entry in self._inputs],
                shape_and_slices=[entry.slice for entry in self._inputs],
                tensors=list(self._inputs.values()),
            )
            # -1 runs the op in the calling thread, which leaves the shared pool to training.
            config = tf.compat.v1.ConfigProto(device_count={"GPU": 0}, inter_op_parallelism_threads=-1)
            config.graph_options.rewrite_options.disable_meta_optimizer = True  # One op needs no optimizing.
            self._session = tf.compat.v1.Session(config=config)

    def write(self, snapshot: Snapshot, folder: AnyPath) -> None:
        """Writes `snapshot` under temporary names and then renames the files, so a kill leaves no half checkpoint."""
        checkpoint = Checkpoint(folder, snapshot.step)
        feeds = {self._inputs[entry]: value for entry, value in snapshot.values.items()}
        self._session.run(self._save, {self._prefix: str(files.unfinished(checkpoint.prefix)), **feeds})
        checkpoint.commit([checkpoint.name + suffix for suffix in _SUFFIXES])


def write_variables(values: Mapping[str, Any], folder: AnyPath) -> Checkpoint:
    """Writes arrays as a checkpoint, under their names. `values` must include `global_step`."""
    snapshot = Snapshot(int(values["global_step"]), {Entry(name, ""): value for name, value in values.items()})
    CheckpointWriter(like=snapshot).write(snapshot, folder)
    return Checkpoint(folder, snapshot.step)


def _dtype(value: object) -> tf.DType:
    return tf.as_dtype(np.asarray(value).dtype)
