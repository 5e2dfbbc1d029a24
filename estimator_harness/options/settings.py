"""The values of all flags, frozen."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any


class AttributeAccess:
    """Lets `values.name` mean `values["name"]` in a mapping."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and isinstance(self, Mapping) and name in self:
            return self[name]
        raise AttributeError(f"There is no flag --{name}.")


class Settings(AttributeAccess, Mapping[str, Any]):
    """Flag values by long name, with key and attribute access."""

    __slots__ = ("_given", "_values")

    def __init__(self, values: Mapping[str, Any], given: Iterable[str] = ()) -> None:
        self._values = dict(values)
        self._given = frozenset(given)

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"Settings({self._values!r})"

    def was_given(self, name: str) -> bool:
        """Whether the command line or a flagfile set this flag."""
        return name in self._given

    def with_values(self, **values: Any) -> "Settings":
        return Settings({**self._values, **values}, self._given)
