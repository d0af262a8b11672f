"""Rewrite the syntax that has no place in a graph of blocks into syntax that has.

    try:                          error, exit, value = attempt(<a function of the body>, ValueError)
        return f(x)        =>     if error is not None: handler
    except ValueError:            elif exit == RETURN: return value
        handler

A generator expression that is not used up on the spot becomes a `map` of a `filter`, and `match` a chain of `if`s.
A comprehension that unpacks gets one more `for`.
"""

from __future__ import annotations

import ast
import copy
import itertools
from typing import Any, cast

from tanjit.frontend import scopes
from tanjit.frontend.source import FunctionNode
from tanjit.ir import intrinsics

_END, _RETURN, _BREAK, _CONTINUE = range(4)
_ITEM = "_generator_item"
_CONSUMERS = ("sum", "min", "max", "tuple", "list", "sorted", "any", "all", "next")
"""A generator expression that is the first argument of one of these is lowered as a loop."""


def desugar(function: FunctionNode) -> FunctionNode:
    if not any(
        isinstance(node, ast.Try | ast.GeneratorExp | ast.Match) or _unpacks(node) for node in ast.walk(function)
    ):
        return function
    rewritten: FunctionNode = ast.fix_missing_locations(_Desugar().visit(copy.deepcopy(function)))
    return rewritten


def _unpacks(node: ast.AST) -> bool:
    if isinstance(node, ast.DictComp):
        return node.value is None
    return isinstance(node, ast.ListComp | ast.SetComp | ast.GeneratorExp) and isinstance(node.elt, ast.Starred)


def _constant(value: Any) -> ast.Constant:
    """The tree is lowered and never compiled, so any object will do."""
    return ast.Constant(value)


def _call(fn: Any, *args: ast.expr) -> ast.Call:
    return ast.Call(_constant(fn), list(args), [])


def _name(name: str, store: bool = False) -> ast.Name:
    return ast.Name(name, ast.Store() if store else ast.Load())


def _outcome(exit: int, value: ast.expr | None = None) -> ast.Return:
    return ast.Return(ast.Tuple([ast.Constant(exit), value or ast.Constant(None)], ast.Load()))


class _Exits(ast.NodeTransformer):
    """Make each way out of a block a return that says which it was."""

    def __init__(self) -> None:
        self.used: set[int] = set()
        self.loops = 0

    def _leave(self, node: ast.stmt, exit: int, value: ast.expr | None = None) -> ast.stmt:
        self.used.add(exit)
        return ast.copy_location(_outcome(exit, value), node)

    def visit(self, node: ast.AST) -> Any:
        match node:
            case ast.FunctionDef() | ast.expr():
                return node
            case ast.Return(value):
                return self._leave(node, _RETURN, value)
            case ast.Break() | ast.Continue() if not self.loops:
                return self._leave(node, _BREAK if isinstance(node, ast.Break) else _CONTINUE)
            case ast.For() | ast.While():
                self.loops += 1
                node.body = [self.visit(inner) for inner in node.body]
                self.loops -= 1
                node.orelse = [self.visit(inner) for inner in node.orelse]
                return node
        return self.generic_visit(node)


class _Desugar(ast.NodeTransformer):
    def __init__(self) -> None:
        self.names = (f"try {k}" for k in itertools.count())
        self.function = "<lambda>"
        self.handling: str | None = None
        self.in_place: list[ast.AST] = []

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, scopes.Comprehension) and _unpacks(node):
            self._flatten(node)
        return super().visit(node)

    def _flatten(self, node: scopes.Comprehension) -> None:
        """`[*row for row in rows]` is `[x for row in rows for x in row]`, and `**` goes through a mapping's items."""
        item = next(self.names)
        target: ast.expr = _name(item, store=True)
        if isinstance(node, ast.DictComp):
            source: ast.expr = ast.Call(ast.Attribute(ast.Dict([None], [node.key]), "items", ast.Load()), [], [])
            target = ast.Tuple([_name(f"{item} key", store=True), target], ast.Store())
            node.key, node.value = _name(f"{item} key"), _name(item)
        else:
            source, node.elt = cast(ast.Starred, node.elt).value, _name(item)
        node.generators.append(ast.comprehension(target, source, [], 0))

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        outer = self.function, self.handling
        self.function, self.handling = node.name, None
        self.generic_visit(node)
        self.function, self.handling = outer
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name, first = node.func.id if isinstance(node.func, ast.Name) else None, next(iter(node.args), None)
        # In place, `min` and `max` take a list of all the items. That is needed only to leave some out.
        is_mapped = name in ("min", "max") and isinstance(first, ast.GeneratorExp) and not first.generators[0].ifs
        self.in_place += node.args[:1] if name in _CONSUMERS and not is_mapped else []
        return self.generic_visit(node)

    def visit_For(self, node: ast.For) -> ast.AST:
        self.in_place.append(node.iter)
        return self.generic_visit(node)

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> ast.AST:
        self.generic_visit(node)
        first, *more = node.generators
        binds = any(isinstance(inner, ast.NamedExpr) for inner in ast.walk(node))
        if node in self.in_place or more or binds or first.is_async:
            return node

        def of_item(result: ast.expr) -> ast.expr:
            body = [ast.Assign([copy.deepcopy(first.target)], _name(_ITEM)), ast.Return(result)]
            return scopes.Inline.of(self.function, body, _ITEM)

        items = first.iter
        for test in first.ifs:
            items = _call(filter, of_item(test), items)
        return ast.copy_location(_call(map, of_item(node.elt), items), node)

    def visit_Match(self, node: ast.Match) -> Any:
        self.generic_visit(node)
        subject, chain = next(self.names), list[ast.stmt]()
        for case in reversed(node.cases):
            test = _matches(case.pattern, subject)
            if test is None:
                return node
            guarded = ast.BoolOp(ast.And(), [test, case.guard]) if case.guard else test
            chain = [ast.copy_location(ast.If(guarded, case.body, chain), case.pattern)]
        return [ast.copy_location(ast.Assign([_name(subject, store=True)], node.subject), node), *chain]

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        node.exc = node.exc or (_name(self.handling) if self.handling else None)
        return self.generic_visit(node)

    def _all(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        holder = ast.Module(statements, [])
        self.generic_visit(holder)
        return holder.body

    def visit_Try(self, node: ast.Try) -> list[ast.stmt]:
        body = self._handled(node) if node.handlers else self._all(node.body)
        if node.finalbody:
            error = next(self.names)
            start, onward = self._attempt(body, _constant(BaseException), error, [])
            body = [*start, *self._all(node.finalbody), _if_set(error, [ast.Raise(_name(error))], onward)]
        return [statement if hasattr(statement, "lineno") else ast.copy_location(statement, node) for statement in body]

    def _handled(self, node: ast.Try) -> list[ast.stmt]:
        error, body = next(self.names), self._all(node.body)
        classes = [handler.type or _constant(BaseException) for handler in node.handlers]
        start, onward = self._attempt(
            body, ast.Tuple(copy.deepcopy(classes), ast.Load()), error, self._all(node.orelse)
        )
        outer, self.handling = self.handling, error
        chain: list[ast.stmt] = []
        for handler, kind in zip(node.handlers[::-1], classes[::-1]):
            named: list[ast.stmt] = (
                [ast.Assign([_name(handler.name, store=True)], _name(error))] if handler.name else []
            )
            unnamed = (
                [ast.Assign([_name(handler.name, store=True)], _constant(intrinsics.UNDEFINED))] if handler.name else []
            )
            steps = [*named, *self._all(handler.body), *unnamed]
            chain = [ast.If(_call(isinstance, _name(error), kind), steps, chain)] if chain else steps
        self.handling = outer
        return [*start, _if_set(error, chain, onward)]

    def _attempt(
        self, body: list[ast.stmt], classes: ast.expr, error: str, at_end: list[ast.stmt]
    ) -> tuple[list[ast.stmt], list[ast.stmt]]:
        """The statements that run `body`, and those that go on from it if it raised nothing."""
        exits, exit, value = _Exits(), f"{error} exit", f"{error} value"
        function = scopes.Inline.of(self.function, [*map(exits.visit, body), _outcome(_END)])
        assigned = scopes.locals_of(function)
        function.statements.insert(0, ast.Nonlocal(assigned))
        declarations = [ast.AnnAssign(_name(name, store=True), ast.Constant(None), None, 1) for name in assigned]
        targets = ast.Tuple([_name(name, store=True) for name in (error, exit, value)], ast.Store())
        ways: dict[int, ast.stmt] = {_RETURN: ast.Return(_name(value)), _BREAK: ast.Break(), _CONTINUE: ast.Continue()}
        for way in sorted(exits.used):
            at_end = [ast.If(ast.Compare(_name(exit), [ast.Eq()], [ast.Constant(way)]), [ways[way]], at_end)]
        return [*declarations, ast.Assign([targets], _call(intrinsics.attempt, function, classes))], at_end


def _matches(pattern: ast.pattern, subject: str) -> ast.expr | None:
    """The test for a pattern of constants, bare classes and names. Others are left to be refused."""
    match pattern:
        case ast.MatchValue(value):
            return ast.Compare(_name(subject), [ast.Eq()], [value])
        case ast.MatchSingleton(constant):
            return ast.Compare(_name(subject), [ast.Is()], [ast.Constant(constant)])
        case ast.MatchClass(kind, [], [], []):
            return _call(isinstance, _name(subject), kind)
        case ast.MatchOr(patterns) if all(tests := [_matches(inner, subject) for inner in patterns]):
            return ast.BoolOp(ast.Or(), [test for test in tests if test])
        case ast.MatchAs(None, None):
            return ast.Constant(True)
        case ast.MatchAs(None, str() as name):
            binding = ast.NamedExpr(_name(name, store=True), _name(subject))
            return ast.Subscript(ast.Tuple([binding, ast.Constant(True)], ast.Load()), ast.Constant(1), ast.Load())
    return None


def _if_set(name: str, then: list[ast.stmt], otherwise: list[ast.stmt]) -> ast.If:
    return ast.If(ast.Compare(_name(name), [ast.IsNot()], [ast.Constant(None)]), then, otherwise)
