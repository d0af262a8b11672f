"""Say what the tapes hold, what allocates in a loop, and what leaves compiled code."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from tanjit.analysis.alias import Aliases, root_of
from tanjit.analysis.graphs import grouped
from tanjit.backends.llvm.emitter import STACK_BYTES
from tanjit.backends.llvm.values import Record
from tanjit.core import ops
from tanjit.core.nodes import Program, Statement, Value
from tanjit.core.operands import ListAccess
from tanjit.core.routines import Python
from tanjit.core.routines.fourier import Fourier
from tanjit.core.routines.lapack import Fortran
from tanjit.core.types import BOOL, List, Ref, Scalar, static_size
from tanjit.errors import Position, Reverse
from tanjit.inspect.checkpoints import TapedLoop
from tanjit.inspect.estimates import Estimates
from tanjit.inspect.findings import Finding, Topic, at, counted, listed, size
from tanjit.inspect.work import ALLOCATION

PYTHON = "calls back into Python"
_MAKE_ARRAYS = (ops.ALLOC, ops.PACK, *ops.EXTERNS)
_BYTES_PER_ADDITION = 2
"""Of a tape, which is written to fresh memory and read again."""


class MemoryReport:
    def __init__(self, program: Program, estimates: Estimates) -> None:
        self.program, self.estimates, self.aliases = program, estimates, Aliases(program)
        read_back = [s for s in program.walk() if s.op in (ops.POP, ops.GET) and isinstance(s.position, Reverse)]
        self.tapes = {self.aliases[ListAccess.of(s).items] for s in read_back}
        """A tape is a list that the reverse part reads."""
        repeated = (s for s in program.walk() if s.op in _MAKE_ARRAYS and estimates.repeats(s))
        self.made = grouped((self.aliases[x], x) for s in repeated for x in s.results if x.is_memory)
        """The arrays that are made again and again, by class."""
        self.kept: set[Value] = set()

    def tape_findings(self, loops: list[TapedLoop]) -> tuple[list[Finding], str | None]:
        """One for each place that saves something or has checkpoints, and a summary if there is a reverse part."""
        pushes = [
            s for s in self.program.walk() if s.op is ops.PUSH and self.aliases[ListAccess.of(s).items] in self.tapes
        ]
        sizes = {push: self._tape_bytes(push) for push in pushes}
        findings: list[Finding] = []
        held: set[Statement] = set()
        for loop in loops:
            inside = [s for s in pushes if any(x.position is loop.position for x in self.estimates.loops_around(s))]
            total = _total([sizes[s] for s in inside])
            held.update(inside if loop.is_held(total) else ())
            findings += filter(None, [loop.finding(total) if inside else None])
        for push, count in sizes.items():
            position = next((s.position for s in (push, *reversed(self.estimates.around[push])) if s.position), ())
            taken = listed([counted(n, noun) + where for (noun, where), n in self._held(push, position).items()])
            amount = "its size is known only at run time" if count is None else f"{self._about(count, [push])} in all"
            text = f"the tape takes, each time, {taken}: {amount}{' if it were kept whole' * (push in held)}"
            sources = tuple(s.position for x in ListAccess.of(push).record if (s := root_of(x).statement))
            work = count and count / _BYTES_PER_ADDITION
            findings.append(Finding(position, text, True, work, Topic.TAPE, tape_bytes=count, sources=sources))
        return findings, self._summary(sizes, bool(held))

    def _about(self, count: float, pushes: Iterable[Statement]) -> str:
        return f"{'up to' if any(map(self.estimates.is_conditional, pushes)) else 'about'} {size(count)}"

    def _summary(self, sizes: dict[Statement, float | None], is_held: bool) -> str | None:
        if not sizes:
            differentiated = any(isinstance(s.position, Reverse) for s in self.program.walk())
            return "The gradient needs no tape." if differentiated else None
        known = sum(filter(None, sizes.values()))
        if None in sizes.values():
            certain = sum(n for push, n in sizes.items() if n and not self.estimates.is_conditional(push))
            least = f", and is over {size(certain)}" if certain and not is_held else ""
            return f"The size of the tape is known only at run time{least}."
        if is_held:
            return f"The whole tape would take {self._about(known, sizes)}. Checkpoints trade some of that for time."
        return f"The tape holds {self._about(known, sizes)}."

    def _held(self, push: Statement, position: Position) -> Counter[tuple[str, str]]:
        def described(x: Value) -> tuple[str, str]:
            noun = "list" if isinstance(x.type, List) else "array" if x.is_memory else "number"
            s = root_of(x).statement
            return "flag" if x.type == Scalar(BOOL) else noun, at(s.position if s else (), position, "from")

        return Counter(map(described, ListAccess.of(push).record))

    def _tape_bytes(self, push: Statement) -> float | None:
        """At its fullest. An array counts for the first tape that keeps it alive."""
        estimates, tape = self.estimates, ListAccess.of(push).items
        arrays = [x for group in self.aliases.contents(tape) for x in self.made.get(group, ()) if x not in self.kept]
        self.kept.update(arrays)
        pushes = estimates.runs(push)
        kept = _total([estimates.bytes_made(x.statement, x) for x in arrays if x.statement])
        if pushes is None or kept is None:
            return None
        lifetimes = tape.statement and estimates.runs(tape.statement)
        return (pushes * Record(tape.fields).size + kept) / (lifetimes or 1)

    def allocations(self) -> Iterator[Finding]:
        """Ask for the tapes first, so that it is known which arrays they keep."""
        for group, arrays in self.made.items():
            for x in arrays:
                s = x.statement
                assert s and isinstance(x.type, Ref)
                count = static_size(x.type.shape)
                small = count is not None and count * x.dtype.itemsize <= STACK_BYTES
                runs = self.estimates.runs(s)
                if (runs is None or runs > 1) and (s.op in ops.EXTERNS or not (group.is_local and small)):
                    total = self.estimates.bytes_made(s, x)
                    each = f" of {size(total / runs)}" if runs and total else ""
                    text = f"allocates an array{each} in a loop{self._times(s)}{', for the tape' * (x in self.kept)}"
                    yield Finding(
                        s.position, text, costly=True, work=runs and runs * ALLOCATION, topic=Topic.ALLOCATION
                    )

    def calls(self) -> Iterator[Finding]:
        for s in self.program.walk():
            if s.op in ops.EXTERNS and type(s["routine"]) is Python and not s["routine"].is_auxiliary:
                copies = ", with copies of its arrays" * any(x.is_memory for x in (*s.operands, *s.results))
                text = f"{PYTHON} for `{s['routine'].name}`{self._times(s)}{copies}"
                yield Finding(
                    s.position, text + f", since {s['routine'].reason}" * bool(s["routine"].reason), costly=True
                )
            elif s.op in ops.EXTERNS and isinstance(s["routine"], Fortran):
                yield Finding(s.position, f"calls LAPACK for `{s['routine'].name}`{self._times(s)}")
            elif s.op in ops.EXTERNS and isinstance(s["routine"], Fourier):
                yield Finding(s.position, f"calls NumPy's native code for `{s['routine'].name}`{self._times(s)}")

    def _times(self, s: Statement) -> str:
        if not self.estimates.repeats(s):
            return ""
        runs, maybe = self.estimates.runs(s), self.estimates.is_conditional(s)
        return ", each time" if runs is None else f", {'up to ' * maybe}{counted(runs, 'time')}"


def _total(sizes: list[float | None]) -> float | None:
    return None if None in sizes else sum(filter(None, sizes))
