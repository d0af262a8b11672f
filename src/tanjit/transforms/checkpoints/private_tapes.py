"""Give each of a loop's independent iterations a tape of its own, so that the reverse loop is independent too.

    %t = list                          loop i:
    loop i:                              while …: …
      while …: push %t, %x      =>     loop i, backwards:
    loop i, backwards:                   %t = list
      loop: %x = pop %t                  while …: push %t, %x
                                         loop: %x = pop %t

Each reverse iteration first runs its forward one again, and empties the tape while that is in the cache. It does so on
copies of the arrays that have changed since, and writes to no others. No iteration sees another's writes, so a copy
from before the loop serves them all.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection
from dataclasses import dataclass, replace

from tanjit.analysis import sizes
from tanjit.analysis.alias import root_of
from tanjit.analysis.dependence import Dependences, only_adds
from tanjit.analysis.effects import nested, target_of, writes
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.faults import Caution
from tanjit.core.marks import Marks
from tanjit.core.nodes import Program, Region, Statement, Value, uses
from tanjit.core.operands import Check, Loop
from tanjit.core.rewrite import Rewriter
from tanjit.core.routines import Python
from tanjit.core.types import BOOL, copied
from tanjit.transforms.checkpoints.handover import Handover
from tanjit.transforms.checkpoints.pairs import LoopPairs, Pair, Unrepeatable
from tanjit.transforms.checkpoints.size import TapeSize
from tanjit.transforms.checkpoints.tapes import countable, works_on_few

_THREADS, _LANES = 16, 4
"""So many tapes are taken to be alive at once, for their share of the budget. Only those of numbers go on lanes."""
_CACHES = 8
"""A tape of so many times the target's cache costs more to read back than to make again."""
_WORK_PER_COPY = 8


@dataclass(frozen=True)
class PrivateTapes:
    pair: Pair
    copied: list[Value]
    """The roots that the loop reads, and whose contents change."""
    skipped: set[Statement]
    """What the second run leaves out."""


def privatize_tapes(program: Program) -> Program:
    chosen = private_tapes(program)
    return _Move(program, chosen).run() if chosen else program


def private_tapes(program: Program) -> list[PrivateTapes]:
    """Of loops that are inside one another, only the innermost that can have them."""
    limits = program.target.thresholds
    paired = (s for s in program.walk() if s.marks.pair is not None)
    long = {s for s in paired if sizes.trip_count_of(s) >= limits.private_tape_iterations and works_on_few(s)}
    heavy = {s for s in long if sizes.total_work(s) >= limits.private_tape_work}
    if program.tape_budget is None or not heavy:
        return []
    survey, dependences = LoopPairs(program), Dependences(program)
    chosen: list[PrivateTapes] = []
    for token, (forward, _) in reversed(survey.loops.items()):
        if forward not in heavy or any(survey.is_inside(x.pair.token, token) for x in chosen):
            continue
        tapes = survey.tapes(token)
        if not tapes or not _is_independent(forward, tapes, dependences):
            continue
        try:
            found = _second_run(survey.pair(token, tapes), dependences)
        except Unrepeatable:
            continue
        if found and _gains(program, survey, found, program.tape_budget):
            chosen.append(found)
    return chosen


def _is_independent(loop: Statement, tapes: list[Value], dependences: Dependences) -> bool:
    """But for its tapes."""
    if not dependences.only_sum(loop) or any(_keeps_order(s) for s in nested(loop)):
        return False
    return all(only_adds(group) or target_of(group[0]) in tapes for group in dependences.contended(loop))


def _keeps_order(s: Statement) -> bool:
    if s.op is ops.EXTERN:
        return isinstance(s["routine"], Python)
    return s.op is ops.EFFECT or (s.op is ops.CALL and any(x.is_memory for x in s.operands) and bool(writes(s)))


def _second_run(pair: Pair, dependences: Dependences) -> PrivateTapes | None:
    body, aliases = pair.forward.body, dependences.aliases
    inside = list(body.walk())
    if not all(dependences.is_private(group.roots[0], body) for group in pair.held):
        return None
    stores = {s: root_of(s.operands[0]) for s in inside if s.op in ops.STORES}
    shared = {s: root for s, root in stores.items() if not dependences.is_private(root, body)}
    looking = (s for s in inside if s.op is not ops.DIM and s.op not in ops.VIEWS)
    read = {root_of(x) for s in looking for x in uses(s)[s in stores :] if x.is_memory}
    copies = [x for x in pair.state if x in read]
    if any(body.encloses(root.region) for root in shared.values()) or any(x.type != copied(x.type) for x in copies):
        return None
    if any(aliases.may_alias(x, y) for x, y in itertools.combinations(pair.state, 2)):
        return None
    skipped = {s for s, root in shared.items() if root not in copies}
    return PrivateTapes(pair, copies, skipped | {s for s in inside if s.op is ops.CHECK and _is_needless(Check.of(s))})


def _is_needless(check: Check) -> bool:
    """The first run has passed it. A sum may round in another way this time, so what guards an index stays."""
    pending, seen = [check.condition], set()
    while pending and not isinstance(check.fault, Caution):
        if (x := pending.pop()) not in seen and x.dtype.kind not in "fc":
            if x.dtype != BOOL or not (x.statement and isinstance(x.statement.op, ew.Elementwise)):
                return False
            seen.add(x)
            pending += x.statement.operands
    return True


def _gains(program: Program, survey: LoopPairs, found: PrivateTapes, budget: int) -> bool:
    """Whether it is better than an array with a row for each iteration, and keeps to the budget."""
    pair, loop = found.pair, found.pair.forward
    if sum(map(sizes.elements, found.copied)) * _WORK_PER_COPY > sizes.total_work(loop):
        return False
    around = [path[:-1] for path in loop.body.paths((loop,)) if target_of(path[-1]) in pair.tapes]
    is_nested = any(s.op is ops.LOOP for path in around for s in path[1:])
    whole = TapeSize(survey, pair.token, pair.tapes).now
    most = min(budget, _CACHES * program.target.cache_bytes) if is_nested else budget
    if whole is not None and whole <= most and all(countable(path) == len(path) for path in around):
        return False
    each = TapeSize(survey, pair.token, pair.tapes, once=True)
    return each.now is None or each.is_kept_within(budget // (_THREADS * (1 if each.holds_arrays else _LANES)))


class _Run(Rewriter):
    """One copy of a forward loop's body."""

    def __init__(self, outer: Rewriter, skipped: Collection[Statement], *, is_taped: bool) -> None:
        super().__init__(outer.program, outer)
        self.skipped, self.is_taped = skipped, is_taped

    def statement(self, s: Statement) -> None:
        if s not in self.skipped:
            self.copy(s)

    def marks(self, loop: Statement) -> Marks:
        return loop.marks if self.is_taped else replace(loop.marks, pair=None, checkpoint=False)


class _Move(Rewriter):
    def __init__(self, program: Program, chosen: list[PrivateTapes]) -> None:
        super().__init__(program)
        self.chosen = {loop: x for x in chosen for loop in (x.pair.forward, x.pair.reverse)}
        self.handovers = {x.pair: Handover(x.pair, _inputs(x), x.copied) for x in chosen}
        self.second_runs: dict[Region, tuple[PrivateTapes, _Run]] = {}

    def statement(self, s: Statement) -> None:
        if not (found := self.chosen.get(s)):
            self.copy(s)
        elif s is found.pair.forward:
            self._forward(found)
        else:
            again = _Run(self, found.skipped, is_taped=True)
            self.handovers[found.pair].take(again)
            self.second_runs[s.body] = found, again
            self.copy(s)

    def marks(self, loop: Statement) -> Marks:
        return Marks(replays=True) if loop in self.chosen else loop.marks

    def _forward(self, found: PrivateTapes) -> None:
        b, pair, handover = self.b, found.pair, self.handovers[found.pair]
        copies = {x: b.new(b.read(self(x)), x.ref.order) for x in found.copied}
        handover.leave(self, [copies.get(x) or self(x) for x in handover.unseen])
        pushes = {s for s in pair.forward.body.walk() if target_of(s) in pair.tapes}
        self.bind(pair.forward.results, _Run(self, pushes, is_taped=False).copy(pair.forward))

    def block(self, region: Region) -> tuple[Value, ...]:
        if region in self.second_runs:
            b, (found, again) = self.b, self.second_runs.pop(region)
            pair, position = found.pair, b.position
            b.position = pair.forward.position
            tapes = [b.emit(ops.LIST, type=x.type) for x in pair.tapes]
            for new in (self, again):
                new.bind(pair.tapes, tapes)
            iteration = b.from_end(self(Loop.of(pair.reverse).limit), self(region.counter))
            again.iteration(pair.forward, iteration, [b.stand_in(x.type) for x in Loop.of(pair.forward).parameters])
            b.position = position
        return super().block(region)


def _inputs(found: PrivateTapes) -> list[Value]:
    """What the second run takes from outside the loop."""
    body = found.pair.forward.body
    used = {x for s in body.walk() if s not in found.skipped for x in uses(s)} | set(body.yields)
    return [x for x in body.free_values() if x in used and x not in found.pair.tapes]
