"""Describes where a script stands when it calls its Estimator: the lines on the stack, and the turns of their loops.

The calls of an epoch loop all have the same arguments. A script that keeps its own note of the epoch starts at a later
turn when it is launched again, and only the loop's variables tell that turn from the first.
"""

import ast
import functools
import inspect
import linecache
import numbers
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

_FRAMEWORKS = ("tensorflow", "estimator_harness", "absl", "runpy", "contextlib")
_Loop = ast.For | ast.While


class CallSite(NamedTuple):
    lines: tuple[str, ...]
    """The function and the line number of each of the script's frames, outermost first."""
    turn: tuple[str, ...]
    """The targets of the enclosing `for` loops and the integers in the `while` conditions, such as `epoch=3`."""
    bounds: tuple[str, ...]
    """The integers that the enclosing `for` loops make their ranges from."""


def call_site() -> CallSite:
    """Returns the site of the call that the current thread is in."""
    lines: list[str] = []
    turn: list[str] = []
    bounds: list[str] = []
    for frame, line in reversed(list(traceback.walk_stack(inspect.currentframe()))):
        if str(frame.f_globals.get("__name__")).startswith(_FRAMEWORKS):
            continue
        lines.append(f"{frame.f_code.co_name}:{line}")
        for loop in _loops_around(frame.f_code.co_filename, frame.f_code.co_firstlineno, line):
            if isinstance(loop, ast.For):
                turn += _values_in(loop.target, frame, (numbers.Real, str))
                bounds += _values_in(loop.iter, frame, (numbers.Integral,))
            else:
                turn += _values_in(loop.test, frame, (numbers.Integral,))
    return CallSite(tuple(lines), tuple(turn), tuple(bounds))


@functools.cache
def _loops_around(file: str, function_line: int, line: int) -> list[_Loop]:
    loops = (loop for loop in _loops_of(file) if function_line <= loop.lineno)
    return [loop for loop in loops if loop.body[0].lineno <= line <= (loop.body[-1].end_lineno or 0)]


@functools.cache
def _loops_of(file: str) -> list[_Loop]:
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError):  # The file has been edited since it was imported.
        return []
    return [node for node in ast.walk(tree) if isinstance(node, _Loop)]


def _values_in(expression: ast.expr, frame: FrameType, kinds: tuple[type, ...]) -> Iterator[str]:
    for node in ast.walk(expression):
        value = _look_up(node, frame)
        is_a_path = isinstance(value, str) and "/" in value  # A path changes when the data is moved.
        if isinstance(value, kinds) and not is_a_path:
            yield f"{ast.unparse(node)}={value}"


def _look_up(node: ast.AST, frame: FrameType) -> Any:
    """Returns the value of a name, an attribute or a dictionary's item without running any code, or else None."""
    match node:
        case ast.Name(id=name):
            return frame.f_locals.get(name, frame.f_globals.get(name))
        case ast.Attribute(value=owner, attr=name):
            return inspect.getattr_static(_look_up(owner, frame), name, None)
        case ast.Subscript(value=owner, slice=ast.Constant(value=key)):
            return dict.get(items, key) if isinstance(items := _look_up(owner, frame), dict) else None
    return None
