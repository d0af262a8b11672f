"""`sliding_window_view` and `as_strided`: views whose elements may overlap, as no ref of Core's may.

    w = sliding_window_view(x, 3)        w[i, j] is x[i + j]
    w[i], w[:, 0]                        plain views of x
    w.T, w[::2]                          other windows on x
    w.mean(1)                            a gather of what x holds now, which fuses with its use

`confirm` refuses the program if such a gather outlives its call and could be told from a view, as that of a `reshape`
might.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from tanjit.analysis.alias import Aliases, root_of
from tanjit.analysis.effects import nested, target_of
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.boundary.interface import Plan
from tanjit.core.builder import Builder
from tanjit.core.nodes import FALSE, ONE, ZERO, Program, Statement, Value, const, uses
from tanjit.core.ops import Window
from tanjit.core.types import FLOAT, DType
from tanjit.errors import CompileError
from tanjit.lib import arrays
from tanjit.lib.conversions import flag, index
from tanjit.lib.numpy import axis_slices
from tanjit.lib.numpy.manipulation import shaping
from tanjit.lib.values import Array, Num, Throw, dtype_of, is_number, number, rank_of
from tanjit.specialize.arrays.flags import strides_of
from tanjit.specialize.arrays.forms import Form, Keywords, built
from tanjit.specialize.boundary.outputs import Outputs
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.registry import handles
from tanjit.specialize.values.library_values import for_library
from tanjit.specialize.values.objects import DECLINED, Term

_REARRANGE = (
    np.transpose, np.ndarray.transpose, np.swapaxes, np.ndarray.swapaxes, np.moveaxis, np.rollaxis, np.flip,
    np.expand_dims, np.squeeze, np.ndarray.squeeze, np.atleast_1d, np.atleast_2d, np.atleast_3d, np.broadcast_to,
)  # fmt: skip
_OF_SHAPE = ("shape", "ndim", "size", "dtype", "itemsize", "nbytes", "T", "mT")
Move = tuple[int | None, Value]
"""The axis of the base that an axis of the view moves along, if any, and the step."""


@dataclass(frozen=True, eq=False)
class Windows(Form):
    axes: tuple[int | None, ...]
    writable: bool | None
    elements: tuple[DType, int]
    """The dtype and the rank of the base, which windows must have in common to be joined."""
    base: Array
    starts: tuple[Num, ...]
    steps: tuple[Num, ...]
    extents: tuple[Num, ...]
    static = 4

    def _outline(self, b: Builder) -> Array:
        """An array of its shape that is never read. What a call does to that says what it does to the windows."""
        return Array(b.alloc([index(b, n) for n in self.extents], self.base.ref.dtype), self.writable)

    def _like(self, m: Machine, outline: Array, x: Term) -> Term:
        """The windows for `x`, if that is a view of the outline."""
        if not isinstance(x, Array):
            return x
        if x.ref is outline.ref:
            return self
        b, window = m.b, Window.of(cast(Statement, x.ref.statement))
        starts, moves = [index(b, k) for k in self.starts], cast(list[Move], [(None, ZERO)] * x.ref.rank)
        for axis, step, target, start, stride in zip(self.axes, self.steps, window.axes, window.starts, window.steps):
            if axis is not None:
                starts[axis] = b.add(starts[axis], b.multiply(start, index(b, step)))
                if target is not None:
                    moves[target] = axis, b.multiply(stride, index(b, step))
        return _view(b, self.base, starts, moves, window.extents, x.writable)

    def attribute(self, m: Machine, name: str) -> Term:
        if name == "strides":
            strides = strides_of(m, self.base.ref)
            moves = zip(self.axes, self.steps)
            return tuple(0 if k is None else m.call(operator.mul, number(strides[k], True), n) for k, n in moves)
        if name not in _OF_SHAPE:
            return m.call(getattr, self.plain(m), name) if name in ("real", "imag", "flat") else DECLINED
        outline = self._outline(m.b)
        return self._like(m, outline, m.call(getattr, outline, name))

    def answer(self, m: Machine, fn: Term, args: tuple[Term, ...], keywords: Keywords) -> Term:
        if not args or args[0] is not self:
            return DECLINED
        if fn in (np.asarray, np.asanyarray) and len(args) == 1 and not keywords:
            return self
        if fn is np.ascontiguousarray or fn in (np.reshape, np.ndarray.reshape, np.ravel, np.ndarray.ravel):
            return self._regrouped(m, fn, args[1:], keywords)
        if fn in _REARRANGE and not any(isinstance(x, Form) for x in args[1:]):
            outline = self._outline(m.b)
            return self._like(m, outline, m.call(fn, outline, *args[1:], **keywords))
        if fn not in (operator.getitem, operator.setitem):
            return DECLINED
        parts = args[1] if isinstance(args[1], tuple) else (args[1],)
        if not all(x is None or x is ... or isinstance(x, slice) or _is_int(x) for x in parts):
            return DECLINED
        outline, dots = self._outline(m.b), any(x is ... for x in parts)
        view = self._like(m, outline, m.call(operator.getitem, outline, parts if dots else (*parts, ...)))
        if fn is operator.getitem:
            return m.call(fn, view, ()) if isinstance(view, Array) and not view.ref.rank and not dots else view
        if not isinstance(view, Windows):
            return m.call(fn, view, ..., args[2])
        if view.writable is False:
            raise Throw(ValueError("assignment destination is read-only"))
        if not view.writable or not is_number(args[2]):
            cause = "writing an array to windows can't be compiled, since they may overlap"
            raise CompileError(cause, "Write to one window at a time, or to slices of the array.")
        return m.call(fn, view.base, tuple(Array(m.b.new(x)) for x in view._places(m.b)), args[2])

    def _regrouped(self, m: Machine, fn: Term, args: tuple[Term, ...], keywords: Keywords) -> Term:
        """NumPy copies where it must merge two axes and no two are adjacent in memory. That copy is an ordinary one."""
        b, extents = m.b, [index(m.b, n) for n in self.extents]
        strides = [index(b, stride) for stride in m.tuple_of(self.attribute(m, "strides"))]
        gaps = [b.subtract(slow, b.multiply(fast, n)) for slow, fast, n in zip(strides, strides[1:], extents[1:])]
        is_apart = b.proves(*(n.form - 2 for n in extents), speculate=True) and all(_is_nonzero(b, x) for x in gaps)
        if not is_apart or not gaps or "order" in keywords or any(isinstance(x, str) for x in args):
            return DECLINED
        result = m.call(fn, Array(b.new(b.read(self.base.ref, *self._places(b)))), *args, **keywords)
        return result if fn is np.ascontiguousarray or rank_of(result) < len(extents) else DECLINED

    def _places(self, b: Builder) -> list[Value]:
        """For each axis of the base, a tensor of indices."""
        extents = [index(b, n) for n in self.extents]
        places = [b.emit(ops.EXPAND, index(b, start), *extents, axes=()) for start in self.starts]
        for k, (axis, step) in enumerate(zip(self.axes, self.steps)):
            if axis is not None:
                places[axis] = b.add(places[axis], b.multiply(axis_slices.coordinate(b, extents, k), index(b, step)))
        return places

    def plain(self, m: Machine) -> Array:
        copy = m.b.new(m.b.read(self.base.ref, *self._places(m.b)))
        m.windows.append((self.base.ref, copy))
        return Array(copy, writable=None)

    def as_tree(self, m: Machine) -> Term:
        return self.plain(m)

    def plan(self, outputs: Outputs) -> Plan:
        return built(outputs, strided, self.base, self.axes, self.starts, self.steps, self.extents, bool(self.writable))

    @property
    def description(self) -> str:
        return "a view whose elements may overlap"


def strided(base: Any, axes: Any, starts: Any, steps: Any, extents: Any, writable: bool) -> Any:
    if base is None:
        return None
    strides = [0 if axis is None else base.strides[axis] * step for axis, step in zip(axes, steps)]
    return as_strided(base[tuple(slice(start, None) for start in starts)], extents, strides, writeable=writable)


def _is_int(x: Term) -> bool:
    return is_number(x) and dtype_of(x).kind in "iu"


def _view(
    b: Builder, base: Array, starts: Sequence[Value], moves: Sequence[Move], extents: Sequence[Value], writable: Any
) -> Array | Windows:
    """A plain view if each axis of the base moves with at most one of the view's."""
    axes = tuple(None if n is ONE or step is ZERO else axis for (axis, step), n in zip(moves, extents))
    moving, steps = [axis for axis in axes if axis is not None], [step for _, step in moves]
    is_distinct = all(n is ONE or (k is not None and _is_nonzero(b, step)) for k, step, n in zip(axes, steps, extents))
    if len(set(moving)) < len(moving) or (writable and not is_distinct):
        numbers = (tuple(number(x, weak=True) for x in part) for part in (starts, steps, extents))
        return Windows(np.ndarray, axes, writable, (base.ref.dtype, base.ref.rank), base, *numbers)
    targets = tuple(axes.index(k) if k in axes else None for k in range(base.ref.rank))
    strides = tuple(ZERO if k is None else steps[k] for k in targets)
    return Array(b.view(Window(base.ref, targets, tuple(starts), strides, tuple(extents))), writable)


def _is_nonzero(b: Builder, x: Value) -> bool:
    return b.proves(x.form - 1, speculate=True) or b.proves(-x.form - 1, speculate=True)


def _parts(b: Builder, x: Term) -> tuple[Array, list[Value], list[Move], list[Value], bool | None]:
    """Of windows or a plain array: the base, the starts, the moves, the extents, and whether it is writable."""
    if isinstance(x, Windows):
        starts, steps, extents = ([index(b, k) for k in part] for part in (x.starts, x.steps, x.extents))
        return x.base, starts, list(zip(x.axes, steps)), extents, x.writable
    x = cast(Array, x)
    return x, [ZERO] * x.ref.rank, [(k, ONE) for k in range(x.ref.rank)], list(b.shape(x.ref)), x.writable


@handles(sliding_window_view)
def _sliding(
    m: Machine, x: Term, window_shape: Term, axis: Term = None, *, subok: Term = False, writeable: Term = False
) -> Term:
    def of(array: Term) -> Term:
        b, (base, starts, moves, extents, writable) = m.b, _parts(m.b, array)
        widths, rank = arrays.as_shape(b, for_library(m, window_shape)), len(extents)
        given = range(rank) if axis is None else arrays.one_or_several(b, for_library(m, axis), "`axis`")
        axes = [arrays.as_axis(b, k, rank) for k in given]
        if len(axes) != len(widths):
            raise Throw(ValueError(f"`window_shape` has {len(widths)} elements, for {len(axes)} axes"))
        for k, width in zip(axes, widths):
            axis_slices.require_natural(b, width, "a width in `window_shape` is negative")
            spare = b.subtract(extents[k], width)
            axis_slices.require_natural(b, spare, "a width in `window_shape` is larger than its axis")
            extents[k] = b.add(spare, ONE)
        moves += [moves[k] for k in axes]
        return _view(b, base, starts, moves, extents + widths, flag(b, writeable, "writeable") and writable)

    return m.split(m.call(np.asarray, x), of)


@handles(as_strided)
def _as_strided(
    m: Machine, x: Term, shape: Term = None, strides: Term = None, subok: Term = False, writeable: Term = True
) -> Term:
    def of(array: Term) -> Term:
        b, (base, starts, _, own, writable) = m.b, _parts(m.b, array)
        extents = own if shape is None else [axis_slices.extent(b, n) for n in _ints(m, shape)]
        given = _ints(m, m.call(getattr, array, "strides") if strides is None else strides)
        if len(given) != len(extents):
            raise Throw(ValueError("mismatch in length of strides and shape"))
        base, corner, moves = _in_memory(m, base.ref, starts, given)
        _require_inside(b, base.ref, corner, moves, extents)
        return _view(b, base, corner, moves, extents, flag(b, writeable, "writeable") and writable)

    return m.split(m.call(np.asarray, x), of)


def _ints(m: Machine, x: Term) -> list[Value]:
    return arrays.as_shape(m.b, for_library(m, x))


def _in_memory(
    m: Machine, ref: Value, starts: Sequence[Value], strides: Sequence[Value]
) -> tuple[Array, Sequence[Value], list[Move]]:
    """Strides may lead out of a view, so they are followed in all of the array that it is a view of."""
    b, size = m.b, const(ref.dtype.itemsize)
    if view := ref.made_by(ops.VIEW):  # whose base is no such view
        w = Window.of(view)
        at = zip(w.axes, w.starts, w.steps)
        whole, corner = w.base, [x if k is None else b.add(x, b.multiply(step, starts[k])) for k, x, step in at]
        if whole.ref.layout.dense:
            ref, starts = whole, corner
    own = strides_of(m, ref)
    if not ref.ref.layout.dense:
        if not all(stride is ZERO or stride in own for stride in strides):
            cause = "`as_strided` of a non-contiguous array compiles only with that array's own strides"
            raise CompileError(cause, "Pass it through `np.ascontiguousarray`, or use `sliding_window_view`.")
        return Array(ref), starts, [(None, ZERO) if x is ZERO else (own.index(x), ONE) for x in strides]
    for stride in strides:
        aligned = b.emit(ew.EQUAL, b.emit(ew.REMAINDER, stride, size), ZERO)
        b.check(aligned, CompileError, "a stride that is no multiple of the item size can't be compiled")
    offset = functools.reduce(b.add, map(b.multiply, starts, own), ZERO)
    flat = shaping.ravel(b, shaping.permuted(b, Array(ref), ref.ref.order))
    return flat, [b.emit(ew.FLOOR_DIVIDE, offset, size)], [(0, b.emit(ew.FLOOR_DIVIDE, x, size)) for x in strides]


def _require_inside(
    b: Builder, base: Value, starts: Sequence[Value], moves: Sequence[Move], extents: Sequence[Value]
) -> None:
    """In floats, which can't wrap around, and are exact for any array that fits in memory."""
    empty = functools.reduce(functools.partial(b.emit, ew.OR), (b.emit(ew.EQUAL, n, ZERO) for n in extents), FALSE)
    for k, (start, n) in enumerate(zip(starts, b.shape(base))):
        low = high = b.cast(start, FLOAT)
        for (axis, step), count in zip(moves, extents):
            if axis == k:
                reach = b.multiply(b.cast(step, FLOAT), b.cast(b.subtract(count, ONE), FLOAT))
                low = b.add(low, b.emit(ew.MINIMUM, reach, const(0, FLOAT)))
                high = b.add(high, b.emit(ew.MAXIMUM, reach, const(0, FLOAT)))
        inside = b.emit(ew.AND, b.emit(ew.LESS_EQUAL, const(0, FLOAT), low), b.emit(ew.LESS, high, b.cast(n, FLOAT)))
        b.check(b.emit(ew.OR, inside, empty), CompileError, "`as_strided` reaches outside the array that it is given")


def confirm(program: Program, windows: Sequence[tuple[Value, Value]]) -> None:
    """For the finished program. Windows that are not in it were made in a try that was given up."""
    if not windows:
        return
    aliases, statements = Aliases(program), set(program.walk())
    for base, copy in windows:
        if (made := copy.statement) is None or made not in statements:
            continue
        if aliases[copy].returned or aliases[copy].written:
            cause = "returning or changing this view of sliding windows, or in another dtype, can't be compiled"
            raise CompileError(cause, "Use a copy of it.", made.position)
        meanwhile = _while_in_use(copy) if aliases[copy].is_local else _from_then_on(program, copy)
        if any(x and aliases[x] is aliases[base] for x in map(target_of, meanwhile)):
            cause = (
                "writing to an array while this view of its windows, or in another dtype, is in use can't be compiled"
            )
            raise CompileError(cause, "Take the view again after the write, or take it of a copy.", made.position)


def _while_in_use(copy: Value) -> Iterable[Statement]:
    assert copy.region and copy.statement
    later = [nested(s) for s in copy.region.statements[copy.region.statements.index(copy.statement) :]]
    users = (k for k, part in enumerate(later) for s in part for x in uses(s) if x.is_memory and root_of(x) is copy)
    last = len(later) if any(x.is_memory and root_of(x) is copy for x in copy.region.yields) else max(users, default=0)
    return [s for part in later[: last + 1] for s in part]


def _from_then_on(program: Program, copy: Value) -> Iterable[Statement]:
    """All that may run after it is made."""
    statements = list(program.main.body.walk()) if len(program.functions()) == 1 else []
    for k, s in enumerate(statements):
        if s is copy.statement or any(region.repeats and region.encloses(copy.region) for region in s.regions):
            return statements[k:]
    return program.walk()
