"""Builders of the session config and the run config."""

import tensorflow as tf

from estimator_harness.errors import UsageError
from estimator_harness.options.common import ALL_REDUCE_ALGORITHMS, Hardware


def session_config(hardware: Hardware, local_rank: int | None = None) -> tf.compat.v1.ConfigProto:
    """With `local_rank`, the process sees only that GPU.

    An Estimator ignores `tf.config`'s choices of JIT and threads, so they all go here.
    """
    config = tf.compat.v1.ConfigProto(
        allow_soft_placement=True,
        inter_op_parallelism_threads=hardware.inter_op_parallelism_threads,
        intra_op_parallelism_threads=hardware.intra_op_parallelism_threads,
    )
    rewrites = config.graph_options.rewrite_options
    # This pass merges sums into forms whose order of addition depends on thread timing.
    rewrites.arithmetic_optimization = rewrites.OFF
    if hardware.use_amp:
        rewrites.auto_mixed_precision = rewrites.ON
    if hardware.use_xla:
        optimizer = config.graph_options.optimizer_options
        optimizer.global_jit_level = optimizer.ON_1
        optimizer.cpu_global_jit = True  # The level alone compiles nothing on a CPU.

    if hardware.num_gpus == 0:
        config.device_count["GPU"] = 0
        return config
    if local_rank is not None:
        config.gpu_options.visible_device_list = str(local_rank)
    if hardware.memory_limit:
        for _ in range(hardware.num_gpus or 1):
            config.gpu_options.experimental.virtual_devices.add(memory_limit_mb=[hardware.memory_limit])
    else:
        config.gpu_options.allow_growth = True
    return config


def distribution_strategy(num_gpus: int, all_reduce_alg: str | None) -> tf.distribute.Strategy:
    if all_reduce_alg and all_reduce_alg not in ALL_REDUCE_ALGORITHMS:
        raise UsageError(f"--all_reduce_alg={all_reduce_alg}: expected one of {', '.join(ALL_REDUCE_ALGORITHMS)}.")
    strategies = tf.compat.v1.distribute  # Estimator needs the iterators that only these have.
    if num_gpus <= 1:
        return strategies.OneDeviceStrategy("/gpu:0" if num_gpus else "/cpu:0")
    reducers = {"nccl": tf.distribute.NcclAllReduce, "hierarchical_copy": tf.distribute.HierarchicalCopyAllReduce}
    return strategies.MirroredStrategy(
        devices=[f"/gpu:{index}" for index in range(num_gpus)],
        cross_device_ops=reducers[all_reduce_alg]() if all_reduce_alg else None,
    )


def run_config(
    session: tf.compat.v1.ConfigProto,
    *,
    model_dir: str | None = None,
    seed: int | None = None,
    strategy: tf.distribute.Strategy | None = None,
    keep_checkpoint_max: int = 5,
    save_checkpoints_steps: int | None = None,
) -> tf.estimator.RunConfig:
    """Without `save_checkpoints_steps`, Estimator's own saver, summary and logging hooks are all off."""
    stock_hooks_off = {} if save_checkpoints_steps else {"save_summary_steps": 0, "log_step_count_steps": None}
    return tf.estimator.RunConfig(
        model_dir=model_dir,
        session_config=session,
        tf_random_seed=seed,
        train_distribute=strategy,
        keep_checkpoint_max=keep_checkpoint_max,
        save_checkpoints_steps=save_checkpoints_steps,
        save_checkpoints_secs=None,
        **stock_hooks_off,
    )
