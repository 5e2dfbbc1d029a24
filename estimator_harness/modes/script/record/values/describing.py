"""Describes any of a script's values as plain data that is the same in every process."""

import dataclasses
import enum
import functools
import hashlib
import inspect
import numbers
import os
import re
from collections.abc import Mapping
from typing import Any

from estimator_harness.base.strict_json import plain, to_json
from estimator_harness.run_folder.code.imports import users_path

_MOST_ITEMS = 200
_DEEPEST = 8
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_SETTINGS_CLASSES = ("Namespace", "SimpleNamespace")
_SHOWN_AS_TEXT = ("builtins", "datetime", "decimal", "fractions", "uuid")
_CLASSES_SHOWN_AS_TEXT = ("DType", "TensorShape")


def described(value: Any, above: tuple[int, ...] = ()) -> Any:
    """Returns the value in JSON's types. A long collection becomes a digest, and a library's object its class's name.

    >>> described({"sizes": (1, 2), "activation": max, "lock": object()})
    {'sizes': [1, 2], 'activation': 'builtins.max', 'lock': '<object object>'}
    """
    if value is None or isinstance(value, str | numbers.Real | enum.Enum):
        return plain(value)
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if inspect.isroutine(value) or inspect.isclass(value) or inspect.ismodule(value):
        names = (getattr(value, "__module__", None), getattr(value, "__qualname__", value.__name__))
        return ".".join(filter(None, names))
    kind = type(value)
    if id(value) in above or len(above) > _DEEPEST:
        return f"<{kind.__name__}>"
    inner = functools.partial(described, above=(*above, id(value)))
    if kind.__module__ == "numpy" and hasattr(value, "tobytes"):
        if value.size <= _MOST_ITEMS or value.dtype.hasobject:
            return inner(value.tolist())
        return _digested(f"{value.dtype} array of shape {value.shape}", value.tobytes())
    if isinstance(value, functools.partial):
        return inner({"function": value.func, "arguments": value.args, **value.keywords})
    if (entries := entries_of(value)) is not None:
        return _shortened({name: inner(item) for name, item in entries.items()})
    if isinstance(value, list | tuple):
        return _shortened(list(map(inner, value)))
    if isinstance(value, set | frozenset):
        return _shortened(sorted(map(inner, value), key=str))
    if isinstance(value, bytes) and len(value) > _MOST_ITEMS:
        return _digested(f"{len(value)} bytes", value)
    if kind.__module__ in _SHOWN_AS_TEXT or kind.__name__ in _CLASSES_SHOWN_AS_TEXT:
        return _ADDRESS.sub("", str(value))
    return f"<{kind.__name__}>"


def entries_of(value: Any) -> dict[str, Any] | None:
    """Returns the named values in a mapping or in an object that holds settings, or None for any other value."""
    kind: Any = type(value)
    if isinstance(value, Mapping):
        return {str(described(key)): item for key, item in value.items()}
    if isinstance(value, tuple) and hasattr(kind, "_fields"):
        return dict(zip(kind._fields, value, strict=True))
    if dataclasses.is_dataclass(kind):
        return {each.name: getattr(value, each.name, None) for each in dataclasses.fields(kind)}
    if hasattr(kind, "flag_values_dict"):
        from estimator_harness.options.absl_flags import own_flags

        return {name: flag.value for name, flag in own_flags(value).items()}
    if kind.__name__ == "ConfigDict" and hasattr(kind, "to_dict"):
        return dict(value.to_dict())
    holds_settings = kind.__name__ in _SETTINGS_CLASSES or any("HParams" in base.__name__ for base in kind.__mro__)
    if not (holds_settings or _is_users(kind)) or not hasattr(value, "__dict__"):
        return None
    of_classes = {
        name: item
        for base in reversed(kind.__mro__)
        if _is_users(base)
        for name, item in vars(base).items()
        if not hasattr(item, "__get__")
    }
    return {str(name): item for name, item in (of_classes | vars(value)).items() if not str(name).startswith("_")}


def _is_users(kind: type) -> bool:
    file = getattr(inspect.getmodule(kind), "__file__", None)
    return kind.__module__ == "__main__" or bool(file and users_path(file))


def _shortened(items: list[Any] | dict[str, Any]) -> Any:
    if len(items) <= _MOST_ITEMS:
        return items
    return _digested(f"{len(items)} items", to_json(items, sort_keys=True).encode())


def _digested(what: str, content: bytes) -> str:
    return f"<{what}, sha256 {hashlib.sha256(content).hexdigest()[:16]}>"
