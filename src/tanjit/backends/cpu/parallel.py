"""Emit a loop marked `parallel` as a function over a range of its iterations, for the thread pool.

How the iterations are cut into chunks depends only on the size and the number of threads, and what the chunks add up is
combined in order, so a result is the same from run to run. Each chunk allocates in a context of its own, and borrows
the arrays from around the loop without counting references. If several chunks fail, the first one's error is raised.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tanjit.analysis import sizes
from tanjit.analysis.effects import nested
from tanjit.backends.cpu.functions import FunctionEmitter
from tanjit.backends.cpu.outlining import Pieces
from tanjit.backends.cpu.runtime import interrupts
from tanjit.backends.llvm import arithmetic
from tanjit.backends.llvm.heap import CONTEXT, DETAILS
from tanjit.backends.llvm.text import NULL, V, Writer, literal
from tanjit.backends.llvm.values import Record, Slots, Strided, address, each_index, load_element, store_element
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Const, Region, Statement, Value
from tanjit.core.operands import Access, Check, Loop
from tanjit.core.target import Target
from tanjit.core.types import Ref, copied

_MAX_CHUNKS = 64
_WORK_PER_ELEMENT = 6
"""Of adding a private sum to the total."""
_SITES, _SHARED = 24, 32
"""Places in the environment."""
_STATUS, _PARTS = 0, 8
"""Places in a chunk's report. The details of its error come after its parts of the sums."""
CHUNK_PARAMETERS = V("%from", "i64"), V("%to", "i64"), V("%chunk", "i64")
"""What the pool passes to a kernel, after its environment."""


def is_worthwhile(s: Statement, depth: int, target: Target) -> bool:
    """Whether it should be able to use threads. The sizes of each call then decide whether it does."""
    loop, grain = Loop.of(s), target.thresholds.work_per_thread
    if depth < 2 or any(inner.op is ops.LOOP for inner in loop.body.statements):
        return loop.limit.form.high * _most_work(loop.body) >= grain
    # A row inside two loops is usually short, and even a direct call would show.
    return sizes.trip_count_of(s) * sizes.work_of(loop.body) >= grain // 8


def _most_work(region: Region) -> int:
    return sum(
        sizes.own_cost(s) + (Loop.of(s).limit.form.high if s.op is ops.LOOP else 1) * sum(map(_most_work, s.regions))
        for s in region.statements
    )


def _work(e: FunctionEmitter, region: Region, body: Region) -> V:
    """Of one run of a region inside `body`, by the counts that are known before the loop, and guesses for the rest."""
    w = e.w
    total = literal(sum(map(sizes.own_cost, region.statements)) + 1, "double")
    for s in region.statements:
        for inner in s.regions:
            part = _work(e, inner, body)
            if s.op is ops.LOOP:
                loop = Loop.of(s)
                is_known = loop.is_counted and not body.encloses(loop.limit.region)
                part = w.mul(part, w.convert("sitofp", e(loop.limit), "double") if is_known else sizes.trip_count_of(s))
            total = w.add(total, part)
    return total


def _makes_calls(loop: Statement) -> bool:
    """The callee may allocate, fail or look for signals."""
    return any(s.op is ops.CALL for s in loop.body.walk())


def _float_constants(body: Region) -> list[Value]:
    """The floats in which one use of a helper may differ from the next. Passed in, they let the two share a kernel."""
    used = dict.fromkeys(x for s in body.walk() for x in s.operands if isinstance(x, Const) and x.dtype.kind == "f")
    return [x for x in used if x.value not in (0, 1, -1)]


def emit(e: FunctionEmitter, kernel: FunctionEmitter, s: Statement, iterations: V) -> list[Any]:
    w, loop = e.w, Loop.of(s)
    sums = [Access.of(group[0]).ref for group in e.unit.dependences.contended(s)] if s.marks.sums else []
    captured = loop.body.free_values() + (_float_constants(loop.body) if w.module.is_large else [])
    parts = Record([*(x.type for x in loop.results), *(copied(x.type) for x in sums)])
    shared, first_site = Record([x.type for x in captured]), len(e.unit.sites)
    polls = e.unit.polls
    name = _define(kernel, s, captured, sums, parts)
    makes_calls = _makes_calls(s)
    polled = CONTEXT if e.unit.polls > polls or makes_calls else NULL
    reported = ([x.type for x in Check.of(inner).details] for inner in nested(s) if inner.op is ops.CHECK)
    details = max((Record(types).size for types in reported), default=0)
    may_fail = len(e.unit.sites) > first_site or makes_calls
    report_size = _PARTS + parts.size + details + -details % 8

    # The environment holds the context, the reports' place and size, the sites so far, and what the loop captures.
    reports = w.scratch(_MAX_CHUNKS * report_size + _SHARED + shared.size)
    environment = w.offset(reports, _MAX_CHUNKS * report_size)
    for k, field in enumerate((CONTEXT, reports, literal(report_size))):
        w.store(environment, field, 8 * k)
    if may_fail:
        w.store(environment, e.status(first_site), _SITES)
    shared.store(w, w.offset(environment, _SHARED), e.all(captured))
    grain = w.module.target.thresholds.work_per_thread
    work = w.mul(w.mul(_work(e, loop.body, loop.body), w.convert("sitofp", iterations, "double")), 1 / grain)
    if sums:
        work = w.intrinsic("minnum", work, w.sub(_best_chunks(w, w.mul(work, float(grain)), e.all(sums)), 1.0))
    grains = w.convert("fptosi", w.intrinsic("minnum", w.intrinsic("maxnum", work, 0.0), 1e9), "i64")
    entry, cheap = e.hole(V(f"@{name}", "ptr")), literal(not sums, "i1")
    chunks = w.call("tj_parallel", "i64", entry, environment, iterations, grains, cheap, polled)

    if may_fail:
        with w.counting(literal(0), chunks, is_hot=False) as chunk:
            status = w.load(report := w.offset(reports, w.mul(chunk, report_size)), "i32", _STATUS)
            with w.when(w.compare("ne", status, 0), likely=False):
                place = w.offset(report, _PARTS + parts.size)
                w.call("tj_take_over", "void", CONTEXT, chunk, chunks, place, literal(details))
                w.leave(f"ret {status}")
    totals = Slots(w, [x.type for x in loop.results], e.all(loop.first))
    if parts.types:
        with w.counting(literal(0), chunks, is_hot=False) as chunk:
            found = parts.load(w, w.offset(reports, w.add(w.mul(chunk, report_size), _PARTS)))
            steps = zip(s.marks.reductions or (), loop.results, totals.get(), found)
            totals.set([arithmetic.emit(w, ew.TABLE[by], x.dtype, [total, part]) for by, x, total, part in steps])
            for x, part in zip(sums, found[len(loop.results) :]):
                with w.when(w.compare("ne", chunk, 0)):
                    _add_up(w, e(x), part, x.ref)
                    w.call("tj_free", "void", w.call("tj_context_of", "ptr", CONTEXT, chunk), part.owner)
    if polled is CONTEXT:  # chunks that were stopped have left their work undone
        interrupts.poll(e)
    return totals.get()


def _best_chunks(w: Writer, work: V, sums: Sequence[Strided]) -> V:
    """Each chunk's private sums are added up in turn, so the time is `work / chunks + chunks * overhead`."""
    sizes = (functools.reduce(w.mul, x.extents, literal(_WORK_PER_ELEMENT)) for x in sums)
    overhead = w.convert("sitofp", functools.reduce(w.add, sizes, literal(1)), "double")
    return w.intrinsic("sqrt", w.binary("div", work, overhead))


def _add_up(w: Writer, total: Strided, part: Strided, type: Ref) -> None:
    with each_index(w, total.extents, type.order) as at:
        terms = [load_element(w, address(w, ref, at), type.dtype) for ref in (total, part)]
        store_element(w, address(w, total, at), arithmetic.emit(w, ew.ADD, type.dtype, terms), type.dtype)


def _define(e: FunctionEmitter, loop: Statement, captured: list[Value], sums: Sequence[Value], parts: Record) -> str:
    """The first chunk adds to the arrays in `sums` themselves, and each other chunk to zeros of its own."""
    w, first_site = e.w, len(e.unit.sites)
    shared, report, (start, stop, chunk) = V("%shared", "ptr"), V("%report", "ptr"), CHUNK_PARAMETERS
    e.held = pieces = Pieces(e)
    # Counted from the first, its sites don't set it apart from a kernel that is otherwise the same.
    e.status = lambda site: w.add(w.load(shared, "i32", _SITES - _SHARED), site - first_site)
    held = Record([x.type for x in captured]).load(w, shared)
    e.bind(captured, [replace(x, owner=NULL) if isinstance(x, Strided) else x for x in held])
    passed = {e(x): given for x, given in zip(captured, held) if isinstance(x, Const)}
    e.hole = lambda constant: passed.get(constant, constant)
    own = []
    for x in sums:
        target, made = Slots(w, [x.type], [e(x)]), Slots(w, [copied(x.type)], [e(x)])
        with w.when(w.compare("ne", chunk, 0)):
            zeros = e.buffer(loop, x.ref, e(x).extents, local=False)
            with each_index(w, zeros.extents, x.ref.order) as at:
                store_element(w, address(w, zeros, at), arithmetic.constant(-x.dtype.type(0), x.dtype), x.dtype)
            target.set([zeros])
            made.set([zeros])
        e.bind([x], [replace(target.get()[0], owner=NULL)])
        own += made.get()
    first = [arithmetic.identity(by, x.dtype) for by, x in zip(loop.marks.reductions or (), Loop.of(loop).results)]
    parts.store(w, w.offset(report, _PARTS), [*e.counted(loop, start, stop, first), *own])
    w.do("ret i32 0")
    pieces.finish()
    key = w.essence()  # nests that differ only in their arrays share one kernel
    if key not in e.unit.kernels:
        name = e.unit.kernels[key] = f"kernel{len(e.unit.kernels)}"
        body, parameters = f"{name}.iterations", [CONTEXT, shared, report, *CHUNK_PARAMETERS]
        w.module.definitions[body] = w.define(f"internal i32 @{body}", parameters, "alwaysinline")
        needs_context = len(e.unit.sites) > first_site or _makes_calls(loop)
        _define_entry(w.module.writer(), name, parts, needs_context)
    return e.unit.kernels[key]


def _define_entry(w: Writer, name: str, parts: Record, needs_context: bool) -> None:
    parameters = environment, *_, chunk = V("%environment", "ptr"), *CHUNK_PARAMETERS
    report = w.offset(w.load(environment, "ptr", 8), w.mul(w.load(environment, "i64", 16), chunk))
    context = w.load(environment, "ptr")
    if needs_context:
        context = w.call("tj_context_of", "ptr", context, chunk)
        with w.when(w.compare("ne", chunk, 0)):
            w.store(context, w.offset(report, _PARTS + parts.size), DETAILS)
    status = w.call(f"{name}.iterations", "i32", context, w.offset(environment, _SHARED), report, *CHUNK_PARAMETERS)
    w.store(report, status, _STATUS)
    w.do("ret void")
    w.module.definitions[name] = w.define(f"internal void @{name}", parameters, "noinline")
