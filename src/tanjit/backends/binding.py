"""An entry point in Python, for the back ends that have no native one.

`Binder.bind` tests what a version assumes of a call, exactly as `cpu/entry/unboxing.py` does, and finds the program's
parameters. The `Binding` that it gives makes the caller's result of the program's, or raises what a check found.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from tanjit.backends.cpu.entry.linking import only_test
from tanjit.core.boundary import dlpack
from tanjit.core.boundary import interface as abi
from tanjit.core.boundary.results import assemble
from tanjit.core.faults import Fault, raise_fault
from tanjit.core.nodes import Program
from tanjit.core.symbolic.affine import INT_MAX, INT_MIN, Affine
from tanjit.core.types import Ref, is_writable
from tanjit.errors import Position


class _Mismatch(Exception):
    """A source leads nowhere in this call."""


class _Found(dict[abi.Source, Any]):
    """The objects of one call, each looked up once. It keeps them alive."""

    def __init__(self, arguments: Sequence[Any]) -> None:
        self.arguments = arguments

    def __missing__(self, source: abi.Source) -> Any:
        try:
            found = self[source] = abi.look_up(source, self.arguments, self.__getitem__)
        except (AttributeError, LookupError, ValueError):
            raise _Mismatch from None
        return found

    def lacks(self, source: abi.Entry | abi.Contents) -> bool:
        self[source.of]
        try:
            self[source]
        except _Mismatch:
            return True
        return False


@dataclass(frozen=True)
class Binding:
    """A call that fits a version."""

    interface: abi.Interface
    inputs: list[Any]
    """For each parameter of the program, a NumPy scalar or the caller's own array."""
    found: Mapping[abi.Source, Any]

    def result(self, results: Sequence[Any]) -> Any:
        """What the call returns. A result is a NumPy scalar, an array, a list of tuples, or None for a stand-in."""
        return assemble(self.interface.result, results, self.found)

    def fail(self, fault: Fault, position: Position, details: Sequence[Any]) -> NoReturn:
        """Raise what a failed check stands for. `details` are its operands after the condition."""
        raise_fault(fault, position, details, [self.found[source] for source in self.interface.touched])


def _evaluate(form: Affine, inputs: Sequence[Any]) -> int:
    """The value of a form that speaks only of the program's parameters."""
    total = form.constant
    for atom, k in form.terms.items():
        held = inputs[atom.source]
        total += k * (int(held) if atom.axis is None else held.shape[atom.axis])
    return total


class Binder:
    """The tests of one version."""

    def __init__(self, interface: abi.Interface, program: Program) -> None:
        """Make it after the last pass that may add a guard."""
        self.interface, self.guards = interface, list(program.facts.guards)
        self.atoms = program.given_atoms()

    def bind(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> Binding | None:
        """None if the call does not fit."""
        interface, found = self.interface, _Found([*args, *keywords.values()])
        if len(found.arguments) != interface.argument_count or tuple(keywords) != interface.keywords:
            return None
        try:
            if not all(_holds(assumption, found) for assumption in interface.assumptions):
                return None
        except _Mismatch:
            return None
        inputs = [_parameter(x, found[x.source]) for x in interface.assumptions if isinstance(x, abi.Input)]
        fits = (
            all(atom.low <= _evaluate(Affine.of(atom), inputs) <= atom.high for atom in self.atoms)
            and all(_evaluate(guard, inputs) >= 0 for guard in self.guards)
            and not any(dlpack.may_share_memory(inputs[i], inputs[j]) for i, j in interface.apart)
        )
        return Binding(interface, inputs, found) if fits else None

    def link(self, run: Callable[[Binding], Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
        """The way from a fallback to an entry point that gives each call that fits to `run`."""

        def linked(fallback: Callable[..., Any]) -> Callable[..., Any]:
            def entry(*args: Any, **keywords: Any) -> Any:
                binding = self.bind(args, keywords)
                if binding is None:
                    return fallback(*args, **keywords)
                return fallback is only_test or run(binding)

            return entry

        return linked


def _parameter(given: abi.Input, x: Any) -> Any:
    if given.by_address:
        return np.uint64(id(x))
    return x if isinstance(given.type, Ref) else given.type.dtype.type(x)


def _holds(assumption: abi.Assumption, found: _Found) -> bool:
    if isinstance(assumption, abi.Absent):
        return found.lacks(assumption.source)
    x = found[assumption.source]
    match assumption:
        case abi.Same(_, other, negated):
            return (x is found[other]) != negated
        case abi.Typed(_, kind):
            return type(x) is kind
        case abi.Sized(_, length):
            return len(x) == length
        case abi.Distinct(_, others):
            return len({id(x), *(id(found[other]) for other in others)}) > len(others)
        case abi.Keyed():
            return assumption.holds(x)
        case abi.Equal(_, float() | complex() | np.number() as value):  # by bits: NaN is NaN, and -0.0 is not 0.0
            return type(x) is type(value) and np.asarray(x).tobytes() == np.asarray(value).tobytes()
        case abi.Equal(_, value):
            return type(x) is type(value) and (x is value or bool(x == value))
        case abi.Holds(_, contents):
            return bool(x.shape == contents.shape and x.tobytes() == contents.tobytes())
        case abi.Passes(_, test):
            return test(x) is True
        case abi.Input(_, kind, Ref() as ref, writable):
            return type(x) is kind and _is_like(found[assumption.source], ref, writable)
    return type(x) is assumption.python_type and (type(x) is not int or INT_MIN <= x <= INT_MAX)


def _is_like(x: np.ndarray[Any, Any], ref: Ref, writable: bool) -> bool:
    if is_writable(x) != writable:
        return False
    if x.dtype != ref.dtype or x.ndim != len(ref.shape) or any(m not in (None, n) for m, n in zip(ref.shape, x.shape)):
        return False
    if ref.layout.dense:
        return x.transpose(ref.order).flags.c_contiguous
    descending = all(abs(x.strides[slow]) >= abs(x.strides[fast]) for slow, fast in itertools.pairwise(ref.order))
    return descending and (not ref.layout.unit or x.strides[ref.order[-1]] == x.itemsize)
