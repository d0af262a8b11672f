"""Take a derivative through an `extern`: by the routine's own rule, or not at all.

A routine with no rule is refused only if a derivative would be lost in it, which takes an operand that depends on the
arguments and a result that the output depends on. The routine itself runs once, in the forward sweep.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from tanjit.core import ops
from tanjit.core.faults import Fault, literal
from tanjit.core.nodes import FALSE, Statement, Value
from tanjit.core.routines import Reversal
from tanjit.errors import CompileError

if TYPE_CHECKING:
    from tanjit.transforms.forward_sweep import ForwardSweep
    from tanjit.transforms.reverse_sweep import ReverseSweep


def _carries_derivative(sweep: ForwardSweep, s: Statement) -> bool:
    activity = sweep.activity
    return any(x in activity for x in s["routine"].inputs(s.operands)) and any(map(activity.is_needed, s.results))


def forward(sweep: ForwardSweep, s: Statement) -> None:
    b, routine, carries = sweep.b, s["routine"], _carries_derivative(sweep, s)
    if carries and routine.pullback is None:
        cause = f"`{routine.name}` has no derivative, and the result depends on the arguments through it"
        remedy = "Give it one with `tanjit.custom_vjp`, or pass its arguments through `tanjit.stop_gradient`."
        if s.results[0].region is sweep.activity.body:
            raise CompileError(cause, remedy, s.position)
        b.perform(ops.CHECK, FALSE, fault=Fault(CompileError, (literal(cause), literal(remedy))))
    sweep.copy(s)
    for x in filter(sweep.travels, s.results):
        sweep.shadows[x] = sweep.zeros_like(sweep(x))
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
        return b.read(sweep.settled(x)) if touched and sweep.activity.is_needed(x) else None

    def as_it_was(x: Value) -> Value:
        snapshot = sweep.forward.snapshots.get((s, x))
        return sweep.residuals.restore_ref(sweep.frame, snapshot, x) if snapshot else sweep.primal(x)

    cotangents = [cotangent(x) for x in s.results]
    if not any(cotangents):
        return
    operands, results = list(map(as_it_was, s.operands)), list(map(as_it_was, s.results))
    wanted = [x in sweep.activity for x in s.operands]
    for k, slope in routine.pullback(Reversal(b, operands, results, cotangents, wanted)).items():
        x = s.operands[k]
        if wanted[k] and x.is_memory:
            b.perform(ops.ACCUMULATE, sweep.settled(x), b.cast(slope, x.dtype), by="add", adjoint=True)
        elif wanted[k]:
            sweep.add(x, slope)
