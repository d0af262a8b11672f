"""Call into Python from compiled code, holding the GIL for just that long.

Operands and results are copied, so Python never holds on to our memory nor we to its. A result that is exactly what
was declared is taken with no more Python; any other goes to the routine, to be converted or refused. An exception
stays set in the thread while the functions return, and the entry point lets it through.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from types import TracebackType
from typing import Any, NoReturn

import numpy as np

from tanjit.backends.cpu.entry import cpython as py
from tanjit.backends.cpu.entry.unboxing import array_tests, load_geometry
from tanjit.backends.llvm.emitter import Emitter
from tanjit.backends.llvm.heap import CONTEXT
from tanjit.backends.llvm.text import NO, NULL, YES, V, Variable, Writer, literal
from tanjit.backends.llvm.values import (
    HEADER,
    KEPT_OBJECT,
    Record,
    Strided,
    load_element,
    packed_strides,
    spill_element,
)
from tanjit.core.boundary.classes import is_ours
from tanjit.core.faults import traceback_of
from tanjit.core.nodes import Statement, Value
from tanjit.core.routines import Gives, Python
from tanjit.core.types import FLOAT, c_order
from tanjit.errors import Position

_RECORD, _FUNCTION, _CONFORM, REPORT = (V(f"%{name}", "ptr") for name in ("record", "function", "conform", "report"))
_PARAMETERS = CONTEXT, _RECORD, _FUNCTION, _CONFORM, REPORT
Instead = Callable[..., V]
"""Writes code that takes the place of a routine's function. It gets a writer and the objects, which may be written."""


def _raise_at(position: Position, error: BaseException, traceback: TracebackType | None) -> NoReturn:
    """With the user's lines in place of our own frames."""
    while traceback and is_ours(traceback.tb_frame.f_globals.get("__name__")):
        traceback = traceback.tb_next
    raise error.with_traceback(traceback_of(position, traceback))


def object_of(w: Writer, x: Any) -> V:
    symbol = w.module.name_for("python", id(x))
    w.module.objects[symbol] = x
    return w.module.external(symbol)


def call_object(w: Writer, function: V, *args: V) -> V:
    vector = w.spill(f"[{len(args)} x ptr]", args)
    return w.call("tj_call_python", "ptr", function, vector, literal(len(args)))


def _strided(w: Writer, array: V, rank: int) -> Strided:
    extents, strides = load_geometry(w, array, rank)
    return Strided(NULL, w.load(array, "ptr", py.DATA), extents, strides)


def _view(w: Writer, x: Value, held: Strided) -> V:
    """An array over our memory, or null. It must be dropped before Python can see it."""
    dtype, geometry = object_of(w, x.dtype), w.spill(f"[{2 * x.rank + 1} x i64]", (*held.extents, *held.strides))
    w.call("Py_IncRef", "void", dtype)
    shape, flags = (literal(x.rank, "i32"), geometry, w.offset(geometry, 8 * x.rank)), literal(py.WRITEABLE, "i32")
    return w.call("PyArray_NewFromDescr", "ptr", object_of(w, np.ndarray), dtype, *shape, held.data, flags, NULL)


def _boxed(w: Writer, x: Value, held: Any, writable: bool) -> V:
    """A NumPy scalar or a new array, or null if there is no memory for it. NumPy's loops take no compiling."""
    if not x.is_memory:
        return w.call("PyArray_Scalar", "ptr", spill_element(w, held, x.dtype), object_of(w, x.dtype), NULL)
    copy, fortran = Variable(w, NULL), x.rank > 1 and x.ref.order == c_order(x.rank)[::-1]
    with w.when(w.compare("ne", view := _view(w, x, held), NULL)):
        copy.set(w.call("PyArray_NewCopy", "ptr", view, literal(fortran, "i32")))
        w.call("Py_DecRef", "void", view)
    array = copy.get()
    if not writable:
        with w.when(w.compare("ne", array, NULL)):
            w.store(array, w.binary("and", w.load(array, "i32", py.FLAGS), ~py.WRITEABLE), py.FLAGS)
    return array


def _is_exact(w: Writer, found: V, gives: Gives, operands: Sequence[Any]) -> V:
    kind = w.load(found, "ptr", py.TYPE)
    if gives.extents is None:  # both kinds of number keep their bits in the same place
        kinds = [gives.dtype.type, *([float] if gives.dtype == FLOAT else [])]
        return functools.reduce(w.either, (w.compare("eq", kind, object_of(w, option)) for option in kinds))
    exact = Variable(w, w.compare("eq", kind, object_of(w, np.ndarray)))
    with w.when(exact.get()):
        tests = list(array_tests(w, found, w.load(found, "ptr", py.DESCRIPTOR), len(gives.extents), gives.dtype))
        exact.set(functools.reduce(w.both, tests))
    with w.when(exact.get()):
        pairs = zip(gives.extents, _strided(w, found, len(gives.extents)).extents)
        exact.set(functools.reduce(w.both, (w.compare("eq", operands[k], n) for k, n in pairs if k is not None), YES))
    return exact.get()


def _copied(w: Writer, x: Value, array: V, allocated: Variable) -> Strided:
    source, order = _strided(w, array, x.rank), c_order(x.rank)
    extents = tuple(n if known is None else literal(known) for n, known in zip(source.extents, x.ref.shape))
    strides = packed_strides(w, extents, order, x.dtype.itemsize)
    header = w.call("tj_allocate", "ptr", CONTEXT, functools.reduce(w.mul, extents, literal(x.dtype.itemsize)))
    target = Strided(header, w.offset(header, HEADER), extents, strides)
    allocated.set(w.both(allocated.get(), w.compare("ne", header, NULL)))
    with w.when(allocated.get()):
        allocated.set(w.compare("ne", view := _view(w, x, target), NULL))
        with w.when(allocated.get()):
            allocated.set(w.compare("eq", w.call("PyArray_CopyInto", "i32", view, array), 0))
            w.call("Py_DecRef", "void", view)
    return target


def _keeper(w: Writer, pair: V, allocated: Variable) -> Strided:
    kept, size = (w.load(pair, "ptr", py.TUPLE_ITEMS + 8 * k) for k in range(2))
    header = w.call("tj_allocate", "ptr", CONTEXT, length := w.call("PyLong_AsSsize_t", "i64", size))
    allocated.set(w.compare("ne", header, NULL))
    with w.when(allocated.get()):
        w.call("Py_IncRef", "void", kept)
        w.store(header, kept, KEPT_OBJECT)
    return Strided(header, w.offset(header, HEADER), (length,), (literal(1),))


def _kept(w: Writer, keeper: Strided) -> V:
    found = Variable(w, NULL)
    with w.when(w.compare("ne", keeper.owner, NULL)):
        found.set(w.load(keeper.owner, "ptr", KEPT_OBJECT))
    w.call("Py_IncRef", "void", kept := w.select(w.compare("eq", found.get(), NULL), object_of(w, None), found.get()))
    return kept


def fail(w: Writer, gil: V) -> None:
    slots = [w.alloca("ptr") for _ in range(3)]
    w.call("PyErr_Fetch", "void", *slots)
    w.call("PyErr_NormalizeException", "void", *slots)
    kind, error, traceback = (w.load(slot, "ptr") for slot in slots)
    frames = w.select(w.compare("eq", traceback, NULL), object_of(w, None), traceback)
    call_object(w, REPORT, error, frames)
    for x in (kind, error, traceback):
        w.call("Py_DecRef", "void", x)
    w.call("PyGILState_Release", "void", gil)
    w.leave("ret i32 -1")


def reporter(w: Writer, position: Position) -> V:
    return object_of(w, functools.partial(_raise_at, position))


def emit(e: Emitter, s: Statement, operands: Sequence[Any], instead: Instead | None = None) -> list[Any]:
    """Calls that take and give the same types share the code that converts them."""
    w, routine = e.w, s["routine"]
    taken, given = (Record([x.type for x in values]) for values in (s.operands, s.results))
    name = w.module.name_for(
        "call_python", (*taken.types, routine.gives, routine.keeps, routine.takes_kept, *given.types, instead)
    )
    w.module.helper(name, "i32", _PARAMETERS, functools.partial(_define, s, taken, given, instead), "noinline")
    taken.store(w, record := w.scratch(max(taken.size, given.size)), operands)
    callables = object_of(w, routine.function), object_of(w, routine.conformed), reporter(w, s.position)
    status = w.call(name, "i32", CONTEXT, record, *callables)
    with w.when(w.compare("slt", status, 0), likely=False):
        w.leave("ret i32 -1")
    if any(x.is_memory for x in s.results):
        e.check_memory(w.compare("eq", status, 0), s.position)
    return given.load(w, record)


def _define(s: Statement, taken: Record, results: Record, instead: Instead | None, w: Writer) -> None:
    """The results replace the operands in the record. It gives -1 if Python raises, and 1 for want of memory."""
    routine, operands = s["routine"], taken.load(w, _RECORD)
    assert isinstance(routine, Python)
    gil = w.call("PyGILState_Ensure", "i32")
    w.call("tj_give_back", "void", CONTEXT)  # Python may want the generator that draws have borrowed
    boxes = [
        _kept(w, held) if k < routine.takes_kept else _boxed(w, x, held, bool(instead))
        for k, (x, held) in enumerate(zip(s.operands, operands))
    ]
    given, exact = Variable(w, NULL), Variable(w, NO)
    has_room = w.call("tj_has_room_for_python", "i1", literal(0))
    with w.when(functools.reduce(w.both, (w.compare("ne", x, NULL) for x in boxes), has_room)):
        given.set(instead(w, *boxes) if instead else call_object(w, _FUNCTION, *boxes))

    def item(k: int) -> V:
        return w.load(given.get(), "ptr", py.TUPLE_ITEMS + 8 * k)

    with w.when(w.compare("ne", given.get(), NULL)):
        with w.when(w.compare("eq", w.load(given.get(), "ptr", py.TYPE), object_of(w, tuple))):
            exact.set(w.compare("eq", w.load(given.get(), "i64", py.SIZE), len(routine.gives)))
        for k, gives in list(enumerate(routine.gives))[routine.keeps :]:
            with w.when(exact.get()):
                exact.set(_is_exact(w, item(k), gives, operands))
        with w.when(w.invert(exact.get())):
            raw = given.get()
            given.set(call_object(w, _CONFORM, raw, *boxes))
            w.call("Py_DecRef", "void", raw)
    for x in boxes:
        w.call("Py_DecRef", "void", x)
    with w.when(w.compare("eq", given.get(), NULL), likely=False):
        fail(w, gil)

    allocated = Variable(w, YES)
    values: list[Any] = [_keeper(w, item(0), allocated)] if routine.keeps else []
    values += [
        _copied(w, x, item(k), allocated) if x.is_memory else load_element(w, w.offset(item(k), py.PAYLOAD), x.dtype)
        for k, x in list(enumerate(s.results))[routine.keeps :]
    ]
    w.call("Py_DecRef", "void", given.get())
    w.call("PyGILState_Release", "void", gil)
    results.store(w, _RECORD, values)
    w.do(f"ret {w.convert('zext', w.invert(allocated.get()), 'i32')}")
