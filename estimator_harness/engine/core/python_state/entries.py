"""The parts that map names or keys to values: dicts, attributes, globals, closures and flags."""

import collections
import contextlib
import functools
import operator
import types
from collections.abc import Collection, Iterable
from typing import Any

from estimator_harness.engine.core.python_state import kinds
from estimator_harness.engine.core.python_state.part import MISSING, Building, Describing, Part
from estimator_harness.engine.core.python_state.sequences import Members


class Entries(Part):
    def __init__(self, owner: Any, path: str) -> None:
        super().__init__(owner, path)
        self.baseline: dict[Any, Any] = {}
        self._members = Members()

    def read(self) -> dict[Any, Any]:
        raise NotImplementedError

    def put(self, key: Any, value: Any) -> None:
        raise NotImplementedError

    def drop(self, key: Any) -> None:
        raise NotImplementedError

    def path_of(self, key: Any) -> str:
        return f"{self.path}.{key}"

    def look(self) -> Iterable[tuple[str, Any]]:
        self.baseline = self.read()
        return [(self.path_of(key), value) for key, value in self.baseline.items() if type(value) not in kinds.ATOMS]

    def change(self, describer: Describing) -> Any:
        self._members.check()
        now = self.read()
        if self._is_baseline(now):
            return None
        change: dict[str, list[Any]] = {"keys": [], "values": [], "dropped": [], "left": [], "order": []}
        for key, value in now.items():
            was = self.baseline.get(key, MISSING)
            if kinds.is_same(value, was) or describer.is_passing(key):
                continue
            if self.baseline and describer.is_passing(value):
                continue
            description = describer.describe_or_name(value, was, self.path_of(key))
            change["left" if description is MISSING else "keys"].append(describer.describe(key))
            change["values"] += [] if description is MISSING else [description]
        change["dropped"] = [describer.describe(key) for key in self.baseline if key not in now]
        usual_order = [key for key in self.baseline if key in now] + [key for key in now if key not in self.baseline]
        if isinstance(self, Items) and not all(map(kinds.is_same, now, usual_order)):
            change["order"] = [describer.describe(key) for key in now if not describer.is_passing(key)]
        return {name: content for name, content in change.items() if content} or None

    def restore(self, change: Any, builder: Building, present: Any) -> None:
        now = self.read()
        if change is None and self._is_baseline(now):
            return
        change = change or {}
        keys, dropped, left, order = (
            [builder.build(key) for key in change.get(name, ())] for name in ("keys", "dropped", "left", "order")
        )
        wanted = dict(self.baseline)
        for key in dropped:
            wanted.pop(key, None)
        wanted.update((key, now[key]) for key in left if key in now)
        wanted.update(entry for entry in now.items() if builder.is_passing(entry[0]) or builder.is_passing(entry[1]))
        hints = now if present is self else present.read()
        for key, description in zip(keys, change.get("values", ()), strict=True):
            wanted[key] = builder.build(description, hints.get(key, MISSING))
        wanted = {key: wanted[key] for key in order if key in wanted} | wanted

        is_reordered = isinstance(self, Items) and not all(map(kinds.is_same, now, wanted))
        for key in now:
            if is_reordered or key not in wanted:
                self.drop(key)
        for key, value in wanted.items():
            if is_reordered or now.get(key, MISSING) is not value:
                self.put(key, value)

    def _is_baseline(self, now: dict[Any, Any]) -> bool:
        return (
            len(now) == len(self.baseline)
            and all(map(operator.is_, now.values(), self.baseline.values()))
            and all(map(operator.is_, now, self.baseline))
        )


class Items(Entries):
    """The items of a dict. The methods of a subclass are bypassed, because they may do more than store."""

    @property
    def _base(self) -> Any:
        return collections.OrderedDict if kinds.is_a(self.owner, collections.OrderedDict) else dict

    def read(self) -> dict[Any, Any]:
        return self.owner.copy() if type(self.owner) is dict else dict(self._base.items(self.owner))

    def put(self, key: Any, value: Any) -> None:
        self._base.__setitem__(self.owner, key, value)

    def drop(self, key: Any) -> None:
        self._base.__delitem__(self.owner, key)

    def path_of(self, key: Any) -> str:
        return f"{self.path}[{key!r:.60}]" if type(key) in kinds.ATOMS else f"{self.path}[...]"

    def look(self) -> Iterable[tuple[str, Any]]:
        self.baseline = self.read()
        keys, values = list(self.baseline), list(self.baseline.values())
        entered = [(self.path_of(keys[at]), values[at]) for at in self._members.choose(values)]
        if len(keys) <= Members.MOST_ENTERED:
            entered += [(f"a key of {self.path}", key) for key in keys if type(key) not in kinds.ATOMS]
        return entered + self._members.examples(self.path)

    def remember(self) -> None:
        self._members.remember()


class Attributes(Entries):
    """An object's `__dict__` and slots, or only the `names` among them."""

    def __init__(self, owner: Any, path: str, names: Collection[str] | None = None) -> None:
        super().__init__(owner, path)
        self._names = names
        self._slots = slots_of(type(owner))  # type: ignore[arg-type]

    def read(self) -> dict[Any, Any]:
        found = dict(kinds.attributes_of(self.owner) or {})
        for name, slot in self._slots.items():
            with contextlib.suppress(AttributeError):
                found[name] = slot.__get__(self.owner)
        return found if self._names is None else {name: found[name] for name in found if name in self._names}

    def put(self, key: Any, value: Any) -> None:
        if key in self._slots:
            self._slots[key].__set__(self.owner, value)
        else:
            object.__getattribute__(self.owner, "__dict__")[key] = value

    def drop(self, key: Any) -> None:
        if key in self._slots:
            self._slots[key].__delete__(self.owner)
        else:
            del object.__getattribute__(self.owner, "__dict__")[key]


class ClassAttributes(Entries):
    def read(self) -> dict[Any, Any]:
        return {
            name: value
            for name, value in list(vars(self.owner).items())
            if not name.startswith(("__", "_abc_")) or type(value) is types.FunctionType
        }

    def put(self, key: Any, value: Any) -> None:
        type.__setattr__(self.owner, key, value)

    def drop(self, key: Any) -> None:
        type.__delattr__(self.owner, key)


class Globals(Entries):
    """The globals of a module. The walk enters only those that some function names."""

    _names: Collection[str] | None = None

    def read(self) -> dict[Any, Any]:
        found = {name: value for name, value in self.owner.copy().items() if not str(name).startswith("__")}
        return found if self._names is None else {name: found[name] for name in found if name in self._names}

    def narrow(self, names: Collection[str]) -> None:
        self._names, self.baseline = names, {name: value for name, value in self.baseline.items() if name in names}

    def put(self, key: Any, value: Any) -> None:
        self.owner[key] = value

    def drop(self, key: Any) -> None:
        del self.owner[key]

    def path_of(self, key: Any) -> str:
        return str(key) if self.path == "__main__" else super().path_of(key)


class Cell(Entries):
    """A variable of a closure."""

    def read(self) -> dict[Any, Any]:
        try:
            return {"value": self.owner.cell_contents}
        except ValueError:
            return {}

    def put(self, key: Any, value: Any) -> None:
        self.owner.cell_contents = value

    def drop(self, key: Any) -> None:
        del self.owner.cell_contents

    def path_of(self, key: Any) -> str:
        return self.path


class Flags(Entries):
    """The values of absl's flags. Flags that are defined after the baseline are left out."""

    def read(self) -> dict[Any, Any]:
        return {name: vars(self.owner[name]).get("_value") for name in self.baseline or self.owner}

    def put(self, key: Any, value: Any) -> None:
        self.owner[key].value = value


@functools.lru_cache(maxsize=4096)
def slots_of(kind: type) -> dict[str, Any]:
    return {
        name: member
        for ancestor in kind.__mro__
        if "__slots__" in vars(ancestor)
        for name, member in vars(ancestor).items()
        if type(member) is types.MemberDescriptorType
    }
