"""The one `Estimator.train` call, and the hook that counts and times its steps."""

import functools
import math
import re
import time
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from estimator_harness.base.errors import HarnessError, UsageError
from estimator_harness.engine.core.readiness import unchecked_if_safe
from estimator_harness.engine.core.snapshots import GraphState, Snapshot
from estimator_harness.engine.model.workload_model import Model
from estimator_harness.hardware.seeding import seed_python
from estimator_harness.inputs.pipelines import reason_of
from estimator_harness.planning.plan import Plan
from estimator_harness.tf1.old_code_errors import explained_for_workloads


class NotFinite(Exception):
    """The argument names the variable."""


class StepHook(tf.compat.v1.train.SessionRunHook):  # type: ignore[misc]
    """Ends training at the plan's last step. Subclasses say what happens after each."""

    spec: tf.estimator.EstimatorSpec

    def __init__(self, plan: Plan, model: Model) -> None:
        self.plan = plan
        self.cluster = model.cluster
        self.signal = model.signal
        self.is_signalled = False
        """As all ranks have agreed."""
        self.step = plan.first_step
        self.was_stopped = False
        self._started_at = 0.0
        self._has_session = False
        self._abort = ""

    def begin(self) -> None:
        self.state = GraphState(self.spec.scaffold)
        self._take_snapshot = self.state.snapshot_taker()
        # The Estimator's own, which has joined those of mirrored replicas.
        self._loss = tf.compat.v1.get_collection(tf.compat.v1.GraphKeys.LOSSES)[-1]

    def agree(self, halts: bool = False) -> bool:
        """Takes note of any rank's signal, and tells whether a hook of any rank has asked to stop."""
        votes = self.cluster.gather((self.signal.received or 0, halts))
        if number := max(number for number, _ in votes):
            self.signal.adopt(number)
            self.is_signalled = True
        return any(halts for _, halts in votes)

    def snapshot(self, session: tf.compat.v1.Session) -> Snapshot:
        """Empty but on rank 0, whose weights are the run's."""
        return self._take_snapshot(session, self.step) if self.cluster.is_chief else Snapshot(self.step, {})

    def share_weights(self, session: tf.compat.v1.Session) -> Snapshot:
        snapshot = self.snapshot(session).of_chief(self.cluster)
        if not self.cluster.is_chief:
            self.state.load(session, snapshot)
        return snapshot

    def prepare(self, session: tf.compat.v1.Session) -> None:
        """Between the restore and the first step."""

    def request(self) -> tuple[Any, dict[Any, Any]]:
        """Fetches and feeds to add to the next step."""
        return [], {}

    def after_step(self, context: tf.compat.v1.train.SessionRunContext, loss: float, seconds: float, got: Any) -> None:
        raise NotImplementedError

    def after_create_session(self, session: tf.compat.v1.Session, coord: Any) -> None:
        # After some errors the Estimator goes back to the last checkpoint by itself, but not with the data.
        if self._has_session:
            raise HarnessError(
                f"TensorFlow gave up its session after step {self.step}{self._abort}. "
                "If the cause has passed, the same command continues."
            )
        self._has_session = True
        session.run = functools.partial(self._run_noting_aborts, session.run)
        self.prepare(session)

    def end(self, session: tf.compat.v1.Session) -> None:
        del session.run  # That cycle would keep the session's memory.

    def _run_noting_aborts(self, run: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
        """The Estimator swallows these errors, and oneDNN reports all of its own as such."""
        try:
            return run(*arguments, **named)
        except (tf.errors.AbortedError, tf.errors.UnavailableError) as error:
            self._abort = f": {reason_of(error)}"
            raise

    def before_run(self, run_context: tf.compat.v1.train.SessionRunContext) -> tf.compat.v1.train.SessionRunArgs:
        fetches, feeds = self.request()
        self._started_at = time.perf_counter()
        return tf.compat.v1.train.SessionRunArgs([self._loss, fetches], feeds)

    def after_run(self, run_context: tf.compat.v1.train.SessionRunContext, run_values: Any) -> None:
        loss, got = run_values.results
        if not math.isfinite(loss):
            raise tf.compat.v1.train.NanLossDuringTrainingError
        # Counted here, because a fetch of the global step races with its increment.
        self.step += 1
        if self.step == self.plan.first_step + 1:
            _check_step_advanced(run_context.session, self.step)
        if self.agree(halts=run_context.stop_requested) or self.step == self.plan.schedule.total_steps:
            run_context.request_stop()
        self.after_step(run_context, float(loss), time.perf_counter() - self._started_at, got)
        self.was_stopped = run_context.stop_requested


def run_steps(model: Model, hook: StepHook) -> None:
    def attach(spec: tf.estimator.EstimatorSpec) -> tf.estimator.EstimatorSpec:
        if not hasattr(hook, "spec"):  # Of mirrored replicas, the Estimator follows the first.
            hook.spec = spec
        # Last, so that it sees the variables, changes and stop requests of the workload's own hooks.
        return spec._replace(
            training_chief_hooks=(),
            training_hooks=(*spec.training_chief_hooks, *spec.training_hooks, hook),
            scaffold=unchecked_if_safe(spec.scaffold),
        )

    seed_python(hook.plan.settings.seed)  # Again, so that the graph does not depend on what `data` drew.
    try:
        with explained_for_workloads():  # Here too, for the history.
            model.estimator(attach).train(model.input.training)
    except tf.compat.v1.train.NanLossDuringTrainingError:
        raise model.input.divergence("The loss", hook.step + 1) from None
    except NotFinite as variable:
        raise model.input.divergence(str(variable), hook.step) from None
    except ValueError as error:
        if "when determinism is enabled" in str(error):
            raise _not_repeatable(str(error).strip().rpartition("ValueError: ")[2].partition(" ")[0]) from None
        raise
    except tf.errors.OpError as error:
        model.cluster.check(error)
        _name_what_forbids_determinism(error)
        # On a logged step, a histogram meets the value first and fails the whole step.
        if re.search("(Nan|Infinity) in (summary h|H)istogram", error.message):
            raise model.input.divergence("A value in a histogram summary", hook.step + 1) from None
        model.input.blame_training_step(hook.step)
        raise
    model.cluster.check()
    if not hook.was_stopped and not model.signal.ends_work:
        raise model.input.ran_out(hook.step)


def _name_what_forbids_determinism(error: tf.errors.OpError) -> None:
    if isinstance(error, tf.errors.UnimplementedError) and re.search(r"[Dd]eterminis(tic|m)\b", error.message):
        raise _not_repeatable(f"{error.op.name} ({error.op.type})" if error.op else "An operation") from None


def _not_repeatable(operation: str) -> UsageError:
    return UsageError(
        f"{operation} cannot repeat bit for bit on a GPU. Replace it, or use --nodeterministic, "
        "with which a resume sees the same data but rounds otherwise."
    )


def _check_step_advanced(session: tf.compat.v1.Session, expected: int) -> None:
    actual = session.run(tf.compat.v1.train.get_global_step(session.graph))
    if actual != expected:
        raise UsageError(
            f"train_op must add 1 to the global step, but left it at {actual} and not {expected}. "
            "Pass global_step=tf.compat.v1.train.get_global_step() to the optimizer, once."
        )
