"""Find where a function may jump, for a solver whose derivative must take that in. See `lib/derivatives.py`."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from tanjit.analysis.alias import root_of
from tanjit.analysis.effects import target_of
from tanjit.core import ops
from tanjit.core.nodes import Op, Value, const
from tanjit.core.switches import is_switch, outcome_and_margin
from tanjit.core.types import FLOAT, INT, List, Scalar, is_inexact
from tanjit.lib import derivatives
from tanjit.lib.numpy import indexing
from tanjit.lib.values import Array
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.interpreter.trials import trial_of
from tanjit.specialize.registry import handles
from tanjit.specialize.values.columns import as_columns
from tanjit.specialize.values.objects import Term


@handles(derivatives.traits, passive=True)
def _traits(m: Machine, f: Term, /, *args: Term) -> tuple[bool, bool, bool]:
    trial = trial_of(m, lambda: m.call(f, *args))
    if trial is None:
        return False, True, False
    opaque = (s for s in trial.statements if s.op in ops.EXTERNS and not s["routine"].pullback)
    is_differentiable = not any(is_inexact(x.type) for s in opaque for x in s.results)
    has_switches = any(is_switch(s.op, s.operands, s.attributes, m.derivatives > 1) for s in trial.statements)
    written = {root_of(x) for s in trial.statements if (x := target_of(s))}
    return is_differentiable, has_switches, any(isinstance(x, Array) and root_of(x.ref) in written for x in args)


@handles(derivatives.switches, passive=True)
def _switches(m: Machine, f: Term, kinks: bool, /, *args: Term) -> Term:
    b, outer, sites = m.b, m.b.on_operation, itertools.count()
    records = b.emit(ops.LIST, type=List((Scalar(INT), Scalar(FLOAT), Scalar(FLOAT))))

    def record(op: Op, operands: Sequence[Value], attributes: dict[str, Any]) -> None:
        if not is_switch(op, operands, attributes, kinks):
            return
        b.on_operation, site = None, const(next(sites))
        fields = outcome_and_margin(b, op, operands)
        if fields[0].rank:
            refs = list(map(b.new, fields))
            indexing.for_each(
                b, b.shape(refs[0]), lambda at: b.perform(ops.PUSH, records, site, *(b.read(x, *at) for x in refs))
            )
        else:
            b.perform(ops.PUSH, records, site, *fields)
        b.on_operation = record

    b.on_operation = record
    try:
        result = m.call(f, *args)
    finally:
        b.on_operation = outer
    return (result, *map(Array, as_columns(b, records)))
