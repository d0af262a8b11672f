"""A function's value and its mixed partial derivatives at one point, with arithmetic by Leibniz's rule.

The numbers may be of any class that has Python's operators, so a jet can emit code as well as compute.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

Orders = tuple[int, ...]
"""How often it is differentiated by each variable."""


def _up_to(orders: Orders) -> Iterator[Orders]:
    return itertools.product(*(range(n + 1) for n in orders))


def _leibniz(orders: Orders, x: dict[Orders, Any], y: dict[Orders, Any]) -> list[Any]:
    """The terms of a derivative of the product."""
    splits = ((part, tuple(map(operator.sub, orders, part))) for part in _up_to(orders))
    return [x[i] * y[j] * float(math.prod(map(math.comb, orders, i))) for i, j in splits if i in x and j in y]


def _total(terms: Iterable[Any]) -> Any:
    return functools.reduce(operator.add, terms)


@dataclass(frozen=True)
class Jet:
    """A plain number may stand on the right of an operator."""

    orders: Orders
    parts: dict[Orders, Any]
    """Those that are missing are zero."""

    @staticmethod
    def variables(orders: Orders, *values: Any) -> list[Jet]:
        origin = (0,) * len(orders)
        units = ((*origin[:k], 1, *origin[k + 1 :]) for k in range(len(orders)))
        return [Jet(orders, {origin: x} | ({unit: 1.0} if n else {})) for x, unit, n in zip(values, units, orders)]

    @staticmethod
    def relative(orders: Orders, of_logarithm: Callable[[Orders], Any]) -> Jet:
        """Of a function over its value, from the derivatives of its logarithm."""
        origin, *rest = _up_to(orders)
        logarithm, parts = {k: of_logarithm(k) for k in rest}, {origin: 1.0}
        for k in rest:
            axis = next(axis for axis, n in enumerate(k) if n)
            once = {(*j[:axis], j[axis] - 1, *j[axis + 1 :]): x for j, x in logarithm.items()}
            parts[k] = _total(_leibniz((*k[:axis], k[axis] - 1, *k[axis + 1 :]), once, parts))
        return Jet(orders, parts)

    @property
    def highest(self) -> Any:
        return self.parts.get(self.orders, 0.0)

    def flat(self) -> list[Any]:
        """The value comes first."""
        return [self.parts.get(k, 0.0) for k in _up_to(self.orders)]

    def several(self, flat: Sequence[Any]) -> list[Jet]:
        """Jets of these orders, from their `flat` forms in a row."""
        keys = list(_up_to(self.orders))
        return [Jet(self.orders, dict(zip(keys, flat[k:]))) for k in range(0, len(flat), len(keys))]

    def like(self, x: Any) -> Jet:
        return x if isinstance(x, Jet) else Jet(self.orders, {(0,) * len(self.orders): x})

    def __add__(self, other: Any) -> Jet:
        x, y = self.parts, self.like(other).parts
        return Jet(self.orders, x | y | {k: x[k] + y[k] for k in x if k in y})

    def __neg__(self) -> Jet:
        return Jet(self.orders, {k: -x for k, x in self.parts.items()})

    def __sub__(self, other: Any) -> Jet:
        return self + -self.like(other)

    def __mul__(self, other: Any) -> Jet:
        terms = {k: _leibniz(k, self.parts, self.like(other).parts) for k in _up_to(self.orders)}
        return Jet(self.orders, {k: _total(each) for k, each in terms.items() if each})

    def __truediv__(self, other: Any) -> Jet:
        divisor, origin = self.like(other).parts, (0,) * len(self.orders)
        parts: dict[Orders, Any] = {}
        for k in _up_to(self.orders):
            parts[k] = functools.reduce(operator.sub, _leibniz(k, parts, divisor), self.parts.get(k, 0.0))
            parts[k] = parts[k] / divisor[origin]
        return Jet(self.orders, parts)
