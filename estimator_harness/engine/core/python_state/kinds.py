"""Sorts values into the user's own, those that cannot change, and those that cannot feed back into training."""

import datetime
import decimal
import enum
import fractions
import functools
import pathlib
import re
import sys
import types
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from estimator_harness.hardware.generator_routing import is_unrouted
from estimator_harness.tf1.module_origins import ModuleOrigin, module_origin

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, *np.sctypeDict.values()} - {np.void, np.object_})
"""The types whose values cannot change, and are plain data."""
CONSTANTS = (datetime.date, datetime.timedelta, decimal.Decimal, enum.Enum, fractions.Fraction, pathlib.PurePath, range)

_SKIPPED_PACKAGES = re.compile(
    r"tensorflow\w*|tf_\w+|keras\w*|tensorboard\w*|horovod|google|absl|estimator_harness"
    r"|logging|loguru|tqdm|rich|progressbar|matplotlib|wandb|mlflow|comet_ml|argparse|re|weakref"
    r"|_?io|codecs|gzip|tempfile|_thread|threading|multiprocessing|concurrent|subprocess|socket"
)
_SKIPPED_CLASSES = {"_csv.writer", "csv.DictWriter", "numpy.ufunc", "numpy.dtype", "builtins.module"}
_RECORDS = {"SessionRunHook", "CheckpointSaverListener", "_HookTimer", "HParams", "Namespace", "SimpleNamespace"}
_GRAPH_BUILDERS = {"Layer", "Module", "Optimizer", "Trackable"}


def is_a(value: object, kinds: Any) -> bool:
    """Works like `isinstance`, but runs no code of a proxy or a lazy module."""
    return issubclass(type(value), kinds)


def are_atoms(values: Iterable[object]) -> bool:
    return ATOMS.issuperset(map(type, values))


def is_same(first: object, second: object) -> bool:
    """Returns whether two values are one object, or atoms that nothing can tell apart."""
    if first is second:
        return True
    if type(first) is not type(second) or type(first) not in ATOMS:
        return False
    return first == second if type(first) in (int, str, bytes) else repr(first) == repr(second)


def full_name(definition: Any) -> str:
    return f"{definition.__module__}.{definition.__qualname__}"


def attributes_of(value: object) -> dict[str, Any] | None:
    """Returns the object's own `__dict__`, if it has one, without running any of its code."""
    try:
        found = object.__getattribute__(value, "__dict__")
    except (AttributeError, TypeError):
        return None
    return found if is_a(found, dict) else None


def is_users_namespace(names: Mapping[str, Any]) -> bool:
    """Returns whether `names` are the globals of one of the user's own modules."""
    name, file = str(names.get("__name__")), names.get("__file__")
    return module_origin(name, str(file)) is ModuleOrigin.USER if file else name == "__main__"


def is_users(definition: object) -> bool:
    """Returns whether a value is a module, function or class of the user's own code."""
    if is_a(definition, types.ModuleType):
        return is_users_namespace(attributes_of(definition) or {})
    if type(definition) is types.FunctionType:
        return is_users_namespace(definition.__globals__)
    if not is_a(definition, type):
        return False
    module = str(definition.__module__)
    if module in sys.modules:
        return is_users(sys.modules[module])
    # A module that was loaded from a path is not always listed. Classes that are written in C have no functions.
    return any(type(member) is types.FunctionType and is_users(member) for member in vars(definition).values())


def is_in_skipped_package(definition: Any) -> bool:
    package = str(getattr(definition, "__module__", None)).partition(".")[0]
    return bool(_SKIPPED_PACKAGES.fullmatch(package)) and not is_users(definition)


@functools.lru_cache(maxsize=4096)
def library_names(kind: type) -> frozenset[str]:
    """Returns the names of the class and its ancestors, apart from the user's own."""
    return frozenset(ancestor.__name__ for ancestor in kind.__mro__ if not is_users(ancestor))


def is_record(kind: type) -> bool:
    """Returns whether the class is or extends a library's hook, timer or namespace, whose state is its attributes."""
    return not _RECORDS.isdisjoint(library_names(kind))


def builds_graphs(kind: type) -> bool:
    return not _GRAPH_BUILDERS.isdisjoint(library_names(kind))


@functools.lru_cache(maxsize=4096)
def is_skipped_class(kind: type) -> bool:
    if kind.__module__ == "typing" or re.match(r"estimator_harness\.(?!tf1\.)", str(kind.__module__)):
        return True
    if is_record(kind) or (issubclass(kind, tuple) and hasattr(kind, "_fields")):
        return False
    return any(is_in_skipped_package(base) or full_name(base) in _SKIPPED_CLASSES for base in kind.__mro__)


def is_skipped(value: Any) -> bool:
    """Returns whether a value is neither saved nor missed, as a tensor, a logger or a global generator is."""
    if is_a(value, (type, types.FunctionType)):
        return is_in_skipped_package(value)
    if type(value) is types.MethodType:
        return is_skipped(value.__self__)
    return is_skipped_class(type(value)) or is_unrouted(value)  # type: ignore[arg-type]
