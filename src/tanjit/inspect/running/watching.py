"""Record the operands of the statements at which a program's derivative may differ from its function's.

    for i in 0..n:                for i in 0..n:
      %c = %x != 0       =>         %c = %x != 0
                                    effect record(i, %x, 0)

A visit is known by the counters of the loops around it, so two runs line up even where they take different branches.
"""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from tanjit.analysis.alias import Aliases
from tanjit.analysis.flow import flows
from tanjit.analysis.graphs import grouped, reachable
from tanjit.analysis.memory import differentiated
from tanjit.api.compiled import Call, deep_recursion
from tanjit.api.targets import Version
from tanjit.api.targets.cpu import translated
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Program, Statement, Value
from tanjit.core.operands import If, Loop
from tanjit.core.rewrite import Rewriter
from tanjit.core.routines import Python
from tanjit.errors import label
from tanjit.specialize.entry import Specialized
from tanjit.transforms.autodiff.activity import Activity

_MOST_VISITS, _MOST_BYTES = 200_000, 10**8
Visits = dict[tuple[int, ...], tuple[Any, ...]]
"""The operands at each visit, in order."""
Choice = Callable[[Statement, "Involvement"], Sequence[Value] | None]
"""The values to record at a statement, or None if it is not to be watched."""


class Full(BaseException):
    """Stops a run that has recorded all that there is room for. The function's own handlers let it pass."""


class Involvement:
    """How the values of a program take part in its derivatives."""

    def __init__(self, program: Program) -> None:
        aliases = Aliases(program)
        self._activities = [Activity.of(s, aliases) for s in program.walk() if s.op is ops.GRAD]

    def depends(self, *values: Value) -> bool:
        return any(activity.depends(x) for activity in self._activities for x in values)

    def is_needed(self, *values: Value) -> bool:
        return any(activity.is_needed(x) for activity in self._activities for x in values)


@dataclass(frozen=True)
class Watch:
    key: Hashable
    """The same in each version of the program."""
    statement: Statement = field(compare=False)
    ends_loop: bool = field(compare=False)
    """Its result decides whether a loop goes on."""


class Recorder:
    def __init__(self, choice: Choice) -> None:
        self.choice = choice
        self.begin()

    def begin(self) -> None:
        self.visits: defaultdict[Watch, Visits] = defaultdict(dict)
        self._count = self._bytes = 0

    def version_for(self, call: Call) -> Version:
        given = call.specialize()
        with deep_recursion():
            watched = Specialized(_Watching(given.program, self).run(), given.interface, given.examples)
        self.begin()  # after a miss the call runs from its start
        return Version(given.interface, translated(watched).load())

    def record(self, watch: Watch, depth: int, *values: Any) -> tuple[()]:
        visits, key = self.visits[watch], values[:depth]
        visits[(*key, len(visits)) if key in visits else key] = values[depth:]  # as in a function's second call
        self._count, self._bytes = self._count + 1, self._bytes + sum(x.nbytes for x in values)
        if self._count > _MOST_VISITS or self._bytes > _MOST_BYTES:
            raise Full
        return ()


class _Watching(Rewriter):
    def __init__(self, program: Program, recorder: Recorder) -> None:
        super().__init__(program)
        self.recorder, self.involvement, self.inside = recorder, Involvement(program), differentiated(program)
        self.exits: Container[Value] = _deciding_exits(program)
        self.alike = Counter[Hashable]()

    def statement(self, s: Statement) -> None:
        values = self.recorder.choice(s, self.involvement) if s in self.inside else None
        if values is not None:
            self.alike[kind := (label(s.position), s.op.name)] += 1
            watch = Watch((kind, self.alike[kind]), s, any(x in self.exits for x in s.results))
            counters = list(self._counters())
            routine = Python(
                name="watch", gives=(), function=functools.partial(self.recorder.record, watch, len(counters))
            )
            operands = [self.b.new(x) if x.is_tensor else x for x in self.all(values)]
            self.b.perform(ops.EFFECT, *counters, *operands, routine=routine)
        self.copy(s)

    def _counters(self) -> Iterator[Value]:
        region = self.b.region
        while region.parent:
            if region.repeats:
                yield region.counter
            region = region.parent


def _deciding_exits(program: Program) -> set[Value]:
    """The bools and ints from which some loop works out whether to go on, back to the comparisons of floats."""
    edges: list[tuple[Value, Value]] = []
    for s in program.walk():
        edges += [(target, source) for source, target in flows(s)]
        if s.op is ops.IF:
            edges += [(x, If.of(s).condition) for x in s.results]
        elif isinstance(s.op, ew.Elementwise) or s.op is ops.REDUCE:
            edges += [(s.result, x) for x in s.operands]
    sources = grouped((x, y) for x, y in edges if not y.is_memory and y.dtype.kind in "biu")
    return reachable([Loop.of(s).again for s in program.walk() if s.op is ops.LOOP], sources)
