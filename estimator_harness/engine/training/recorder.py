"""Everything that training writes to the run folder, in order, on one background thread.

The order is what makes a kill harmless. A launch's line in the history comes before anything that it makes. An
evaluation's row is written after its checkpoint and that checkpoint's copies, so a checkpoint without its row tells
the next launch to evaluate and copy again.
"""

import contextlib
import functools
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor

import tensorflow as tf

from estimator_harness.base.errors import WriteFailed
from estimator_harness.engine.core.checkpoint_writer import CheckpointWriter
from estimator_harness.engine.core.guarantee import Guarantee
from estimator_harness.engine.core.snapshots import Snapshot
from estimator_harness.engine.training import cleanup, launch_record
from estimator_harness.options.common import Checkpoints
from estimator_harness.planning.plan import Mode, Plan
from estimator_harness.run_folder import (
    checkpoint_copies,
    checkpoints,
    events,
    files,
    history,
    hparams,
    layout,
    metrics,
)
from estimator_harness.run_folder.checkpoints import Checkpoint
from estimator_harness.run_folder.history_events import Halted, SetAside
from estimator_harness.run_folder.lock import RunLock

_WRITE_FAILURES = (OSError, tf.errors.OpError)


class Recorder:
    """Leaving its `with` block waits until all is on the disk, and records how the launch ended."""

    def __init__(self, plan: Plan, lock: RunLock, numerics: dict[str, str]) -> None:
        self.numerics = numerics
        self.seconds_per_save = 0.0
        self._plan = plan
        self._lock = lock
        self._folder = plan.model_dir
        self._checkpoint_dir = plan.checkpoint_dir
        self._checkpoint_lock = RunLock(plan.checkpoint_dir, "The checkpoint folder ")
        self._retention = Checkpoints.of(plan.settings)
        self._train_events = events.EventLog(self._checkpoint_dir)
        self._eval_events = events.EventLog(self._checkpoint_dir / events.EVAL_FOLDER)
        self._checkpoint_writer: CheckpointWriter | None = None
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="recorder")
        self._last_save: Future[None] | None = None
        self._failure: Exception | None = None
        self._launch = 0

    def __enter__(self) -> "Recorder":
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        self._thread.shutdown()
        for log in (self._train_events, self._eval_events):
            with contextlib.suppress(*_WRITE_FAILURES):  # Each event was flushed, so that failure is known.
                log.close()
        if self._launch:
            self._record_end(self._explained_failure() or error)
        self._checkpoint_lock.close()
        # It outranks a signal, whose exit status would promise that all is saved.
        self.raise_failure()

    def raise_failure(self) -> None:
        if failure := self._explained_failure():
            raise failure from None

    def begin_launch(self, guarantee: Guarantee | None = None) -> None:
        """The first write. It returns once the state file names the checkpoint that the Estimator must restore."""

        def begin() -> None:
            plan = self._plan
            files.make_folder(self._folder)
            self._lock.acquire()
            if self._checkpoint_dir.resolve() != self._folder.resolve():
                files.make_folder(self._checkpoint_dir)
                self._checkpoint_lock.acquire()
            if plan.starts_over:
                cleanup.put_old_run_away(plan)
            if plan.replaces_step_0:
                metrics.drop_rows_after(self._folder, 0)
                Checkpoint(self._checkpoint_dir, 0).delete()
            cleanup.remove_leftovers(self._plan)  # First, as they may be what fills the disk.
            self._launch = launch_record.begin(plan, self.numerics, guarantee)
            layout.mark(self._checkpoint_dir, self._folder)
            if plan.start and not checkpoints.newest(self._checkpoint_dir):
                plan.start.copy_to(self._checkpoint_dir)  # An imported one.
                checkpoints.update_state(self._checkpoint_dir)
            if plan.mode is Mode.TRAIN:
                self._rewind()

        if not self._launch:
            self._submit(begin).result()
            self.raise_failure()

    def record_flags(self) -> None:
        self._submit(lambda: hparams.write(self._folder, self._plan.recorded_flags))

    def begin_training(self) -> None:
        plan = self._plan
        specs = plan.invocation.flag_set.specs
        effective = [name for name, s in specs.items() if s.replayed and s.supported and not s.no_effect]
        shown = {name: plan.recorded_flags[name] for name in effective}
        self.record_flags()
        self._submit(lambda: events.write_flags(self._checkpoint_dir, shown))

    def record_graph(self, graph: tf.compat.v1.GraphDef) -> None:
        self._submit(lambda: files.write(self._checkpoint_dir / events.GRAPH_FILE, str(graph)))
        self._submit(lambda: self._train_events.add_graph(graph.SerializeToString()))

    def record_training(self, row: metrics.Row, scalars: Mapping[str, float], summary: bytes) -> None:
        self._submit(lambda: self._train_events.add_summary(row["step"], scalars, summary))
        self._submit(lambda: metrics.append(self._folder, row))

    def record_halt(self, step: int) -> None:
        self._submit(lambda: history.append(self._folder, self._launch, Halted(step=step)))

    def save(self, snapshot: Snapshot) -> None:
        def write() -> None:
            began = time.monotonic()
            self._checkpoint_writer = self._checkpoint_writer or CheckpointWriter(like=snapshot)
            self._checkpoint_writer.write(snapshot, self._checkpoint_dir)
            self.seconds_per_save = time.monotonic() - began
            keep = self._retention.keep_checkpoint_max
            checkpoints.update_state(self._checkpoint_dir, keep, self._kept_steps)

        if self._last_save:
            self._last_save.result()  # A slow disk holds training up, rather than fill the memory with snapshots.
        self._last_save = self._submit(write)

    def record_evaluation(self, row: metrics.Evaluation) -> None:
        def write() -> None:
            if self._plan.schedule.saves:
                self._keep_copies(row)
            self._eval_events.add_summary(row["step"], metrics.scalars(row), row.summary)
            metrics.append(self._folder, row)

        self.begin_launch()
        self._submit(write)

    def _keep_copies(self, row: metrics.Row) -> None:
        checkpoint, goal = Checkpoint(self._checkpoint_dir, row["step"]), self._plan.workload.goal
        if self._retention.keep_ckpt_every_eval:
            checkpoint_copies.keep_periodical(checkpoint)
        to_beat = self._plan.schedule.best_elsewhere
        if to_beat is None or goal.score(row[goal.metric]) > goal.score(to_beat):
            checkpoint_copies.keep_if_best(checkpoint, row[goal.metric], goal, self._retention.num_best_ckpt_to_keep)

    def _rewind(self) -> None:
        """Leaves the folder as it was when the checkpoint to resume had just been saved."""
        plan, step = self._plan, self._plan.first_step
        shelf = f"{checkpoints.DAMAGED_FOLDER}/launch-{self._launch}"
        for checkpoint, reason in plan.damaged.items():
            event = SetAside(checkpoint=checkpoint.name, reason=reason, moved_to=shelf)
            history.append(self._folder, self._launch, event)
            checkpoint.move_to(self._checkpoint_dir / shelf)
        # A kill may have come between a save and its pruning. A new limit waits for a new checkpoint.
        keep = self._retention.keep_checkpoint_max
        is_same_limit = plan.record is not None and plan.record.flags.get("keep_checkpoint_max") == keep
        checkpoints.update_state(self._checkpoint_dir, keep if is_same_limit else 0, self._kept_steps)
        if metrics.drop_rows_after(self._folder, step) or plan.steps or plan.evaluation_owed:
            self._train_events.restart_at(step + 1)
            if plan.can_evaluate:
                self._eval_events.restart_at(step if plan.evaluation_owed else step + 1)

    @functools.cached_property
    def _kept_steps(self) -> set[int]:
        return cleanup.steps_never_pruned(self._plan)

    def _record_end(self, error: BaseException | None) -> None:
        # Where even this fails, the next launch closes the record.
        with contextlib.suppress(*_WRITE_FAILURES):
            if self._failure:
                cleanup.remove_leftovers(self._plan)
            newest = checkpoints.newest(self._checkpoint_dir)
            last_step = newest.step if newest and self._last_save else self._plan.first_step
            history.append(self._folder, self._launch, launch_record.end_line(self._plan, error, last_step))

    def _explained_failure(self) -> Exception | None:
        if isinstance(self._failure, _WRITE_FAILURES):
            return WriteFailed(self._folder, self._failure)
        return self._failure

    def _submit(self, job: Callable[[], None]) -> Future[None]:
        def run_unless_one_failed() -> None:
            try:
                if self._failure is None:
                    job()
            except Exception as error:
                self._failure = error

        self.raise_failure()
        return self._thread.submit(run_unless_one_failed)


class IdleRecorder(Recorder):
    """For the ranks other than 0."""

    def _submit(self, job: Callable[[], None]) -> Future[None]:
        return super()._submit(lambda: None)
