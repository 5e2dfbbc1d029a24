"""Tells what a script does from what Python, a library or the harness does for its own needs."""

import sys
from types import FrameType

from estimator_harness.tf1.module_origins import ModuleOrigin, module_origin

_FOR_ITSELF = ("importlib", "_frozen_importlib", "zipimport", "linecache", "absl.flags._flagvalues")
_STANDING_IN = ("estimator_harness.tf1.", "estimator_harness.modes.script.record.data.opened_files")


def is_on_behalf_of_the_script(frames_up: int) -> bool:
    """Returns whether the code that is `frames_up` frames above the caller works for the script.

    It does not if an import lies between that code and the script's own, or if the harness has called it directly.
    """
    frame: FrameType | None = sys._getframe(1)
    for _ in range(frames_up):
        frame = frame.f_back if frame else None
    is_within_a_library = False
    while frame:
        module = str(frame.f_globals.get("__name__"))
        if module.startswith(_FOR_ITSELF):
            return False
        if module.startswith("estimator_harness.") and not module.startswith(_STANDING_IN):
            return is_within_a_library  # The script's `input_fn` may itself be installed.
        origin = module_origin(module, frame.f_code.co_filename)
        if module == "__main__" or (origin is ModuleOrigin.USER and not frame.f_code.co_filename.startswith("<")):
            return True
        is_within_a_library |= origin is ModuleOrigin.TF1_LIBRARY
        frame = frame.f_back
    return True  # A worker thread may run a library's function directly.
