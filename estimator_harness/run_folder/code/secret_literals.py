"""Finds the literals in Python source that are assigned to a name such as `password` or `api_key`."""

import ast
import itertools
import re
from collections.abc import Iterator

from estimator_harness.base.masking.names import is_likely_secret_name, is_secret_name

PLACEHOLDER = re.compile(r"\$?\{[\w.\[\]]*(?:[!:][^{}]{1,12})?\}|%(\(\w+\))?[-\d.]*[sdrf]|\$[A-Z_]+")
_GENERATED_TOKEN = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w.:+/=~-]{16,}", re.ASCII)
_SHORTEST_PASSWORD = 6
_NAME_THEN_DEFAULT = re.compile(r"(DEFINE_\w+|getenv|putenv|environ\.(get|setdefault|pop))$")
_NAMES_THEN_KEYWORDS = re.compile(r"(add_argument|add_option|\.option)$")


def secret_literals(node: ast.AST) -> Iterator[ast.Constant]:
    """Yields the literals that this node assigns to a secret's name, or declares with `flag(secret=True)`."""
    if isinstance(node, ast.Call) and _declared_secret(node):
        defaults = [*node.args[:1], *(each.value for each in node.keywords if each.arg == "default")]
        yield from (part for each in defaults for part in ast.walk(each) if isinstance(part, ast.Constant))
    for name, value in _bindings(node):
        for literal in _possible_values(value):
            text = literal.value.decode("latin-1") if isinstance(literal.value, bytes) else literal.value
            if isinstance(text, str) and is_clearly_secret(name, text):
                yield literal


def is_clearly_secret(name: str, text: str) -> bool:
    """Returns whether `text`, assigned to `name`, should be masked.

    Masking can break the code, so under an ambiguous name such as `token` the value must look like a secret too.
    """
    if not text or PLACEHOLDER.fullmatch(text):
        return False
    if is_secret_name(name):
        return True
    if not is_likely_secret_name(name):
        return False
    if "token" in name.lower():
        return _GENERATED_TOKEN.fullmatch(text) is not None
    is_password = name.lower().endswith(("pw", "pwd", "pass")) or any(map(str.isdigit, text))
    return is_password and len(text) >= _SHORTEST_PASSWORD and not text.startswith("/")


def _bindings(node: ast.AST) -> Iterator[tuple[str, ast.expr | None]]:
    """Yields each name to which this node gives a value, with that value."""
    match node:
        case ast.Assign(targets, value):
            for target in targets:
                if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
                    yield from zip(map(_name_of, target.elts), value.elts, strict=False)
                else:
                    yield _name_of(target), value
        case ast.AnnAssign(target=target, value=given) | ast.NamedExpr(target=target, value=given):
            yield _name_of(target), given
        case ast.keyword(str(name), value):
            yield name, value
        case ast.Dict(keys, values):
            yield from ((_text_of(key), value) for key, value in zip(keys, values, strict=True))
        case ast.arguments():
            positional = reversed([*node.posonlyargs, *node.args])
            yield from zip((each.arg for each in positional), reversed(node.defaults), strict=False)
            yield from zip((each.arg for each in node.kwonlyargs), node.kw_defaults, strict=True)
        case ast.Call(ast.Name() | ast.Attribute() as function, arguments, keywords):
            called = f"{_name_of(getattr(function, 'value', None))}.{_name_of(function)}"
            defaults = [each.value for each in keywords if each.arg == "default"]
            names = [each.value for each in keywords if each.arg == "name"]
            if _NAME_THEN_DEFAULT.search(called):
                yield from itertools.product(map(_text_of, names or arguments[:1]), [*arguments[1:2], *defaults])
            elif _NAMES_THEN_KEYWORDS.search(called):
                yield from itertools.product((_text_of(each).lstrip("-") for each in arguments), defaults)


def _possible_values(value: ast.expr | None) -> Iterator[ast.Constant]:
    """Yields the literals that an expression may evaluate to, such as the fallback of `os.getenv`."""
    choices: list[ast.expr] = []
    match value:
        case ast.Constant():
            yield value
        case ast.BoolOp(values=choices) | ast.List(elts=choices) | ast.Tuple(elts=choices):
            pass
        case ast.IfExp(body=first, orelse=second):
            choices = [first, second]
        case ast.BinOp(first, ast.Add(), ast.Constant() as second) if any(_possible_values(first)):
            choices = [first, second]
        case ast.Call(function, arguments, keywords) if _declared_secret(value) is not False:
            by_position = {"flag": arguments[:1], "get": arguments[1:2], "getenv": arguments[1:2]}
            choices = [*by_position.get(_name_of(function), []), *(k.value for k in keywords if k.arg == "default")]
    for choice in choices:
        yield from _possible_values(choice)


def _declared_secret(call: ast.Call) -> bool | None:
    """Returns the `secret=` argument of a call of the harness's `flag`, or None if the call has none."""
    said = (each.value for each in call.keywords if each.arg == "secret" and _name_of(call.func) == "flag")
    return next((bool(value.value) for value in said if isinstance(value, ast.Constant)), None)


def _name_of(node: ast.AST | None) -> str:
    match node:
        case ast.Name(name) | ast.Attribute(attr=name):
            return name
        case ast.Subscript(slice=key):
            return _text_of(key)
    return ""


def _text_of(node: ast.AST | None) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""
