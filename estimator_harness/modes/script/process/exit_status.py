"""Finds the exception that ends the interpreter, which Python does not show to `atexit` functions.

The script runs directly under `python`, so there is no frame above it that could catch the exception.
"""

import ctypes
import functools
import gc
import sys
from typing import Any

_OUTERMOST_FUNCTIONS = ("<module>", "_run_module_as_main")
_final_exit: SystemExit | None = None


@functools.cache
def watch_for_exit() -> None:
    """Notes the `SystemExit` that reaches the interpreter, and no other.

    The interpreter reads that exception's `code` to get the exit status, and is the only reader without a Python
    frame. `code` therefore becomes a property. A trace function would see the same, but would slow every call.
    """
    slot = vars(SystemExit)["code"]
    frame = sys._getframe

    def read(error: SystemExit) -> Any:
        global _final_exit
        if frame().f_back is None:
            _final_exit = error
        return slot.__get__(error)

    (attributes,) = gc.get_referents(vars(SystemExit))  # A built-in class refuses `setattr`.
    attributes["code"] = property(read, slot.__set__, slot.__delete__, slot.__doc__)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(SystemExit))
    if sys.version_info < (3, 12):
        _make_exit_create_its_exception()


def final_error() -> BaseException | None:
    """Returns the exception that ended the script, or None if the script ran to its last line."""
    return _uncaught_error() or _final_exit


def _uncaught_error() -> BaseException | None:
    """Returns `sys.last_value`, unless a library set that for an error which the script survived."""
    trace = getattr(sys, "last_traceback", None)
    if trace and (trace.tb_frame.f_back or trace.tb_frame.f_code.co_name not in _OUTERMOST_FUNCTIONS):
        return None
    return getattr(sys, "last_value", None)


def _make_exit_create_its_exception() -> None:
    """Wraps `sys.exit`, which before Python 3.12 creates an exception object only if something catches it."""
    leave = sys.exit

    @functools.wraps(leave)
    def caught_exit(status: Any = None, /) -> Any:
        try:
            leave(status)
        except SystemExit:
            raise

    sys.exit = caught_exit
