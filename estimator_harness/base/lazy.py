"""Functions that are imported when they are first called."""

import pkgutil
from dataclasses import dataclass
from typing import Any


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
