"""Starts the script again in the same process, as the script was first started."""

import contextlib
import ctypes
import os
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple, NoReturn

RESTARTED = "ESTIMATOR_HARNESS_RUN_RESTARTED"
"""The variable that is not empty once the script has been started again."""


class _Start(NamedTuple):
    command: list[str]
    folder: str | None
    variables: dict[str, str]
    stdin_offset: int | None


_start: _Start | None = None


def remember_start(command: Sequence[str]) -> None:
    """Notes the interpreter's command, and the state of the process that the script may go on to change."""
    global _start
    folder = offset = None
    with contextlib.suppress(OSError):  # The current folder may have been deleted.
        folder = os.getcwd()  # noqa: PTH109
    with contextlib.suppress(OSError):  # Only a file has an offset.
        offset = os.lseek(0, 0, os.SEEK_CUR)
    _start = _Start(list(command), folder, dict(os.environ), offset)


def first_variables() -> Mapping[str, str]:
    """Returns the environment as it was before the script's first line."""
    return _start.variables if _start else os.environ


def restart(**variables: str) -> NoReturn:
    """Replaces this process with the same command, in its first folder and its first environment plus `variables`.

    The pid stays, and no `atexit` function or `on_end` callback runs. A file on stdin is rewound, but what the script
    has read from a pipe is gone.
    """
    assert _start, "Only a script under `run` can be started again."
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with contextlib.suppress(AttributeError, OSError, ValueError):  # The script may have closed or replaced it.
            stream.flush()  # type: ignore[union-attr]
    ctypes.CDLL(None).fflush(None)
    if multiprocessing := sys.modules.get("multiprocessing"):
        for child in multiprocessing.active_children():  # They would wait for work for ever.
            child.kill()
            child.join()
    if _start.stdin_offset is not None:
        with contextlib.suppress(OSError):
            os.lseek(0, _start.stdin_offset, os.SEEK_SET)
    if _start.folder:
        os.chdir(_start.folder)
    os.execve(_start.command[0], _start.command, {**_start.variables, RESTARTED: "1", **variables})


def first_command() -> Sequence[str]:
    """Returns the interpreter's command, whatever the script has since done to `sys.argv`."""
    return _start.command if _start else sys.orig_argv
