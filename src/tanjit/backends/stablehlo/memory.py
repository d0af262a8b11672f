"""Refs and lists, as tensors in the state.

    %a = alloc 3            %a = zeros 3                         its own cell, or a stretch of its class's pool
    push %tape, %x    =>    %tape = dynamic_update_slice %tape, %x, %length;  %length = %length + 1

A list has one tensor for each leaf of its record. The lists of one class lie in those one after another, in slots.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace

from tanjit.analysis.alias import AliasClass
from tanjit.backends.stablehlo import shapes
from tanjit.backends.stablehlo.arrays import HloValue, bounds_of, broadcast, constant, maximum, select
from tanjit.backends.stablehlo.carried_values import Carried, JoinPoint
from tanjit.backends.stablehlo.places import Placement
from tanjit.backends.stablehlo.sharing import Sharing, is_list
from tanjit.backends.stablehlo.state import State, StateKey
from tanjit.backends.stablehlo.tensors import Padded
from tanjit.backends.stablehlo.views import Reshape, View, WindowView
from tanjit.core.nodes import Region, Statement, Value
from tanjit.core.operands import Loop
from tanjit.core.types import INT, List, Ref, Scalar, Type
from tanjit.errors import CompileError


@dataclass(frozen=True)
class Reference:
    cell: StateKey
    view: View
    place: Placement
    blank: bool = False
    """It stands in on a path where it is never used."""


Held = Padded | Reference
"""A list is held as the number of its slot."""


class TensorMemory:
    def __init__(self, state: State, sharing: Sharing, pooled: Collection[AliasClass], placed: Collection[AliasClass]):
        self.state, self.w, self.ranges = state, state.w, state.ranges
        self.sharing, self.aliases, self.pooled = sharing, sharing.aliases, pooled
        self.placed = {*placed, *pooled}
        """The classes whose buffers have distinct addresses."""
        self.loops: list[tuple[Statement, HloValue]] = []
        """Those that are open, with their limits."""
        self._homes: dict[AliasClass, Region] = {}
        self._taken: Counter[StateKey] = Counter()
        self._guessed: defaultdict[StateKey, set[Hashable]] = defaultdict(set)
        """For each capacity, the loops whose iterations it guesses."""

    def enter(self, region: Region) -> None:
        """Lay out the pools and lists that live in a region."""
        cells, ranges, zero = self.state.cells, self.ranges, constant(self.w, 0)
        for group in self.sharing.homes.get(region, ()):
            self._homes[group] = region
            if is_list(group):
                cells[group, "top"], slots = zero, 1 if _is_single(group) else max(ranges.most((group, "top")), 1)
                cells[group, "length"] = broadcast(zero, [slots] if slots > 1 else [])
                for k, join_point in enumerate(self.fields(group)):
                    for j, like in enumerate(pattern.varying if (pattern := join_point.pattern()) else ()):
                        rows = slots * ranges.most((group, "length"))
                        cells[group, k, j] = broadcast(like.like(0), (rows, *like.shape))
            elif group in self.placed:
                cells[group, "top"] = zero
                if group in self.pooled:
                    size = ranges.most((group, "top")) + ranges.most((group, "slack"))
                    cells[group, "pool"] = constant(self.w, 0, group.roots[0].dtype, (size,))

    # Capacity

    def _take(self, cell: StateKey, amount: int, since: Region | None, end: HloValue) -> None:
        """Count `amount` once for each iteration of the loops inside `since`. What is in use now reaches `end`."""
        room, sure, unsure, loops = self.state.room, 1, 1, []
        for loop, limit in self.loops:
            if since is not None and Loop.of(loop).body.encloses(since):
                continue
            if Loop.of(loop).is_counted and (limit.known is not None or limit.high <= room.trusted):
                sure *= limit.high
            else:
                unsure *= limit.high
                loops.append(loop)
        guess = max((room.guesses[loop] for loop in loops), default=1)
        self._taken[cell] += amount * sure * min(unsure, guess)
        self._guessed[cell].update(loops if guess < unsure else ())
        self.ranges.widen(cell, 0, self._taken[cell])
        self.ranges.widen((cell, "guessed"), 0, len(self._guessed[cell]))
        if self.ranges.most((cell, "guessed")):
            self.state.require(end <= self.ranges.most(cell), self._guessed[cell], always=True)

    def reserve(self, group: AliasClass, amount: HloValue) -> HloValue:
        """The address of so many new elements, or the number of a new slot."""
        if group not in self.placed and not is_list(group):
            return constant(self.w, 0)
        start = self.state.cells[group, "top"]
        end = self.state.cells[group, "top"] = start + amount
        if group in self.pooled or is_list(group):
            self._take((group, "top"), amount.high, self._homes[group], end)
        return start

    # Refs

    def create(self, root: Value, x: Padded, place: Placement | None = None) -> Reference:
        group = self.aliases[root]
        extents = tuple(n.within(0, m) for n, m in zip(x.extents, x.data.shape))
        if place is None:
            place = Placement.packed(constant(self.w, 0), extents, root.ref.order)
            place = replace(place, address=self.reserve(group, maximum(place.size, 1)))
        made = self._at(root, place, x.data)
        if group in self.pooled:
            if root.dtype != group.roots[0].dtype:
                raise _mixed()
            self.write(made, x)
        return made

    def stand_in(self, root: Value) -> Reference:
        data = constant(self.w, 0, root.dtype, tuple(n or 0 for n in root.ref.shape))
        extents = [constant(self.w, n) for n in data.shape]
        self.state.cells[root,] = data
        place = Placement.packed(constant(self.w, 0), extents, root.ref.order)
        return Reference((root,), View((WindowView.whole(extents),)), place, blank=True)

    def _at(self, root: Value, place: Placement, data: HloValue | None) -> Reference:
        group = self.aliases[root]
        if group in self.pooled:
            return Reference((group, "pool"), View((place.on_line(),)), place)
        assert data
        self.state.cells[root,] = shapes.resize(data, bounds_of(place.extents))
        return Reference((root,), View((WindowView.whole(place.extents),)), place)

    def reshaped(self, ref: Reference, extents: Sequence[HloValue]) -> Reference:
        place = ref.place.reshaped(extents)
        if ref.cell[-1] == "pool":
            return replace(ref, view=replace(ref.view, lenses=(place.on_line(),)), place=place)
        return replace(ref, view=ref.view.through(Reshape(ref.view.extents, tuple(extents))), place=place)

    def _unfolded(self, ref: Reference, indices: Sequence[Padded]) -> View:
        line = ref.view.lenses[0]
        if indices or ref.cell[-1] != "pool" or not isinstance(line, WindowView) or not (lenses := line.unfolded()):
            return ref.view
        self.ranges.widen((ref.cell[0], "slack"), 0, lenses[0].bounds[0])  # the stretch may end past the last buffer
        return replace(ref.view, lenses=lenses)

    def read(self, ref: Reference, indices: Sequence[Padded] = ()) -> Padded:
        return self._unfolded(ref, indices).read(self.state.cells[ref.cell], indices)

    def write(
        self, ref: Reference, x: Padded, indices: Sequence[Padded] = (), by: str = "", where: HloValue | None = None
    ) -> None:
        cells, active = self.state.cells, self.state.active
        if not active.equals(True):
            old = self.read(ref, indices)
            idle = shapes.identity(x.data, by) if by else old.data
            x = Padded(select(active, shapes.resize(x.data, old.data.shape), idle), old.extents)
        cells[ref.cell] = self._unfolded(ref, indices).write(
            cells[ref.cell], x, indices, by, where or active.like(True)
        )

    # Carried values

    def join_point(self, key: Hashable, type: Type, group: AliasClass | None) -> JoinPoint:
        if isinstance(type, Ref):
            rank = len(type.shape)
            return JoinPoint(self.state, key, None if group in self.pooled else type.dtype, rank, 1 + rank)
        if isinstance(type, List) or type.dtype == INT:
            return JoinPoint(self.state, key, None, count=1)
        return JoinPoint(self.state, key, type.dtype)

    def pack(self, value: Value, x: Held) -> Carried | None:
        if isinstance(x, Padded):
            return Carried.of(x.data)
        if x.blank:
            return None
        group, place = self.aliases[value], x.place
        if x.view.part is not None and group in self.placed:
            raise _mixed()
        address = place.address if group in self.placed else constant(self.w, 0)
        return Carried(None if group in self.pooled else self.read(x).data, place.extents, (address, *place.strides))

    def unpack(self, root: Value, carried: Carried | None) -> Held:
        if not isinstance(root.type, Ref):
            dtype = root.dtype if isinstance(root.type, Scalar) else INT
            return Padded(carried.leaves[0] if carried else constant(self.w, 0, dtype))
        if carried is None:
            return self.stand_in(root)
        return self._at(root, Placement(carried.numbers[0], carried.numbers[1:], carried.extents), carried.data)

    # Lists

    def fields(self, group: AliasClass) -> list[JoinPoint]:
        types = enumerate(group.roots[0].fields)
        return [self.join_point((group, k), t, None if isinstance(t, Scalar) else group.holds(k)) for k, t in types]

    def new_list(self, group: AliasClass) -> HloValue:
        return constant(self.w, 0) if _is_single(group) else self.reserve(group, constant(self.w, 1))

    def _stored_length(self, group: AliasClass, slot: HloValue) -> HloValue:
        lengths = self.state.cells[group, "length"]
        return shapes.gather(lengths, [slot], ()) if lengths.rank else lengths

    def length(self, group: AliasClass, slot: HloValue) -> HloValue:
        return self._stored_length(group, slot).within(0, self.ranges.most((group, "length")))

    def _resize(self, group: AliasClass, slot: HloValue, by: int) -> HloValue:
        """Gives the new length. In an arm that is not taken it stays, so that what is pushed lies beyond the end."""
        lengths, old = self.state.cells[group, "length"], self._stored_length(group, slot)
        new = old + self.state.active.to(INT) * by
        self.state.cells[group, "length"] = (
            shapes.update(lengths, shapes.reshape(new, [1]), [slot]) if lengths.rank else new
        )
        return old + by

    def push(self, items: Value, slot: HloValue, record: Sequence[Carried | None]) -> None:
        group = self.aliases[items]
        length = self._resize(group, slot, 1)
        made = items.statement is not None and not items.statement.operands and not items.statement.regions
        self._take((group, "length"), 1, items.region if made else self._homes[group], length)
        self.set(group, slot, length - 1, record)

    def pop(self, group: AliasClass, slot: HloValue) -> list[Carried | None]:
        return self.get(group, slot, self._resize(group, slot, -1))

    def _row(self, group: AliasClass, slot: HloValue, index: HloValue, like: HloValue) -> list[HloValue]:
        return [slot * self.ranges.most((group, "length")) + index, *[index.like(0)] * like.rank]

    def set(self, group: AliasClass, slot: HloValue, index: HloValue, record: Sequence[Carried | None]) -> None:
        cells = self.state.cells
        for k, (join_point, given) in enumerate(zip(self.fields(group), record)):
            admitted, pattern = join_point.admit(given), join_point.pattern()
            if not (pattern and admitted and self.ranges.are_stable):
                continue
            for j, x in enumerate(pattern.cut_to_fit(admitted)):
                row = shapes.reshape(x, (1, *x.shape))
                cells[group, k, j] = shapes.update(cells[group, k, j], row, self._row(group, slot, index, x))

    def get(self, group: AliasClass, slot: HloValue, index: HloValue) -> list[Carried | None]:
        def fetch(cell: StateKey, like: HloValue) -> HloValue:
            if not self.ranges.are_stable:  # the tensors were laid out for other ranges, and this text is thrown away
                return replace(like, name="%0")
            row = shapes.block(self.state.cells[cell], self._row(group, slot, index, like), (1, *like.shape))
            return shapes.reshape(row, like.shape)

        patterns = [join_point.pattern() for join_point in self.fields(group)]
        return [
            p and p.filled(fetch((group, k, j), x) for j, x in enumerate(p.varying)) for k, p in enumerate(patterns)
        ]


def _is_single(group: AliasClass) -> bool:
    return len(group.roots) == 1 and not group.listed


def _mixed() -> CompileError:
    cause = "on XLA, the real or imaginary part of a shared array can't be chosen at run time"
    return CompileError(cause, "Copy the part.")
