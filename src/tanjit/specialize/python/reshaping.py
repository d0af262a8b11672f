"""`a.shape = ...`, which changes the array object itself, and so every name for it.

That is compiled only where all those names are in sight: the array was made in this function, and no branch, loop
or list has passed it on since.
"""

from __future__ import annotations

from typing import cast

import numpy as np

from tanjit.analysis.alias import root_of
from tanjit.core import ops
from tanjit.core.nodes import Effect, Region, Value, uses
from tanjit.errors import CompileError
from tanjit.lib.values import Array
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.values.objects import Term, Union, leaves, map_leaves
from tanjit.specialize.values.store import Slots


def _is_unshared(ref: Value, region: Region) -> bool:
    """Whether it was made in `region`, or in each arm of a branch there, and no other statement has passed it on."""
    made = root_of(ref).statement
    passed_on = (
        x for s in region.walk() if s.op.effect is Effect.CONTROL or s.op in (ops.PUSH, ops.SET) for x in uses(s)
    )
    if not made or root_of(ref).region is not region or ref in passed_on:
        return False
    if made.op is not ops.IF:
        return made.op.effect is Effect.FRESH or made.op is ops.UNDEFINED
    sides = ((arm, arm.yields[made.results.index(root_of(ref))]) for arm in made.regions)
    return all(arm.yields.count(x) == 1 and _is_unshared(x, arm) for arm, x in sides)


def _arrays(x: Term) -> list[Array]:
    return [y for y in leaves(x) if isinstance(y, Array)]


def set_shape(m: Machine, variables: Slots, array: Array | Union, shape: Term) -> None:
    """A union has one array for each dtype."""
    own = {id(x): x for x in _arrays(array)}
    held = [x for table in (variables, m.store.contents) for value in table.values() for x in _arrays(value)]
    twins = [x for x in held if id(x) not in own]
    for x in own.values():
        if x.ref.id < m.stack[-1].first_value or not _is_unshared(x.ref, m.b.region) or x in twins:
            raise CompileError("this array's `shape` can't be set here", "Write `a = a.reshape(...)`.")

    def view(x: Term) -> Array:
        y = cast(Array, m.call(np.reshape, x, shape))
        if root_of(y.ref) is not root_of(cast(Array, x).ref):
            raise CompileError("the `shape` of a non-contiguous array can't be set here", "Write `a = a.reshape(...)`.")
        return y

    views = {y.ref.dtype: y for y in _arrays(m.split(array, view))}
    reshaped = {key: views.get(x.ref.dtype, x) for key, x in own.items()}
    for table in (variables, m.store.contents):
        for key, value in table.items():
            if any(id(x) in own for x in leaves(value)):
                table[key] = map_leaves(lambda x: reshaped.get(id(x), x), value)
