"""Structured arrays, as a view for each field.

The fields of one from outside are parameters of their own. One that is made here has a buffer for each dtype, which
is laid out as the records would be. So the views have NumPy's strides, and a single one is returned with no copy.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, cast

import numpy as np

from tanjit.analysis.alias import Aliases, root_of
from tanjit.core.boundary.interface import Built, Computed, Equal, Lookup, Output, Plan, Source, Typed
from tanjit.core.nodes import Program, Value
from tanjit.core.types import DTYPES, DType
from tanjit.errors import CompileError
from tanjit.lib.conversions import constant
from tanjit.lib.values import Array, Throw, is_number
from tanjit.specialize.arrays.forms import LOADERS, Form, Keywords, built, dtype_among, items_of, makes
from tanjit.specialize.boundary.inputs import Inputs
from tanjit.specialize.boundary.outputs import Outputs
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.values.objects import DECLINED, Listed, Term, is_list, leaves

COMPILED = True
_RECORD_OF: dict[type, type] = {np.ndarray: np.void, np.recarray: np.record}
_ARRAY_OF: dict[type, type] = {np.void: np.ndarray, np.record: np.recarray}
_SELECTING = (
    np.copy, np.ndarray.copy, np.ndarray.flatten, np.take, np.ndarray.take, np.repeat, np.ndarray.repeat, np.delete,
    np.roll, np.tile,
)  # fmt: skip
"""Each gives a new array of some of the elements of its first argument."""
_REARRANGING = (np.reshape, np.ndarray.reshape, np.transpose, np.ndarray.transpose, np.flip, np.atleast_1d)


@dataclass(frozen=True, eq=False)
class Records(Form):
    """An array of them, or one, which is a view too."""

    dtype: DType
    fields: tuple[Term, ...]
    static = 2

    @property
    def names(self) -> tuple[str, ...]:
        return self.dtype.names or ()

    @property
    def is_one(self) -> bool:
        return self.stands_for in _ARRAY_OF

    @property
    def _array_class(self) -> type:
        return _ARRAY_OF.get(self.stands_for, self.stands_for)

    def shape(self, m: Machine) -> tuple[Term, ...]:
        shape = m.tuple_of(m.call(np.shape, self.fields[0]))
        return shape[: len(shape) - self.dtype[0].ndim]

    def _field(self, name: str) -> Term:
        if name not in self.names:
            raise Throw(ValueError(f"no field of name {name}"))
        return self.fields[self.names.index(name)]

    def _name_at(self, m: Machine, position: Term) -> str:
        k = cast(int, constant(m.b, position, "the number of a field"))
        if not -len(self.names) <= k < len(self.names):
            raise Throw(IndexError(f"invalid index ({k})"))
        return self.names[k]

    def _each(self, change: Callable[[Term, DType], Term]) -> Records:
        return replace(self, fields=tuple(change(x, self.dtype[k]) for k, x in enumerate(self.fields)))

    def attribute(self, m: Machine, name: str) -> Term:
        shape = self.shape(m)
        known: Keywords = {"shape": shape, "ndim": len(shape), "dtype": self.dtype, "itemsize": self.dtype.itemsize}
        if name in known:
            return known[name]
        if name == "size":
            return m.call(math.prod, shape)
        if name in self.names and self.stands_for in (np.recarray, np.record) and not hasattr(self.stands_for, name):
            return m.call(operator.getitem, self, name)
        return m.call(np.transpose, self) if name == "T" else DECLINED

    def rows(self, m: Machine) -> Any:
        if self.is_one:
            return [functools.partial(m.call, operator.getitem, self, name) for name in self.names]
        return super().rows(m)

    def answer(self, m: Machine, fn: Term, args: tuple[Term, ...], keywords: Keywords) -> Term:
        if fn is np.concatenate and len(args) == 1 and not keywords:
            return _joined(m, m.tuple_of(args[0]))
        if not args or args[0] is not self:
            return DECLINED
        rest = args[1:]
        if fn is setattr and rest[0] in self.names and self.stands_for in (np.recarray, np.record):
            return m.call(operator.setitem, *args)
        if fn is operator.getitem:
            return self._item(m, rest[0])
        if fn is operator.setitem:
            return _assign(m, self, *rest)
        if fn is len and self.is_one:
            return len(self.names)
        if fn in (np.asarray, np.asanyarray, np.array) and not rest and not keywords:
            kind = self._array_class if fn is np.asanyarray else np.ndarray
            return m.call(np.copy, replace(self, stands_for=kind)) if fn is np.array else replace(self, stands_for=kind)
        if fn is np.ndarray.view and rest in ((np.recarray,), (np.ndarray,)) and not keywords:
            kind = cast(type, rest[0])
            return Records(kind, np.dtype((np.record, self.dtype)) if kind is np.recarray else self.dtype, self.fields)
        if fn in (np.zeros_like, np.empty_like, np.ones_like) and not rest and not keywords:
            return replace(_new(m, fn is np.ones_like, self.shape(m), self.dtype), stands_for=self.stands_for)
        if fn in (np.ndarray.item, np.ndarray.tolist) and self.is_one and not rest:
            values = (m.call(operator.getitem, self, name) for name in self.names)
            return tuple(m.call(np.ndarray.item, x) if is_number(x) else m.call(np.copy, x) for x in values)
        if fn in _SELECTING:
            kind = np.ndarray if fn is np.copy else self.stands_for
            return replace(self._taken(m, m.call(fn, self._places(m), *rest, **keywords)), stands_for=kind)
        if fn in _REARRANGING and all(
            self.dtype[name].names is None and not self.dtype[name].ndim for name in self.names
        ):
            return self._each(lambda x, _: m.call(fn, x, *rest, **keywords))
        if fn in (np.sort, np.ndarray.sort, np.argsort, np.ndarray.argsort) and not rest and len(self.shape(m)) == 1:
            return self._sorted(m, fn, **keywords)
        return DECLINED

    def _item(self, m: Machine, key: Term) -> Term:
        if self.is_one and is_number(key):
            key = self._name_at(m, key)
        if isinstance(key, str):
            x = self._field(key)
            if isinstance(x, Records):
                is_one = self.is_one and not self.dtype[key].ndim
                return replace(x, stands_for=self.stands_for if is_one else self._array_class)
            return m.call(operator.getitem, x, ()) if self.is_one and isinstance(x, Array) else x
        if names := _names_in(m, key):
            fields = tuple(map(self._field, names))
            return Records(self.stands_for, self.dtype[names], fields)
        parts = key if isinstance(key, tuple) else (key,)
        if not all(x is None or x is ... or isinstance(x, slice) or is_number(x) for x in parts):
            return self._taken(m, m.call(operator.getitem, self._places(m), key))
        dots = any(x is ... for x in parts)
        whole = parts if dots else (*parts, ...)
        view = self._each(lambda x, dtype: m.call(operator.getitem, x, (*whole, *[slice(None)] * dtype.ndim)))
        return view if dots or view.shape(m) else replace(view, stands_for=_RECORD_OF.get(self.stands_for, np.void))

    def _places(self, m: Machine) -> Term:
        """An array of its shape that counts its elements."""
        return m.call(np.reshape, m.call(np.arange, self.attribute(m, "size")), self.shape(m))

    def _taken(self, m: Machine, places: Term) -> Records:
        def gathered(x: Term, dtype: DType) -> Term:
            rows = m.call(np.reshape, x, (self.attribute(m, "size"), *dtype.shape))
            return m.call(operator.getitem, rows, places)

        made = _new(m, None, m.call(np.shape, places), self.dtype)
        _assign(m, made, ..., self._each(gathered))
        kind = self._array_class
        return replace(made, stands_for=_RECORD_OF[kind] if is_number(places) else kind)

    def _sorted(self, m: Machine, fn: Term, order: Term = None, kind: Term = None, stable: Term = None) -> Term:
        first = (order,) if isinstance(order, str) else () if order is None else m.tuple_of(order)
        names = dict.fromkeys((*cast(tuple[str, ...], first), *self.names))
        if any(self.dtype[name].ndim or self.dtype[name].names for name in self.names):
            raise self.refusal("sorting by nested fields of")
        places = m.call(np.lexsort, tuple(map(self._field, reversed(names))))
        if fn in (np.argsort, np.ndarray.argsort):
            return places
        return self._taken(m, places) if fn is np.sort else _assign(m, self, ..., self._taken(m, places))

    def plan(self, outputs: Outputs) -> Plan:
        for source, x in outputs.m.inputs.loaded.items():
            if isinstance(x, Records) and (x.stands_for, x.dtype) == (self.stands_for, self.dtype) and _same(x, self):
                return source
        return built(outputs, structured, self.stands_for, self.dtype, *self.fields)

    @property
    def description(self) -> str:
        return "a whole record" if self.is_one else "a whole structured array"

    def refusal(self, use: str) -> CompileError:
        return CompileError(super().refusal(use).cause, "Use its fields one by one.")


def _names_in(m: Machine, key: Term) -> list[str]:
    """The fields that an index selects, if it is a list of their names."""
    items = list(items_of(m, key) or ()) if is_list(key) else []
    return cast(list[str], items) if all(isinstance(item, str) for item in items) else []


def _same(x: Records, y: Records) -> bool:
    return all(isinstance(p, Array) and p == q for p, q in zip(leaves(x), leaves(y)))


def _is_numeric(dtype: DType) -> bool:
    if dtype.names is None:
        return dtype in DTYPES
    return 0 < len(dtype.names) == len(dtype.fields or ()) and all(
        _is_numeric(dtype[name].base) for name in dtype.names
    )


def _loaded(inputs: Inputs, source: Source, x: Any) -> Records | None:
    if type(x) not in (*_RECORD_OF, *_ARRAY_OF) or not x.dtype.names or not _is_numeric(x.dtype):
        return None
    inputs.assume(Typed(source, type(x)))
    inputs.assume(Equal(Computed(source, Lookup(getattr, "dtype")), x.dtype))
    fields = (inputs.load(Computed(source, Lookup(_field_of, name)), _field_of(x, name)) for name in x.dtype.names)
    return Records(type(x), x.dtype, tuple(fields))


def _field_of(x: Any, name: str) -> Any:
    return np.asarray(x)[name]


def are_other_fields(m: Machine, x: Value, y: Value) -> bool:
    """Whether they are of two fields of one array from outside. Those interleave, but share no bytes."""
    sources = dict(zip(m.b.root.parameters, m.inputs.sources))
    match sources.get(root_of(x)), sources.get(root_of(y)):
        case Computed(ours, Lookup(_, first)), Computed(theirs, Lookup(_, second)) if ours == theirs:
            if isinstance(records := m.inputs.loaded.get(ours), Records) and {first, second} <= {*records.names}:
                blank = np.empty((), records.dtype)  # its fields may be laid over each other
                return not np.may_share_memory(blank[first], blank[second])
    return False


LOADERS.append(_loaded)


def _new(m: Machine, fill: int | None, shape: Term, dtype: DType) -> Records:
    """With `fill` in each field, if it is given."""
    shape, buffers = (shape,) if is_number(shape) else m.tuple_of(shape), dict[DType, Term]()

    def field(part: DType, offset: int) -> Term:
        base = part.base
        if base.names:
            if part.ndim:
                raise CompileError("a field that is an array of records can't be made", "Make it before the call.")
            places = cast(Any, base.fields).values()
            return Records(np.ndarray, base, tuple(field(inner, offset + at) for inner, at in places))
        if base not in buffers:
            make = np.empty if fill is None else np.ones if fill else np.zeros
            buffers[base] = m.call(make, (*shape, -(-dtype.itemsize // base.itemsize)), base)
        first = offset // base.itemsize
        if not part.ndim:
            return m.call(operator.getitem, buffers[base], (..., first))
        run = m.call(operator.getitem, buffers[base], (..., slice(first, first + math.prod(part.shape))))
        return run if part.ndim == 1 else m.call(np.reshape, run, (*shape, *part.shape))

    return cast(Records, field(dtype, 0))


def _assign(m: Machine, target: Records, key: Term, value: Term) -> Term:
    """Field by field, in their order."""
    if isinstance(key, str) or (target.is_one and is_number(key)):
        name = key if isinstance(key, str) else target._name_at(m, key)
        return m.call(operator.setitem, target._field(name), ..., value)
    if _names_in(m, key):
        target, key = cast(Records, target._item(m, key)), ...
    value = m.call(np.array, value, target.dtype) if is_list(value) else value
    # Copies, since they may be views of the target's other fields.
    given = tuple(m.call(np.array, x) for x in value.fields) if isinstance(value, Records) else value
    if isinstance(given, tuple) and len(given) != len(target.fields):
        error = TypeError if isinstance(value, Records) else ValueError
        raise Throw(error(f"could not assign {len(given)} fields to a structure with {len(target.fields)}"))
    parts = key if isinstance(key, tuple) else (key,)
    for k, x in enumerate(target.fields):
        inner = (slice(None),) * target.dtype[k].ndim if any(part is ... for part in parts) else ()
        item = given[k] if isinstance(given, tuple) else given
        if target.dtype[k].ndim and isinstance(given, Array):
            item = m.call(operator.getitem, given, (..., *[None] * target.dtype[k].ndim))
        m.call(operator.setitem, x, (*parts, *inner), item)
    return None


def _joined(m: Machine, parts: tuple[Term, ...]) -> Term:
    first = parts[0]
    if not isinstance(first, Records) or not all(isinstance(x, Records) and x.dtype == first.dtype for x in parts):
        return DECLINED
    columns = (m.call(np.concatenate, column) for column in zip(*(cast(Records, x).fields for x in parts)))
    whole = Records(np.ndarray, first.dtype, tuple(columns))
    _assign(m, made := _new(m, None, whole.shape(m), first.dtype), ..., whole)
    return made


def _as_python(m: Machine, x: Term) -> Any:
    items = items_of(m, x)
    if items is None:
        return constant(m.b, x, "a dtype")
    return (list if is_list(x) else tuple)(_as_python(m, item) for item in items)


def _structured_dtype(m: Machine, args: tuple[Term, ...], keywords: Keywords) -> DType | None:
    given = dtype_among(args, keywords)
    if not (is_list(given) or isinstance(given, np.dtype | str)):
        return None
    try:
        dtype: DType = np.dtype(_as_python(m, given))
    except (TypeError, ValueError) as error:
        raise Throw(error) from None
    return dtype if dtype.names and _is_numeric(dtype) and len(args) + len(keywords) == 2 else None


@makes(np.dtype)
def _dtype(m: Machine, fn: Term, args: tuple[Term, ...], keywords: Keywords) -> Term:
    dtype = _structured_dtype(m, (None, *args), keywords) if args and is_list(args[0]) else None
    return DECLINED if dtype is None else dtype


@makes(np.zeros, np.empty, np.ones)
def _filled(m: Machine, fn: Term, args: tuple[Term, ...], keywords: Keywords) -> Term:
    if (dtype := _structured_dtype(m, args, keywords)) is None:
        return DECLINED
    return _new(m, None if fn is np.empty else fn is np.ones, keywords.get("shape", (*args, None)[0]), dtype)


def _fill_rows(target: Any, rows: Any) -> None:
    for k, row in enumerate(rows):
        target[k] = row


@makes(np.array, np.asarray)
def _from_rows(m: Machine, fn: Term, args: tuple[Term, ...], keywords: Keywords) -> Term:
    if not args or (dtype := _structured_dtype(m, args, keywords)) is None:
        return DECLINED
    rows = args[0]
    if isinstance(rows, Records) and rows.dtype == dtype:
        return m.call(fn, rows)
    if not is_list(rows):
        _assign(m, made := _new(m, None, () if isinstance(rows, tuple) else m.call(np.shape, rows), dtype), ..., rows)
        return made
    shape, inner = [m.call(len, rows)], m.store[rows]
    while isinstance(inner, Listed) and inner.items and is_list(inner.items[0]):
        shape.append(m.call(len, inner.items[0]))
        inner = m.store[inner.items[0]]
    m.call(_fill_rows, made := _new(m, None, tuple(shape), dtype), rows)
    return made


def structured(kind: type, dtype: DType, /, *fields: Any) -> Any:
    """The array, or the record, that has these fields. It is a view of them if they lie as its own would."""
    if all(field is None for field in fields):
        return None
    names = dtype.names or ()
    given = {name: np.asarray(x) for name, x in zip(names, fields) if x is not None}  # an int has no derivative
    name, first = next(iter(given.items()))
    rank = first.ndim - dtype[name].ndim
    places = {(x.ctypes.data - dtype.fields[name][1], x.strides[:rank]) for name, x in given.items()}  # type: ignore[index]
    if len(places) == 1 and len(given) == len(names) and first.size:
        ((address, strides),) = places
        data = address, not first.flags.writeable
        interface = {"version": 3, "typestr": dtype.str, "shape": first.shape[:rank], "strides": strides, "data": data}
        made = np.asarray(SimpleNamespace(__array_interface__=interface, base=first)).view(dtype)
    else:
        made = np.zeros(first.shape[:rank], dtype)
        for name, x in given.items():
            made[name] = x
    return made.view(_ARRAY_OF[kind])[()] if kind in _ARRAY_OF else made.view(kind)


def _plans(plan: Plan) -> Iterator[Plan]:
    yield plan
    for part in plan.parts if isinstance(plan, Built) else ():
        yield from _plans(part)


def confirm(program: Program, result: Plan) -> None:
    """Records with several buffers are returned as a copy, so nothing else that is returned may be a view of them."""
    copies = [x for x in _plans(result) if isinstance(x, Built) and x.make is structured]
    copies = [x for x in copies if not any(x is part for outer in copies for part in outer.parts)]
    if not copies:
        return
    aliases, yields = Aliases(program), program.main.body.yields

    def classes(plan: Plan) -> list[Any]:
        return [aliases[yields[x.index]] for x in _plans(plan) if isinstance(x, Output) and yields[x.index].is_memory]

    everything = classes(result)
    for own in map(classes, copies):
        if len(set(own)) > 1 and not own[0].given and any(everything.count(x) > own.count(x) for x in own):
            cause = "returning a new structured array beside a view of it can't be compiled, if its dtypes differ"
            raise CompileError(cause, "Return it once, and take the view outside.")
