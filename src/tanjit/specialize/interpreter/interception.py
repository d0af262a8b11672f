"""The specialiser's builder. A `try` and the handing back of changes take over checks, and a journal effects."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.faults import Fault
from tanjit.core.nodes import TRUE, Op, Region, Statement, Value
from tanjit.core.routines import Routine
from tanjit.core.symbolic import ranges
from tanjit.errors import CompileError

OnCheck = Callable[[Value, Sequence[Value], Fault], None]
"""It takes the condition of a check, the details of its fault, and the fault."""


class Entrance(NamedTuple):
    """How control comes into a region that is still being built."""

    condition: tuple[Value, bool] | None = None
    """A value, and whether it is to be positive or not."""
    first: Callable[[], Sequence[Value]] | None = None
    """Emits the first values of its parameters, a loop's counter aside."""


class InterceptingBuilder(Builder):
    on_check: OnCheck | None = None
    """If set, it emits each check in the builder's place."""
    on_effect: Callable[[Routine, Sequence[Value]], tuple[Value, ...]] | None = None
    """If set, it emits each effect in the builder's place."""

    on_operation: Callable[[Op, Sequence[Value], dict[str, Any]], None] | None = None
    """If set, it is shown each operation before that is emitted."""

    journaled: Callable[[Routine], Routine] | None = None
    """Gives an effect that a rerun does not repeat."""

    giving_up: Callable[[tuple[Value, ...], Fault], tuple[tuple[Value, ...], Fault]] | None = None
    """Gives the check for a limit that Python does not have."""

    made = 0
    """How many statements it has made."""

    def _append(self, *parts: Any) -> Statement:
        self.made += 1
        return super()._append(*parts)

    @functools.cached_property
    def entrances(self) -> dict[Region, Entrance]:
        return {}

    def arm(self, condition: Value, truth: bool) -> Region:
        region = super().arm(condition, truth)
        self.entrances[region] = Entrance((condition, truth))
        return region

    def loop_body(self, limit: Value) -> Region:
        body = super().loop_body(limit)
        self.entrances[body] = Entrance((limit, True))
        return body

    def starts_with(self, region: Region, first: Callable[[], Sequence[Value]]) -> None:
        self.entrances[region] = self.entrances.get(region, Entrance())._replace(first=first)

    @contextlib.contextmanager
    def handling(self, classes: object, on_check: OnCheck) -> Iterator[None]:
        """For the body of a `try` that catches `classes`."""
        outer = self.on_check, self.handled, self.position
        self.on_check, self.handled = on_check, (*self.handled, classes)
        try:
            yield
        finally:
            self.on_check, self.handled, self.position = outer

    @contextlib.contextmanager
    def unintercepted(self) -> Iterator[None]:
        """For copying checks and effects that have been intercepted once."""
        outer = self.on_check, self.on_effect
        self.on_check = self.on_effect = None
        try:
            yield
        finally:
            self.on_check, self.on_effect = outer

    def pass_check(self, outer: OnCheck | None, condition: Value, details: Sequence[Value], fault: Fault) -> None:
        """For an `on_check` that leaves a check to the one around it."""
        if outer:
            outer(condition, details, fault)
        else:
            self.perform(ops.CHECK, condition, *details, fault=fault)

    def perform(self, op: Op, *operands: Value, **attributes: Any) -> tuple[Value, ...]:
        if self.on_operation:
            self.on_operation(op, operands, attributes)
        if op is ops.CHECK and self.giving_up and attributes["fault"].kind in (OverflowError, CompileError):
            operands, attributes["fault"] = self.giving_up(operands, attributes["fault"])
        if op is ops.EFFECT and self.journaled:
            attributes["routine"] = self.journaled(attributes["routine"])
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
