"""The one object that knows how many processes train together."""

import os
from typing import Any, Protocol

from estimator_harness.errors import UsageError
from estimator_harness.inputs.sources import Shard

# Slurm's SLURM_NTASKS is not here: it is also set in a batch script that starts a single process.
_RANK_COUNT_VARIABLES = ("HOROVOD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")


class Cluster(Protocol):
    @property
    def shard(self) -> Shard:
        """This process's part of each global batch."""

    @property
    def local_rank(self) -> int:
        """This process's number on its machine, which picks its GPU."""

    def average_gradients(self, optimizer: Any) -> Any:
        """An optimizer that applies the mean of all processes' gradients."""

    def hooks(self) -> list[Any]:
        """Session hooks that keep the processes in step."""


class SingleProcess:
    shard = Shard(index=0, count=1)
    local_rank = 0

    def average_gradients(self, optimizer: Any) -> Any:
        return optimizer

    def hooks(self) -> list[Any]:
        return []


def join_cluster() -> Cluster:
    for name in _RANK_COUNT_VARIABLES:
        count = os.environ.get(name, "")
        if count.isdecimal() and int(count) > 1:
            raise UsageError(
                f"The launcher started {count} processes ({name}={count}), which is not supported yet: "
                "each would train its own copy into the same folder. Start one process."
            )
    return SingleProcess()
