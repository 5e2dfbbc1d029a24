"""The part that holds the items of a list, a deque, a set or an array of objects."""

import collections
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from estimator_harness.engine.core.python_state import digests, kinds
from estimator_harness.engine.core.python_state.part import Building, Describing, Part, Unsaved

_LONG = 256
_VERY_LONG = 100_000


class Members:
    """Chooses which items of a container the walk enters. If they are too many, a digest watches them all instead."""

    MOST_ENTERED = 512

    def __init__(self) -> None:
        self.are_atoms = False
        self._watched: list[Any] = []
        self._fingerprint: digests.Fingerprint | None = None

    def choose(self, items: list[Any]) -> list[int]:
        self.are_atoms = kinds.are_atoms(items)
        if self.are_atoms:
            return []
        if len(items) > self.MOST_ENTERED:
            self._watched = items
            return []
        return [at for at, item in enumerate(items) if type(item) not in kinds.ATOMS]

    def examples(self, path: str) -> list[tuple[str, Any]]:
        """Returns the class of the first item that is not entered, whose code may reach further state."""
        return [(f"type({path}[0])", type(item)) for item in self._watched[:1]]

    def remember(self) -> None:
        self._fingerprint = digests.Fingerprint(self._watched) if self._watched else None

    def check(self) -> None:
        if self._fingerprint and self._fingerprint.has_changed():
            raise Unsaved("has too many items to save, and some of them have changed")


class Sequence(Part):
    """A long sequence is saved as the places that its items had in the baseline, so a shuffle takes little room."""

    def __init__(self, owner: Any, path: str) -> None:
        super().__init__(owner, path)
        self.baseline: list[Any] = []
        self._members = Members()
        self._base: Any = next(base for base in SEQUENCES if kinds.is_a(owner, base))

    def read(self) -> list[Any]:
        if self._base is np.ndarray:
            return np.asarray(self.owner).ravel().tolist()  # type: ignore[no-any-return]
        return list(self._base.__iter__(self.owner))

    def look(self) -> Iterable[tuple[str, Any]]:
        self.baseline = self.read()
        # The order of a set of objects differs between processes, so its items cannot be found again.
        if self._base in (set, frozenset) and not kinds.are_atoms(self.baseline):
            self._members.choose(self.baseline * (Members.MOST_ENTERED // len(self.baseline) + 1))
            return ()
        entered = [(f"{self.path}[{at}]", self.baseline[at]) for at in self._members.choose(self.baseline)]
        return entered + self._members.examples(self.path)

    def remember(self) -> None:
        self._members.remember()

    def change(self, describer: Describing) -> Any:
        self._members.check()
        now = self.read()
        return None if self._is_baseline(now, describer) else self.relative(now, describer)

    def relative(self, items: list[Any], describer: Describing) -> dict[str, Any]:
        """Describes `items`, which may be those of another sequence, with the help of this one's baseline."""
        if len(self.baseline) < _LONG or self._base in (set, frozenset):
            return {"items": _described(items, describer)}
        places = find(_identities(items), _identities(self.baseline))
        describer.spend(places.nbytes)
        others = [items[at] for at in np.flatnonzero(places < 0).tolist()]
        return {"items": _described(others, describer), "places": places, "baseline": self._sample()}

    def restore(self, change: Any, builder: Building, present: Any) -> None:
        if change is not None:
            self.write(self.items_of(change, builder, present.read()))
        elif not self._is_baseline(self.read(), builder):
            self.write(self.baseline)

    def items_of(self, change: Any, builder: Building, hints: list[Any]) -> list[Any]:
        """Returns the items that `relative` described."""
        items = [builder.build(item, *hints[at : at + 1]) for at, item in enumerate(change["items"])]
        if "places" not in change:
            return items
        if change["baseline"] != self._sample():
            raise Unsaved("holds other items than it did in the earlier launch")
        others = iter(items)
        return [self.baseline[place] if place >= 0 else next(others) for place in change["places"].tolist()]

    def write(self, items: list[Any]) -> None:
        if self._base is np.ndarray:
            self.owner[...] = np.fromiter(items, object, len(items)).reshape(self.owner.shape)
        elif self._base is set:
            self._write_set(items)
        else:
            self._base.clear(self.owner)
            self._base.extend(self.owner, items)

    def _write_set(self, items: list[Any]) -> None:
        """The order of a set depends on the order in which it was filled, of which this tries the likely ones."""
        is_sortable = set(map(type, items)) in ({int}, {float}, {str})
        for order in (items, sorted(items) if is_sortable else items, items[::-1]):
            set.clear(self.owner)
            set.update(self.owner, order)
            if all(map(operator.is_, self.read(), items)):
                return
        raise Unsaved("is a set whose items were put back, but in another order")

    def _is_baseline(self, now: list[Any], judge: Describing | Building) -> bool:
        size = len(self.baseline)
        if size >= _VERY_LONG and self._members.are_atoms:
            try:
                return now == self.baseline
            except (TypeError, ValueError):  # An array has taken the place of a number.
                return False
        if len(now) < size or not all(map(judge.is_passing, now[size:])):
            return False
        return all(map(operator.is_, now, self.baseline)) or all(map(kinds.is_same, now, self.baseline))

    def _sample(self) -> int:
        return digests.digest([len(self.baseline), self.baseline[:: len(self.baseline) // 64 + 1]], 2**14)


SEQUENCES = (list, tuple, collections.deque, set, frozenset, np.ndarray)


def find(wanted: Any, among: Any) -> Any:
    """Returns, for each number in `wanted`, a place at which `among` has that number, or -1."""
    order = np.argsort(among)
    by_size = np.argsort(wanted)  # A search for sorted numbers is several times faster.
    places = np.empty(len(wanted), np.int32)
    places[by_size] = order[np.minimum(np.searchsorted(among[order], wanted[by_size]), len(among) - 1)]
    places[among[places] != wanted] = -1
    return places


def _identities(items: list[Any]) -> Any:
    return np.fromiter(map(id, items), np.uint64, len(items))


def _described(items: list[Any], describer: Describing) -> list[Any]:
    if set(map(type, items)) <= {int, float, bool}:
        describer.spend(8 * len(items))
        return items
    return [describer.describe(item) for item in items]
