"""Joins the other ranks if this process is one of several. A single process never imports Horovod."""

import importlib.util
import os

from estimator_harness import compat
from estimator_harness.base import console
from estimator_harness.base.errors import UsageError
from estimator_harness.distributed.cluster import Cluster
from estimator_harness.distributed.launchers import Launcher, find_launcher
from estimator_harness.hardware.signals import StopSignal

_DEFAULTS = {
    # Horovod fuses whatever happens to be ready, and the order of a sum depends on the place in the buffer.
    "HOROVOD_FUSION_THRESHOLD": "0",
    # The other ranks wait while rank 0 indexes the data or exports, which is not a stall.
    "HOROVOD_STALL_CHECK_DISABLE": "1",
    # Ranks that import TensorFlow from a network disk arrive far apart.
    "HOROVOD_GLOO_TIMEOUT_SECONDS": "120",
    # The first session would size the thread pool for all, and the channels' sessions start before flags are read.
    "TF_OVERRIDE_GLOBAL_THREADPOOL": "1",
}
_has_joined = False


def why_not_horovod() -> tuple[str, str] | None:
    """Returns the problem and its fix if Horovod is unavailable, and otherwise None."""
    if not compat.is_classic():
        return (
            "Horovod does not work with a TensorFlow after 2.15",
            "Use the classic stack (./run.sh --stack=classic), or mirror GPUs in one process with --num_gpus.",
        )
    if not importlib.util.find_spec("horovod"):
        return (
            "Horovod is not installed",
            "In a checkout, `./run.sh horovod` builds it; `estimator-harness doctor` explains how elsewhere.",
        )
    return None


def join_cluster(signal: StopSignal) -> Cluster:
    """Returns a Horovod cluster if a launcher started several processes, and otherwise a single-process cluster."""
    global _has_joined
    if not (launcher := find_launcher()):
        return Cluster()
    if _has_joined:
        raise UsageError(
            "This rank has run a launch already, and Horovod cannot start twice in one process. "
            "Start the ranks anew for each launch."
        )
    if obstacle := why_not_horovod():
        raise _refusal(launcher, *obstacle)
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
    from estimator_harness.distributed.horovod_cluster import HorovodCluster, Unusable

    try:
        cluster = HorovodCluster(launcher, signal)
    except Unusable as reason:
        raise _refusal(launcher, *reason.args) from None
    _has_joined = True
    if not cluster.is_chief:
        console.mute()
        signal.defer_to_chief()
    return cluster


def _refusal(launcher: Launcher, problem: str, fix: str) -> UsageError:
    return UsageError(f"{launcher}, but {problem}, so each would train its own copy into the same folder. {fix}")
