"""Keep a loop over many like items a loop, where each iteration is real work, as for the layers of a network.

    for w, b in layers:            x = tanh(x @ w0 + b0)
        x = tanh(x @ w + b)   =>   loop i < 29:  %w, %b = one of the other pairs;  x = tanh(x @ %w + %b)

The first iteration is unrolled, and shows whether that pays. The items keep their identity. Whatever the loop would
know less well than the unrolled code has it unrolled after all.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tanjit.analysis import sizes
from tanjit.analysis.effects import nested
from tanjit.core import ops
from tanjit.core.nodes import Statement
from tanjit.errors import CompileError
from tanjit.lib.values import Array, NeedsConstant, Number
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.limits import PastLimit
from tanjit.specialize.values.store import Slots

_WORK_PER_ITEM = 60
"""For picking it."""


class FirstIteration:
    """Make it before the iteration, and ask it afterwards."""

    def __init__(self, m: Machine, variables: Slots, count: int) -> None:
        self.m, self.before, self.count = m, dict(variables), count
        self.contents, self.start, self.work = dict(m.store.contents), len(m.b.region.statements), m.effort.work
        self.calls = m.fallback.calls

    def is_worth_repeating(self, variables: Slots) -> bool:
        m, least = self.m, self.m.b.target.thresholds
        if m.fallback.calls != self.calls or self._has_changed_objects():
            return False
        changed = [x for key, x in variables.items() if x is not self.before.get(key)]
        if not all(isinstance(x, Array) or (isinstance(x, Number) and x.value.dtype.kind in "fc") for x in changed):
            return False  # an int or a tuple would no longer be a constant
        self.statements = [inner for s in m.b.region.statements[self.start :] for inner in nested(s)]
        self.work = m.effort.work - self.work
        longest = sizes.largest_tensor(self.statements)
        return longest >= least.called_in_loops and self.count * len(self.statements) > least.inlined_total

    def _has_changed_objects(self) -> bool:
        older = {obj: x for obj, x in self.m.store.contents.items() if obj in self.contents or obj.source}
        return self.m.store.differs(older, self.contents, self.m.b)

    @property
    def budget(self) -> int:
        return 8 * self.work + _WORK_PER_ITEM * self.count * max(self.work // 30, 1)

    def checked(self, body: Callable[[], Slots]) -> Slots:
        """Compile the loop's body with this. Only `NeedsConstant` is sure to get out of a loop at compile time."""
        region, unlike = self.m.b.region, NeedsConstant("the items of this loop are not alike", "")
        try:
            end = body()
        except CompileError as error:
            raise error if isinstance(error, PastLimit) else unlike from None
        if self._has_changed_objects() or _vague(region.flattened()) > _vague(self.statements):
            raise unlike
        return end


def _vague(statements: Sequence[Statement]) -> int:
    """How many are refusals, or have an extent that does not follow from the inputs."""
    refusals = sum(s.op is ops.CHECK and s["fault"].kind is CompileError for s in statements)
    return refusals + sum(n.example is None for s in statements for x in s.results if x.is_tensor for n in x.extents)
