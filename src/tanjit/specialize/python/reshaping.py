"""`a.shape = ...`, which changes the array object itself, and so every name for it.

That is compiled only where all those names are in sight: the array was made in this function, and no branch, loop
or list has had it since.
"""

from __future__ import annotations

from typing import cast

import numpy as np

from tanjit.analysis.alias import root_of
from tanjit.core import ops
from tanjit.core.nodes import Effect, uses
from tanjit.errors import CompileError
from tanjit.lib.values import Array
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.values.objects import Term, leaves, map_leaves
from tanjit.specialize.values.store import Slots


def set_shape(m: Machine, variables: Slots, array: Array, shape: Term) -> None:
    b, made, tables = m.b, root_of(array.ref).statement, (variables, m.store.contents)
    fresh = made and made.op.effect is Effect.FRESH and made.result.region is b.region
    passed_on = (
        x for s in b.region.walk() if s.op.effect is Effect.CONTROL or s.op in (ops.PUSH, ops.SET) for x in uses(s)
    )
    twins = (
        x
        for table in tables
        for value in table.values()
        for x in leaves(value)
        if x is not array and isinstance(x, Array)
    )
    if not fresh or array.ref.id < m.stack[-1].first_value or array.ref in passed_on or array in twins:
        raise CompileError("this array's `shape` can't be set here", "Write `a = a.reshape(...)`.")
    reshaped = cast(Array, m.call(np.reshape, array, shape))
    if root_of(reshaped.ref) is not root_of(array.ref):
        raise CompileError("the `shape` of a non-contiguous array can't be set here", "Write `a = a.reshape(...)`.")
    for table in tables:
        for key, value in table.items():
            if any(x is array for x in leaves(value)):
                table[key] = map_leaves(lambda x: reshaped if x is array else x, value)
