"""Differentiate the square of a magnitude as the smooth function that it is, and leave its value alone.

    %d = sqrt %q                   %d = sqrt %q
    %y = multiply %d, %d     =>    %y = surrogate (multiply %d, %d), %q

At zero the chain rule meets the kink of `abs`, `hypot` or a norm, and every higher derivative is lost in it. So in a
product that has a magnitude twice, the derivative sees two factors without a root: `q` and 1, or `x` and `x`.
Where a magnitude reaches its square through memory, a branch, a loop or a call, that square travels beside it as a
tangent would, and stands in for it only at zero: elsewhere it might overflow where the product does not.
"""

from __future__ import annotations

import functools
import itertools
import math
from dataclasses import replace

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Program, Statement, Value, const
from tanjit.core.rewrite import Rewriter
from tanjit.core.types import Type
from tanjit.opt.scalar.dead_code import remove_dead_code
from tanjit.transforms.autodiff.forward_mode import TangentSweep
from tanjit.transforms.squares.magnitudes import Magnitudes, factors, is_magnitude, is_root


def smooth_squares(program: Program) -> Program:
    if not any(is_magnitude(x) or is_root(x) for s in program.walk() for x in s.results):
        return program
    magnitudes = Magnitudes(program)
    if not (magnitudes.pairs or magnitudes.powers or magnitudes.hypots):
        return program
    main = _Squares(replace(program, debug_nans=False), magnitudes).function(program.main)
    return remove_dead_code(replace(program, main=main))


class _Squares(TangentSweep):
    """The shadow of a value is its square."""

    def __init__(self, program: Program, magnitudes: Magnitudes) -> None:
        super().__init__(Rewriter(program), magnitudes)
        self.magnitudes = magnitudes
        self.outer = None  # it rewrites the whole program, functions and all

    def has_reverse(self, s: Statement) -> bool:
        return True

    def statement(self, s: Statement) -> None:
        if s.op in ops.EXTERNS:
            self.copy(s)
            return
        super().statement(s)
        if s in self.magnitudes.pairs:
            self.values[s.result] = self.b.emit(ew.SURROGATE, self(s.result), self._product(s.result, {}))
        elif s in self.magnitudes.powers:
            self.values[s.result] = self._power(*s.operands)
        elif s in self.magnitudes.hypots:
            self.values[s.result] = self._hypot(s)

    # Squares

    def _terms(self, x: Value) -> list[tuple[Value, Value]]:
        """Pairs of new values whose products add up to the square of an old one."""
        b, s, one = self.b, x.statement, const(1, x.dtype)
        if s is None or not is_magnitude(x):
            if x not in self.activity:
                return [(self(x), self(x))]
            is_zero = b.emit(ew.EQUAL, self(x), const(0, x.dtype))
            return [(b.where(is_zero, self.tangent(x), self(x)), b.where(is_zero, one, self(x)))]
        inner = self(s.operands[0])
        if s.op is ew.HYPOT or (s.op is ew.ABSOLUTE and inner.dtype.kind == "f"):
            return [pair for operand in s.operands for pair in self._terms(operand)]
        if s.op is ew.ABSOLUTE:
            return [(part, part) for part in (b.emit(ew.REAL_PART, inner), b.emit(ew.IMAG_PART, inner))]
        if inner.dtype.kind == "c":
            return [(inner, one)]
        has_root = b.emit(ew.LESS_EQUAL, const(0, x.dtype), inner)
        return [(inner, b.where(has_root, one, const(math.nan, x.dtype)))]

    def _product(self, x: Value, replaced: dict[Value, Value]) -> Value:
        """An old product again, without roots in its squares, and with new values for some of its other factors."""
        s = x.statement
        if x in replaced or s is None:
            return replaced[x]
        paired, products = self.magnitudes.pairs.get(s, []), []
        for choice in itertools.product(*map(self._terms, paired)):
            operands = list(self.all(s.operands))
            for k, factor in enumerate(factors(s)):
                own = {y: new for y, new in replaced.items() if y in self.magnitudes.unpaired_in(factor)}
                own |= {y: pair[k] for y, pair in zip(paired, choice)}
                operands[k] = self._product(factor, own) if own else operands[k]
            products.append(self.b.emit(s.op, *operands, **s.attributes))
        return functools.reduce(self.b.add, products)

    def _power(self, base: Value, exponent: Value) -> Value:
        """At zero, a positive even power is half that power of the square. Both are zero, so it needs no surrogate."""
        b, p, zero, two = self.b, self(exponent), const(0, base.dtype), const(2, base.dtype)
        half = b.emit(ew.DIVIDE, p, two)
        is_even = b.emit(ew.AND, b.emit(ew.LESS, zero, p), b.emit(ew.EQUAL, half, b.emit(ew.FLOOR, half)))
        applies = b.emit(ew.AND, is_even, b.emit(ew.EQUAL, self(base), zero))
        square = b.emit(ew.SURROGATE, zero, self.tangent(base))
        return b.emit(ew.POWER, b.where(applies, square, self(base)), b.where(applies, half, p))

    def _hypot(self, s: Statement) -> Value:
        """It squares its operands too. The squares that a zero among them hides are put back under the root."""
        b, y, zero, one = self.b, self(s.result), const(0, s.result.dtype), const(1, s.result.dtype)
        hidden = [
            b.where(b.emit(ew.EQUAL, self(x), zero), self.tangent(x), zero) for x in s.operands if x in self.activity
        ]
        ratio = b.emit(ew.DIVIDE, b.emit(ew.DIVIDE, functools.reduce(b.add, hidden), y), y)
        growth = b.emit(ew.SQRT, b.add(one, b.where(b.emit(ew.LESS, zero, y), ratio, zero)))
        return b.emit(ew.SURROGATE, y, b.multiply(y, growth))

    # How a square travels

    def shadow(self, value: Value, like: Type) -> Value:
        if value.is_memory or value in self.shadows:
            return super().shadow(value, like)
        return self.b.multiply(self(value), self(value))

    def _linearised(self, s: Statement) -> Value:
        b, square = self.b, self.tangent
        if is_magnitude(s.result):
            return functools.reduce(b.add, itertools.starmap(b.multiply, self._terms(s.result)))
        if s.op is ew.POWER:
            base, exponent = self.all(s.operands)
            return b.emit(ew.POWER, base, b.add(exponent, exponent))
        if s.op is ew.MULTIPLY:
            return b.emit(ew.CHAIN, *map(square, s.operands))
        if s.op is ew.DIVIDE:
            return b.emit(
                ew.CHAIN, square(s.operands[0]), b.emit(ew.DIVIDE, const(1, s.result.dtype), square(s.operands[1]))
            )
        if s.op in (ew.MAXIMUM, ew.MINIMUM):
            x, y = sorted(s.operands, key=lambda operand: operand not in self.activity)
            return b.where(b.emit(ew.EQUAL, self(s.result), self(x)), square(x), square(y))
        if s.op is ew.SURROGATE or factors(s):
            return square(s.operands[s.op is ew.SURROGATE], s.result.dtype)
        return super()._linearised(s)
