"""Tells what a script does from what Python, a library or the harness does for its own needs."""

import functools
import sys
from types import FrameType

from estimator_harness.tf1.module_origins import ModuleOrigin, module_origin

_FOR_ITSELF = ("importlib", "_frozen_importlib", "zipimport", "linecache", "absl.flags", "estimator_harness.")
_STANDING_IN = ("estimator_harness.tf1.", "estimator_harness.modes.script.record.data.opened_files")


def is_on_behalf_of_the_script(frames_up: int) -> bool:
    """Returns whether the code that is `frames_up` frames above the caller works for the script.

    It does not if an import or the harness lies between that code and the script's own.
    """
    frame: FrameType | None = sys._getframe(1)
    for _ in range(frames_up):
        frame = frame.f_back if frame else None
    while frame:
        verdict = _verdict_on(str(frame.f_globals.get("__name__")), frame.f_code.co_filename)
        if verdict is not None:
            return verdict
        frame = frame.f_back
    return True  # A worker thread may run a library's function directly.


@functools.cache
def _verdict_on(module: str, file: str) -> bool | None:
    if module.startswith(_FOR_ITSELF) and not module.startswith(_STANDING_IN):
        return False
    is_users = module == "__main__" or (not file.startswith("<") and module_origin(module, file) is ModuleOrigin.USER)
    return True if is_users else None
