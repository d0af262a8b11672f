"""The contents of mutable objects at one point of the program."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeGuard

from tanjit.core.builder import Builder
from tanjit.specialize.values import objects
from tanjit.specialize.values.joins import ABSENT, is_unchanged
from tanjit.specialize.values.objects import Fields, Listed, Obj, Owned, Term, Union, compose, leaves, map_leaves

Slots = dict[Any, Any]
"""Values by variable, and contents by object."""


class Store:
    def __init__(self, original: Callable[[Obj], Any]) -> None:
        self.contents: dict[Obj, Any] = {}
        self.frozen: set[Obj] = set()
        """Objects that a run-time list holds by value, and that therefore must not change."""
        self.original = original
        """What an object from outside held when the call began."""
        self.copied: set[Obj] = set()
        """Those whose deep copies, and so what shares with what, the program has."""
        self.twins: dict[Obj, list[Obj]] = {}
        """Copies of one object that a transform keeps apart. A change to one is made to all."""

    def __getitem__(self, obj: Obj) -> Any:
        return self.contents[obj] if obj in self.contents else self.original(obj)

    def new(self, kind: type, contents: Term) -> Obj:
        obj = Obj(kind)
        self.contents[obj] = contents
        return obj

    def copy_of(self, obj: Obj) -> Obj:
        """A new object of its class, for the caller to fill."""
        self.copied.update([obj] if obj.source else [])
        return self.new(obj.stands_for, None)

    def entwine(self, copies: Iterable[tuple[Obj, Obj]]) -> None:
        """Make twins of the copies of each object. They come in pairs of an original and a copy."""
        groups = defaultdict[Obj, list[Obj]](list)
        for original, copy in copies:
            groups[self.twins.get(original, [original])[0]].append(copy)
        self.twins |= {copy: group for group in groups.values() if len(group) > 1 for copy in group}

    def change(self, obj: Obj, contents: Term) -> None:
        for twin in self.twins.get(obj, ()):
            if twin is not obj and twin in self.contents:
                self.contents[twin] = _changed_alike(self.contents[twin], self[obj], contents)
        self.contents[obj] = contents

    def lookup(self, slots: Slots, key: Hashable) -> Any:
        if key in slots:
            return slots[key]
        return self.original(key) if isinstance(key, Obj) and key.source else ABSENT

    def leaving(self, variables: Slots, since: int) -> Slots:
        """All that is live at the end of a region. Objects made `since` it began are dropped if nothing refers
        to them, and become `Owned` if one thing does."""

        def is_new(x: Term) -> TypeGuard[Obj]:
            return isinstance(x, Obj) and x.age > since and x.source is None

        slots = variables | {obj: x for obj, x in self.contents.items() if not is_new(obj)}
        if len(slots) == len(variables) + len(self.contents):
            return slots
        references: Counter[Obj] = Counter()
        pending = list(slots.values())
        while pending:
            for obj in filter(is_new, leaves(pending.pop())):
                references[obj] += 1
                pending += [self.contents[obj]] if references[obj] == 1 else []

        def detach(x: Term) -> Term:
            if not is_new(x) or references[x] > 1:
                return x
            return Owned(x.stands_for, x in self.frozen, map_leaves(detach, self.contents[x]))

        slots |= {obj: self.contents[obj] for obj, count in references.items() if count > 1}
        return {key: map_leaves(detach, x) for key, x in slots.items()} if references else slots

    def differs(self, slots: Slots, before: Slots, b: Builder) -> bool:
        """Whether any object holds something else than it did `before`."""
        return not all(is_unchanged(b, x, self.lookup(before, obj)) for obj, x in slots.items())

    def enter(self, slots: Slots) -> Slots:
        """Take the contents in `slots` as the store, and give the variables."""
        self.contents = {}
        slots = {key: self.attach(x) for key, x in slots.items()}
        self.contents |= {key: x for key, x in slots.items() if isinstance(key, Obj)}
        return {key: x for key, x in slots.items() if not isinstance(key, Obj)}

    def by_value(self, x: Term, taken: set[Obj] | None = None) -> Term:
        """The value with each object in it replaced by what it holds. Those objects are added to `taken`."""
        if isinstance(x, Owned) or not any(isinstance(y, Obj) for y in leaves(x)):
            return x
        if not isinstance(x, Obj):
            return map_leaves(lambda leaf: self.by_value(leaf, taken), x)
        if taken is not None:
            taken.add(x)
        return Owned(x.stands_for, False, self.by_value(self[x], taken))

    def freeze(self, x: Term) -> Term:
        return self.by_value(x, self.frozen)

    def attach(self, x: Term, frozen: bool = False) -> Term:
        if isinstance(x, Owned):
            obj = self.new(x.stands_for, self.attach(x.contents, frozen))
            self.frozen.update([obj] if frozen or x.frozen else [])
            return obj
        split = (None, x.options) if isinstance(x, Union) else objects.decompose(x)
        if split is None:
            return x
        parts = tuple(self.attach(part, frozen) for part in split[1])
        if all(new is old for new, old in zip(parts, split[1])):
            return x
        return Union(x.tag, parts) if isinstance(x, Union) else compose(split[0], parts)


def _changed_alike(own: Term, old: Term, new: Term) -> Term:
    """The contents `own`, with the entries that differ between `old` and `new`."""
    if isinstance(own, Fields) and isinstance(old, Fields) and isinstance(new, Fields):
        before, ours = old.as_dict(), own.as_dict()
        return Fields.of({k: ours.get(k, x) if before.get(k, ABSENT) is x else x for k, x in new.as_dict().items()})
    if isinstance(own, Listed) and isinstance(old, Listed) and isinstance(new, Listed):
        kept = [ours if x is was else x for ours, was, x in zip(own.items, old.items, new.items)]
        return Listed((*kept, *new.items[len(kept) :]))
    return new
