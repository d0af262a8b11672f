"""New objects that a loop carries under several names, and that no box can hold, such as generators.

One stand-in from before the loop serves all those of an origin. At the end of an iteration it takes over their names,
and the contents of the one that is still in use.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence, Set

from tanjit.core import elementwise as ew
from tanjit.core.builder import Builder
from tanjit.core.nodes import FALSE, TRUE, Value, const
from tanjit.errors import CompileError, Position
from tanjit.specialize.values import joins
from tanjit.specialize.values.objects import Obj, Term, Union, map_leaves, now, parts_of
from tanjit.specialize.values.store import Slots


class StandIns:
    """Those of one loop."""

    def __init__(self, b: Builder) -> None:
        self.b, self.age = b, now()
        self.objects: list[Obj] = []

    def replace(self, end: Slots, shared: Sequence[Obj]) -> tuple[Slots, Value]:
        """The slots with stand-ins for those objects, and whether that fails, as where two of an origin are in use."""
        b, stand_ins = self.b, {obj: self._stand_in(obj) for obj in shared}
        used, fails = in_use(b, end, {*shared, *self.objects}), FALSE
        slots = {key: _renamed(x, stand_ins) for key, x in end.items()}
        for obj, stand_in in stand_ins.items():
            contents = slots.pop(obj)
            slots[stand_in] = _either(b, used[obj], contents, slots[stand_in]) if stand_in in slots else contents
            fails = b.emit(ew.OR, fails, b.emit(ew.AND, used[obj], used[stand_in]))
            used[stand_in] = b.emit(ew.OR, used[obj], used[stand_in])
        is_in_a_list = any(obj in stand_ins for x in slots.values() for obj in joins.objects_in(x))
        return slots, TRUE if is_in_a_list else fails

    def _stand_in(self, obj: Obj) -> Obj:
        if not (found := [known for known in self.objects if _birthplace(known) == _birthplace(obj)]):
            self.objects += (found := [Obj(obj.stands_for, age=self.age, origin=obj.origin)])
        return found[0]


def carried_twice(obj: Obj, position: Position) -> CompileError:
    cause = f"a loop keeps two of `{obj.stands_for.__name__}` from one line at once, and gives them several names"
    return CompileError(cause, "Give each one name, or make them before the loop.", position)


def _birthplace(obj: Obj) -> object:
    return obj.stands_for, obj.origin and obj.origin.root


def _renamed(x: Term, names: Mapping[Obj, Obj]) -> Term:
    if names.keys().isdisjoint(joins.objects_in(x)):
        return x
    return map_leaves(lambda leaf: names.get(leaf, leaf) if isinstance(leaf, Obj) else leaf, x)


def _either(b: Builder, condition: Value, *options: Term) -> Term:
    kind = joins.unify_all(b, (joins.kind_of(x, b, b.region) for x in options))
    arms = [functools.partial(joins.flatten, b, kind, x) for x in options]
    return joins.rebuild(kind, iter(b.branch(condition, *arms)))


def in_use(b: Builder, slots: Slots, objects: Set[Obj]) -> dict[Obj, Value]:
    """For each of the `objects`, whether a slot that is none of them leads to it on the path that has been taken."""
    found = defaultdict[Obj, Value](lambda: FALSE)

    def visit(x: Term, is_reached: Value, around: Set[Obj]) -> None:
        if objects.isdisjoint(joins.objects_in(x)):
            return
        if isinstance(x, Obj) and x not in around:
            found[x] = b.emit(ew.OR, found[x], is_reached)
            visit(slots.get(x), is_reached, around | {x})
        elif isinstance(x, Union):
            for k, option in enumerate(x.options):
                visit(option, b.emit(ew.AND, is_reached, b.emit(ew.EQUAL, x.tag, const(k))), around)
        for part in parts_of(x):
            visit(part, is_reached, around)

    for key, x in slots.items():
        if key not in objects:
            visit(x, TRUE, set())
    return found
