"""Make a nest of containers again from its arrays, as the call begins. Each mutable object in it gets a box."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, cast

from tanjit.core import ops
from tanjit.core.boundary.interface import Item, Source
from tanjit.core.nodes import ONE, ZERO, Value
from tanjit.errors import CompileError
from tanjit.lib.python.collections import ORIGINALS, LongTuple
from tanjit.lib.python.hashed.mappings import Dict
from tanjit.lib.python.hashed.sets import FrozenSet, Set
from tanjit.lib.values import WEAK_DTYPES, Array, Items, number
from tanjit.specialize.boundary.containers.schemas import (
    Choice,
    Collection,
    Constant,
    Numbers,
    Record,
    Schema,
    is_mutable,
)
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.iterables import iteration
from tanjit.specialize.python import lists
from tanjit.specialize.values import joins
from tanjit.specialize.values.objects import Fields, Growing, Obj, Term, Union, leaves
from tanjit.specialize.values.origins import Origin

Reader = Callable[[Value], Term]
"""From a place among the values of one level to that value."""


@dataclass(frozen=True)
class Level:
    """The mutable objects at one place of a schema."""

    objects: Source
    examples: list[Any]
    boxes: Value
    """A list with the box of each."""
    kind: joins.BoxKind
    parts: tuple[Origin, ...]
    """The origins of the lists that a hash table is made of."""


@dataclass
class Unpacking:
    m: Machine
    source: Source
    """That of the packed parts."""
    parts: tuple[Any, ...]
    levels: list[Level] = field(default_factory=list)
    taken: int = 0

    def contents(self, schema: Schema) -> Term:
        """What the container itself holds."""
        m = self.m
        with self._at_entry():
            self.taken = 2
            made = cast(Obj, self._maker(schema)(ZERO))
            for part in leaves(m.store[made]):
                if isinstance(part, Obj):
                    self._boxed(part)
            return cast(Term, m.store[made])

    @contextlib.contextmanager
    def _at_entry(self) -> Iterator[None]:
        """Emit before all that is open, with nothing of the place that asked."""
        m, b = self.m, self.m.b
        blank: list[tuple[object, str, object]] = [
            (m, "stack", []), (m, "unrollable", 0), (m, "short", 0), (m, "loop_start", -1), (m, "derivatives", 0),
            (b, "on_check", None), (b, "position", ()), (m.store, "contents", {}),
        ]  # fmt: skip
        saved = [(owner, name, getattr(owner, name)) for owner, name, _ in blank]
        for change in blank:
            setattr(*change)
        try:
            with b.inside(b.root), m.store.boxes.building():
                yield
        finally:
            for change in saved:
                setattr(*change)

    def _take(self) -> tuple[Source, Any]:
        self.taken += 1
        return Item(self.source, self.taken - 1), self.parts[self.taken - 1]

    def _column(self) -> Callable[[Value], Value]:
        return functools.partial(self.m.b.read, cast(Array, self.m.inputs.load(*self._take())).ref)

    def _boxed(self, x: Obj) -> Value:
        if not x.box:
            self.m.store.boxes.require(x)
            raise CompileError(
                f"a container of many `{x.stands_for.__name__}` objects can't be compiled", "Use arrays."
            )
        return x.box

    def _reader(self, schema: Schema) -> Reader:
        if not is_mutable(schema):
            return self._maker(schema)
        m, b, (objects, examples), count = self.m, self.m.b, self._take(), self._column()
        make, made = self._maker(schema), []

        def boxed(i: Value) -> Term:
            made.append(x := cast(Obj, make(i)))
            self._boxed(x)
            return x

        with m.store.making(objects):
            lists.append_all(m, holder := lists.new_list(m), Items(count(ZERO), boxed))
        boxes, kind = cast(Growing, m.store[holder]), joins.BoxKind(made[-1].stands_for, cast(Origin, made[-1].origin))
        inner = joins.all_kinds(m.store.boxes.layout(made[-1])) if kind.stands_for in ORIGINALS else ()
        parts = tuple(part.origin for part in inner if isinstance(part, joins.BoxKind))
        self.levels.append(Level(objects, examples, boxes.items, kind, parts))
        return lambda i: joins.rebuild(kind, iter(b.perform(ops.GET, boxes.items, i)))

    def _maker(self, schema: Schema) -> Reader:
        m, place = self.m, (self.source, self.taken, type(schema).__name__)
        make = self._parts(schema)

        def at_own_place(i: Value) -> Term:
            with m.store.making(place):
                return make(i)

        return at_own_place

    def _parts(self, schema: Schema) -> Reader:
        m = self.m
        match schema:
            case Numbers(kind, _):
                column = self._column()
                return lambda i: number(column(i), weak=kind in WEAK_DTYPES)
            case Constant(value):
                return lambda _: m.inputs.literal(value)
            case Choice(options):
                tags, places, readers = self._column(), self._column(), [self._reader(option) for option in options]
                if all(isinstance(option, Constant) for option in options):
                    return lambda i: Union(tags(i), tuple(read(i) for read in readers))
                return lambda i: iteration.as_items(m, [functools.partial(f, places(i)) for f in readers]).get(tags(i))
            case Record(kind, names, fields):
                m.inputs.consulted.append(kind)
                return functools.partial(self._record, kind, names, [self._reader(part) for part in fields])
        ends, read = (self._column(), self._reader(schema.item)) if schema.item else (None, None)
        return functools.partial(self._collection, schema, ends, read)

    def _record(self, kind: type, names: tuple[str, ...] | None, readers: list[Reader], i: Value) -> Term:
        values = tuple(read(i) for read in readers)
        if names is None:
            return cast(Term, tuple.__new__(kind, values))
        if kind is dict and self.m.store.origin(dict).hashed:
            return self.m.call(Dict, tuple(zip(names, values)))
        return self.m.store.new(kind, Fields(names, values), self.m.store.origin(kind))

    def _collection(
        self, schema: Collection, ends: Callable[[Value], Value] | None, read: Reader | None, i: Value
    ) -> Term:
        m, b, items = self.m, self.m.b, lists.new_list(self.m)
        if ends and read:
            start = ends(i)
            lists.append_all(m, items, Items(b.subtract(ends(b.add(i, ONE)), start), lambda k: read(b.add(start, k))))
        if schema.kind in (set, frozenset):
            return m.call(m.call(getattr, Set if schema.kind is set else FrozenSet, "_given_as"), items)
        return items if schema.kind is list else m.call(Dict if schema.kind is dict else LongTuple, items)
