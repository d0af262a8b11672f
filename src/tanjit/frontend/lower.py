"""Lower a Python function to IR that does what the function does.

Syntax that the IR cannot express becomes a call of `unsupported`, so it is an error only where it is reached.
"""

from __future__ import annotations

import ast
import functools
import operator
import sys
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from inspect import Parameter
from types import CodeType, FunctionType
from typing import Any

from tanjit.frontend import scopes
from tanjit.frontend.desugar import desugar
from tanjit.frontend.expressions import BINARY, LocalVariable, SourceModule
from tanjit.frontend.grammar import unknown_syntax
from tanjit.frontend.imports import imported
from tanjit.frontend.patterns import Patterns
from tanjit.frontend.source import FunctionNode, find_source
from tanjit.frontend.ssa import Draft, Label
from tanjit.ir import intrinsics, suspension
from tanjit.ir.function import closure
from tanjit.ir.nodes import Definition, Expr, Global
from tanjit.lazy_imports import peek

_REFUSED = {ast.TryStar: "`except*`", ast.ClassDef: "a class whose body does more than bind names"}


@dataclass(frozen=True)
class Lowered:
    definition: Definition
    assumed: dict[str, Any]
    """The IR is the function's for as long as these global names keep these values."""
    lines: dict[int, str]
    """The source that it was made from, by line number."""


_cache: weakref.WeakKeyDictionary[FunctionType, tuple[CodeType, Lowered]] = weakref.WeakKeyDictionary()
_MOST_CACHED = 1024
"""IR holds its function's globals, so a namespace that `exec` made for a function would otherwise never be freed."""


def lower(function: FunctionType) -> Lowered:
    """The function's IR. It is shared between callers, who must not edit it."""
    if function in _cache:
        code, lowered = _cache[function]
        current = {name: _lookup(name, function) for name in lowered.assumed}
        if code is function.__code__ and all(current[name] is value for name, value in lowered.assumed.items()):
            return lowered
    source, code = find_source(function), function.__code__
    module = SourceModule(code.co_filename, function.__globals__, source.owner, source.rebound, source.lines)

    def outside(name: str) -> Any:
        return intrinsics.UNDEFINED if name in code.co_freevars else peek(function.__globals__, name, None)

    lines = dict(enumerate(source.lines[code.co_firstlineno - 1 : source.node.end_lineno], code.co_firstlineno))
    definition = _Function(module, desugar(source.node, outside), code.co_freevars).definition()
    lowered = Lowered(definition, module.assumed, lines)
    if len(_cache) >= _MOST_CACHED:
        del _cache[next(iter(_cache))]
    _cache[function] = code, lowered
    return lowered


def _lookup(name: str, function: FunctionType) -> Any:
    try:
        return Global(name, function.__globals__).resolve()
    except NameError:
        return None


class _Function(Patterns):
    def __init__(self, module: SourceModule, node: FunctionNode, captures: tuple[str, ...]) -> None:
        super().__init__(module, node, Draft(1 + len(scopes.parameters_of(node))))
        self.node, self.captures = node, captures
        self.loops: list[tuple[Label, Label]] = []

    def definition(self) -> Definition:
        body, names = scopes.body_of(self.node), scopes.locals_of(self.node)
        itself, *arguments = self.draft.parameters
        for name in self.captures:
            self.variables[name] = LocalVariable(name, in_cell=True)
            self.draft.assign(name, self.call(intrinsics.captured, itself, name))
        given, captured = dict(zip(scopes.parameters_of(self.node), arguments)), scopes.captured_in(body)
        for name in names:
            self.declare(name, name, name in captured, given.get(name, intrinsics.UNDEFINED))
        for node in scopes.walk_scope(body):
            if what := unknown_syntax(node):
                self.line = self.line_of(node) if isinstance(node, ast.stmt | ast.expr) else self.line
                self.refuse(what)
        if scopes.yields(body):
            if isinstance(self.node, scopes.Block):
                self.call(suspension.suspend, None)
            else:
                self.call(suspension.generator)
        self.block(body)
        self.draft.leave(None, self.line)
        return Definition(self.name, self.draft.finish(names), _parameters(self.node.args), self.captures)

    def block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self.line = self.line_of(statement)
            self.statement(statement)

    def statement(self, node: ast.stmt) -> None:
        draft = self.draft
        match node:
            case ast.Pass() | ast.Global() | ast.Nonlocal() | ast.AnnAssign(value=None):
                pass
            case ast.Expr(value):
                self._held(value)
            case ast.Assign(targets, value):
                self._assign_all(targets, value)
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                self._assign_all([target], value)
            case ast.AugAssign():
                self._update(node)
            case ast.Return(result):
                draft.leave(self.value(result) if result else None, self.line)
            case ast.If(test, body, orelse):
                otherwise, done = Label(), Label()
                self.require(test, otherwise if orelse else done)
                self.block(body)
                draft.jump(done, self.line)
                draft.place(otherwise, self.line)
                self.block(orelse)
                draft.place(done, self.line if orelse else self.line_of(node))
            case ast.While() | ast.For():
                self._loop_statement(node)
            case ast.Continue() | ast.Break():
                draft.jump(self.loops[-1][isinstance(node, ast.Break)], self.line)
            case ast.FunctionDef(name=name, decorator_list=decorator_list):
                decorators = [self.value(decorator) for decorator in decorator_list]
                function = self.define(node)
                for decorator in reversed(decorators):
                    function = self.call(decorator, function)
                self._bind(name, function)
            case ast.Raise(ast.expr() as error, cause):
                raised = self.value(error)
                if cause:
                    self._held(cause)
                self._throw(raised)
            case ast.Assert() if sys.flags.optimize:
                pass
            case ast.Assert(test, message):
                holds = Label()
                self.require(test, holds, truth=False)
                self._throw(self.call(AssertionError, self.value(message)) if message else AssertionError)
                draft.place(holds, self.line)
            case ast.Delete(targets):
                for deleted in targets:
                    self._delete(deleted)
            case ast.Import() | ast.ImportFrom():
                for name, found in imported(node, self.module.namespace):
                    self._bind(name, self.call(intrinsics.bound, found, name))
            case ast.Match():
                self._match(node)
            case _:
                self.refuse(_REFUSED.get(type(node)) or f"`{ast.unparse(node).splitlines()[0]}`")

    def _match(self, node: ast.Match) -> None:
        subject, done, line = self._held(node.subject), Label(), self.line
        for case in node.cases:
            otherwise, self.line = Label(), self.line_of(case.pattern)
            for name, value in self.match(case.pattern, subject, otherwise).items():
                self._bind(name, value)
            if case.guard:
                self.require(case.guard, otherwise)
            self.block(case.body)
            self.draft.jump(done, self.line)
            self.draft.place(otherwise, line)
        self.draft.place(done, line)

    def _delete(self, target: ast.expr) -> None:
        match target:
            case ast.Subscript(container, index):
                self.call(operator.delitem, self.value(container), self.value(index))
            case ast.Attribute(owner, attribute):
                self.call(delattr, self.value(owner), self.mangle(attribute))
            case ast.Tuple(parts) | ast.List(parts):
                for part in parts:
                    self._delete(part)
            case _:
                self.value(target)
                self.assign(target, intrinsics.UNDEFINED)

    def _throw(self, error: Any) -> None:
        self.draft.leave(self.call(intrinsics.throw, error), self.line)

    def _loop_statement(self, node: ast.While | ast.For) -> None:
        done, line = Label(), self.line
        exhausted = Label() if node.orelse else done

        def body(again: Label) -> None:
            self.loops.append((again, done))
            self.block(node.body)
            self.loops.pop()

        if isinstance(node, ast.For) and isinstance(generator := node.iter, ast.GeneratorExp):
            outer = self.variables

            def each(again: Label) -> None:
                item, inner = self.value(generator.elt), self.variables
                self.variables = outer
                self.assign(node.target, item)
                body(again)
                self.variables = inner

            self.generate(generator, self.value(generator.generators[0].iter), each)
            self.draft.jump(exhausted, line)
        elif isinstance(node, ast.For):
            self.loop(functools.partial(self.assign, node.target), self.value(node.iter), body, exhausted)
        else:
            header = Label()
            self.draft.place(header, line)
            self.require(node.test, exhausted)
            body(header)
            self.draft.jump(header, line)
        if node.orelse:
            self.draft.place(exhausted, line)
            self.block(node.orelse)
        self.draft.place(done, line)

    def loop(self, take: Callable[[Any], None], values: Any, body: Callable[[Label], None], exhausted: Label) -> None:
        header, line, cursor = Label(), self.line, self.call(intrinsics.iterate, values)
        self.draft.place(header, line)
        self.split(self.call(intrinsics.advance, cursor), True, exhausted)
        take(self.call(intrinsics.current, cursor))
        body(header)
        self.draft.jump(header, line)

    def _assign_all(self, targets: list[ast.expr], source: ast.expr) -> None:
        match targets, source:
            case [ast.Tuple(left)], ast.Tuple(right) if len(left) == len(right) and not any(
                isinstance(item, ast.Starred) for item in left + right
            ):
                for target, value in zip(left, [self._held(item) for item in right]):
                    self.assign(target, value)
            case _:
                value = self._held(source)
                for target in targets:
                    self.assign(target, value)

    def _held(self, source: ast.expr) -> Any:
        """The value of `source`, evaluated now even if it is only a global name."""
        value = self.value(source)
        return self.call(intrinsics.bound, value, value.name) if isinstance(value, Global) else value

    def assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                self._bind(name, value)
            case ast.Subscript(container, index):
                self.call(operator.setitem, self.value(container), self.value(index), value)
            case ast.Attribute(owner, attribute):
                self.call(setattr, self.value(owner), self.mangle(attribute), value)
            case ast.Starred(inner):
                self.assign(inner, value)
            case ast.Tuple(parts) | ast.List(parts):
                stars = [k for k, part in enumerate(parts) if isinstance(part, ast.Starred)]
                items = self.call(intrinsics.unpack, value, len(parts), *stars)
                for k, part in enumerate(parts):
                    self.assign(part, self.call(operator.getitem, items, k))

    def _bind(self, name: str, value: Any) -> None:
        variable = self.variables.get(name)
        if variable is None:
            self.call(intrinsics.store_global, self.module.namespace, self.mangle(name), value)
        elif variable.in_cell:
            self.call(intrinsics.store, self.draft.read(variable.key, self.line), value)
        else:
            self.draft.assign(variable.key, value)

    def _update(self, node: ast.AugAssign) -> None:
        op = getattr(operator, f"i{BINARY[type(node.op)]}")
        match node.target:
            case ast.Name():
                self.assign(node.target, self.call(op, self.value(node.target), self.value(node.value)))
                return
            case ast.Subscript(container, index):
                place, get, put = (self.value(container), self.value(index)), operator.getitem, operator.setitem
            case ast.Attribute(owner, attribute):
                place, get, put = (self.value(owner), self.mangle(attribute)), getattr, setattr  # type: ignore[assignment]
        self.call(put, *place, self.call(op, self.call(get, *place), self.value(node.value)))

    def define(self, node: FunctionNode) -> Any:
        a = node.args
        positional = [*a.posonlyargs, *a.args]
        pairs = [*zip(positional[len(positional) - len(a.defaults) :], a.defaults), *zip(a.kwonlyargs, a.kw_defaults)]
        defaults = tuple((parameter.arg, self.value(default)) for parameter, default in pairs if default)
        captures = tuple(sorted(n for n in scopes.free_in(node) if n in self.variables and self.variables[n].in_cell))
        cells = [self.draft.read(self.variables[name].key, self.line) for name in captures]
        definition = _Function(self.module, node, captures).definition()
        return self.draft.emit(Expr(closure, (definition, *cells), defaults), self.line)


def _parameters(a: ast.arguments) -> tuple[Parameter, ...]:
    groups = [
        (a.posonlyargs, Parameter.POSITIONAL_ONLY),
        (a.args, Parameter.POSITIONAL_OR_KEYWORD),
        ([a.vararg] if a.vararg else [], Parameter.VAR_POSITIONAL),
        (a.kwonlyargs, Parameter.KEYWORD_ONLY),
        ([a.kwarg] if a.kwarg else [], Parameter.VAR_KEYWORD),
    ]
    return tuple(Parameter(argument.arg, kind) for arguments, kind in groups for argument in arguments)
