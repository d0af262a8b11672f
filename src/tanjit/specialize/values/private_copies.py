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

from tanjit.core.nodes import Value
from tanjit.errors import CompileError, Position
from tanjit.specialize.values.joins import ABSENT
from tanjit.specialize.values.objects import Fields, Listed, Obj, Term

_ALL = object()
"""In the place of a key, any part of an object."""


@dataclass
class _Call:
    """Of a function on copies."""

    others: dict[Obj, list[Obj]]
    """For a copy its originals, and for an original its copies."""
    arrays: Mapping[Value, Value]
    """For each copy of an array, its original."""
    stale: dict[Obj, set[object]] = field(default_factory=dict)
    """For an object, the keys of the entries that have changed in one of its `others`."""
    misread: CompileError | None = None


class PrivateCopies:
    def __init__(self, position: Callable[[], Position]) -> None:
        self.twins: dict[Obj, list[Obj]] = {}
        self.calls: list[_Call] = []
        self._position = position

    @property
    def staleness(self) -> int:
        """If it grows in a loop, the next iteration may read what is stale."""
        return sum(len(keys) for call in self.calls for keys in call.stale.values())

    def entwine(self, copies: Iterable[tuple[Obj, Obj]]) -> None:
        """Make twins of the copies of each object. They come in pairs of an original and a copy."""
        groups = defaultdict[Obj, list[Obj]](list)
        for original, copy in copies:
            groups[self.twins.get(original, [original])[0]].append(copy)
        self.twins |= {copy: group for group in groups.values() if len(group) > 1 for copy in group}

    def names_of(self, obj: Obj) -> list[Obj]:
        """All that would be this one object in Python."""
        return [*self.twins.get(obj, [obj]), *(other for call in self.calls for other in call.others.get(obj, ()))]

    def original_of(self, array: Value) -> Value:
        """The array that the outermost transform was given."""
        for call in reversed(self.calls):
            array = call.arrays.get(array, array)
        return array

    @contextlib.contextmanager
    def standing_in(self, copies: Iterable[tuple[Obj, Obj]], arrays: Mapping[Value, Value]) -> Iterator[None]:
        """Compile the function inside this. A refusal waits for its end, where Python can't take over the read."""
        call = _Call(defaultdict(list), arrays)
        for original, copy in copies:
            for name in self.names_of(original):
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

    def note_change(self, obj: Obj, old: Term, new: Term) -> None:
        for call in self.calls:
            for other in call.others.get(obj, ()):
                call.stale.setdefault(other, set()).update(_changed_keys(old, new))

    def note_read(self, obj: Obj, keys: Collection[object] | None) -> None:
        """Without `keys`, it is of the whole object."""
        for call in self.calls:
            stale = call.stale.get(obj)
            if stale and (keys is None or not stale.isdisjoint([*keys, _ALL] if keys else ())) and not call.misread:
                what = f"a `{obj.stands_for.__name__}` is both an argument of a transform and captured by its function"
                cause = f"{what}, which reads under one name what it has changed under the other"
                call.misread = CompileError(cause, "Use the argument throughout.", self._position())


def _changed_keys(old: Term, new: Term) -> list[object]:
    if not (isinstance(old, Fields) and isinstance(new, Fields)):
        return [_ALL]
    before, after = old.as_dict(), new.as_dict()
    return [key for key in before | after if before.get(key, ABSENT) is not after.get(key, ABSENT)]


def changed_alike(own: Term, old: Term, new: Term) -> Term:
    """The contents `own`, with the entries that differ between `old` and `new`."""
    if isinstance(own, Fields) and isinstance(old, Fields) and isinstance(new, Fields):
        before, ours = old.as_dict(), own.as_dict()
        return Fields.of({k: ours.get(k, x) if before.get(k, ABSENT) is x else x for k, x in new.as_dict().items()})
    if isinstance(own, Listed) and isinstance(old, Listed) and isinstance(new, Listed):
        kept = [ours if x is was else x for ours, was, x in zip(own.items, old.items, new.items)]
        return Listed((*kept, *new.items[len(kept) :]))
    return new
