"""Inspects the argument names of users' functions, which receive only the arguments that they declare."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from estimator_harness.base.errors import UsageError
from estimator_harness.base.lazy import resolved


def accepts_argument(function: Callable[..., Any], name: str) -> bool:
    """Returns whether `function` has a parameter called `name`. A `**kwargs` does not count.

    >>> accepts_argument(lambda params, shard: None, "shard"), accepts_argument(lambda **kwargs: None, "shard")
    (True, False)
    """
    return name in inspect.signature(resolved(function)).parameters


def call_with_accepted_arguments(function: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
    """Calls `function` with the subset of `arguments` that its signature names.

    Raises:
        UsageError: The function requires an argument that is not in `arguments`.
    """
    function = resolved(function)
    signature = inspect.signature(function)
    accepted = {name: value for name, value in arguments.items() if name in signature.parameters}
    try:
        signature.bind(**accepted)
    except TypeError as error:
        name = getattr(function, "__name__", "A function")
        raise UsageError(
            f"{name}{signature} cannot be called: {error}. It can be given {', '.join(arguments)}; "
            "bind any other argument with a lambda or functools.partial."
        ) from None
    return function(**accepted)
