"""Everything that training writes to the run folder, in order, on one background thread.

The order is what makes a kill harmless. An evaluation's row is written after its checkpoint and that checkpoint's
copies, so a checkpoint without its row tells the next launch to evaluate and copy again.
"""

from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import tensorflow as tf

from estimator_harness.errors import HarnessError
from estimator_harness.options.common import Checkpoints
from estimator_harness.planning.plan import Plan
from estimator_harness.run_folder import checkpoints, clean, events, files, hparams, keeper, metrics
from estimator_harness.run_folder.checkpoints import Checkpoint
from estimator_harness.training.checkpoint_writer import CheckpointWriter
from estimator_harness.training.weights import Snapshot


class WriteFailed(HarnessError):
    pass


class Recorder:
    """Leaving its `with` block waits until all is on the disk."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._folder = plan.model_dir
        self._retention = Checkpoints.of(plan.settings)
        self._train_events = events.EventLog(self._folder)
        self._eval_events = events.EventLog(self._folder / events.EVAL_FOLDER)
        self._checkpoint_writer: CheckpointWriter | None = None
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="recorder")
        self._last_save: Future[None] | None = None
        self._failure: Exception | None = None

    def __enter__(self) -> "Recorder":
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        self._thread.shutdown()
        if self._failure is None:
            self._train_events.close()
            self._eval_events.close()
        elif error_type is None:
            self.raise_failure()

    def raise_failure(self) -> None:
        if isinstance(self._failure, OSError | tf.errors.OpError):
            reason = str(self._failure).strip().splitlines()[-1].strip()
            raise WriteFailed(f"Writing to {self._folder} failed: {reason}. Earlier checkpoints are intact.")
        if self._failure:
            raise self._failure

    def prepare_folder(self) -> None:
        """Returns once the state file names the checkpoint that the Estimator must restore, or none."""

        def prepare() -> None:
            self._folder.mkdir(parents=True, exist_ok=True)
            if self._plan.settings.clean:
                clean.delete_run(self._folder)
            for leftover in filter(Path.is_file, self._folder.glob(f"{files.UNFINISHED}*")):
                leftover.unlink()
            self._adopt_imported_checkpoint()
            checkpoints.update_state(self._folder)

        self._submit(prepare).result()
        self.raise_failure()

    def record_flags(self) -> None:
        self._submit(lambda: hparams.write(self._folder, self._plan.settings))

    def begin_training(self) -> None:
        def forget_unsaved_steps() -> None:
            metrics.drop_rows_after(self._folder, self._plan.first_step)
            self._train_events.restart_at(self._plan.first_step + 1)

        self.record_flags()
        self._submit(forget_unsaved_steps)

    def record_graph(self, graph: tf.compat.v1.GraphDef) -> None:
        self._submit(lambda: files.write_text(self._folder / events.GRAPH_FILE, str(graph)))
        self._submit(lambda: self._train_events.add_graph(graph.SerializeToString()))

    def record_training(self, row: metrics.Row, scalars: Mapping[str, float], summary: bytes) -> None:
        self._submit(lambda: self._train_events.add_summary(row["step"], scalars, summary))
        self._submit(lambda: metrics.append(self._folder, row))

    def save(self, snapshot: Snapshot) -> None:
        def write() -> None:
            self._checkpoint_writer = self._checkpoint_writer or CheckpointWriter(like=snapshot)
            self._checkpoint_writer.write(snapshot, self._folder)
            checkpoints.update_state(self._folder, keep=self._retention.keep_checkpoint_max)

        if self._last_save:
            self._last_save.result()  # A slow disk holds training up, rather than fill the memory with snapshots.
        self._last_save = self._submit(write)

    def record_evaluation(self, row: metrics.Row) -> None:
        def write() -> None:
            checkpoint, goal = Checkpoint(self._folder, row["step"]), self._plan.workload.goal
            self._adopt_imported_checkpoint()
            if self._retention.keep_ckpt_every_eval:
                keeper.keep_periodical(checkpoint)
            keeper.keep_if_best(checkpoint, row[goal.metric], goal, self._retention.num_best_ckpt_to_keep)
            self._eval_events.add_summary(row["step"], metrics.scalars(row))
            metrics.append(self._folder, row)

        self._submit(write)

    def _adopt_imported_checkpoint(self) -> None:
        if self._plan.start and not checkpoints.newest(self._folder):
            self._plan.start.copy_to(self._folder)
            checkpoints.update_state(self._folder)

    def _submit(self, job: Callable[[], None]) -> Future[None]:
        def run_unless_one_failed() -> None:
            try:
                if self._failure is None:
                    job()
            except Exception as error:
                self._failure = error

        self.raise_failure()
        return self._thread.submit(run_unless_one_failed)
