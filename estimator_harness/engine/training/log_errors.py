"""Handles a closed pipe or a full disk while a workload's log writes."""

import contextlib
import sys
from collections.abc import Iterator

from estimator_harness.base import console
from estimator_harness.base.errors import WriteFailed


@contextlib.contextmanager
def handling_log_errors() -> Iterator[None]:
    """Drops further output if stdout's reader has gone, and turns any other `OSError` into `WriteFailed`."""
    try:
        yield
    except BrokenPipeError:
        console.drop_stdout()
    except OSError as error:  # The job's log is often on the run's disk, and is the first to find it full.
        console.redirect_to_devnull(sys.stdout)
        raise WriteFailed("the workload's log", error) from None
