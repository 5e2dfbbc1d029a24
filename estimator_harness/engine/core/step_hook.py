"""The session hook that counts and times training steps, and stops all ranks at the same step."""

import functools
import math
import time
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from estimator_harness.base.errors import HarnessError, UsageError
from estimator_harness.distributed.cluster import Cluster
from estimator_harness.engine.core.snapshots import GraphState, Snapshot
from estimator_harness.hardware.signals import StopSignal
from estimator_harness.inputs.pipelines import reason_of


class StopBeforeFirstStep(Exception):
    """Ends `Estimator.train` before its first step, which a hook cannot request in any other way. It is no error."""


class StepHook(tf.compat.v1.train.SessionRunHook):  # type: ignore[misc]
    """Follows one `Estimator.train` call, and ends the call at the last step or when any rank's hook asks to stop.

    Subclasses override `before_first_step`, `step_request` and `after_step`. A loss that is not finite raises
    `NanLossDuringTrainingError`.

    Args:
        steps: The steps to make. The range starts at the global step that the Estimator restores.
        signal: The listener whose signal, if one arrives, is passed on to all ranks.
        cluster: The ranks that train together. Each of them must run the same kind of hook.
    """

    spec: tf.estimator.EstimatorSpec
    """The training spec of the `model_fn`, which `attach` sets."""

    def __init__(self, steps: range, signal: StopSignal, cluster: Cluster) -> None:
        self.steps = steps
        self.signal = signal
        self.cluster = cluster
        self.step = steps.start
        """The current value of the global step."""
        self.is_signalled = False
        """Whether any rank had received a signal when the ranks last exchanged their stop requests."""
        self.is_save_due = False
        """Whether any rank wanted to save when the ranks last exchanged their stop requests."""
        self.was_stopped = False
        """Whether a hook ended the training. It stays false if the input runs out first."""
        self._started_at = 0.0
        self._has_session = False
        self._abort_reason = ""

    def before_first_step(self, session: tf.compat.v1.Session) -> None:
        """Runs once, after the variables have been restored or initialized."""

    def step_request(self) -> tuple[Any, dict[Any, Any]]:
        """Returns the fetches and feeds to add to the next step."""
        return [], {}

    def after_step(
        self, context: tf.compat.v1.train.SessionRunContext, loss: float, seconds: float, fetched: Any
    ) -> None:
        """Runs after each step, with the step's duration and the values of the fetches from `step_request`."""

    def wants_save(self, step_seconds: float) -> bool:
        """Returns whether this rank's clock asks for a save after a step of that duration."""
        return False

    def exchange_stop_requests(self, wants_stop: bool = False, wants_save: bool = False) -> bool:
        """Returns whether any rank wants to stop, and sets `is_signalled` if any rank has received a signal."""
        requests = self.cluster.gather((self.signal.received or 0, wants_stop, wants_save))
        numbers, stops, saves = zip(*requests, strict=True)
        if number := max(numbers):
            self.signal.adopt(number)
            self.is_signalled = True
        self.is_save_due = any(saves)
        return any(stops)

    def snapshot(self, session: tf.compat.v1.Session) -> Snapshot:
        """Returns the current weights on rank 0, and an empty snapshot on the other ranks."""
        return self._take_snapshot(session, self.step) if self.cluster.is_chief else Snapshot(self.step, {})

    def broadcast_weights(self, session: tf.compat.v1.Session) -> Snapshot:
        """Loads rank 0's weights into the session of every rank, and returns them."""
        snapshot = self.snapshot(session).broadcast(self.cluster)
        if not self.cluster.is_chief:
            self.state.load(session, snapshot)
        return snapshot

    def begin(self) -> None:
        self.state = GraphState(self.spec.scaffold)
        self._take_snapshot = self.state.build_snapshot_function()
        # The Estimator adds the last loss of the collection itself, after combining those of mirrored replicas.
        self._loss = tf.compat.v1.get_collection(tf.compat.v1.GraphKeys.LOSSES)[-1]

    def after_create_session(self, session: tf.compat.v1.Session, coord: Any) -> None:
        # After some errors the Estimator restores the last checkpoint in a new session, but does not rewind the input.
        if self._has_session:
            raise HarnessError(
                f"TensorFlow gave up its session after step {self.step}{self._abort_reason}. "
                "If the cause was temporary, run the same command again to continue."
            )
        self._has_session = True
        session.run = functools.partial(self._run_and_record_abort, session.run)
        self.before_first_step(session)
        if not self.steps:
            raise StopBeforeFirstStep

    def before_run(self, run_context: tf.compat.v1.train.SessionRunContext) -> tf.compat.v1.train.SessionRunArgs:
        fetches, feeds = self.step_request()
        self._started_at = time.perf_counter()
        return tf.compat.v1.train.SessionRunArgs([self._loss, fetches], feeds)

    def after_run(self, run_context: tf.compat.v1.train.SessionRunContext, run_values: Any) -> None:
        loss, fetched = run_values.results
        if not math.isfinite(loss):
            raise tf.compat.v1.train.NanLossDuringTrainingError
        # The step is counted here, because a fetch of the global step races with its increment.
        self.step += 1
        if self.step == self.steps.start + 1:
            _check_step_advanced(run_context.session, self.step)
        wants_save = self.wants_save(time.perf_counter() - self._started_at)
        if self.exchange_stop_requests(run_context.stop_requested, wants_save) or self.step == self.steps.stop:
            run_context.request_stop()
        self.after_step(run_context, float(loss), time.perf_counter() - self._started_at, fetched)
        self.was_stopped = run_context.stop_requested

    def end(self, session: tf.compat.v1.Session) -> None:
        del session.run  # The wrapper forms a reference cycle, which would keep the session's memory allocated.

    def _run_and_record_abort(self, run: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
        """Calls `run`, and keeps the text of the errors that the Estimator swallows, which include all of oneDNN's."""
        try:
            return run(*arguments, **named)
        except (tf.errors.AbortedError, tf.errors.UnavailableError) as error:
            self._abort_reason = f": {reason_of(error)}"
            raise


def _check_step_advanced(session: tf.compat.v1.Session, expected: int) -> None:
    actual = session.run(tf.compat.v1.train.get_global_step(session.graph))
    if actual != expected:
        raise UsageError(
            f"train_op must add 1 to the global step, but left it at {actual} and not {expected}. "
            "Pass global_step=tf.compat.v1.train.get_global_step() to the optimizer, once."
        )
