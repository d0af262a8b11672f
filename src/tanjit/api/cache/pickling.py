"""Write the Python objects of a version so that another process gets their counterparts.

The user's objects are written as their places in a fingerprint, and the libraries' as their names. What the compiler
made is written out. Anything else is refused.
"""

from __future__ import annotations

import enum
import functools
import io
import marshal
import pickle
from collections.abc import Iterable
from types import CellType, FunctionType, MethodType, UnionType
from typing import Any

import numpy as np

from tanjit.api.cache.fingerprint import Fingerprint
from tanjit.api.cache.names import find, home_of, name_of
from tanjit.core.boundary.classes import is_ours
from tanjit.core.boundary.interface import Apart, Interface, Rerun
from tanjit.core.symbolic.affine import Affine, Atom
from tanjit.core.types import DTYPES
from tanjit.errors import Line
from tanjit.naming import module_name

_UNCHANGING = (int, float, complex, str, bytes, type(None), np.number, np.bool, np.dtype, np.finfo, np.iinfo, UnionType)


class Unfindable(Exception):
    """Another process would have no sure way to this object."""


def require_findable(objects: Iterable[Any], fingerprint: Fingerprint) -> None:
    """Each must be covered by the fingerprint's key, or follow from the compiler and its libraries."""
    for x in objects:
        if id(x) in fingerprint.places:
            continue
        if isinstance(x, tuple):
            require_findable((type(x), *x), fingerprint)
        elif isinstance(x, slice | range):
            require_findable((x.start, x.stop, x.step), fingerprint)
        elif isinstance(x, MethodType):
            require_findable((x.__func__, x.__self__), fingerprint)
        elif not _is_unchanging(x) and not name_of(x):
            raise Unfindable(x)


def _is_unchanging(x: Any) -> bool:
    is_constant = isinstance(x, (*_UNCHANGING, enum.Enum))
    return is_constant and home_of(x).partition(".")[0] in ("builtins", "numpy", "types", "typing")


def dumps(x: Any, fingerprint: Fingerprint) -> bytes:
    _Pickler(file := io.BytesIO(), fingerprint).dump(x)
    return file.getvalue()


def loads(data: bytes, fingerprint: Fingerprint) -> Any:
    return _Unpickler(io.BytesIO(data), fingerprint).load()


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, fingerprint: Fingerprint) -> None:
        super().__init__(file)
        self.fingerprint = fingerprint

    def persistent_load(self, place: int) -> Any:
        return self.fingerprint.objects[place]


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, fingerprint: Fingerprint) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.fingerprint = fingerprint

    def persistent_id(self, x: Any) -> int | None:
        return self.fingerprint.places.get(id(x))

    def reducer_override(self, x: Any) -> Any:
        """Asked of all but Python's own numbers, strings and containers."""
        kind = type(x)
        if kind is Line:
            return Line, (int(x), x.file, x.function)
        if isinstance(x, np.dtype) and x in DTYPES:
            return np.dtype, (x.char,)
        if kind is np.ndarray and x.dtype in DTYPES:
            order = sorted(range(x.ndim), key=lambda axis: -abs(x.strides[axis]))
            return _array, (x.transpose(order).tobytes(), x.dtype, x.shape, order, x.flags.writeable)
        if isinstance(x, tuple):
            return _record, (kind, tuple(x))
        if kind is CellType:
            return _cell, (x.cell_contents,) if x != CellType() else ()
        if kind is MethodType:
            return MethodType, (x.__func__, x.__self__)
        if (
            x is find
            or kind in (functools.partial, slice, range, Interface, Apart, Rerun, Affine, Atom)
            or _is_unchanging(x)
        ):
            return NotImplemented
        is_data = is_ours(module_name(kind)) and _is_frozen_dataclass(kind)
        if is_data and module_name(kind).startswith("tanjit.core.") and not callable(x):
            return NotImplemented
        if name := name_of(x):
            return find, name
        if kind is FunctionType and is_ours(home_of(x)):
            return _function, (home_of(x), marshal.dumps(x.__code__), x.__defaults__, x.__kwdefaults__, x.__closure__)
        if is_data:
            return NotImplemented
        raise Unfindable(x)


def _is_frozen_dataclass(kind: Any) -> bool:
    return bool(hasattr(kind, "__dataclass_params__") and kind.__dataclass_params__.frozen)


def _array(data: bytes, dtype: Any, shape: tuple[int, ...], order: list[int], writable: bool) -> Any:
    """With its axes in the order that they had in memory, which code may rely on."""
    array = np.ndarray([shape[axis] for axis in order], dtype, data).copy().transpose(np.argsort(order))
    array.flags.writeable = writable
    return array


def _record(kind: Any, items: tuple[Any, ...]) -> Any:
    return tuple.__new__(kind, items)


def _cell(*contents: Any) -> CellType:
    return CellType(*contents)


def _function(module: str, code: bytes, defaults: Any, keyword_defaults: Any, closure: Any) -> FunctionType:
    function = FunctionType(marshal.loads(code), vars(find(module, "")), None, defaults, closure)
    function.__kwdefaults__ = keyword_defaults
    return function
