"""Intercepts the `import` statements of TF1 code, and answers them with the legacy modules."""

import builtins
import functools
import importlib.abc
import importlib.machinery
import importlib.util
import sys
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

from estimator_harness.base.import_hooks import after_import
from estimator_harness.tf1.legacy_modules import legacy_modules, unless_absent
from estimator_harness.tf1.module_origins import ModuleOrigin, module_origin
from estimator_harness.tf1.table import CONTRIB


@functools.cache
def install_legacy_imports(*, only_to: str | None = None) -> None:
    """Replaces `__import__`, so that TF1 code gets the legacy modules. `only_to` limits that to one package."""
    real_import = builtins.__import__
    everything = legacy_modules(for_users=True)

    def import_(
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> Any:
        package = name.partition(".")[0]
        if level or not everything.has_a_view_of(package):
            return real_import(name, globals, locals, fromlist, level)
        importer = globals or sys._getframe(1).f_globals
        origin = module_origin(module := str(importer.get("__name__")), str(importer.get("__file__")))
        if only_to and module.partition(".")[0] != only_to:
            return real_import(name, globals, locals, fromlist, level)
        if origin is ModuleOrigin.MODERN and _is_of_contrib(name):
            raise ModuleNotFoundError(f"No module named {CONTRIB!r}", name=CONTRIB)
        seen = legacy_modules(for_users=origin is ModuleOrigin.USER)
        if origin is ModuleOrigin.MODERN or not seen.has_a_view_of(package) or _is_shadowed(package):
            return real_import(name, globals, locals, fromlist, level)
        found = seen.module(name)
        for wanted in fromlist or ():
            if wanted != "*" and not hasattr(found, wanted):
                with unless_absent(f"{name}.{wanted}"):
                    seen.module(f"{name}.{wanted}")
        return found if fromlist else seen.module(package)

    builtins.__import__ = import_  # type: ignore[assignment]
    if not only_to:
        sys.meta_path.insert(0, _ContribFinder())
        # If `tf.contrib` were loaded through the finder, Python would make it an attribute of the real TensorFlow.
        after_import("tensorflow", lambda _: everything.module(CONTRIB))


def _is_of_contrib(name: str) -> bool:
    return f"{name}.".startswith(f"{CONTRIB}.")


def _is_shadowed(package: str) -> bool:
    """Returns whether the user has a module of their own by this name, such as a copy of Keras."""
    spec = sys.modules[package].__spec__ if package in sys.modules else importlib.util.find_spec(package)
    return bool(spec and spec.has_location and spec.origin and module_origin(package, spec.origin) is ModuleOrigin.USER)


class _ContribFinder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Serves `importlib.import_module`, which does not go through `__import__`."""

    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        if _is_of_contrib(name):
            with unless_absent(name):
                found = legacy_modules(for_users=True).module(name)
                sys.modules.pop(name, None)  # Python would otherwise go by the module's own spec, which has no loader.
                return importlib.machinery.ModuleSpec(name, self, loader_state=found)
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        sys.modules[module.__name__] = module.__spec__.loader_state
