"""The one object that knows how many processes train together."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from estimator_harness.api.sources import Shard

_Value = TypeVar("_Value")


class RankPlacement(NamedTuple):
    """What a process shares with the others on its machine."""

    gpu: int = 0
    """Its number among those that see the same GPUs. That is its local rank, unless a scheduler deals them out."""
    gpu_sharers: int = 1
    core_sharers: int = 1


class Cluster:
    """As it is, a single process. Every rank must make the same calls of `gather` and `from_chief`, in one order."""

    shard = Shard()
    placement = RankPlacement()
    transport = "none"
    """What sums over the ranks."""
    sums_in_a_fixed_order = True

    @property
    def is_chief(self) -> bool:
        """Rank 0, which alone decides, writes and logs."""
        return self.shard.index == 0

    def run(self, job: Callable[[], None]) -> None:
        """Runs a job of the command line. Several ranks return or raise together, and report an error only once."""
        job()

    def call(self, job: Callable[[], None]) -> None:
        """Runs a job for a caller in Python. If it fails on any rank, every rank raises that kind of error."""
        job()

    def gather(self, value: _Value) -> list[_Value]:
        """Each rank's value, by rank. It may hold what JSON can, bytes and arrays."""
        return [value]

    def from_chief(self, value: _Value | None) -> _Value:
        chosen = self.gather(value if self.is_chief else None)[0]
        assert chosen is not None
        return chosen

    def check(self, error: Exception | None = None) -> None:
        """Raises if another rank has ended the job. `error` is one of this rank that may only follow from that."""

    def summed(self, tensor: Any) -> Any:
        """In the graph: the sum of all ranks' tensors, or `IndexedSlices`."""
        return tensor
