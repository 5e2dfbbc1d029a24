"""Implements `--hooks=ProfilerHook`, which writes traces of single steps for chrome://tracing or Perfetto."""

import json
import weakref
from typing import Any

import tensorflow as tf

from estimator_harness import AnyPath, Params, as_path, write_output
from resnet_like.resnet.original.files import TIMELINE
from resnet_like.resnet.original.flags import Logging

v1 = tf.compat.v1

_STEPS_BETWEEN = 1000


def timeline_hooks(params: Params) -> list[Any]:
    is_wanted = Logging.of(params).has_hook("ProfilerHook") and not params.benchmark
    return [_Timelines(as_path(params.model_dir))] if is_wanted else []


class _Timelines(v1.train.SessionRunHook):  # type: ignore[misc, name-defined]
    """Traces the second step of a launch and every 1000th step.

    TensorFlow's `ProfilerHook` is not used, since it opens an event file before the launch is known to be valid.
    """

    def __init__(self, folder: AnyPath) -> None:
        self._folder = folder
        # A resume would put a plain number back to that of the earlier launch.
        self._first_traced: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()

    def after_create_session(self, session: Any, coord: Any) -> None:
        self._step = int(session.run(v1.train.get_global_step(session.graph)))
        self._first_traced[session.graph] = self._step + 2  # A launch's first step also optimizes the graph.

    def before_run(self, run_context: Any) -> Any:
        self._step += 1
        self._traces = self._step in self._first_traced.values() or self._step % _STEPS_BETWEEN == 0
        options = v1.RunOptions(trace_level=v1.RunOptions.FULL_TRACE) if self._traces else None
        return v1.train.SessionRunArgs([], options=options)

    def after_run(self, run_context: Any, run_values: Any) -> None:
        if not self._traces:
            return
        events: list[dict[str, Any]] = []
        for number, device in enumerate(run_values.run_metadata.step_stats.dev_stats):
            events.append({"name": "process_name", "ph": "M", "pid": number, "args": {"name": device.device}})
            for node in device.node_stats:
                times = {"ts": node.all_start_micros, "dur": node.all_end_rel_micros}
                events.append({"name": node.node_name, "ph": "X", "pid": number, "tid": node.thread_id, **times})
        write_output(self._folder / TIMELINE.format(self._step), json.dumps({"traceEvents": events}).encode())
