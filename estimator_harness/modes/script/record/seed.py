"""Reads the seed that a script's run was given."""

from estimator_harness.base.errors import UsageError
from estimator_harness.base.paths import AnyPath
from estimator_harness.run_folder import history, history_events


def recorded_seed(folder: AnyPath) -> int | None:
    """Returns the seed of the script's last launch in the folder, or None if no readable record has one."""
    try:
        launches = history.read(folder)
    except (OSError, UsageError):
        return None
    seeds = (launch.start.seed for launch in reversed(launches) if launch.mode == history_events.SCRIPT)
    return next((seed for seed in seeds if isinstance(seed, int)), None)
