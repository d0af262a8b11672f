"""Differentiate a solution through its equation, given a solver for the linearised system that is held fixed.

The solution passes through an `Identity` that also takes the residual, whose value is zero or nearly so. That routine's
derivative is the solver, or its adjoint, on the residual's derivative: a chord step of length zero.
The solver is compiled once, and its Core is replayed on detached copies of all that it captures. So its iterations
leave no tape, and it runs only if a derivative passes through.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import FALSE, TRUE, Function, Program, Region, Value, const
from tanjit.core.rewrite import Rewriter
from tanjit.core.routines import Identity, Reversal
from tanjit.core.types import BOOL, INT, Ref, Scalar, is_inexact
from tanjit.lib import derivatives
from tanjit.lib.values import Array, Number
from tanjit.specialize.derivatives.custom_rules import compile_rule, packed_parameter
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.registry import handles
from tanjit.specialize.values.objects import Term


def _detached(b: Builder, x: Value) -> Value:
    if not is_inexact(x.type):
        return x
    return b.new(b.emit(ew.DETACH, b.read(x)), x.ref.order) if x.is_memory else b.emit(ew.DETACH, x)


class _Replay(Rewriter):
    def block(self, region: Region) -> tuple[Value, ...]:
        """Where the original knew an extent for a constant, so must the copy, whose operands may not tell it."""
        return tuple(map(self._as_static, region.yields, super().block(region)))

    def _as_static(self, old: Value, new: Value) -> Value:
        if not isinstance(old.type, Ref) or all(n in (None, k) for n, k in zip(old.ref.shape, new.ref.shape)):
            return new
        extents = [x if n is None else const(n, INT) for n, x in zip(old.ref.shape, self.b.shape(new))]
        return self.b.with_extents(new, extents)


@dataclass(frozen=True)
class _Template:
    body: Region

    @functools.cached_property
    def free(self) -> list[Value]:
        return self.body.free_values()

    def replay(self, b: Builder, given: Sequence[Value], free: Sequence[Value]) -> Sequence[Value]:
        rewriter = _Replay(Program(Function("solver", self.body), b.facts))
        rewriter.b = b
        rewriter.bind([*self.body.parameters, *self.free], [_detached(b, x) for x in (*given, *free)])
        return rewriter.block(self.body)

    def stepped(self, b: Builder, x: Value, residual: Value, free: Sequence[Value], is_adjoint: bool) -> Value:
        """`x`, whose derivative gains the solution for that of the residual."""

        def solved(b: Builder, rhs: Value, operands: Sequence[Value], is_adjoint: bool) -> Value:
            (found,) = self.replay(b, [ref := b.new(rhs), TRUE if is_adjoint else FALSE], operands[2:])
            return b.read(self.stepped(b, b.with_extents(found, b.shape(ref)), ref, operands[2:], is_adjoint))

        def pullback(r: Reversal) -> dict[int, Value]:
            cotangent = cast(Value, r.cotangents[0])
            return {0: cotangent} | ({1: solved(r.b, cotangent, r.operands, not is_adjoint)} if r.wanted[1] else {})

        def pushforward(b: Builder, operands: Sequence[Value], tangents: Sequence[Value]) -> list[Value]:
            return [b.add(tangents[0], solved(b, tangents[1], operands, is_adjoint))]

        routine = Identity(
            name="solution", gives=(), count=1, pullback=pullback, pushforward=pushforward, varies_with=(0, 1)
        )
        return b.emit(ops.EXTERN, x, residual, *free, routine=routine)


@handles(derivatives.as_solution)
def _as_solution(m: Machine, x: Array, residual: Term, solve: Term) -> Term:
    b, body = m.b, Region(m.b.region)
    if not m.derivatives:
        return x
    given = Array(packed_parameter(b, body, x.ref)), Number(b.parameter(body, Scalar(BOOL)), weak=True)
    what = "a solver that is differentiated, or a function that it calls,"
    with m.outside_derivatives():
        compile_rule(m, body, what, x, lambda: m.call(solve, *given))
    template = _Template(body)
    for _ in range(m.derivatives):
        r = cast(Array, m.call(residual, x)).ref
        x = Array(template.stepped(b, x.ref, b.with_extents(r, b.shape(x.ref)), template.free, is_adjoint=False))
    return x
