"""Evaluates version tests and the paths that are added to `sys.path`. It calls only the functions listed here."""

import ast
import functools
import operator
import os
import platform
import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from estimator_harness.tf1.checking.findings import Problem
from estimator_harness.tf1.checking.meanings import Checked, Known, Meaning, OwnModule, Unchecked, VersionTest


class _Undecided(Exception):
    pass


@functools.total_ordering
class _Release:
    """Stands for the version classes of `distutils`, `packaging` and `pkg_resources`."""

    def __init__(self, version: object) -> None:
        self.numbers = [int(number) for number in re.findall(r"\d+", re.split("[^\\d.]", str(version))[0])]
        while self.numbers[-1:] == [0]:
            self.numbers.pop()

    def __str__(self) -> str:
        return ".".join(map(str, self.numbers))

    def __eq__(self, other: object) -> bool:
        return self.numbers == _Release(other).numbers

    def __lt__(self, other: object) -> bool:
        return self.numbers < _Release(other).numbers


_VERSION = re.compile(r".*\.(__version__|VERSION|version_info|hexversion|python_version\w*|PY[23])|sys\.version")
_OF_CODE_THAT_FAILS = (ArithmeticError, AttributeError, LookupError, OSError, RuntimeError, TypeError, ValueError)
_PATH_FUNCTIONS = ("abspath", "basename", "dirname", "join", "normpath", "realpath", "split")
_BY_NAME: Mapping[str, Any] = {
    **{f"builtins.{each.__name__}": each for each in (bool, float, int, len, list, str, tuple)},
    "builtins.map": lambda function, items: list(map(function, items)),
    **{f"os.path.{name}": getattr(os.path, name) for name in _PATH_FUNCTIONS},
    **{f"{module}.{name}": getattr(os, name) for module in ("os", "os.path") for name in ("curdir", "pardir", "sep")},
    **{f"platform.{name}": getattr(platform, name) for name in ("python_version", "python_version_tuple", "system")},
    **{f"{module}.PY2": False for module in ("six", "future.utils")},
    **{f"{module}.PY3": True for module in ("six", "future.utils")},
    **{f"distutils.version.{name}Version": _Release for name in ("Loose", "Strict")},
    **{f"packaging.version.{name}": _Release for name in ("parse", "Version")},
    "pkg_resources.parse_version": _Release,
    "os.getcwd": os.getcwd,
    "os.name": os.name,
    "pathlib.Path": Path,
    "sys.platform": sys.platform,
    "typing.TYPE_CHECKING": False,
    "typing_extensions.TYPE_CHECKING": False,
}
_ATTRIBUTES: Mapping[type, set[str]] = {
    str: {"endswith", "lower", "partition", "replace", "rsplit", "split", "startswith"},
    tuple: {"major", "micro", "minor"},
    Path: {"absolute", "as_posix", "joinpath", "parent", "parents", "resolve"},
}
_OPERATORS: Mapping[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Div: operator.truediv,
    ast.Eq: operator.eq,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda part, whole: part in whole,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Not: operator.not_,
    ast.NotEq: operator.ne,
    ast.NotIn: lambda part, whole: part not in whole,
    ast.USub: operator.neg,
}


class Evaluation:
    def __init__(self, meaning_of: Callable[[ast.expr], Meaning]) -> None:
        self._meaning_of = meaning_of
        self._has_met_a_version = False

    def of(self, node: ast.expr) -> Known | VersionTest | None:
        try:
            return Known(self._value(node))
        except (_Undecided, *_OF_CODE_THAT_FAILS):
            return VersionTest() if self._has_met_a_version else None

    def _value(self, node: ast.expr | None) -> Any:
        match node:
            case None:
                return None
            case ast.Constant(value):
                return value
            case ast.Tuple(items) | ast.List(items):
                return (tuple if isinstance(node, ast.Tuple) else list)(map(self._value, items))
            case ast.Name() | ast.Attribute():
                return self._named(node)
            case ast.Subscript(whole, index):
                return self._value(whole)[self._value(index)]
            case ast.Slice(lower, upper, step):
                return slice(*map(self._value, (lower, upper, step)))
            case ast.UnaryOp(op, operand):
                return _OPERATORS[type(op)](self._value(operand))
            case ast.BinOp(left, op, right):
                return _OPERATORS[type(op)](self._value(left), self._value(right))
            case ast.BoolOp(op, operands):
                return self._combined(operands, decisive=isinstance(op, ast.Or))
            case ast.Compare(
                ast.Constant(str(name)), [ast.In() | ast.NotIn() as op], [ast.Call(ast.Name("dir"), [of])]
            ):
                return self._has(of, name) == isinstance(op, ast.In)
            case ast.Compare(left, ops, others):
                values = list(map(self._value, [left, *others]))
                return all(_OPERATORS[type(op)](*values[index : index + 2]) for index, op in enumerate(ops))
            case ast.Call(ast.Name("hasattr"), [owner, ast.Constant(str(name))]):
                return self._has(owner, name)
            case ast.Call(ast.Name("getattr"), [owner, ast.Constant(str(name)), default]):
                return self._value(ast.Attribute(owner, name) if self._has(owner, name) else default)
            case ast.Call(function, arguments, []):
                values = list(map(self._value, arguments))  # An unknown function's argument may be a version.
                return self._value(function)(*values)
            case ast.ListComp(ast.Call(function, [ast.Name()]), [ast.comprehension(ast.Name(), items, [])]):
                return list(map(self._value(function), self._value(items)))
            case ast.GeneratorExp(item, generators):
                return self._value(ast.ListComp(item, generators))
        raise _Undecided

    def _named(self, node: ast.Name | ast.Attribute) -> Any:
        meaning = self._meaning_of(node)
        if isinstance(meaning, Known):
            return meaning.value
        if isinstance(meaning, VersionTest):
            self._has_met_a_version = True
        elif isinstance(meaning, Checked | Unchecked):
            is_version = bool(_VERSION.fullmatch(meaning.name))
            self._has_met_a_version |= is_version
            if meaning.name in _BY_NAME:
                return _BY_NAME[meaning.name]
            if is_version and isinstance(meaning, Checked):
                return meaning.value
        if isinstance(node, ast.Attribute):
            owner = self._value(node.value)
            if any(isinstance(owner, kind) and node.attr in names for kind, names in _ATTRIBUTES.items()):
                return getattr(owner, node.attr)
        raise _Undecided

    def _combined(self, operands: list[ast.expr], *, decisive: bool) -> Any:
        """Evaluates `and` or `or`. One known operand may decide the result, as in `FLAGS.fast and six.PY2`."""
        results = [Evaluation(self._meaning_of).of(operand) for operand in operands]
        known = [result.value for result in results if isinstance(result, Known)]
        for value in known:
            if bool(value) == decisive:
                return value
        self._has_met_a_version |= VersionTest() in results
        if len(known) < len(results):
            raise _Undecided
        return known[-1]

    def _has(self, owner: ast.expr, name: str) -> bool:
        found = self._meaning_of(ast.Attribute(owner, name))
        if isinstance(found, Problem):
            return found.raises is not AttributeError
        if isinstance(found, Checked | OwnModule):
            return True
        self._has_met_a_version |= isinstance(found, Unchecked)
        raise _Undecided
