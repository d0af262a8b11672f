"""Plan the objects that a call into Python is given.

What came from outside goes as itself, after the changes that compiled code has made to it so far. What compiled code
has made goes as a copy. If Python changes or keeps the copy of an object, that becomes the object.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from types import CellType, FunctionType, GeneratorType
from typing import Any, cast

import numpy as np

from tanjit.core import ops
from tanjit.core.boundary import results
from tanjit.core.boundary.classes import is_ours, is_users
from tanjit.core.boundary.interface import Built, Computed, Fixed, Output, Plan, Source
from tanjit.core.nodes import Value, const
from tanjit.core.routines import Gives, Python
from tanjit.core.types import FLOAT, List
from tanjit.errors import CompileError
from tanjit.ir import intrinsics
from tanjit.ir.function import closure
from tanjit.ir.nodes import Definition
from tanjit.lib.conversions import value_of
from tanjit.lib.numpy.random import streams
from tanjit.lib.values import PYTHON_TYPES, Array, Items, Opaque, type_name
from tanjit.naming import in_library, module_name
from tanjit.specialize.arrays.forms import Form
from tanjit.specialize.boundary import write_back
from tanjit.specialize.boundary.outputs import Outputs
from tanjit.specialize.fallback import shortcut
from tanjit.specialize.fallback.outcomes import Unknown
from tanjit.specialize.fallback.session import Session, current
from tanjit.specialize.fallback.site import Arguments, CallSite, Reader
from tanjit.specialize.fallback.state import Learnt
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.values import objects, pytrees
from tanjit.specialize.values.held import Held, is_opaque_constant
from tanjit.specialize.values.objects import Func, Growing, Obj, Partial, RandomStream, Term


def _evaluated(definition: Definition, defaults: tuple[Any, ...], names: tuple[str, ...], *cells: CellType) -> Any:
    return closure(definition, *cells, **dict(zip(names, defaults)))


def _may_run_users(kind: type) -> bool:
    is_callable = any("__call__" in vars(base) for base in kind.__mro__) and not module_name(kind).startswith("scipy")
    return is_callable or is_users(kind) or kind in (GeneratorType, map, filter, Unknown)


def _change(target: Any, update: Any) -> tuple[Any, Callable[[], None]]:
    return target, functools.partial(results.hand_back, target, update)


class Handover(Outputs):
    finds_originals = False

    def __init__(self, m: Machine, fn: Term, args: Sequence[Term], keywords: dict[str, Term]) -> None:
        super().__init__(m)
        self.is_open = self.runs_users = False
        self.opaque_count = 0
        self.terms: dict[int, Obj] = {}
        """By the identity of its plan, each object that is copied."""
        self.forms: list[Plan] = []
        self.fresh_streams: list[Built] = []
        self.definitions: list[Definition] = []
        self.dependences: list[Value] = []
        self.callee, self.args = self.plan(fn), Built(tuple(map(self.plan, args)))
        self.keywords = {name: self.plan(x) for name, x in keywords.items()}
        callee = args[0] if fn is intrinsics.apply else fn
        self.runs_users |= not in_library(module_name(getattr(callee, "__objclass__", callee)))
        self.is_open |= self.runs_users
        self.pending = self._pending() if self.is_open else []
        self.numbers: dict[object, int] = {}
        self.below: dict[int, set[int]] = {}
        """The numbered things that each one holds, at any depth."""
        self.arrays: dict[int, int] = {}
        self.objects: dict[int, Obj] = {}
        self.nested: set[int] = set()
        self.boxed: set[int] = set()
        for plan in (self.callee, self.args, *self.keywords.values(), *self.pending):
            self._count(plan)

    def plan(self, x: Term) -> Plan:
        match x:
            case objects.KnownFunction() | objects.Foreign() | Obj() if x.source:
                if isinstance(x, Obj) and not is_stable(x.source) and not self._is_found_again(x):
                    raise CompileError(f"this `{type_name(x)}` is a copy, and can't be handed to Python")
                self.is_open = True
                self.runs_users |= _may_run_users(x.stands_for)
                for cell in (getattr(x, "cells", None) or {}).values():  # Python will read the originals of these
                    self.dependences += [value_of(self.m.b, y) for y in pytrees.selected(self.m, self.m.store[cell])]
                self._note_outside(self.m.inputs.example_of(x))
                return x.source
            case Array(ref) if ref in self.m.fallback.lenders:
                return self.plan(self.m.fallback.lenders[ref])
            case Held():
                is_inert = x.stands_for in (str, bytes, int) or issubclass(x.stands_for, np.dtype)
                self.is_open |= not is_inert
                self.opaque_count += not is_inert
                self.runs_users |= _may_run_users(x.stands_for)
            case Obj() if not self.plans.get(x) and not self.m.store.has_escaped(x):
                self.runs_users |= is_users(x.stands_for)
                self.terms[id(plan := super().plan(x))] = x
                return plan
            case Form():
                self.runs_users |= is_users(x.stands_for)
                self.forms.append(plan := super().plan(x))
                return plan
            case Func(definition, defaults, cells):
                self.runs_users = True
                self.definitions.append(definition)
                with contextlib.suppress(CompileError):
                    return super().plan(x)
                return self._built((Opaque(definition), defaults.values, defaults.keys, *cells), _evaluated)
            case Partial(_, function, args, keywords) if not isinstance(function, objects.KnownFunction | Func):
                with contextlib.suppress(CompileError):
                    return super().plan(x)
                return super().plan(Partial(functools.partial, function, args, keywords))
            case objects.Gradient() if id(x) in self.m.inputs.compiled:
                self.runs_users = True
                return Fixed(self.m.inputs.compiled[id(x)][1])
            case RandomStream(held=Array()):
                self.fresh_streams.append(plan := self._built((x.stands_for, x.held), streams.revived))
                return plan
            case Items():
                raise CompileError(f"a `{type_name(x)}` can't be handed to Python")
            case _ if is_opaque_constant(x) or (isinstance(x, FunctionType | type) and is_users(x)):
                self.is_open |= not is_ours(module_name(x))
                self.runs_users |= _may_run_users(type(x))
                self.m.fallback.constants[id(x)] = x
                if not isinstance(x, type):
                    self._note_outside(x)
        return super().plan(x)

    def _is_found_again(self, x: Obj) -> bool:
        session = self.m.fallback.session
        return not (session and x.source) or session.find(x.source) is self.m.inputs.actual.get(x)

    def _note_outside(self, x: object) -> None:
        self.opaque_count += 1
        active = self.m.fallback.differentiated.get(id(x))
        if active == []:
            raise CompileError(f"the floats in a `{type(x).__name__}` can't be differentiated")
        self.dependences += active or ()

    def _pending(self) -> list[Built]:
        """A list of run-time length would be copied for each call, so it is better left to Python altogether."""
        m = self.m
        changed = [
            x for x in m.mutated if isinstance(m.store.contents.get(x), Growing) or x in m.inputs.containers.packed
        ]
        if growing := [x.source for x in changed if x.source]:
            m.fallback.profile.shared.update(map(stable_part, growing))
            raise Learnt
        return [Built(plan.parts, _change) for plan in write_back.changes(m, self)]

    def _count(self, plan: Plan) -> set[int]:
        """Number the arrays, the objects and whatever holds one. Give those that `plan` has."""
        if not isinstance(plan, Output | Built) or (isinstance(plan, Output) and not self.values[plan.index].is_memory):
            return set()
        key = plan if isinstance(plan, Output) else id(plan)
        if key not in self.numbers:
            inner = {k for part in plan.parts for k in self._count(part)} if isinstance(plan, Built) else set()
            if isinstance(plan, Built) and not (inner or key in self.terms or any(plan is x for x in self.forms)):
                return set()
            k = self.numbers[key] = len(self.numbers)
            self.below[k] = inner
            if isinstance(plan, Output) and not self._is_list(plan):
                self.arrays[k] = plan.index
            elif isinstance(key, int) and key in self.terms:
                self.objects[k] = self.terms[key]
            if isinstance(plan, Built) and any(self._is_list(part) for part in plan.parts):
                self.nested.add(k)
                self.boxed.update([k] * any(part is self.unboxed for part in plan.parts))
        return {self.numbers[key], *self.below[self.numbers[key]]}

    def _is_list(self, plan: Plan) -> bool:
        return isinstance(plan, Output) and isinstance(self.values[plan.index].type, List)

    @property
    def form_numbers(self) -> set[int]:
        return {self.numbers[id(plan)] for plan in self.forms if isinstance(plan, Built)}

    def lost(self, changed: set[int], taken_over: set[int]) -> str | None:
        """What the call changes or keeps of which compiled code can't give up its own."""
        if any(changed.isdisjoint(self.below[k]) for k in changed & self.form_numbers):
            return "changes an array of objects"
        return "changes or keeps an object that lists of run-time length share" if taken_over & self.boxed else None

    def operands(self) -> list[Value]:
        """A routine takes no list, so those are first given to Python record by record."""
        return [_staged(self.m, x) if isinstance(x.type, List) else x for x in self.values] + self.dependences

    def arguments(self) -> Arguments:
        callee, args = self._reader(self.callee), self._reader(self.args)
        keywords = [(name, self._reader(plan)) for name, plan in self.keywords.items()]

        def call(*state: Any) -> Any:
            return callee(*state), args(*state), {name: read(*state) for name, read in keywords} if keywords else {}

        sources = dict(zip(self.m.b.root.parameters, self.m.inputs.sources))
        found = {k: sources.get(self.values[operand]) for k, operand in self.arrays.items()}
        originals = {k: self._outside(source) for k, source in found.items() if source and is_stable(source)}
        pending = self._reader(Built(tuple(self.pending))) if self.pending else None
        afterwards = [self._saving(plan) for plan in self.fresh_streams]
        births = {k: obj.origin and obj.origin.birthplace for k, obj in self.objects.items()}
        objects, nested = dict.fromkeys(self.form_numbers) | births, frozenset(self.nested)
        return Arguments(
            call,
            self.arrays,
            originals,
            objects,
            nested,
            self.below,
            pending,
            afterwards,
            self.is_open,
            self.opaque_count,
            self.runs_users,
            self._shortcut(),
        )

    def _shortcut(self) -> Callable[[CallSite, int], Callable[..., Any]] | None:
        """There is one if only arrays are numbered, and the tuple of arguments that holds them."""
        if self.pending or len(self.numbers) > len(self.arrays) + (id(self.args) in self.numbers):
            return None
        weak = {
            k: PYTHON_TYPES[x.dtype] for k, x in enumerate(self.values) if not x.is_memory and x.dtype in PYTHON_TYPES
        }
        callee, args, keywords, handed = self.callee, self.args.parts, self.keywords, self.m.fallback.handed
        return lambda site, count: shortcut.Writer(site, weak, handed).write(count, callee, args, keywords)

    def _saving(self, stream: Built) -> Reader:
        """The state of a random generator goes back into the array that it came from."""
        generator, state = self._reader(stream), self._reader(stream.parts[1])
        return lambda *rest: np.copyto(state(*rest), streams.saved(generator(*rest)))

    def _outside(self, source: Source) -> int:
        return self.m.fallback.handed.setdefault(source, len(self.m.fallback.handed))

    def _reader(self, plan: Plan) -> Reader:
        if isinstance(plan, Fixed):
            constant = plan.value
            return lambda values, made, session: constant
        if isinstance(plan, Output):
            return _operand(plan, self.values[plan.index])
        if not isinstance(plan, Built):
            place = self._outside(plan)
            return lambda values, made, session: session.outside[place]
        parts, make, k = [self._reader(part) for part in plan.parts], plan.make, self.numbers.get(id(plan))

        def read(values: list[Any], made: dict[int, Any], session: Session) -> Any:
            if k in made:
                return made[k]
            items = tuple([part(values, made, session) for part in parts])
            whole = make(*items) if make else items
            if k is not None:
                made[k] = whole
            return whole

        return read


def is_stable(source: Source) -> bool:
    """Whether to follow it again gives the same object."""
    return not isinstance(source, Computed) and (not hasattr(source, "of") or is_stable(source.of))


def stable_part(source: Source) -> Source:
    return source if is_stable(source) else stable_part(cast(Computed, source).of)


def _operand(plan: Output, value: Value) -> Reader:
    k = plan.index
    if isinstance(value.type, List):
        return lambda values, made, session: session.objects[values[k]]
    if plan.weak and not value.is_memory:
        kind = PYTHON_TYPES[value.dtype]
        return lambda values, made, session: kind(values[k])
    return lambda values, made, session: values[k]


def _staged(m: Machine, items: Value) -> Value:
    """The handle of a list of the records."""
    b = m.b
    lists = [isinstance(field, List) for field in items.fields]
    slot = -0.5 - items.id  # no other list is on its way through this place

    def start(_: float) -> tuple[float]:
        current().objects[slot] = []
        return (slot,)

    def append(handle: float, *fields: Any) -> tuple[float]:
        held = current().objects
        for x in fields:
            if isinstance(x, np.ndarray):
                x.setflags(write=True)
        held[slot].append(tuple([held[x] if is_list else x for x, is_list in zip(fields, lists)]))
        return (slot,)

    def emit(function: Callable[..., Any], *operands: Value) -> tuple[Value, ...]:
        routine = Python(name="list", gives=(Gives(FLOAT),), function=function, is_auxiliary=True)
        return b.perform(ops.EFFECT, *operands, routine=routine)

    def step(i: Value, handle: Value) -> tuple[Value, ...]:
        fields = b.perform(ops.GET, items, i)
        return emit(append, handle, *(_staged(m, x) if is_list else x for x, is_list in zip(fields, lists)))

    return b.repeat(b.emit(ops.LENGTH, items), step, *emit(start, const(0, FLOAT)))[0]
