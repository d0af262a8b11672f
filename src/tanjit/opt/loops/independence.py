"""Mark loops `vector` and `parallel` where their iterations are proved independent.

    loop i < %n:                       loop i < %n, vector, parallel, reductions=(add,):
      write %y[i], exp(%x[i])    =>      the same
      %s = add %s, %y[i]

Iterations are independent if the loop carries only reductions that may be reordered, and they meet in memory only to
add to it, which marks the loop `sums`. A check must still raise as if the iterations had run in order: so on lanes it
has to come before every write, and on threads the loop may write nothing that the caller could see afterwards.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from tanjit.analysis import sizes
from tanjit.analysis.dependence import Dependences, only_adds
from tanjit.analysis.effects import nested, raises_itself, target_of, writes
from tanjit.analysis.memory import captured_memory
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.marks import UNMARKED, Marks
from tanjit.core.nodes import Program, Region, Statement, Value, uses
from tanjit.core.operands import Access, Loop
from tanjit.core.routines import Python
from tanjit.core.types import List, Scalar
from tanjit.errors import Rare
from tanjit.opt.scalar.scalarize import is_small

_SHORT = 6
"""Fewer iterations than this do not fill a vector."""
_LARGEST_ON_ONE_THREAD = 4096
"""Elements. On smaller matrices, BLAS starts no threads of its own."""


@dataclass(frozen=True)
class Obstacle:
    """Why a loop's iterations must run in order, in words for `explain`."""

    cause: str
    """Empty where it is the effect of the statement."""
    statement: Statement | None


def mark_independent(program: Program) -> Program:
    dependences = Dependences(program)
    for function in program.functions():
        _mark(function.body, dependences, threaded=False)
    return program


def _mark(region: Region, dependences: Dependences, threaded: bool) -> None:
    """The outermost loop that can have them gets the threads, and the innermost that is long enough the lanes."""
    for s in region.statements:
        if s.op is ops.LOOP and isinstance(s.position, Rare):
            s.marks = UNMARKED
            _mark(s.body, dependences, threaded)
            continue
        is_free = s.op is ops.LOOP and not s.marks.independent and not any(carried_dependences(s, dependences))
        if is_free:
            parallel = not threaded and not any(against_threads(s, dependences))
            reductions = tuple(op.name for x in Loop.of(s).carried if (op := dependences.combiner(x)))
            s.marks = Marks(reductions, parallel=parallel, sums=bool(dependences.contended(s)))
        if threaded and s.marks.parallel:
            s.marks = replace(s.marks, parallel=False)
        for inner in s.regions:
            _mark(inner, dependences, threaded or s.marks.parallel)
        if is_free:
            s.marks = replace(s.marks, vector=not any(against_lanes(s, dependences)))
        elif s.marks.independent and not s.marks.vector and _is_worth_lanes(s):
            s.marks = replace(s.marks, vector=True)


def _is_worth_lanes(loop: Statement) -> bool:
    """For a nest whose short last axis was unrolled: unless it has planes, lanes would take its elements one by one."""
    inside = loop.body.statements
    if not all(isinstance(s.op, ew.Elementwise) or s.op in ops.ACCESSES for s in inside):
        return False
    is_strided = any(_is_strided(s, loop) for s in inside if s.op in ops.ACCESSES)
    is_long = sizes.trip_count_of(loop) >= _SHORT
    return (is_long and not is_strided) or any(sizes.own_cost(s) >= ew.EXPENSIVE for s in inside)


def carried_dependences(loop: Statement, dependences: Dependences) -> Iterator[Obstacle]:
    parts = Loop.of(loop)
    if not parts.is_counted:
        yield Obstacle("its trip count is not known when it starts", parts.again.statement)
    for x in parts.carried:
        if not dependences.combiner(x):
            yield Obstacle("each iteration needs a value from the iteration before", x.next.statement)
    yield from (Obstacle("", s) for s in nested(loop) if s.op is ops.EFFECT)
    for group in dependences.contended(loop):
        if not only_adds(group):
            writer = next(s for s in group if writes(s))
            yield Obstacle("one iteration may write what another uses" if writer.op in ops.ACCESSES else "", writer)


def against_lanes(loop: Statement, dependences: Dependences) -> Iterator[Obstacle]:
    """For a loop that has no dependences."""
    written = False
    for s in (loop, *loop.body.walk()):
        if s.op is ops.LOOP and _is_a_sparse_row(s):
            yield Obstacle("it goes through rows of a sparse matrix, which are seldom long", s)
    for s in loop.body.walk():
        private = s.op in (ops.ALLOC, ops.PACK) and is_small(s.result) and dependences.aliases[s.result].is_local
        private &= "zeroed" not in s.attributes
        private |= _is_on_own_stack(s, loop.body)
        plain = isinstance(s.op, ew.Elementwise) or s.op in (*ops.ACCESSES, ops.CHECK)
        if not (private or plain or (s.regions and not any(x.is_memory for x in s.results))):
            yield Obstacle("", s)
        elif s.marks.vector and not _is_better_outside(s, loop):
            yield Obstacle("a loop inside it has the lanes", s)
        inside = [s, *s.body.walk()] if s.op is ops.LOOP else [s]
        written |= any(x.op in ops.STORES and not dependences.is_private(Access.of(x).ref, loop.body) for x in inside)
        if written and (check := next((x for x in inside if raises_itself(x)), None)):
            yield Obstacle("it may raise after it has written", check)


def _is_on_own_stack(s: Statement, body: Region) -> bool:
    """Whether it makes a list of numbers, or pushes on or pops one that the iteration has made."""
    if s.op not in (ops.LIST, ops.PUSH, ops.POP):
        return False
    items = s.result if s.op is ops.LIST else s.operands[0]
    is_own = bool(items.made_by(ops.LIST)) and body.encloses(items.region)
    return is_own and all(isinstance(x, Scalar) for x in items.fields)


def _is_a_sparse_row(loop: Statement) -> bool:
    """Whether it gathers or scatters with little arithmetic, as many times as an outer loop reads from an array."""
    body = loop.body
    indices = (x for s in body.statements if s.op in ops.ACCESSES for x in Access.of(s).indices)
    return (
        any(_is_read_in_a_loop(atom.source) for atom in Loop.of(loop).limit.form.terms if atom.region)
        and any(body.encloses(atom.region) and atom.source.statement for x in indices for atom in x.form.terms)
        and all(sizes.own_cost(s) < ew.EXPENSIVE for s in body.walk())
    )


def _is_read_in_a_loop(x: Value, depth: int = 6) -> bool:
    if (s := x.statement) is None or not (x.region and x.region.repeats) or not depth:
        return False
    return s.op is ops.READ or (
        isinstance(s.op, ew.Elementwise) and any(_is_read_in_a_loop(y, depth - 1) for y in s.operands)
    )


def _is_better_outside(inner: Statement, outer: Statement) -> bool:
    """Whether the inner loop is too short for lanes, or goes down columns that the outer one has side by side."""
    if sizes.trip_count_of(outer) < _SHORT:
        return False
    inside = [s for s in inner.body.walk() if s.op in ops.ACCESSES]
    if Loop.of(outer).counter.form.newest in Loop.of(inner).limit.form.terms:  # the lanes would end one by one
        inside = [s for s in inside if any(inner.body.encloses(x.region) for x in Access.of(s).indices)]
    ours, theirs = (sum(_is_strided(s, loop) for s in inside) for loop in (inner, outer))
    return sizes.trip_count_of(inner) < _SHORT or theirs < ours


def _is_strided(access: Statement, loop: Statement) -> bool:
    """Whether lanes of this loop would take their elements one by one."""
    ref, counter = Access.of(access).ref, Loop.of(loop).counter.form.newest
    steps: dict[int, int] = {}
    for axis, x in enumerate(Access.of(access).indices):
        if any(loop.body.encloses(atom.region) and atom.source.statement for atom in x.form.terms):
            return True
        steps |= {axis: abs(x.form.terms[counter])} if counter in x.form.terms else {}
    if not steps:
        return access.op is ops.ACCUMULATE
    return not ref.ref.layout.unit or steps != {ref.ref.order[-1]: 1}


def against_threads(loop: Statement, dependences: Dependences) -> Iterator[Obstacle]:
    """For a loop that has no dependences."""
    body, aliases, inside = loop.body, dependences.aliases, nested(loop)
    seen = any(aliases[x].outlives_errors for x in writes(loop))
    lists = {x for x in captured_memory(body) if isinstance(x.type, List)}
    for s in inside:
        if seen and raises_itself(s):
            yield Obstacle("it writes to an argument, and may raise", s)
        elif s.op is ops.CALL and loop in nested(s):  # after a RecursionError, each other chunk would start again
            yield Obstacle("it calls the function that it is in", s)
        elif s is not loop and _needs_the_caller(s, lists):
            yield Obstacle("", s)
        elif taker := _takes_threads(s):
            yield Obstacle(f"{taker} has the threads", s)
    for group in dependences.contended(loop):
        target = Access.of(group[0]).ref
        is_one = not body.encloses(target.region) and all(target_of(s) is target for s in group)
        overhead = sizes.elements(target) * dependences.target.thresholds.work_per_private_sum
        if not is_one or overhead > sizes.total_work(loop):
            yield Obstacle("several iterations may add to one element", group[0])


def _takes_threads(s: Statement) -> str | None:
    if s.op not in (ops.EXTERN, ops.GEMM) or max(map(sizes.elements, s.operands)) <= _LARGEST_ON_ONE_THREAD:
        return None
    return "BLAS" if s.op is ops.GEMM else s["routine"].takes_threads(s.results)


def _needs_the_caller(s: Statement, lists: set[Value]) -> bool:
    """Whether it calls Python, hands an array to an error, or would count a reference to what other threads have."""
    if s.op is ops.CHECK:
        return any(x.is_memory for x in s.operands)
    if s.op is ops.EXTERN:
        return isinstance(s["routine"], Python)
    gives_numbers = s.op in (ops.GET, ops.LENGTH) and not any(x.is_memory for x in s.results)
    return not gives_numbers and not lists.isdisjoint(uses(s))
