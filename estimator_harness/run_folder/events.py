"""TensorBoard's event files."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

EVAL_FOLDER = "eval"
GRAPH_FILE = "graph.pbtxt"


class EventLog:
    """One event file, made at the first write."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._writer: Any = None

    def add_summary(self, step: int, scalars: Mapping[str, float], serialized: bytes = b"") -> None:
        from tensorboard.compat.proto.summary_pb2 import Summary

        summary = Summary.FromString(serialized)
        for tag, value in scalars.items():
            summary.value.add(tag=tag, simple_value=value)
        self._add(step=step, summary=summary)

    def add_graph(self, serialized: bytes) -> None:
        self._add(graph_def=serialized)

    def restart_at(self, step: int) -> None:
        """Tells TensorBoard to drop what earlier launches logged from `step` on."""
        self._add(step=step, session_log={"status": "START"})

    def close(self) -> None:
        if self._writer:
            self._writer.close()

    def _add(self, **content: Any) -> None:
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.event_file_writer import EventFileWriter

        self._writer = self._writer or EventFileWriter(str(self._folder))
        self._writer.add_event(Event(wall_time=time.time(), **content))
        self._writer.flush()
