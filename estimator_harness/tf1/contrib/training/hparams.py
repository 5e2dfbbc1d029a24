"""Named hyperparameters that keep the type of their first value."""

import json
import numbers
import re
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

from estimator_harness.base.errors import Unsupported

_NAME = r"(?P<name>[A-Za-z][\w.]*)(?:\[\s*(?P<index>\d+)\s*\])?"
_VALUE = r"(?P<single>[^,\[]*)|\[(?P<several>[^\]]*)\]"
_ASSIGNMENT = re.compile(rf"{_NAME}\s*=\s*(?:{_VALUE})(?:$|,\s*)")
_TRUTH = {"true": True, "True": True, "false": False, "False": False}


class HParams:
    """A set of hyperparameters, each of which is an attribute."""

    def __init__(self, hparam_def: Any = None, model_structure: Any = None, **kwargs: Any) -> None:
        if hparam_def:
            _refuse_protos()
        # Old pickles and subclasses rely on these two attributes. A type is paired with whether the value is a list.
        self._hparam_types: dict[str, tuple[type, bool]] = {}
        self._model_structure = model_structure
        for name, value in kwargs.items():
            self.add_hparam(name, value)

    def add_hparam(self, name: str, value: Any) -> None:
        if getattr(self, name, None) is not None:
            raise ValueError(f"The name {name} is taken, so it cannot be added as a hyperparameter.")
        is_list = isinstance(value, list | tuple)
        if is_list and not value:
            raise ValueError(f"The hyperparameter {name} is an empty list, whose elements have no type.")
        self._hparam_types[name] = (type(value[0] if is_list else value), is_list)
        setattr(self, name, value)

    def set_hparam(self, name: str, value: Any) -> None:
        setattr(self, name, _conformed(name, value, *self._hparam_types[name]))

    def del_hparam(self, name: str) -> None:
        if hasattr(self, name):
            delattr(self, name)
            del self._hparam_types[name]

    def get(self, key: str, default: Any = None) -> Any:
        """Returns a value, or else the default. A default that does not fit the value's type is an error."""
        if key not in self._hparam_types:
            return default
        if default is not None:
            _conformed(key, default, *self._hparam_types[key])
        return getattr(self, key)

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._hparam_types}

    def override_from_dict(self, values_dict: Mapping[str, Any]) -> "HParams":
        for name, value in values_dict.items():
            self.set_hparam(name, value)
        return self

    def set_from_map(self, values_map: Mapping[str, Any]) -> "HParams":
        return self.override_from_dict(values_map)

    def parse(self, values: str) -> "HParams":
        """Overrides values from a text such as `rate=0.1,sizes=[64,32]`."""
        types = {name: kind for name, (kind, _) in self._hparam_types.items()}
        return self.override_from_dict(parse_values(values, types))

    def parse_json(self, values_json: str | bytes) -> "HParams":
        return self.override_from_dict(json.loads(values_json))

    def to_json(
        self, indent: int | None = None, separators: tuple[str, str] | None = None, sort_keys: bool = False
    ) -> str:
        return json.dumps(self.values(), indent=indent, separators=separators, sort_keys=sort_keys)

    def get_model_structure(self) -> Any:
        return self._model_structure

    def set_model_structure(self, model_structure: Any) -> None:
        self._model_structure = model_structure

    def to_proto(self, export_scope: str | None = None) -> NoReturn:
        _refuse_protos()

    @staticmethod
    def from_proto(hparam_def: Any, import_scope: str | None = None) -> NoReturn:
        _refuse_protos()

    def __contains__(self, key: str) -> bool:
        return key in self._hparam_types

    def __str__(self) -> str:
        return ",".join(f"{name}={value}" for name, value in self.values().items())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({sorted(self.values().items())})"


def parse_values(values: str, type_map: Mapping[str, type], ignore_unknown: bool = False) -> dict[str, Any]:
    """Reads assignments that are separated by commas. Those to single elements are gathered by their index.

    >>> parse_values("rate=1,sizes=[2,3],flags[4]=true", {"rate": float, "sizes": int, "flags": bool})
    {'rate': 1.0, 'sizes': [2, 3], 'flags': {4: True}}
    """
    parsed: dict[Any, Any] = {}
    for assignment in _assignments(values):
        name, index = assignment["name"], assignment["index"]
        if name not in type_map:
            if ignore_unknown:
                continue
            raise ValueError(f"There is no hyperparameter {name}, which {values!r} sets.")
        value = _assigned(assignment, type_map[name])
        target, key = (parsed, name) if index is None else (parsed.setdefault(name, {}), int(index))
        if not isinstance(target, dict) or key in target:
            raise ValueError(f"The hyperparameter {name} is set twice in {values!r}.")
        target[key] = value
    return parsed


def _assignments(text: str) -> Iterator[re.Match[str]]:
    start = 0
    while start < len(text):
        if not (found := _ASSIGNMENT.match(text, start)):
            raise ValueError(f"Hyperparameters are written as name=value,name=[value,value], unlike {text[start:]!r}.")
        yield found
        start = found.end()


def _assigned(assignment: re.Match[str], kind: type) -> Any:
    name = assignment["name"]
    if assignment["several"] is None:
        return _read(name, assignment["single"], kind)
    if assignment["index"] is not None:
        raise ValueError(f"An element of the hyperparameter {name} cannot be a list.")
    return [_read(name, word, kind) for word in re.findall("[^ ,]+", assignment["several"])]


def _read(name: str, word: str, kind: type) -> Any:
    try:
        if kind is bool:
            return _TRUTH[word] if word in _TRUTH else bool(int(word))
        return kind(word)
    except ValueError:
        raise ValueError(f"The hyperparameter {name} takes {kind.__name__} values, and {word!r} is none.") from None


def _conformed(name: str, value: Any, kind: type, is_list: bool) -> Any:
    if isinstance(value, list) != is_list:
        raise ValueError(f"The hyperparameter {name} takes {'a list' if is_list else 'one value'}, not {value!r}.")
    return [_converted(name, each, kind) for each in value] if is_list else _converted(name, value, kind)


def _converted(name: str, value: Any, kind: type) -> Any:
    """Converts a value within a family of types, such as int to float. A parameter that began as None accepts all."""
    if kind in (type(value), type(None)):
        return value
    families = (str | bytes, bool, numbers.Integral, numbers.Number)
    if isinstance(value, bool) or any(issubclass(kind, each) and not isinstance(value, each) for each in families):
        raise ValueError(f"The hyperparameter {name} takes {kind.__name__} values, and {value!r} is none.")
    return kind(value)


def _refuse_protos() -> NoReturn:
    raise Unsupported("HParams cannot be read from or written to an HParamDef proto. Use to_json and parse_json.")
