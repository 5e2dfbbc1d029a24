"""`run --tf1`: `import tensorflow` gives the 1.x API, except to the libraries that are written for 2.x."""

import builtins
import contextlib
import functools
import re
import sys
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

from estimator_harness.import_hooks import after_import
from estimator_harness.scripts.unsupported import missing_attribute

_WRITTEN_FOR_TF2 = re.compile(r"tensorflow\w*|tf_\w+|keras\w*|tensorboard\w*|horovod|official|orbit")
_V1 = "tensorflow.compat.v1"


@functools.cache
def mean_tf1() -> None:
    real_import = builtins.__import__

    def import_(
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        package, _, within = name.partition(".")
        if package != "tensorflow" or level or _wants_tf2(globals or {}):
            return real_import(name, globals, locals, fromlist, level)
        module = real_import(package)
        if not within and "contrib" in (fromlist or ()):  # Python would put its own message in place of ours.
            real_import("tensorflow.contrib")
        if within and fromlist and (found := _by_attributes(within, fromlist)):
            return found
        if within:
            module = real_import(_in_v1(within) or name, globals, locals, fromlist)
        return module if within and fromlist else _tensorflow_1()

    def _in_v1(within: str) -> str | None:
        """Private modules and `compat` are where they were."""
        if within.partition(".")[0] != "compat":
            with contextlib.suppress(ImportError):
                real_import(f"{_V1}.{within}")
                return f"{_V1}.{within}"
        return None

    builtins.__import__ = import_  # type: ignore[assignment]
    after_import("tensorflow", lambda tf: tf.compat.v1.disable_v2_behavior())


def _by_attributes(within: str, names: Sequence[str]) -> ModuleType | None:
    """Some of the 1.x API, such as `app.flags`, is attached to its modules only after their import."""
    with contextlib.suppress(AttributeError):
        module: ModuleType = functools.reduce(getattr, within.split("."), _tensorflow_1())
        return module if all(hasattr(module, name) for name in names) else None
    return None


def _wants_tf2(importer: Mapping[str, Any]) -> bool:
    """A user's own `keras_model.py` or `official/` lies in no site-packages."""
    package, file = str(importer.get("__name__")).partition(".")[0], str(importer.get("__file__"))
    is_installed = re.search("/(site|dist)-packages/", file)
    return package == "estimator_harness" or bool(is_installed and _WRITTEN_FOR_TF2.fullmatch(package))


@functools.cache
def _tensorflow_1() -> ModuleType:
    tf = sys.modules["tensorflow"]

    def look_up(name: str) -> Any:
        for api in (tf.compat.v1, tf):
            with contextlib.suppress(AttributeError):
                return getattr(api, name)
        if found := sys.modules.get(f"tensorflow.{name}"):  # Such as `python`, which TensorFlow hides.
            return found
        raise missing_attribute(name)

    module = ModuleType("tensorflow", tf.__doc__)
    vars(module).update(
        __getattr__=look_up,
        __dir__=lambda: dir(tf.compat.v1),
        **{name: getattr(tf, name) for name in ("compat", "__file__", "__path__", "__spec__")},
    )
    return module
