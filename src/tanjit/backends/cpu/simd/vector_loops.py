"""Emit a loop marked `vector` on SIMD lanes, at the host's own width. Its body has up to three forms.

The fast form has no mask. It runs where a whole vector lies inside the loop and inside every shifted operand, and it
tries a derivative's products as ordinary ones. The masked form takes the edges, and what gave a NaN in the fast one.
The scalar form takes the edges of a loop with strides, and the iterations among which one is about to raise.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from tanjit.analysis import sizes
from tanjit.analysis.graphs import grouped
from tanjit.analysis.uniformity import Increments, increments_of, is_contiguous
from tanjit.backends.cpu.functions import FunctionEmitter
from tanjit.backends.cpu.simd.body import LaneVariable, Shortcuts, VectorBody
from tanjit.backends.cpu.simd.lane_lists import LaneList
from tanjit.backends.cpu.simd.lane_memory import across, lane_numbers
from tanjit.backends.llvm import arithmetic
from tanjit.backends.llvm.text import NO, V, Variable, Writer
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Const, Region, Statement, Value
from tanjit.core.operands import Access, Loop
from tanjit.core.types import real_dtype

_FEW_CARRIED, _MANY_ITERATIONS = 10, 512
_KEEP_A_NAN = (ew.ADD, ew.SUBTRACT, ew.MULTIPLY, ew.NEGATIVE, ew.DIVIDE, ew.CHAIN, ew.WHERE)
_MOST_LANES = 32
_SHORT_LOOP, _SHORT_BODY = 64, 12
"""In iterations, and in statements."""


def is_possible(body: Region) -> bool:
    return not any(not x.is_memory and x.dtype.char == "e" for s in body.walk() for x in (*s.operands, *s.results))


def emit(e: FunctionEmitter, loop: Statement, start: V, stop: V, first: Sequence[Any]) -> list[Any]:
    w, body, results = e.w, loop.body, Loop.of(loop).results
    increments, inside = increments_of(body), list(body.walk())
    accesses = {s: Access.of(s) for s in inside if s.op in ops.ACCESSES}
    raises = any(s.op is ops.CHECK for s in inside)
    straight = not any(s.regions for s in body.statements)
    contiguous = all(is_contiguous(s, increments) for s in accesses)
    masked = not straight or (not raises and contiguous)
    has_fast_form = straight and not (masked and _is_short_in_large_program(e, loop))
    width = _lanes_in_register(w, increments, accesses.values())
    if (contiguous and masked and _is_plain_sum(loop, inside)) or _waits_on_itself(loop, inside):
        width *= 2  # a second register hides the latency
    combiners = [(by, x.dtype) for by, x in zip(loop.marks.reductions or (), results)]
    starts = [arithmetic.identity(by, dtype) for by, dtype in combiners]
    carried, singles = [LaneVariable(w, x, width) for x in starts], [LaneVariable(w, x, 1) for x in first]
    totals = {
        s: (LaneVariable(w, arithmetic.constant(-x.ref.dtype.type(0), x.ref.dtype), width), Variable(w, NO))
        for s, x in accesses.items()
        if _adds_to_one_element(s, body) and not (raises and e.unit.aliases[x.ref].outlives_errors)
    }
    lists = {s.result: LaneList(e, s, body, increments, width) for s in inside if s.op is ops.LIST}

    outer, e.in_nest = e.in_nest, True
    counter, (head, edge, scalar, done) = Variable(w, start), map(w.name, ("head", "edge", "scalar", "done"))
    low, high, edges = _interior(e, body, increments, start, stop) if has_fast_form else (start, stop, [])
    shortcuts = Shortcuts(edges, *_plain_products(e, body)) if has_fast_form else Shortcuts()
    last = w.sub(high, width)
    w.jump(head)
    w.place(head)
    if has_fast_form:
        fast, rest, retreat = w.name("fast"), w.name("rest"), edge if masked else scalar
        w.fork(w.both(w.compare("sge", counter.get(), low), w.compare("sle", counter.get(), last)), fast, rest)
        w.place(fast)
        VectorBody(e, increments, width, None, totals, lists, retreat, shortcuts).run(body, k := counter.get(), carried)
        counter.set(k := w.binary("add nsw", k, width))
        w.do(f"br {w.compare('sle', k, last)}, label %{fast}, label %{rest}{keep_loop(w)}")
        w.place(rest)
    w.fork(w.compare("slt", counter.get(), stop), edge if masked else scalar, done)
    repeats = not has_fast_form or bool(edges or shortcuts.plain or raises)
    if masked:
        w.place(edge)
        mask = w.compare("slt", lane_numbers(width), w.sub(stop, k := counter.get()))
        VectorBody(e, increments, width, mask, totals, lists, scalar).run(body, k, carried)
        counter.set(w.binary("add nsw", k, width))
        if repeats:
            w.jump(head, keep_loop(w))
        else:
            w.jump(done)
    if raises or not masked:
        w.place(scalar)
        e.bind(body.parameters, [k := counter.get(), *(cell.get() for cell in singles)])
        for cell, x in zip(singles, e.region(body)[1:]):
            cell.set(x)
        counter.set(w.binary("add nsw", k, 1))
        w.jump(head if repeats else rest, keep_loop(w))
    w.place(done)
    e.in_nest = outer
    for items in lists.values():
        items.release()
    for s, (total, touched) in totals.items():
        with w.when(touched.get()):
            ref, indices = accesses[s].ref, accesses[s].indices
            e.accumulate(s, e(ref), across(w, ew.ADD, ref.dtype, total.get()), *e.all(indices))
    return [
        arithmetic.emit(w, ew.TABLE[by], dtype, [single.get(), across(w, ew.TABLE[by], dtype, total.get())])
        for (by, dtype), total, single in zip(combiners, carried, singles)
    ]


def _lanes_in_register(w: Writer, increments: Increments, accesses: Iterable[Access]) -> int:
    """For the widest number that the loop computes or touches, indices aside."""
    computed = (x for x in increments if not x.is_index and not x.made_by(ops.LIST))
    widest = max((real_dtype(x.dtype).itemsize for x in (*computed, *(access.ref for access in accesses))), default=8)
    return min(w.module.target.vector_bytes // widest, _MOST_LANES)


def _is_plain_sum(loop: Statement, inside: list[Statement]) -> bool:
    """Whether it does little but carry one total, itself or in an inner loop."""
    loops = (Loop.of(s) for s in (loop, *inside) if s.op is ops.LOOP)
    has_sum = any(len(each.results) == 1 and len(each.body.statements) < _SHORT_BODY for each in loops)
    return has_sum and len(inside) < 2 * _SHORT_BODY


def _is_short_in_large_program(e: FunctionEmitter, loop: Statement) -> bool:
    """As over the directions of a Jacobian. Where masks have registers of their own, one form is then enough."""
    module, room = e.w.module, -Loop.of(loop).limit.form + _SHORT_LOOP
    return module.is_large and module.target.vector_bytes >= 64 and e.unit.dependences.facts.prove([room])


def _waits_on_itself(loop: Statement, inside: list[Statement]) -> bool:
    """Whether it is long, and its time goes to an inner recurrence, whose latency a second register would hide."""
    inner = [s for s in inside if s.op is ops.LOOP and not s.marks.independent and len(s.results) > 1]
    is_plain = all(len(s.results) <= _FEW_CARRIED for s in inner)
    return bool(inner) and is_plain and sizes.trip_count_of(loop) >= _MANY_ITERATIONS


def keep_loop(w: Writer) -> str:
    """The note on a back edge that has LLVM neither vectorise the loop nor unroll it."""
    hints = map(w.module.node, ('!"llvm.loop.isvectorized", i32 1', '!"llvm.loop.unroll.disable"'))
    return ", !llvm.loop " + w.module.node(", ".join(["{self}", *hints]))


def _adds_to_one_element(s: Statement, body: Region) -> bool:
    fixed = not any(body.encloses(x.region) for x in (Access.of(s).ref, *Access.of(s).indices))
    return s.op is ops.ACCUMULATE and s["by"] == "add" and fixed


def _plain_products(e: FunctionEmitter, body: Region) -> tuple[frozenset[Statement], list[Value]]:
    """The `chain`s whose NaN would show in what the body stores or carries, and those places.

    The body's writes must be able to wait until its end.
    """
    users = grouped((x, s) for s in body.statements for x in s.operands)
    written = set()
    for s in body.statements:
        if s.op in ops.STORES:
            written.add(e.unit.aliases[Access.of(s).ref])
        elif s.op in (ops.READ, ops.READ_IF) and e.unit.aliases[Access.of(s).ref] in written:
            return frozenset(), []
    shows: set[Value] = set()
    for s in reversed(body.statements):
        if s.op in _KEEP_A_NAN and all(not user.results or user.result in shows for user in users.get(s.result, ())):
            shows.add(s.result)
    plain = frozenset(
        s for s in body.statements if s.op is ew.CHAIN and s.result in shows and s.result.dtype.kind == "f"
    )
    reached: dict[Value, None] = {}
    for s in body.statements:
        if s.results and (s in plain or any(x in reached for x in s.operands)):
            reached[s.result] = None
    return plain, [x for x in reached if x in body.yields or any(not user.results for user in users.get(x, ()))]


def _interior(e: FunctionEmitter, body: Region, increments: Increments, low: V, high: V) -> tuple[V, V, list[Value]]:
    """The range of the counter over which the `within` tests of shifted operands hold, and those tests."""
    w, counter, edges = e.w, body.counter, []
    masks = [Access.of(s).condition for s in body.statements if s.op is ops.READ_IF]
    masks += [s.operands[0] for s in body.statements if s.op is ew.WHERE and _is_edge_test(s.operands[0])]
    seen = set()
    while masks:
        mask = masks.pop()
        if mask in seen or isinstance(mask, Const):
            continue
        seen.add(mask)
        if mask.region is not body:
            high = w.select(e(mask), high, low)
            edges.append(mask)
        elif both := mask.made_by(ew.AND):
            masks += both.operands
        elif (test := mask.made_by(ew.WITHIN)) and test.operands[1].region is not body:
            shift = (counter.form - test.operands[0].form).static
            if shift is not None:
                low = w.intrinsic("smax", low, shift)
                high = w.intrinsic("smin", high, w.add(e(test.operands[1]), shift))
                edges.append(mask)
    return low, high, edges


def _is_edge_test(mask: Value) -> bool:
    both = mask.made_by(ew.AND)
    return all(map(_is_edge_test, both.operands)) if both else mask.made_by(ew.WITHIN) is not None
