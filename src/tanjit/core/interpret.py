"""Run Core in NumPy, at any stage after derivatives are expanded. It is the oracle for passes and back ends."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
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
        run = functools.partial(_run, values={} if s.op is ops.CALL else values)
        values.update(zip(s.results, step(s, [get(x) for x in s.operands], run), strict=True))
    return [get(x) for x in region.yields]


def step(s: Statement, operands: list[Any], run: Callable[[Region, Sequence[Any]], list[Any]]) -> Sequence[Any]:
    """The results of one statement. `run` gives what a region yields for some inputs."""
    if s.op is ops.IF:
        return run(s.regions[0 if operands[0] else 1], ())
    if s.op is ops.CALL:
        return run(s["callee"].body, operands)
    if s.op is ops.LOOP:
        iterations, again, (limit, *carried) = np.int64(0), True, operands
        while again and iterations < limit:
            again, *carried = run(s.body, [iterations, *carried])
            iterations += 1
        return [iterations, *carried]
    result = s.op.evaluate(*operands, **s.attributes)
    return [result] if len(s.results) == 1 else result or ()
