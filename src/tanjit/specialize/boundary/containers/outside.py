"""Choose the form of each container from outside, bring it in, and hand its changes back.

A small one is dissolved, and its size and its keys are part of the signature. A large one, or one that is used with
run-time keys, is packed at each call. A `deque` or a kin of the dict comes in as its imitation, round a plain copy.
"""

from __future__ import annotations

import operator
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any, cast

from tanjit.core.boundary import results
from tanjit.core.boundary.interface import Built, Computed, Fixed, Passes, Plan, Source, Typed, is_argument, told_apart
from tanjit.lib.python.collections import ORIGINALS, Deque, original_of
from tanjit.lib.python.hashed.mappings import DefaultDict, Dict, Ordered, Tally
from tanjit.lib.python.hashed.sets import Set
from tanjit.lib.values import is_number
from tanjit.specialize.boundary.containers import schemas
from tanjit.specialize.boundary.containers.unpacking import Level, Unpacking
from tanjit.specialize.boundary.outputs import Outputs
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.interpreter.purity import is_immutable
from tanjit.specialize.values import joins
from tanjit.specialize.values.columns import LONG
from tanjit.specialize.values.objects import Fields, History, Obj, Owned, Term, leaves
from tanjit.specialize.values.origins import Origin, Restart

_IMITATIONS: dict[type, type] = {defaultdict: DefaultDict, OrderedDict: Ordered, Counter: Tally, deque: Deque}
_TABLES: dict[type, type] = {dict: Dict, set: Set}
_LARGE = 256
"""A container of more items is packed even if it is captured, or has strings."""


def _plain_copy(x: Any) -> Any:
    return list(x) if type(x) is deque else dict(x.items())


@dataclass(frozen=True)
class _HasMembers:
    members: tuple[Any, ...]

    def __call__(self, x: set[Any]) -> bool:
        members = tuple(x)
        is_same = len(members) == len(self.members) and all(map(operator.is_, members, self.members))
        return is_same or told_apart(members) == told_apart(self.members)


@dataclass
class _Packed:
    levels: list[Level]
    origins: list[Origin]
    """Those of all its boxes."""
    was_written: list[bool]


@dataclass
class OutsideContainers:
    m: Machine
    schemas: dict[Source, schemas.Schema] = field(default_factory=dict)
    packed: dict[Obj, _Packed] = field(default_factory=dict)
    owners: dict[Obj, Obj] = field(default_factory=dict)
    """For the plain copy inside an imitation, that imitation."""

    def class_of(self, source: Source, x: Any) -> type | None:
        """What stands for it, if it is a container that needs more than its parts."""
        kind = type(x)
        if kind in _TABLES and self._packs(source, x):
            return _TABLES[kind]
        if kind is set and all(is_immutable(member) and not isinstance(member, FunctionType) for member in x):
            return set
        return _IMITATIONS.get(kind)

    def _packs(self, source: Source, x: Any) -> bool:
        origins = self.m.origins
        if not origins.enabled or (origin := origins.at(source)).is_dissolved:
            return False
        is_given = is_argument(source) and not self.m.inputs.is_static(source)
        origin.is_given = is_given
        if not origin.hashed and len(x) <= (LONG if is_given else _LARGE):
            return False
        if not origin.hashed and any(type(item) is str or callable(item) for item in x) and len(x) <= _LARGE * 4:
            return False
        if type(x) is list and not is_given and all(map(is_number, x)):  # constants make a table with no packing
            return False
        try:
            schema = schemas.describe([x])
        except schemas.Misfit:
            return False
        if schemas.Packing(schema)(x) is None:
            return False
        self.schemas[source], origins.used = schema, True
        return True

    def table_of(self, members: frozenset[Any]) -> Term:
        """A constant's members as a set that can be searched for a run-time key."""
        self.m.origins.at(source := Computed(Fixed(members), set)).hashed = True
        return self.m.inputs.load(source, set(members))

    def contents(self, obj: Obj, x: Any) -> Term:
        """None for any other object."""
        source, inputs = cast(Source, obj.source), self.m.inputs
        if obj.stands_for in _TABLES.values() or (type(x) is list and self._packs(source, x)):
            return self._unpacked(obj, source, x)
        if obj.stands_for is set:
            inputs.assume(Passes(source, _HasMembers(members := tuple(x))))
            return History(History.given, (members,), told_apart(members))
        if type(x) not in _IMITATIONS:
            return None
        items = inputs.load(Computed(source, _plain_copy), _plain_copy(x))
        self.owners[cast(Obj, items)] = obj
        if type(x) is deque:
            maxlen = inputs.load(Computed(source, _maxlen), x.maxlen)
            return Fields.of({"maxlen": maxlen, "_changes": 0, "_first": 0, "_items": items})
        factory = {"default_factory": inputs.attribute(source, x, "default_factory")} if type(x) is defaultdict else {}
        return Fields.of(factory | {"_items": items})

    def _unpacked(self, obj: Obj, source: Source, x: Any) -> Term:
        m, packing = self.m, schemas.Packing(self.schemas[source])
        m.inputs.assume(Typed(parts := Computed(source, packing), tuple))
        unpacking = Unpacking(m, parts, packing(x) or ())
        contents = unpacking.contents(packing.schema)
        origins = [part.origin for part in leaves(contents) if isinstance(part, Obj) and part.origin]
        origins += [origin for level in unpacking.levels for origin in (level.kind.origin, *level.parts)]
        self.packed[obj] = _Packed(unpacking.levels, origins, [origin.root.is_written for origin in origins])
        m.mutated.update([obj] if any(self.packed[obj].was_written) else [])
        return contents

    def changes(self, obj: Obj, outputs: Outputs) -> list[Built] | None:
        """The plans that hand back the changes to one of these containers. None for any other object."""
        owner = self.owners.get(obj, obj)
        if obj not in self.packed and owner.stands_for not in _IMITATIONS.values():
            return None
        levels = self.packed[obj].levels if obj in self.packed else []
        plans = [self._handing_back(level, outputs) for level in levels if _is_written(level)]
        if owner is not obj and owner in self.m.mutated:
            return plans
        contents = self.m.store[owner]
        if owner.stands_for in _IMITATIONS.values():
            items = contents.as_dict()["_items"]
            contents = Fields.of(contents.as_dict() | {"_items": Owned(items.stands_for, False, self.m.store[items])})
        return [
            *plans,
            Built((cast(Source, owner.source), outputs.contents(owner.stands_for, contents)), results.hand_back),
        ]

    def _handing_back(self, level: Level, outputs: Outputs) -> Built:
        kind = level.kind.stands_for
        unboxed, shared = outputs.unboxing(level.kind, kind if kind in (list, *ORIGINALS) else dict)
        return Built((level.objects, outputs.output(level.boxes), *shared), results.HandBackEach(unboxed))

    def originals(self, kind: joins.BoxKind, outputs: Outputs) -> list[Plan]:
        """For the boxes of this kind that came from outside: their objects and themselves, level by level."""
        levels = [level for packed in self.packed.values() for level in packed.levels if level.kind == kind]
        return [plan for level in levels for plan in (level.objects, outputs.output(level.boxes))]

    def settle(self) -> None:
        """Two boxes must be two objects, if the finished program changes one or compares them."""
        m, inputs = self.m, self.m.inputs
        if any([origin.root.is_written for origin in x.origins] != x.was_written for x in self.packed.values()):
            raise Restart
        m.store.copied.update(self.owners[part] for part in m.mutated if part in self.owners)
        levels = [level for packed in self.packed.values() for level in packed.levels]
        sensitive = {original_of(obj.stands_for) for obj in m.mutated | m.store.copied}
        sensitive |= {
            original_of(x.kind.stands_for) for x in levels if _is_written(x) or x.kind.origin.root.is_compared
        }
        for kind in dict.fromkeys(original_of(level.kind.stands_for) for level in levels):
            if kind not in sensitive:
                continue
            tested: list[tuple[Source, Any, bool]] = [
                (x.objects, x.examples, True) for x in levels if original_of(x.kind.stands_for) is kind
            ]
            tested += [(obj.source, x, False) for obj, x in inputs.actual.items() if obj.source and type(x) is kind]
            for k, (source, example, is_list) in enumerate(tested):
                if not (test := schemas.Apart(k == 0, is_list))(example):
                    self._dissolve(kind)
                inputs.assumptions.append(Passes(source, test))

    def _dissolve(self, kind: type) -> None:
        for obj, packed in self.packed.items():
            if any(original_of(level.kind.stands_for) is kind for level in packed.levels):
                self.m.origins.at(obj.source).is_dissolved = True
        raise Restart


def _maxlen(x: deque[Any]) -> int | None:
    return x.maxlen


def _is_written(level: Level) -> bool:
    return any(origin.root.is_written for origin in (level.kind.origin, *level.parts))
