"""Show Core as typed IR: the public format, which prints, parses, verifies and evaluates like any other.

Regions become blocks, and each operation a call of `core.<name>`. The IR takes the arguments that the function takes,
and opens with what this version assumes of them.
"""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.boundary import interface as abi
from tanjit.core.boundary import results
from tanjit.core.boundary.addresses import lend
from tanjit.core.nodes import Const, Function, Op, Program, Region, Statement, Value
from tanjit.core.operands import If, Loop
from tanjit.core.symbolic.affine import Affine
from tanjit.core.typed_ir.primitives import ASSUME, PRIMITIVES, PYTHON, SCHEDULE, public_type
from tanjit.core.types import BOOL, FLOAT, INT, List, Scalar, Type
from tanjit.errors import Innermost
from tanjit.ir import intrinsics, nodes, primitive, types
from tanjit.ir.nodes import IR, Definition, Expr, Global, Var
from tanjit.ir.passes import renumber
from tanjit.ir.primitive import Primitive

_DATA_ATTRIBUTES = ("", "__dict__", "start", "stop", "step")
_SYMBOLS: dict[Op, Any] = {
    ew.ADD: operator.add, ew.SUBTRACT: operator.sub, ew.MULTIPLY: operator.mul, ew.NEGATIVE: operator.neg,
    ew.LESS: operator.lt, ew.LESS_EQUAL: operator.le, ew.EQUAL: operator.eq, ew.NOT_EQUAL: operator.ne,
}  # fmt: skip


@functools.cache
def _for_reading(op: Op) -> Primitive:
    """One that the parser lacks: `grad`, before the pass `typed`, or what only a call that is running has."""
    return Primitive(op.name, op.evaluate)


def to_ir(program: Program, interface: abi.Interface, takes_itself: bool = True) -> IR:
    """With `takes_itself`, %1 is the function, as in the IR of a Python function."""
    writer, body = _Writer({}), program.main.body
    arguments = [writer.block.add_argument() for _ in range(takes_itself + interface.argument_count)][takes_itself:]
    boundary = _Boundary(writer, arguments)
    parameters = iter(body.parameters)
    for assumption in interface.assumptions:
        if isinstance(assumption, abi.Input):
            boundary.take(assumption, next(parameters))
        else:
            boundary.assume(assumption)
    least = [Affine.of(atom) - atom.low for x in body.parameters for n in x.extents for atom in n.terms]
    for form in (*least, *program.facts.guards):
        writer.assume(form, body.parameters)
    for pair in interface.apart:
        overlap = writer.push(PRIMITIVES[ops.OVERLAPS], *(writer(body.parameters[k]) for k in pair))
        writer.push(ASSUME, writer.push(operator.not_, overlap))
    outputs = list(zip(writer.region(body), (x.type for x in body.yields)))
    result = boundary.build(interface.result, outputs)
    writer.block.ret(result)
    return renumber(writer.ir)


def primitives() -> dict[str, Primitive]:
    """By name. To import this module is to register each one that it can write."""
    return primitive.PRIMITIVES


class _Boundary:
    """Writes what the native entry point does: take the inputs out of the arguments, and build the result."""

    def __init__(self, writer: _Writer, arguments: list[Var]) -> None:
        self.w, self.arguments = writer, arguments
        self.built: dict[int, Any] = {}
        self.fetched: dict[abi.Source, Any] = {abi.Argument(k): v for k, v in enumerate(arguments)}

    def fetch(self, source: abi.Source) -> Any:
        if source not in self.fetched:
            push = self.w.push
            match source:
                case abi.Fixed(x):
                    return x
                case abi.Entry(abi.Fixed({"__builtins__": _} as namespace), name):
                    return Global(name, namespace)
                case abi.Entry(abi.Attribute(of, "__dict__"), name) | abi.Attribute(of, name):
                    self.fetched[source] = push(getattr, self.fetch(of), name)
                case abi.Item(of, key) | abi.Entry(of, key):
                    self.fetched[source] = push(operator.getitem, self.fetch(of), key)
                case abi.Computed(of, abi.Lookup(function, name)):
                    self.fetched[source] = push(function, self.fetch(of), name)
                case abi.Computed(of, function):
                    self.fetched[source] = push(function, self.fetch(of))
                case abi.Contents(of):
                    self.fetched[source] = push(intrinsics.load, self.fetch(of), "")
        return self.fetched[source]

    def take(self, given: abi.Input, parameter: Value) -> None:
        w, x, type = self.w, self.fetch(given.source), public_type(parameter.type)
        if given.by_address:
            x = w.push(np.uint64, w.push(lend, x))
        if not isinstance(x, Var):
            x = self.fetched[given.source] = w.push(np.asarray if parameter.is_memory else given.python_type, x)
        if x in self.arguments:
            w.block.types[x] = type
        else:
            w.ir[x] = replace(w.ir[x], type=type)
        w.names[parameter], w.weak[x] = x, given.python_type in PYTHON.values()

    def assume(self, assumption: abi.Assumption) -> None:
        """What is assumed of an argument's data. Functions and globals that were folded are as they were then."""
        push, source = self.w.push, assumption.source
        while not isinstance(source, abi.Argument):
            if isinstance(source, abi.Fixed) or getattr(source, "name", "") not in _DATA_ATTRIBUTES:
                return
            source = source.of
        match assumption:
            case abi.Equal(place, value) if value != value:
                push(ASSUME, push(operator.ne, self.fetch(place), self.fetch(place)))
            case abi.Equal(place, value):
                push(ASSUME, push(operator.eq, self.fetch(place), value))
            case abi.Same(place, abi.Fixed(None)):
                push(ASSUME, push(operator.is_, self.fetch(place), None))
            case abi.Sized(place, length):
                push(ASSUME, push(operator.eq, push(len, self.fetch(place)), length))

    def build(self, plan: abi.Plan, outputs: Sequence[tuple[Any, Type]]) -> Any:
        if id(plan) not in self.built:  # a plan that is shared stands for one object
            self.built[id(plan)] = self._build(plan, outputs)
        return self.built[id(plan)]

    def _build(self, plan: abi.Plan, outputs: Sequence[tuple[Any, Type]]) -> Any:
        w = self.w
        match plan:
            case abi.Output(index, weak):
                x, type = outputs[index]
                if not isinstance(type, Scalar) or type.dtype not in PYTHON or w.is_weak(x) is weak:
                    return x
                convert = PYTHON[type.dtype] if weak else type.dtype.type
                return w.push(convert, x, type=type) if isinstance(x, Var) else convert(x)
            case abi.Built((abi.Output(index),), results.Rows(row)):
                return self._rows(*outputs[index], row)
            case abi.Built(parts, make):
                maker = results.PRIMITIVES.get(make, make or intrinsics.make_tuple)
                return w.push(maker, *[self.build(part, outputs) for part in parts])
        return self.fetch(plan)

    def _rows(self, records: Any, type: Type, row: abi.Plan) -> Var:
        assert isinstance(type, List)
        w = self.w
        made, count = w.push(intrinsics.make_list), w.push(PRIMITIVES[ops.LENGTH], records, type=Scalar(INT))
        header = w.ir.add_block()
        w.block.branch(header, 0)
        w.block, i = header, header.add_argument()
        more = w.push(operator.lt, i, count)
        w.block = inside = w.ir.add_block()
        record = w.push(PRIMITIVES[ops.GET], records, i)
        fields = [
            record if len(type.fields) == 1 else w.push(operator.getitem, record, k) for k in range(len(type.fields))
        ]
        item = _Boundary(w, []).build(row, list(zip(fields, type.fields)))
        w.push(w.push(getattr, made, "append"), item)
        w.block.branch(header, w.push(operator.add, i, 1))
        w.block = w.ir.add_block()
        header.branch(w.block, unless=more)
        header.branch(inside)
        return made


class _Writer:
    def __init__(self, definitions: dict[Function, Definition]) -> None:
        self.ir, self.definitions = IR(), definitions
        self.block = self.ir.block(1)
        self.names: dict[Value, Any] = {}
        self.extents: dict[tuple[Value, int], Var] = {}
        self.line: int | None = None
        self.weak: dict[Var, bool] = {}
        """Whether a number is Python's and not NumPy's, where that is the same on every path."""

    def is_weak(self, x: Any) -> bool | None:
        return self.weak.get(x) if isinstance(x, Var) else type(x) in PYTHON.values()

    def __call__(self, value: Value) -> Any:
        if isinstance(value, Const):
            return value.value.item() if value.dtype in PYTHON else value.value
        return self.names[value]

    def push(self, fn: Any, *args: Any, type: Type | None = None, **keywords: Any) -> Var:
        return self._push(fn, args, keywords, public_type(type) if type else None)

    def _push(self, fn: Any, args: Sequence[Any], keywords: dict[str, Any], type: types.Type | None) -> Var:
        return self.block.push(nodes.Statement(Expr(fn, tuple(args), tuple(keywords.items())), type, self.line))

    def assume(self, form: Affine, parameters: Sequence[Value]) -> None:
        sides: list[list[Any]] = [[], []]
        for atom, k in form.terms.items():
            x = parameters[atom.source]
            if atom.axis is not None and (x, atom.axis) not in self.extents:
                self.extents[x, atom.axis] = self.push(PRIMITIVES[ops.DIM], self(x), axis=atom.axis, type=Scalar(INT))
            term = self(x) if atom.axis is None else self.extents[x, atom.axis]
            sides[k < 0].append(term if abs(k) == 1 else self.push(operator.mul, term, abs(k)))
        sides[form.constant < 0] += [abs(form.constant)] if form.constant else []
        larger, smaller = (functools.reduce(functools.partial(self.push, operator.add), side or [0]) for side in sides)
        self.push(ASSUME, self.push(operator.ge, larger, smaller))

    def region(self, region: Region) -> list[Any]:
        outer = self.line
        for s in region.statements:
            self.line = Innermost.of(s.position) if s.position else outer
            (self._if if s.op is ops.IF else self._loop if s.op is ops.LOOP else self._statement)(s)
        self.line = outer
        return [self(x) for x in region.yields]

    def _statement(self, s: Statement) -> None:
        fn: Any
        operands = s.operands
        keywords = {name: public_type(x) if name == "type" else x for name, x in s.attributes.items()}
        if s.op is ops.CALL:
            fn, keywords = self._definition(s["callee"]), {}
        elif s.op is ops.GRAD:
            captured = s.body.free_values()
            fn, operands = _for_reading(s.op), (*operands, *captured)
            keywords["of"] = self._definition(Function("differentiated", s.body), captured)
        else:
            fn = _SYMBOLS[s.op] if _is_plain(s) else PRIMITIVES.get(s.op) or _for_reading(s.op)
        if s.op is ops.CHECK:
            keywords = {"error": s["fault"].kind, "args": s["fault"].args}
        declared = [None if x.made_by(*ops.VIEWS) else public_type(x.type) for x in s.results]
        made = self._push(fn, [self(x) for x in operands], keywords, declared[0] if len(declared) == 1 else None)
        weak = [self.is_weak(self(x)) for x in s.operands] if _is_plain(s) else [False]
        if s.op is not ops.CALL and (False in weak or None not in weak):
            self.weak[made] = all(weak)
        for k, (x, type) in enumerate(zip(s.results, declared)):
            self.names[x] = made if len(declared) == 1 else self._push(operator.getitem, (made, k), {}, type)

    def _definition(self, function: Function, captured: Sequence[Value] = ()) -> Definition:
        if function not in self.definitions:
            inner, body = _Writer(self.definitions), function.body
            taken = [*body.parameters, *captured]
            parameters = tuple(inspect.Parameter(f"x{k}", inspect.Parameter.POSITIONAL_ONLY) for k in range(len(taken)))
            self.definitions[function] = Definition(function.name.replace(".", "_"), inner.ir, parameters)
            inner.block.add_argument()
            inner.receive(taken)
            yields = inner.region(body)
            inner.block.ret(yields[0] if len(yields) == 1 else inner.push(intrinsics.make_tuple, *yields))
        return self.definitions[function]

    def receive(self, values: Sequence[Value]) -> None:
        for x in values:
            self.names[x] = variable = self.block.add_argument()
            self.block.types[variable] = public_type(x.type)

    def _if(self, s: Statement) -> None:
        start, firsts, ends = self.block, [], []
        for arm in s.regions:
            self.block = self.ir.add_block()
            firsts.append(self.block)
            yields = self.region(arm)
            ends.append((self.block, yields))
        start.branch(firsts[1], unless=self(If.of(s).condition), line=self.line)
        start.branch(firsts[0], line=self.line)
        self.block = self.ir.add_block()
        self.receive(s.results)
        for block, yields in ends:
            block.branch(self.block, *yields, line=self.line)

    def _loop(self, s: Statement) -> None:
        body, (limit, *first) = s.body, [self(x) for x in s.operands]
        header = self.ir.add_block()
        self.block.branch(header, 0, *first, line=self.line)
        self.block = header
        self.receive(body.parameters)
        more = self.push(operator.lt, header.arguments[0], limit, type=Scalar(BOOL))
        self.block = inside = self.ir.add_block()
        names = "vector parallel reductions" if s.marks.fused else "parallel reductions sums vector"
        if marks := {name: x for name in names.split() if (x := getattr(s.marks, name))}:
            self.push(SCHEDULE, **marks)
        again, *following = self.region(body)
        last, count = self.block, self.push(operator.add, header.arguments[0], 1, type=Scalar(INT))
        self.block = self.ir.add_block()
        self.receive(s.results)
        header.branch(self.block, *header.arguments, unless=more, line=self.line)
        header.branch(inside, line=self.line)
        if not Loop.of(s).is_counted:
            last.branch(self.block, count, *following, unless=again, line=self.line)
        last.branch(header, count, *following, line=self.line)


def _is_plain(s: Statement) -> bool:
    """Whether Python's operator means the same, on Python's numbers as on NumPy's."""
    if s.op not in _SYMBOLS or s.operands[0].dtype not in (INT, FLOAT):
        return False
    wraps = s.result.dtype == INT and (s.result.rank or s.result.form.low < -(2**62) or s.result.form.high > 2**62)
    return not wraps
