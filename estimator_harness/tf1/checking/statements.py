"""Reads the statements of one file in the order in which they would run, leaving out those that would not."""

import ast
import builtins
import contextlib
from collections.abc import Sequence
from pathlib import Path

from estimator_harness.tf1.checking import libraries
from estimator_harness.tf1.checking.expressions import Expressions, is_placeholder, member
from estimator_harness.tf1.checking.findings import Problem
from estimator_harness.tf1.checking.meanings import Checked, Known, Meaning, OwnModule, Scope, Unchecked
from estimator_harness.tf1.checking.program import Program

_EXITS = ("sys.exit", "builtins.exit", "builtins.quit", "os._exit")
_OF_A_MISSING_NAME = (ModuleNotFoundError, AttributeError, NameError)


def read_module(program: Program, file: Path, scope: Scope, tree: ast.Module) -> None:
    _Statements(program, file, scope).read_block(tree.body)


class _Statements(Expressions):
    def read_block(self, statements: Sequence[ast.stmt]) -> bool:
        """Reads a block, and returns whether the code after it can be reached, as do the other `bool` methods."""
        return all(self._read_statement(statement) for statement in statements)

    def _read_statement(self, node: ast.stmt) -> bool:
        match node:
            case ast.Expr(value):
                self.read(value)
            case ast.Assign(targets, value):
                self._read_assignment(targets, value)
            case ast.AnnAssign(target, _, value):
                if value:
                    self._read_assignment([target], value)
            case ast.AugAssign(target, _, value):
                self._read_augmented(target, value)
            case ast.Import(aliases):
                self._read_import(aliases)
            case ast.ImportFrom():
                self._read_import_from(node)
            case ast.If():
                return self._read_if(node)
            case ast.Try(body, handlers, orelse, finalbody):
                goes_on = self._read_try(body, handlers, orelse)
                return self.read_block(finalbody) and goes_on
            case ast.With(items, body) | ast.AsyncWith(items, body):
                self._read_with(items, body)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                self._read_function(node)
            case ast.ClassDef(name, bases, keywords, body, decorators):
                self.read(*decorators, *bases, *keywords)
                _Statements(self.program, self.file, self.scope.inner(is_class=True)).read_block(body)
                self.scope.bind(name, None)
            case ast.For(target, items, body, orelse) | ast.AsyncFor(target, items, body, orelse):
                self.read(items)
                self.assign(target)
                self._read_branches(body, orelse)
            case ast.Global(names):
                self.scope.declared_global.update(names)
            case _:
                self._read_parts(node)
        return not isinstance(node, ast.Return | ast.Raise | ast.Continue | ast.Break)

    def _read_parts(self, node: ast.AST) -> None:
        for part in ast.iter_child_nodes(node):
            if isinstance(part, ast.stmt):
                self._read_statement(part)
            elif isinstance(part, ast.match_case | ast.ExceptHandler):
                self._read_parts(part)
            else:
                self.read(part)

    def _read_assignment(self, targets: Sequence[ast.expr], value: ast.expr) -> None:
        meaning = None
        if all(isinstance(target, ast.Name) for target in targets):
            meaning = self.read_without_using(value)
        else:
            self.read(value)
        # A plain constant is a setting that the user may change, so both sides of a test of it are read.
        if not meaning and not isinstance(value, ast.Constant | ast.List | ast.Tuple | ast.UnaryOp):
            meaning = self.value_of(value)
        for target in targets:
            if getattr(self.meaning_of(target), "name", "") == "sys.path" and isinstance(value, ast.BinOp):
                self.add_to_the_path(value.left if isinstance(value.left, ast.List) else value.right)
            self.assign(target, meaning)

    def _read_augmented(self, target: ast.expr, value: ast.expr) -> None:
        self.read(target, value)
        if getattr(self.meaning_of(target), "name", "") == "sys.path":
            self.add_to_the_path(value)
        elif isinstance(target, ast.Name):
            self.assign(target)

    def _read_function(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        self.read(*node.decorator_list)
        within = _Statements(self.program, self.file, self.parameters(node.args))
        self.program.later.append(lambda: within.read_block(node.body))
        meaning: Meaning = None
        match node.body:
            case [ast.Return(ast.expr() as result)] | [ast.Expr(ast.Constant()), ast.Return(ast.expr() as result)]:
                is_a_test = not (within.scope.names or node.decorator_list or isinstance(result, ast.Constant))
                answer = within.value_of(result) if is_a_test else None
                meaning = Known(lambda: answer.value) if isinstance(answer, Known) else answer
        self.scope.bind(node.name, meaning)

    def _read_import(self, aliases: Sequence[ast.alias]) -> None:
        for alias in aliases:
            package, module = self.program.import_module(alias.name, self.file, alias.lineno)
            module = self._imported(alias, module)
            if alias.asname:
                self.scope.bind(alias.asname, module)
            else:
                self.scope.bind(alias.name.partition(".")[0], package if module else None)

    def _read_import_from(self, node: ast.ImportFrom) -> None:
        if node.level:
            module = self.program.import_relative(node.level, node.module, self.file)
        else:
            _, module = self.program.import_module(node.module or "", self.file, node.lineno, node.names[0].name)
        module = self._imported(node, module)
        for alias in node.names:
            if alias.name == "*":
                self._import_all(module)
            else:
                self.scope.bind(alias.asname or alias.name, self._imported(alias, self._taken_from(module, alias.name)))

    def _taken_from(self, module: Meaning, name: str) -> Meaning:
        if isinstance(module, OwnModule):
            return self.program.import_from(module, name)
        return libraries.imported_from(module, name) if isinstance(module, Checked) else member(module, name)

    def _imported(self, node: ast.stmt | ast.alias, meaning: Meaning) -> Meaning:
        if not isinstance(meaning, Problem) or is_placeholder(meaning):
            return meaning
        self.note(node, meaning)
        return None

    def _import_all(self, module: Meaning) -> None:
        if isinstance(module, Checked):
            for name in libraries.starred_names(module):
                found = libraries.imported_from(module, name)
                self.scope.bind(name, found if is_placeholder(found) or not isinstance(found, Problem) else None)
        elif isinstance(module, OwnModule):
            self.scope.names.update({name: each for name, each in module.scope.names.items() if name[0] != "_"})
            self.scope.has_unlisted_names |= module.scope.has_unlisted_names
        else:
            self.scope.has_unlisted_names = True

    def _read_if(self, node: ast.If) -> bool:
        branches = []
        with contextlib.ExitStack() as conditions:
            rest: Sequence[ast.stmt] = [node]
            while len(rest) == 1 and isinstance(choice := rest[0], ast.If):  # Generated code has long rows of `elif`.
                self.read(choice.test)
                condition = self.value_of(choice.test)
                conditions.enter_context(self.under(condition))
                if isinstance(condition, Known):
                    rest = choice.body if condition.value else choice.orelse
                else:
                    branches.append(choice.body)
                    rest = choice.orelse
            return self._read_branches(*branches, rest)

    def _read_branches(self, *branches: Sequence[ast.stmt]) -> bool:
        before, outcomes = self.scope.names, []
        for branch in branches:
            self.scope.names = dict(before)
            if self.read_block(branch):
                outcomes.append(self.scope.names)
        self.scope.names = outcomes[0] if outcomes else self.scope.names
        for names in outcomes[1:]:
            self.scope.merge(names)
        return bool(outcomes)

    def _read_with(self, items: Sequence[ast.withitem], body: Sequence[ast.stmt]) -> None:
        handlers = []
        for item in items:
            self.read(call := item.context_expr)
            if item.optional_vars:
                self.assign(item.optional_vars)
            if isinstance(call, ast.Call) and getattr(self.meaning_of(call.func), "name", "") == "contextlib.suppress":
                handlers.append(ast.ExceptHandler(ast.Tuple(call.args), None, []))
        self._read_try(body, handlers, [])

    def _read_try(
        self, body: Sequence[ast.stmt], handlers: Sequence[ast.ExceptHandler], orelse: Sequence[ast.stmt]
    ) -> bool:
        """Reads a `try` statement, and returns whether the code after it can be reached.

        A handler for a missing name is read only if the body would fail, and then replaces the failing statement.
        Handlers of other errors are always read.
        """
        taken: list[ast.ExceptHandler] = []
        for statement in body:
            mark = self.program.mark()
            goes_on = self._read_statement(statement)
            found = self.program.findings[mark.findings :] if handlers else []
            fallbacks = [self._fallback_for(finding.problem, handlers) for finding in found]
            taken += filter(None, fallbacks)
            if any(fallbacks):
                if not hasattr(statement, "body"):  # It fails for certain, and so do the modules that it imports.
                    self.program.return_to(mark)
                    break
                self.program.findings[mark.findings :] = [
                    finding for finding, fallback in zip(found, fallbacks, strict=True) if not fallback
                ]
            if not goes_on:
                break
        else:
            self.read_block(orelse)
        for handler in handlers:
            self.read(handler.type)
            if handler in taken[:1] or not any(self._catches(handler, error) for error in _OF_A_MISSING_NAME):
                if handler.name:
                    self.scope.bind(handler.name, None)
                self.read_block(handler.body)
        return bool(handlers) or goes_on

    def _fallback_for(self, problem: Problem, handlers: Sequence[ast.ExceptHandler]) -> ast.ExceptHandler | None:
        handler = next((each for each in handlers if self._catches(each, problem.raises)), None)
        return handler if handler and not any(map(self._gives_up, handler.body)) else None

    def _catches(self, handler: ast.ExceptHandler, error: type[Exception]) -> bool:
        kinds = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
        caught = (getattr(builtins, kind.id, None) if isinstance(kind, ast.Name) else None for kind in kinds)
        return handler.type is None or any(kind in error.__mro__ for kind in caught)

    def _gives_up(self, statement: ast.stmt) -> bool:
        match statement:
            case ast.Expr(ast.Call(function)):
                called = self.meaning_of(function)
                return isinstance(called, Checked | Unchecked) and called.name in _EXITS
        return isinstance(statement, ast.Raise)
