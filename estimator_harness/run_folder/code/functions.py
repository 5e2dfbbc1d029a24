"""Finds the function behind a callable."""

import functools
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from types import FunctionType, MethodType
from typing import Any

from estimator_harness.base.lazy import resolved
from estimator_harness.run_folder.code.imports import users_path

_MAX_LAYERS = 100  # Wrappers can form a circle.
_JUPYTER_CELL = re.compile(r"/ipykernel_\d+/\d+\.py$")


def function_behind(callable_: Any) -> FunctionType | None:
    """Returns the function behind a partial, wrapper, method or callable object, preferring the user's own."""
    layers: list[FunctionType] = []
    for _ in range(_MAX_LAYERS):
        if isinstance(callable_ := resolved(callable_), FunctionType):
            layers.insert(0, callable_)
        if (callable_ := _called_by(callable_)) is None:
            break
    return next(filter(_is_the_users, layers), layers[0] if layers else None)


def has_no_file(function: FunctionType) -> bool:
    """Returns whether the function was defined in a notebook, at a prompt or in a string."""
    file, namespace = function.__code__.co_filename, function.__globals__
    is_of_a_module = namespace.get("__spec__") or Path(namespace.get("__file__") or "").is_file()
    return bool(_JUPYTER_CELL.search(file)) or not (is_of_a_module or Path(file).is_file())


def enclosed_values(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """Yields the variables of the function's closure, by name."""
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            yield name, cell.cell_contents
        except ValueError:  # The variable has no value yet.
            continue


def _called_by(callable_: Any) -> Any:
    """Returns what a call is passed on to, or None if the callable does the work itself."""
    if isinstance(callable_, functools.partial):
        return callable_.func
    if isinstance(callable_, MethodType):
        return callable_.__func__
    if hasattr(callable_, "__wrapped__"):
        return callable_.__wrapped__
    if not isinstance(callable_, FunctionType):
        method = inspect.getattr_static(type(callable_), "__call__", None)
        return method if isinstance(method, FunctionType) else None
    # A wrapper without `functools.wraps` encloses the function that it calls.
    enclosed = [value for _, value in enclosed_values(callable_) if callable(value) and not isinstance(value, type)]
    is_wrapper = callable_.__code__.co_flags & inspect.CO_VARKEYWORDS or not _is_the_users(callable_)
    return enclosed[0] if is_wrapper and len(enclosed) == 1 else None


def _is_the_users(function: FunctionType) -> bool:
    return has_no_file(function) or users_path(function.__code__.co_filename) is not None
