"""The Horovod implementation of `Cluster`. This is the only module that calls Horovod's collectives."""

import os
import socket
from collections.abc import Callable
from typing import Any, TypeVar

import tensorflow as tf

from estimator_harness.api.sources import Shard
from estimator_harness.base.errors import HarnessError, Outcome, Reported, UsageError
from estimator_harness.distributed.channel import Channel
from estimator_harness.distributed.cluster import Cluster, RankPlacement
from estimator_harness.distributed.heartbeat import Heartbeat
from estimator_harness.distributed.launchers import Launcher
from estimator_harness.hardware.devices import set_visible_gpus
from estimator_harness.hardware.signals import StopSignal

_Value = TypeVar("_Value")
_VERDICT_TIMEOUT_SECONDS = 5


class Unusable(Exception):
    """Horovod cannot be used. The two arguments are the problem and its fix."""


def load_horovod() -> Any:
    """Imports and returns `horovod.tensorflow`, or raises `Unusable`."""
    try:
        import horovod.tensorflow as hvd
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise Unusable(
            f"Horovod does not load ({reason})", "Build it again, on this machine and for this TensorFlow."
        ) from None
    return hvd


class HorovodCluster(Cluster):
    """One rank of several that communicate through Horovod. Creating it initializes Horovod."""

    def __init__(self, launcher: Launcher, signal: StopSignal) -> None:
        self._hvd = hvd = _initialize_horovod(launcher)
        self.shard = Shard(hvd.rank(), hvd.size())
        self.transport = ("MPI" if hvd.mpi_enabled() else "Gloo") + " and NCCL" * bool(hvd.nccl_built())
        # The sum of two terms is the same in either order.
        self.sums_in_a_fixed_order = self.shard.count == 2 or os.environ["HOROVOD_FUSION_THRESHOLD"] == "0"
        self._signal = signal
        self._messages = Channel(hvd.allgather, "messages")
        self._heartbeat = Heartbeat(Channel(hvd.allgather, "heartbeat"), self.is_chief, signal, hvd.shutdown)

    def run(self, job: Callable[[], None]) -> None:
        verdict, _ = self._attempt(job)
        if verdict.status:
            self._signal.ignore_from_now_on()  # A launcher signals the others once the first rank has gone.
            raise Reported(verdict)

    def call(self, job: Callable[[], None]) -> None:
        verdict, cause = self._attempt(job)
        if verdict.status:
            kind = UsageError if verdict.status == UsageError.exit_status else HarnessError
            raise cause or self._heartbeat.chief_stop_error or kind(verdict.cause)

    def gather(self, value: _Value) -> list[_Value]:
        self.check()
        try:
            return self._messages.gather(value)
        except tf.errors.OpError as error:
            self.check(error)
            raise

    def check(self, error: Exception | None = None) -> None:
        timeout = _VERDICT_TIMEOUT_SECONDS if "Horovod" in str(error) else 0
        if verdict := self._heartbeat.verdict(timeout):
            raise Reported(verdict) from None

    def summed(self, tensor: Any) -> Any:
        return self._hvd.allreduce(tensor, op=self._hvd.Sum)

    def _attempt(self, job: Callable[[], None]) -> tuple[Outcome, BaseException | None]:
        """Runs `job`. Returns the outcome that all ranks agree on, and this rank's exception if it caused that."""
        self._heartbeat.start()
        outcome, own_error = Outcome(), None
        try:
            self.placement = self._find_placement()
            set_visible_gpus(self.placement.gpu, 1)  # Before a workload's eager code can claim every GPU.
            job()
        except BaseException as error:
            outcome, own_error = Outcome.of(error, self.shard.index), error
        verdict = self._heartbeat.leave(outcome, own_error)
        return verdict, own_error if verdict == outcome else None

    def _find_placement(self) -> RankPlacement:
        host, gpus, cores = socket.gethostname(), os.environ.get("CUDA_VISIBLE_DEVICES"), os.sched_getaffinity(0)
        everyone = self.gather({"host": host, "gpus": gpus, "cores": sorted(cores)})
        here: dict[int, Any] = {rank: each for rank, each in enumerate(everyone) if each["host"] == host}
        gpu_sharers = [rank for rank, each in here.items() if each["gpus"] == gpus]
        core_sharers = sum(not cores.isdisjoint(each["cores"]) for each in here.values())
        return RankPlacement(gpu_sharers.index(self.shard.index), len(gpu_sharers), core_sharers)


def _initialize_horovod(launcher: Launcher) -> Any:
    hvd = load_horovod()
    launch_advice = "Launch with -np or horovodrun"
    if "HOROVOD_GLOO_RENDEZVOUS_ADDR" not in os.environ:
        if launcher.variable == "HOROVOD_SIZE" and not hvd.mpi_built():
            raise Unusable("it set no rendezvous address for them", f"{launch_advice}.")
        if not hvd.mpi_built():
            raise Unusable("this Horovod was built without MPI", f"{launch_advice}, or install MPI and build it again.")
    if not tf.config.list_physical_devices("GPU"):
        # Polling each millisecond takes a tenth of a core from the step. With a GPU, that core is idle anyway.
        os.environ.setdefault("HOROVOD_CYCLE_TIME", "5")
    try:
        hvd.init()
    except ValueError:
        raise Unusable("they could not reach each other", "Horovod's messages above say why.") from None
    if (size := hvd.size()) != launcher.size:
        hvd.shutdown()
        raise Unusable(
            f"Horovod counts {size}",
            f"{launch_advice}, or with the MPI that Horovod was built with (srun needs --mpi=pmix).",
        )
    return hvd
