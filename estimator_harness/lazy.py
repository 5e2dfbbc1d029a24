"""Functions that are imported when they are first called."""

import inspect
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Lazy:
    name: str

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return resolved(self)(*arguments, **named)


def lazy(name: str) -> Lazy:
    """Stands for the function `package.module:function`, so that `--help` need not import TensorFlow."""
    return Lazy(name)


def resolved(function: Any) -> Any:
    """For looking at its signature or its file."""
    return pkgutil.resolve_name(function.name) if isinstance(function, Lazy) else function


def takes(function: Callable[..., Any], name: str) -> bool:
    return name in inspect.signature(resolved(function)).parameters


def call_with_those_it_takes(function: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
    return function(**{name: value for name, value in arguments.items() if takes(function, name)})
