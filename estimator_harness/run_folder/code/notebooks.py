"""Gathers the code of a workload that was defined in a notebook or at a prompt into one text."""

import collections
import contextlib
import functools
import hashlib
import inspect
import keyword
import linecache
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from estimator_harness.run_folder.code.functions import enclosed_values, has_no_file
from estimator_harness.run_folder.code.imports import nested_code

_MAX_ITEMS = 100
"""The size above which a collection counts as data, and not as code."""
_MAX_DEPTH = 3
_PLAIN_OBJECTS = ("__main__", "argparse", "types")


def source_without_a_file(roots: Iterable[Any]) -> str:
    """Returns the definitions without a file that `roots` can reach, and the constants that they read.

    A function whose source Python has not kept is represented by a comment with the digest of its byte code.
    """
    constants: list[str] = []
    definitions: list[str] = []
    seen: dict[int, Any] = {}  # It holds the values, so that no id is used again.
    pending = collections.deque(("", root) for root in roots)
    while pending:
        name, value = pending.popleft()
        if name and isinstance(value, ModuleType):
            constants.append(f"import {value.__name__}" + f" as {name}" * (name != value.__name__))
        elif name and (leaves := _leaves(value)) is not None:
            constants.append(_assignment(name, value, leaves))
        elif id(value) not in seen:
            seen[id(value)] = value
            if _is_without_a_file(value):
                definitions.append(_definition(value))
            pending += _reached_from(value)
    if not definitions:
        return ""
    return "\n\n\n".join(["\n".join(dict.fromkeys(constants)), *reversed(definitions)]).lstrip() + "\n"


def _is_without_a_file(value: Any) -> bool:
    return isinstance(value, FunctionType) and has_no_file(value)


def _reached_from(value: Any) -> Iterator[tuple[str, Any]]:
    """Yields the values that using `value` may read, each with its name if it has one."""
    if _is_without_a_file(value):
        names = sorted({name for code in nested_code(value.__code__) for name in code.co_names})
        yield from ((name, value.__globals__[name]) for name in names if name in value.__globals__)
        yield from enclosed_values(value)
        parameters = inspect.signature(value, follow_wrapped=False).parameters.values()
        yield from ((f"default of {each.name}", each.default) for each in parameters if each.default is not each.empty)
    elif isinstance(value, FunctionType):
        yield from (("", each) for _, each in enclosed_values(value) if callable(each))
    elif isinstance(value, functools.partial):
        yield "", value.func
        yield from ((f"argument {key}", each) for key, each in (*enumerate(value.args), *value.keywords.items()))
    elif isinstance(value, MethodType | staticmethod | classmethod | property):
        yield from (("", getattr(value, part, None)) for part in ("__func__", "__self__", "fget"))
    elif isinstance(value, dict | list | tuple):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        if len(value) <= _MAX_ITEMS:
            yield from ((f"item {key!r}" if isinstance(key, str | int) else "", each) for key, each in items)
    elif _is_plain_class(kind := value if isinstance(value, type) else type(value)):
        yield from (("", base) for base in kind.__mro__)
        attributes = getattr(value, "__dict__", {}).items()
        yield from ((f"attribute {key}", each) for key, each in attributes if key[:1] != "_" or callable(each))
    elif callable(value):
        yield "", inspect.getattr_static(value, "__wrapped__", None)


def _is_plain_class(kind: type) -> bool:
    return kind.__module__ in _PLAIN_OBJECTS or any(map(_is_without_a_file, vars(kind).values()))


def _leaves(value: Any, depth: int = 0) -> list[Any] | None:
    """Returns the numbers and texts of a small constant, or None for any other value."""
    if value is None or type(value) in (bool, int, float, str):
        return [value]
    if type(value) not in (list, tuple, dict) or len(value) > _MAX_ITEMS or depth == _MAX_DEPTH:
        return None
    parts = [_leaves(item, depth + 1) for item in ([*value, *value.values()] if isinstance(value, dict) else value)]
    return None if None in parts else [leaf for part in parts for leaf in part or ()]


def _assignment(name: str, value: Any, leaves: list[Any]) -> str:
    """Returns a line of source that records a constant.

    A string that appears in no cell may be a secret that was typed or looked up, so only its digest is recorded.
    """
    if not all(_is_written_in_a_cell(leaf) for leaf in leaves if isinstance(leaf, str)):
        return f"# The value of {name} has the SHA-256 {_digest(ascii(value))}."
    if name.isidentifier() and not keyword.iskeyword(name):
        return f"{name} = {value!r}"
    return repr({name: value})


def _is_written_in_a_cell(text: str) -> bool:
    cells = (linecache.getlines(file) for file in list(linecache.cache) if _is_cell(file))
    return not text or any(f"{quote}{text}{quote}" in line for cell in cells for line in cell for quote in "'\"")


def _is_cell(file: str) -> bool:
    """Returns whether a file name stands for one notebook cell. `<string>` and `<stdin>` stand for many texts."""
    return file not in ("<string>", "<stdin>") and ("/ipykernel_" in file or not Path(file).is_file())


def _definition(function: FunctionType) -> str:
    if _is_cell(function.__code__.co_filename) and function.__name__ != "<lambda>":
        with contextlib.suppress(OSError):  # Python has not kept the cell.
            source = inspect.getsource(function.__code__).rstrip()
            owner = function.__qualname__.rpartition(".")[0].rpartition(".")[2]
            header = f"class {owner}:" if owner.isidentifier() else "if True:"
            return f"{header}\n{source}" if source[:1].isspace() else source
    digest = _digest("".join(map(_byte_code, nested_code(function.__code__))))
    return f"# The byte code of {function.__qualname__} has the SHA-256 {digest}."


def _byte_code(code: CodeType) -> str:
    """Returns the byte code as text, without the file name and line numbers, which differ between sessions."""
    constants = (each for each in code.co_consts if not isinstance(each, CodeType))
    shown = [sorted(map(repr, each)) if isinstance(each, frozenset) else each for each in constants]
    return ascii((code.co_code, code.co_names, code.co_varnames, shown))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
