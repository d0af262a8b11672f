"""The parts of CPython's and NumPy's binary interfaces that the entry point relies on."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tanjit.errors import CompileError

TYPE, SIZE, PAYLOAD, LIST_ITEMS, TUPLE_ITEMS = 8, 16, 16, 24, tuple.__basicsize__
DATA, RANK, EXTENTS, STRIDES, DESCRIPTOR, FLAGS = 16, 24, 32, 40, 56, 64
METHOD = 16
KIND, BYTE_ORDER, ITEM_SIZE = 24, 26, 40
C_CONTIGUOUS, WRITEABLE = 0x1, 0x400
_FASTCALL_WITH_KEYWORDS = 0x80 | 0x2
_NUMPY_API = {
    "PyArray_CopyInto": 50,
    "PyArray_Scalar": 60,
    "PyArray_NewCopy": 85,
    "PyArray_NewFromDescr": 94,
    "PyArray_SetBaseObject": 282,
}


@functools.cache
def numpy_symbols() -> dict[str, int]:
    _check_layouts()
    unwrap = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    table = unwrap(np._core._multiarray_umath._ARRAY_API, None)  # type: ignore[attr-defined]
    return {name: _word(table + 8 * k) for name, k in _NUMPY_API.items()}


def _word(address: int) -> int:
    return ctypes.c_int64.from_address(address).value


def _check_layouts() -> None:
    array, pair, items = np.zeros((3, 5), np.int16), (None, True), [None]
    agrees = (
        object.__basicsize__ == 16
        and _word(id(array) + TYPE) == id(np.ndarray)
        and _word(id(array) + DATA) == array.ctypes.data
        and _word(id(array) + DESCRIPTOR) == id(array.dtype)
        and _word(id(array.dtype) + ITEM_SIZE) == 2
        and _word(id(pair) + TUPLE_ITEMS + 8) == id(True)
        and _word(id(items) + SIZE) == 1
    )
    if not agrees:
        raise CompileError("this build of Python or NumPy lays out its objects in a way that tanjit does not know",
                           "Use a standard 64-bit build, with the GIL.")  # fmt: skip


class _MethodDef(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("code", ctypes.c_void_p), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p))


def builtin(code: int, constants: list[Any], keep: Any) -> Callable[..., Any]:
    """A built-in function that runs `code` with the constants as its `self`."""
    definition = _MethodDef(b"compiled", code, _FASTCALL_WITH_KEYWORDS, None)
    make = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    function: Callable[..., Any] = make(("PyCFunction_NewEx", ctypes.pythonapi))(
        ctypes.addressof(definition), (*constants, definition, keep), None
    )
    return function
