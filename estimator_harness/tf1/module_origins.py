"""Distinguishes the user's own code from installed libraries, because each kind gets different legacy modules."""

import enum
import functools
import re
import sys
import sysconfig
from pathlib import Path

_WRITTEN_FOR_TF2 = re.compile(r"tensorflow\w*|tf_(?!slim$|metrics$)\w+|keras\w*|tensorboard\w*|horovod|official|orbit")
_LIBRARIES_ANYWHERE = {"tensorflow_hub", "tf_slim"}
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + "/"


class ModuleOrigin(enum.Enum):
    """The kind of code that a module is, which decides what its imports return under `--tf1`."""

    USER = enum.auto()
    """The user's own code. It sees the 1.x API as version 1.15.5, and the NumPy, Python and Keras of that time."""
    TF1_LIBRARY = enum.auto()
    """An installed library for TF1. It sees the 1.x API with `tf.contrib` and the old private names."""
    MODERN = enum.auto()
    """Python, the harness, or a library for TensorFlow 2. It sees the installed modules unchanged."""


@functools.cache
def module_origin(module: str, file: str) -> ModuleOrigin:
    """Classifies a module. A user's own `keras_model.py` or `official/` is the user's, whatever its name."""
    package = module.partition(".")[0]
    if package == "estimator_harness" or module in ("importlib._bootstrap", "_frozen_importlib"):
        return ModuleOrigin.MODERN
    if package in _LIBRARIES_ANYWHERE or _is_installed(file):
        return ModuleOrigin.MODERN if _WRITTEN_FOR_TF2.fullmatch(package) else ModuleOrigin.TF1_LIBRARY
    return ModuleOrigin.MODERN if file.startswith(_STANDARD_LIBRARY) else ModuleOrigin.USER


def is_called_by_the_user() -> bool:
    """Returns whether the calling function was itself called from the user's own code."""
    caller = sys._getframe(2).f_globals
    return module_origin(str(caller.get("__name__")), str(caller.get("__file__"))) is ModuleOrigin.USER


def _is_installed(file: str) -> bool:
    path = Path(file)
    if not {"site-packages", "dist-packages"}.isdisjoint(path.parts):
        return True
    return path.is_absolute() and any(str(path.relative_to(top)) in _files_installed_in(top) for top in path.parents)


@functools.cache
def _files_installed_in(folder: Path) -> frozenset[str]:
    """Returns what `pip install --target` has put into a folder."""
    records = (record.read_text(errors="replace") for record in folder.glob("*.dist-info/RECORD"))
    return frozenset(line.partition(",")[0] for record in records for line in record.splitlines())
