"""Writes TensorBoard's event files."""

import socket
import time
from collections.abc import Mapping
from typing import Any

from estimator_harness.base.paths import AnyPath
from estimator_harness.options.values import as_text
from estimator_harness.run_folder.storage import files

EVAL_FOLDER = "eval"
GRAPH_FILE = "graph.pbtxt"
PREFIX = "events.out.tfevents."
# TensorBoard keeps the first flags that it reads for a run, so they get the first file, which each launch replaces.
_FLAGS_FILE = f"{PREFIX}0000000000.hparams"


def write_flags(model_dir: AnyPath, flags: Mapping[str, Any]) -> None:
    """Writes the flags for TensorBoard's HParams tab."""
    from tensorboard.plugins.hparams.summary_v2 import hparams_pb

    values = {
        name: value if isinstance(value, int | float) else as_text(value).encode(errors="backslashreplace").decode()
        for name, value in flags.items()
    }
    with _open(files.unfinished(model_dir / _FLAGS_FILE)) as writer:
        # With no trial id, the tab names each row by its folder, and does not merge runs with equal flags.
        writer.write(_event(summary=hparams_pb(values, trial_id="").SerializeToString()).SerializeToString())
    files.commit(model_dir / _FLAGS_FILE)


class EventLog:
    """Writes one event file, which is created at the first write.

    TensorBoard's own writer is not used, because it would raise write errors on a thread of its own.
    """

    def __init__(self, folder: AnyPath) -> None:
        self._folder = folder
        self._writer: Any = None

    def add_summary(self, step: int, scalars: Mapping[str, float], serialized: bytes = b"") -> None:
        event = _event(step=step, summary=serialized)
        for tag, value in scalars.items():
            event.summary.value.add(tag=tag, simple_value=value)
        self._add(event)

    def add_graph(self, serialized: bytes) -> None:
        self._add(_event(graph_def=serialized))

    def restart_at(self, step: int) -> None:
        """Tells TensorBoard to drop what earlier launches logged from `step` on."""
        # The event is written twice, because TensorBoard's Python reader ignores a run's first such event.
        for _ in range(2):
            self._add(_event(step=step, session_log={"status": "START"}))

    def close(self) -> None:
        if self._writer:
            self._writer.close()

    def _add(self, event: Any) -> None:
        self._writer = self._writer or _open(self._folder / f"{PREFIX}{time.time():.6f}.{socket.gethostname()}")
        self._writer.write(event.SerializeToString())
        self._writer.flush()


def _open(path: AnyPath) -> Any:
    import tensorflow as tf

    files.make_folder(path.parent)
    writer = tf.io.TFRecordWriter(str(path))
    writer.write(_event(file_version="brain.Event:2").SerializeToString())
    return writer


def _event(summary: bytes = b"", **content: Any) -> Any:
    from tensorboard.compat.proto.event_pb2 import Event

    event = Event(wall_time=time.time(), **content)
    if summary:
        event.summary.ParseFromString(summary)
    return event
