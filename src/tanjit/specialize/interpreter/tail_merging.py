"""Close the branch on a mixed number's type, with one copy of what both arms do.

    if %flag:                            check %flag or %x != 0.0
      %y = divide 1.0, %x                %y = divide 1.0, %x
      write %a[i], %y            =>      write %a[i], %y
    else:
      check %x != 0.0
      %y = divide 1.0, %x
      write %a[i], %y

Arithmetic on scalars and checks may differ between the arms. If anything else does, the branch stays.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import FALSE, TRUE, Effect, Function, Program, Region, Statement, Value
from tanjit.core.rewrite import Rewriter
from tanjit.core.types import Scalar
from tanjit.specialize.interpreter.interception import InterceptingBuilder

Step = tuple[Statement | None, Statement | None]
"""A statement of either arm, or one of each."""
_TAKE_ANY_SCALAR = (ops.WRITE, ops.ACCUMULATE, ops.PUSH, ops.SET, ops.PACK)
"""No extent of theirs follows from an operand, so an int may be selected too."""


def merge_arms(
    b: InterceptingBuilder,
    flag: Value,
    then: Region,
    otherwise: Region,
    *,
    later: Sequence[Value],
    known: dict[Value, Value],
) -> tuple[Value, ...]:
    """Give what the arms yield. Each of the `later` flags implies `flag`, and `known` has constants for `otherwise`."""
    steps = _Matching().steps(then, otherwise)
    if steps is None:
        return b.choose(flag, then, otherwise)
    position, merged = b.position, _Merged(b, flag, later, known)
    with b.unintercepted():
        for step in steps:
            merged.step(*step)
    b.position = position
    return tuple(map(merged.select, then.yields, otherwise.yields))


def substituted(b: Builder, x: Value, known: dict[Value, Value]) -> Value:
    """The scalar `x`, worked out again from what is `known` of the values that it comes from."""
    found, oldest = dict(known), min((value.id for value in known), default=x.id)

    def visit(x: Value) -> Value:
        if x not in found and x.id > oldest and (s := x.statement) and isinstance(s.op, ew.Elementwise):
            operands = tuple(map(visit, s.operands))
            found[x] = x if operands == s.operands else b.emit(s.op, *operands, **s.attributes)
        return found.get(x, x)

    return visit(x)


def _is_arithmetic(s: Statement) -> bool:
    return s.op.effect is Effect.PURE and isinstance(s.result.type, Scalar) and not any(x.is_tensor for x in s.operands)


class _Matching:
    def __init__(self) -> None:
        self.twins: dict[Value, Value] = {}

    def steps(self, then: Region, otherwise: Region) -> list[Step] | None:
        steps: list[Step] = []
        left, right = then.statements[::-1], otherwise.statements[::-1]
        while left or right:
            if left and _is_arithmetic(left[-1]):
                steps.append((left.pop(), None))
            elif right and _is_arithmetic(right[-1]):
                steps.append((None, right.pop()))
            elif left and right and self._alike(left[-1], right[-1], selecting=True):
                steps.append((left.pop(), right.pop()))
            elif right and right[-1].op is ops.CHECK:
                steps.append((None, right.pop()))
            elif left and left[-1].op is ops.CHECK:
                steps.append((left.pop(), None))
            else:
                return None
        fits = all(not x.is_memory or self._same(x, y) for x, y in zip(then.yields, otherwise.yields))
        return steps if fits else None

    def _same(self, x: Value, y: Value) -> bool:
        if x is y or self.twins.get(x) is y:
            return True
        s, t = x.statement, y.statement
        return bool(s and t and _is_arithmetic(s) and self._alike(s, t, selecting=False))

    def _alike(self, s: Statement, t: Statement, selecting: bool) -> bool:
        """With `selecting`, they may differ in scalar operands."""
        if s.op is not t.op or s.op in (ops.CALL, ops.GRAD) or len(s.operands) != len(t.operands):
            return False
        if s.op is ops.CHECK:  # each has a function of its own to hand back the same changes
            equal, selecting = (s["fault"].kind, s["fault"].args) == (t["fault"].kind, t["fault"].args), False
        else:
            equal = (s.attributes, s.marks) == (t.attributes, t.marks)
            equal &= [x.type for x in s.results] == [x.type for x in t.results]
        any_scalar = isinstance(s.op, ew.Elementwise) or s.op in _TAKE_ANY_SCALAR

        def fit(x: Value, y: Value) -> bool:
            selectable = isinstance(x.type, Scalar) and x.type == y.type and (any_scalar or not x.is_index)
            return (selecting and selectable and not s.regions) or self._same(x, y)

        if not (equal and all(map(fit, s.operands, t.operands)) and all(map(self._equal, s.regions, t.regions))):
            return False
        self.twins.update(zip(s.results, t.results))
        return True

    def _equal(self, ours: Region, theirs: Region) -> bool:
        self.twins.update(zip(ours.parameters, theirs.parameters))
        return (
            len(ours.statements) == len(theirs.statements)
            and all(self._alike(s, t, selecting=False) for s, t in zip(ours.statements, theirs.statements))
            and all(map(self._same, ours.yields, theirs.yields))
        )


class _Merged(Rewriter):
    def __init__(self, b: Builder, flag: Value, later: Sequence[Value], known: dict[Value, Value]) -> None:
        super().__init__(Program(Function("", b.region), b.facts))
        self.b, self.flag, self.later, self.known = b, flag, later, known

    def __call__(self, old: Value) -> Value:
        return self.values.get(old, old)

    def step(self, s: Statement | None, t: Statement | None) -> None:
        b, one = self.b, s or t
        assert one
        b.position = one.position
        if s and t:
            self.copy(replace(s, operands=tuple(map(self.select, s.operands, t.operands))))
            self.bind(t.results, self.all(s.results))
        elif one.op is ops.CHECK:
            holds = self(one.operands[0]) if s else substituted(b, self(one.operands[0]), self.known)
            elsewhere = b.emit(ew.NOT, self.flag) if s else self.flag
            self.copy(replace(one, operands=(b.emit(ew.OR, elsewhere, holds), *one.operands[1:])))
        else:
            self.copy(one)

    def select(self, ours: Value, theirs: Value) -> Value:
        x, y = self(ours), self(theirs)
        inner = x.made_by(ew.WHERE)
        condition, _, rest = inner.operands if inner and x not in self.later else (x, TRUE, FALSE)
        return x if x is y or (condition in self.later and rest is y) else self.b.where(self.flag, x, y)
