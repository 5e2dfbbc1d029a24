"""Saves the place of an Estimator's input, in checkpoints of its own beside the model's."""

from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.data.ops.iterator_ops import GLOBAL_ITERATORS, _IteratorSaveable


class CheckpointInputPipelineHook(tf.train.CheckpointSaverHook):
    def __init__(self, estimator: Any) -> None:
        config = estimator.config
        is_distributed = config.num_worker_replicas > 1
        prefix = f"input_{config.task_type}_{config.task_id}" if is_distributed else "input"
        super().__init__(
            estimator.model_dir,
            config.save_checkpoints_secs,
            config.save_checkpoints_steps,
            checkpoint_basename=f"{prefix}.ckpt",
        )
        self._index_file = f"checkpoint_{prefix}"

    def begin(self) -> None:
        saveables = [_IteratorSaveable(handle, handle.name) for handle in tf.get_collection(GLOBAL_ITERATORS)]
        self._saver = _SaverWithItsOwnIndex(saveables, self._index_file)
        self._is_restored = False
        super().begin()

    def after_create_session(self, session: Any, coord: Any) -> None:
        """Waits for the first step, because another hook may yet initialize the iterators."""

    def before_run(self, run_context: Any) -> Any:
        if not self._is_restored:
            self._is_restored = True
            if latest := tf.train.latest_checkpoint(self._checkpoint_dir, self._index_file):
                self._saver.restore(run_context.session, latest)
            else:
                step = run_context.session.run(tf.train.get_global_step())
                self._save(run_context.session, step)
                self._timer.update_last_triggered_step(step)
        return super().before_run(run_context)


class _SaverWithItsOwnIndex(tf.train.Saver):
    def __init__(self, saveables: list[Any], index_file: str) -> None:
        super().__init__(saveables, sharded=True)
        self._index_file = index_file

    def save(self, *arguments: Any, **named: Any) -> Any:
        return super().save(*arguments, **named, latest_filename=self._index_file)
