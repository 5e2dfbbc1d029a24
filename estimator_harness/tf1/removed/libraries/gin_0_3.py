"""Restores two argument names that Gin 0.5 changed. The releases that have them do not run on today's Python."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

_RENAMED = {"whitelist": "allowlist", "blacklist": "denylist"}


def accept_gins_old_arguments(config: Any) -> None:
    if "allowlist" in inspect.signature(config.configurable).parameters:
        for name in ("configurable", "external_configurable", "register"):
            setattr(config, name, _with_old_arguments(getattr(config, name)))


def _with_old_arguments(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def old(*arguments: Any, **named: Any) -> Any:
        return function(*arguments, **{_RENAMED.get(name, name): value for name, value in named.items()})

    return old
