"""Follows a value, such as the time, through the user's source code, to tell whether it reaches more than a message.

The analysis goes by names and ignores the order of statements. Whatever it does not recognize counts as an escape.
"""

import ast
import dataclasses
import re
from collections.abc import Iterable
from typing import Any

_MESSAGES = re.compile(
    r"p?print|debug|info|warn(ing)?|error|exception|critical|vlog|log_(every_n\w*|first_n|metrics?|scalar)"
    r"|write(lines|rows?)?|flush|dump|sleep|kill(pg)?|set_(description|postfix)\w*|add_(summary|scalars?)"
)
_CALCULATIONS = re.compile(
    r"int|float\d*|str|repr|round|abs|min|max|sum|len|divmod|sorted|list|tuple|dict|format|join|dumps|mean|median|std"
    r"|average|array|floor|ceil|timedelta|strftime|localtime|gmtime|ctime|asctime|fromtimestamp|total_seconds|Summary|Value"
    r"|sub|replace|[lr]?strip|split|[lr]just|zfill"
)
_COLLECTING = re.compile(r"append(left)?|extend|add|insert|update|setdefault")
_OWN_OBJECT = ("self", "cls")


@dataclasses.dataclass(eq=False)
class Function:
    name: str
    trees: list[Any]
    """The function's syntax. There are several trees for lambdas that share a line, and none without the source."""
    local_names: set[str]
    library_names: dict[Any, str]
    """The dotted name of each expression that refers to a library."""
    possible_names: list[str]
    """The dotted names that the bytecode may refer to, for a function without trees."""
    is_helper: bool
    """Whether the function's results go to the user's code, and not to TensorFlow."""


class ValueFlow:
    """Follows the results of the library functions that match `source`, and the values under the `holders` names."""

    def __init__(self, functions: list[Function], source: re.Pattern[str], holders: set[str]) -> None:
        self._functions, self._source = functions, source
        self._holders: set[tuple[Function | None, str]] = {(None, name) for name in holders}
        self._nodes = {function: [node for tree in function.trees for node in ast.walk(tree)] for function in functions}
        everything = [(function, node) for function in functions for node in self._nodes[function]]
        self._parents = {child: node for _, node in everything for child in ast.iter_child_nodes(node)}
        self._definitions = [(function, node) for function, node in everything if isinstance(node, ast.FunctionDef)]

    def escapes(self) -> list[Function]:
        """Returns the functions in which the value may reach more than a message."""
        while True:
            count = len(self._holders)
            escaped = [
                function
                for function in self._functions
                for node in self._nodes[function]
                if self._holds(function, node) and self._escapes(function, node)
            ]
            if len(self._holders) == count:
                return escaped

    def _holds(self, function: Function, node: ast.AST) -> bool:
        if not isinstance(getattr(node, "ctx", None), ast.Load):
            return False
        if node in function.library_names:
            return bool(self._source.fullmatch(function.library_names[node]))
        if isinstance(node, ast.Name):
            return _key(function, node.id) in self._holders
        if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
            return (None, node.slice.value) in self._holders
        return isinstance(node, ast.Attribute) and (None, node.attr) in self._holders

    def _escapes(self, function: Function, node: ast.AST) -> bool:
        """Follows the value from `node` outwards, to the statement that uses it."""
        parent = self._parents.get(node)
        match parent:
            case ast.Expr() | ast.Assert() | ast.Raise():
                return False
            case ast.Compare(ops=[ast.Is() | ast.IsNot()]):
                return False
            case ast.Tuple() if (target := _paired_target(self._parents.get(parent), node)) is not None:
                return self._store(function, [target])
            case ast.Assign(targets=targets):
                return self._store(function, targets)
            case ast.AugAssign(target=target) | ast.AnnAssign(target=target):
                return self._store(function, [target])
            case ast.NamedExpr(target=target) | ast.comprehension(target=target):
                return self._store(function, [target]) or self._escapes(function, parent)
            case ast.If():
                return not all(self._only_reports(function, step) for step in (*parent.body, *parent.orelse))
            case ast.For(target=target):
                return self._store(function, [target]) or not all(self._only_reports(function, s) for s in parent.body)
            case ast.Return():
                return self._returns(function, parent)
            case ast.Call() if node is not parent.func:
                return self._passes(function, parent, node)
            case ast.IfExp() | ast.BoolOp() if self._does_more_than_calculate(function, parent):
                return True
            case ast.Yield() | ast.YieldFrom():
                return True
            case ast.expr() | ast.keyword():
                return self._escapes(function, parent)
        return True

    def _passes(self, function: Function, call: ast.Call, argument: ast.AST) -> bool:
        name = _called_name(call)
        callees = [(owner, tree) for owner, tree in self._definitions if tree.name == name]
        if callees and call.func not in function.library_names:
            for owner, tree in callees:
                self._holders.update((owner, parameter) for parameter in _parameters(tree, call, argument))
            return False
        if _is_a_message(call):
            return False
        if _COLLECTING.fullmatch(name) and isinstance(call.func, ast.Attribute):
            return call.func in function.library_names or self._store_inside(function, call.func.value)
        return not _CALCULATIONS.fullmatch(name) or self._escapes(function, call)

    def _store(self, function: Function, targets: Iterable[ast.AST]) -> bool:
        """Notes the names that now hold the value, and returns whether it has gone where it cannot be followed."""
        escapes = False
        for target in targets:
            match target:
                case ast.Name(id=name):
                    self._holders.add(_key(function, name))
                case ast.Attribute(value=ast.Name(id=owner), attr=name) if owner in _OWN_OBJECT:
                    self._holders.add((None, name))
                case ast.Attribute(value=owner, attr=name):
                    self._holders.add((None, name))
                    escapes |= self._store_inside(function, owner)
                case ast.Subscript(value=owner):
                    escapes |= self._store_inside(function, owner)
                case ast.Tuple(elts=parts) | ast.List(elts=parts):
                    escapes |= self._store(function, parts)
                case _:
                    escapes = True
        return escapes

    def _store_inside(self, function: Function, owner: ast.AST) -> bool:
        """An argument is also known to the caller, under a name that this analysis does not see."""
        arguments = {node.arg for node in self._nodes[function] if isinstance(node, ast.arg)}
        return self._store(function, [owner]) or (isinstance(owner, ast.Name) and owner.id in arguments)

    def _returns(self, function: Function, statement: ast.AST) -> bool:
        definition = statement
        while not isinstance(definition, ast.FunctionDef):
            definition = self._parents[definition]
        if definition not in function.trees:
            self._holders.add((function, definition.name))
            return False
        self._holders.add((None, definition.name))
        return not function.is_helper

    def _only_reports(self, function: Function, statement: ast.stmt) -> bool:
        """Returns whether a statement that runs only at some times does no more than write messages and take notes."""
        match statement:
            case ast.Pass() | ast.Raise():
                return True
            case ast.Expr(value=ast.Call() as call) if _is_a_message(call):
                return not self._does_more_than_calculate(function, call)
            case ast.Assign(targets=targets, value=value):
                return not self._does_more_than_calculate(function, value) and not self._store(function, targets)
            case ast.AugAssign(target=target, value=value):
                return not self._does_more_than_calculate(function, value) and not self._store(function, [target])
            case ast.If(test=test, body=body, orelse=others) if not self._does_more_than_calculate(function, test):
                return all(self._only_reports(function, inner) for inner in (*body, *others))
        return False

    def _does_more_than_calculate(self, function: Function, expression: ast.AST) -> bool:
        calls = [node for node in ast.walk(expression) if isinstance(node, ast.Call)]
        return not all(
            _is_a_message(call) or _CALCULATIONS.fullmatch(_called_name(call)) or self._holds(function, call.func)
            for call in calls
        )


def _key(function: Function, name: str) -> tuple[Function | None, str]:
    return function if name in function.local_names else None, name


def _paired_target(statement: ast.AST | None, value: ast.AST) -> Any:
    """Returns the target that receives `value` in a statement such as `a, b = 1, 2`, or None."""
    match statement:
        case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)) if len(targets) == len(values):
            return next((target for target, other in zip(targets, values, strict=True) if other is value), None)
    return None


def _called_name(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", getattr(call.func, "id", "")))


def _is_a_message(call: ast.Call) -> bool:
    name = _called_name(call)
    if name == "log":  # It may also be a logarithm.
        return bool(re.search(r"(?i)log(ger|ging)|wandb", ast.unparse(call.func)))
    return bool(_MESSAGES.fullmatch(name))


def _parameters(definition: ast.FunctionDef, call: ast.Call, argument: ast.AST) -> list[str]:
    """Returns the parameter that receives `argument`, or all of them if that is not plain to see."""
    everything = [node.arg for node in ast.walk(definition.args) if isinstance(node, ast.arg)]
    positional = [node.arg for node in (*definition.args.posonlyargs, *definition.args.args)]
    if isinstance(argument, ast.keyword):
        return [argument.arg] if argument.arg in everything else everything
    place = call.args.index(argument) + (positional[:1] in (["self"], ["cls"]))  # type: ignore[arg-type]
    if place >= len(positional) or any(isinstance(other, ast.Starred) for other in call.args):
        return [name for name in everything if name not in _OWN_OBJECT]
    return [positional[place]]
