"""Find the short floats whose derivatives are sums of many terms, and so are kept in double precision.

In reverse mode each use of a number or of an element adds a term, and in forward mode each accumulation does. Terms
meet when that is repeated at one place: by a loop whose counter the indices don't follow, by a gather or a scatter,
or by recursion. Those of a reduction or a broadcast meet within one statement, which `opt/arrays/fuse.py` sees to.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from tanjit.analysis import sizes
from tanjit.analysis.alias import AliasClass, root_of
from tanjit.analysis.graphs import reachable
from tanjit.analysis.memory import footprint, ignores, moves
from tanjit.analysis.precision import is_short, needs_widening
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Program, Region, Statement, Value, callees, uses
from tanjit.core.symbolic.affine import Affine, Atom
from tanjit.core.types import Ref, Scalar
from tanjit.opt.scalar.scalarize import is_small
from tanjit.transforms.autodiff.activity import Activity
from tanjit.transforms.autodiff.carried import value_classes

SUMMING = (ew.ADD, ew.SUBTRACT, ew.WHERE, ops.READ, ops.NEW, ops.IF, ops.LOOP)
"""What hands a derivative on with no product, and so without rounding it to the dtype of its value."""
_FOR_STATE = 32
"""Leeway for an array that each iteration updates, as in a stencil. Its own values are rounded as often as its
derivative is, and a wide shadow would halve the speed of the whole loop."""
Loops = tuple[Statement, ...]
"""Outermost first."""


def long_sums(program: Program, activity: Activity, *, forward: bool) -> set[Hashable]:
    """Scalars, tensors and alias classes."""
    search = _Search(program, activity)
    bodies = (activity.body, *(function.body for function in callees(activity.body)))
    statements = [pair for body in bodies for pair in _in_loops(body, ())]
    for s, loops in statements:
        if not forward:
            search.note_uses(s, loops)
        elif s.op is ops.ACCUMULATE:
            search.note_access(s.operands[0], s.operands[2:], loops)
    search.note_running_totals([s for s, _ in statements if s.op in SUMMING])
    return search.found


def _in_loops(region: Region, loops: Loops) -> Iterator[tuple[Statement, Loops]]:
    for s in region.statements:
        yield s, loops
        for inner in s.regions:
            yield from _in_loops(inner, (*loops, s) if s.op is ops.LOOP else loops)


class _Search:
    def __init__(self, program: Program, activity: Activity) -> None:
        self.program, self.activity, self.aliases = program, activity, activity.aliases
        self.found: set[Hashable] = set()

    @functools.cached_property
    def _values(self) -> set[AliasClass]:
        """The arrays of which each iteration makes a new one, with a new shadow."""
        loops = (s for s in self.activity.body.walk() if s.op is ops.LOOP)
        swapped = {self.aliases[x] for s in loops for x in s.regions[0].yields if x.is_memory and not x.statement}
        return value_classes(self.activity.body, self.aliases) - swapped

    def _is_number(self, x: Value) -> bool:
        return isinstance(x.type, Scalar) and is_short(x.dtype) and x in self.activity

    def _is_long(self, x: Value, loops: Sequence[Statement]) -> bool:
        """Where doubles are cheap, one number takes no guard."""
        if self.program.target.cheap_doubles and not x.is_memory:
            return True
        leeway = _FOR_STATE if x.is_memory else 1
        return needs_widening(x.dtype, [loop.operands[0].form for loop in loops], self.program.facts, leeway)

    def note_uses(self, s: Statement, loops: Loops) -> None:
        for x in filter(self._is_number, uses(s)):
            around = [loop for loop in loops if not loop.regions[0].encloses(x.region)]
            if around and self._is_long(x, around):
                self.found.add(x)
        if s.op is ops.READ:
            self.note_access(s.operands[0], s.operands[1:], loops)
        elif s.op is ops.GET:
            self.found |= {self.aliases[s.operands[0]].holds(k) for k, x in enumerate(s.results) if self._is_number(x)}
        elif s.op in ops.EXTERNS:
            for x in s["routine"].inputs(s.operands):
                self.note_access(x, (), loops)

    def note_access(self, ref: Value, indices: Sequence[Value], loops: Loops) -> None:
        if isinstance(ref.type, Ref) and is_short(ref.dtype) and ref in self.activity:
            group = self.aliases[ref]
            if group in self.found:
                return
            loops = self._sharing(ref, loops)
            leeway = _FOR_STATE if loops and not is_small(ref) and self._updates(loops[0], root_of(ref)) else 1
            if group.passed or needs_widening(ref.dtype, _meetings(ref, indices, loops), self.program.facts, leeway):
                self.found.add(group)

    def _updates(self, loop: Statement, root: Value) -> bool:
        """Whether an iteration stores to most of the array, or of one that it may be swapped with."""
        targets = (
            s.operands[0]
            for s in loop.regions[0].statements
            if s.op in (ops.WRITE, ops.ACCUMULATE) and len(s.operands) == 2
        )
        return any(
            self.aliases[x] is self.aliases[root] and 2 * sizes.elements(x) > sizes.elements(root) for x in targets
        )

    def _sharing(self, ref: Value, loops: Loops) -> Loops:
        """Those of the loops whose iterations may add to one shadow of `ref` without clearing it."""
        root = root_of(ref)
        is_new = root.made_by(ops.ALLOC, ops.NEW, ops.PACK, *ops.EXTERNS) or self.aliases[ref] in self._values
        for k, loop in reversed(list(enumerate(loops))):
            (body,) = loop.regions
            written = (s.operands[0] for s in body.statements if s.op is ops.WRITE and len(s.operands) == 2)
            if (is_new and body.encloses(root.region)) or any(x in (ref, root) for x in written):
                return loops[k + 1 :]
        return loops

    def note_running_totals(self, statements: Sequence[Statement]) -> None:
        """The values through which a derivative can go round a loop, with terms added on the way."""
        node = self.activity.node
        onward: defaultdict[Hashable, list[Hashable]] = defaultdict(list)
        back: defaultdict[Hashable, list[Hashable]] = defaultdict(list)
        for source, target in (edge for s in statements for edge in _edges(s)):
            if source in self.activity and is_short(source.dtype):
                onward[node(source)].append(node(target))
                back[node(target)].append(node(source))
        loops = [s for s in statements if s.op is ops.LOOP]
        carried = [(s, x, last) for s in loops for x, last in zip(s.regions[0].parameters, s.results)]
        for loop, x, _ in carried:
            cycle = reachable(onward[node(x)], onward) & reachable([node(x)], back)
            if cycle and self._is_long(x, [loop]):
                self.found |= cycle
        self.found |= {last for _, x, last in carried if x in self.found}


def _edges(s: Statement) -> list[tuple[Value, Value]]:
    """From each value that the statement hands on, to where it goes. Memory stays within its alias class."""
    if not s.regions:
        return [(x, s.result) for x in s.operands]
    edges = [edge for region in s.regions for edge in zip(region.yields, region.parameters or s.results)]
    if s.op is ops.LOOP:
        edges += [*zip(s.operands, s.regions[0].parameters), *zip(s.regions[0].parameters, s.results)]
    return [(source, target) for source, target in edges if not source.is_memory]


def _meetings(ref: Value, indices: Sequence[Value], loops: Loops) -> list[Affine]:
    """Counts whose product bounds how often one access, in these loops, takes the same element."""
    iterations = {loop.regions[0].parameters[0].form.newest: loop.operands[0].form for loop in loops}
    if gather := next((x for x in indices if x.rank), None):
        return [*iterations.values(), *gather.extents]
    place, free = footprint(ref, tuple(indices)), dict(iterations)
    counts = [] if indices else [n for k, n in enumerate(ref.extents) if not moves(ref, k) and not ignores(ref, k)]

    def varies(value: Value | int) -> bool:
        return bool(loops) and not isinstance(value, int) and loops[0].regions[0].encloses(value.region)

    def is_regular(atom: Atom) -> bool:
        return atom in iterations or not varies(atom.source)

    # An axis pins down the first free counter in its index, once the others and the width of its window are counted.
    for start, step, width in () if varies(place.base) else zip(place.starts, place.steps, place.counts):
        moving = [counter for counter in free if counter in start.terms]
        if moving and all(map(is_regular, (*start.terms, *step.terms))):
            del free[moving[0]]
            counts += [width, *map(free.pop, moving[1:])]
    return [*free.values(), *counts]
