"""For `debug_nans`: test what each operator and each library function computes, but not what is only moved about.

So NaN as a marker of missing data may be stored, indexed and given to `np.nanmean`.
"""

from __future__ import annotations

from collections.abc import Callable

from tanjit.analysis.effects import nested
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nans import forbid_nan
from tanjit.core.nodes import Statement, next_id
from tanjit.lib.values import Array, Number
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.values.objects import Term

_MOVES = (ew.WHERE, ew.CAST, ew.DETACH)


def watched(m: Machine, call: Callable[..., Term], /, *args: Term, **keywords: Term) -> Term:
    b, position, start, first = m.b, m.b.position, len(m.b.region.statements), next_id()
    result = call(*args, **keywords)
    parts = [x for x in (result if isinstance(result, tuple) else [result]) if isinstance(x, Array | Number)]
    values = [x.ref if isinstance(x, Array) else x.value for x in parts]
    hoisted = [x.statement for x in values if x.statement and x.id > first]
    emitted = (inner for s in (*hoisted, *b.region.statements[start:]) for inner in nested(s))
    if values and any(s.position == position and _computes(s) for s in emitted):
        b.position = position
        for x in values:
            forbid_nan(b, x, "value")
    return result


def _computes(s: Statement) -> bool:
    arithmetic = isinstance(s.op, ew.Elementwise) or s.op in (ops.REDUCE, ops.MATMUL, *ops.EXTERNS)
    return arithmetic and s.op not in _MOVES and any(x.dtype.kind in "fc" for x in s.results)
