"""Functions that are imported when they are first called."""

import inspect
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from estimator_harness.base.errors import UsageError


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
    function = resolved(function)
    signature = inspect.signature(function)
    taken = {name: value for name, value in arguments.items() if name in signature.parameters}
    try:
        signature.bind(**taken)
    except TypeError as error:
        name = getattr(function, "__name__", "A function")
        raise UsageError(
            f"{name}{signature} cannot be called: {error}. It can be given {', '.join(arguments)}; "
            "bind any other argument with a lambda or functools.partial."
        ) from None
    return function(**taken)
