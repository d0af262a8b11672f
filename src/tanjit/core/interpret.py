"""Run Core in NumPy, at any stage after derivatives are expanded. It is the oracle for passes and back ends."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tanjit.core import ops
from tanjit.core.nodes import Const, Program, Region, Statement, Value


def interpret(program: Program, inputs: Sequence[Any]) -> list[Any]:
    """The results for one input for each parameter: a NumPy scalar or an array."""
    with np.errstate(all="ignore"):
        return _run(program.main.body, inputs, {})


def _run(region: Region, inputs: Sequence[Any], values: dict[Value, Any]) -> list[Any]:
    def get(value: Value) -> Any:
        return value.value if isinstance(value, Const) else values[value]

    values.update(zip(region.parameters, inputs, strict=True))
    for s in region.statements:
        values.update(zip(s.results, _step(s, [get(x) for x in s.operands], values), strict=True))
    return [get(x) for x in region.yields]


def _step(s: Statement, operands: list[Any], values: dict[Value, Any]) -> Sequence[Any]:
    if s.op is ops.IF:
        return _run(s.regions[0 if operands[0] else 1], (), values)
    if s.op is ops.CALL:
        return _run(s["callee"].body, operands, {})
    if s.op is ops.LOOP:
        iterations, again, (limit, *carried) = np.int64(0), True, operands
        while again and iterations < limit:
            again, *carried = _run(s.body, [iterations, *carried], values)
            iterations += 1
        return [iterations, *carried]
    result = s.op.evaluate(*operands, **s.attributes)
    return [result] if len(s.results) == 1 else result or ()
