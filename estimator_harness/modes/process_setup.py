"""Prepares this process for a plan: it claims the devices, and builds the session config and the run config."""

import contextlib
import tempfile
from collections.abc import Iterator

import tensorflow as tf

from estimator_harness.distributed.cluster import Cluster
from estimator_harness.hardware import configs
from estimator_harness.hardware.devices import claim_gpus, fit_to_machine
from estimator_harness.hardware.precision import keep_filter_gradients_in_float32, keep_losses_in_float32
from estimator_harness.inputs.order import Stream, stream_seed
from estimator_harness.options.common import Hardware
from estimator_harness.options.settings import MACHINE
from estimator_harness.planning.plan import Mode, Plan
from estimator_harness.tf1.patches.broadcast_assertion import BroadcastPatch

_SET_BY_MACHINE = ("num_gpus", "inter_op_parallelism_threads", "intra_op_parallelism_threads", "amp_dtype")


@contextlib.contextmanager
def set_up(plan: Plan, cluster: Cluster) -> Iterator[tuple[Plan, tf.estimator.RunConfig]]:
    """Yields the plan, updated with the GPUs, threads and precision chosen for this machine, and its run config."""
    hardware = fit_to_machine(
        Hardware.of(plan.settings),
        rank_count=cluster.shard.count,
        gpu_sharers=cluster.placement.gpu_sharers,
        core_sharers=cluster.placement.core_sharers,
        is_dry_run=plan.settings.dry_run,
    )
    settings = plan.settings.with_changed_values({name: getattr(hardware, name) for name in _SET_BY_MACHINE}, MACHINE)
    claim_gpus(hardware, cluster.placement.gpu)
    if hardware.use_amp:
        keep_losses_in_float32()
        if hardware.amp_dtype == "bfloat16":
            keep_filter_gradients_in_float32()
    with contextlib.ExitStack() as stack:
        if hardware.use_xla and hardware.patch_assert_broadcastable:
            stack.enter_context(BroadcastPatch())
        # An Estimator restores whatever its folder holds, so a benchmark gets an empty folder.
        is_benchmark = plan.mode is Mode.BENCHMARK
        folder = stack.enter_context(tempfile.TemporaryDirectory()) if is_benchmark else plan.checkpoint_dir
        session = configs.session_config(hardware, cluster.placement.gpu)
        if callable(plan.data.train) and not hardware.num_gpus:
            # Which operations this pass fuses depends on what the hooks fetch, and fusing changes the rounding.
            session.graph_options.rewrite_options.remapping = session.graph_options.rewrite_options.OFF
        config = configs.run_config(
            session,
            model_dir=str(folder),
            seed=stream_seed(settings.seed, Stream.GRAPH) % 2**31,
            strategy=_strategy(hardware),
        )
        yield plan.with_settings(settings), config


def _strategy(hardware: Hardware) -> tf.distribute.Strategy | None:
    if hardware.logical_cpus > 1:
        return configs.mirrored_strategy("cpu", hardware.logical_cpus, hardware.all_reduce_alg)
    gpus = hardware.num_gpus or 0
    return configs.distribution_strategy(gpus, hardware.all_reduce_alg) if gpus > 1 else None
