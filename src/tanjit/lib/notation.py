"""Python's operators for a class that wraps Core values, so that a formula reads as it does on paper."""

from __future__ import annotations

import abc
from collections.abc import Callable
from typing import Self, TypeVar

from tanjit.core import elementwise as ew
from tanjit.core.nodes import Op

T = TypeVar("T", bound="Operators")


def _binary(op: Op, order: int = 1) -> Callable[[T, T | complex], T]:
    return lambda x, y: x.emit(op, *(x, y)[::order])


def _unary(op: Op) -> Callable[[T], T]:
    return lambda x: x.emit(op, x)


class Operators(abc.ABC):
    @abc.abstractmethod
    def emit(self, op: Op, *operands: Self | complex) -> Self:
        """The class decides how the operands come to one dtype."""

    __add__, __radd__ = _binary(ew.ADD), _binary(ew.ADD, -1)
    __sub__, __rsub__ = _binary(ew.SUBTRACT), _binary(ew.SUBTRACT, -1)
    __mul__, __rmul__ = _binary(ew.MULTIPLY), _binary(ew.MULTIPLY, -1)
    __truediv__, __rtruediv__ = _binary(ew.DIVIDE), _binary(ew.DIVIDE, -1)
    __lt__, __gt__ = _binary(ew.LESS), _binary(ew.LESS, -1)
    __le__, __ge__ = _binary(ew.LESS_EQUAL), _binary(ew.LESS_EQUAL, -1)
    __and__, __or__ = _binary(ew.AND), _binary(ew.OR)
    equals = _binary(ew.EQUAL)
    __neg__, __invert__, __abs__ = _unary(ew.NEGATIVE), _unary(ew.NOT), _unary(ew.ABSOLUTE)
