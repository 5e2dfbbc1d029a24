"""Calls users' functions, which take whichever of the offered arguments they name."""

from collections.abc import Callable
from typing import Any

from tensorflow.python.util.function_utils import fn_args


def call_offering(function: Callable[..., Any], offered: dict[str, Any], /, *arguments: Any, **named: Any) -> Any:
    wanted = fn_args(function)
    return function(*arguments, **named, **{name: value for name, value in offered.items() if name in wanted})
