"""Say what became of each array expression and each loop: fused, vectorised, threaded, and if not, why.

The reasons are the passes' own, got by asking them again.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator

from tanjit.analysis import sizes
from tanjit.analysis.alias import Aliases
from tanjit.analysis.dependence import Dependences
from tanjit.analysis.memory import Memory
from tanjit.backends.cpu import parallel
from tanjit.backends.cpu.runtime import thread_count
from tanjit.backends.cpu.simd import vector_loops
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Program, Statement
from tanjit.core.operands import Loop
from tanjit.errors import Position, label
from tanjit.inspect.estimates import Estimates
from tanjit.inspect.findings import Finding, Topic, at, counted, is_called_back, lines
from tanjit.inspect.listing import Positions
from tanjit.inspect.origins import Reader
from tanjit.inspect.stages import Core
from tanjit.opt.arrays.schedule import Nest, is_sink, schedule
from tanjit.opt.loops.independence import Obstacle, against_lanes, against_threads, carried_dependences

BLAS = "the matrix product goes to BLAS"
_LISTS = (ops.LIST, ops.LENGTH, *ops.LIST_ACCESSES)


def unfused(program: Program) -> Iterator[Finding]:
    """Where fusion stopped, in a program that is about to be fused."""
    memory = Memory(Aliases(program), program.facts)
    regions = [*(f.body for f in program.functions()), *(inner for s in program.walk() for inner in s.regions)]
    for region in regions:
        if not any(map(is_sink, region.statements)):
            continue
        plan = schedule(region, memory, program.target)
        for x, reason in sorted(plan.stored.items(), key=lambda pair: pair[0].id):
            assert x.statement
            yield Finding(x.statement.position, f"stores a temporary array: {reason}", costly=True, topic=Topic.UNFUSED)
        nests = [step for step in plan.steps if isinstance(step, Nest)]
        for before, nest in itertools.pairwise(nests):
            here, there, apart = nest.position, before.position, nest.apart
            if _differ(before, nest) or (isinstance(apart, Statement) and apart.op is ops.LOOP):
                continue  # nobody expects it
            if isinstance(apart, Statement):
                apart = f"something between them {_doing(apart)}{at(apart.position, here)}"
            text = f"not fused with the loop before{at(there, here)}: {apart}"
            yield Finding(here, text, costly=True, topic=Topic.UNFUSED)


def fused_by_xla(hlo: str, positions: Positions) -> Iterator[Finding]:
    for row in Reader(positions).rows("final.hlo", hlo):
        if " fusion(" in row.text and (sources := [positions[name] for name in row.labels]):
            many = len({position[-1:] for position in sources}) > 1
            yield Finding(
                sources[0], f"{lines(sources, sources[0])} fused into " * many + "one kernel of XLA's", topic=Topic.LOOP
            )


def _differ(first: Nest, second: Nest) -> bool:
    """Whether their shapes differ in this very call."""
    a, b = first.sinks[0].space, second.sinks[0].space
    return len(a) != len(b) or any((m - n).example for m, n in zip(a, b))


def _doing(s: Statement) -> str:
    if s.op is ops.CHECK:
        return f"may raise {s['fault'].kind.__name__}"
    if s.op in ops.EXTERNS:
        return f"calls `{s['routine'].name}`"
    if s.op in _LISTS:
        return "uses a list or a tape"
    words = {ops.ALLOC: "allocates", ops.PACK: "allocates", ops.GEMM: "calls BLAS", ops.CALL: "makes a call"}
    words |= {ops.IF: "branches", ops.LOOP: "loops"} | dict.fromkeys(ops.VIEWS, "takes a view")
    return words.get(s.op, "needs the result")


def _is_straight(s: Statement) -> bool:
    return isinstance(s.op, ew.Elementwise) or s.op in ops.ACCESSES


def _said(loop: Statement, obstacles: Iterable[Obstacle]) -> str | None:
    """An obstacle in the algorithm comes first, since removing any other would not help."""
    found = min(obstacles, key=lambda x: not x.cause, default=None)
    if found is None or found.statement is None:
        return found.cause if found else None
    return (found.cause or f"it {_doing(found.statement)}") + at(found.statement.position, loop.position)


class Loops:
    def __init__(self, core: Core, estimates: Estimates, by_llvm: Callable[[], Collection[str]]) -> None:
        """`by_llvm` gives the labels of the statements that LLVM's own vectoriser took."""
        self.program, self.estimates, self.by_llvm = core.final, estimates, functools.cache(by_llvm)
        self.dependences = Dependences(core.final)
        # A position is one object through all passes, so this tells a loop from a nest on the same line.
        self.written = {id(s.position) for s in core.unfused.walk() if s.op is ops.LOOP}

    def findings(self) -> Iterator[Finding]:
        for s in self.program.walk():
            if s.op is ops.GEMM:
                yield Finding(s.position, BLAS)
            elif s.op is ops.LOOP and id(s.position) in self.written:
                if Loop.of(s).limit.form != 1:  # a `checkpoint` is a loop of one iteration
                    yield self._loop(s)
            elif s.op is ops.LOOP and all(id(x.position) in self.written for x in self.estimates.loops_around(s)):
                yield self._nest(s)

    def _nest(self, nest: Statement) -> Finding:
        inside = list(nest.body.walk())
        loops = [nest, *(s for s in inside if s.op is ops.LOOP)]
        work = [s for s in inside if isinstance(s.op, ew.Elementwise) and not s.result.is_index]
        stores = [s for s in inside if s.op in ops.STORES]
        sources = {s.position[-1:] for s in (*work, *stores, nest)}
        # A solver's loop may take in the work of the function that it was given.
        position = next((s.position for s in work if is_called_back(s.position, nest.position)), nest.position)
        shape = "one loop" if len(loops) == 1 else f"one nest of {len(loops)} loops"
        if len(sources) > 1:
            shape = f"{lines(sources, position)} fused into {shape}"
        elif len(work) > 1:
            shape = f"fused into {shape}"
        threaded = next((loop for loop in loops if loop.marks.parallel), nest)
        return self._joined(position, shape, self._lanes(loops[-1]), self._threads(threaded))

    def _loop(self, loop: Statement) -> Finding:
        innermost = not any(s.op is ops.LOOP for s in loop.body.walk())
        if loop.marks.independent or not (why := _said(loop, carried_dependences(loop, self.dependences))):
            lanes = self._lanes(loop) if innermost or loop.marks.vector else None
            return self._joined(loop.position, "a loop", lanes, self._threads(loop))
        if innermost and self._taken_by_llvm(loop):
            return Finding(loop.position, f"a loop, vectorised by LLVM, on one thread: {why}", topic=Topic.LOOP)
        # Steps in time are in order by their nature, and the work is in the loops that they hold.
        text = "a loop, not vectorised, on one thread" if innermost else "a loop, whose iterations run in order"
        return Finding(loop.position, f"{text}: {why}", costly=innermost, topic=Topic.LOOP)

    @staticmethod
    def _joined(position: Position, subject: str, *parts: tuple[str, bool] | None) -> Finding:
        said = [part for part in parts if part]
        whole = ", ".join([subject, *(text for text, _ in said)])
        return Finding(position, whole, any(costly for _, costly in said), topic=Topic.LOOP)

    def _taken_by_llvm(self, loop: Statement) -> bool:
        work = [s for s in loop.body.walk() if not (s.results and s.results[0].is_index)]
        return any(label(s.position) in self.by_llvm() for s in work)

    def _lanes(self, loop: Statement) -> tuple[str, bool]:
        body = loop.body
        if loop.marks.vector and vector_loops.is_possible(body):
            return "vectorised", False
        by_llvm = self._taken_by_llvm(loop)
        if loop.marks.independent and not loop.marks.vector and all(map(_is_straight, body.statements)):
            return "with its short last axis unrolled" + ", vectorised by LLVM" * by_llvm, False
        if by_llvm:
            return "vectorised by LLVM", False
        against = (against_lanes if loop.marks.independent else carried_dependences)(loop, self.dependences)
        why = _said(loop, against) or "it has float16"
        return f"not vectorised ({why})", True

    def _threads(self, loop: Statement) -> tuple[str, bool] | None:
        around = self.estimates.loops_around(loop)
        if any(outer.marks.parallel for outer in around):
            return None
        count = self.estimates.mean(loop, Loop.of(loop).limit)
        target = self.dependences.target
        small = count is not None and count * sizes.work_of(loop.body) < target.thresholds.work_per_thread
        if small or not parallel.is_worthwhile(loop, len(around), target):
            return (
                f"on one thread ({counted(count, 'iteration') + ' is ' if count else ''}too little work to share)",
                False,
            )
        if not loop.marks.parallel:
            against = (against_threads if loop.marks.independent else carried_dependences)(loop, self.dependences)
            return f"on one thread ({_said(loop, against) or 'a loop inside it has the threads'})", True
        if thread_count.in_force() == 1:
            return "on one thread (the number of threads is set to 1)", False
        return ("threaded" if count else "threaded if it has enough iterations"), False
