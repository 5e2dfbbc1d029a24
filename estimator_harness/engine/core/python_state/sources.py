"""Finds what the user's functions read that differs from launch to launch, whatever state is put back."""

import ast
import functools
import linecache
import re
import types
from collections.abc import Iterable
from typing import Any

from estimator_harness.engine.core.python_state import code_names, entries, kinds
from estimator_harness.engine.core.python_state.value_flow import Function, ValueFlow
from estimator_harness.engine.core.python_state.walk import Walk
from estimator_harness.hardware import generator_routing, seeding

STEERING_NAMES = {"request_stop", "feed_dict", "assign", "assign_add", "assign_sub", "load", "restore"}
"""The names in a hook's code with which it can stop the training or set a variable."""
_CLOCK = "the clock"
# These count only where their values reach more than a message.
_VALUES = {
    _CLOCK: r"time\.((time|perf_counter|monotonic|process_time|thread_time|clock_gettime)(_ns)?|clock"
    r"|strftime|localtime|gmtime|ctime|asctime)|timeit\.default_timer|datetime\.date(time)?\.(now|utcnow|today)"
    r"|pandas\.(\w+\.)*Timestamp\.(now|utcnow|today)",
    "the system's randomness": r"(os|posix)\.(urandom|getrandom)|secrets\.\w+|random\.SystemRandom(\.\w+)?"
    r"|uuid\.uuid[14]",
    "the process's ID": r"(os|posix)\.getp?pid|threading\.get_(ident|native_id)|_thread\.get_(ident|native_id)",
}
_ACTIVITIES = {
    "threads": r"threading\.(Thread|Timer)|_thread\.start_new_thread|_?queue\.\w*Queue"
    r"|concurrent\.futures\.(thread\.)?ThreadPoolExecutor|multiprocessing\.(pool\.ThreadPool|dummy\.\w+)",
    "other processes": r"multiprocessing\.(\w+\.)?(Pool|(Base)?Process|\w*Queue|Pipe|Manager|get_context)"
    r"|concurrent\.futures\.(process\.)?ProcessPoolExecutor|joblib\.(parallel\.)?Parallel"
    r"|subprocess\.(Popen|run|call|check_\w+|get\w*output)|(os|posix)\.(system|popen|fork|spawn\w+)",
    "the network": r"socket\.(socket|create_connection)|urllib\.request\.urlopen|http\.client\.HTTPS?Connection"
    r"|requests\.(\w+\.)?(get|post|request|Session)",
}


def unrepeatable_sources(functions: Iterable[object], *, without_hooks: bool = False) -> list[str]:
    """Returns why the user's functions may give other results in another launch, such as "shuffled uses the clock".

    `functions` may also hold hooks and other objects, for their methods. The search follows the user's own functions
    and classes that they name, and does not enter libraries. A time that only reaches messages does not count.
    With `without_hooks`, nor does one that stays within the hooks that the functions make, which the caller judges.
    """
    roots = list(functions)
    walk = _walk(roots)
    parsed = [_parsed(function, walk, roots) for function in walk.functions]
    judged = _walk(roots, _hook_classes(walk)) if without_hooks else walk
    counts = {each for each, function in zip(parsed, walk.functions, strict=True) if id(function) in judged.paths}
    found = [
        f"{function.name} uses {what}"
        for what, pattern in _ACTIVITIES.items()
        for function in parsed
        if _names(function, pattern)
    ]
    for what, pattern in _VALUES.items():
        flow = ValueFlow(parsed, re.compile(pattern), _names_of_values(walk, what))
        unread = [function for function in parsed if not function.trees and _names(function, pattern)]
        found += [f"{each.name} uses {what}" for each in [*flow.escapes(), *unread] if each in counts]
    for path, value in walk.objects.items():
        classes = [kinds.full_name(kind) for kind in (value if kinds.is_a(value, type) else type(value)).__mro__]
        if kinds.is_users(value) or not kinds.is_a(value, type):
            found += [f"{path} uses {what}" for what, pattern in _ACTIVITIES.items() if _any_match(pattern, classes)]
        if generator_routing.is_installed() and generator_routing.is_unrouted(value):
            found.append(f"{path} was bound to a global generator too early to be given streams of its own")
    return list(dict.fromkeys([*found, *walk.failures]))


def names_used(functions: Iterable[object]) -> set[str]:
    """Returns the globals, attributes and keywords that the user's functions, and their helpers, name."""
    return _walk(list(functions)).names


def _hook_classes(walk: Walk) -> list[type]:
    """Returns the classes of hooks of which the walk has met no instance. Other code may use an instance's methods."""
    with_instances = {kind for value in walk.objects.values() for kind in type(value).__mro__}
    classes = [value for value in walk.objects.values() if kinds.is_a(value, type) and value not in with_instances]
    return [kind for kind in classes if "SessionRunHook" in kinds.library_names(kind)]


def _walk(roots: list[Any], apart_from: Iterable[object] = ()) -> Walk:
    named: dict[str, object] = {}
    for root in roots:
        name = root.__qualname__ if type(root) in (types.FunctionType, types.MethodType) else type(root).__name__
        named[name if name not in named else f"{name} {len(named)}"] = root
    return Walk(named, apart_from, only_called_methods=True)


def _names(function: Function, pattern: str) -> bool:
    return _any_match(pattern, function.library_names.values() if function.trees else function.possible_names)


def _any_match(pattern: str, names: Iterable[str]) -> bool:
    return any(map(re.compile(pattern).fullmatch, names))


def _names_of_values(walk: Walk, what: str) -> set[str]:
    """Returns the variables, attributes and keys that already hold such a value or its source, from earlier code."""
    found = set()
    for parts in walk.parts.values():
        for part in parts:
            if isinstance(part, entries.Entries) and len(part.baseline) < 1000:
                for key, value in part.baseline.items():
                    is_a_time = what == _CLOCK and type(value) in kinds.ATOMS and seeding.looks_like_the_clock(value)
                    name = _library_name(value) or kinds.full_name(type(value))
                    if type(key) is str and (is_a_time or re.fullmatch(_VALUES[what], name)):
                        found.add(part.path.rpartition(".")[2] if isinstance(part, entries.Cell) else key)
    return found


def _parsed(function: types.FunctionType, walk: Walk, roots: list[object]) -> Function:
    code = function.__code__
    local = {name for part in code_names.with_nested(code) for name in (*part.co_varnames, *part.co_cellvars)}
    scope = {name: function.__globals__[name] for name in code_names.global_names(code) if name in function.__globals__}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        scope[name] = entries.Cell(cell, name).read().get("value")
    trees = _definitions("".join(linecache.getlines(code.co_filename))).get((code.co_name, code.co_firstlineno), [])

    imported = {}
    nodes = [node for tree in trees for node in ast.walk(tree)]
    for node in nodes:
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            top = alias.name if alias.asname else alias.name.partition(".")[0]
            imported[alias.asname or top] = f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else top
    resolved = {node: _resolve(node, scope, imported) for node in nodes if isinstance(node, ast.Name | ast.Attribute)}

    # Without the source, any attribute in the bytecode may belong to any module in it.
    starts = [*filter(None, map(_library_name, scope.values())), *code_names.imported_modules(code)]
    words = [] if trees else [word for part in code_names.with_nested(code) for word in part.co_names]
    possible = [*starts, *(f"{start}.{word}" for start in starts for word in words)]
    possible += [
        f"{start}.{word}" for start in possible if start.startswith(("datetime", "concurrent")) for word in words
    ]

    is_root = any(function is getattr(root, "__func__", root) for root in roots if callable(root))
    return Function(
        name=function.__qualname__.replace("<locals>.", ""),
        trees=trees,
        local_names=local - set(code.co_freevars),
        library_names={node: name for node, name in resolved.items() if isinstance(name, str) and name},
        possible_names=possible,
        is_helper=not is_root and code.co_name in walk.names and not code.co_name.startswith("__"),
    )


@functools.lru_cache(maxsize=64)
def _definitions(source: str) -> dict[tuple[str, int], list[Any]]:
    """Returns the functions in a file, by the name and the first line that their bytecode has."""
    found: dict[tuple[str, int], list[Any]] = {}
    try:
        module = ast.parse(source)
    except (SyntaxError, ValueError):
        return found
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef):
            found[node.name, min([node.lineno, *(part.lineno for part in node.decorator_list)])] = [node]
        elif isinstance(node, ast.Lambda):
            found.setdefault(("<lambda>", node.lineno), []).append(node)
    return found


def _resolve(node: ast.AST, scope: dict[str, Any], imported: dict[str, str]) -> Any:
    """Returns the dotted name that an expression has in a library, or the user's module that it is, or ""."""
    if isinstance(node, ast.Name):
        return imported.get(node.id) or _library_name_or_module(scope.get(node.id))
    if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "ld" and node.args:
        return _resolve(node.args[0], scope, imported)  # AutoGraph's code reads each name with this call.
    if not isinstance(node, ast.Attribute) or not (owner := _resolve(node.value, scope, imported)):
        return ""
    return f"{owner}.{node.attr}" if isinstance(owner, str) else _library_name_or_module(vars(owner).get(node.attr))


def _library_name_or_module(value: Any) -> Any:
    return value if kinds.is_a(value, types.ModuleType) and kinds.is_users(value) else _library_name(value)


def _library_name(value: Any) -> str:
    if kinds.is_users(value):
        return ""
    if kinds.is_a(value, types.ModuleType):
        return str((kinds.attributes_of(value) or {}).get("__name__"))
    if type(value) in (types.MethodType, types.BuiltinMethodType) and not kinds.is_a(value.__self__, types.ModuleType):
        owner = value.__self__ if kinds.is_a(value.__self__, type) else type(value.__self__)
        return f"{kinds.full_name(owner)}.{getattr(value, '__name__', '')}"
    return kinds.full_name(value) if kinds.is_a(value, (type, types.FunctionType, types.BuiltinFunctionType)) else ""
