"""Builds the session config, the distribution strategy and the Estimator's run config."""

from __future__ import annotations

import functools

import tensorflow as tf

from estimator_harness.base.errors import UsageError
from estimator_harness.compat import is_classic
from estimator_harness.options.common import ALL_REDUCE_ALGORITHMS, Hardware
from estimator_harness.tf1.patches.hierarchical_copy import sum_over_odd_device_counts

_STRATEGIES = tf.compat.v1.distribute  # Estimator needs the iterators that only these have.


def session_config(hardware: Hardware, first_gpu: int | None = None) -> tf.compat.v1.ConfigProto:
    """Returns the session config for the hardware flags.

    An Estimator ignores the JIT and thread settings of `tf.config`, so they are all set here. If `first_gpu` is given,
    the session sees only `num_gpus` GPUs, starting at that index.
    """
    config = tf.compat.v1.ConfigProto(
        allow_soft_placement=True,
        inter_op_parallelism_threads=hardware.inter_op_parallelism_threads,
        intra_op_parallelism_threads=hardware.intra_op_parallelism_threads,
    )
    rewrites = config.graph_options.rewrite_options
    # This pass merges sums into forms whose order of addition depends on thread timing.
    rewrites.arithmetic_optimization = rewrites.OFF
    rewrites.meta_optimizer_iterations = rewrites.ONE  # A second round slows each launch, and no step gains from it.
    if hardware.use_amp:
        if hardware.amp_dtype == "bfloat16":
            rewrites.auto_mixed_precision_onednn_bfloat16 = rewrites.ON
        elif hardware.amp_dtype != "float32":
            rewrites.auto_mixed_precision = rewrites.ON
    if hardware.use_xla:
        optimizer = config.graph_options.optimizer_options
        optimizer.global_jit_level = optimizer.ON_1
        optimizer.cpu_global_jit = True  # The level alone compiles nothing on a CPU.

    if hardware.num_gpus == 0:
        config.device_count["GPU"] = 0
        if hardware.logical_cpus > 1:
            config.device_count["CPU"] = hardware.logical_cpus
        return config
    if first_gpu is not None:
        config.gpu_options.visible_device_list = ",".join(str(first_gpu + n) for n in range(hardware.num_gpus or 1))
    if hardware.memory_limit:
        for _ in range(hardware.num_gpus or 1):
            config.gpu_options.experimental.virtual_devices.add(memory_limit_mb=[hardware.memory_limit])
    else:
        config.gpu_options.allow_growth = True
    return config


def for_cpu_kernels(config: tf.compat.v1.ConfigProto, *, in_bfloat16: bool) -> tf.compat.v1.ConfigProto:
    """Returns a copy of a session config that leaves a graph's operations as the harness's CPU kernels know them."""
    tuned = tf.compat.v1.ConfigProto()
    tuned.CopyFrom(config)
    rewrites = tuned.graph_options.rewrite_options
    rewrites.remapping = rewrites.OFF
    if in_bfloat16:  # The kernels round their own factors, which needs no casts.
        rewrites.auto_mixed_precision_onednn_bfloat16 = rewrites.OFF
    return tuned


def for_inference(config: tf.compat.v1.ConfigProto) -> tf.compat.v1.ConfigProto:
    """Returns a copy of a session config for a graph that evaluates or predicts."""
    tuned = tf.compat.v1.ConfigProto()
    tuned.CopyFrom(config)
    if not is_classic() and config.device_count.get("GPU") == 0:
        # This pass fuses a convolution with its normalization. For a batch of one, oneDNN has only its reference
        # kernel for that, which is a hundred times slower.
        tuned.graph_options.rewrite_options.remapping = tuned.graph_options.rewrite_options.OFF
    return tuned


def distribution_strategy(num_gpus: int, all_reduce_alg: str | None) -> tf.distribute.Strategy:
    """Returns a one-device strategy for the CPU or a single GPU, and a mirrored strategy for several GPUs."""
    if all_reduce_alg and all_reduce_alg not in ALL_REDUCE_ALGORITHMS:
        raise UsageError(f"--all_reduce_alg={all_reduce_alg}: expected one of {', '.join(ALL_REDUCE_ALGORITHMS)}.")
    if num_gpus <= 1:
        return _STRATEGIES.OneDeviceStrategy("/gpu:0" if num_gpus else "/cpu:0")
    return mirrored_strategy("gpu", num_gpus, all_reduce_alg or "nccl")


def mirrored_strategy(kind: str, count: int, all_reduce_alg: str | None) -> tf.distribute.Strategy:
    """Returns a strategy that mirrors over the first `count` devices of a `kind`, "cpu" or "gpu"."""
    sum_over_odd_device_counts()
    reducers = {"nccl": tf.distribute.NcclAllReduce, "hierarchical_copy": tf.distribute.HierarchicalCopyAllReduce}
    # The default, add_n, has no fixed order: it starts its sum at whichever input's memory happens to be free.
    in_order = tf.distribute.ReductionToOneDevice(accumulation_fn=lambda parts: functools.reduce(tf.add, parts))
    with tf.Graph().as_default():  # Eager mode would initialize the devices without the session's options.
        return _STRATEGIES.MirroredStrategy(
            devices=[f"/{kind}:{index}" for index in range(count)],
            cross_device_ops=reducers[all_reduce_alg]() if all_reduce_alg else in_order,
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
    """Returns a run config. Without `save_checkpoints_steps`, Estimator's saver, summary and logging hooks are off."""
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
