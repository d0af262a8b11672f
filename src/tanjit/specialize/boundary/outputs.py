"""Turn the function's result into the program's results, and a plan that makes Python objects of those."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from types import CellType
from typing import cast

from tanjit.core.boundary import results
from tanjit.core.boundary.interface import Built, Fixed, Output, Plan
from tanjit.core.nodes import Value
from tanjit.core.types import List
from tanjit.errors import CompileError
from tanjit.ir import intrinsics
from tanjit.lib.numpy.random import streams
from tanjit.lib.python.collections import ORIGINALS, original_of
from tanjit.lib.values import Array, Mixed, Num, Number, plain
from tanjit.specialize.arrays.forms import Form
from tanjit.specialize.boundary import returned_functions
from tanjit.specialize.fallback.session import held_object
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.iterables.stepping import leave_to_python
from tanjit.specialize.python.object_model.local_classes import require_portable
from tanjit.specialize.values import joins, objects
from tanjit.specialize.values.held import Escaped, Held
from tanjit.specialize.values.objects import Caught, Fields, Listed, Obj, Owned, Raised, Range, Term, Text, Union
from tanjit.specialize.values.origins import Origin


class Outputs:
    finds_originals = True
    """A box that came from outside gives the caller's own object, which its changes are handed back to."""

    def __init__(self, m: Machine, values: Sequence[Value] = (), by_value: bool = False) -> None:
        self.m, self.values = m, list(values)
        self.by_value = by_value
        """Even an object from outside is made anew, from what the store has for it."""
        self.plans: dict[Obj, Plan | None] = {}
        self.unboxed: Plan = Built((), dict)
        """The objects that have been made of boxes so far."""
        self._seeded: list[tuple[joins.BoxKind, Plan]] = []

    def output(self, value: Value, weak: bool = False) -> Output:
        if value not in self.values:
            self.values.append(value)
        return Output(self.values.index(value), weak)

    def as_arguments(self) -> list[Array | Number]:
        """Its values, as the arguments of a call into Python."""
        return [Array(x) if x.is_memory else Number(x, weak=False) for x in self.values]

    def _built(self, parts: Sequence[Term], make: Callable[..., object] | None = None) -> Built:
        return Built(tuple(map(self.plan, parts)), make)

    def plan(self, x: Term) -> Plan:
        try:
            return self._plan(x)
        except CompileError as error:
            self.m.fallback.remake(x, error)
            raise

    def _plan(self, x: Term) -> Plan:
        if isinstance(x, Obj | Owned):
            self.m.origins.hand_out(x.origin)
        match x:
            case Mixed():
                return self._number(x.options, x.flags)
            case Number(value, weak):
                return self.output(value, weak)
            case Array(ref, writable):
                return self.output(ref) if writable is not False else Built((self.output(ref),), results.read_only)
            case Obj(source=source) | objects.KnownFunction(source=source) if source and not (
                self.by_value and isinstance(x, Obj)
            ):
                return source
            case objects.Foreign(source=source):
                return source
            case Obj(box=Value() as box):
                return self._unboxed(joins.BoxKind(x.stands_for, cast(Origin, x.origin)), box)
            case Held(_, handle):
                return self._built([handle], held_object)
            case Obj() if self.m.store.has_escaped(x):
                return self.contents(x.stands_for, self.m.store.contents[x])
            case Obj():
                leave_to_python(self.m, x)
                return returned_functions.plan_object(self, x)
            case objects.Func() | objects.Partial():
                return returned_functions.plan_callable(self, x)
            case Owned(kind, _, contents):
                return self.contents(kind, contents)
            case Form():
                return x.plan(self)
            case Union():
                return self.choice(x, self.plan)
            case Caught(_, fault, _, details):
                return self._built(details, lambda *values: fault.exception(values))
            case Text(template, numbers):
                return self._built((template, *numbers), results.text)
            case Range() | slice():
                return self._built((x.start, x.stop, x.step), range if isinstance(x, Range) else slice)
            case objects.RandomStream(kind, held):
                return self._built((kind, held), streams.revived)
            case Raised(kind, args):
                return self._built(args, kind)
            case _ if objects.is_constant(x):
                require_portable(x)
                return Fixed(x)
            case tuple():
                return self._built(x) if type(x) is tuple else self._built((type(x), *x), results.record)
        raise returned_functions.refusal(x)

    def _unboxed(self, kind: joins.BoxKind, box: Value) -> Plan:
        if kind.origin.root.is_pooled:
            return Built((self._made_of(kind), self.output(box, weak=True)), results.item_of)
        unboxed, shared = self.unboxing(kind, kind.stands_for)
        return Built((self._made_of(kind), self.output(box), *shared), unboxed)

    def unboxing(self, kind: joins.BoxKind, stands_for: type) -> tuple[results.Unboxed, list[Plan]]:
        """The way from a box to an object of that class, with what it must be given."""
        layout = self.m.store.boxes.layout(kind)
        element = layout.element if isinstance(layout, joins.GrowingKind) else None
        rows, shared = _Record(self, joins.box_type(layout)).rows(element or layout, None if element else stands_for)
        return results.Unboxed(rows, is_list=bool(element)), shared

    def _made_of(self, kind: joins.BoxKind) -> Plan:
        """The objects for the boxes of this kind, to which any new one is added. A pool's are made at once."""
        if all(kind != known for known, _ in self._seeded) and kind.origin.root.is_pooled:
            stands_for, pool = kind.stands_for, self.output(self.m.store.boxes.pool(kind))
            blanks = Built((Fixed(original_of(stands_for)), pool), results.blanks)
            self._seeded.append((kind, blanks))
            unboxed, shared = self.unboxing(kind, stands_for if stands_for in (list, *ORIGINALS) else dict)
            self._seeded.insert(0, (kind, Built((blanks, pool, *shared), results.Filled(unboxed.rows))))
        elif all(kind != known for known, _ in self._seeded):
            given = self.m.inputs.containers.originals(kind, self) if self.finds_originals and not self.by_value else []
            self._seeded.append((kind, Built(tuple(given), results.by_box) if given else self.unboxed))
        return next(plan for known, plan in self._seeded if known == kind)

    def _number(self, options: Sequence[Num], flags: Sequence[Value]) -> Plan:
        first = self.plan(plain(options[0]))
        if not flags:
            return first
        later = self._number(options[1:], flags[1:])
        return Built((self.output(flags[0], weak=True), first, later), results.choose)

    def choice(self, x: Union, plan: Callable[[Term], Plan]) -> Plan:
        return Built((self.output(x.tag, weak=True), *map(plan, x.options)), results.choose)

    def contents(self, kind: type, contents: Term) -> Plan:
        """A new object of this class."""
        if isinstance(contents, Escaped):
            return self.plan(contents.held)
        if kind in ORIGINALS and not hasattr(kind, "as_original"):
            raise CompileError(f"returning this `{kind.__name__}` can't be compiled", "Return a list, dict or array.")
        require_portable(kind)
        if kind is CellType and not any(isinstance(x, Escaped) for x in getattr(contents, "options", ())):
            return self._built([contents], intrinsics.make_cell)
        match contents:
            case Union():
                return self.choice(contents, functools.partial(self.contents, kind))
            case objects.History():
                return Built((Fixed(contents),), objects.History.made)
            case Listed(items):
                return self._built(items, intrinsics.make_list)
            case objects.Growing(items, element):
                rows, shared = _Record(self, List(items.fields)).rows(element)
                return Built((self.output(items), *shared), rows)
            case Fields(keys, values):
                if kind is dict:
                    return self._built([part for pair in zip(keys, values) for part in pair], intrinsics.make_dict)
                made = self._built((kind, keys, *values), results.instance)
                return Built((made,), results.original) if kind in ORIGINALS else made
        raise CompileError(f"returning a `{kind.__name__}` can't be compiled", "Make a list of it.")


class _Record(Outputs):
    """Plans one record of a run-time list. What is not in the record is planned by the `owner`, and handed in."""

    def __init__(self, owner: Outputs, items: List) -> None:
        super().__init__(owner.m, [owner.m.b.value(owner.m.b.root, type) for type in items.fields])
        self.owner = owner
        self.shared: list[Plan] = []

    def rows(self, kind: joins.Kind, stands_for: type | None = None) -> tuple[results.Rows, list[Plan]]:
        """With `stands_for`, the record has the contents of an object of that class."""
        x = joins.rebuild(kind, iter(self.values))
        return results.Rows(self.contents(stands_for, x) if stands_for else self.plan(x)), self.shared

    def plan(self, x: Term) -> Plan:
        if isinstance(x, Obj | objects.KnownFunction | objects.Foreign) and not getattr(x, "box", None):
            return self._handed_in(self.owner.plan(x))
        return super().plan(x)

    def _made_of(self, kind: joins.BoxKind) -> Plan:
        return self._handed_in(self.owner._made_of(kind))

    def _handed_in(self, plan: Plan) -> Output:
        self.shared.append(plan)
        return Output(len(self.values) + len(self.shared) - 1)
