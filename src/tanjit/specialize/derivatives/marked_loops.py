"""Loops that carry a mark for a later pass: the members of `vmap` and of a Jacobian, and the one iteration of
`checkpoint` or of a held call."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import cast

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.faults import Fault
from tanjit.core.marks import Marks
from tanjit.core.nodes import ONE, ZERO, Region, Value
from tanjit.core.types import Layout, List, Ref, c_order
from tanjit.lib import arrays
from tanjit.lib.conversions import index, value_of
from tanjit.lib.values import Array, Data, dtype_of, number
from tanjit.specialize.derivatives.custom_rules import stop_gradient
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.values import pytrees
from tanjit.specialize.values.objects import Term

_NO_MEMBERS = "vmap needs a batch of at least one, to learn the shape of the result"


def checkpointed(m: Machine, f: Term, /, *args: Term, **keywords: Term) -> Term:
    if not m.derivatives:
        return m.call(f, *args, **keywords)
    return _loop(m, ONE, lambda _: m.call(f, *args, **keywords), Marks(checkpoint=True))


def held_call(m: Machine, f: Term, /, *args: Term) -> Term:
    return _held(m, Marks(held=True), f, *args) if m.derivatives else m.call(f, *args)


def remembered(m: Machine, f: Term, /, *args: Term) -> Term:
    """A held call, which is not made again while all that it reads stays the same."""
    return _held(m, Marks(held=True, remembered=True), f, *args)


def _held(m: Machine, marks: Marks, f: Term, /, *args: Term) -> Term:
    with m.outside_derivatives():
        result = _loop(m, ONE, lambda _: m.call(f, *args), marks)
    return stop_gradient(m, result)  # it may be what `f` was given, or have been moved out of the loop


def stacked(m: Machine, count: Term, f: Term, kind: str, members_last: bool = False) -> Term:
    """What `f(k)` gives for each k below `count`, with every leaf stacked along a new first axis.

    `kind` is the value of the mark. With `members_last`, that axis is the fastest in memory.
    """
    return stacked_by(m, count, functools.partial(m.call, f), kind, members_last)


def stacked_by(m: Machine, count: Term, f: Callable[[Term], Term], kind: str, members_last: bool) -> Term:
    b, home, members = m.b, m.b.region, index(m.b, count)

    def member(k: Value) -> Term:
        out = pytrees.unshared(m, f(number(k, weak=True)))
        leaves = [cast(Data, pytrees.settled(m, y)) for y in pytrees.selected(m, out, pytrees.is_leaf)]
        return pytrees.replaced(m, out, [_stack(b, home, members, k, y, members_last) for y in leaves], pytrees.is_leaf)

    return _loop(m, members, member, Marks(batch=kind))


def _loop(m: Machine, limit: Value, step: Callable[[Value], Term], marks: Marks) -> Term:
    end = m.loop(limit, {}, (), lambda k, _: {0: step(k)}, marks=marks)
    if 0 not in end:  # every iteration raises
        m.fail(Fault(ValueError, (_NO_MEMBERS,)))
    return cast(Term, end[0])


def is_shape_known(b: Builder, region: Region, y: Array) -> bool:
    """Whether its extents follow from values that the region can see."""
    return all(region.sees(b.source(atom)[0]) for n in y.ref.extents for atom in n.terms)


def _stack(b: Builder, home: Region, members: Value, k: Value, y: Data, members_last: bool) -> Array:
    """Write `y` as row `k` of an array that all members share."""
    forms = y.ref.extents if isinstance(y, Array) else ()
    order = (*range(1, len(forms) + 1), 0) if members_last else c_order(len(forms) + 1)
    if not isinstance(y, Array) or is_shape_known(b, home, y):
        with b.inside(home):
            out = b.alloc([members, *map(b.integer, forms)], dtype_of(y), order)
    else:
        out = _made_by_first_member(b, home, members, k, value_of(b, y), order)
    b.write(arrays.row_of(b, out, k), arrays.tensor(b, y, dtype_of(y)))
    return Array(out)


def _made_by_first_member(
    b: Builder, home: Region, members: Value, k: Value, y: Value, order: tuple[int, ...]
) -> Value:
    with b.inside(home):
        b.check(b.emit(ew.LESS, ZERO, members), ValueError, _NO_MEMBERS)
        type = Ref(y.dtype, (None,) * len(order), Layout.packed(order))
        holder = b.emit(ops.LIST, type=List((type,)))
    allocate = functools.partial(b.alloc, [members, *b.shape(y)], y.dtype, order)
    b.branch(b.emit(ew.EQUAL, k, ZERO), lambda: b.perform(ops.PUSH, holder, allocate()))
    out = b.emit(ops.GET, holder, ZERO)
    for first, own in zip(b.shape(out)[1:], b.shape(y)):
        message = "vmap needs results of one shape, and got extents of {} and {}"
        arrays.require_equal(b, first, own, message, first, own)
    return out
