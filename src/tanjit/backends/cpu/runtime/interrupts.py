"""Where compiled code looks whether Python has a signal to handle, such as Ctrl-C. `interrupts.ll` does the rest.

It looks at each recursive call, and at each iteration of a loop that could run for long. A loop that does a little for
each element of an array is left as it is: like a NumPy function, it ends soon.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tanjit.analysis import sizes
from tanjit.backends.cpu.functions import FunctionEmitter
from tanjit.backends.llvm.heap import CONTEXT, tag
from tanjit.backends.llvm.text import V, literal
from tanjit.backends.llvm.values import Slots
from tanjit.core import ops
from tanjit.core.nodes import Statement
from tanjit.core.operands import Access, Loop
from tanjit.core.symbolic.affine import Atom

FEW_ITERATIONS = 1024
_LITTLE_WORK = 64
"""In additions. Beside more than this, looking is free."""
_BLOCK = 2**16


def may_be_long(loop: Statement, counters: Sequence[Atom] = (), iterations: int = 1) -> bool:
    """The loops around it have these `counters`, beside the short ones, which make so many `iterations`."""
    parts = Loop.of(loop)
    body, most = parts.body, max(parts.limit.form.high, 1)
    if iterations * most <= FEW_ITERATIONS:
        iterations *= most
    else:
        counters = [*counters, parts.counter.form.newest]
    own, inner, regions = list[Statement](), list[Statement](), [body]
    for region in regions:
        for s in region.statements:
            (inner if s.op is ops.LOOP else own).append(s)
            regions += s.regions if s.op is not ops.LOOP else ()
    if any(s.op in (ops.GEMM, ops.CALL) or s.op in ops.EXTERNS for s in own):
        return True
    if inner or not counters:
        return any(may_be_long(s, counters, iterations) for s in inner)
    is_light = loop.marks.vector or sum(map(sizes.own_cost, own)) <= _LITTLE_WORK
    return not (is_light and parts.is_counted and any(_moves_with(s, counters) for s in body.statements))


def _moves_with(s: Statement, counters: Sequence[Atom]) -> bool:
    """Whether it touches another element in each iteration."""
    if s.op in (ops.PUSH, ops.POP):
        return len(counters) == 1
    indices = [x.form for x in Access.of(s).indices if x.is_index] if s.op in ops.ACCESSES else []
    axes = {next((k for k, form in enumerate(indices) if counter in form.terms), None) for counter in counters}
    return None not in axes and len(axes) == len(counters)


def poll(e: FunctionEmitter) -> None:
    w = e.w
    e.unit.polls += 1
    alarm = w.let(f"load volatile i8, {w.module.external('tj_alarm')}{tag(w, 'alarm')}", "i8")
    with w.when(w.compare("ne", alarm, 0), likely=False):
        # It touches nothing that this code does, so what is in registers may stay there.
        stop = w.call("tj_attend", "i1", CONTEXT, attributes="cold memory(inaccessiblemem: readwrite)")
        with w.when(stop):
            w.leave("ret i32 -1")


def in_blocks(
    e: FunctionEmitter, loop: Statement, start: V, stop: V, first: Sequence[Any], run: Callable[..., Sequence[Any]]
) -> list[Any]:
    """Run a loop on SIMD lanes a block of iterations at a time, and look between the blocks."""
    w, carried = e.w, Slots(e.w, [x.type for x in Loop.of(loop).results], first)
    last = w.binary("sdiv", w.sub(w.sub(w.intrinsic("smax", stop, start), start), 1), _BLOCK)
    with w.counting(literal(0), w.add(last, 1), is_hot=False) as block:
        poll(e)
        low = w.add(start, w.mul(block, _BLOCK))
        carried.set(run(e, loop, low, w.select(w.compare("eq", block, last), stop, w.add(low, _BLOCK)), carried.get()))
    return carried.get()
