"""Detects a launcher such as `horovodrun`, `mpirun` or `srun` from the environment variables that it sets."""

import os
from typing import NamedTuple

# Slurm's SLURM_NTASKS is not here: it is also set in a batch script that starts a single process.
_COUNT_AND_RANK = {
    "HOROVOD_SIZE": "HOROVOD_RANK",
    "OMPI_COMM_WORLD_SIZE": "OMPI_COMM_WORLD_RANK",
    "PMI_SIZE": "PMI_RANK",
    "SLURM_STEP_NUM_TASKS": "SLURM_PROCID",
}


class Launcher(NamedTuple):
    """Describes the program that started this process as one of several."""

    variable: str
    """The environment variable that gave the number of processes."""
    size: int
    rank: int

    def __str__(self) -> str:
        return f"The launcher started {self.size} processes ({self.variable}={self.size})"


def find_launcher() -> Launcher | None:
    """Returns the launcher if one started several processes, and otherwise None."""
    for variable, rank_variable in _COUNT_AND_RANK.items():
        if _number(variable) > 1:
            return Launcher(variable, _number(variable), _number(rank_variable))
    return None


def _number(variable: str) -> int:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else 0
