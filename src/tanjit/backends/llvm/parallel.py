"""Emit a loop marked `parallel` as a function over a range of its trips, for the thread pool.

How the trips are cut into chunks depends only on the size and the number of threads, and the chunks' totals are
combined in order, so a result is the same from run to run.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from tanjit.backends.llvm import arithmetic
from tanjit.backends.llvm.text import V, literal
from tanjit.backends.llvm.values import Record, Slots
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Region, Statement, Value

if TYPE_CHECKING:
    from tanjit.backends.llvm.functions import Emitter

GRAIN = 100_000
"""The work, roughly in additions, that pays for a second thread."""
_MAX_CHUNKS = 64


def cost_of(body: Region) -> int:
    """Of one trip of the innermost loop."""
    return (
        sum(
            s.op.cost if isinstance(s.op, ew.Elementwise) else 1
            for s in body.walk()
            if not (s.results and s.results[0].is_index)
        )
        + 1
    )


def counts_of(loop: Statement) -> list[Value]:
    inner = next((s for s in loop.regions[0].statements if s.op is ops.LOOP), None)
    return [loop.operands[0], *(counts_of(inner) if inner else ())]


def is_worthwhile(e: Emitter, loop: Statement) -> bool:
    most, counts = cost_of(loop.regions[0]), counts_of(loop)
    for count in counts:
        most *= count.form.high
    if e.loop_depth < 2 or len(counts) > 1:
        return most >= GRAIN
    # A row inside two loops is usually short, and even a direct call would show.
    return (counts[0].form.example or 0) * cost_of(loop.regions[0]) >= GRAIN // 8


def emit(e: Emitter, kernel: Emitter, loop: Statement, trips: V) -> list[Any]:
    w, (body,) = e.w, loop.regions
    captured = body.free_values()
    shared, totals = Record([x.type for x in captured]), Record([x.type for x in loop.results[1:]])
    name = _define(kernel, loop, captured, shared, totals)
    environment = w.alloca(f"[{shared.size + _MAX_CHUNKS * totals.size} x i8]")
    shared.store(w, environment, e.all(captured))
    work = literal(cost_of(body))
    for count in counts_of(loop):
        work = w.mul(work, e(count)) if count.region is None or not body.encloses(count.region) else work
    chunks = w.call("tj_parallel", "i64", V(f"@{name}", "ptr"), environment, trips, w.binary("sdiv", work, GRAIN))
    result = Slots(w, totals.types)
    result.set(e.all(loop.operands[1:]))
    if loop["reductions"]:
        with w.counting(literal(0), chunks) as chunk:
            parts = totals.load(w, w.offset(environment, w.add(w.mul(chunk, totals.size), shared.size)))
            steps = zip(loop["reductions"], loop.results[1:], result.get(), parts)
            result.set([arithmetic.emit(w, ew.TABLE[by], x.dtype, [total, part]) for by, x, total, part in steps])
    return result.get()


def _define(kernel: Emitter, loop: Statement, captured: list[Value], shared: Record, totals: Record) -> str:
    w, module = kernel.w, kernel.w.module
    parameters = environment, start, stop, chunk = (
        V("%shared", "ptr"),
        V("%from", "i64"),
        V("%to", "i64"),
        V("%chunk", "i64"),
    )
    kernel.bind(captured, shared.load(w, environment))
    pairs = zip(loop["reductions"], loop.results[1:])
    first = [arithmetic.constant(x.dtype.type(ew.identity_of(ew.TABLE[by], x.dtype)), x.dtype) for by, x in pairs]
    totals.store(
        w,
        w.offset(environment, w.add(w.mul(chunk, totals.size), shared.size)),
        kernel.counted(loop, start, stop, first),
    )
    w.do("ret void")
    # Nests that differ only in their arrays share one kernel. Metadata matters only in which accesses have the same.
    numbers: dict[str, str] = {}
    code = re.sub(r"  ; .*", "", w.define("", parameters))
    key = re.sub(r"!\d+", lambda node: numbers.setdefault(node[0], f"!{len(numbers)}"), code)
    if key not in kernel.unit.kernels:
        name = kernel.unit.kernels[key] = f"kernel{len(kernel.unit.kernels)}"
        module.definitions[name] = w.define(f"internal void @{name}", parameters, "noinline")
    return kernel.unit.kernels[key]
