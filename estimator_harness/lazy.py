"""Functions that are imported when they are first called."""

import pkgutil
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
