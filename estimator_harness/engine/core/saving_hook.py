"""The session hook that saves snapshots of the weights: at chosen steps, by the clock, at a signal and at the end."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from estimator_harness.distributed.cluster import Cluster
from estimator_harness.engine.core.background_writer import BackgroundWriter
from estimator_harness.engine.core.snapshots import Snapshot
from estimator_harness.engine.core.step_hook import StepHook, StopBeforeFirstStep
from estimator_harness.hardware.signals import StopSignal


class NonFiniteWeights(Exception):
    """A snapshot holds NaN or infinity, and was not saved. The exception's argument is the variable's name."""


@dataclass(frozen=True, kw_only=True)
class SavePolicy:
    """When a `SavingHook` takes a snapshot, besides after the last step and at a signal."""

    at_start: bool
    """Whether to save the weights before the first step. A resume has them in a checkpoint already."""
    at_step: Callable[[int], bool] = lambda step: False
    """Returns whether to save when the global step has reached the given value."""
    every_seconds: float = 0
    """The most seconds of training that a kill may lose. 0 turns off saving by the clock."""
    writes_only_at_signal: bool = False
    """Whether snapshots are only checked and used in memory, unless a signal stops the training."""


class SavingHook(StepHook):
    """Takes snapshots as `policy` says, refuses those that are not finite, and hands the others to `writer`.

    A signal on any rank makes all ranks finish the current step, save and stop. If the signal comes before the first
    step, `Estimator.train` raises `StopBeforeFirstStep`. Subclasses can use each snapshot in `after_initial_snapshot`
    and `after_snapshot`, and add reasons to stop in `should_stop`.
    """

    def __init__(
        self, steps: range, signal: StopSignal, cluster: Cluster, writer: BackgroundWriter, policy: SavePolicy
    ) -> None:
        super().__init__(steps, signal, cluster)
        self._writer = writer
        self._policy = policy

    @property
    def should_stop(self) -> bool:
        """Whether training ends at the snapshot that was just taken. The value must be the same on all ranks."""
        return self.is_signalled

    def after_initial_snapshot(self, snapshot: Snapshot) -> None:
        """Runs before the first step, with the weights that all ranks start from."""

    def after_snapshot(self, context: tf.compat.v1.train.SessionRunContext, snapshot: Snapshot) -> None:
        """Runs after a step whose snapshot was taken and found finite."""

    def save(self, session: tf.compat.v1.Session, snapshot: Snapshot) -> None:
        """Hands the snapshot to the writer. All ranks call this at the same steps."""
        self._writer.save(snapshot)

    def begin(self) -> None:
        super().begin()
        learned = (v for v in tf.compat.v1.global_variables() if v.trainable or "/moving_" in v.op.name)
        self._learned = set(map(self.state.entry_of, learned))

    def before_first_step(self, session: tf.compat.v1.Session) -> None:
        snapshot = self.broadcast_weights(session)
        # A variable that is not learned may start at infinity on purpose, such as the lowest loss so far.
        self._may_be_infinite = set(self.state.non_finite_entries(snapshot)) - self._learned
        if self._policy.at_start:
            self._check_and_save(session, snapshot)
        self.after_initial_snapshot(snapshot)
        self.exchange_stop_requests()
        if self.should_stop:
            raise StopBeforeFirstStep
        self._saved_at = time.monotonic()

    def after_step(
        self, context: tf.compat.v1.train.SessionRunContext, loss: float, seconds: float, fetched: Any
    ) -> None:
        self._writer.raise_failure()
        if context.stop_requested or self.is_signalled or self._policy.at_step(self.step) or self.is_save_due:
            snapshot = self.snapshot(context.session)
            self._check_and_save(context.session, snapshot)
            self.after_snapshot(context, snapshot)
            if self.is_signalled and self._policy.writes_only_at_signal:
                self.save(context.session, snapshot)
            if self.should_stop:
                context.request_stop()

    def wants_save(self, step_seconds: float) -> bool:
        """Returns whether a save after one more step would reach the disk later than the policy allows."""
        at_risk = time.monotonic() - self._saved_at + step_seconds + self._writer.seconds_per_save
        return 0 < self._policy.every_seconds <= at_risk

    def _check_and_save(self, session: tf.compat.v1.Session, snapshot: Snapshot) -> None:
        # Checking the loss is not enough: it is computed before the update, so it shows broken weights one step late.
        if broken := [entry for entry in self.state.non_finite_entries(snapshot) if entry not in self._may_be_infinite]:
            raise NonFiniteWeights(min(broken, key=lambda entry: entry not in self._learned).name)
        if not self._policy.writes_only_at_signal:
            self.save(session, snapshot)
        self._saved_at = time.monotonic()
