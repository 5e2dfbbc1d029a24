"""How closely a resumed run follows one that was never interrupted."""

import os
import platform
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from estimator_harness.api.sources import IndexedSource
from estimator_harness.distributed.cluster import Cluster
from estimator_harness.engine.core.across_ranks import own_state_that_steers
from estimator_harness.engine.core.random_ops import find_unsaved_state
from estimator_harness.hardware.devices import gpu_names
from estimator_harness.inputs.fingerprints import FILES
from estimator_harness.options.settings import Settings
from estimator_harness.planning import changes
from estimator_harness.planning.plan import Plan
from estimator_harness.run_folder.code import recorded_code
from estimator_harness.run_folder.code.workload_code import code_of
from estimator_harness.run_folder.provenance import machine

EXACT = "exact"
SAME_DATA = "same data"
WEIGHTS_ONLY = "weights only"

_KERNEL_VARIABLES = ("TF_ENABLE_ONEDNN_OPTS", "ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA", "ONEDNN_DEFAULT_FPMATH_MODE")
_COMPILER_VARIABLES = ("TF_XLA_FLAGS", "XLA_FLAGS", "NVIDIA_TF32_OVERRIDE")


class Guarantee(NamedTuple):
    level: str
    reason: str

    def __str__(self) -> str:
        return f"{self.level}, because {self.reason}"


def numerics(plan: Plan, cluster: Cluster) -> dict[str, str]:
    """All that decides how sums are rounded."""
    settings, hardware = plan.settings, machine.hardware()
    intra, inter = (
        settings[f"{pool}_op_parallelism_threads"]
        or int(os.environ.get(f"TF_NUM_{pool.upper()}OP_THREADS", "").strip() or 0)
        or hardware["cores"]
        for pool in ("intra", "inter")
    )
    kernels = [
        f"{name}={os.environ[name]}" for name in (*_KERNEL_VARIABLES, *_COMPILER_VARIABLES) if name in os.environ
    ]
    kernels += ["use_xla"] * settings.use_xla + [f"use_amp={settings.amp_dtype}"] * settings.use_amp
    if settings.num_gpus and settings.deterministic:
        kernels.append("deterministic")
    return {
        "threads": f"{intra} intra-op, {inter} inter-op",
        "stack": f"Python {'.'.join(platform.python_version_tuple()[:2])}, TF {tf.__version__}, NumPy {np.__version__}",
        "CPU": f"{hardware['cpu']} ({hardware['cpu_features']})",
        "GPUs": ", ".join(gpu_names()[: settings.num_gpus]) or "none",
        "kernels": " ".join(kernels) or "default",
        "rank count": str(cluster.shard.count),
        "reduction": cluster.transport if cluster.shard.count > 1 else _mirroring(settings),
    }


def _mirroring(settings: Settings) -> str:
    if settings.replica_count == 1:
        return "none"
    return f"{settings.replica_count} devices, {settings.all_reduce_alg or ('nccl' if settings.num_gpus else 'copy')}"


def assess(plan: Plan, now: Mapping[str, str], train_op: Any, cluster: Cluster) -> Guarantee:
    """For a launch that resumes. `now` is its `arithmetic`, and the training graph is the default graph."""
    if not plan.record or (before := plan.record.start.numerics) is None:
        return Guarantee(WEIGHTS_ONLY, "the checkpoint comes with no record of its data order")
    if reordering := [str(change) for change in plan.changes if _reorders(change, plan)]:
        return Guarantee(WEIGHTS_ONLY, f"other examples follow ({'; '.join(reordering)})")

    is_replayed = not isinstance(plan.data.train, IndexedSource)
    is_dealt_otherwise = plan.record.replica_count not in (None, plan.settings.replica_count)
    if is_dealt_otherwise and is_replayed and not plan.yields_global_batches(plan.data.train):
        return Guarantee(WEIGHTS_ONLY, "the input_fn makes batches for each replica, and their number has changed")

    reasons = [
        f"{key} changed from {before[key]} to {now[key]}" for key in now if before.get(key, now[key]) != now[key]
    ]
    if not recorded_code.has_files(plan.record):
        reasons.append("an earlier version of the harness made the checkpoint, and recorded no digests of the code")
    elif edits := code_of(plan.invocation.workload, plan.model_dir, plan.record).changes:
        reasons.append(f"the code has changed ({recorded_code.summary_of(edits)})")
    if plan.settings.num_gpus and not plan.settings.deterministic:
        reasons.append("--nodeterministic lets GPU kernels vary")
    if not cluster.sums_in_a_fixed_order:
        reasons.append("HOROVOD_FUSION_THRESHOLD lets the order of sums vary")
    if cluster.shard.count > 1 and (own := own_state_that_steers(train_op)):
        reasons.append(f"each rank has its own {own[0]}, and only rank 0's was saved")
    unsaved = find_unsaved_state(train_op, input_is_replayed=is_replayed)
    if found := unsaved.random_ops:
        reasons.append(f"the stateful random op {found[0]} starts its sequence again")
    if found := unsaved.python_functions:
        reasons.append(f"the Python function {found[0]} may keep a state (if not, give it stateful=False)")
    if is_replayed:
        reasons.append("the input_fn is read forward, which only `verify` can show to repeat itself")
    if reasons:
        return Guarantee(SAME_DATA, "; ".join(reasons))
    unchanged = "code, threads, stack, CPU kind, kernels and rank count are unchanged"
    if plan.data.fingerprints or FILES in plan.fingerprints.keys() & (plan.record.start.data or {}).keys():
        return Guarantee(EXACT, f"seed, data, {unchanged}")
    return Guarantee(
        EXACT, f"seed, example count, {unchanged}; the examples have no fingerprint, and are taken on trust"
    )


def _reorders(change: changes.Change, plan: Plan) -> bool:
    if change.is_of_the_data:
        return set(change.before) != {"validation"}
    return change.kind != "free" and change.flag in ("seed", plan.data.batch_size_flag)
