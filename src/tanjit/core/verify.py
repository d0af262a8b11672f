"""Check that a program is well formed: values are defined before use, and types follow the rules."""

from __future__ import annotations

from collections.abc import Sequence

from tanjit.core import ops
from tanjit.core.nodes import Const, CoreError, Program, Region, Statement, Value, need
from tanjit.core.types import BOOL, INT, Scalar, Type, copied, fits


def verify(program: Program) -> None:
    for function in program.functions():
        _region(function.body, set())
        if function is not program.main:
            _match(function.body.yields, function.result_types, f"the results of {function.name}")


def _region(region: Region, outer: set[Value]) -> None:
    defined = outer | set(region.parameters)
    for statement in region.statements:
        try:
            _uses(statement.operands, region, defined)
            for inner in statement.regions:
                need(inner.parent is region, "a region has the wrong parent")
                _region(inner, defined)
            _types(statement)
        except CoreError as error:
            raise CoreError(f"{error}\n  in {statement.results} = {statement.op}{statement.operands}") from None
        defined.update(statement.results)
    _uses(region.yields, region, defined)
    need(not any(x.is_tensor for x in (*region.parameters, *region.yields)), "a tensor crosses the edge of a region")


def _uses(values: Sequence[Value], region: Region, defined: set[Value]) -> None:
    for value in values:
        if not isinstance(value, Const) and value not in defined:
            raise CoreError(f"{value} is used where it is not defined")
        if value.is_tensor and value.region is not region:
            raise CoreError(f"the tensor {value} is used outside its region")


def _match(values: Sequence[Value], types: Sequence[Type], what: str) -> None:
    if len(values) != len(types):
        raise CoreError(f"{what}: {len(values)} values for {len(types)} types")
    for value, type in zip(values, types):
        if not fits(value.type, type) and not value.made_by(ops.UNDEFINED):
            raise CoreError(f"{what}: {value} is {value.type}, and not {type}")


def _types(s: Statement) -> None:
    results = [x.type for x in s.results]
    if s.op is ops.IF:
        _match(s.operands, [Scalar(BOOL)], "the condition")
        for arm in s.regions:
            _match(arm.yields, results, "an arm")
    elif s.op is ops.LOOP:
        for values, what in ((s.operands, "the first values"), (s.body.parameters, "the parameters")):
            _match(values, [Scalar(INT), *results[1:]], what)
        _match(s.body.yields, [Scalar(BOOL), *results[1:]], "the next values")
    elif s.op is ops.GRAD:
        if not all(fits(copied(x.type), p.type) for x, p in zip(s.operands, s.body.parameters, strict=True)):
            raise CoreError("the copies of the arguments do not fit the parameters")
        _match(s.body.yields, results[: len(s.body.yields)], "the results")
    else:
        if s.op is ops.CALL:
            _match(s.operands, [x.type for x in s["callee"].body.parameters], "the arguments")
        if results != [type for type, _ in s.op.infer(*s.operands, **s.attributes)]:
            raise CoreError("the results do not have the types that the rule gives")
