"""Show Core as typed IR: the public format, which prints, parses, verifies and evaluates like any other.

Regions become blocks, and each operation a call of `core.<name>`. The IR takes the arguments that the function takes,
and opens with what this version assumes of them.
"""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core import interface as abi
from tanjit.core import ops
from tanjit.core.affine import Affine
from tanjit.core.faults import Fault
from tanjit.core.nodes import TRUE, Const, Function, Op, Program, Region, Statement, Value
from tanjit.core.types import BOOL, COMPLEX, FLOAT, INT, Layout, List, Ref, Scalar, Type, c_order
from tanjit.ir import intrinsics, nodes, types
from tanjit.ir.nodes import IR, Definition, Expr, Global, IRError, Var
from tanjit.ir.passes import renumber
from tanjit.ir.primitive import Primitive, register

_PYTHON = {BOOL: bool, INT: int, FLOAT: float, COMPLEX: complex}
_SYMBOLS = {
    ew.ADD: operator.add, ew.SUBTRACT: operator.sub, ew.MULTIPLY: operator.mul, ew.NEGATIVE: operator.neg,
    ew.LESS: operator.lt, ew.LESS_EQUAL: operator.le, ew.EQUAL: operator.eq, ew.NOT_EQUAL: operator.ne,
}  # fmt: skip


def public_type(type: Type) -> types.Type:
    if isinstance(type, List):
        return types.ListType(tuple(map(public_type, type.fields)))
    return types.ScalarType(type.dtype) if isinstance(type, Scalar) else types.ArrayType(type.dtype, type.shape)


def core_type(type: types.Type) -> Type:
    match type:
        case types.ListType(fields):
            return List(tuple(map(core_type, fields)))
        case types.ArrayType(dtype, shape):
            return Ref(dtype, shape, Layout.packed(c_order(len(shape))))
        case types.ScalarType(dtype):
            return Scalar(dtype)
    raise IRError(f"{type} is not a type of Core")


def core_attributes(keywords: dict[str, Any]) -> dict[str, Any]:
    if "error" in keywords:
        if not (isinstance(keywords["error"], type) and issubclass(keywords["error"], BaseException)):
            raise IRError("a check raises an exception class")
        return {"fault": Fault(keywords["error"], keywords.get("args", ()))}
    return {name: core_type(x) if name == "type" else x for name, x in keywords.items()}


def _evaluate(op: Op, /, *operands: Any, **keywords: Any) -> Any:
    values = [np.asarray(x)[()] if type(x) in _PYTHON.values() else x for x in operands]
    if not all(isinstance(x, np.generic | np.ndarray | list | ops.Outside) for x in values):
        raise IRError(f"core.{op.name} takes numbers, arrays and lists")
    with np.errstate(all="ignore"):
        return op.evaluate(*values, **core_attributes(keywords))


def _assume(condition: Any, /) -> None:
    if not condition:
        raise IRError("these arguments are not among those that this typed IR was made for")


_STRUCTURED = (ops.IF, ops.LOOP, ops.CALL, ops.GRAD)
PRIMITIVES = {
    op: register(Primitive(op.name, functools.partial(_evaluate, op)))
    for op in (*ew.TABLE.values(), *ops.TABLE.values())
    if op not in _STRUCTURED
}
ASSUME = register(Primitive("assume", _assume))


def to_ir(program: Program, interface: abi.Interface, takes_itself: bool = True) -> IR:
    """With `takes_itself`, %1 is the function, as in the IR of a Python function."""
    writer = _Writer({})
    ir, parameters = writer.ir, program.main.body.parameters
    arguments = [ir.block(1).add_argument() for _ in range(takes_itself + interface.argument_count)][takes_itself:]
    fetched: dict[Any, Any] = {abi.Argument(k): v for k, v in enumerate(arguments)}

    def fetch(source: abi.Source) -> Any:
        if source not in fetched:
            match source:
                case abi.Fixed(x):
                    return x
                case abi.Entry(abi.Fixed({"__builtins__": _} as namespace), name):
                    return Global(name, namespace)
                case abi.Item(of, key) | abi.Entry(of, key):
                    fetched[source] = writer.push(operator.getitem, fetch(of), key)
                case abi.Attribute(of, name):
                    fetched[source] = (
                        writer.push(vars, fetch(of)) if name == "__dict__" else writer.push(getattr, fetch(of), name)
                    )
                case abi.Contents(of):
                    fetched[source] = writer.push(intrinsics.load, fetch(of), "")
        return fetched[source]

    def build(plan: abi.Plan) -> Any:
        if isinstance(plan, abi.Output):
            value = program.main.body.yields[plan.index]
            return writer(value)
        if isinstance(plan, abi.Built):
            return writer.push(plan.make or intrinsics.make_tuple, *map(build, plan.parts))
        return fetch(plan)

    for parameter, given in zip(parameters, (x for x in interface.assumptions if isinstance(x, abi.Input))):
        writer.names[parameter] = variable = fetch(given.source)
        if variable in arguments:
            ir.block(1).types[variable] = public_type(parameter.type)
    for assumption in interface.assumptions:
        if isinstance(assumption, abi.Equal) and isinstance(assumption.source, abi.Argument):
            writer.push(ASSUME, writer.push(operator.eq, fetch(assumption.source), assumption.value))
    least = [Affine.of(atom) - atom.low for x in parameters for n in x.extents for atom in n.terms]
    for form in (*least, *program.facts.guards):
        writer.assume(form, parameters)
    writer.region(program.main.body)
    writer.block.ret(build(interface.result))
    return renumber(ir)


class _Writer:
    def __init__(self, definitions: dict[Function, Definition]) -> None:
        self.ir, self.definitions = IR(), definitions
        self.block = self.ir.block(1)
        self.names: dict[Value, Any] = {}
        self.extents: dict[tuple[Value, int], Var] = {}
        self.line: int | None = None

    def __call__(self, value: Value) -> Any:
        if isinstance(value, Const):
            return value.value.item() if value.dtype in _PYTHON else value.value
        return self.names[value]

    def push(self, fn: Any, *args: Any, type: Type | None = None, **keywords: Any) -> Var:
        return self._push(fn, args, keywords, type and public_type(type))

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
        for s in region.statements:
            self.line = s.position[-1] if s.position else self.line
            (self._if if s.op is ops.IF else self._loop if s.op is ops.LOOP else self._statement)(s)
        return [self(x) for x in region.yields]

    def _statement(self, s: Statement) -> None:
        keywords = {name: public_type(x) if name == "type" else x for name, x in s.attributes.items()}
        if s.op is ops.CALL:
            fn, keywords = self._definition(s["callee"]), {}
        else:
            fn = _SYMBOLS[s.op] if _is_plain(s) else PRIMITIVES[s.op]
        if s.op is ops.CHECK:
            keywords = {"error": s["fault"].kind, "args": s["fault"].args}
        declared = [None if x.made_by(*ops.VIEWS) else public_type(x.type) for x in s.results]
        made = self._push(fn, [self(x) for x in s.operands], keywords, declared[0] if len(declared) == 1 else None)
        for k, (x, type) in enumerate(zip(s.results, declared)):
            self.names[x] = made if len(declared) == 1 else self._push(operator.getitem, (made, k), {}, type)

    def _definition(self, function: Function) -> Definition:
        if function not in self.definitions:
            inner, body = _Writer(self.definitions), function.body
            parameters = tuple(
                inspect.Parameter(f"x{k}", inspect.Parameter.POSITIONAL_ONLY) for k in range(len(body.parameters))
            )
            self.definitions[function] = Definition(function.name.replace(".", "_"), inner.ir, parameters)
            inner.block.add_argument()
            inner.receive(body.parameters)
            results = inner.region(body)
            inner.block.ret(results[0] if len(results) == 1 else inner.push(intrinsics.make_tuple, *results))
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
        start.branch(firsts[1], unless=self(s.operands[0]))
        start.branch(firsts[0])
        self.block = self.ir.add_block()
        self.receive(s.results)
        for block, yields in ends:
            block.branch(self.block, *yields)

    def _loop(self, s: Statement) -> None:
        (body,), (limit, *first) = s.regions, [self(x) for x in s.operands]
        header = self.ir.add_block()
        self.block.branch(header, 0, *first)
        self.block = header
        self.receive(body.parameters)
        more = self.push(operator.lt, header.arguments[0], limit, type=Scalar(BOOL))
        self.block = inside = self.ir.add_block()
        if marks := {name: x for name, x in s.attributes.items() if x}:
            self.push(SCHEDULE, **marks)
        again, *following = self.region(body)
        last, count = self.block, self.push(operator.add, header.arguments[0], 1, type=Scalar(INT))
        self.block = self.ir.add_block()
        self.receive(s.results)
        header.branch(self.block, *header.arguments, unless=more)
        header.branch(inside)
        if body.yields[0] is not TRUE:
            last.branch(self.block, count, *following, unless=again)
        last.branch(header, count, *following)


SCHEDULE = register(Primitive("schedule", lambda **marks: None))
"""A note on the loop that it stands in. Compiling the IR again drops it, and works the schedule out anew."""


def _is_plain(s: Statement) -> bool:
    """Whether Python's operator means the same, on Python's numbers as on NumPy's."""
    if s.op not in _SYMBOLS or s.operands[0].dtype not in (INT, FLOAT):
        return False
    wraps = s.result.dtype == INT and (s.result.rank or s.result.form.low < -(2**62) or s.result.form.high > 2**62)
    return not wraps
