"""Holds where a launch stands among a folder's journal entries."""

from dataclasses import dataclass, field
from typing import Any

from estimator_harness.modes.script.journal.call import TRAIN
from estimator_harness.modes.script.journal.entries import Entry


@dataclass
class Place:
    met: list[Entry] = field(default_factory=list)
    """The entries of the calls that the script has made, or skipped, in this launch."""
    ahead: list[Entry] = field(default_factory=list)
    """The entries that earlier launches have left of the calls to come."""

    @property
    def next_entry(self) -> Entry | None:
        return next(iter(self.ahead), None)

    @property
    def trainings_ahead(self) -> int:
        return sum(entry.kind == TRAIN for entry in self.ahead)

    def advance(self, count: int = 1) -> None:
        self.met += self.ahead[:count]
        del self.ahead[:count]

    def last_detail(self, name: str) -> Any:
        """Returns a value from the outcome of the latest call that has one by that name, or None."""
        outcomes = (entry.outcome for entry in reversed(self.met) if entry.outcome)
        return next((outcome[name] for outcome in outcomes if name in outcome), None)
