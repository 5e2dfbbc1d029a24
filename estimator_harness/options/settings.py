"""The values of all flags, frozen, and where each came from."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple


class Origin(NamedTuple):
    source: str
    file: str = ""
    is_choice: bool = False
    """The user chose the value, now or in a run that is replayed."""

    def __str__(self) -> str:
        return f"{self.source} {self.file}".strip()


DEFAULT = Origin("default")
COMMAND_LINE = Origin("command line", is_choice=True)
CHECKPOINT = Origin("checkpoint")
DRAWN = Origin("drawn")
DATA = Origin("data")
MACHINE = Origin("machine")
IMPLIED = "implied by"


def implied_by(assignment: str) -> Origin:
    return Origin(IMPLIED, assignment)


class AttributeAccess:
    """Lets `values.name` mean `values["name"]` in a mapping."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and isinstance(self, Mapping) and name in self:
            return self[name]
        raise AttributeError(f"There is no flag --{name}.")


class Settings(AttributeAccess, Mapping[str, Any]):
    """Flag values by long name, with key and attribute access."""

    __slots__ = ("_origins", "_values", "replica_count", "trained_on")

    def __init__(
        self,
        values: Mapping[str, Any],
        origins: Mapping[str, Origin] | None = None,
        replica_count: int = 1,
        trained_on: Mapping[str, Any] | None = None,
    ) -> None:
        self.replica_count = replica_count
        """The ranks, or the mirrored devices, that share each step."""
        self.trained_on = trained_on or {}
        """The `Data.details` in the record of the checkpoint that the launch starts from."""
        self._values = dict(values)
        self._origins = dict(origins or {})

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"Settings({self._values!r})"

    def origin_of(self, name: str) -> Origin:
        return self._origins.get(name, DEFAULT)

    def was_given(self, name: str) -> bool:
        """Whether the command line, a flagfile or `--hparams_from` set this flag."""
        return self.origin_of(name).is_choice

    def cause_of(self, name: str) -> str:
        """For messages: the flag as the user knows it, which may be another that implies it."""
        origin = self.origin_of(name)
        return origin.file if origin.source == IMPLIED else f"--{name}"

    def given_after(self, name: str) -> list[str]:
        """The flags whose last value stands after that of `name`."""
        order = list(self._origins)
        return order[order.index(name) + 1 :]

    def with_values(self, values: Mapping[str, Any], origin: Origin) -> "Settings":
        origins = {**self._origins, **dict.fromkeys(values, origin)}
        return Settings({**self._values, **values}, origins, self.replica_count, self.trained_on)

    def with_replicas(self, count: int) -> "Settings":
        return Settings(self._values, self._origins, count, self.trained_on)

    def with_trained_on(self, details: Mapping[str, Any]) -> "Settings":
        return Settings(self._values, self._origins, self.replica_count, details)

    def with_findings(self, values: Mapping[str, Any], origin: Origin) -> "Settings":
        """As `with_values`, but a value that is only confirmed keeps its origin."""
        return self.with_values({name: value for name, value in values.items() if value != self[name]}, origin)
