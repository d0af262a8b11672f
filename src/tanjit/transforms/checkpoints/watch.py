"""In a large program, put off the code for checkpoints until a call is seen to need it.

    loop t:                    loop t:
      push %tape, …      =>      check (allocated <= budget), else compile again
                                 push %tape, …

The version that follows the miss has the checkpoints.
"""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from tanjit.analysis.effects import nested
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Effect, Op, Program, Rarity, Region, Statement, Value, const
from tanjit.core.rewrite import Rewriter
from tanjit.core.types import INT, Scalar

ALLOCATED = Op("allocated", Effect.READ, lambda: [(Scalar(INT), ())], lambda: np.int64(0))
"""The bytes that the call has in use. Only a back end that can run a call again sees it."""


def watch_memory(program: Program, loops: Collection[Statement], budget: int) -> Program:
    return _Watch(program, {loop.body for loop in loops}, budget).run()


def watch_calls(program: Program, budget: int) -> Program:
    """Checkpoints can't count what a function tapes. The version that follows a miss has its helpers inlined."""
    paired = (s for s in program.walk() if s.marks.pair is not None)
    inside = {s: {x.op for x in nested(s)} for s in paired}
    filling = (s for s, found in inside.items() if ops.PUSH in found)
    unseen = [s for s in filling if ops.CALL in inside[s] or s.body.outermost is not program.main.body]
    return watch_memory(program, unseen, budget) if unseen else program


class _Watch(Rewriter):
    def __init__(self, program: Program, bodies: Collection[Region], budget: int) -> None:
        super().__init__(program)
        self.bodies, self.budget = bodies, const(min(budget, 2**62))

    def block(self, region: Region) -> tuple[Value, ...]:
        if region in self.bodies:
            fits = self.b.emit(ew.LESS_EQUAL, self.b.emit(ALLOCATED), self.budget)
            self.b.perform(ops.CHECK, fits, fault=self.program.put_off[Rarity.CHECKPOINTS])
        return super().block(region)
