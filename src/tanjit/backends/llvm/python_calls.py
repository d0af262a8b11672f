"""Call into Python from compiled code, holding the GIL for just that long.

The operands go over as one record of bytes. The results come back as contiguous arrays of the declared types, and are
copied into buffers of ours, so Python never holds on to our memory nor we to its. An exception stays set in the
thread while the functions return, and the entry point lets it through.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from types import SimpleNamespace, TracebackType
from typing import TYPE_CHECKING, Any

import numpy as np

from tanjit.backends.llvm import cpython as py
from tanjit.backends.llvm.heap import CONTEXT
from tanjit.backends.llvm.text import NULL, YES, V, Variable, literal
from tanjit.backends.llvm.values import HEADER, Strided, load_element, packed_strides, store_element
from tanjit.core.faults import Fault, traceback_of
from tanjit.core.nodes import Statement
from tanjit.core.types import c_order

if TYPE_CHECKING:
    from tanjit.backends.llvm.functions import Emitter

_SCALAR_BYTES = 16


class Bridge:
    """Python's side of one call site."""

    def __init__(self, s: Statement) -> None:
        self.routine, self.position = s["routine"], s.position
        self.places: list[tuple[int, np.dtype[Any], struct.Struct | None]] = []
        """For each operand its offset and dtype, and for a ref the layout of its address, extents and strides."""
        self.size = 0
        for x in s.operands:
            geometry = struct.Struct(f"Q{2 * x.rank}q") if x.is_memory else None
            self.places.append((self.size, x.dtype, geometry))
            self.size += geometry.size if geometry else _SCALAR_BYTES

    def __call__(self, record: bytes) -> tuple[np.ndarray[Any, Any], ...]:
        operands = [
            _window(dtype, *geometry.unpack_from(record, at)) if geometry else np.frombuffer(record, dtype, 1, at)[0]
            for at, dtype, geometry in self.places
        ]
        try:
            return tuple(self.routine.call(operands))
        except BaseException as error:
            # Frames that hold windows on our buffers must not outlive the call in a traceback.
            del operands
            error.__traceback__ = _joined(traceback_of(self.position), _outside(error.__traceback__))
            raise


def _window(dtype: np.dtype[Any], address: int, *geometry: int) -> np.ndarray[Any, Any]:
    shape, strides = geometry[: len(geometry) // 2], geometry[len(geometry) // 2 :]
    if 0 in shape:
        return np.empty(shape, dtype)
    interface = {"version": 3, "data": (address, True), "typestr": dtype.str, "shape": shape, "strides": strides}
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def _outside(traceback: TracebackType | None) -> TracebackType | None:
    while traceback and traceback.tb_frame.f_globals.get("__name__", "").startswith("tanjit."):
        finished, traceback = traceback.tb_frame, traceback.tb_next
        if finished.f_code is not Bridge.__call__.__code__:
            finished.clear()
    return traceback


def _joined(outer: TracebackType | None, inner: TracebackType | None) -> TracebackType | None:
    if outer is None:
        return inner
    outer.tb_next = _joined(outer.tb_next, inner)
    return outer


def emit(e: Emitter, s: Statement, operands: Sequence[Any]) -> list[Any]:
    w, bridge = e.w, Bridge(s)
    symbol = f"python.{len(w.module.objects)}"
    w.module.objects[symbol] = bridge
    w.module.declarations[symbol] = f"@{symbol} = external global i8"
    record = w.alloca(f"[{bridge.size} x i8]")
    for (at, dtype, geometry), x in zip(bridge.places, operands):
        if geometry:
            for k, part in enumerate((x.data, *x.extents, *x.strides)):
                w.store(record, part, at + 8 * k)
        else:
            store_element(w, w.offset(record, at), x, dtype)

    gil = w.call("PyGILState_Ensure", "i32")

    def require(made: V) -> None:
        with w.when(w.compare("eq", made, NULL), likely=False):
            w.call("PyGILState_Release", "void", gil)
            w.leave("ret i32 -1")

    require(raw := w.call("PyBytes_FromStringAndSize", "ptr", record, literal(bridge.size)))
    w.store(argument := w.alloca("ptr"), raw)
    given = w.call("PyObject_Vectorcall", "ptr", V(f"@{symbol}", "ptr"), argument, literal(1), NULL)
    w.call("Py_DecRef", "void", raw)
    require(given)

    results: list[Any] = []
    allocated = Variable(w, YES)
    for k, x in enumerate(s.results):
        array = w.load(given, "ptr", py.TUPLE_ITEMS + 8 * k)
        data = w.load(array, "ptr", py.DATA)
        if not x.is_memory:
            results.append(load_element(w, data, x.dtype))
            continue
        extents = tuple(
            w.load(w.load(array, "ptr", py.EXTENTS), "i64", 8 * axis) if n is None else literal(n)
            for axis, n in enumerate(x.type.shape)  # type: ignore[union-attr]
        )
        strides = packed_strides(w, extents, c_order(x.rank), x.dtype.itemsize)
        size = w.mul(strides[0], extents[0]) if x.rank else literal(x.dtype.itemsize)
        header = w.call("tj_allocate", "ptr", CONTEXT, size)
        results.append(Strided(header, w.offset(header, HEADER), extents, strides))
        allocated.set(w.both(allocated.get(), w.compare("ne", header, NULL)))
        with w.when(allocated.get()):
            w.call("llvm.memcpy.p0.p0.i64", "void", results[-1].data, data, size, literal(0, "i1"))
    w.call("Py_DecRef", "void", given)
    w.call("PyGILState_Release", "void", gil)
    if any(x.is_memory for x in s.results):
        e.check(allocated.get(), Fault(MemoryError, ("unable to allocate an array",)), s.position)
    return results
