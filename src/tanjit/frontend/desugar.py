"""Rewrite the syntax that has no place in a graph of blocks into syntax that has.

    try:                          error, exit, value = attempt(<a function of the body>, ValueError)
        return f(x)        =>     if error is not None: handler
    except ValueError:            elif exit == RETURN: return value
        handler

A `with` is a `try` round its body. A generator expression that is not used up on the spot becomes a `map` of a
`filter`, or else a generator function. A comprehension that unpacks gets one more `for`.
"""

from __future__ import annotations

import ast
import copy
import itertools
from collections import Counter
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from tanjit.frontend import local_classes, scopes
from tanjit.frontend.source import FunctionNode
from tanjit.ir import intrinsics, suspension

_END, _RETURN, _BREAK, _CONTINUE = range(4)
_ITEM = "_generator_item"
_TEMPORARY = "try "
_CONSUMERS = ("sum", "min", "max", "tuple", "list", "sorted", "any", "all", "next")
"""A generator expression that is the first argument of one of these is lowered as a loop."""


def desugar(function: FunctionNode, outside: Callable[[str], Any]) -> FunctionNode:
    """`outside` gives what a name that the function does not bind is now: None if it is no global."""
    if not any(
        isinstance(node, ast.Try | ast.GeneratorExp | ast.With | ast.ClassDef) or _unpacks(node)
        for node in ast.walk(function)
    ):
        return function
    own = copy.deepcopy(function)
    if outside("__class__") is intrinsics.UNDEFINED:
        _spell_out_super(own)
    rewritten: FunctionNode = ast.fix_missing_locations(_Desugar(function, outside).visit(own))
    return rewritten


def _spell_out_super(method: FunctionNode) -> None:
    """The body of a `try` becomes a function that has no first parameter."""
    if not (receiver := scopes.receiver_of(method)):
        return
    for node in scopes.walk_scope(scopes.body_of(method)):
        match node:
            case ast.Call(ast.Name("super"), [], []):
                node.args = [ast.copy_location(_name(name), node) for name in ("__class__", receiver)]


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
            case ast.FunctionDef() | ast.ClassDef() | ast.expr():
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
    def __init__(self, function: FunctionNode, outside: Callable[[str], Any]) -> None:
        inner = (node for node in ast.walk(function) if isinstance(node, FunctionNode))
        self.outside, self.bound = outside, {name for node in inner for name in scopes.locals_of(node)}
        self.names = (f"{_TEMPORARY}{k}" for k in itertools.count())
        self.function = "<lambda>"
        self.handling: ast.expr | None = None
        """What a bare `raise` raises."""
        self.globals: set[str] = set()
        self.mentions = Counter[str]()
        self.loops = 0
        self.in_place: list[ast.AST] = []

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, scopes.Comprehension) and _unpacks(node):
            self._flatten(node)
        self.loops += (is_loop := isinstance(node, ast.For | ast.While))
        result = super().visit(node)
        self.loops -= is_loop
        return result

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
        outer = self.function, self.handling, self.globals, self.mentions, self.loops
        self.mentions, self.loops = scopes.mentions([node]), 0
        self.function, self.handling, self.globals = node.name, None, scopes.declared(node, ast.Global)
        declarations: list[ast.stmt] = [
            ast.Global(sorted(self.globals)),
            ast.Nonlocal(sorted(scopes.declared(node, ast.Nonlocal))),
        ]
        self.generic_visit(node)
        node.body[:0] = declarations  # they may have stood in what is now a function of its own
        self.function, self.handling, self.globals, self.mentions, self.loops = outer
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> Any:
        self.generic_visit(node)
        if not local_classes.is_plain(node):
            return node
        return _located(local_classes.flattened(node, next(self.names), self.function), node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name, first = node.func.id if isinstance(node.func, ast.Name) else None, next(iter(node.args), None)
        name = None if name is None or name in self.bound or self.outside(name) is not None else name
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
        binds = [inner.target.id for inner in scopes.walk_scope([node]) if isinstance(inner, ast.NamedExpr)]
        if node in self.in_place or any(generator.is_async for generator in node.generators):
            return node
        # The functions of a `map` have new variables for each item, but closures over the targets must share them.
        is_captured = not scopes.captured_in([node]).isdisjoint(target.id for target in scopes.targets_of(node))
        unpacks_twice = first.ifs and not isinstance(first.target, ast.Name)
        if more or binds or is_captured or unpacks_twice:
            return ast.copy_location(self._as_generator(node, binds), node)

        def of_item(result: ast.expr) -> ast.expr:
            body = [ast.Assign([copy.deepcopy(first.target)], _name(_ITEM)), ast.Return(result)]
            return scopes.Inline.of(self.function, body, _ITEM)

        items = first.iter
        for test in first.ifs:
            items = _call(filter, of_item(test), items)
        return ast.copy_location(_call(map, of_item(node.elt), items), node)

    def _as_generator(self, node: ast.GeneratorExp, binds: list[str]) -> ast.expr:
        first, statement = node.generators[0], cast(ast.stmt, ast.Expr(ast.Yield(node.elt)))
        for generator in reversed(node.generators):
            for test in reversed(generator.ifs):
                statement = ast.If(test, [statement], [])
            statement = ast.For(
                generator.target, _name(_ITEM) if generator is first else generator.iter, [statement], []
            )
        function = scopes.Inline.of(self.function, [ast.Nonlocal(binds), statement], _ITEM)
        made = ast.Call(function, [_call(iter, first.iter)], [])
        # What `:=` binds is a variable of the function around it, which an assignment that never runs makes it.
        declared = ast.Tuple([ast.NamedExpr(_name(name, store=True), ast.Constant(None)) for name in binds], ast.Load())
        return ast.IfExp(ast.Constant(True), made, declared) if binds else made

    def _is_errstate(self, node: ast.expr) -> bool:
        match node:
            case ast.Call(ast.Attribute(ast.Name(name), "errstate")):
                return name not in self.bound and self.outside(name) is np
            case ast.Call(ast.Name(name)):
                return name not in self.bound and self.outside(name) is np.errstate
        return False

    def visit_With(self, node: ast.With) -> list[ast.stmt]:
        item, *more = node.items
        inner: list[ast.stmt] = [ast.copy_location(ast.With(more, node.body), node)] if more else node.body
        manager = self.visit(item.context_expr)
        if self._is_errstate(manager) and not item.optional_vars and "raise" not in ast.dump(manager):
            # Floating-point warnings are never issued, so the settings only need looking at.
            return _located([ast.Expr(manager), *self._all(inner)], node)
        error = next(self.names)
        enter, exit, classes, value = (f"{error} {part}" for part in ("enter", "leave", "classes", "entered"))
        target = item.optional_vars if isinstance(item.optional_vars, ast.Name) else _name(value, store=True)
        if item.optional_vars and item.optional_vars is not target:  # assigning to it may raise
            inner = [ast.copy_location(ast.Assign([item.optional_vars], _name(value)), node), *inner]
        private = self._private(inner)
        start, onward = self._attempt(self._all(inner), private, _name(classes), error, [])
        return _located(
            [
                _assign([enter, exit, classes], _call(suspension.context, manager)),
                ast.Assign([target], ast.Call(_name(enter), [], [])),
                *start,
                _if_set(
                    error,
                    [ast.Expr(_call(suspension.leave, _name(exit), _name(error)))],
                    [ast.Expr(_call(suspension.leave, _name(exit), ast.Constant(None))), *onward],
                ),
            ],
            node,
        )

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        node.exc = node.exc or copy.deepcopy(self.handling)
        return self.generic_visit(node)

    def _all(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        holder = ast.Module(statements, [])
        self.generic_visit(holder)
        return holder.body

    def visit_Try(self, node: ast.Try) -> list[ast.stmt]:
        private = self._private(node.body)
        body = self._handled(node, private) if node.handlers else self._all(node.body)
        if node.finalbody:
            error = next(self.names)
            start, onward = self._attempt(body, private, _constant(BaseException), error, [])
            outer = self.handling
            self.handling = outer and ast.IfExp(_is_set(error), _name(error), outer)
            body = [*start, *self._all(node.finalbody), _if_set(error, [ast.Raise(_name(error))], onward)]
            self.handling = outer
        return _located(body, node)

    def _handled(self, node: ast.Try, private: set[str]) -> list[ast.stmt]:
        error, body = next(self.names), self._all(node.body)
        classes = [handler.type or _constant(BaseException) for handler in node.handlers]
        start, onward = self._attempt(
            body, private, ast.Tuple(copy.deepcopy(classes), ast.Load()), error, self._all(node.orelse)
        )
        outer, self.handling = self.handling, _name(error)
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

    def _private(self, body: list[ast.stmt]) -> set[str]:
        """The variables that only `body` knows of. They need no cell, which would keep them alive and of one type."""
        names = {name for name, count in scopes.mentions(body).items() if count == self.mentions[name]}
        return names & scopes.assigned_first(body) - scopes.captured_in(body) if self.loops else names

    def _attempt(
        self, body: list[ast.stmt], private: set[str], classes: ast.expr, error: str, at_end: list[ast.stmt]
    ) -> tuple[list[ast.stmt], list[ast.stmt]]:
        """The statements that run `body`, and those that go on from it if it raised nothing."""
        exits, exit, value = _Exits(), f"{error} exit", f"{error} value"
        function = scopes.Block.of(self.function, [*map(exits.visit, body), _outcome(_END)])
        shared = (name for name in scopes.locals_of(function) if not name.startswith(_TEMPORARY))
        assigned = [name for name in shared if name not in self.globals and name not in private]
        function.statements[:0] = [ast.Nonlocal(assigned), ast.Global(sorted(self.globals))]
        declarations = [ast.AnnAssign(_name(name, store=True), ast.Constant(None), None, 1) for name in assigned]
        ways: dict[int, ast.stmt] = {_RETURN: ast.Return(_name(value)), _BREAK: ast.Break(), _CONTINUE: ast.Continue()}
        for way in sorted(exits.used):
            at_end = [ast.If(ast.Compare(_name(exit), [ast.Eq()], [ast.Constant(way)]), [ways[way]], at_end)]
        if not scopes.yields(function.statements):
            return [*declarations, _assign([error, exit, value], _call(intrinsics.attempt, function, classes))], at_end
        frame, answer = f"{error} frame", f"{error} answer"
        has_ended = ast.Compare(_name(exit), [ast.NotEq()], [ast.Constant(suspension.YIELDED)])
        step: list[ast.stmt] = [
            _assign([error, exit, value], _call(suspension.resume, _name(frame), _name(answer), classes)),
            _if_set(error, [ast.Break()], [ast.If(has_ended, [ast.Break()], [])]),
            ast.Assign([_name(answer, store=True)], scopes.Relay(_call(suspension.yielded, _name(frame)))),
        ]
        first = ast.Tuple([ast.Call(function, [], []), _constant(suspension.NO_ANSWER)], ast.Load())
        return [*declarations, _assign([frame, answer], first), ast.While(ast.Constant(True), step, [])], at_end


def _assign(names: list[str], value: ast.expr) -> ast.Assign:
    return ast.Assign([ast.Tuple([_name(name, store=True) for name in names], ast.Store())], value)


def _located(statements: list[ast.stmt], node: ast.stmt) -> list[ast.stmt]:
    return [x if hasattr(x, "lineno") else ast.copy_location(x, node) for x in statements]


def _is_set(name: str) -> ast.Compare:
    return ast.Compare(_name(name), [ast.IsNot()], [ast.Constant(None)])


def _if_set(name: str, then: list[ast.stmt], otherwise: list[ast.stmt]) -> ast.If:
    return ast.If(_is_set(name), then, otherwise)
