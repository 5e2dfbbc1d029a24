"""Functions that are imported when they are first called."""

import inspect
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from estimator_harness.base.errors import UsageError


@dataclass(frozen=True)
class Lazy:
    """A callable that imports the function `package.module:function` in `name` and forwards the call."""

    name: str

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return resolved(self)(*arguments, **named)


def lazy(name: str) -> Lazy:
    """Returns a stand-in for a function that is imported only when it is first needed.

    Use it for a `model_fn` or other code that imports TensorFlow, so that `--help` and usage errors stay fast.

    Args:
        name: The function's location, as `package.module:function`.
    """
    return Lazy(name)


def resolved(function: Any) -> Any:
    """Returns the real function behind a `Lazy`, importing it if needed. Any other value is returned as it is."""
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
