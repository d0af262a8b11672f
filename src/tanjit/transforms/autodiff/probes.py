"""Give each probe the derivative of its operand along one arbitrary direction in the arguments of a `grad`.

    grad %p:                        grad %p:
      %y = exp %p             =>      %dp = 1.118 * max(|%p|, 1)
      %e = probe %y                   %y = exp %p;  %e = chain %dp, %y

An adaptive method then sees the error of its derivatives, in either mode, at the cost of one tangent however many
arguments there are. A probe of a higher level is left for a `grad` further out.
"""

from __future__ import annotations

import functools
import math
from dataclasses import replace

from tanjit.analysis.alias import Aliases, root_of
from tanjit.analysis.effects import nested
from tanjit.analysis.memory import captured_memory
from tanjit.core import elementwise as ew
from tanjit.core import ops, switches
from tanjit.core.builder import Builder
from tanjit.core.nodes import Program, Region, Statement, Value, const
from tanjit.core.rewrite import Rewriter, rewrite
from tanjit.core.routines import Probe
from tanjit.core.types import FLOAT, Ref
from tanjit.transforms.autodiff.activity import Activity
from tanjit.transforms.autodiff.forward_mode import TangentSweep


def has_probes(program: Program) -> bool:
    return any(map(_is_probe, program.walk()))


def answer_probes(program: Program) -> Program:
    """In each `grad` that has no other inside it."""
    inside = {s: nested(s)[1:] for s in program.walk() if s.op is ops.GRAD}
    ready = {s for s, own in inside.items() if any(map(_is_probe, own)) and not any(x in inside for x in own)}
    return rewrite(program, ready, functools.partial(_answer, Aliases(program)))


def _is_probe(s: Statement) -> bool:
    return s.op is ops.EXTERN and isinstance(s["routine"], Probe)


def _is_switch(s: Statement) -> bool:
    return switches.is_switch(s.op, s.operands, s.attributes, kinks=True)


def _enclosing_loop(s: Statement) -> Region:
    region = s.result.region
    while region and region.parent and not region.repeats:
        region = region.parent
    assert region
    return region


def _answer(aliases: Aliases, new: Rewriter, s: Statement) -> tuple[Value, ...]:
    b, old, statements, operands = new.b, s.body, nested(s)[1:], new.all(s.operands)
    variables = old.parameters[: s["count"]]
    own = [x for x in statements if _is_probe(x) and not x["routine"].level]
    watched = {_enclosing_loop(x) for x in own if x["routine"].of_switches}
    probed = [x.operands[0] for x in own]
    probed += [x for loop in watched for inner in loop.walk() if _is_switch(inner) for x in inner.operands]
    sweep = _Sweep(new, Activity(old, aliases, statements, variables, probed).prune(), watched)
    with b.inside(sweep.open_grad(s, operands)) as body:
        for root in (*old.parameters, *map(root_of, captured_memory(old))):
            if root in variables:
                sweep.set_tangent(root, _direction(b, sweep(root), variables.index(root)))
            elif isinstance(root.type, Ref) and root in sweep.activity and root not in sweep.shadows:
                sweep.shadows[root] = sweep.zero_shadow(root)
        body.yields = sweep.block(old)
    b.position = s.position
    return b.close_grad(operands, body, **s.attributes)


def _direction(b: Builder, x: Value, place: int) -> Value:
    """Between a half and one and a half times the size of each element, or of 1. Irrational steps keep two apart."""
    x = b.emit(ew.DETACH, b.contents(x))
    phase: Value = const((place + 1) * 0.6180339887, FLOAT)
    for axis, n in enumerate(shape := b.shape(x)):
        steps = b.multiply(b.cast(b.emit(ops.IOTA, n), FLOAT), const((2 + 11 * axis) ** 0.5, FLOAT))
        phase = b.add(phase, b.emit(ops.EXPAND, steps, *shape, axes=(axis,)))
    weight = b.add(b.subtract(phase, b.emit(ew.FLOOR, phase)), const(0.5, FLOAT))
    size = b.emit(ew.MAXIMUM, b.cast(b.emit(ew.ABSOLUTE, x), FLOAT), const(1, FLOAT))
    turn = const(0.8 + 0.6j if x.dtype.kind == "c" else 1, x.dtype)
    return b.multiply(b.cast(b.multiply(weight, size), x.dtype), turn)


class _Sweep(TangentSweep):
    def __init__(self, outer: Rewriter, activity: Activity, watched: set[Region]) -> None:
        """`watched` has the bodies of the loops whose switches are probed."""
        super().__init__(outer, activity)
        self.watched = watched
        self.rates: list[Value] = []
        """For each of them that is open, a cell with the answer so far."""

    def block(self, region: Region) -> tuple[Value, ...]:
        outer = self.rates
        seen = [] if region.parent is None else outer  # a function can't reach its caller's cells
        self.rates = [*seen, self.b.new(const(0, FLOAT))] if region in self.watched else seen
        results = super().block(region)
        self.rates = outer
        return results

    def _watch(self, s: Statement) -> None:
        b, operands, zero = self.b, self.all(s.operands), const(0, FLOAT)
        margin = switches.outcome_and_margin(b, s.op, operands)[1]
        change = switches.margin_tangent(b, s.op, operands, list(map(self.tangent, s.operands)))
        rate = b.emit(ew.DETACH, b.emit(ew.ABSOLUTE, b.emit(ew.DIVIDE, change, margin)))
        rate = b.where(b.emit(ew.LESS, rate, const(math.inf, FLOAT)), rate, zero)  # a tie says nothing of the others
        for cell in self.rates:
            b.write(cell, b.emit(ew.MAXIMUM, b.read(cell), b.reduce(rate, "maximum", range(rate.rank))))

    def statement(self, s: Statement) -> None:
        if self.rates and _is_switch(s) and any(x in self.activity for x in s.operands):
            self._watch(s)
        if s.op is ops.CHECK:  # one that waits for a derivative is for the real one
            self.copy(s)
        elif not _is_probe(s):
            super().statement(s)
        else:
            routine, (x,) = s["routine"], s.operands
            if routine.level:
                self.values[s.result] = self.b.emit(s.op, self(x), routine=replace(routine, level=routine.level - 1))
            elif routine.of_switches:
                self.values[s.result] = self.b.new(self.b.spread(self.b.read(self.rates[-1]), self(x)))
            else:
                self.values[s.result] = self.b.new(self.tangent(x))

    def has_reverse(self, s: Statement) -> bool:
        return super().has_reverse(s) or any(map(_is_probe, nested(s)))
