"""Stops a script whose launch is refused."""

import contextlib
from collections.abc import Iterator

from estimator_harness.base.console import say
from estimator_harness.base.errors import UsageError


class Refused(SystemExit):
    """The launch was refused. A script's `except Exception` does not catch this and go on."""

    has_happened = False


@contextlib.contextmanager
def refusing() -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        say(f"Error: {error}")
        Refused.has_happened = True
        raise Refused(error.exit_status) from None
