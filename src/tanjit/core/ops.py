"""The operations of Core that are not elementwise: each with its type rule, its effect and its meaning in NumPy.

Indices and extents are trusted here. The `check`s that make them safe are statements of their own,
so they can be proved away, and a derivative does not repeat them.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tanjit.core import elementwise as ew
from tanjit.core.elementwise import array_result, common_extents
from tanjit.core.faults import Fault
from tanjit.core.nodes import CoreError, Effect, Op, Result, Statement, Value, is_const, need
from tanjit.core.routines import Routine
from tanjit.core.symbolic.affine import Affine
from tanjit.core.types import BOOL, INT, DType, Layout, List, Ref, Scalar, Type, c_order, fits, real_dtype

TABLE: dict[str, Op] = {}
Axes = tuple[int | None, ...]
_is_index = operator.attrgetter("is_index")
OUTSIDE = "a view reaches outside its array"


def _op(name: str, effect: Effect, infer: Callable[..., Sequence[Result]], evaluate: Callable[..., Any]) -> Op:
    TABLE[name] = Op(name, effect, infer, evaluate)
    return TABLE[name]


def _forms(integers: Sequence[Value]) -> tuple[Affine, ...]:
    need(all(map(_is_index, integers)), "an extent or an offset must be an int")
    return tuple(x.form for x in integers)


def _ref(value: Value) -> Ref:
    need(isinstance(value.type, Ref), "a ref is expected")
    return value.ref


def _ref_result(dtype: DType, extents: Sequence[Affine], layout: Layout) -> list[Result]:
    return [(Ref(dtype, tuple(extent.static for extent in extents), layout), tuple(extents))]


def opaque(type: Type) -> Result:
    return type, () if isinstance(type, List) else tuple(None if n is None else Affine(n) for n in type.shape)


def _gives(dtype: DType) -> Callable[..., list[Result]]:
    return lambda *_, **__: [(Scalar(dtype), ())]


# Tensors


def _infer_expand(x: Value, *extents: Value, axes: Axes) -> list[Result]:
    need(not x.is_memory and len(axes) == x.rank, "expand needs a place for each axis")
    return array_result(x.dtype, _forms(extents))


def _expand(x: Any, *extents: int, axes: Axes) -> Any:
    kept = [axis for axis in axes if axis is not None]
    x = np.squeeze(x, tuple(k for k, axis in enumerate(axes) if axis is None)).transpose(np.argsort(kept))
    return np.broadcast_to(np.expand_dims(x, tuple(k for k in range(len(extents)) if k not in kept)), extents)[()]


def _infer_shift(x: Value, *offsets_and_extents: Value) -> list[Result]:
    need(x.is_tensor and len(offsets_and_extents) == 2 * x.rank, "shift needs an offset and an extent for each axis")
    return array_result(x.dtype, _forms(offsets_and_extents)[x.rank :])


def _shift(x: Any, *offsets_and_extents: int) -> Any:
    result = np.zeros(offsets_and_extents[x.ndim :], x.dtype)
    result[tuple(slice(offset, offset + n) for offset, n in zip(offsets_and_extents, x.shape))] = x
    return result


def _infer_rotate(x: Value, *, axis: int, places: int) -> list[Result]:
    need(x.is_tensor and axis < x.rank, "rotate takes a tensor, and one of its axes")
    return array_result(x.dtype, x.extents)


def _infer_reduce(x: Value, *, by: str, axes: tuple[int, ...]) -> list[Result]:
    need(x.is_tensor and by in ("add", "maximum", "minimum"), "reduce takes a tensor, by add, maximum or minimum")
    return array_result(x.dtype, [extent for axis, extent in enumerate(x.extents) if axis not in axes])


def _reduce(x: Any, *, by: str, axes: tuple[int, ...]) -> Any:
    return getattr(np, by).reduce(x, axes, x.dtype, initial=ew.identity_of(ew.TABLE[by], x.dtype))


def _infer_matmul(a: Value, b: Value, *, chained: bool) -> list[Result]:
    need(a.is_tensor and b.is_tensor and a.rank == b.rank == 2 and a.dtype == b.dtype, "matmul takes two matrices")
    return array_result(a.dtype, (a.extents[0], b.extents[1]))


def _matmul(a: Any, b: Any, *, chained: bool) -> Any:
    return ew.CHAIN.evaluate(a[:, :, None], b).sum(axis=1) if chained else a @ b


IOTA = _op("iota", Effect.PURE, lambda n: array_result(INT, _forms([n])), lambda n: np.arange(n, dtype=INT))
EXPAND = _op("expand", Effect.PURE, _infer_expand, _expand)
"""Permute and broadcast: axis k of the operand becomes `axes[k]`, or has extent 1 and is dropped."""
SHIFT = _op("shift", Effect.PURE, _infer_shift, _shift)
"""The operand, placed at an offset inside a larger tensor of zeros."""
ROTATE = _op("rotate", Effect.PURE, _infer_rotate, lambda x, axis, places: np.roll(x, places, axis))
"""As `np.roll`, by at most the axis's extent."""
REDUCE = _op("reduce", Effect.PURE, _infer_reduce, _reduce)
MATMUL = _op("matmul", Effect.PURE, _infer_matmul, _matmul)
"""With `chained`, its products are those of a derivative."""
DIM = _op("dim", Effect.PURE, _gives(INT), lambda x, axis: np.int64(x.shape[axis]))


# Views


@dataclass(slots=True)
class Window:
    """A view: index k of `base` is `starts[k] + steps[k] * i[axes[k]]`, or just `starts[k]` where that is None."""

    base: Value
    axes: Axes
    starts: tuple[Value, ...]
    steps: tuple[Value, ...]
    extents: tuple[Value, ...]

    @staticmethod
    def decode(base: Value, *rest: Value, axes: Axes) -> Window:
        rank = len(axes)
        return Window(base, axes, rest[:rank], rest[rank : 2 * rank], rest[2 * rank :])

    @staticmethod
    def of(view: Statement) -> Window:
        given, axes = view.operands, view.attributes["axes"]
        rank = len(axes)
        return Window(given[0], axes, given[1 : rank + 1], given[rank + 1 : 2 * rank + 1], given[2 * rank + 1 :])

    @property
    def operands(self) -> tuple[Value, ...]:
        return (self.base, *self.starts, *self.steps, *self.extents)

    def is_whole(self, axis: int) -> bool:
        target = self.axes[axis]
        plain = is_const(self.starts[axis], 0) and is_const(self.steps[axis], 1)
        return target is not None and plain and self.extents[target].form == self.base.extents[axis]

    def layout(self) -> Layout:
        base, rank = self.base.ref.layout, len(self.extents)
        if base.order is None:
            return Layout(c_order(rank) if rank < 2 else None, unit=rank == 0, dense=rank == 0)
        moving = [axis for axis in base.order if self.axes[axis] is not None]
        targets = list(dict.fromkeys(target for axis in moving if (target := self.axes[axis]) is not None))
        added = [axis for axis in range(rank) if axis not in targets]
        order = c_order(rank) if targets == sorted(targets) else (*added, *targets)
        simple = len(moving) == len(targets) and all(is_const(self.extents[axis], 1) for axis in added)
        if not moving:
            return Layout(order, simple, simple)
        dense = simple and base.dense and is_const(self.steps[moving[0]], 1)
        dense = dense and all(map(self.is_whole, base.order[base.order.index(moving[0]) + 1 :]))
        last = base.order[-1]
        unit = base.unit and self.axes[last] == order[-1] and self.axes.count(order[-1]) == 1
        return Layout(order, dense or (unit and is_const(self.steps[last], 1)), dense)


def _infer_view(*operands: Value, axes: Axes) -> list[Result]:
    window = Window.decode(*operands, axes=axes)
    need(len(_ref(window.base).shape) == len(axes) == len(window.steps), "view needs a start and a step for each axis")
    _forms(operands[1:])
    return _ref_result(window.base.dtype, _forms(window.extents), window.layout())


def _view(base: Any, *rest: int, axes: Axes) -> Any:
    rank = len(axes)
    starts, steps, extents = rest[:rank], rest[rank : 2 * rank], rest[2 * rank :]
    if min(extents, default=1) <= 0:
        return np.empty(np.maximum(extents, 0), base.dtype)
    strides = [0] * len(extents)
    for n, stride, start, step, axis in zip(base.shape, base.strides, starts, steps, axes, strict=True):
        end = start if axis is None else int(start) + int(step) * (int(extents[axis]) - 1)
        if not (0 <= start < n and 0 <= end < n):
            return Outside(base.dtype)
        if axis is not None:
            strides[axis] += stride * int(step)
    corner = base[(*(slice(start, None) for start in starts), ...)]
    return as_strided(corner, extents, strides, writeable=base.flags.writeable)


class Outside:
    """A view past the end of its base. Making one is harmless, as when it is hoisted above its check."""

    def __init__(self, dtype: DType) -> None:
        self.dtype = dtype

    def __getattr__(self, name: str) -> NoReturn:
        raise IndexError(OUTSIDE)


def _reshape(x: Any, *extents: int) -> Any:
    try:
        view = x.reshape(extents)
    except ValueError:
        return Outside(x.dtype)
    return view if view.size == 0 or np.may_share_memory(view, x) else Outside(x.dtype)


def _infer_reshape(x: Value, *extents: Value) -> list[Result]:
    order, packed = c_order(len(extents)), _ref(x).layout == Layout.packed(c_order(x.rank))
    return _ref_result(x.dtype, _forms(extents), Layout(order, packed, packed))


def _infer_part(z: Value, *, imaginary: bool) -> list[Result]:
    need(_ref(z).dtype.kind == "c", "only a complex ref has parts")
    return _ref_result(real_dtype(z.dtype), z.extents, Layout(z.ref.layout.order, unit=False, dense=False))


def _blas_ready(x: Any) -> Any:
    (m, n), (s, t), size = x.shape, x.strides, x.itemsize
    return np.bool_(s % size == t % size == 0 and ((t == size and s >= n * size) or (s == size and t >= m * size)))


VIEW = _op("view", Effect.PURE, _infer_view, _view)
RESHAPE = _op("reshape", Effect.PURE, _infer_reshape, _reshape)
"""A view in C order, where `reshapable` says that there is one."""
PART = _op("part", Effect.PURE, _infer_part, lambda z, imaginary: z.imag if imaginary else z.real)
VIEWS = (VIEW, RESHAPE, PART)

RESHAPABLE = _op("reshapable", Effect.PURE, _gives(BOOL), lambda *xs: np.bool_(type(_reshape(*xs)) is not Outside))
CONTIGUOUS = _op("contiguous", Effect.PURE, _gives(BOOL), lambda x: np.bool_(x.flags.c_contiguous))
OVERLAPS = _op("overlaps", Effect.PURE, _gives(BOOL), lambda a, b: np.bool_(np.may_share_memory(a, b)))
BLAS_READY = _op("blas_ready", Effect.PURE, _gives(BOOL), _blas_ready)


# Memory


def _infer_alloc(*extents: Value, dtype: DType, order: tuple[int, ...], zeroed: bool = False) -> list[Result]:
    need(sorted(order) == list(range(len(extents))), "an order names each axis once")
    return _ref_result(dtype, _forms(extents), Layout.packed(order))


def _alloc(*extents: int, dtype: DType, order: tuple[int, ...], zeroed: bool = False) -> Any:
    return np.zeros([extents[axis] for axis in order], dtype).transpose(np.argsort(order))


def _infer_new(x: Value, *, order: tuple[int, ...]) -> list[Result]:
    need(not x.is_memory and sorted(order) == list(range(x.rank)), "new takes a scalar or a tensor, and its order")
    return _ref_result(x.dtype, x.extents, Layout.packed(order))


def _new(x: Any, *, order: tuple[int, ...]) -> Any:
    result = _alloc(*x.shape, dtype=x.dtype, order=order)
    result[...] = x
    return result


def _infer_pack(*items: Value, shape: tuple[int, ...], order: tuple[int, ...]) -> list[Result]:
    need(items and len(items) == np.prod(shape), "pack needs one item for each element")
    need(all(x.type == Scalar(items[0].dtype) for x in items), "pack takes scalars of one dtype")
    return _ref_result(items[0].dtype, [Affine(n) for n in shape], Layout.packed(order))


def _undefined(*, type: Type) -> Any:
    return [] if isinstance(type, List) else np.zeros([n or 0 for n in type.shape], type.dtype)


def _accessed(ref: Value, indices: Sequence[Value]) -> tuple[Affine, ...]:
    need(len(indices) in (0, len(_ref(ref).shape)), "an access takes no index, or one for each axis")
    if indices and all(map(_is_index, indices)):
        return ()
    need(all(not x.is_memory and x.dtype == INT for x in indices), "an index must be an int")
    return common_extents(indices) if indices else ref.extents


def _infer_write(ref: Value, x: Value, *indices: Value, by: str = "", adjoint: bool = False) -> list[Result]:
    rank = len(_accessed(ref, indices))
    need(not x.is_memory and x.dtype == ref.dtype and x.rank in (0, rank), "what is stored must fit the ref")
    need(by or not indices or not rank, "only accumulate takes tensors as indices")
    return []


def _index(ref: Any, indices: Sequence[Any]) -> Any:
    if any(np.any((index < 0) | (index >= n)) for index, n in zip(indices, ref.shape)):
        raise IndexError("an index is outside its array")
    return tuple(indices)


def _write(ref: Any, x: Any, *indices: Any) -> None:
    ref[_index(ref, indices)] = x


def _accumulate(ref: Any, x: Any, *indices: Any, by: str, adjoint: bool = False) -> None:
    # `at` is unbuffered, so an element that the view or the indices repeat gets every contribution.
    getattr(np, by).at(ref, _index(ref, indices) if indices else tuple(np.indices(ref.shape)), x)


def _read_if(ref: Any, condition: Any, *indices: Any) -> Any:
    return ref[_index(ref, indices)] if condition else ref.dtype.type(0)


def _gemm(out: Any, a: Any, b: Any) -> None:
    out[...] = a @ b


ALLOC = _op("alloc", Effect.FRESH, _infer_alloc, _alloc)
"""Its elements are undefined unless it is marked `zeroed`, as only `opt/arrays/zeros.py` does."""
NEW = _op("new", Effect.FRESH, _infer_new, _new)
PACK = _op("pack", Effect.FRESH, _infer_pack, lambda *xs, shape, order: _new(np.reshape(xs, shape), order=order))
UNDEFINED = _op("undefined", Effect.PURE, lambda type: [opaque(type)], _undefined)
"""A ref or a list that stands in on a path where it is never used."""
READ = _op(
    "read",
    Effect.READ,
    lambda ref, *indices: array_result(ref.dtype, _accessed(ref, indices)),
    lambda ref, *indices: ref[_index(ref, indices)].copy(),
)
"""A snapshot: of the whole ref, of one element, or, with tensors as indices, a gather."""
READ_IF = _op("read_if", Effect.READ, lambda ref, *_: array_result(ref.dtype, ()), _read_if)
WRITE = _op("write", Effect.WRITE, _infer_write, _write)
ACCUMULATE = _op("accumulate", Effect.WRITE, _infer_write, _accumulate)
"""Combine by add, maximum or minimum. Those marked `adjoint` may be added up in any order."""
GEMM = _op("gemm", Effect.WRITE, lambda out, a, b: [], _gemm)


# Lists


def _record(items: Value) -> list[Result]:
    need(isinstance(items.type, List), "a list is expected")
    return [opaque(field) for field in items.fields]


def _infer_store(items: Value, *record: Value) -> list[Result]:
    fields = [field for field, _ in _record(items)]
    need(len(record) == len(fields) and all(fits(x.type, t) for x, t in zip(record, fields)), "the record must fit")
    return []


def _unpacked(record: tuple[Any, ...]) -> Any:
    return record[0] if len(record) == 1 else record


def _set(items: list[Any], index: int, *record: Any) -> None:
    items[index] = record


LIST = _op("list", Effect.FRESH, lambda type: [opaque(type)], lambda type: [])
LENGTH = _op("length", Effect.READ, _gives(INT), lambda items: np.int64(len(items)))
PUSH = _op("push", Effect.WRITE, _infer_store, lambda items, *record: items.append(record))
POP = _op("pop", Effect.WRITE, _record, lambda items: _unpacked(items.pop()))
GET = _op("get", Effect.READ, lambda items, index: _record(items), lambda items, index: _unpacked(items[index]))
SET = _op("set", Effect.WRITE, lambda items, index, *record: _infer_store(items, *record), _set)


# Code that Core can't see into


def _infer_extern(*operands: Value, routine: Routine) -> list[Result]:
    need(isinstance(routine, Routine), "an extern needs a routine")
    return routine.infer(operands)


def _extern(*operands: Any, routine: Routine) -> Any:
    return _unpacked(tuple(routine.run(*operands)))


EXTERN = _op("extern", Effect.READ, _infer_extern, _extern)
"""Runs a routine that reads its operands and gives new values. It is dropped if it has no use and can't raise."""
EFFECT = _op("effect", Effect.RAISE, _infer_extern, _extern)
"""An `extern` that the world can notice. Like a check, it runs exactly once, in its place."""
ACCESSES = (READ, READ_IF, WRITE, ACCUMULATE)
"""After fusion, each of these takes one element."""
STORES = (WRITE, ACCUMULATE)
LIST_ACCESSES = (PUSH, POP, GET, SET)
EXTERNS = (EXTERN, EFFECT)


# Control. The builder and the interpreter handle regions themselves.


def _check(condition: Any, *details: Any, fault: Fault) -> None:
    if not condition:
        raise fault.exception(details)


def _structured(*_: Any, **__: Any) -> NoReturn:
    raise CoreError("a statement with regions has no rule of its own")


CHECK = _op("check", Effect.RAISE, lambda *_, fault: [], _check)
IF = _op("if", Effect.CONTROL, _structured, _structured)
LOOP = _op("loop", Effect.CONTROL, _structured, _structured)
"""`iterations, *last = loop(limit, *first)`, whose body takes `(i, *carried)` and yields `(again, *next)`."""
CALL = _op("call", Effect.CONTROL, lambda *_, callee: [opaque(type) for type in callee.result_types], _structured)
GRAD = _op("grad", Effect.CONTROL, _structured, _structured)
"""Runs its region on private copies of the operands. It gives what the region yields, and then
the gradient of the first of those with respect to each of the first `count` operands.
With `pushed`, the last `count` operands are tangents of those, and it gives the tangents of that many first yields."""
