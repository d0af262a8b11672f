"""Every size in StableHLO is a constant. This is where those come from that the program does not state.

The program is translated until what it shows of its own sizes stops changing. What no range bounds is guessed, and
checked as the module runs; a call that outgrows a guess compiles again with more `Room`.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence

from tanjit.analysis.alias import root_of
from tanjit.analysis.flow import flows
from tanjit.analysis.graphs import grouped, reachable
from tanjit.backends.stablehlo.sharing import Sharing
from tanjit.core import ops
from tanjit.core.nodes import Effect, Program, Statement, Value
from tanjit.core.operands import ListAccess, Loop
from tanjit.core.types import Ref, Scalar

Span = tuple[int, int]
EXTENTS = "extents"
"""The guess that is shared by all extents. The other guesses are numbers of iterations, each under its loop."""
SEGMENTS = "segments"
"""The guess for slices whose ends a loop reads from arrays, as a sparse matrix's rows are."""
_PATIENCE = 3
"""A range that has widened this often is taken to widen for ever."""
_GUESSED_ELEMENTS = 2**22


class Room:
    def __init__(self, shapes: Sequence[tuple[int, ...]], constants: Iterable[int]) -> None:
        largest = max(map(math.prod, shapes), default=1)
        self.trusted = max(2**16, 16 * max([largest, *map(abs, constants)]))
        """A range up to here is used as a bound. A wider one probably says only that nothing is known."""
        self.padded = max(2**27, 16 * largest)
        """The most elements that a tensor may be padded to."""
        iterations = min(max(_GUESSED_ELEMENTS // max(largest, 1), 16), 1024)
        self.guesses: defaultdict[Hashable, int] = defaultdict(lambda: iterations)
        self.guesses[SEGMENTS] = 32
        self.guesses[EXTENTS] = max([64, *(n for shape in shapes for n in shape)])

    def grow(self, names: Collection[Hashable], wanted: int = 0) -> None:
        for name in names:
            self.guesses[name] = max(self.guesses[name] * (2 if name is EXTENTS else 8), wanted)


class InferredRanges:
    """Ranges that one translation finds out and the next relies on."""

    def __init__(self) -> None:
        self._spans: dict[Hashable, Span] = {}
        self._widenings: Counter[Hashable] = Counter()
        self._used: set[Hashable] = set()
        self.are_stable = True
        """Nothing that this translation has relied on has changed since."""

    def begin(self) -> None:
        self._used, self.are_stable = set(), True

    def lookup(self, key: Hashable) -> Span | None:
        self._used.add(key)
        return self._spans.get(key)

    def most(self, key: Hashable) -> int:
        return (self.lookup(key) or (0, 0))[1]

    def widen(self, key: Hashable, low: int, high: int, last_resort: Span | None = None) -> None:
        """With a `last_resort`, a range that keeps widening jumps to that, and stays."""
        old = self._spans.get(key)
        new = (low, high) if old is None else (min(low, old[0]), max(high, old[1]))
        if new == old or (last_resort and self._widenings[key] > _PATIENCE):
            return
        self._widenings[key] += 1
        if last_resort and self._widenings[key] > _PATIENCE:
            new = min(new[0], last_resort[0]), max(new[1], last_resort[1])
        self._spans[key] = new
        self.are_stable &= key not in self._used


def sizing_parameters(program: Program, sharing: Sharing) -> list[int]:
    """The numbers among the parameters that are compiled in as constants, because a size follows from them.

    A float is among them only if the size is that of a result: it may well differ in every call.
    """
    body, aliases = program.main.body, sharing.aliases
    pairs: list[tuple[Value, Value]] = []
    sizes: list[Value] = []
    for s in body.walk():
        if s.op is ops.LOOP:
            loop = Loop.of(s)
            pairs += [*flows(s), (loop.again, loop.iterations), *((loop.limit, x) for x in (loop.counter, *s.results))]
            sizes += [loop.limit] if any(_takes_room(x, sharing) for x in loop.body.walk()) else ()
        elif s.op is ops.IF or (s.op.effect is Effect.PURE and isinstance(s.result.type, Scalar)):
            pairs += [*flows(s), *itertools.product(s.operands, s.results)]
        elif s.op in ops.LIST_ACCESSES:
            access = ListAccess.of(s)
            items = root_of(access.items)
            pairs += [(x, items) for x in s.operands[1:]] if access.stores else [(items, x) for x in access.record]
        elif s.op in (ops.IOTA, ops.EXPAND, ops.SHIFT, ops.ALLOC, ops.RESHAPE, *ops.EXTERNS):
            sizes += s.operands
        elif s.op is ops.VIEW:
            sizes += (*ops.Window.of(s).steps, *ops.Window.of(s).extents)
    arrays = [root for x in body.yields if isinstance(x.type, Ref) for root in (x, *aliases[x].roots)]
    returned = [atom.source for x in arrays for n in x.extents for atom in n.terms if isinstance(atom.source, Value)]
    feeds = grouped((target, source) for source, target in pairs)
    counts, outward = reachable([x for x in sizes if x.is_index], feeds), reachable(returned, feeds)
    return [
        k
        for k, x in enumerate(body.parameters)
        if not x.is_memory and (x in outward or (x in counts and x.dtype.kind in "biu"))
    ]


def _takes_room(s: Statement, sharing: Sharing) -> bool:
    return s.op in (ops.PUSH, ops.LIST) or (s.op.effect is Effect.FRESH and sharing.aliases[s.result] in sharing.pooled)
