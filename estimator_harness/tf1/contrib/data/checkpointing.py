"""Saves the position of an Estimator's input pipeline, in separate checkpoints beside the model's."""

from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.data.ops.iterator_ops import GLOBAL_ITERATORS, _IteratorSaveable


class CheckpointInputPipelineHook(tf.train.SessionRunHook):
    """Saves and restores the input's iterators.

    It wraps a `CheckpointSaverHook` and is not one, because an Estimator that is given one no longer saves the model.
    """

    def __init__(self, estimator: Any) -> None:
        self._folder, self._config = estimator.model_dir, estimator.config
        is_distributed = self._config.num_worker_replicas > 1
        self._prefix = f"input_{self._config.task_type}_{self._config.task_id}" if is_distributed else "input"

    def begin(self) -> None:
        saveables = [_IteratorSaveable(handle, handle.name) for handle in tf.get_collection(GLOBAL_ITERATORS)]
        self._saver = _SaverWithItsOwnIndex(saveables, f"checkpoint_{self._prefix}")
        self._saving = tf.train.CheckpointSaverHook(
            self._folder,
            self._config.save_checkpoints_secs,
            self._config.save_checkpoints_steps,
            self._saver,
            f"{self._prefix}.ckpt",
            save_graph_def=False,
        )
        self._saving.begin()

    def after_create_session(self, session: Any, coord: Any) -> None:
        self._is_first_step = True

    def before_run(self, run_context: Any) -> Any:
        """Restores the iterators before the first step, since another hook may initialize them on session creation."""
        if self._is_first_step:
            self._is_first_step = False
            if latest := tf.train.latest_checkpoint(self._folder, self._saver.index_file):
                self._saver.restore(run_context.session, latest)
            self._saving.after_create_session(run_context.session, None)
        return self._saving.before_run(run_context)

    def after_run(self, run_context: Any, run_values: Any) -> None:
        self._saving.after_run(run_context, run_values)

    def end(self, session: Any) -> None:
        self._saving.end(session)


class _SaverWithItsOwnIndex(tf.train.Saver):
    def __init__(self, saveables: list[Any], index_file: str) -> None:
        super().__init__(saveables, sharded=True)
        self.index_file = index_file

    def save(self, *arguments: Any, **named: Any) -> Any:
        return super().save(*arguments, **named, latest_filename=self.index_file)
