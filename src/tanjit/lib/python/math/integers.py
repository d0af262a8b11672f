"""The integer functions of `math`. A result that does not fit in 64 bits is an `OverflowError`."""

from __future__ import annotations

import functools
import math

from tanjit.core import elementwise as ew
from tanjit.core import special as sp
from tanjit.core.builder import Builder
from tanjit.core.nodes import ONE, ZERO, Value
from tanjit.core.types import FLOAT, INT
from tanjit.lib.conversions import index
from tanjit.lib.formulas import Expression, apply, where
from tanjit.lib.python.operators import TOO_LARGE, checked_product
from tanjit.lib.registry import emits
from tanjit.lib.values import Arg, Num, number


def integer(b: Builder, x: Arg) -> Expression:
    return Expression(b, index(b, x))


def _natural(b: Builder, x: Arg, message: str) -> Expression:
    n = integer(b, x)
    (n >= 0).require(ValueError, message)
    return n


def _product(x: Expression, y: Expression) -> Expression:
    return Expression(x.b, checked_product(x.b, x.value, y.value))


def _falling(n: Expression, k: Expression) -> Expression:
    """n (n - 1) ..., with k factors. It overflows within 21 of them, so the loop is short."""
    b = n.b
    (total,) = b.repeat(k.value, lambda i, total: [checked_product(b, total, b.subtract(n.value, i))], ONE)
    return Expression(b, total)


def factorial(n: Expression) -> Expression:
    return _falling(n, n)


def comb(n: Expression, k: Expression) -> Expression:
    """Each step gives a smaller binomial coefficient, so nothing overflows unless the result does."""
    b = n.b

    def step(i: Value, carried: Value) -> list[Value]:
        done, total = Expression(b, i), Expression(b, carried)
        common = apply(sp.GCD, total, done + 1)
        divisor = apply(ew.FLOOR_DIVIDE, done + 1, common)
        return [_product(apply(ew.FLOOR_DIVIDE, total, common), apply(ew.FLOOR_DIVIDE, n - done, divisor)).value]

    (total,) = b.repeat(apply(ew.MAXIMUM, apply(ew.MINIMUM, k, n - k), 0).value, step, ONE)
    return where(k > n, 0, Expression(b, total))


@emits(math.factorial)
def _factorial(b: Builder, n: Arg, /) -> Num:
    return number(factorial(_natural(b, n, "factorial() not defined for negative values")).value, weak=True)


def _counts(b: Builder, n: Arg, k: Arg) -> tuple[Expression, Expression]:
    return _natural(b, n, "n must be a non-negative integer"), _natural(b, k, "k must be a non-negative integer")


@emits(math.comb)
def _comb(b: Builder, n: Arg, k: Arg, /) -> Num:
    return number(comb(*_counts(b, n, k)).value, weak=True)


@emits(math.perm)
def _perm(b: Builder, n: Arg, k: Arg = None, /) -> Num:
    size, count = _counts(b, n, n if k is None else k)
    return number(where(count > size, 0, _falling(size, where(count > size, 0, count))).value, weak=True)


def _fitting(magnitude: Expression) -> Num:
    """The magnitude of the least integer wraps around to itself."""
    (magnitude >= 0).require(OverflowError, TOO_LARGE)
    return number(magnitude.value, weak=True)


@emits(math.gcd)
def _gcd(b: Builder, *integers: Arg) -> Num:
    xs = [integer(b, x) for x in integers]
    return _fitting(functools.reduce(functools.partial(apply, sp.GCD), xs, Expression(b, ZERO)))


@emits(math.lcm)
def _lcm(b: Builder, *integers: Arg) -> Num:
    xs = [integer(b, x) for x in integers]
    total = Expression(b, ONE)
    for x in xs:  # a zero anywhere settles it, and must not come too late to prevent an overflow
        total = where(x.equals(0), 0, total)
    for x in xs:
        total = abs(_product(apply(ew.FLOOR_DIVIDE, total, apply(sp.GCD, total, x)), x))
    return _fitting(total)


@emits(math.isqrt)
def _isqrt(b: Builder, n: Arg, /) -> Num:
    x = _natural(b, n, "isqrt() argument must be nonnegative")
    # Rounding to a float can reach the next square, but never falls below a square that the integer has reached.
    root = apply(ew.SQRT, x.astype(FLOAT)).astype(INT)
    return number(where(root * root > x, root - 1, root).value, weak=True)
