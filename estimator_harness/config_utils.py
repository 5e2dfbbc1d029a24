"""Helpers for scripts that keep their own Estimator loop.

Each `flags_obj` may be absl's `FLAGS`, or any other object with the attributes that the function names.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf
from absl import flags

from estimator_harness.api.schedule import check_batch_fits, refine_cycles, remaining_cycles
from estimator_harness.base.errors import UsageError
from estimator_harness.base.paths import as_path
from estimator_harness.hardware import configs
from estimator_harness.hardware.devices import count_gpus
from estimator_harness.modes.script.record.own_loop import record_script
from estimator_harness.options.common import Hardware
from estimator_harness.tf1.enabling import enable_estimator
from estimator_harness.tf1.patches.broadcast_assertion import BroadcastPatch

enable_estimator()


def get_session_config(flags_obj: Any) -> tf.compat.v1.ConfigProto:
    """Returns a session config with soft placement and the thread counts that `flags_obj` asks for.

    It reads `inter_op_parallelism_threads`, `intra_op_parallelism_threads`, `use_xla`, `use_amp` and `memory_limit`.
    Each of them may be absent.
    """
    names = ("inter_op_parallelism_threads", "intra_op_parallelism_threads", "use_xla", "use_amp", "memory_limit")
    hardware = Hardware(**{name: getattr(flags_obj, name) for name in names if getattr(flags_obj, name, None)})
    if hardware.memory_limit:
        # TensorFlow wants one limit for each GPU that it sees.
        hardware = dataclasses.replace(hardware, num_gpus=count_gpus(-1))
    return configs.session_config(hardware)


def get_run_config(
    flags_obj: Any, flags_core: Any, session_config: tf.compat.v1.ConfigProto, num_images_train: int
) -> tf.estimator.RunConfig:
    """Returns a `RunConfig` with a distribution strategy for the number of GPUs.

    The config keeps `keep_checkpoint_max` checkpoints, and saves one every `save_checkpoints_epochs` epochs of
    `num_images_train` examples in batches of `batch_size`. `flags_core` is the Model Garden's
    `official.utils.flags.core`, or None to read the number of GPUs from `flags_obj.num_gpus`.
    """
    gpus = flags_obj.num_gpus if flags_core is None else flags_core.get_num_gpus(flags_obj)
    if gpus is None or gpus < 0:
        gpus = count_gpus(gpus)
    if not flags_obj.save_checkpoints_epochs > 0:
        raise UsageError(f"--save_checkpoints_epochs={flags_obj.save_checkpoints_epochs} never saves. Use more than 0.")
    interval = int(flags_obj.save_checkpoints_epochs * _steps_per_epoch(flags_obj, num_images_train))
    return configs.run_config(
        session_config,
        strategy=configs.distribution_strategy(gpus, getattr(flags_obj, "all_reduce_alg", None)),
        keep_checkpoint_max=flags_obj.keep_checkpoint_max,
        save_checkpoints_steps=max(1, interval),  # To Estimator, 0 means never.
    )


def get_epoch_schedule(flags_obj: Any, schedule: Sequence[int], num_images: Mapping[str, int]) -> list[int]:
    """Returns the part of `schedule` that remains after the newest checkpoint in `flags_obj.model_dir`.

    `schedule` and the result list the number of epochs in each cycle of training and evaluation. The function also
    reads `train_epochs`, `ratio_fine_eval` and `batch_size` from `flags_obj`, and the number of training examples from
    `num_images["train"]`.
    """
    newest = tf.train.latest_checkpoint(str(flags_obj.model_dir))
    step = int(tf.train.load_variable(newest, "global_step")) if newest else 0
    cycles = refine_cycles(schedule, flags_obj.train_epochs, flags_obj.ratio_fine_eval)
    return remaining_cycles(cycles, epochs_done=step // _steps_per_epoch(flags_obj, num_images["train"]))


def dump_hparam() -> None:
    """Records absl's global flags in `hparams.json` and `history.jsonl`, in the folder that `--model_dir` names.

    The flags that libraries define are left out.
    """
    if not getattr(flags.FLAGS, "model_dir", None):
        raise UsageError("dump_hparam() has nowhere to write. Define the flag --model_dir and set it.")
    record_script(as_path(str(flags.FLAGS.model_dir)))


def monkey_patch_assert_broadcastable() -> BroadcastPatch:
    """Drops the run-time shape checks of weighted losses and metrics, and keeps the static ones.

    The returned patch has an `undo()` method, and also works as a context manager.
    """
    return BroadcastPatch()


_monkey_patch_org_assert_broadcastable = monkey_patch_assert_broadcastable


def _steps_per_epoch(flags_obj: Any, examples: int) -> int:
    check_batch_fits(flags_obj.batch_size, examples, "batch_size")
    return int(examples // flags_obj.batch_size)
