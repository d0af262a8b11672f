"""Lower expressions to calls of the Python objects that they stand for, in Python's order of evaluation."""

from __future__ import annotations

import ast
import builtins
import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from tanjit.errors import Line
from tanjit.frontend import scopes
from tanjit.frontend.source import FunctionNode
from tanjit.frontend.ssa import Draft, Label
from tanjit.ir import intrinsics, suspension
from tanjit.ir.nodes import Expr, Global, Var
from tanjit.lazy_imports import peek, resolved
from tanjit.naming import module_name, short_name

BINARY = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Mod: "mod",
    ast.Pow: "pow", ast.MatMult: "matmul", ast.LShift: "lshift", ast.RShift: "rshift",
    ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor",
}  # fmt: skip
_UNARY = {ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: operator.invert, ast.Not: operator.not_}
_COMPARE = {
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt,
    ast.GtE: operator.ge, ast.Is: operator.is_, ast.IsNot: operator.is_not, ast.In: intrinsics.is_in,
}  # fmt: skip
_LIBRARIES = ("builtins", "math", "cmath", "numpy", "operator", "_operator")
_EAGER = (min, max, tuple, list, sorted)
"""Functions that use up a generator at once, so that a list does as well."""
_READ_THE_FRAME = (locals, globals, vars, dir, super)


@dataclass
class SourceModule:
    """What the functions of one piece of source share."""

    file: str
    namespace: dict[str, Any]
    owner: str | None
    rebound: frozenset[str]
    lines: Sequence[str]
    assumed: dict[str, Any] = field(default_factory=dict)
    """Global names that were resolved now, since they are bound to a library or to one of its functions."""


@dataclass(frozen=True)
class LocalVariable:
    key: str
    in_cell: bool


class Expressions:
    """The expression half of lowering a function."""

    def __init__(self, module: SourceModule, node: FunctionNode, draft: Draft) -> None:
        self.module, self.draft = module, draft
        self.name = getattr(node, "title", getattr(node, "name", "<lambda>"))
        self.receiver = scopes.receiver_of(node)
        self.line = self.line_of(node)
        self.variables: dict[str, LocalVariable] = {}
        self.temporaries = 0

    def assign(self, target: ast.expr, value: Any) -> None:
        raise NotImplementedError

    def define(self, node: FunctionNode) -> Any:
        raise NotImplementedError

    def loop(self, take: Callable[[Any], None], values: Any, body: Callable[[Label], None], exhausted: Label) -> None:
        raise NotImplementedError

    def line_of(self, node: ast.stmt | ast.expr | ast.pattern) -> Line:
        return Line(node.lineno, self.module.file, self.name, "".join(self.module.lines[node.lineno - 1 : node.lineno]))

    def call(self, fn: Any, *args: Any) -> Var:
        return self.draft.emit(Expr(fn, args), self.line)

    def refuse(self, what: str, remedy: str = "Move it out of the compiled function.") -> Var:
        return self.call(intrinsics.unsupported, f"{what} can't be compiled", remedy)

    def temporary(self, name: str = "") -> str:
        self.temporaries += 1
        return f"{name}.{self.temporaries}"

    def mangle(self, name: str) -> str:
        return scopes.mangled(self.module.owner, name)

    def value(self, node: ast.expr) -> Any:
        outer, self.line = self.line, self.line_of(node)
        result = self._value(node)
        self.line = outer
        return result

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(constant):
                return constant
            case ast.Name(name):
                return self.read(name)
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
                return -number
            case ast.UnaryOp(op, operand):
                return self.call(_UNARY[type(op)], self.value(operand))
            case ast.BinOp(left, op, right):
                return self.call(getattr(operator, f"__{BINARY[type(op)]}__"), self.value(left), self.value(right))
            case ast.BoolOp() | ast.IfExp() | ast.Compare(ops=[_, _, *_]):
                return self._choice(node)
            case ast.Compare(left, [ast.In() | ast.NotIn() as comparison], [ast.Set(items)]):
                return self._compare(comparison, self.value(left), self._tuple(items))
            case ast.Compare(left, [comparison], [right]):
                return self._compare(comparison, self.value(left), self.value(right))
            case ast.Attribute(owner, attribute):
                return self._attribute(self.value(owner), self.mangle(attribute))
            case ast.Subscript(container, index):
                return self.call(operator.getitem, self.value(container), self.value(index))
            case ast.Slice(lower, upper, step):
                bounds = [lower, upper, step] if step else [lower, upper]
                return self.call(slice, *(self.value(bound) if bound else None for bound in bounds))
            case ast.Tuple(items):
                return self._tuple(items)
            case ast.List(items) if any(isinstance(item, ast.Starred) for item in items):
                return self.call(list, self._tuple(items))
            case ast.List(items):
                return self.call(intrinsics.make_list, *map(self.value, items))
            case ast.Dict(keys, values) if all(keys):
                return self.call(
                    intrinsics.make_dict, *(self.value(x) for pair in zip(keys, values) for x in pair if x)
                )
            case ast.Dict(keys, values):
                merged = self.call(intrinsics.make_dict)
                for key, item in zip(keys, values):
                    more = (
                        self.call(intrinsics.make_dict, self.value(key), self.value(item)) if key else self.value(item)
                    )
                    self.call(self.call(getattr, merged, "update"), more)
                return merged
            case ast.Call():
                return self._call(node)
            case ast.Lambda():
                return self.define(node)
            case ast.ListComp() | ast.DictComp():
                return self._comprehension(node)
            case ast.NamedExpr(target, source):
                self.assign(target, result := self.value(source))
                return result
            case ast.JoinedStr(parts):
                return self.call(intrinsics.join_text, *map(self.value, parts))
            case ast.FormattedValue(shown, conversion, spec):
                letter = chr(conversion) if conversion > 0 else ""
                return self.call(intrinsics.formatted, self.value(shown), letter, self.value(spec) if spec else "")
            case ast.GeneratorExp():
                return self.refuse("this generator expression", "Write it as a list comprehension, or as a loop.")
            case ast.Yield(given):
                answer = self.call(suspension.suspend, self.value(given) if given else None)
                return answer if isinstance(node, scopes.Relay) else self.call(suspension.received, answer)
            case ast.YieldFrom(source):
                return self._delegate(self.value(source))
            case ast.Set(items) if any(isinstance(item, ast.Starred) for item in items):
                members = self.call(set)
                for item in items:
                    method, given = ("update", item.value) if isinstance(item, ast.Starred) else ("add", item)
                    self.call(self.call(getattr, members, method), self.value(given))
                return members
            case ast.Set(items) if len(items) > 2 and not any(isinstance(x, ast.Name) for x in ast.walk(node)):
                return self.call(set, self.call(frozenset, self._tuple(items)))  # as Python does, which sets the order
            case ast.Set(items):
                return self.call(set, self._tuple(items))
            case ast.SetComp():
                return self.call(set, self._comprehension(node))
        return self.refuse(f"the expression `{ast.unparse(node)}`")

    def _delegate(self, values: Any) -> Var:
        delegate, done = self.call(suspension.delegate, values), Label()

        def relay(item: Any) -> None:
            self.call(suspension.forward, delegate, self.call(suspension.suspend, item))

        self.loop(relay, delegate, lambda _: None, done)
        self.draft.place(done, self.line)
        return self.call(suspension.returned, delegate)

    def read(self, name: str) -> Any:
        if name not in self.variables:
            name = self.mangle(name)
        if variable := self.variables.get(name):
            held = self.draft.read(variable.key, self.line, name)
            return self.call(intrinsics.load, held, name) if variable.in_cell else held
        if name in self.module.rebound:  # a call later in the expression may assign to it
            return self.call(intrinsics.bound, Global(name, self.module.namespace), name)
        value = peek(self.module.namespace, name, vars(builtins).get(name))
        if _in_library(value):
            self.module.assumed[name] = value
            return value
        return Global(name, self.module.namespace)

    def _attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, ModuleType) and name in vars(owner):
            return resolved(vars(owner), name)
        return self.call(getattr, owner, name)

    def _compare(self, op: ast.cmpop, left: Any, right: Any) -> Var:
        if isinstance(op, ast.NotIn):
            return self.call(operator.not_, self.call(intrinsics.is_in, left, right))
        return self.call(_COMPARE[type(op)], left, right)

    def _choice(self, node: ast.BoolOp | ast.IfExp | ast.Compare) -> Any:
        """An expression that evaluates only some of its parts."""
        draft, result, done = self.draft, self.temporary(), Label()
        if isinstance(node, ast.IfExp):
            otherwise = Label()
            self.require(node.test, otherwise)
            draft.assign(result, self.value(node.body))
            draft.jump(done, self.line)
            draft.place(otherwise, self.line)
            draft.assign(result, self.value(node.orelse))
        elif isinstance(node, ast.BoolOp):
            for part in node.values[:-1]:
                draft.assign(result, value := self.value(part))
                self.split(value, isinstance(node.op, ast.And), done)
            draft.assign(result, self.value(node.values[-1]))
        else:
            left = self.value(node.left)
            for op, comparator in zip(node.ops, node.comparators):
                right = self.value(comparator)
                draft.assign(result, value := self._compare(op, left, right))
                if comparator is not node.comparators[-1]:
                    self.split(value, True, done)
                left = right
        draft.place(done, self.line)
        return draft.read(result, self.line)

    def require(self, test: ast.expr, otherwise: Label, truth: bool = True) -> None:
        """Go on if the truth of `test` is `truth`, and else to `otherwise`."""
        match test:
            case ast.UnaryOp(ast.Not(), operand):
                self.require(operand, otherwise, not truth)
            case ast.BoolOp(op, parts) if isinstance(op, ast.And) == truth:
                for part in parts:
                    self.require(part, otherwise, truth)
            case ast.BoolOp(_, parts):
                decided = Label()
                for part in parts[:-1]:
                    self.require(part, decided, not truth)
                self.require(parts[-1], otherwise, truth)
                self.draft.place(decided, self.line)
            case ast.Constant(constant):
                if bool(constant) != truth:
                    self.draft.jump(otherwise, self.line)
            case _:
                self.split(self.value(test), truth, otherwise)

    def split(self, value: Any, truth: bool, otherwise: Label) -> None:
        onward = Label()
        self.draft.jump(otherwise if truth else onward, self.line, unless=value)
        self.draft.jump(onward if truth else otherwise, self.line)
        self.draft.place(onward, self.line)

    def _tuple(self, items: list[ast.expr]) -> Any:
        parts: list[Any] = []
        run: list[Any] = []
        for item in items:
            if isinstance(item, ast.Starred):
                parts += [self.call(intrinsics.make_tuple, *run)] if run else []
                parts.append(self.call(tuple, self.value(item.value)))
                run = []
            else:
                run.append(self.value(item))
        parts += [self.call(intrinsics.make_tuple, *run)] if run or not parts else []
        result = parts[0]
        for part in parts[1:]:
            result = self.call(operator.add, result, part)
        return result

    def _call(self, node: ast.Call) -> Any:
        fn = self.value(node.func)
        if fn is super and not node.args and self.receiver and "__class__" in self.variables:
            return self.call(super, self.read("__class__"), self.read(self.receiver))
        if fn is eval or fn is exec or (not node.args and any(fn is reader for reader in _READ_THE_FRAME)):
            return self.refuse(f"`{fn.__name__}`, which looks at its caller's variables,")
        if any(isinstance(a, ast.Starred) for a in node.args) or any(k.arg is None for k in node.keywords):
            match node.args:
                case [ast.Starred(rows)] if fn is zip:  # the number of rows may be known only at run time
                    packed = self.value(rows)
                case _:
                    packed = self._tuple(node.args)
            mappings = [
                self.call(intrinsics.make_dict, k.arg, self.value(k.value)) if k.arg else self.value(k.value)
                for k in node.keywords
            ]
            return self.call(intrinsics.apply, fn, packed, *mappings)
        searches = ((fn is any or fn is all) and len(node.args) == 1) or (fn is next and len(node.args) in (1, 2))
        if searches and not node.keywords and isinstance(node.args[0], ast.GeneratorExp):
            return self._search(fn, node.args[0], node.args[1:])
        if fn is sum and node.args and isinstance(node.args[0], ast.GeneratorExp):
            starts = [*node.args[1:], *(k.value for k in node.keywords if k.arg == "start")]
            if len(starts) > 1 or any(k.arg != "start" for k in node.keywords):
                return self.refuse("this call of `sum`", "Pass at most a start.")
            return self._total(node.args[0], starts)
        if any(fn is eager for eager in _EAGER) and node.args and isinstance(node.args[0], ast.GeneratorExp):
            args = (self._comprehension(node.args[0]), *map(self.value, node.args[1:]))
        else:
            args = tuple(map(self.value, node.args))
        keywords = tuple((keyword.arg or "", self.value(keyword.value)) for keyword in node.keywords)
        return self.draft.emit(Expr(fn, args, keywords), self.line)

    def _comprehension(self, node: ast.ListComp | ast.GeneratorExp | ast.DictComp | ast.SetComp) -> Any:
        outermost = self.value(node.generators[0].iter)
        result = self.call(intrinsics.make_dict if isinstance(node, ast.DictComp) else intrinsics.make_list)

        def add(_: Label) -> None:
            if isinstance(node, ast.DictComp):
                self.call(operator.setitem, result, self.value(node.key), self.value(node.value))
            else:
                item = self.value(node.elt)
                self.call(self.call(getattr, result, "append"), item)

        self.generate(node, outermost, add)
        return result

    def _search(self, fn: Any, node: ast.GeneratorExp, default: list[ast.expr]) -> Any:
        """`any`, `all` or `next` of a generator expression: a loop that stops at the answer."""
        draft, result, done = self.draft, self.temporary(), Label()
        outermost, fallback = self.value(node.generators[0].iter), [self.value(x) for x in default]

        def look(again: Label) -> None:
            if fn is not next:
                self.require(node.elt, again, truth=fn is any)
            draft.assign(result, self.value(node.elt) if fn is next else fn is any)
            draft.jump(done, self.line)

        self.generate(node, outermost, look)
        if fn is next and not fallback:
            draft.leave(self.call(intrinsics.throw, StopIteration), self.line)
        draft.assign(result, fallback[0] if fallback else fn is all)
        draft.place(done, self.line)
        return draft.read(result, self.line)

    def _total(self, node: ast.GeneratorExp, start: list[ast.expr]) -> Any:
        """`sum` of a generator expression. An item is added before the next is made, which may be the same array."""
        draft, total, outermost = self.draft, self.temporary(), self.value(node.generators[0].iter)
        draft.assign(total, self.value(start[0]) if start else 0)

        def add(_: Label) -> None:
            item = self.value(node.elt)
            draft.assign(total, self.call(operator.add, draft.read(total, self.line), item))

        self.generate(node, outermost, add)
        return draft.read(total, self.line)

    def generate(self, node: scopes.Comprehension, outermost: Any, visit: Callable[[Label], None]) -> None:
        """The loops and tests of a comprehension, in a scope of their own, around `visit`."""
        enclosing, captured = self.variables, scopes.captured_in([node])
        self.variables = dict(enclosing)
        for target in scopes.targets_of(node):
            self.declare(target.id, self.temporary(target.id), target.id in captured)

        def nest(generators: list[ast.comprehension], values: Any) -> None:
            def body(again: Label) -> None:
                for test in generators[0].ifs:
                    self.require(test, again)
                if generators[1:]:
                    nest(generators[1:], self.value(generators[1].iter))
                else:
                    visit(again)

            done = Label()
            self.loop(functools.partial(self.assign, generators[0].target), values, body, done)
            self.draft.place(done, self.line)

        nest(node.generators, outermost)
        self.variables = enclosing

    def declare(self, name: str, key: str, in_cell: bool, value: Any = intrinsics.UNDEFINED) -> None:
        self.variables[name] = LocalVariable(key, in_cell)
        self.draft.assign(key, self.call(intrinsics.make_cell, value) if in_cell else value)


def _in_library(value: Any) -> bool:
    if isinstance(value, ModuleType):
        return module_name(value).partition(".")[0] in _LIBRARIES
    home = module_name(value) if callable(value) else ""
    if home not in _LIBRARIES:
        return False
    return getattr(__import__(home), short_name(value, ""), None) is value
