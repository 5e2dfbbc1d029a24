"""The input of planning: a workload and its parsed command line."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from estimator_harness.api.workload import Workload
from estimator_harness.base.strict_json import plain
from estimator_harness.options.flag_set import FlagSet
from estimator_harness.options.secrets import is_secret_flag, redact, redact_words
from estimator_harness.options.settings import Settings


@dataclass(frozen=True, kw_only=True)
class Invocation:
    """A workload and its command line, parsed but not yet compared with any run."""

    workload: Workload
    flag_set: FlagSet
    argv: Sequence[str]
    """The whole command line, including the program's name."""
    given: Settings
    """The flags as `argv` sets them, before any value comes from a record, the data or the machine."""
    rank_count: int = 1
    """The number of processes that take part in the launch."""

    def shown(self, settings: Settings) -> dict[str, Any]:
        """Returns the flags in sorted order, as JSON values without secrets."""
        return redact(plain(dict(sorted(dict(settings).items()))), self.flag_set.specs)

    @property
    def shown_argv(self) -> list[str]:
        """The command line with its secrets masked."""
        return redact_words(self.argv, {name: is_secret_flag(s) for name, s in self.flag_set.by_every_name.items()})
