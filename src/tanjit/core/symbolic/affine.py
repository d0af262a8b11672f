"""Symbolic integers in a canonical form: a constant plus whole multiples of atoms.

A form always equals its value as a true integer. An operation that might wrap around gets an atom of its own.
"""

from __future__ import annotations

import itertools
import operator
from dataclasses import dataclass, field
from typing import Any

INT_MIN, INT_MAX = -(2**63), 2**63 - 1
MAX_EXTENT = 2**48

_ids = itertools.count()
_age = operator.attrgetter("id")


@dataclass(eq=False)
class Atom:
    """An integer that is not an affine function of others."""

    source: Any
    """The value that it is or is an extent of; for an input of the program, the number of the parameter."""
    axis: int | None
    low: int
    high: int
    example: int | None = None
    """For an input of the program, its value in the call that is being compiled."""
    constraints: list[Affine] = field(default_factory=list)
    """Forms that are never negative, and whose newest atom is this one."""
    cases: list[Affine] = field(default_factory=list)
    """If any, it equals one of these."""
    id: int = field(default_factory=lambda: next(_ids))

    @property
    def region(self) -> Any:
        """Where it is defined: None for an input of the program."""
        return None if isinstance(self.source, int) else self.source.region


class Affine:
    __slots__ = ("constant", "terms")

    def __init__(self, constant: int, terms: dict[Atom, int] | None = None) -> None:
        self.constant, self.terms = constant, terms or {}

    @staticmethod
    def of(atom: Atom) -> Affine:
        return Affine(0, {atom: 1})

    def __eq__(self, other: object) -> bool:
        if isinstance(other, int):
            return not self.terms and self.constant == other
        return isinstance(other, Affine) and self.constant == other.constant and self.terms == other.terms

    def __hash__(self) -> int:
        return hash((self.constant, frozenset(self.terms.items())))

    def __repr__(self) -> str:
        return " + ".join([*(f"{k}*a{atom.id}" for atom, k in self.terms.items()), str(self.constant)])

    def __add__(self, other: Affine | int) -> Affine:
        if isinstance(other, int):
            return Affine(self.constant + other, self.terms)
        terms = dict(self.terms)
        for atom, k in other.terms.items():
            if total := terms.pop(atom, 0) + k:
                terms[atom] = total
        return Affine(self.constant + other.constant, terms)

    def __mul__(self, factor: int) -> Affine:
        if factor == 1:
            return self
        return Affine(self.constant * factor, {atom: k * factor for atom, k in self.terms.items() if factor})

    def __neg__(self) -> Affine:
        return self * -1

    def __sub__(self, other: Affine | int) -> Affine:
        return self + -other

    @property
    def static(self) -> int | None:
        return None if self.terms else self.constant

    @property
    def low(self) -> int:
        total = self.constant
        for atom, k in self.terms.items():
            total += k * (atom.low if k > 0 else atom.high)
        return total

    @property
    def high(self) -> int:
        total = self.constant
        for atom, k in self.terms.items():
            total += k * (atom.high if k > 0 else atom.low)
        return total

    @property
    def newest(self) -> Atom:
        return max(self.terms, key=_age)

    @property
    def example(self) -> int | None:
        """Its value in the call being compiled, if it depends on the program's inputs alone."""
        total = self.constant
        for atom, k in self.terms.items():
            if atom.example is None:
                return None
            total += k * atom.example
        return total

    def substitute(self, atom: Atom, value: Affine) -> Affine:
        rest = dict(self.terms)
        factor = rest.pop(atom)
        return Affine(self.constant, rest) + value * factor
