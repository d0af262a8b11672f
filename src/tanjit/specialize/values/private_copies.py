"""How the copies that a transform gives its function stand to one another, and to their originals.

Copies of one object are twins, and a change to one is made to all. The original takes no part in that, or the caller
would see the change. So a function that also captures the original must not read under one name what it has changed
under the other.
"""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from tanjit.core.builder import Builder
from tanjit.core.nodes import Region, Value
from tanjit.errors import CompileError
from tanjit.lib.values import Opaque
from tanjit.specialize.values.joins import ABSENT
from tanjit.specialize.values.objects import Fields, Listed, Obj, Term

ALL, KEYS = Opaque(object()), Opaque(object())
"""The parts of an object, besides its entries: the whole of it, and which keys or how many items it has."""
MISREAD = (
    "a list, dict or object is both an argument of a transform and captured by its function, "
    "which reads under one name what it has changed under the other"
)


@dataclass
class _Call:
    """One call of a function on copies, while it is being compiled."""

    others: dict[Obj, list[Obj]]
    """For a copy its originals, and for an original its copies."""
    arrays: Mapping[Value, Value]
    """For each copy of an array or of a run-time list, its original."""
    stale: dict[Obj, dict[Term, Region | None]] = field(default_factory=dict)
    """The parts of an object that have changed in its `others`, each with the region that has since overwritten it."""
    misread: CompileError | None = None

    def stale_parts(self, obj: Obj, at: Region) -> set[Term]:
        return {part for part, region in self.stale.get(obj, {}).items() if not (region and region.encloses(at))}

    def is_stale(self, obj: Obj, parts: Collection[Term], at: Region) -> bool:
        stale = self.stale_parts(obj, at)
        return bool(stale and parts) and (ALL in stale or ALL in parts or not stale.isdisjoint(parts))


class PrivateCopies:
    def __init__(self, builder: Callable[[], Builder]) -> None:
        self.twins: dict[Obj, list[Obj]] = {}
        self.variables: set[Obj] = set()
        """The copies of arguments that are differentiated."""
        self.calls: list[_Call] = []
        self._builder = builder

    @property
    def staleness(self) -> int:
        """If a loop adds to it, the next iteration may read what is stale."""
        return sum(len(call.stale_parts(obj, self._builder().region)) for call in self.calls for obj in call.stale)

    def entwine(self, copies: Iterable[tuple[Obj, Obj]]) -> None:
        """Make twins of the copies of each object. They come in pairs of an original and a copy."""
        groups = defaultdict[Obj, list[Obj]](list)
        for original, copy in copies:
            groups[self.twins.get(original, [original])[0]].append(copy)
        self.twins |= {copy: group for group in groups.values() if len(group) > 1 for copy in group}

    def others_of(self, obj: Obj) -> list[Obj]:
        """The originals of a copy, and the copies of an original."""
        return [other for call in self.calls for other in call.others.get(obj, ())]

    def original_of(self, array: Value) -> Value:
        """The array that the outermost transform was given."""
        for call in reversed(self.calls):
            array = call.arrays.get(array, array)
        return array

    @contextlib.contextmanager
    def calling(self, copies: Iterable[tuple[Obj, Obj]], arrays: Mapping[Value, Value]) -> Iterator[None]:
        """Compile the function inside this. A refusal waits for its end, where Python can't take over the read."""
        call = _Call(defaultdict(list), arrays)
        for original, copy in copies:
            for name in (*self.twins.get(original, [original]), *self.others_of(original)):
                call.others[name].append(copy)
                call.others[copy].append(name)
        self.calls.append(call)
        try:
            yield
        finally:
            self.calls.pop()
        if call.misread:
            raise call.misread

    @contextlib.contextmanager
    def unwatched(self) -> Iterator[None]:
        """For reads that are not the function's own."""
        calls, self.calls = self.calls, []
        try:
            yield
        finally:
            self.calls = calls

    def note_change(self, obj: Obj, parts: Collection[Term]) -> None:
        for call in self.calls:
            names = [obj] if obj in call.others or not obj.box else [x for x in call.others if _may_be_one(x, obj)]
            for other in (other for name in names for other in call.others.get(name, ())):
                call.stale.setdefault(other, {}).update(dict.fromkeys(parts))

    def note_assignment(self, obj: Obj, key: Term) -> None:
        """It counts even if the entry had that value already, since another name may have a different one."""
        self.note_change(obj, [key])
        for call in self.calls:
            if key in call.stale_parts(obj, region := self._builder().region):
                call.stale[obj][key] = region

    def note_read(self, obj: Obj, parts: Collection[Term]) -> None:
        for call in self.calls:
            if call.is_stale(obj, parts, (b := self._builder()).region) and not call.misread:
                call.misread = CompileError(MISREAD, "Use the argument throughout.", b.position)

    def stale_objects(self, parts: Collection[Term]) -> list[Obj]:
        return [obj for call in self.calls for obj in call.stale if call.is_stale(obj, parts, self._builder().region)]


def _may_be_one(x: Obj, y: Obj) -> bool:
    """Each read of a run-time list gives a new name for an object in a box."""
    return bool(x.box and x.origin and y.origin and x.origin.root is y.origin.root)


def changed_parts(old: Term, new: Term) -> list[Term]:
    if isinstance(old, Fields) and isinstance(new, Fields):
        before, after = old.as_dict(), new.as_dict()
        entries = [key for key in before | after if before.get(key, ABSENT) is not after.get(key, ABSENT)]
        return entries if old.keys == new.keys else [*entries, KEYS]
    if isinstance(old, Listed) and isinstance(new, Listed) and len(old.items) == len(new.items):
        return [k for k, (was, x) in enumerate(zip(old.items, new.items)) if x is not was]
    return [ALL]


def changed_alike(own: Term, old: Term, new: Term) -> Term:
    """The contents `own`, with the entries that differ between `old` and `new`."""
    if isinstance(own, Fields) and isinstance(old, Fields) and isinstance(new, Fields):
        before, ours = old.as_dict(), own.as_dict()
        return Fields.of({k: ours.get(k, x) if before.get(k, ABSENT) is x else x for k, x in new.as_dict().items()})
    if isinstance(own, Listed) and isinstance(old, Listed) and isinstance(new, Listed):
        kept = [ours if x is was else x for ours, was, x in zip(own.items, old.items, new.items)]
        return Listed((*kept, *new.items[len(kept) :]))
    return new
