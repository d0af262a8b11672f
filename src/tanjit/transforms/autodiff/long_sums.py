"""Find the short floats whose derivatives are sums of many terms, and so are kept in double precision.

In reverse mode each use of a number or of an element adds a term, and in forward mode each accumulation does. Terms
meet when that is repeated at one place: by a loop whose counter the indices don't follow, by a gather or a scatter,
or by recursion. Those of a reduction or a broadcast meet within one statement, which `opt/arrays/fuse.py` sees to.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable, Sequence

from tanjit.analysis import sizes
from tanjit.analysis.alias import AliasClass, root_of
from tanjit.analysis.effects import is_fresh
from tanjit.analysis.flow import flows
from tanjit.analysis.graphs import grouped, reachable
from tanjit.analysis.memory import footprint, ignores, moves
from tanjit.analysis.precision import is_short, needs_widening
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Program, Region, Statement, Value, callees, uses
from tanjit.core.operands import Access, ListAccess, Loop, whole_ref
from tanjit.core.symbolic.affine import Affine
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
    paths = [path for body in bodies for path in body.paths()]
    for *around, s in paths:
        loops = tuple(x for x in around if x.op is ops.LOOP)
        if not forward:
            search.note_uses(s, loops)
        elif s.op is ops.ACCUMULATE:
            search.note_access(Access.of(s), loops)
    search.note_running_totals([s for *_, s in paths if s.op in SUMMING])
    return search.found


class _Search:
    def __init__(self, program: Program, activity: Activity) -> None:
        self.program, self.activity, self.aliases = program, activity, activity.aliases
        self.found: set[Hashable] = set()

    @functools.cached_property
    def _values(self) -> set[AliasClass]:
        """The arrays of which each iteration makes a new one, with a new shadow."""
        loops = (s for s in self.activity.body.walk() if s.op is ops.LOOP)
        swapped = {self.aliases[x] for s in loops for x in s.body.yields if x.is_memory and not x.statement}
        return value_classes(self.activity.body, self.aliases) - swapped

    def _is_number(self, x: Value) -> bool:
        return isinstance(x.type, Scalar) and is_short(x.dtype) and x in self.activity

    def _is_long(self, x: Value, loops: Sequence[Statement]) -> bool:
        """Where doubles are cheap, one number takes no guard."""
        if self.program.target.cheap_doubles and not x.is_memory:
            return True
        leeway = _FOR_STATE if x.is_memory else 1
        return needs_widening(x.dtype, [Loop.of(loop).limit.form for loop in loops], self.program.facts, leeway)

    def note_uses(self, s: Statement, loops: Loops) -> None:
        for x in filter(self._is_number, uses(s)):
            around = [loop for loop in loops if not loop.body.encloses(x.region)]
            if around and self._is_long(x, around):
                self.found.add(x)
        if s.op is ops.READ:
            self.note_access(Access.of(s), loops)
        elif s.op is ops.GET:
            group = self.aliases[ListAccess.of(s).items]
            self.found |= {group.holds(k) for k, x in enumerate(s.results) if self._is_number(x)}
        elif s.op in ops.EXTERNS:
            for x in s["routine"].inputs(s.operands):
                self.note_access(Access.whole(x, writes=False), loops)

    def note_access(self, access: Access, loops: Loops) -> None:
        ref, indices = access.ref, access.indices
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
        targets = (x for s in loop.body.statements if (x := whole_ref(s, *ops.STORES)))
        group, size = self.aliases[root], sizes.elements(root)
        return any(self.aliases[x] is group and 2 * sizes.elements(x) > size for x in targets)

    def _sharing(self, ref: Value, loops: Loops) -> Loops:
        """Those of the loops whose iterations may add to one shadow of `ref` without clearing it."""
        root = root_of(ref)
        is_new = (root.statement and is_fresh(root.statement)) or self.aliases[ref] in self._values
        for k, loop in reversed(list(enumerate(loops))):
            written = (whole_ref(s, ops.WRITE) for s in loop.body.statements)
            if (is_new and loop.body.encloses(root.region)) or any(x in (ref, root) for x in written):
                return loops[k + 1 :]
        return loops

    def note_running_totals(self, statements: Sequence[Statement]) -> None:
        """The values through which a derivative can go round a loop, with terms added on the way."""
        node = self.aliases.node
        # Memory stays within its alias class, so control flow adds nothing to it.
        handed = [edge for s in statements for edge in flows(s) if not edge[0].is_memory]
        handed += [(x, s.result) for s in statements if not s.regions for x in s.operands]
        edges = [(node(x), node(y)) for x, y in handed if x in self.activity and is_short(x.dtype)]
        onward, back = grouped(edges), grouped((y, x) for x, y in edges)
        carried = [(s, x) for s in statements if s.op is ops.LOOP for x in Loop.of(s).carried]
        for loop, (_, x, _, _) in carried:
            cycle = reachable(onward.get(node(x), ()), onward) & reachable([node(x)], back)
            if cycle and self._is_long(x, [loop]):
                self.found |= cycle
        self.found |= {x.result for _, x in carried if x.parameter in self.found}


def _meetings(ref: Value, indices: Sequence[Value], loops: Loops) -> list[Affine]:
    """Counts whose product bounds how often one access, in these loops, takes the same element."""
    iterations = {loop.counter.form.newest: loop.limit.form for loop in map(Loop.of, loops)}
    if gather := next((x for x in indices if x.rank), None):
        return [*iterations.values(), *gather.extents]
    place, free = footprint(ref, tuple(indices)), dict(iterations)
    counts = [] if indices else [n for k, n in enumerate(ref.extents) if not moves(ref, k) and not ignores(ref, k)]

    def varies(home: Region | None) -> bool:
        return bool(loops) and loops[0].body.encloses(home)

    # An axis pins down the first free counter in its index, once the others and the width of its window are counted.
    for start, step, width in () if varies(place.base.region) else zip(place.starts, place.steps, place.counts):
        moving = [counter for counter in free if counter in start.terms]
        if moving and all(atom in iterations or not varies(atom.region) for atom in (*start.terms, *step.terms)):
            del free[moving[0]]
            counts += [width, *map(free.pop, moving[1:])]
    return [*free.values(), *counts]
