"""Keep the last results of a remembered call, for as long as all that it reads stays the same.

    %r = loop.remembered:          %hit, %last = extern <recall> %n, %links
      ... %n ... %links     =>     %r = if %hit: %last  else: ...;  extern <keep> %n, %links, %r

This comes after the derivatives and the removal of dead code, so what it reads is only what its results depend on.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tanjit.analysis.alias import root_of
from tanjit.analysis.effects import is_fresh, nested, writes
from tanjit.core import ops
from tanjit.core.nodes import Statement, Value
from tanjit.core.operands import Loop
from tanjit.core.rewrite import Rewriter
from tanjit.core.routines import Gives, Python
from tanjit.core.types import BOOL, List


@dataclass(frozen=True)
class _Memory:
    blanks: tuple[Any, ...]
    last: list[tuple[Sequence[Any], Sequence[Any]]] = field(default_factory=list)
    """At most one pair of inputs and results. It is replaced whole, so threads may share it."""

    def recall(self, *inputs: Any) -> Sequence[Any]:
        for known, results in self.last[:]:
            if all(x.shape == y.shape and x.tobytes() == y.tobytes() for x, y in zip(known, inputs)):
                return np.True_, *results
        return np.False_, *self.blanks

    def keep(self, *values: Any) -> Sequence[Any]:
        count = len(values) - len(self.blanks)
        self.last[:] = [(values[:count], values[count:])]
        return ()


def with_memory(new: Rewriter, s: Statement, run: Callable[[], Sequence[Value]]) -> Sequence[Value]:
    b, loop, inputs = new.b, Loop.of(s), [x for x in s.body.free_values() if not x.made_by(ops.UNDEFINED)]
    if not _is_function(s, inputs):
        return run()
    gives = [Gives(x.dtype, (None,) * x.rank if x.is_memory else None) for x in loop.results]
    memory = _Memory(tuple(np.zeros((0,) * x.rank, x.dtype)[()] for x in loop.results))
    recall = Python(name="recall", gives=(Gives(BOOL), *gives), function=memory.recall, may_raise=False)
    is_known, *last = b.perform(ops.EXTERN, *new.all(inputs), routine=recall)

    def anew() -> Sequence[Value]:
        results = run()
        b.perform(ops.EXTERN, *new.all(inputs), *results, routine=Python(name="keep", gives=(), function=memory.keep))
        return results

    return b.branch(is_known, lambda: last, anew)


def _is_function(s: Statement, inputs: Sequence[Value]) -> bool:
    """Whether it only makes numbers and arrays out of others."""
    loop, made = Loop.of(s), s.body.encloses
    if any(isinstance(x.type, List) for x in (*inputs, *loop.results)) or any(x.op is ops.EFFECT for x in nested(s)):
        return False
    if any(x.region and not x.made_by(ops.UNDEFINED) for x in loop.first):
        return False
    outside = {root_of(x) for x in inputs if x.is_memory}
    written = [root_of(x) for x in writes(s)]
    is_own = all(made(x.region) and x.statement and is_fresh(x.statement) for x in written)
    return is_own or (not outside and all(made(x.region) for x in written))
