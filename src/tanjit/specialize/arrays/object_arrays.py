"""Small arrays of objects, as a list and an array of places in it that is known at compile time.

NumPy itself indexes and rearranges the places, which also tells a view from a copy. Arithmetic is done item by item.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tanjit.core.boundary.interface import Computed, Distinct, Equal, Lookup, Plan, Source, Typed
from tanjit.errors import CompileError
from tanjit.lib.conversions import constant
from tanjit.lib.values import Array, Throw, is_data, is_number
from tanjit.specialize.arrays.forms import LOADERS, Form, Keywords, built, dtype_among, items_of, makes
from tanjit.specialize.boundary.inputs import Inputs
from tanjit.specialize.boundary.outputs import Outputs
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.values.joins import Invariant
from tanjit.specialize.values.objects import DECLINED, Fields, Growing, Listed, Obj, Term, Union, is_constant, is_list

_LARGEST = 256
_OBJECT = np.dtype(object)
_METHODS = ("reshape", "ravel", "transpose", "squeeze", "swapaxes", "copy", "diagonal", "take", "repeat")
_REARRANGING = (
    operator.getitem, np.ndarray.flatten, np.atleast_1d, np.atleast_2d, np.flip, np.expand_dims, np.broadcast_to,
    np.tile, np.delete, *(getattr(owner, name) for name in _METHODS for owner in (np, np.ndarray)),
)  # fmt: skip
_ARITHMETIC = {
    **{getattr(operator, name): name for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "neg")},
    np.add: "add", np.subtract: "sub", np.multiply: "mul", np.divide: "truediv", np.negative: "neg", abs: "abs",
}  # fmt: skip
_IN_PLACE: dict[Any, Any] = {
    getattr(operator, f"i{name}"): getattr(operator, name) for name in ("add", "sub", "mul", "truediv")
}
_COMPARISONS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)


class Buffer:
    """The items of an array and of its views. In a result it makes one array for them all."""

    items: list[Any]

    @functools.cached_property
    def array(self) -> Any:
        return np.fromiter(self.items, _OBJECT, len(self.items))


@dataclass(frozen=True, eq=False)
class Objects(Form):
    start: int
    shape: tuple[int, ...]
    steps: tuple[int, ...]
    source: Source | None
    """For one from outside and its views."""
    buffer: Obj
    static = 5

    def places(self, among: Any = None) -> Any:
        among = np.arange(_LARGEST) if among is None else among
        return as_strided(among[self.start :], self.shape, [step * among.itemsize for step in self.steps])

    def _list(self, m: Machine) -> Obj:
        return cast(Obj, m.store[self.buffer].values[0])

    def held(self, m: Machine) -> Any:
        """An array of NumPy's with the specialiser's values in it."""
        return _boxed(m.store[self._list(m)].items)[self.places(), ...]

    def attribute(self, m: Machine, name: str) -> Term:
        if name in ("shape", "ndim", "size"):
            return cast(Term, getattr(self.places(), name))
        if name == "flat":
            return m.call(iter, m.call(np.ravel, self))
        return _OBJECT if name == "dtype" else m.call(np.transpose, self) if name == "T" else DECLINED

    def rows(self, m: Machine) -> Any:
        return [functools.partial(m.call, operator.getitem, self, k) for k in range(cast(int, m.call(len, self)))]

    def answer(self, m: Machine, fn: Term, args: tuple[Term, ...], keywords: Keywords) -> Term:
        if (fn in _ARITHMETIC or fn in _COMPARISONS) and not keywords and not any(map(is_list, args[:1])):
            return _elementwise(m, fn, args)
        if not args or args[0] is not self:
            return DECLINED
        if fn in _IN_PLACE:
            self._assign(m, ..., _elementwise(m, _IN_PLACE[fn], args))
            return self
        if fn in _REARRANGING:
            return self._rearranged(m, fn, _known(m, args[1:]), {name: _known(m, x) for name, x in keywords.items()})
        if fn is operator.setitem:
            return self._assign(m, _known(m, args[1]), args[2])
        if fn is np.ndarray.tolist:
            return _nested(m, self.held(m))
        if fn is np.ndarray.item and len(args) == 1:
            return cast(Term, _attempt(self.held(m).item))
        if fn in (np.sum, np.ndarray.sum) and len(args) == 1 and not keywords:
            items: list[Term] = self.held(m).ravel().tolist() or [0]
            return functools.reduce(functools.partial(m.call, operator.add), items)
        if fn in (np.asarray, np.asanyarray, np.array, np.ndarray.astype, np.astype) and set(keywords) <= {"dtype"}:
            dtype = dtype_among(args, keywords)
            if dtype is not None and not _is_object(dtype):
                return m.call(np.reshape, m.call(np.array, tuple(self.held(m).flat), dtype), self.shape)
            return self if fn in (np.asarray, np.asanyarray) else _new(m, self.held(m))
        return DECLINED

    def _rearranged(self, m: Machine, fn: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Term:
        among, items = np.arange(_LARGEST), m.store[self._list(m)].items
        places = _attempt(fn, self.places(among), *args, **keywords)
        if not isinstance(places, np.ndarray):
            return cast(Term, items[places])
        if not np.may_share_memory(places, among):
            return _new(m, _boxed(items)[places, ...])
        start, steps = (places.ctypes.data - among.ctypes.data) // 8, tuple(stride // 8 for stride in places.strides)
        return Objects(np.ndarray, start, places.shape, steps, self.source, self.buffer)

    def _assign(self, m: Machine, key: Any, value: Term) -> Term:
        places, items = _attempt(operator.getitem, self.places(), key), list(m.store[self._list(m)].items)
        given = _as_objects(m, value, places.ndim) if isinstance(places, np.ndarray) else _boxed([value]).reshape(())
        for place, x in zip(np.ravel(places), _attempt(np.broadcast_to, given, np.shape(places)).flat):
            items[place] = x
        m.mutate(self._list(m), Listed(tuple(items)))
        return None

    def plan(self, outputs: Outputs) -> Plan:
        whole = outputs.m.inputs.loaded.get(cast(Source, self.source))
        if isinstance(whole, Objects) and not outputs.by_value:
            if (whole.start, whole.shape, whole.steps) != (self.start, self.shape, self.steps):
                raise self.refusal("returning a view of an argument that is")
            return cast(Source, self.source)
        return built(outputs, object_view, self.buffer, self.start, self.shape, self.steps)

    @property
    def description(self) -> str:
        return "an array of objects"


def object_view(buffer: Buffer, start: int, shape: tuple[int, ...], steps: tuple[int, ...]) -> Any:
    return as_strided(buffer.array[start:], shape, [step * buffer.array.itemsize for step in steps])


def _attempt(fn: Any, /, *args: Any, **keywords: Any) -> Any:
    try:
        return fn(*args, **keywords)
    except (IndexError, TypeError, ValueError) as error:
        raise Throw(error) from None


def _known(m: Machine, x: Term) -> Any:
    if isinstance(x, slice):
        return slice(*(_known(m, bound) for bound in (x.start, x.stop, x.step)))
    items = items_of(m, x)
    if items is not None:
        return (list if is_list(x) else tuple)(_known(m, item) for item in items)
    if not is_data(x) and not is_constant(x):
        raise CompileError("this index of an array of objects can't be compiled", "Use ints and slices.")
    return constant(m.b, x, "an index of an array of objects")


def _boxed(items: Sequence[Term]) -> Any:
    return np.fromiter(items, _OBJECT, len(items))


def _new(m: Machine, held: Any) -> Objects:
    if held.size > _LARGEST:
        raise CompileError(f"an array of more than {_LARGEST} objects can't be compiled", "Use a list.")
    buffer = m.store.new(Buffer, Fields(("items",), (m.store.new(list, Listed(tuple(held.flat))),)))
    return Objects(np.ndarray, 0, held.shape, _steps(held.shape), None, buffer)


def _steps(shape: tuple[int, ...]) -> tuple[int, ...]:
    return np.empty(shape, np.int8).strides


def _nested(m: Machine, held: Any) -> Term:
    if not held.ndim:
        return cast(Term, held[()])
    return m.store.new(list, Listed(tuple(_nested(m, held[k, ...]) for k in range(len(held)))))


def _as_objects(m: Machine, x: Term, rank: int = 64) -> Any:
    """As NumPy does, it goes into sequences for as long as they have one length."""
    shape, items = list[int](), [x]
    while len(shape) < rank and items:
        if not all(is_list(y) or isinstance(y, tuple) or _has_axes(m, y) for y in items):
            break
        rows = [m.tuple_of(m.call(np.ndarray.tolist, y) if _is_vector(y) else y) for y in items]
        if len(set(map(len, rows))) > 1:
            break
        shape, items = [*shape, len(rows[0])], [y for row in rows for y in row]
    return _boxed([m.call(np.ndarray.item, y) if _is_zero_dimensional(y) else y for y in items]).reshape(shape)


def _has_axes(m: Machine, x: Term) -> bool:
    return isinstance(x, Array | Objects) and bool(m.call(np.ndim, x))


def _is_vector(x: Term) -> bool:
    return isinstance(x, Array) and x.ref.rank == 1


def _is_zero_dimensional(x: Term) -> bool:
    return (isinstance(x, Array) and not x.ref.rank) or (isinstance(x, Objects) and not x.shape)


def _elementwise(m: Machine, fn: Term, args: tuple[Term, ...]) -> Term:
    given = [m.call(np.ndarray.item, x) if is_number(x) else x for x in args]
    operands = _attempt(np.broadcast_arrays, *(_as_objects(m, x) for x in given))
    each = fn if fn in _COMPARISONS else getattr(operator, _ARITHMETIC[fn])
    results = [m.call(each, *row) for row in zip(*(x.flat for x in operands))]
    if fn in _COMPARISONS:
        truths = m.call(np.array, tuple(m.call(bool, x) for x in results), bool)
        return m.call(operator.getitem, m.call(np.reshape, truths, operands[0].shape), ())
    return _new(m, _boxed(results).reshape(operands[0].shape)) if operands[0].ndim else results[0]


def _is_object(dtype: Term) -> bool:
    return dtype is object or dtype is np.object_ or (isinstance(dtype, str | np.dtype) and dtype in ("O", "object"))


def _holds_none(m: Machine, x: Term) -> bool:
    if is_list(x) and isinstance(contents := m.store[x], Growing):
        return contents.element == Invariant(None)
    return x is None or isinstance(x, Objects) or any(_holds_none(m, item) for item in items_of(m, x) or ())


@makes(np.array, np.asarray, np.asanyarray, np.atleast_1d, np.atleast_2d, np.ndarray.astype)
def _converted(m: Machine, fn: Term, args: tuple[Term, ...], keywords: Keywords) -> Term:
    dtype = dtype_among(args, keywords)
    if not args or isinstance(args[0], Objects | Union) or set(keywords) - {"dtype", "ndmin"}:
        return DECLINED
    if not _is_object(dtype) and not (dtype is None and _holds_none(m, args[0])):
        return DECLINED
    held = _as_objects(m, args[0])
    if dtype is None and any(items_of(m, x) is not None or _has_axes(m, x) for x in held.flat):
        raise Throw(
            ValueError("setting an array element with a sequence. The requested array has an inhomogeneous shape")
        )
    rank = {np.atleast_1d: 1, np.atleast_2d: 2}.get(cast(Any, fn), _known(m, keywords.get("ndmin", 0)))
    return _new(m, held[(None,) * (rank - held.ndim) + (...,)])


@makes(np.empty, np.zeros, np.ones, np.full)
def _filled(m: Machine, fn: Term, args: tuple[Term, ...], keywords: Keywords) -> Term:
    dtype = dtype_among(args, keywords, 1 + (fn is np.full))
    fill = (
        keywords.get("fill_value", (*args, 0, 0)[1]) if fn is np.full else {np.zeros: 0, np.ones: 1}.get(cast(Any, fn))
    )
    if not _is_object(dtype) and not (fn is np.full and fill is None and dtype is None):
        return DECLINED
    shape = _known(m, keywords.get("shape", (*args, ())[0]))
    return _new(m, _attempt(np.broadcast_to, _as_objects(m, fill), shape))


def _items(x: Any) -> tuple[Any, ...]:
    return tuple(x.flat)


def _loaded(inputs: Inputs, source: Source, x: Any) -> Objects | None:
    if type(x) is not np.ndarray or x.dtype != _OBJECT or x.size > _LARGEST:
        return None
    inputs.assume(Typed(source, np.ndarray))
    for name in ("dtype", "shape"):
        inputs.assume(Equal(Computed(source, Lookup(getattr, name)), getattr(x, name)))
    buffer, items = Obj(Buffer, Computed(source, _buffer)), Obj(list, Computed(source, Lookup(getattr, "flat")))
    inputs.actual.update({buffer: _buffer(x), items: x})
    inputs.originals[buffer] = Fields(("items",), (items,))
    inputs.originals[items] = Listed(cast(tuple[Term, ...], inputs.load(Computed(source, _items), _items(x))))
    return Objects(np.ndarray, 0, x.shape, _steps(x.shape), source, buffer)


def _buffer(x: Any) -> Buffer:
    buffer = Buffer()
    buffer.items = list(x.flat)
    return buffer


LOADERS.append(_loaded)


def _owner(x: Any) -> Any:
    return x if getattr(x, "base", None) is None else _owner(x.base)


def keep_apart(m: Machine) -> None:
    """Each from outside has a list of its own, so once one is written to, no two may share memory."""
    given = {source: x._list(m) for source, x in m.inputs.loaded.items() if isinstance(x, Objects)}
    if len(given) > 1 and not m.mutated.isdisjoint(given.values()):
        if len({id(_owner(m.inputs.actual[items])) for items in given.values()}) < len(given):
            raise CompileError("writing to arrays of objects that share memory can't be compiled", "Pass a copy.")
        first, *others = (Computed(source, _owner) for source in given)
        m.inputs.assume(Distinct(first, tuple(others)))
