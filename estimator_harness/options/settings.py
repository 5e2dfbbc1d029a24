"""The values of all flags, frozen, and where each came from."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple, NoReturn

from estimator_harness.base.errors import UsageError


class Origin(NamedTuple):
    source: str
    file: str = ""
    is_choice: bool = False
    """The user chose the value: now, in an earlier launch of this run, or in a run that is replayed."""
    kept_from: int | None = None
    """If this launch leaves the flag off, this is the number of the launch that had it from `source`."""

    def __str__(self) -> str:
        kept = "" if self.kept_from is None else f"kept from launch {self.kept_from}: "
        return f"{kept}{self.source} {self.file}".strip()

    @classmethod
    def parse(cls, text: str) -> "Origin":
        """Reads an origin as the history has it, which does not tell whether the value was a choice.

        >>> Origin.parse("kept from launch 2: flagfile my flags")
        Origin(source='flagfile', file='my flags', is_choice=False, kept_from=2)
        """
        parts = re.fullmatch(r"(?s)(?:kept from launch (\d+): )?(command line|implied by|\S*) ?(.*)", text)
        assert parts is not None
        return cls(parts[2], parts[3], kept_from=int(parts[1]) if parts[1] else None)


DEFAULT = Origin("default")
COMMAND_LINE = Origin("command line", is_choice=True)
CHECKPOINT = Origin("checkpoint")
DRAWN = Origin("drawn")
DATA = Origin("data")
MACHINE = Origin("machine")
IMPLIED = "implied by"

_DICT_METHODS = frozenset(name for name in dir(dict) if not name.startswith("_"))


def implied_by(assignment: str) -> Origin:
    return Origin(IMPLIED, assignment)


class AttributeDict(dict[str, Any]):
    """A dictionary in which `flags.name` means `flags["name"]`, even if that is the name of a method.

    Code that must work with any flags therefore calls no method on it. It indexes, iterates, or uses `dict(flags)`.
    """

    def __getattribute__(self, name: str) -> Any:
        return self[name] if name in _DICT_METHODS and name in self else super().__getattribute__(name)

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and name in self:
            return self[name]
        raise AttributeError(f"There is no flag --{name}.")

    def __reduce__(self) -> tuple[Any, ...]:
        """Copying and pickling would otherwise call `items`."""
        return type(self), (dict(self),), vars(self)


class Settings(AttributeDict):
    """Flag values by long name, with key and attribute access. They cannot be changed."""

    replica_count: int = 1
    """The number of ranks, or of mirrored devices, that share each step."""
    trained_on: Mapping[str, Any] = {}
    """The `Data.details` in the record of the checkpoint that the launch starts from."""
    has_record: bool = False
    """Whether the launch starts from a checkpoint that has a record, even one without details."""
    _origins: Mapping[str, Origin]

    def __init__(
        self,
        values: Mapping[str, Any],
        origins: Mapping[str, Origin] | None = None,
        replica_count: int = 1,
        trained_on: Mapping[str, Any] | None = None,
        has_record: bool = False,
    ) -> None:
        super().__init__(values)
        if taken := [name for name in self if name in vars(Settings) and name not in _DICT_METHODS]:
            raise UsageError(f"--{taken[0]} cannot be a flag, as settings.{taken[0]} is the harness's. Rename it.")
        vars(self).update(
            replica_count=replica_count,
            trained_on=trained_on or {},
            has_record=has_record,
            _origins=dict(origins or {}),
        )

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError(f"Settings cannot be changed, so {name} cannot be set.")

    def _refuse_change(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("Settings cannot be changed. Work on the copy that dict(settings) makes.")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse_change

    def __repr__(self) -> str:
        return f"Settings({dict(self)!r})"

    def origin_of(self, name: str) -> Origin:
        return self._origins.get(name, DEFAULT)

    def was_given(self, name: str) -> bool:
        """Whether the command line, a flagfile or `--hparams_from` set this flag, now or earlier in the run."""
        return self.origin_of(name).is_choice

    def is_kept(self, name: str) -> bool:
        """Whether this launch leaves the flag off, and has its value from an earlier launch of the run."""
        return self.origin_of(name).kept_from is not None

    def cause_of(self, name: str) -> str:
        """Returns the flag as the user knows it, which may be another that implies it."""
        origin = self.origin_of(name)
        return origin.file if origin.source == IMPLIED else f"--{name}"

    def given_after(self, name: str) -> list[str]:
        """Returns the flags whose last value stands after that of `name`."""
        order = list(self._origins)
        return order[order.index(name) + 1 :]

    def with_values(self, values: Mapping[str, Any], origin: Origin) -> "Settings":
        origins = {**self._origins, **dict.fromkeys(values, origin)}
        return Settings({**self, **values}, origins, self.replica_count, self.trained_on, self.has_record)

    def with_replicas(self, count: int) -> "Settings":
        return Settings(self, self._origins, count, self.trained_on, self.has_record)

    def with_trained_on(self, details: Mapping[str, Any] | None) -> "Settings":
        """Takes the details in the checkpoint's record, or None if there is no record."""
        return Settings(self, self._origins, self.replica_count, details, has_record=details is not None)

    def with_findings(self, values: Mapping[str, Any], origin: Origin) -> "Settings":
        """Works as `with_values` does, but a value that is only confirmed keeps its origin."""
        return self.with_values({name: value for name, value in values.items() if value != self[name]}, origin)
