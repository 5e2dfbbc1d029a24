"""Decides, after each step, whether to log, save, evaluate or stop."""

import time
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_harness import console
from estimator_harness.errors import Diverged
from estimator_harness.options.common import Checkpoints, Reporting
from estimator_harness.planning.plan import Plan
from estimator_harness.run_folder.metrics import Row
from estimator_harness.training.evaluator import Evaluator
from estimator_harness.training.inference import Weights
from estimator_harness.training.progress import Progress, describe_results, milestone
from estimator_harness.training.recorder import Recorder
from estimator_harness.training.signals import Abandoned, StopSignal
from estimator_harness.training.steps import StepHook
from estimator_harness.training.summaries import Summaries
from estimator_harness.training.weights import GraphState, Snapshot, WarmStarter


class Trainer(StepHook):
    def __init__(
        self, plan: Plan, evaluator: Evaluator, recorder: Recorder, progress: Progress, signal: StopSignal
    ) -> None:
        super().__init__(plan)
        self.threshold_reached = plan.threshold_reached
        self._evaluator = evaluator
        self._recorder = recorder
        self._progress = progress
        self._signal = signal
        self._saving = Checkpoints.of(plan.settings)
        self._reporting = Reporting.of(plan.settings)
        self._saved_at = time.monotonic()
        self._seconds_since_row: list[float] = []

    def begin(self) -> None:
        """The graph is complete and no session exists: the last chance to refuse with nothing written."""
        self._state = GraphState(self.spec.scaffold)
        if self.plan.start:
            self._state.check_fits(self.plan.start.prefix)
        self._warm_starter = WarmStarter(self.plan.warm_start, self._state) if self.plan.warm_start else None
        learned = (v for v in tf.compat.v1.global_variables() if v.trainable or "/moving_" in v.op.name)
        self._learned = set(map(self._state.entry_of, learned))
        self._summaries = Summaries(self.spec.scaffold)
        running_metrics = tf.compat.v1.get_collection(tf.compat.v1.GraphKeys.METRIC_VARIABLES)
        self._reset_running_metrics = tf.compat.v1.variables_initializer(running_metrics)
        self._recorder.prepare_folder()

    def after_create_session(self, session: tf.compat.v1.Session, coord: Any) -> None:
        self._recorder.begin_training()
        if self._reporting.save_graph:
            self._recorder.record_graph(session.graph.as_graph_def(add_shapes=True))
        if self._warm_starter and self.plan.warm_start:
            self._warm_starter.load(session)
            console.tell(f"Loaded {len(self._warm_starter.variables)} variables from {self.plan.warm_start.path}.")
        if self.step == 0:
            self._save(session)

    def request(self) -> tuple[Any, dict[Any, Any]]:
        step = self.step + 1
        is_logged = step == 1 or step % self._reporting.save_summary_steps == 0 or self.plan.schedule.evaluates_at(step)
        return self._summaries.serialized, {self._summaries.switch: is_logged}

    def after_step(self, context: tf.compat.v1.train.SessionRunContext, loss: float, seconds: float, got: Any) -> None:
        self._recorder.raise_failure()
        self._progress.step_done(self.step, loss, seconds)
        self._seconds_since_row.append(seconds)
        if got:
            self._log_training(loss, summary=got)

        is_signalled = self._signal.received is not None
        ends_cycle = context.stop_requested or self.plan.schedule.evaluates_at(self.step)
        if ends_cycle or is_signalled or self._is_save_due():
            snapshot = self._save(context.session)
            if ends_cycle:
                self.evaluate(snapshot)
                context.session.run(self._reset_running_metrics)
            if self._signal.received or self.threshold_reached:
                context.request_stop()

    def evaluate(self, weights: Weights) -> None:
        if not self.plan.can_evaluate:
            return
        self._progress.evaluating(self.step)
        try:
            row = self._evaluator.evaluate(weights, interrupt=self._signal.abandon_if_received)
        except Abandoned:
            return  # The next launch finds a checkpoint without its row, and evaluates it.
        self._recorder.record_evaluation(row)
        console.tell(f"{milestone(self.plan.schedule, self.step)}  {describe_results(row)}")
        self._pass_to_workload(row)
        self.threshold_reached = self.plan.workload.goal.reached(row, self.plan.schedule.stop_threshold)

    def _is_save_due(self) -> bool:
        steps, seconds = self._saving.save_checkpoints_steps, self._saving.save_checkpoints_secs
        if seconds and time.monotonic() - self._saved_at >= seconds:
            return True
        return self.step % steps == 0 if steps else self.step in self.plan.schedule.save_steps

    def _save(self, session: tf.compat.v1.Session) -> Snapshot:
        snapshot = self._state.snapshot(session, self.step)
        # The loss is computed before the update, so it shows broken weights one step late.
        for entry, value in snapshot.values.items():
            if entry in self._learned and not np.isfinite(value).all():
                raise Diverged(entry.name, self.step)
        self._recorder.save(snapshot)
        self._saved_at = time.monotonic()
        return snapshot

    def _log_training(self, loss: float, summary: bytes) -> None:
        steps_per_second = len(self._seconds_since_row) / sum(self._seconds_since_row)
        self._seconds_since_row.clear()
        row: Row = {"step": self.step, "split": "train", "loss": loss}
        row["examples_per_second"] = steps_per_second * self.plan.data.batch_size
        row |= {name: value for name, value in self._summaries.scalars(summary).items() if name not in row}
        self._recorder.record_training(row, {"global_step/sec": steps_per_second}, summary)
        self._pass_to_workload(row)

    def _pass_to_workload(self, row: Row) -> None:
        try:
            if self.plan.workload.log:
                self.plan.workload.log(self.plan.settings, row)
        except BrokenPipeError:
            console.drop_stdout()
