"""Foresee how many operations a tree of inlined calls and unrolled loops will come to, long before it does.

    def a(x): b(x); b(x); b(x)          Inside the first `c` of the first `b`, with 5,000 operations walked in it,
    def b(x): c(x); c(x)                the forecast is 3 * 2 * 5,000.

It takes each later call of a function, and each later iteration, to be as large as the one in hand. They need not be,
and a helper may yet become a function. So only a tree of several levels counts, and only far past the limit.
"""

from __future__ import annotations

import itertools
import operator

from tanjit.ir.nodes import Global
from tanjit.specialize.interpreter.machine import Activation, Machine

_LEAST_LEVELS, _DOUBT = 3, 16


def forecast(m: Machine) -> int:
    calls = [(inner.operations, _calls_left(outer)) for outer, inner in itertools.pairwise(m.stack)]
    iterations = [(x.operations, x.total - x.number) for x in m.unrolled]
    levels = sorted((level for level in (*calls, *iterations) if level[1] > 1), key=operator.itemgetter(0))
    copies = itertools.accumulate((count for _, count in levels), operator.mul)
    totals = [(m.effort.operations - start) * count for (start, _), count in zip(levels, copies)]
    return max(totals[_LEAST_LEVELS - 1 :], default=0) // _DOUBT


def _calls_left(caller: Activation) -> int:
    """Of the global function that it is calling, in the block that it has reached, with this one."""
    block = next((block for block in caller.definition.ir.blocks if caller.site in block), None)
    rest = [s.expr.fn for _, s in itertools.dropwhile(lambda pair: pair[0] != caller.site, block or ())]
    return sum(isinstance(fn, Global) and fn == rest[0] for fn in rest) if rest and isinstance(rest[0], Global) else 1
