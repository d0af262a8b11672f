"""Put off filling an array with a constant until it is next used, and merge the two where that saves a pass.

    write %d[1:-1], 0.0
    accumulate %d[:], %g      =>      write %d[:], %g + where(outside 1:-1, read %d[:], 0.0)

Shadows start as zeros and are cleared again after each write, so this halves the passes of most adjoints. A fill at the
end of a loop's body is put off until the next iteration, and of a fill whose inside is overwritten only the border is
done. What the caller can see is never put off.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from tanjit.analysis import sizes
from tanjit.analysis.alias import Aliases
from tanjit.analysis.effects import accesses
from tanjit.analysis.memory import Memory, footprint, is_injective, offsets
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import ONE, TRUE, ZERO, Const, Program, Region, Statement, Value, const, is_const, uses
from tanjit.core.operands import Access, Loop, whole_ref
from tanjit.core.ops import Window
from tanjit.core.rewrite import Rewriter, same_view
from tanjit.core.types import BOOL, List, c_order


def merge_fills(program: Program) -> Program:
    return _Merge(program).run() if any(map(_is_fill, program.walk())) else program


def _is_fill(s: Statement) -> bool:
    return bool((ref := whole_ref(s, ops.WRITE)) and ref.rank and isinstance(Access.of(s).value, Const))


def _is_whole(s: Statement) -> bool:
    """A write or an accumulation that takes every element of its ref once."""
    ref = whole_ref(s, *ops.STORES)
    return ref is not None and is_injective(ref)


@dataclass(frozen=True)
class _Fill:
    statement: Statement
    base: Value
    """The old ref of which it fills the same view as the statement did of its own base."""
    due: Value = TRUE
    """A new bool."""

    @property
    def ref(self) -> Value:
        return Access.of(self.statement).ref

    @property
    def constant(self) -> Value:
        return Access.of(self.statement).value


def _is_first_term(s: Statement, fill: _Fill) -> bool:
    """In an adjoint, the sign of a zero does not matter."""
    return bool(s.attributes.get("adjoint")) and is_const(fill.constant, 0)


class _Merge(Rewriter):
    edits = True

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.aliases = Aliases(program)
        self.memory = Memory(self.aliases, program.facts)
        self.fills: list[_Fill] = []
        self.rotated: dict[Region, list[_Fill]] = {}
        """For the body of a loop, the fills that each iteration leaves to the next."""

    def block(self, region: Region) -> tuple[Value, ...]:
        b, outer, rotated = self.b, self.fills, self.rotated.get(region, [])
        if rotated:  # a form that the vector emitter knows to hold everywhere or nowhere
            due = b.emit(ew.WITHIN, b.subtract(self(region.counter), ONE), const(2**62))
            rotated = [replace(fill, due=due) for fill in rotated]
        self.fills = list(rotated)
        yields = super().block(region)
        for fill in self.fills:
            if fill.due is not TRUE or not any(fill.statement is other.statement for other in rotated):
                self._emit(fill)
        self.fills = outer
        return yields

    def statement(self, s: Statement) -> None:
        touched = accesses(s) if self.fills else ()
        met = [fill for fill in self.fills if any(self._meets(fill, access) for access in touched)]
        self.fills = [fill for fill in self.fills if fill not in met]
        merged = met.pop() if met and self._can_merge(met[-1], s) else None
        for fill in met:
            if self._leaves_border(fill, s):
                self._emit_border(fill, s)
            else:
                self._emit(fill)
        if merged and s.op is ops.ACCUMULATE:
            self._merge(merged, s)
        elif _is_fill(s) and not self.aliases[ref := Access.of(s).ref].given:
            self.fills.append(_Fill(s, footprint(ref).base))
        elif s.op is ops.LOOP:
            self._rotate(s)
        else:
            self.copy(s)

    def _meets(self, fill: _Fill, access: Access) -> bool:
        if isinstance(access.ref.type, List):  # an error may hand the list to the caller
            return self.aliases[fill.base].returned and self.aliases[fill.base] in self.aliases.contents(access.ref)
        if fill.base is footprint(fill.ref).base:
            return self.memory.may_overlap(Access.whole(fill.ref, writes=True), access)
        return self.aliases.may_alias(fill.base, access.ref)

    def _target(self, fill: _Fill) -> Value:
        return same_view(self.b, fill.ref, self(fill.base), self)

    def _emit(self, fill: _Fill) -> None:
        b, position = self.b, self.b.position
        b.position = fill.statement.position
        b.when(fill.due, lambda: b.write(self._target(fill), fill.constant))
        b.position = position

    def _leaves_border(self, fill: _Fill, s: Statement) -> bool:
        """Whether `s` overwrites all of a large fill but for a thin border."""
        if s.op is not ops.WRITE or fill.due is not TRUE or not (_is_whole(s) and _is_whole(fill.statement)):
            return False
        margins = self._margins(fill, Access.of(s).ref)
        is_large = sizes.bytes_of(fill.ref) > self.b.target.cache_bytes
        return is_large and margins is not None and all(end <= 0 <= start for start, end in zip(*margins))

    def _emit_border(self, fill: _Fill, s: Statement) -> None:
        b, position, filled = self.b, self.b.position, self._target(fill)
        b.position, shape, axes = fill.statement.position, b.shape(filled), c_order(filled.rank)
        for axis, (start, end) in enumerate(zip(*self._margins(fill, Access.of(s).ref) or ())):
            for first, count in ((ZERO, start), (b.add(shape[axis], const(end)), -end)):
                starts = tuple(first if k == axis else ZERO for k in axes)
                extents = tuple(const(count) if k == axis else n for k, n in enumerate(shape))
                if count:
                    b.write(b.view(Window(filled, axes, starts, (ONE,) * len(axes), extents)), fill.constant)
        b.position = position

    # Merging

    def _margins(self, fill: _Fill, ref: Value) -> tuple[list[int], list[int]] | None:
        """By how much `ref` starts and ends later than the fill, along each axis."""
        filled = replace(footprint(fill.ref), base=fill.base)
        return offsets(footprint(ref), filled, self.program.facts) if ref.rank == fill.ref.rank else None

    def _can_merge(self, fill: _Fill, s: Statement) -> bool:
        margins = self._margins(fill, Access.of(s).ref) if _is_whole(s) and _is_whole(fill.statement) else None
        if margins is None:
            return False
        covers = all(start <= 0 <= end for start, end in zip(*margins))
        is_inside = all(end <= 0 <= start for start, end in zip(*margins))
        return covers or (is_inside and _is_first_term(s, fill) and fill.due is TRUE)

    def _merge(self, fill: _Fill, s: Statement) -> None:
        b, (ref, x), filled, combine = self.b, self.all(s.operands), self._target(fill), ew.TABLE[s["by"]]
        starts, ends = self._margins(fill, Access.of(s).ref) or ((), ())
        old, is_plain = fill.constant, _is_first_term(s, fill)
        if any(start > 0 or end < 0 for start, end in zip(starts, ends)):
            ref, x = filled, b.emit(ops.SHIFT, b.spread(x, ref), *map(const, starts), *b.shape(filled))
        elif any(starts) or any(ends) or fill.due is not TRUE:
            inside = b.spread(const(True, BOOL), filled)
            if any(starts) or any(ends):
                inside = b.emit(ops.SHIFT, inside, *(const(-start) for start in starts), *b.shape(ref))
            cleared = b.emit(ew.AND, inside, fill.due)
            if is_plain:
                b.write(ref, b.where(cleared, x, b.add(b.read(ref), x)))
                return
            old, is_plain = b.where(cleared, old, b.read(ref)), False
        b.write(ref, x if is_plain else b.emit(combine, old, x))

    # Loops

    def _rotate(self, loop: Statement) -> None:
        body, b = loop.body, self.b
        late = [fill for s in body.statements if _is_fill(s) and (fill := self._for_next_iteration(s, body))]
        self.rotated[body] = late
        self.copy(loop)
        for fill in late:
            base = loop.results[body.parameters.index(fill.base)] if fill.base.region is body else fill.base
            self.fills.append(_Fill(fill.statement, base, b.emit(ew.LESS, ZERO, self(Loop.of(loop).iterations))))

    def _for_next_iteration(self, s: Statement, body: Region) -> _Fill | None:
        """If nothing after this fill meets it, and what first does in the next iteration can be merged with it."""
        base = footprint(ref := Access.of(s).ref).base
        window = uses(ref.statement)[1:] if ref is not base and ref.statement else ()
        if self.aliases[ref].given or any(x.region is body for x in window):
            return None
        later = body.statements[body.statements.index(s) + 1 :]
        if any(self._meets(_Fill(s, base), access) for other in later for access in accesses(other)):
            return None
        if base.region is body and base not in body.yields:
            return None
        fill = _Fill(s, body.parameters[body.yields.index(base)] if base.region is body else base)
        first = next((x for x in body.statements if any(self._meets(fill, access) for access in accesses(x))), None)
        mergeable = first and first is not s and first.op is ops.ACCUMULATE
        return fill if first and mergeable and self._can_merge(replace(fill, due=body.counter), first) else None
