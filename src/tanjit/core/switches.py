"""The operations at which a function of floats may jump, or have a kink. Each has a margin, which is zero there."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tanjit.core import elementwise as ew
from tanjit.core.builder import Builder
from tanjit.core.nodes import Op, Value, const
from tanjit.core.types import FLOAT

_JUMPS = (ew.LESS, ew.LESS_EQUAL, ew.SIGN, ew.SIGNBIT, ew.COPYSIGN)
_STAIRS = (ew.FLOOR, ew.CEIL, ew.TRUNC, ew.RINT, ew.FLOOR_DIVIDE, ew.REMAINDER, ew.FMOD, ew.CAST)
_KINKS = (ew.ABSOLUTE, ew.MAXIMUM, ew.MINIMUM)


def is_switch(op: Op, operands: Sequence[Value], attributes: dict[str, Any], kinks: bool) -> bool:
    if not (op in _JUMPS or op in _STAIRS or (kinks and op in _KINKS)) or operands[0].dtype.kind != "f":
        return False
    return any(x.region for x in operands) and (op is not ew.CAST or attributes["dtype"].kind in "iu")


def outcome_and_margin(b: Builder, op: Op, operands: Sequence[Value]) -> tuple[Value, Value]:
    x, *rest = (b.cast(x, FLOAT) for x in (operands[1:] if op is ew.COPYSIGN else operands))
    if op in _STAIRS:
        x = b.emit(ew.DIVIDE, x, *rest) if rest else x
        x = b.add(x, const(0.5, FLOAT)) if op is ew.RINT else x
        return b.emit(ew.CEIL if op is ew.CEIL else ew.FLOOR, x), b.subtract(x, b.emit(ew.RINT, x))
    margin = b.subtract(x, *rest) if rest else x
    return b.emit(ew.SIGN, margin), margin


def margin_tangent(b: Builder, op: Op, operands: Sequence[Value], tangents: Sequence[Value]) -> Value:
    if op is ew.COPYSIGN or len(operands) == 1:
        return b.cast(tangents[-1], FLOAT)
    x, y, dx, dy = (b.cast(z, FLOAT) for z in (*operands, *tangents))
    if op in _STAIRS:
        return b.emit(ew.DIVIDE, b.subtract(dx, b.multiply(dy, b.emit(ew.DIVIDE, x, y))), y)
    return b.subtract(dx, dy)
