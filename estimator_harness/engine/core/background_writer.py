"""The thread that saves snapshots and runs all other writes, in order, while training goes on."""

import time
from collections.abc import Callable, Container
from concurrent.futures import Future, ThreadPoolExecutor

import tensorflow as tf

from estimator_harness.base.errors import WriteFailed
from estimator_harness.base.paths import AnyPath
from estimator_harness.engine.core.checkpoint_writer import CheckpointWriter
from estimator_harness.engine.core.snapshots import Snapshot
from estimator_harness.run_folder import checkpoints

WRITE_ERRORS = (OSError, tf.errors.OpError)
"""The exceptions by which Python and TensorFlow report a failed write."""


class BackgroundWriter:
    """Runs jobs on one thread, in the order of their submission, and skips all that follow a failed job.

    The next submission raises the failure. Leaving the `with` block waits for the remaining jobs, and raises it too.

    Args:
        checkpoint_dir: The folder that snapshots are saved in. It must exist before the first save.
        is_chief: Whether this process is rank 0. On the other ranks, the writer skips every job.
        keep: The number of newest checkpoints to keep after each save. 0 keeps all.
        protected_steps: Returns the steps whose checkpoints are never deleted. It is called on the writer's thread.
        run_dir: The folder that the message of a failed write names. The default is `checkpoint_dir`.
    """

    def __init__(
        self,
        checkpoint_dir: AnyPath,
        *,
        is_chief: bool,
        keep: int = 0,
        protected_steps: Callable[[], Container[int]] = tuple,
        run_dir: AnyPath | None = None,
    ) -> None:
        self.seconds_per_save = 0.0
        """How long the latest checkpoint took to write."""
        self._checkpoint_dir = checkpoint_dir
        self._is_chief = is_chief
        self._keep = keep
        self._protected_steps = protected_steps
        self._run_dir = run_dir or checkpoint_dir
        self._checkpoint_writer: CheckpointWriter | None = None
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="writer")
        self._last_save: Future[None] | None = None
        self._error: Exception | None = None

    def __enter__(self) -> "BackgroundWriter":
        return self

    def __exit__(self, *_: object) -> None:
        self.finish()
        # A failed write replaces any other exception, since the exit status of a signal promises that all is saved.
        self.raise_failure()

    @property
    def has_snapshots(self) -> bool:
        """Whether any snapshot has been submitted for saving."""
        return self._last_save is not None

    @property
    def failure(self) -> Exception | None:
        """The exception of the job that failed, if one has. An error of the disk is given as `WriteFailed`."""
        return WriteFailed(self._run_dir, self._error) if isinstance(self._error, WRITE_ERRORS) else self._error

    def submit(self, job: Callable[[], None]) -> Future[None]:
        """Queues `job`. The future completes when the job has run or was skipped, and never holds an exception."""

        def run_unless_skipped() -> None:
            try:
                if self._is_chief and self._error is None:
                    job()
            except Exception as error:
                self._error = error

        self.raise_failure()
        return self._thread.submit(run_unless_skipped)

    def save(self, snapshot: Snapshot) -> None:
        """Queues a job that writes `snapshot` as a checkpoint, updates the state file and deletes old checkpoints.

        The call first waits for the previous save, so that a slow disk delays training and does not fill the memory.
        """

        def write() -> None:
            began = time.monotonic()
            self._checkpoint_writer = self._checkpoint_writer or CheckpointWriter(like=snapshot)
            self._checkpoint_writer.write(snapshot, self._checkpoint_dir)
            self.seconds_per_save = time.monotonic() - began
            checkpoints.update_state(self._checkpoint_dir, self._keep, self._protected_steps())

        if self._last_save:
            self._last_save.result()
        self._last_save = self.submit(write)

    def finish(self) -> None:
        """Waits until all queued jobs have run. No job can be submitted afterwards."""
        self._thread.shutdown()

    def raise_failure(self) -> None:
        if failure := self.failure:
            raise failure from None
