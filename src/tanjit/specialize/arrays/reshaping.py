"""`a.shape = ...` and `a.flags.writeable = ...`, which change the array object itself, and so every name for it.

That is compiled only where all those names are in sight: the array or its `view()` was made in this function, and no
branch, loop or list has passed it on since.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import cast

import numpy as np

from tanjit.analysis.alias import root_of
from tanjit.analysis.effects import is_fresh, nested
from tanjit.core import ops
from tanjit.core.nodes import Effect, Region, Statement, Value, next_id, uses
from tanjit.errors import CompileError
from tanjit.lib.conversions import flag
from tanjit.lib.layouts import broadcast_axes
from tanjit.lib.values import Array
from tanjit.specialize.arrays.flags import Flags
from tanjit.specialize.fallback.delegation import require_original
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.values.objects import Partial, Term, is_array_choice, leaves, map_leaves
from tanjit.specialize.values.store import Slots


@dataclass(frozen=True)
class _View(Array):
    """What `a.view()` gives: a new object, wherever its memory is from."""

    call: int = 0
    region: Region | None = None
    start: int = 0
    """How many statements the region had when it was made."""
    serial: int = field(default_factory=next_id)


_ON_A_COPY, _RESHAPE = "Set that of a new copy.", "Write `a = a.reshape(...)`."


def new_view(m: Machine, x: Array) -> Array:
    return _View(x.ref, x.writable, m.stack[-1].first_value, m.b.region, len(m.b.region.statements))


def _passed_on(statements: Sequence[Statement]) -> Iterator[Value]:
    every = (inner for s in statements for inner in nested(s))
    return (x for s in every if s.op.effect is Effect.CONTROL or s.op in (ops.PUSH, ops.SET) for x in uses(s))


def _is_own(m: Machine, x: Array) -> bool:
    call, region = m.stack[-1].first_value, m.b.region
    if isinstance(x, _View) and x.call == call and x.region is region:
        return x.ref not in _passed_on(region.statements[x.start :])
    return x.ref.id >= call and x.ref not in m.fallback.lenders and _is_unshared(x.ref, region)


def _is_unshared(ref: Value, region: Region) -> bool:
    """Whether it was made in `region`, or in each arm of a branch there, and no other statement has passed it on."""
    made = root_of(ref).statement
    if not made or root_of(ref).region is not region or ref in _passed_on(region.statements):
        return False
    if made.op is not ops.IF:
        return is_fresh(made) or made.op is ops.UNDEFINED
    sides = ((arm, arm.yields[made.results.index(root_of(ref))]) for arm in made.regions)
    return all(arm.yields.count(x) == 1 and _is_unshared(x, arm) for arm, x in sides)


def _arrays(x: Term) -> list[Array]:
    return [y for y in leaves(x) if isinstance(y, Array)]


def change_object(m: Machine, variables: Slots, fn: Term, args: Sequence[Term], keywords: dict[str, Term]) -> bool:
    """Make the call if it is one that changes an array object, and say whether it was."""
    if fn is setattr and len(args) == 3:
        if (isinstance(args[0], Array) or is_array_choice(args[0])) and args[1] == "shape":
            _set_shape(m, variables, args[0], args[2])
            return True
        if isinstance(args[0], Flags) and args[1] == "writeable":
            _set_writable(m, variables, args[0].array, args[2])
            return True
    elif fn is operator.setitem and isinstance(args[0], Flags) and args[1] in ("W", "WRITEABLE"):
        _set_writable(m, variables, args[0].array, args[2])
        return True
    elif isinstance(fn, Partial) and fn.function is np.ndarray.setflags and set(keywords) <= {"write"}:
        match (*fn.args, *args, *keywords.values()):
            case (Array() as array, value):
                _set_writable(m, variables, array, value)
                return True
    return False


def _has_no_other_name(m: Machine, variables: Slots, array: Term) -> bool:
    own = {id(x): x for x in _arrays(array)}
    held = [x for table in (variables, m.store.contents) for value in table.values() for x in _arrays(value)]
    twins = [x for x in held if id(x) not in own]
    return all(_is_own(m, x) and x not in twins for x in own.values())


def _rebind(m: Machine, variables: Slots, changed: dict[int, Array]) -> None:
    for table in (variables, m.store.contents):
        for key, value in table.items():
            if any(id(x) in changed for x in leaves(value)):
                table[key] = map_leaves(lambda x: changed.get(id(x), x), value)


def _set_writable(m: Machine, variables: Slots, array: Array, value: Term) -> None:
    writable = flag(m.b, value, "writeable")
    if writable == array.writable:
        return
    is_new = root_of(array.ref).made_by(ops.NEW, ops.ALLOC, ops.PACK)  # an argument may be read-only for good
    overlaps = writable and (array.writable is None or broadcast_axes(array.ref) or not is_new)
    if overlaps or not _has_no_other_name(m, variables, array):
        require_original(m, array, CompileError("whether this array is writable can't be set here", _ON_A_COPY))
    _rebind(m, variables, {id(array): Array(array.ref, writable)})


def _set_shape(m: Machine, variables: Slots, array: Term, shape: Term) -> None:
    """A union has one array for each dtype."""
    if not _has_no_other_name(m, variables, array):
        require_original(m, array, CompileError("this array's `shape` can't be set here", _RESHAPE))

    def view(x: Term) -> Array:
        y = cast(Array, m.call(np.reshape, x, shape))
        if root_of(y.ref) is not root_of(cast(Array, x).ref):
            raise CompileError("the `shape` of a non-contiguous array can't be set here", _RESHAPE)
        return y

    views = {y.ref.dtype: y for y in _arrays(m.split(array, view))}
    _rebind(m, variables, {id(x): views.get(x.ref.dtype, x) for x in _arrays(array)})
