"""The routines of `core/routines/patterns.py`, each written once for a program however often it is called."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tanjit.backends.llvm import heap
from tanjit.backends.llvm.emitter import Emitter
from tanjit.backends.llvm.heap import CONTEXT
from tanjit.backends.llvm.text import NO, NULL, YES, V, Variable, Writer, literal
from tanjit.backends.llvm.values import HEADER, Record, Strided, address, stand_in, stored_element
from tanjit.core.nodes import Statement
from tanjit.core.routines import patterns
from tanjit.core.routines.patterns import LIMIT
from tanjit.core.types import INT, DType, Layout, Ref

_RECORD, _ZERO = V("%record", "ptr"), literal(0)
_ANY_STRIDE = Layout(None, unit=False, dense=False)
_GOLDEN = 0x9E3779B97F4A7C15


@dataclass(frozen=True)
class _Vector:
    """Its elements are read and written as i64."""

    w: Writer
    held: Strided
    dtype: DType

    @property
    def length(self) -> V:
        return self.held.extents[0]

    def __getitem__(self, k: V) -> V:
        x = self.w.load(address(self.w, self.held, [k]), stored_element(self.dtype))
        return self.w.convert("sext", x, "i64")

    def __setitem__(self, k: V, x: V) -> None:
        self.w.store(address(self.w, self.held, [k]), self.w.convert("trunc", x, stored_element(self.dtype)))

    def first(self, count: V) -> _Vector:
        return replace(self, held=replace(self.held, extents=(count,)))

    def places(self) -> contextlib.AbstractContextManager[V]:
        return self.w.counting(_ZERO, self.length)

    def span(self, i: V) -> contextlib.AbstractContextManager[V]:
        """The places of row `i`, if this is an `indptr`."""
        return self.w.counting(self[i], self[self.w.add(i, 1)])


class _Body:
    """One routine's function. All its tests of the operands come before it makes a result."""

    def __init__(self, w: Writer, dtypes: Sequence[DType]) -> None:
        self.w, self.dtypes, self.scratch = w, dtypes, list[_Vector]()
        self.unsound, self.short = w.name("unsound"), w.name("short")

    def require(self, predicate: str, x: V, y: V | int) -> None:
        self.w.require(self.w.compare(predicate, x, y), self.unsound)

    def require_within(self, indices: _Vector, n: V) -> None:
        self.require("ule", n, LIMIT)
        self.require("ult", indices.length, LIMIT)
        with indices.places() as k:
            self.require("ult", indices[k], n)

    def require_divides(self, indptr: _Vector, count: V) -> V:
        """Gives the number of rows."""
        self.require("sge", rows := self.w.sub(indptr.length, 1), 0)
        self.require("eq", indptr[_ZERO], 0)
        self.require("eq", indptr[rows], count)
        with self.w.counting(_ZERO, rows) as i:
            self.require("sle", indptr[i], indptr[self.w.add(i, 1)])
        return rows

    def _allocate(self, length: V, dtype: DType) -> _Vector:
        w = self.w
        header = w.call("tj_allocate", "ptr", CONTEXT, w.mul(length, dtype.itemsize))
        w.require(w.compare("ne", header, NULL), self.short)
        return _Vector(w, Strided(header, w.offset(header, HEADER), (length,), (literal(dtype.itemsize),)), dtype)

    def result(self, k: int, length: V) -> _Vector:
        return self._allocate(length, self.dtypes[k])

    def workspace(self, length: V, *, zeroed: bool = False) -> _Vector:
        self.scratch.append(made := self._allocate(length, INT))
        if zeroed:
            self.w.call("memset", "ptr", made.held.data, literal(0, "i32"), self.w.mul(length, INT.itemsize))
        return made

    def bucketed(self, count: V, buckets: V, bucket: Callable[[V], V], item: Callable[[V], V]) -> Sequence[_Vector]:
        """A counting sort. It gives an `indptr`, and the items of each bucket in their order."""
        w = self.w
        cursors, items = self.workspace(w.add(buckets, 2), zeroed=True), self.workspace(count)
        with w.counting(_ZERO, count) as k:
            at = w.add(bucket(k), 2)
            cursors[at] = w.add(cursors[at], 1)
        with w.counting(literal(1), cursors.length) as i:
            cursors[i] = w.add(cursors[i], cursors[w.sub(i, 1)])
        with w.counting(_ZERO, count) as k:
            place = cursors[at := w.add(bucket(k), 1)]
            items[place], cursors[at] = item(k), w.add(place, 1)
        return cursors, items

    def pairs(self, each: Callable[[], contextlib.AbstractContextManager[tuple[V, V]]], total: V) -> Sequence[_Vector]:
        """Two results, with the pairs that the loops of `each` come to."""
        self.require("ult", total, LIMIT)
        firsts, seconds, count = self.result(0, total), self.result(1, total), Variable(self.w, _ZERO)
        with each() as pair:
            at = _next(count)
            firsts[at], seconds[at] = pair
        return firsts, seconds


def _next(count: Variable, by: V | int = 1) -> V:
    """What it was before it grew."""
    count.set(count.w.add(before := count.get(), by))
    return before


def _compress(f: _Body, major: _Vector, minor: _Vector, m: V, n: V) -> Sequence[_Vector]:
    w, count = f.w, major.length
    f.require("eq", minor.length, count)
    f.require_within(major, m)
    f.require_within(minor, n)
    rows, keys = f.bucketed(count, m, major.__getitem__, lambda k: w.add(w.binary("shl", minor[k], 32), k))
    indptr, indices, slots = f.result(0, w.add(m, 1)), f.result(1, count), f.result(2, count)
    distinct, indptr[_ZERO] = Variable(w, _ZERO), _ZERO
    with w.counting(_ZERO, m) as i:
        start, stop, is_mixed, last = rows[i], rows[w.add(i, 1)], Variable(w, NO), Variable(w, literal(-1))
        with w.counting(w.add(start, 1), stop) as k:
            is_mixed.set(w.either(is_mixed.get(), w.compare("slt", keys[k], keys[w.sub(k, 1)])))
        with w.when(is_mixed.get()):
            w.call("sorts.sort_int64", "i32", address(w, keys.held, [start]), w.sub(stop, start), NULL)
        with w.counting(start, stop) as k:
            j = w.binary("lshr", key := keys[k], 32)
            _next(distinct, w.convert("zext", w.compare("ne", j, last.get()), "i64"))
            last.set(j)
            slots[w.binary("and", key, 2**32 - 1)] = slot = w.sub(distinct.get(), 1)
            indices[slot] = j
        indptr[w.add(i, 1)] = distinct.get()
    return indptr, indices.first(distinct.get()), slots


def _spans(f: _Body, starts: _Vector, stops: _Vector, limit: V) -> Sequence[_Vector]:
    w, total = f.w, Variable(f.w, _ZERO)
    f.require("eq", starts.length, stops.length)
    f.require("ule", limit, LIMIT)
    with starts.places() as i, w.when(w.compare("slt", starts[i], stops[i])):
        f.require("sge", starts[i], 0)
        f.require("sle", stops[i], limit)
        _next(total, w.sub(stops[i], starts[i]))

    @contextlib.contextmanager
    def each() -> Iterator[tuple[V, V]]:
        with starts.places() as i, w.counting(starts[i], stops[i]) as k:
            yield i, k

    return f.pairs(each, total.get())


def _select(f: _Body, indptr: _Vector, indices: _Vector, keep: _Vector) -> Sequence[_Vector]:
    w, kept = f.w, Variable(f.w, _ZERO)
    f.require("eq", indices.length, keep.length)
    f.require("ult", keep.length, LIMIT)
    m = f.require_divides(indptr, keep.length)
    starts, columns, places = f.result(0, indptr.length), f.result(1, keep.length), f.result(2, keep.length)
    starts[_ZERO] = _ZERO
    with w.counting(_ZERO, m) as i:
        with indptr.span(i) as k:
            at = _next(kept, w.convert("zext", w.compare("ne", keep[k], 0), "i64"))
            columns[at], places[at] = indices[k], k
        starts[w.add(i, 1)] = kept.get()
    return starts, columns.first(kept.get()), places.first(kept.get())


def _match(f: _Body, keys: _Vector, chosen: _Vector) -> Sequence[_Vector]:
    """By a hash table, so that a few columns of a wide matrix cost little."""
    w, total = f.w, Variable(f.w, _ZERO)
    f.require("ult", chosen.length, LIMIT)
    buckets = w.add(w.mul(chosen.length, 2), 1)

    def bucket(key: V) -> V:
        return w.binary("lshr", w.mul(w.binary("lshr", w.mul(key, _GOLDEN), 32), buckets), 32)

    table, members = f.bucketed(chosen.length, buckets, lambda j: bucket(chosen[j]), lambda j: j)

    @contextlib.contextmanager
    def each() -> Iterator[tuple[V, V]]:
        with keys.places() as i, table.span(bucket(keys[i])) as k, w.when(w.compare("eq", chosen[members[k]], keys[i])):
            yield i, members[k]

    with each():
        _next(total)
    return f.pairs(each, total.get())


def _multiply(
    f: _Body, indptr: _Vector, indices: _Vector, starts: _Vector, columns: _Vector, n: V
) -> Sequence[_Vector]:
    w, total = f.w, Variable(f.w, _ZERO)
    m = f.require_divides(indptr, indices.length)
    f.require_within(indices, f.require_divides(starts, columns.length))
    f.require_within(columns, n)
    marks, ends = f.workspace(n, zeroed=True), f.workspace(m)

    @contextlib.contextmanager
    def each_column(i: V, mark: V) -> Iterator[V]:
        with indptr.span(i) as p, starts.span(indices[p]) as q, w.when(w.compare("ne", marks[j := columns[q]], mark)):
            marks[j] = mark
            yield j

    with w.counting(_ZERO, m) as i:
        with each_column(i, w.add(i, 1)):
            _next(total)
        ends[i] = total.get()
    f.require("ult", total.get(), LIMIT)
    product_indptr, product_indices = f.result(0, indptr.length), f.result(1, total.get())
    product_indptr[_ZERO] = _ZERO
    with w.counting(_ZERO, m) as i:
        product_indptr[w.add(i, 1)] = ends[i]
        place = Variable(w, w.sub(ends[i], 1))
        with each_column(i, w.sub(-1, i)) as j:
            product_indices[_next(place, -1)] = j
    return product_indptr, product_indices


_BODIES: dict[object, Callable[..., Sequence[_Vector]]] = {
    patterns.compress: _compress,
    patterns.spans: _spans,
    patterns.select: _select,
    patterns.match: _match,
    patterns.multiply: _multiply,
}


def emit(e: Emitter, s: Statement, operands: Sequence[Any]) -> list[Any]:
    w, body = e.w, _BODIES[s["routine"].function]
    taken = Record([Ref(x.dtype, (None,), _ANY_STRIDE) if x.is_memory else x.type for x in s.operands])
    given = Record([x.type for x in s.results])
    name = w.module.name_for(body.__name__.lstrip("_"), (*taken.types, *given.types))
    w.module.helper(name, "i1", (CONTEXT, _RECORD), functools.partial(_define, body, taken, given), "noinline")
    taken.store(w, record := w.scratch(max(taken.size, given.size)), operands)
    e.check_memory(w.call(name, "i1", CONTEXT, record), s.position)
    return given.load(w, record)


def _define(body: Callable[..., Sequence[_Vector]], taken: Record, given: Record, w: Writer) -> None:
    """The results replace the operands in the record. It gives false for want of memory."""
    vectors = [x for x in given.types if isinstance(x, Ref)]
    f, operands = _Body(w, [x.dtype for x in vectors]), zip(taken.types, taken.load(w, _RECORD))
    results = body(f, *(_Vector(w, x, kind.dtype) if isinstance(kind, Ref) else x for kind, x in operands))
    for x in f.scratch:
        heap.release(w, vectors[0], x.held)
    given.store(w, _RECORD, [*(x.held for x in results), YES])
    w.do("ret i1 true")
    w.place(f.unsound)
    given.store(w, _RECORD, [*(stand_in(w, x) for x in vectors), NO])
    w.do("ret i1 true")
    w.place(f.short)
    w.do("ret i1 false")
