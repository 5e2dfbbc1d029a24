"""Remembers the slow and the random parts of planning, since a launch may draft its plan several times."""

import functools
import secrets
from typing import Any

from estimator_harness.options.settings import Settings
from estimator_harness.planning.invocation import Invocation
from estimator_harness.planning.plan import Mode, OpenedData
from estimator_harness.planning.steps.data import open_data


class PlanningCache:
    """Holds the opened data and the drawn seed of one launch. Pass the same cache to each call of `make_plan`."""

    def __init__(self) -> None:
        self._opened: list[OpenedData] = []

    @functools.cached_property
    def drawn_seed(self) -> int:
        """The random seed to use if neither a flag nor a record provides one."""
        return secrets.randbelow(2**31)

    def opened_data(self, invocation: Invocation, settings: Settings, mode: Mode) -> OpenedData:
        """Returns the workload's data, and calls its `data` only if no earlier draft had the same settings."""
        for opened in self._opened:
            if _contents(opened.settings) == _contents(settings):
                invocation.flag_set.publish(settings)  # Another draft may have left its own values in `FLAGS`.
                return opened
        self._opened.append(open_data(invocation, settings, mode))
        return self._opened[-1]


def _contents(settings: Settings) -> tuple[Any, ...]:
    """Returns all that a workload can read from the settings. Comparing two `Settings` covers only the flag values."""
    origins = {name: settings.origin_of(name) for name in settings}
    return dict(settings), origins, settings.replica_count, settings.trained_on, settings.has_record
