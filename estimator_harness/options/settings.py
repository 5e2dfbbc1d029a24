"""The frozen values of all flags, and the origin of each value."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple, NoReturn

from estimator_harness.base.errors import UsageError


class Origin(NamedTuple):
    """Describes where a flag's value came from."""

    source: str
    """The kind of source, such as `command line`, `flagfile` or `checkpoint`."""
    file: str = ""
    """The file that held the value, or the flag that implied it. Empty for other sources."""
    is_choice: bool = False
    """Whether the user chose the value: in this launch, in an earlier launch of the run, or in a replayed run."""
    kept_from: int | None = None
    """The number of the earlier launch whose value is kept because this launch omits the flag, or None."""

    def __str__(self) -> str:
        kept = "" if self.kept_from is None else f"kept from launch {self.kept_from}: "
        return f"{kept}{self.source} {self.file}".strip()

    @classmethod
    def parse(cls, text: str) -> "Origin":
        """Parses an origin as the history stores it. The stored text does not include `is_choice`.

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
    """Returns the origin of a value that another flag, given as `assignment`, implies."""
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
        """Supports copying and pickling without calling `items`, which a flag of that name would hide."""
        return type(self), (dict(self),), vars(self)


class Settings(AttributeDict):
    """The immutable values of all flags, by long name. Read one as `settings.seed` or `settings["seed"]`."""

    replica_count: int = 1
    """The number of ranks, or of mirrored devices, that share each step."""
    trained_on: Mapping[str, Any] = {}
    """The `Data.details` recorded with the checkpoint that the launch starts from. Empty if there is no record."""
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
            raise UsageError(f"--{taken[0]} cannot be a flag, as the harness uses settings.{taken[0]}. Rename it.")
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
        """Returns where the value of the flag `name` came from."""
        return self._origins.get(name, DEFAULT)

    def was_given(self, name: str) -> bool:
        """Returns whether the command line, a flagfile or `--hparams_from` set the flag, now or earlier in the run."""
        return self.origin_of(name).is_choice

    def is_kept(self, name: str) -> bool:
        """Returns whether this launch omits the flag and keeps its value from an earlier launch of the run."""
        return self.origin_of(name).kept_from is not None

    def cause_of(self, name: str) -> str:
        """Returns the flag to name in a message: `--name`, or the other flag that implied its value."""
        origin = self.origin_of(name)
        return origin.file if origin.source == IMPLIED else f"--{name}"

    def given_after(self, name: str) -> list[str]:
        """Returns the names of the flags that were last set after the flag `name`, which must have been set."""
        order = list(self._origins)
        return order[order.index(name) + 1 :]

    def with_values(self, values: Mapping[str, Any], origin: Origin) -> "Settings":
        """Returns a copy in which the flags in `values` have those values and the given origin."""
        origins = {**self._origins, **dict.fromkeys(values, origin)}
        return Settings({**self, **values}, origins, self.replica_count, self.trained_on, self.has_record)

    def with_replicas(self, count: int) -> "Settings":
        """Returns a copy with `replica_count` set to `count`."""
        return Settings(self, self._origins, count, self.trained_on, self.has_record)

    def with_trained_on(self, details: Mapping[str, Any] | None) -> "Settings":
        """Returns a copy with `trained_on` set to a checkpoint's recorded details. None means there is no record."""
        return Settings(self, self._origins, self.replica_count, details, has_record=details is not None)

    def with_changed_values(self, values: Mapping[str, Any], origin: Origin) -> "Settings":
        """Returns a copy like `with_values`, except that a flag whose value is unchanged keeps its origin."""
        return self.with_values({name: value for name, value in values.items() if value != self[name]}, origin)
