"""Find the magnitudes that a differentiated program squares, and the ways by which they get there."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from tanjit.analysis.alias import AliasClass, Aliases
from tanjit.analysis.effects import target_of
from tanjit.analysis.graphs import reachable
from tanjit.analysis.memory import differentiated
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Const, Program, Statement, Value, is_const
from tanjit.transforms.autodiff.activity import Activity

_DEEPEST, _MOST_PAIRS = 8, 3
"""How far apart the two factors of a square may stand in a product, and how many squares one product may complete."""
_SQUARING = (ew.ABSOLUTE, ew.HYPOT)
"""The square of the result follows from those of the operands. So it does for those that pick or move elements."""
_PICKING = (*_SQUARING, ew.WHERE, ew.MAXIMUM, ew.MINIMUM, ops.EXPAND, ops.ROTATE, ops.READ, ops.NEW, ops.PACK)


def is_magnitude(x: Value) -> bool:
    """Whether it has a kink or an infinite derivative at zero, and its square has none."""
    if s := x.made_by(ew.POWER):
        return is_const(s.operands[1], 0.5)
    return bool(x.made_by(ew.SQRT, ew.ABSOLUTE, ew.HYPOT)) and x.dtype.kind in "fc"


def is_root(x: Value) -> bool:
    """Whether it is `q ** (1 / p)`, which is a magnitude if `p` turns out to be 2."""
    exponent = s.operands[1].made_by(ew.DIVIDE) if (s := x.made_by(ew.POWER)) else None
    return bool(exponent and is_const(exponent.operands[0], 1))


def factors(s: Statement) -> Sequence[Value]:
    """The operands to which its result is proportional."""
    adds_nothing = s.op in (ew.ADD, ew.SUBTRACT) and is_const(s.operands[1], 0)
    if (adds_nothing or s.op in (ew.MULTIPLY, ew.NEGATIVE, ew.CAST, ew.DIVIDE)) and s.result.dtype.kind in "fc":
        return s.operands if s.op is ew.MULTIPLY else s.operands[:1]
    return ()


class Magnitudes(Activity):
    """Here a value is active if it may be a copy or a multiple of a magnitude, and its square must travel with it."""

    def __init__(self, program: Program) -> None:
        statements, inside = list(program.walk()), differentiated(program)
        sources = [x for s in statements for x in s.results if is_magnitude(x) or is_root(x)]
        if not any(s.op is ops.GRAD for s in inside):  # the first derivative of the others is zero, as it should be
            sources = [x for x in sources if _is_steep(x)]
        aliases = Aliases(program)
        self.closed = set(_closed(program, aliases))
        super().__init__(program.main.body, aliases, statements, sources, ())
        self.unpaired: dict[Value, dict[Value, int]] = {}
        """For each product, the magnitudes that are a factor of it an odd number of times, each with its depth."""
        self.pairs: dict[Statement, list[Value]] = {}
        """For a multiplication, the magnitudes that are a factor of both operands."""
        for s in statements:
            self._pair(s, s in inside)
        self.powers = {s for s in inside if s.op is ew.POWER and s.operands[0] in self and _may_be_even(s.operands[1])}
        paired = [x for found in self.pairs.values() for x in found]
        wanted = [x for x in paired if not is_magnitude(x)]
        wanted += [y for x in paired if (made := x.made_by(*_SQUARING)) for y in made.operands]
        self.hypots = {s for s in inside if s.op is ew.HYPOT and any(x in self for x in s.operands)}
        wanted += [s.operands[0] for s in self.powers] + [x for s in self.hypots for x in s.operands]
        needed = self._upstream(wanted)
        self._active = self._downstream([x for x in sources if x in needed])

    def _downstream(self, sources: Sequence[Value]) -> set[Hashable]:
        flows = {x: [y for y in targets if y not in self.closed] for x, targets in self._flows.items()}
        return reachable(sources, flows)

    def _followed(self, s: Statement) -> Sequence[Value]:
        if s.op is ops.GRAD or s.op in ops.EXTERNS or any(x.dtype.kind != "f" for x in s.results if not x.is_memory):
            return ()
        return s.operands[1:] if s.op is ew.SURROGATE else s.operands if s.op in _PICKING else factors(s)

    def _pair(self, s: Statement, is_differentiated: bool) -> None:
        parts = [self.unpaired_in(x) for x in factors(s)]
        if len(parts) == 2 and (common := [x for x in parts[0] if x in parts[1]]) and is_differentiated:
            self.pairs[s] = common[:_MOST_PAIRS]
        if parts:
            once = [item for part in parts for item in part.items() if sum(item[0] in other for other in parts) == 1]
            self.unpaired[s.result] = {x: depth + 1 for x, depth in once if depth < _DEEPEST}

    def unpaired_in(self, x: Value) -> dict[Value, int]:
        return self.unpaired.get(x, {x: 0} if x in self or is_magnitude(x) else {})


def _may_be_even(exponent: Value) -> bool:
    return not isinstance(exponent, Const) or bool(exponent.value > 0 and exponent.value % 2 == 0)


def _is_steep(x: Value) -> bool:
    """Whether it is a root of something other than a plain sum of squares."""
    root = x.made_by(ew.SQRT, ew.POWER)
    pending, seen = [root.operands[0]] if root else [], set()
    while pending:
        seen.add(term := pending.pop())
        s = term.statement
        if s and (s.op in (ew.ADD, ew.CAST, ew.DIVIDE) or (s.op is ops.REDUCE and s["by"] == "add")):
            pending += [y for y in s.operands[: 2 if s.op is ew.ADD else 1] if y not in seen]
        elif not _is_square(term):
            return True
    return False


def _is_square(x: Value) -> bool:
    if isinstance(x, Const):
        return bool(x.value.real >= 0)
    product = x.made_by(ew.MULTIPLY)
    return product is not None and product.operands[0] is product.operands[1]


def _closed(program: Program, aliases: Aliases) -> list[AliasClass]:
    """The memory that can't keep the squares of its elements beside them, since it is not only made and written."""
    found = list(program.main.body.parameters)
    for s in program.walk():
        if s.op is ops.GRAD or s.op in ops.EXTERNS:
            found += [*s.results, *(x for region in s.regions for x in region.parameters)]
        elif s.op is ops.PART or (target_of(s) and s.op is not ops.WRITE and s.op not in ops.LIST_ACCESSES):
            found.append(s.operands[0])
    return aliases.within(found)
