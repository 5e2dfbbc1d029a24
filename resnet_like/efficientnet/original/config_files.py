"""Parses the Python config files of NVIDIA's trainer (`--cfg`) and `--mparams` as data, without running any code."""

import ast
import operator
from collections.abc import Callable, Iterable
from typing import Any

from estimator_harness import AnyPath, UsageError, as_path, check_nesting, read_text

_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
}
_UNPARSABLE = (SyntaxError, ValueError, TypeError, LookupError, ArithmeticError, MemoryError, RecursionError)
_MOST_VALUES = 100_000


class _NotData(Exception):
    """Raised for Python code that is not plain data. The argument is its syntax node."""


def read_config_file(path: AnyPath) -> dict[str, Any]:
    """Returns the dictionary that a Python file assigns to `config`."""
    names: dict[str, Any] = {}
    try:
        for statement in ast.parse(read_text(path)).body:
            _apply_statement(statement, names)
        _check_expansion(names, _items)
        check_nesting(names)
    except OSError as error:
        raise UsageError(f"--cfg={path} cannot be read: {error.strerror}. Check the path.") from None
    except _UNPARSABLE as error:
        raise UsageError(f"--cfg={path} cannot be understood: {error}. Correct it.") from None
    except _NotData as error:
        (code,) = error.args
        raise UsageError(
            f"--cfg={path}, line {code.lineno}: {ast.unparse(code).splitlines()[0]} is not plain data, and the file "
            "is read and not run. Write the value out, or give it in --mparams."
        ) from None
    if not isinstance(config := names.get("config"), dict):
        raise UsageError(f"--cfg={path} assigns no dictionary to `config`. Name a model's configuration.")
    return config


def read_overrides(mparams: str | None) -> dict[str, Any]:
    """Returns the overrides in `--mparams`, which holds key=value pairs or the path of a YAML file.

    >>> read_overrides("mean_rgb=127|127|127, use_se=false,min_depth=None,bn_epsilon=1e-3,activation=relu")
    {'mean_rgb': [127, 127, 127], 'use_se': False, 'min_depth': None, 'bn_epsilon': 0.001, 'activation': 'relu'}
    """
    if mparams and mparams.lower().endswith((".yaml", ".yml")):
        return _read_yaml(as_path(mparams))
    overrides = {}
    for pair in filter(str.strip, (mparams or "").split(",")):
        key, equals, text = (part.strip() for part in pair.partition("="))
        if not equals:
            raise UsageError(f"--mparams={mparams}: {pair!r} is not key=value. Write a list as 1|2, or use a .yaml.")
        overrides[key] = list(map(_literal, text.split("|"))) if "|" in text else _literal(text)
    return overrides


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval({"true": "True", "false": "False"}.get(text.strip().lower(), text.strip()))
    except _UNPARSABLE:
        return text.strip()


def _read_yaml(path: AnyPath) -> dict[str, Any]:
    import yaml

    def with_literals(value: Any) -> Any:  # YAML reads 1e-3 and None as strings.
        if isinstance(value, dict):
            return {str(key): with_literals(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(with_literals, value))
        return _literal(value) if isinstance(value, str) else value

    def children(node: Any) -> Iterable[Any]:
        return _items(node.value if isinstance(node, yaml.Node) else node)

    try:
        text = read_text(path)
        _check_expansion(yaml.compose(text, yaml.SafeLoader), children)  # Loading already expands merge keys.
        check_nesting(loaded := yaml.safe_load(text))
        check_nesting(content := with_literals(loaded))
    except OSError as error:
        raise UsageError(f"--mparams={path} cannot be read: {error.strerror}. Check the path.") from None
    except RecursionError:
        raise UsageError(f"--mparams={path} is nested more than 100 levels deep, the limit. Correct it.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise UsageError(f"--mparams={path} is not plain YAML: {' '.join(str(error).split())}. Correct it.") from None
    if not isinstance(content, dict):
        raise UsageError(f"--mparams={path} holds no mapping. Write lines such as `dropout_rate: 0.3`.")
    return content


def _check_expansion(root: Any, children: Callable[[Any], Iterable[Any]]) -> None:
    """Raises `ValueError` for a short file whose references to its own parts multiply into a huge value."""
    waiting, count = [root], 0
    while waiting:
        found = list(children(waiting.pop()))
        waiting += found
        if (count := count + len(found)) > _MOST_VALUES:
            raise ValueError(f"it expands to more than {_MOST_VALUES:,} values, which is the limit")


def _items(value: Any) -> Iterable[Any]:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()


def _apply_statement(statement: ast.stmt, names: dict[str, Any]) -> None:
    """Applies an assignment to `names`, skips an import or a docstring, and refuses any other statement."""
    match statement:
        case ast.Import() | ast.ImportFrom() | ast.Expr(value=ast.Constant()):
            pass
        case ast.Assign(targets=[ast.Name(id=name)], value=value):
            names[name] = _value(value, names)
        case ast.Assign(targets=[ast.Subscript(value=holder, slice=key)], value=value):
            _value(holder, names)[_value(key, names)] = _value(value, names)
        case _:
            raise _NotData(statement)


def _value(node: ast.expr, names: dict[str, Any]) -> Any:
    match node:
        case ast.Constant(value=value):
            return value
        case ast.Name(id=name) if name in names:
            return names[name]
        case ast.Attribute(value=ast.Name(id="tf"), attr=dtype):
            return dtype
        case ast.Tuple(elts=items) | ast.List(elts=items):
            return [_value(item, names) for item in items]
        case ast.Dict(keys=keys, values=values) if all(keys):
            return {_value(k, names): _value(v, names) for k, v in zip(filter(None, keys), values, strict=True)}
        case ast.Call(func=ast.Name(id="dict" | "Config"), args=arguments, keywords=keywords):
            result = dict(*(_value(argument, names) for argument in arguments))
            for keyword in keywords:
                result |= {keyword.arg: _value(keyword.value, names)} if keyword.arg else _value(keyword.value, names)
            return result
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_value(operand, names)
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _ARITHMETIC:
            numbers = _value(left, names), _value(right, names)
            if all(isinstance(number, int | float) for number in numbers):
                return _ARITHMETIC[type(op)](*numbers)
    raise _NotData(node)
