"""The one `Estimator.train` call, and the hook that counts and times its steps."""

import math
import re
import time
from typing import Any

import tensorflow as tf

from estimator_harness.errors import HarnessError, UsageError
from estimator_harness.planning.plan import Plan
from estimator_harness.runtime.cluster import Cluster
from estimator_harness.runtime.seeding import seed_python
from estimator_harness.training.model import Model


class NotFinite(Exception):
    """The argument names the variable."""


class StepHook(tf.compat.v1.train.SessionRunHook):  # type: ignore[misc]
    """Ends training at the plan's last step. Subclasses say what happens after each."""

    spec: tf.estimator.EstimatorSpec

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.step = plan.first_step
        self.was_stopped = False
        self._started_at = 0.0
        self._has_session = False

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
            raise HarnessError(f"TensorFlow lost its session after step {self.step}. Run the same command again.")
        self._has_session = True
        self.prepare(session)

    def before_run(self, run_context: tf.compat.v1.train.SessionRunContext) -> tf.compat.v1.train.SessionRunArgs:
        fetches, feeds = self.request()
        self._started_at = time.perf_counter()
        return tf.compat.v1.train.SessionRunArgs([self.spec.loss, fetches], feeds)

    def after_run(self, run_context: tf.compat.v1.train.SessionRunContext, run_values: Any) -> None:
        seconds = time.perf_counter() - self._started_at
        loss, got = run_values.results
        if not math.isfinite(loss):
            raise tf.compat.v1.train.NanLossDuringTrainingError
        # Counted here, because a fetch of the global step races with its increment.
        self.step += 1
        if self.step == self.plan.first_step + 1:
            _check_step_advanced(run_context.session, self.step)
        if self.step == self.plan.schedule.total_steps:
            run_context.request_stop()
        self.after_step(run_context, float(loss), seconds, got)
        self.was_stopped = run_context.stop_requested


def run_steps(model: Model, cluster: Cluster, hook: StepHook) -> None:
    def attach(spec: tf.estimator.EstimatorSpec) -> tf.estimator.EstimatorSpec:
        hook.spec = spec
        # Last, so that it sees the variables, changes and stop requests of the workload's own hooks.
        return spec._replace(
            training_chief_hooks=(), training_hooks=(*spec.training_chief_hooks, *spec.training_hooks, hook)
        )

    seed_python(hook.plan.settings.seed)  # Again, so that the graph does not depend on what `data` drew.
    try:
        model.estimator(attach).train(model.training_input, hooks=cluster.hooks())
    except tf.compat.v1.train.NanLossDuringTrainingError:
        raise model.divergence("The loss", hook.step + 1) from None
    except NotFinite as variable:
        raise model.divergence(str(variable), hook.step) from None
    except tf.errors.OpError as error:
        # On a logged step, a histogram meets the value first and fails the whole step.
        if re.search("(Nan|Infinity) in (summary h|H)istogram", error.message):
            raise model.divergence("A value in a histogram summary", hook.step + 1) from None
        model.blame_training_step(hook.step)
        raise
    if not hook.was_stopped and not model.signal.received:
        raise UsageError(f"The training input ran out at step {hook.step}. Check --data_dir.")


def _check_step_advanced(session: tf.compat.v1.Session, expected: int) -> None:
    actual = session.run(tf.compat.v1.train.get_global_step(session.graph))
    if actual != expected:
        raise UsageError(
            f"train_op must add 1 to the global step, but left it at {actual} and not {expected}. "
            "Pass global_step=tf.compat.v1.train.get_global_step() to the optimizer, once."
        )
