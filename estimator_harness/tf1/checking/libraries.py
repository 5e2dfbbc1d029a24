"""Looks names up in the modules that `run --tf1` would give to the user's code."""

import dataclasses
import functools
import importlib.metadata
import platform
import re
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeGuard

from estimator_harness.base.errors import Unsupported
from estimator_harness.tf1.checking.findings import Problem
from estimator_harness.tf1.checking.meanings import Checked, Meaning, Unchecked
from estimator_harness.tf1.legacy_modules import legacy_modules
from estimator_harness.tf1.placeholders import Placeholder, why_unsupported
from estimator_harness.tf1.table import CONTRIB, table

_STACK = {"tensorflow", "tensorflow_estimator", "tf_slim", "keras", "tf_keras", "numpy"}
_ACTS_ON_IMPORT = re.compile(r"(antigravity|this|idlelib|turtledemo|test|__\w+__)(\.|$)|.*\.__main__(\.|$)")
_SOMETIMES_THERE = re.compile(r"sys\.(ps[12]|last_\w+|tracebacklimit)|builtins\..*")


def is_checked(package: str) -> bool:
    """Returns whether the checker may import the package. Others may have side effects, such as network calls."""
    entry = table(for_users=True).get(package)
    return package in _STACK or package in sys.stdlib_module_names or bool(entry and entry.bases)


@functools.cache
def imported(name: str) -> Meaning:
    if _ACTS_ON_IMPORT.match(name):
        return Unchecked(name)
    return _looked_up(name, lambda: legacy_modules(for_users=True).module(name), ModuleNotFoundError)


@functools.cache
def member(owner: Checked, attribute: str) -> Meaning:
    """Looks up an attribute of a module or class. Other objects, such as `FLAGS`, gain attributes at run time."""
    name = f"{owner.name}.{attribute}"
    if not isinstance(owner.value, ModuleType | type) or _SOMETIMES_THERE.fullmatch(name):
        return Unchecked(name)
    found = _looked_up(name, lambda: getattr(owner.value, attribute), AttributeError)
    # Code relies on others having imported `urllib.request`. TensorFlow would load its public modules a second time.
    return found if name.startswith("tensorflow.") else _or_submodule(found)


def imported_from(module: Checked, name: str) -> Meaning:
    found = _or_submodule(member(module, name))
    return dataclasses.replace(found, raises=ImportError) if _is_absent(found) else found


def _or_submodule(found: Meaning) -> Meaning:
    return submodule if _is_absent(found) and not isinstance(submodule := imported(found.name), Problem) else found


def _is_absent(meaning: Meaning) -> TypeGuard[Problem]:
    return isinstance(meaning, Problem) and meaning.raises is AttributeError


def starred_names(module: Checked) -> list[str]:
    public = [name for name in dir(module.value) if not name.startswith("_")]
    listed = member(module, "__all__")
    return list(listed.value) if isinstance(listed, Checked) else public


def _looked_up(name: str, look_up: Callable[[], Any], absence: type[Exception]) -> Meaning:
    try:
        value = look_up()
    except Exception as error:
        is_absent = isinstance(error, AttributeError) or (
            isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}.")
        )
        if is_absent:
            return Problem(_why_absent(name, error), absence, name)
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        return Problem(f"{_as_written(name)} fails to load: {reason}.", type(error), name)
    if isinstance(value, Placeholder):
        return Problem(why_unsupported(value), Unsupported, name)
    return Checked(name, value)


def _why_absent(name: str, error: Exception) -> str:
    if name.startswith(f"{CONTRIB}."):
        return f"{_as_written(name)} is not supported: nothing here supplies it. Replace it."
    successor = re.search(r"Use `+([^`]+)`+", str(error))  # NumPy's message names the replacement.
    fix = f"Use {successor[1]}." if successor else "Replace it."
    return f"{_as_written(name)} is not in {_release_of(name.partition('.')[0])}, and nothing here puts it back. {fix}"


def _as_written(name: str) -> str:
    return re.sub(r"^tensorflow\.(?!(python|core|examples|tools)\b)", "tf.", name)


def _release_of(package: str) -> str:
    if package == "numpy":
        return f"NumPy {importlib.metadata.version(package)}"
    if package in ("keras", "tf_keras"):
        return "Keras 2"
    if package == "tensorflow":
        return f"TensorFlow {sys.modules[package].__version__}"
    return package if package in _STACK else f"Python {platform.python_version()}"
