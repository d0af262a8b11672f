"""Choose between inlining a helper and calling it, by what its inlined copies have come to so far."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tanjit.analysis import sizes
from tanjit.analysis.effects import nested
from tanjit.core import ops
from tanjit.core.faults import Fault
from tanjit.core.nodes import Rarity, Region, Statement
from tanjit.core.target import Thresholds
from tanjit.errors import CompileError
from tanjit.specialize.fallback import ownership

if TYPE_CHECKING:
    from tanjit.specialize.interpreter.machine import Machine


@dataclass
class Copies:
    """Of one helper, where it has been inlined."""

    places: set[Hashable] = field(default_factory=set)
    """Each iteration of an unrolled loop is one. A second try at a loop's body is not."""
    statements: int = 0
    is_heavy: bool = False
    refusals: set[Hashable] = field(default_factory=set)
    """The messages of those that a heavy one has here too."""

    def add(self, m: Machine, statements: Sequence[Statement], count: int) -> None:
        """`count` includes the nested statements, and those that were hoisted."""
        place, least = (m.place(), *(x.number for x in m.unrolled)), m.b.target.thresholds
        if place in self.places:
            return
        self.places.add(place)
        self.statements += count
        if count >= least.heavy_size:
            self.is_heavy = is_heavy(statements, least)
            inner = (x for s in statements if self.is_heavy for x in nested(s))
            self.refusals.update(s["fault"].args for s in inner if is_refusal(s) and type(s["fault"]) is Fault)

    def are_enough(self, least: Thresholds, is_in_loop: bool) -> bool:
        if self.is_heavy and self.statements >= least.inlined_total:
            return True
        count, total = len(self.places), least.inlined_total * (10 if is_in_loop else 1)  # there, fusion counts more
        return count >= least.inlined_places and self.statements >= max(total, least.outlined_size * count)


@dataclass(frozen=True)
class Allowance:
    """What a function may do, to be called here."""

    loops: bool
    writes: bool
    """To its arguments."""
    is_on_tape: bool
    """Checkpoints need a loop and all that it tapes in `main`. With this call, a version only watches its memory."""


def allowance(m: Machine, copies: Copies) -> Allowance | None:
    """None where the helper is to be inlined."""
    least, loop = m.b.target.thresholds, innermost_loop(m)
    if not copies.are_enough(least, loop is not None) or not _is_plain_context(m):
        return None
    is_costly = copies.statements >= least.costly_total
    if not (m.derivatives and m.taped):
        return Allowance(loops=True, writes=is_costly, is_on_tape=False)
    if is_costly and copies.is_heavy and m.fallback.can_rerun and Rarity.CHECKPOINTS in ownership.rarities(m):
        return Allowance(loops=True, writes=True, is_on_tape=True)
    return None if m.taped.encloses(loop) else Allowance(loops=False, writes=is_costly, is_on_tape=False)


def innermost_loop(m: Machine) -> Region | None:
    return next((x for x in reversed(m.known.open_regions()) if x.repeats), None)


def is_heavy(statements: Sequence[Statement], least: Thresholds) -> bool:
    return sum(map(sizes.cost_of, statements)) >= least.heavy_work


def is_refusal(s: Statement) -> bool:
    return s.op is ops.CHECK and issubclass(s["fault"].kind, CompileError)


def _is_plain_context(m: Machine) -> bool:
    """Whether a check only has to raise: nothing would catch it, and there is no change to hand back."""
    b = m.b
    is_unwatched = b.on_check is m.plain_check and not (b.on_operation or m.mutated or m.inputs.debug_nans)
    return b.target.outlines and is_unwatched and not (m.recursions or m.ruled or m.fallback.calls)
