"""Take a derivative through an `extern`: by the routine's own rule, or not at all.

A routine with no rule is refused only if a derivative would be lost in it, which takes an operand that depends on the
arguments and a result that the output depends on. The routine itself runs once, in the forward sweep.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.faults import Fault, literal
from tanjit.core.nans import forbid_nan
from tanjit.core.nodes import FALSE, Region, Statement, Value, const
from tanjit.core.routines import Reversal
from tanjit.core.types import FLOAT
from tanjit.errors import CompileError

if TYPE_CHECKING:
    from tanjit.transforms.autodiff.augmented_primal import ForwardSweep
    from tanjit.transforms.autodiff.forward_mode import TangentSweep
    from tanjit.transforms.autodiff.reverse_sweep import ReverseSweep


def _carries_derivative(sweep: ForwardSweep, s: Statement) -> bool:
    activity = sweep.activity
    return any(x in activity for x in s["routine"].inputs(s.operands)) and any(map(activity.is_needed, s.results))


def refuse(sweep: ForwardSweep, s: Statement, cause: str, remedy: str) -> None:
    """A statement that may not run is refused when it does."""
    if s.results[0].region is sweep.activity.body:
        raise CompileError(cause, remedy, s.position)
    sweep.b.perform(ops.CHECK, FALSE, fault=Fault(CompileError, (literal(cause), literal(remedy))))


def _run(sweep: ForwardSweep, s: Statement, carries: bool) -> None:
    routine = s["routine"]
    if carries and routine.pullback is None:
        cause = f"`{routine.name}` has no derivative, and the result depends on the arguments through it"
        cause += f". Python runs it, since {routine.reason}" * bool(routine.reason)
        remedy = "Give it one with `tanjit.custom_vjp`, or pass its arguments through `tanjit.stop_gradient`."
        refuse(sweep, s, cause, f"{routine.remedy}\n{remedy}".lstrip())
    sweep.copy(s)


def forward(sweep: ForwardSweep, s: Statement) -> None:
    b, routine, carries = sweep.b, s["routine"], _carries_derivative(sweep, s)
    _run(sweep, s, carries)
    for x in filter(sweep.travels, s.results):
        sweep.shadows[x] = sweep.zero_shadow(x)
    for x in dict.fromkeys((*s.operands, *s.results)) if carries and routine.pullback else ():
        if x.is_memory and sweep.activity.aliases[x].written:
            sweep.snapshots[s, x] = b.new(b.read(sweep(x)), x.ref.order)


def reverse(sweep: ReverseSweep, s: Statement) -> None:
    b, routine = sweep.b, s["routine"]
    if routine.pullback is None or not _carries_derivative(sweep.forward, s):
        return

    def cotangent(x: Value) -> Value | None:
        if not x.is_memory:
            return sweep.cotangents.pop(x, None)
        touched = x in sweep.shadows or x in sweep.forward.shadows
        return b.cast(b.read(sweep.settled(x)), x.dtype) if touched and sweep.activity.is_needed(x) else None

    def as_it_was(x: Value) -> Value:
        snapshot = sweep.forward.snapshots.get((s, x))
        return sweep.residuals.restore_ref(sweep.frame, snapshot, x) if snapshot else sweep.primal(x)

    cotangents = [cotangent(x) for x in s.results]
    if not any(cotangents):
        return
    operands, results = list(map(as_it_was, s.operands)), list(map(as_it_was, s.results))
    wanted = [x in sweep.activity for x in s.operands]
    for k, derivative in routine.pullback(Reversal(b, operands, results, cotangents, wanted)).items():
        x = s.operands[k]
        if wanted[k] and x.is_memory:
            if sweep.forward.program.debug_nans:
                forbid_nan(b, derivative, "derivative")
            shadow = sweep.settled(x)
            b.perform(ops.ACCUMULATE, shadow, b.cast(derivative, shadow.dtype), by="add", adjoint=True)
        elif wanted[k]:
            sweep.add(x, derivative)


def push_forward(sweep: TangentSweep, s: Statement) -> None:
    """The pullback is linear in the cotangents `u`, so the tangents are the gradient of `<pullback(u), dx>` by `u`."""
    b, routine, carries = sweep.b, s["routine"], _carries_derivative(sweep, s)
    _run(sweep, s, carries)
    active = [x for x in s.results if x in sweep.activity]
    zeros = [
        b.new(b.spread(const(0, x.dtype), sweep(x)), x.ref.order) if x.is_memory else const(0, x.dtype) for x in active
    ]
    if carries and routine.pushforward:
        pushed = routine.pushforward(b, sweep.all(s.operands), list(map(sweep.tangent, routine.inputs(s.operands))))
        zeros = [b.new(t, x.ref.order) if x.is_memory else t for x, t in zip(s.results, pushed) if x in active]
    elif carries and routine.pullback:
        wanted = [x in sweep.activity for x in s.operands]
        with b.inside(Region(b.region)) as body:
            given = {x: b.parameter(body, zero.type, zero.extents) for x, zero in zip(active, zeros)}
            cotangents = [(b.read(given[x]) if x.is_memory else given[x]) if x in given else None for x in s.results]
            total: Value = const(0, FLOAT)
            reversal = Reversal(b, sweep.all(s.operands), sweep.all(s.results), cotangents, wanted)
            for k, derivative in routine.pullback(reversal).items():
                if wanted[k]:
                    tangent = sweep.tangent(s.operands[k])
                    product = b.emit(ew.CHAIN, b.conjugate(b.cast(derivative, tangent.dtype)), tangent)
                    total = b.add(total, b.reduce(b.cast(product, FLOAT), "add", range(product.rank)))
            body.yields = (total,)
        zeros = list(b.close_grad(zeros, body, len(zeros))[1:])
    for x, tangent in zip(active, zeros):
        sweep.shadows[x] = b.converted(tangent, sweep.activity.derivative_dtype(x))
