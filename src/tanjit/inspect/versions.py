"""Say why a function compiled again, by comparing what its versions assume."""

from __future__ import annotations

import inspect
import reprlib
from collections.abc import Iterator
from types import CellType, FunctionType
from typing import Any

import numpy as np

from tanjit.api.compiled import Call, Premises
from tanjit.core.boundary import interface as abi
from tanjit.core.symbolic.affine import Affine, Atom
from tanjit.core.types import STATIC_EXTENT, Layout, Ref, c_order
from tanjit.inspect.findings import listed
from tanjit.inspect.functions import Function
from tanjit.naming import short_name
from tanjit.specialize.registry import OVERLOADS

NEW_MODULE = "XLA needs a module for each new shape, and each int that decides one"
_MOST_CHANGES = 3


class Versions:
    def __init__(self, call: Call, functions: list[Function]) -> None:
        self.history = call.function._premises
        try:
            parameters = list(inspect.signature(call.function).parameters.values())
        except (TypeError, ValueError):
            parameters = []
        self.parameters = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        self.cells = {
            id(cell): name
            for f in functions
            if isinstance(f, FunctionType)
            for name, cell in zip(f.__code__.co_freevars, f.__closure__ or ())
        }

    def so_far(self) -> Iterator[str]:
        for k, premises in enumerate(self.history[1:], 1):
            yield f"Version {k + 1} was compiled because {self.reason(self.history[:k], premises)}."

    def fits(self, new: Premises) -> bool:
        return any(not self._changes(old, new) for old in self.history)

    def reason(self, earlier: list[Premises], new: Premises) -> str:
        """What sets it apart from the earlier version that is most like it."""
        nearest = min(
            reversed(earlier), key=lambda old: (len(self._differences(old, new)), not self._changes(old, new))
        )
        changes = self._changes(nearest, new)
        return "; ".join(changes[:_MOST_CHANGES]) or "a size or an int broke a relation that the code relied on"

    def _changes(self, old: Premises, new: Premises) -> list[str]:
        return self._differences(old, new) or list(self._broken(old, new))

    def _differences(self, old: Premises, new: Premises) -> list[str]:
        a, b = old.interface, new.interface
        if (a.argument_count, a.keywords) != (b.argument_count, b.keywords):
            return [f"it was given {_arguments(b)}, and before {_arguments(a)}"]
        before, after = _by_source(a), _by_source(b)
        changes = {
            source: change
            for source, now in after.items()
            if source in before and (change := _change(before[source], now))
        }
        # What is reached through something that changed is not news.
        causes = [f"{self._name(x, b)} {change}" for x, change in changes.items() if not _ancestors(x) & changes.keys()]
        return list(dict.fromkeys(causes))

    def _broken(self, old: Premises, new: Premises) -> Iterator[str]:
        inputs = [x.source for x in new.interface.assumptions if isinstance(x, abi.Input)]
        if inputs != [x.source for x in old.interface.assumptions if isinstance(x, abi.Input)]:
            return
        values = {(atom.source, atom.axis): atom.example for atom in new.atoms}

        def name(atom: Atom) -> str:
            return self._path(inputs[atom.source], new.interface) + (
                "" if atom.axis is None else f".shape[{atom.axis}]"
            )

        ranges = [form for x in old.atoms for form in (Affine.of(x) - x.low, -Affine.of(x) + x.high)]
        for guard in (*old.guards, *ranges):
            now = {atom: n for atom in guard.terms if (n := values.get((atom.source, atom.axis))) is not None}
            if len(now) == len(guard.terms) and guard.constant + sum(guard.terms[x] * n for x, n in now.items()) < 0:
                relation = _relation({name(atom): k for atom, k in guard.terms.items()}, guard.constant)
                given = listed([f"`{name(atom)}` is {n}" for atom, n in now.items()])
                yield f"the code relied on `{relation}`, and {given}"
                return
        for pair in old.interface.apart:
            if pair in new.overlapping:
                yield f"{listed([self._name(inputs[k], new.interface) for k in pair])} share memory"

    def _name(self, source: abi.Source, interface: abi.Interface) -> str:
        return f"`{self._path(source, interface)}`"

    def _path(self, source: abi.Source, interface: abi.Interface) -> str:
        match source:
            case abi.Argument(k):
                count = interface.argument_count - len(interface.keywords)
                names = [*self.parameters, *(f"args[{k}]" for k in range(count - len(self.parameters)))]
                return [*names[:count], *interface.keywords][k]
            case abi.Contents(abi.Fixed(CellType() as cell)):
                return self.cells.get(id(cell), "a closure's variable")
            case abi.Entry(abi.Fixed({"__name__": _}), name):
                return str(name)
            case abi.Members(owner=owner):
                return owner.__name__
            case (
                abi.Entry(abi.Attribute(of, "__dict__") | (abi.Members() as of), name)
                | abi.Attribute(of, name)
                | abi.Computed(of, abi.Lookup(_, name))
            ):
                return self._path(of, interface) + ("" if name == "__dict__" else f".{name}")
            case abi.Item(of, key) | abi.Entry(of, key):
                return f"{self._path(of, interface)}[{reprlib.repr(key)}]"
            case abi.Fixed(x) if x is OVERLOADS:
                return "tanjit.overload's table"
            case abi.Fixed(x):
                return short_name(x, f"<{type(x).__name__}>")
        return self._path(source.of, interface)


def _arguments(interface: abi.Interface) -> str:
    count = interface.argument_count - len(interface.keywords)
    return listed([f"{count} positional argument{'s' * (count != 1)}", *(f"`{x}=`" for x in interface.keywords)])


def _ancestors(source: abi.Source) -> set[abi.Source]:
    return set() if isinstance(source, abi.Argument | abi.Fixed) else {source.of} | _ancestors(source.of)


def _by_source(interface: abi.Interface) -> dict[abi.Source, dict[type, Any]]:
    found: dict[abi.Source, dict[type, Any]] = {}
    for assumption in interface.assumptions:
        found.setdefault(assumption.source, {}).setdefault(type(assumption), assumption)
    return found


def _change(old: dict[type, Any], new: dict[type, Any]) -> str | None:
    """How what is assumed of one object differs. One version may have looked further into it than the other."""
    if abi.Equal in old and abi.Input in new and not abi.is_argument(new[abi.Input].source):
        return f"changed from {_described(old[abi.Equal])}, so it is now read at each call"
    shared = [kind for kind in new if kind in old]
    if not shared:
        return f"is {_described(next(iter(new.values())))}, and was {_described(next(iter(old.values())))}"
    for a, b in ((old[kind], new[kind]) for kind in shared):
        if isinstance(a, abi.Same) and a != b:
            return "is another object"
        if isinstance(a, abi.Distinct) and a != b:
            return "is shared in another way"
        if isinstance(a, abi.Keyed) and isinstance(a.source, abi.Members) and a != b:
            return f"has gained or lost {listed([f'`{x}`' for x in sorted({*a.keys} ^ {*b.keys})]) or 'a member'}"
        if isinstance(a, abi.Holds) and not np.array_equal(a.contents, b.contents, equal_nan=True):
            return "has other contents, and is used at compile time"
        if isinstance(a, abi.Equal) and repr(a.value) != repr(b.value):
            return f"is {_described(b)}, and was {_described(a)}"
        if isinstance(a, abi.Input | abi.Typed | abi.Sized | abi.Keyed) and a != b:
            small = isinstance(a, abi.Input) and len(a.type.shape) == len(b.type.shape) and a.type.shape != b.type.shape
            note = f" (an extent up to {STATIC_EXTENT} is part of the type)" * small
            return f"is {_described(b)}, and was {_described(a)}{note}"
    return None


def _described(assumption: abi.Assumption) -> str:
    match assumption:
        case abi.Input(_, _, Ref() as ref, writable):
            shape = ", ".join("?" if n is None else str(n) for n in ref.shape)
            return f"{'read-only ' * (not writable)}{ref.dtype}[{shape}]{_layout(ref)}"
        case abi.Input(_, kind) | abi.Typed(_, kind):
            return f"{'an' if kind.__name__[0] in 'aeiouAEIOU' else 'a'} {kind.__name__}"
        case abi.Equal(_, value) | abi.Same(_, abi.Fixed(value)):
            return reprlib.repr(value)
        case abi.Sized(_, length):
            return f"of length {length}"
        case abi.Keyed(_, keys):
            return f"keyed by {reprlib.repr(list(keys))}"
        case abi.Absent():
            return "not defined"
    return "another object"


def _layout(ref: Ref) -> str:
    plain = c_order(len(ref.shape))
    if ref.layout == Layout.packed(plain):
        return ""
    order = "" if ref.order == plain else " in Fortran order" if ref.order == plain[::-1] else f" in order {ref.order}"
    return order + (
        "" if ref.layout.dense else " (only its rows contiguous)" if ref.layout.unit else " (non-contiguous)"
    )


def _relation(terms: dict[str, int], constant: int) -> str:
    """`sum(k * name) + constant >= 0`, with nothing negative in it."""
    sides: tuple[list[str], list[str]] = [], []
    for name, k in terms.items():
        sides[k > 0].append(name if abs(k) == 1 else f"{abs(k)} * {name}")
    sides[constant > 0].extend([str(abs(constant))] if constant else [])
    return " <= ".join(" + ".join(side) or "0" for side in sides)
