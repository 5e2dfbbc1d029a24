"""Calls into a workload's log, whose reader or disk may be gone."""

import contextlib
import sys
from collections.abc import Iterator

from estimator_harness.base import console
from estimator_harness.base.errors import WriteFailed


@contextlib.contextmanager
def writing_the_log() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        console.drop_stdout()
    except OSError as error:  # The job's log is often on the run's disk, and meets its end first.
        console.send_nowhere(sys.stdout)
        raise WriteFailed("the workload's log", error) from None
