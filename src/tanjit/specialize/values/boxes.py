"""Objects whose contents are in memory at run time, so that a run-time list can hold them and they can still change.

    rows = [[] for _ in range(n)]          %row = get %rows, %i
    rows[i].append(x)               =>     push %row, %x

A box is a Core list, so it is counted, freed and differentiated as any other. That of a list whose length varies is the
list itself. Any other has one record, with the contents in the layout of the object's origin. All the objects that a
box holds are in boxes too, but for those from outside.

A Core type can't hold itself, as the nodes of a tree do. Such objects are records of one list, the pool of their
origin, and a box is an index. A pool is freed as a whole, when the call or the derivative that it is in ends.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from types import CellType
from typing import TYPE_CHECKING, cast

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.boundary.interface import Entry, Fixed, Source
from tanjit.core.builder import Builder
from tanjit.core.nodes import ZERO, Region, Value
from tanjit.errors import CompileError
from tanjit.lib.python.collections import ORIGINALS, Deque
from tanjit.lib.values import Opaque
from tanjit.specialize.values import joins
from tanjit.specialize.values.joins import BoxKind, Compound, GrowingKind, Invariant, Kind, UnionKind
from tanjit.specialize.values.objects import Fields, Foreign, Growing, KnownFunction, Listed, Obj, Owned, Term, leaves
from tanjit.specialize.values.origins import Origin, Origins, Outside, Restart

if TYPE_CHECKING:
    from tanjit.specialize.values.store import Store


@dataclass
class Boxes:
    b: Builder
    origins: Origins
    place: Callable[[], tuple[Hashable, ...]]
    """Where the program has got to, in terms that are the same in each attempt."""
    store: Store
    scope: Callable[[], Region]
    """That of the innermost derivative, or else of the call."""
    loaded: Callable[[Source], Term]
    """The value that has been loaded from a source, or None."""
    load: Callable[[Source, object], Term]
    _pools: dict[Origin, Value] = field(default_factory=dict)
    _wholes: dict[Obj, Obj] = field(default_factory=dict)
    _is_building: bool = False
    _widened: bool = False

    @contextlib.contextmanager
    def building(self) -> Iterator[None]:
        """What is written meanwhile is part of the making of a copy."""
        outer, self._is_building = self._is_building, True
        try:
            yield
        finally:
            self._is_building = outer

    def origin_of(self, obj: Obj) -> Origin | None:
        return self.origins.at(obj.source) if obj.source else obj.origin and obj.origin.root

    def require(self, obj: Obj, *later: Term) -> None:
        """Start again with `obj` in a box, which can hold the `later` contents too. It returns if that can't help."""
        if self.origins.enabled and obj.origin and not obj.source and _can_box(obj.stands_for):
            whole = obj
            while whole in self._wholes and self._wholes[whole] in self.store.contents:
                whole = self._wholes[whole]
            self._cover((obj, (self.store.at(obj), *later)), (whole, (self.store.at(whole),)))

    def note_parts(self, obj: Obj, contents: Term) -> None:
        """An imitation gets its box when a part of it does, which saves attempts."""
        if obj.stands_for in ORIGINALS and isinstance(contents, Fields):
            self._wholes |= {part: obj for part in contents.values if isinstance(part, Obj)}

    def require_each(self, values: Iterable[Term]) -> None:
        for x in values:
            if isinstance(x, Obj) and not x.box:
                self.require(x)

    def require_finite(self, kinds: Iterable[Kind | None]) -> None:
        """Start again with boxes for the objects that these hold inside others of the same origin, ever deeper."""
        self._widened = False
        for part in (part for kind in kinds if kind and self.origins.enabled for part in joins.all_kinds(kind)):
            if (origin := _owner(part)) and sum(_owner(inner) is origin for inner in joins.all_kinds(part)) > 2:
                self._portable(joins.opened(part, keep_extents=False), ())
                break
        if self._widened:
            raise Restart

    def fits(self, obj: Obj, contents: Term) -> bool:
        """Whether it is ready for its box, as an instance is once it has all its attributes."""
        layout = self.layout(obj)
        if obj.stands_for in (list, CellType) or not isinstance(layout, Compound):
            return contents is not None or obj.stands_for is CellType
        return isinstance(contents, Fields) and contents.keys == layout.tag[1]

    def make(self, obj: Obj, contents: Term) -> Value:
        b, layout, record = self.b, self.layout(obj), self._record(obj, contents)
        if isinstance(layout, GrowingKind):
            return record[0]
        if cast(Origin, obj.origin).root.is_pooled:
            place = b.emit(ops.LENGTH, pool := self.pool(obj))
            b.perform(ops.PUSH, pool, *record)
            return place
        b.perform(ops.PUSH, box := b.emit(ops.LIST, type=joins.box_type(layout)), *record)
        return box

    def read(self, obj: Obj) -> Term:
        layout, box = self.layout(obj), cast(Value, obj.box)
        record = [box] if isinstance(layout, GrowingKind) else self.b.perform(ops.GET, *self._record_of(obj))
        return joins.rebuild(layout, iter(record))

    def write(self, obj: Obj, contents: Term) -> None:
        b, box = self.b, cast(Value, obj.box)
        cast(Origin, obj.origin).root.is_written |= not self._is_building
        if isinstance(contents, Growing) and contents.items is box:
            return
        record = self._record(obj, contents)
        if not isinstance(self.layout(obj), GrowingKind):
            b.perform(ops.SET, *self._record_of(obj), *record)
            return
        b.repeat(b.emit(ops.LENGTH, box), lambda _: b.perform(ops.POP, box)[:0])
        b.repeat(b.emit(ops.LENGTH, record[0]), lambda i: b.perform(ops.PUSH, box, *b.perform(ops.GET, record[0], i)))

    def pool(self, obj: Obj | BoxKind) -> Value:
        b, origin = self.b, cast(Origin, obj.origin).root
        pool = self._pools.get(origin)
        if pool and pool.region and not b.region.sees(pool) and pool.region.depth > self.scope().depth:
            cause = f"a linked `{obj.stands_for.__name__}` that a derivative has made is used after it"
            raise CompileError(cause, "Return the numbers that it holds.")
        if not (pool and pool.region and b.region.sees(pool) and pool.statement in pool.region.statements):
            with b.inside(self.scope()):
                pool = self._pools[origin] = b.emit(ops.LIST, type=joins.box_type(self.layout(obj)))
        return pool

    def _record_of(self, obj: Obj) -> tuple[Value, Value]:
        b, box = self.b, cast(Value, obj.box)
        if box.is_memory:
            return box, ZERO
        is_there = b.emit(ew.WITHIN, box, b.emit(ops.LENGTH, pool := self.pool(obj)))
        b.check(is_there, CompileError, "a linked object is used outside the derivative that made it")
        return pool, box

    def are_one(self, x: Value, y: Value) -> Value:
        """Whether two boxes are the same: then the second grows with the first."""
        b = self.b
        if not x.is_memory:
            return b.emit(ew.EQUAL, x, y)
        before = b.emit(ops.LENGTH, y)
        b.perform(ops.PUSH, x, *map(b.stand_in, x.fields))
        after = b.emit(ops.LENGTH, y)
        b.perform(ops.POP, x)
        return b.emit(ew.NOT_EQUAL, before, after)

    def are_distinct(self, contents: Growing) -> Value:
        """Whether no box is in a list twice. Each grows as it is met, so one that is met again is longer."""
        b, count = self.b, self.b.emit(ops.LENGTH, contents.items)

        def each(act: Callable[[Value], object], total: Value = ZERO) -> Value:
            def step(i: Value, so_far: Value) -> list[Value]:
                for x in leaves(joins.fetch(b, contents, i)):
                    if isinstance(x, Obj) and x.box and x.box.is_memory:
                        so_far = b.add(so_far, b.emit(ops.LENGTH, x.box))
                        act(x.box)
                return [so_far]

            return b.repeat(count, step, total)[0]

        before = each(lambda _: None)
        growing = each(lambda box: b.perform(ops.PUSH, box, *map(b.stand_in, box.fields)))
        each(lambda box: b.perform(ops.POP, box))
        return b.emit(ew.EQUAL, before, growing)

    def layout(self, obj: Obj | BoxKind) -> Kind:
        """In the terms of this attempt."""
        origin = cast(Origin, obj.origin).root
        layout, name = cast(Kind, origin.layout), obj.stands_for.__name__
        if cycle := _cycle(BoxKind(obj.stands_for, origin), ()):
            for link in cycle:
                if not isinstance(link.origin.root.layout, GrowingKind) and link.stands_for is not Deque:
                    link.origin.root.is_pooled = True
                    raise Restart
            raise CompileError("lists that hold each other to any depth can't be compiled", "Make a class for a node.")
        if isinstance(layout, UnionKind) and obj.stands_for is not CellType:
            if obj.stands_for is dict:
                self.origins.require_table(origin)
            cause = f"the attributes of a `{name}` that changes in a list of run-time length are not always the same"
            raise CompileError(cause, "Set them all in `__init__`, in one order.")
        return joins.with_invariants(layout, self._inside)

    def _inside(self, x: Term) -> Term:
        if not isinstance(x, Outside):
            return x
        if (found := self.loaded(x.source)) is not None:
            return found
        place = x.source.of if isinstance(x.source, Entry) else x.source
        if not isinstance(place, Fixed):
            cause = f"an object in a list of run-time length is given a `{x.stands_for.__name__}` from outside"
            raise CompileError(cause, "Give it that when it is made.")
        return self.load(x.source, place.value[x.source.key] if isinstance(x.source, Entry) else place.value)

    def _record(self, obj: Obj, contents: Term) -> list[Value]:
        self._cover((obj, (contents,)))
        for part in leaves(contents):
            if isinstance(part, Obj) and not part.source and not part.box:
                cause = (
                    f"an object that changes in a list of run-time length can't hold this `{part.stands_for.__name__}`"
                )
                raise CompileError(cause, "Store numbers, arrays, and containers and plain objects of those.")
        return joins.flatten(self.b, self.layout(obj), contents)

    def _cover(self, *wanted: tuple[Obj, tuple[Term, ...]]) -> None:
        self._widened = False
        for obj, options in wanted:
            for contents in options:
                self._boxed(obj.stands_for, obj.origin, self._kind(contents), ())
        if self._widened:
            raise Restart

    def _kind(self, contents: Term) -> Kind:
        return joins.opened(joins.kind_of(contents, self.b, None), keep_extents=False)

    def _boxed(self, kind: type, origin: Origin | None, contents: Kind, around: tuple[Obj, ...]) -> Kind:
        """Widen a layout to hold `contents`, and give the kind of its boxes."""
        if origin is None or not _can_box(kind):
            cause = f"an object that changes in a list of run-time length can't hold a `{kind.__name__}`"
            raise CompileError(cause, "Make a list of it first.")
        tags = [x.tag for x in getattr(contents, "options", [contents]) if isinstance(x, Compound)]
        if any(tag[0] is Fields and any(isinstance(key, Obj) for key in tag[1]) for tag in tags):
            self.origins.require_table(origin)  # those keys would not outlast this attempt
        wanted = self._portable(contents, around)
        known = origin.root.layout
        layout = joins.unify(self.b, known, wanted) if known else wanted
        if isinstance(layout, Compound) and layout.tag[0] is Listed and joins.has_options(layout):
            layout = GrowingKind(joins.element_kind(self.b, layout.parts))  # a split needs a list that stays as it is
        if layout != known:
            origin.root.layout, self._widened = layout, True
        return BoxKind(kind, origin)

    def _portable(self, kind: Kind, around: tuple[Obj, ...]) -> Kind:
        """The kind in terms that outlast this attempt."""
        match kind:
            case Invariant(Obj() | KnownFunction() | Foreign() as x) if x.source:
                return Invariant(Opaque(Outside(x.source, x.stands_for)))
            case Invariant(Obj() as x):
                if x in around:
                    return BoxKind(x.stands_for, cast(Origin, x.origin))
                return self._boxed(x.stands_for, x.origin, self._kind(self.store.at(x)), (*around, x))
            case Compound(tag, (contents, Invariant(origin))) if tag[0] is Owned:
                return self._boxed(tag[1], cast(Origin | None, origin), contents, around)
            case Compound(tag, parts):
                return Compound(tag, tuple(self._portable(part, around) for part in parts))
            case GrowingKind(element):
                return GrowingKind(self._portable(element, around))
            case UnionKind(options):
                return joins.unify_all(self.b, [self._portable(option, around) for option in options])
        return kind


def _can_box(kind: type) -> bool:
    """An iterator's state is for the specialiser to see."""
    return not hasattr(kind, "__next__")


def _owner(kind: Kind) -> Origin | None:
    held = kind.parts[1] if isinstance(kind, Compound) and kind.tag[0] is Owned else None
    return held.value.root if isinstance(held, Invariant) and isinstance(held.value, Origin) else None


def _cycle(kind: BoxKind, around: tuple[BoxKind, ...]) -> tuple[BoxKind, ...]:
    """Kinds of boxes that hold each other in a ring, with no pool among them."""
    if kind in around:
        return around[around.index(kind) :]
    inner = [part for part in joins.all_kinds(cast(Kind, kind.origin.root.layout)) if isinstance(part, BoxKind)]
    found = (_cycle(part, (*around, kind)) for part in inner if not part.origin.root.is_pooled)
    return next(filter(None, found), ())
