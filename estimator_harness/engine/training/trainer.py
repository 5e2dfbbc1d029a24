"""Decides, after each step, whether to log, save, evaluate or stop."""

import time
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_harness.api.log import Log
from estimator_harness.api.rows import with_metrics
from estimator_harness.base import console
from estimator_harness.base.errors import Interrupted
from estimator_harness.engine.core import guarantee
from estimator_harness.engine.core.snapshots import Snapshot
from estimator_harness.engine.core.steps import NotFinite, StepHook
from estimator_harness.engine.core.summaries import Summaries
from estimator_harness.engine.evaluation.evaluator import Evaluator
from estimator_harness.engine.model.inference import Weights
from estimator_harness.engine.model.warm_start import WarmStarter
from estimator_harness.engine.model.workload_model import Model
from estimator_harness.engine.training.log_calls import writing_the_log
from estimator_harness.engine.training.progress import Progress, describe_results, milestone
from estimator_harness.engine.training.recorder import Recorder
from estimator_harness.options.common import Checkpoints, Reporting
from estimator_harness.planning.plan import Plan
from estimator_harness.run_folder import metrics
from estimator_harness.run_folder.metrics import Row


class NoStepWanted(Exception):
    """A hook has no other way to end `Estimator.train` before its first step."""


class Trainer(StepHook):
    """The same on every rank, so that all make the same exchanges. Only rank 0's recorder and log do anything."""

    def __init__(self, plan: Plan, model: Model, recorder: Recorder, progress: Progress, log: Log) -> None:
        super().__init__(plan, model)
        self.threshold_reached = plan.threshold_reached
        self._is_at_the_end = not plan.steps
        self._owes_evaluation = plan.evaluation_owed
        self._evaluator = Evaluator(plan, model)
        self._recorder = recorder
        self._progress = progress
        self._log = log
        self._has_begun_log = False
        self._saving = Checkpoints.of(plan.settings)
        self._reporting = Reporting.of(plan.settings)
        self._seconds_since_row: list[float] = []

    @property
    def is_finished(self) -> bool:
        return (self._is_at_the_end or self.threshold_reached) and not self._owes_evaluation

    def begin(self) -> None:
        """The graph is complete and no session exists: the last chance to refuse with nothing written."""
        plan = self.plan
        super().begin()
        if plan.start:
            self.state.check_fits(plan.start.prefix)
        self._warm_starter = WarmStarter(plan.warm_start, plan.warm_values, self.state) if plan.warm_start else None
        learned = (v for v in tf.compat.v1.global_variables() if v.trainable or "/moving_" in v.op.name)
        self._learned = set(map(self.state.entry_of, learned))
        self._summaries = Summaries(self.spec.scaffold)
        running_metrics = tf.compat.v1.get_collection(tf.compat.v1.GraphKeys.METRIC_VARIABLES)
        self._reset_running_metrics = tf.compat.v1.variables_initializer(running_metrics)

        promise = None
        if plan.start and self.cluster.is_chief:
            promise = guarantee.assess(plan, self._recorder.numerics, self.spec.train_op, self.cluster)
        self.cluster.gather("ready")  # Any rank's refusal comes before the first write.
        if not plan.starts_over:  # The command that continues would not start over, so it must find the new run.
            self.signal.check()
        self._recorder.begin_launch(promise)
        if promise:
            (console.tell if promise.level == guarantee.EXACT else console.warn)(f"Guarantee: {promise}.")

    def prepare(self, session: tf.compat.v1.Session) -> None:
        self._recorder.begin_training()
        self.begin_log()
        if self._reporting.save_graph:
            self._recorder.record_graph(session.graph.as_graph_def(add_shapes=True))
        if self._warm_starter and self.plan.warm_start:
            self._warm_starter.load(session)
            console.tell(f"Loaded {len(self._warm_starter.variables)} variables from {self.plan.warm_start.path}.")
        snapshot = self.share_weights(session)
        # Such as a lowest loss so far, which starts at infinity.
        self._may_be_infinite = set(self.state.not_finite(snapshot)) - self._learned
        if not self.plan.start or self._warm_starter:
            self._save(snapshot)
        if self._owes_evaluation:
            self.evaluate(snapshot)
        self.agree()
        if self.is_signalled or self.threshold_reached:
            raise NoStepWanted
        self._saved_at = time.monotonic()

    def request(self) -> tuple[Any, dict[Any, Any]]:
        step = self.step + 1
        is_logged = step == 1 or step % self._reporting.save_summary_steps == 0 or self.plan.schedule.evaluates_at(step)
        return self._summaries.serialized, {self._summaries.switch: is_logged}

    def after_step(self, context: tf.compat.v1.train.SessionRunContext, loss: float, seconds: float, got: Any) -> None:
        self._recorder.raise_failure()
        self._progress.step_done(self.step, loss, seconds)
        self._seconds_since_row.append(seconds)
        with writing_the_log():
            self._log.step(self.step, loss, seconds)
        if got:
            self._log_training(loss, summary=got)

        if context.stop_requested:
            self._is_at_the_end = True
            if self.step < self.plan.schedule.total_steps:
                self._recorder.record_halt(self.step)
        ends_cycle = context.stop_requested or self.plan.schedule.evaluates_at(self.step)
        if ends_cycle or self.is_signalled or self.plan.saves_at(self.step) or self._is_save_due(seconds):
            snapshot = self.snapshot(context.session)
            self._save(snapshot)
            if ends_cycle:
                self.evaluate(snapshot)
                context.session.run(self._reset_running_metrics)
                self.agree()
            if self.is_signalled or self.threshold_reached:
                if self.is_signalled and not self.plan.schedule.saves:
                    self._recorder.save(snapshot)
                context.request_stop()

    def evaluate(self, weights: Weights) -> None:
        if not self.plan.can_evaluate:
            return
        self._owes_evaluation = True
        self._progress.evaluating(self.step)
        try:
            row = self._evaluator.evaluate(weights)
        except Interrupted:
            return  # The next launch finds a checkpoint without its row, and evaluates it.
        self._owes_evaluation = False
        self.begin_log()
        self._recorder.record_evaluation(row)
        console.tell(f"{milestone(self.plan.schedule, self.step)}  {describe_results(row)}")
        self._pass_to_workload(row)
        self.threshold_reached = self.plan.workload.goal.reached(row, self.plan.schedule.stop_threshold)

    def begin_log(self) -> None:
        """Once the folder holds this launch's run, and before that has a new row."""
        self._recorder.begin_launch()
        if not self._has_begun_log:
            self._has_begun_log = True
            with writing_the_log():
                self._log.begin(lambda: metrics.read(self.plan.model_dir))

    def _is_save_due(self, step_seconds: float) -> bool:
        """Whether a save after one more step would reach the disk too late."""
        at_risk = time.monotonic() - self._saved_at + step_seconds + self._recorder.seconds_per_save
        return 0 < self._saving.save_checkpoints_secs <= at_risk

    def _save(self, snapshot: Snapshot) -> None:
        # The loss is computed before the update, so it shows broken weights one step late.
        if broken := [entry for entry in self.state.not_finite(snapshot) if entry not in self._may_be_infinite]:
            raise NotFinite(min(broken, key=lambda entry: entry not in self._learned).name)
        if self.plan.schedule.saves:
            self._recorder.save(snapshot)
        self._saved_at = time.monotonic()

    def _log_training(self, loss: float, summary: bytes) -> None:
        steps_per_second = len(self._seconds_since_row) / sum(self._seconds_since_row)
        self._seconds_since_row.clear()
        row: Row = {"step": self.step, "split": "train", "loss": loss}
        row["examples_per_second"] = steps_per_second * self.plan.data.batch_size
        scalars = self._summaries.scalars(summary)
        if scalars.get("loss") == float(np.float32(loss)):  # The Estimator adds a summary of the loss itself.
            del scalars["loss"]
        row = with_metrics(row, scalars)
        self._recorder.record_training(row, {"global_step/sec": steps_per_second}, summary)
        self._pass_to_workload(row)

    def _pass_to_workload(self, row: Row) -> None:
        with writing_the_log():
            self._log.row(row)
