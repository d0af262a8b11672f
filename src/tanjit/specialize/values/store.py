"""The contents of mutable objects at one point of the program."""

from __future__ import annotations

import contextlib
import functools
import math
import operator
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, TypeGuard

from tanjit.core import elementwise as ew
from tanjit.core.builder import Builder
from tanjit.core.nodes import Region, Value
from tanjit.errors import CompileError
from tanjit.lib.values import NeedsConstant
from tanjit.specialize.values import objects
from tanjit.specialize.values.boxes import Boxes
from tanjit.specialize.values.held import Escaped
from tanjit.specialize.values.joins import (
    ABSENT,
    ArrayKind,
    BoxKind,
    Invariant,
    all_kinds,
    is_unchanged,
    kind_of,
    objects_in,
    opened,
)
from tanjit.specialize.values.objects import Fields, Listed, Obj, Owned, Term, Union, compose, leaves, map_leaves
from tanjit.specialize.values.origins import Origin
from tanjit.specialize.values.private_copies import ALL, MISREAD, PrivateCopies, changed_alike, changed_parts

Slots = dict[Any, Any]
"""Values by variable, and contents by object."""
_DEEPEST = 4


class Store:
    boxes: Boxes
    """The machine gives it these."""

    def __init__(self, original: Callable[[Obj], Any]) -> None:
        self.contents: dict[Obj, Any] = {}
        self.frozen: set[Obj] = set()
        """Objects that a run-time list holds by value, and that therefore must not change."""
        self.original = original
        """What an object from outside held when the call began."""
        self.copied: set[Obj] = set()
        """Those whose deep copies, and so what shares with what, the program has."""
        self.private = PrivateCopies(lambda: self.boxes.b)
        self.resized: list[Origin | None] = []
        """The origins of the lists whose length has changed, in the order of the program."""
        self._unfinished: dict[Obj, Region] = {}
        """Those that go into a box as soon as they are ready, each with the region that made it."""
        self._productive: set[Origin] = set()
        """Those that have made an object in this attempt."""
        self._nesting: tuple[Hashable, ...] = ()
        self._skipped = 0

    def __getitem__(self, obj: Obj) -> Any:
        return self.at(obj, ALL)

    def at(self, obj: Obj, *parts: Term) -> Any:
        """All its contents, for a caller that lets the program see only the entries with these keys, or the `KEYS`."""
        if self.private.calls:
            self._note_read(obj, parts)
        if obj.box:
            return self.boxes.read(obj)
        contents = self.contents[obj] if obj in self.contents else self.original(obj)
        if type(contents) is Escaped:
            raise contents.held.refusal()
        return contents

    def _note_read(self, obj: Obj, parts: tuple[Term, ...]) -> None:
        """Whether an item of a run-time list is the original of a copy, only the running program can tell."""
        self.private.note_read(obj, parts)
        for stale in self.private.stale_objects(parts) if obj.box or obj in self.frozen else ():
            if stale is not obj and (is_same := self.are_one(obj, stale)):
                self.boxes.b.check(self.boxes.b.emit(ew.NOT, is_same), CompileError, MISREAD)

    def has_escaped(self, obj: Obj) -> bool:
        return type(self.contents.get(obj)) is Escaped

    def origin(self, kind: type, contents: Term = None) -> Origin:
        """That of a new object. One operation may make both a list and the lists in it, which need one each."""
        boxes, depth, place = self.boxes, self._nesting, self.boxes.place()[self._skipped :]
        inner = {x.origin.root for x in leaves(contents) if isinstance(x, Obj) and x.origin}
        levels = [k for k in range(_DEEPEST if inner else 0) if boxes.origins.has((place, kind, depth, k), inner)]
        return boxes.origins.at((place, kind, depth, max(levels, default=-1) + 1))

    @contextlib.contextmanager
    def making(self, name: Hashable = None) -> Iterator[None]:
        """Give origins of their own to the objects that are made meanwhile: the items of a list, or those of a `name`.

        The origins of a name are the same wherever it is given.
        """
        outer = self._nesting, self._skipped
        self._nesting = (*self._nesting, None) if name is None else (name,)
        self._skipped = self._skipped if name is None else len(self.boxes.place())
        try:
            yield
        finally:
            self._nesting, self._skipped = outer

    def new(self, kind: type, contents: Term, origin: Origin | None = None) -> Obj:
        obj = Obj(kind, origin=origin or self.origin(kind, contents))
        self.fill(obj, contents)
        return obj

    def fill(self, obj: Obj, contents: Term) -> None:
        """Give a new object its first contents."""
        self.contents[obj] = contents
        self._productive.update([obj.origin] if obj.origin else [])
        if obj.origin and obj.origin.root.layout:
            self._unfinished[obj] = self.boxes.b.region
            self._finish(obj)

    def _finish(self, obj: Obj) -> None:
        """Box it if it is ready. That is done only in its own region, so that it has the box on every path."""
        is_due = self._unfinished.get(obj) is self.boxes.b.region and obj in self.contents and obj not in self.frozen
        if is_due and self.boxes.fits(obj, contents := self.contents[obj]):
            del self._unfinished[obj]
            for part in objects_in(contents):
                self._finish(part)
            obj.box, obj.age = self.boxes.make(obj, contents), objects.AGELESS
            del self.contents[obj]

    def require_constant_keys(self, obj: Obj) -> None:
        if obj.stands_for is dict and objects.has_objects_as_keys(self.contents.get(obj)):
            self.boxes.origins.require_table(obj.origin)
            raise NeedsConstant("this use of a dict with objects as keys can't be compiled", "Use their names as keys.")

    def hashes_from_now(self, origin: Origin) -> bool:
        """Have it make hash tables with no new attempt, which can be done if it has made nothing yet."""
        origins = self.boxes.origins
        if origins.enabled and not origin.root.layout and not any(x.root is origin.root for x in self._productive):
            origin.root.hashed = origins.used = True
        return origin.root.hashed

    def copy_of(self, obj: Obj) -> Obj:
        """A new object of its class, for the caller to fill."""
        self.require_constant_keys(obj)
        self.copied.update([obj] if obj.source else [])
        self.contents[copy := Obj(obj.stands_for, origin=self.boxes.origin_of(obj))] = None
        return copy

    def change(self, obj: Obj, contents: Term) -> None:
        if self.private.calls and not (obj.box and isinstance(contents, Fields)):  # its assignments are noted
            self.private.note_change(obj, changed_parts(self.lookup(self.contents, obj), contents))
        if obj.box:
            return self.boxes.write(obj, contents)
        for twin in self.private.twins.get(obj, ()):
            if twin is not obj and twin in self.contents:
                self.contents[twin] = changed_alike(self.contents[twin], self.at(obj), contents)
        self.contents[obj] = contents
        return self._finish(obj)

    def note_resizing(self, obj: Obj) -> None:
        self.resized.append(self.boxes.origin_of(obj))

    def is_stepped(self, obj: Obj) -> bool:
        return obj.stands_for is list and bool((origin := self.boxes.origin_of(obj)) and origin.is_stepped)

    def require_steady(self, obj: Obj, since: int) -> None:
        """After a loop over a list. `since` is how many had been `resized` when it began."""
        origin = self.boxes.origin_of(obj)
        if isinstance(self[obj], objects.Growing) and any(x and x.root is origin for x in self.resized[since:]):
            self.boxes.origins.require_stepping(origin)

    def are_one(self, x: Obj, y: Obj) -> Value | None:
        """Whether two objects are the same, if only the running program can tell."""
        if not (x.origin and y.origin and x.origin.root is y.origin.root):
            return None
        if x.box and y.box:
            x.origin.root.is_compared = True
            return self.boxes.are_one(x.box, y.box)
        if x in self.frozen and y in self.frozen:
            self.boxes.require(x)
            cause = f"`is` between two of `{x.stands_for.__name__}` in a list of run-time length can't be compiled"
            raise NeedsConstant(cause, "Compare their indices.")
        return None

    def lookup(self, slots: Slots, key: Hashable) -> Any:
        if key in slots:
            return slots[key]
        return self.original(key) if isinstance(key, Obj) and key.source else ABSENT

    def leaving(self, variables: Slots, since: int) -> Slots:
        """All that is live at the end of a region. Objects made `since` it began are dropped if nothing refers
        to them, and become `Owned` if one thing does."""

        def is_new(x: Term) -> TypeGuard[Obj]:
            return isinstance(x, Obj) and x.age > since and x.source is None

        slots = variables | {obj: x for obj, x in self.contents.items() if obj.age <= since or obj.source is not None}
        if len(slots) == len(variables) + len(self.contents):
            return slots
        references: Counter[Obj] = Counter()
        holders = [key for key, x in slots.items() if objects.newest_in(x) > since]
        pending = [slots[key] for key in holders]
        while pending:
            for obj in filter(is_new, _references(pending.pop())):
                pending += [] if references[obj] else [self.contents[obj]]
                references[obj] += 1

        def detach(x: Term) -> Term:
            if not is_new(x) or references[x] > 1:
                return x
            return Owned(x.stands_for, x in self.frozen, map_leaves(detach, self.contents[x]), x.origin)

        shared = {obj: self.contents[obj] for obj, count in references.items() if count > 1}
        slots |= shared
        changed = [*holders, *(obj for obj, x in shared.items() if objects.newest_in(x) > since)] if references else []
        return slots | {key: map_leaves(detach, slots[key]) for key in changed}

    def differs(self, slots: Slots, before: Slots, b: Builder) -> bool:
        """Whether any object holds something else than it did `before`."""
        return not all(is_unchanged(b, x, self.lookup(before, obj)) for obj, x in slots.items())

    def enter(self, slots: Slots) -> Slots:
        """Take the contents in `slots` as the store, and give the variables."""
        before, self.contents = self.contents, {}
        slots = {key: x if before.get(key, ABSENT) is x else self.attach(x) for key, x in slots.items()}
        self.contents |= {key: x for key, x in slots.items() if isinstance(key, Obj) and not key.box}
        for obj in list(self._unfinished):
            self._finish(obj)
        return {key: x for key, x in slots.items() if not isinstance(key, Obj)}

    def by_value(self, x: Term, taken: set[Obj] | None = None, outside: bool = True) -> Term:
        """The value with each object in it replaced by what it holds. Those objects are added to `taken`.

        One in a box is a value already. Without `outside`, those from outside stay as they are too.
        """
        if isinstance(x, Owned) or not any(isinstance(y, Obj) for y in leaves(x)):
            return x
        if not isinstance(x, Obj):
            return map_leaves(lambda leaf: self.by_value(leaf, taken, outside), x)
        if x.box or (x.source and not outside):
            return x
        self.require_constant_keys(x)
        if taken is not None:
            taken.add(x)
            self.boxes.note_parts(x, self[x])
        return Owned(x.stands_for, False, self.by_value(self[x], taken, outside), self.boxes.origin_of(x))

    def freeze(self, x: Term) -> Term:
        return self.by_value(x, self.frozen, outside=not self.boxes.origins.enabled)

    def as_cached(self, x: Term) -> tuple[Term] | None:
        """A new value in the place of a cache's one object. None once the program is seen to be able to tell."""
        held = self.freeze(x)
        for kind in all_kinds(opened(kind_of(held, self.boxes.b, None))):
            origin = kind.value.root if isinstance(kind, Invariant) and isinstance(kind.value, Origin) else None
            if isinstance(kind, ArrayKind | BoxKind) or (origin and (origin.is_written or origin.layout)):
                return None
            if origin:
                origin.is_cached = True
        return (self.attach(held, frozen=True),)

    def attach(self, x: Term, frozen: bool = False) -> Term:
        if isinstance(x, Owned):
            obj = Obj(x.stands_for, origin=x.origin)
            self.frozen.update([obj] if frozen or x.frozen else [])
            self.fill(obj, contents := self.attach(x.contents, frozen))
            self.boxes.note_parts(obj, contents)
            return obj
        if isinstance(x, Listed | Fields) and objects.newest_in(x) < math.inf:
            return x
        split = (None, x.options) if isinstance(x, Union) else objects.decompose(x)
        if split is None:
            return x
        parts = tuple(self.attach(part, frozen) for part in split[1])
        if all(new is old for new, old in zip(parts, split[1])):
            return x
        return Union(x.tag, parts) if isinstance(x, Union) else compose(split[0], parts)


def _references(x: Term) -> Iterable[Obj]:
    """The objects in `x`, each as often as it can be there at once. Only one option of a union is."""
    if isinstance(x, Union):
        return functools.reduce(operator.or_, (Counter(_references(option)) for option in x.options)).elements()
    if split := objects.decompose(x):
        return [obj for part in split[1] for obj in _references(part)]
    return [x] if isinstance(x, Obj) else [*objects_in(x)] * 2  # a run-time list names it in its kind
