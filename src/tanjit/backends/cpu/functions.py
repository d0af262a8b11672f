"""What every function for the CPU has in common. Threads, SIMD, outlining and interrupts are written against this.

A function takes the context. It returns 0, or the number of the check that failed, or -1 if Python raised; what it
had allocated is then released with the context.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

from tanjit.analysis.alias import AliasClass
from tanjit.backends.llvm import heap
from tanjit.backends.llvm.emitter import Emitter, Unit
from tanjit.backends.llvm.text import NULL, YES, V, Writer, literal
from tanjit.backends.llvm.values import Record
from tanjit.core import ops
from tanjit.core.nodes import Const, Function, Statement, Value

Around = Callable[["FunctionEmitter", Statement], AbstractContextManager[None]]
"""Writes more code before and after a statement, as `timers.py` does."""

LONG_PACK = 100
"""From so many items on, the constants of an array literal are copied from an image."""


def return_if_failed(w: Writer, status: V) -> None:
    """Pass a callee's failure on to the caller."""
    with w.when(w.compare("ne", status, 0), likely=False):
        w.leave(f"ret {status}")


@dataclass
class CpuUnit(Unit):
    names: dict[Function, str] = field(default_factory=dict)
    recursive: set[Function] = field(default_factory=set)
    classes: dict[AliasClass, int] = field(default_factory=dict)
    relaxed: set[Statement] = field(default_factory=set)
    """The arithmetic that LLVM may contract, or do with a reciprocal."""
    tiny: set[Statement] = field(default_factory=set)
    """The loops that get neither threads nor SIMD, since they are too short to repay the compiling."""
    hosted: set[Value] = field(default_factory=set)
    """The handles of the conversations whose loops are called by their solvers."""
    polls: int = 0
    """How many places look for signals so far."""
    around: Around | None = None


class FunctionEmitter(Emitter):
    unit: CpuUnit

    def __init__(self, unit: CpuUnit) -> None:
        super().__init__(unit)
        self.loop_depth = 0
        self.runs_once = False
        """Whether what it emits outside its own loops does, in a call of the program."""
        self.in_nest = False
        self.hole: Callable[[V], V] = lambda constant: constant
        """A constant in which code that is otherwise the same may differ."""
        self.status: Callable[[int], V] = lambda site: self.hole(literal(site, "i32"))

    def __call__(self, value: Value) -> Any:
        held = super().__call__(value)
        return self.hole(held) if isinstance(value, Const) and isinstance(held, V) and held.is_float else held

    def all(self, values: Sequence[Value]) -> list[Any]:
        """The constants of a long literal go into an image, and need no holes."""
        return list(map(self if len(values) < LONG_PACK else super().__call__, values))

    def statement(self, s: Statement) -> None:
        if self.unit.around is None or self.in_nest:
            return super().statement(s)
        with self.unit.around(self, s):
            return super().statement(s)

    def tag(self, memory: Value, part: str = "") -> str:
        classes = self.unit.classes
        return heap.tag(self.w, f"class{classes.setdefault(self.unit.aliases[memory], len(classes))}{part}")

    def fail_unless(self, condition: V, site: int, details: Sequence[Value]) -> None:
        w = self.w
        with w.when(w.invert(condition), likely=False):
            Record([x.type for x in details]).store(w, w.load(heap.CONTEXT, "ptr", heap.DETAILS), self.all(details))
            w.leave(f"ret {self.status(site)}")

    def _length(self, s: Statement, items: V) -> V:
        if s.op is ops.LENGTH and not s.operands[0].made_by(ops.LIST):  # a stand-in is empty, so that it can be copied
            items = self.w.select(self.w.compare("eq", items, NULL), self.w.module.external("tj_zeros"), items)
        return super()._length(s, items)

    def elementwise(self, s: Statement, operands: list[Any], mask: V | None = None) -> Any:
        if s in self.unit.relaxed:
            return self.w.binary(f"f{s.op.name[:3]} contract arcp", *operands)
        return super().elementwise(s, operands, (mask or YES) if self.in_nest else None)
