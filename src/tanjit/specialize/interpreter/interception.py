"""The specialiser's builder. A `try` and the handing back of changes take over checks, and a journal effects."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.faults import Fault
from tanjit.core.nodes import TRUE, Op, Value
from tanjit.core.routines import Routine
from tanjit.core.symbolic import ranges


class InterceptingBuilder(Builder):
    on_check: Callable[[Value, Sequence[Value], Fault], None] | None = None
    """If set, it emits each check in the builder's place."""
    on_effect: Callable[[Routine, Sequence[Value]], tuple[Value, ...]] | None = None
    """If set, it emits each effect in the builder's place."""

    def perform(self, op: Op, *operands: Value, **attributes: Any) -> tuple[Value, ...]:
        if op is ops.EFFECT and self.on_effect:
            return self.on_effect(attributes["routine"], operands)
        if op is not ops.CHECK or operands[0] is TRUE or not (intercept := self.on_check):
            return super().perform(op, *operands, **attributes)
        self.on_check = None
        try:
            intercept(operands[0], operands[1:], attributes["fault"])
        finally:
            self.on_check = intercept
        self.region.known += ranges.implied(operands[0], True)
        return ()
