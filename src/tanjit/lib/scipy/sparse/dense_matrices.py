"""`np.matrix`, which the sums and the dense forms of a sparse matrix are."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from tanjit.lib.python.collections import imitates
from tanjit.lib.signatures import Function, NDArray
from tanjit.lib.staging import known, refuse

COMPILED = True
_PLAIN = (
    "allclose", "array", "asarray", "ascontiguousarray", "asfortranarray", "det", "eigvalsh", "iscomplexobj", "ndim",
    "ravel", "shape", "size", "slogdet", "where",
)  # fmt: skip
"""The functions of NumPy's that take it as an array."""
_KEPT = ("dot", "imag", "inv", "real", "transpose")
_METHODS = ("max", "mean", "min", "reshape", "squeeze", "sum")


def plain(x: Any) -> Any:
    return x.A if isinstance(x, Matrix) else x


def as_matrix(x: Any) -> Any:
    """A number stays as it is."""
    if np.ndim(x) > 2:
        refuse("an `np.matrix` with more than two axes can't be compiled", "Use `np.asarray` of it.")
    return Matrix(A=x if x.ndim == 2 else x[None]) if np.ndim(x) else x


def _is_numeric(x: Any) -> bool:
    return np.isscalar(x) or isinstance(x, np.ndarray | list | tuple)


def _elementwise(operation: Function, *, reflected: bool = False) -> Function:
    def method(self: Matrix, other: Any) -> Any:
        if not _is_numeric(other):
            return NotImplemented
        return as_matrix(operation(plain(other), self.A) if reflected else operation(self.A, plain(other)))

    return method


def _in_place(operation: Function) -> Function:
    def method(self: Matrix, other: Any) -> Matrix:
        operation(self.A, plain(other))
        return self

    return method


@imitates(np.matrix)
class Matrix:
    __array_priority__ = 10.0
    ndim = 2

    def __init__(self, *, A: NDArray) -> None:
        self.A = A

    def as_original(self) -> Any:
        return self.A if self.A is None else self.A.view(np.matrix)

    def in_numpy(self, function: Any, /, *args: Any, **keywords: Any) -> Any:
        name, given = function.__name__, tuple([plain(x) for x in args])
        is_first = args[0] is self if isinstance(args[0], Matrix) else False
        if name in _METHODS and is_first:
            return getattr(self, name)(*args[1:], **keywords)
        if name in _PLAIN and "subok" not in keywords:
            return function(*given, **keywords)
        if (name == "solve" and not isinstance(args[1], Matrix)) or (name == "norm" and len(args) + len(keywords) == 1):
            return function(*given, **keywords)
        if keywords or not (name in _KEPT or (isinstance(function, np.ufunc) and function.nout == 1)):
            refuse(f"`np.{name}` of an `np.matrix` can't be compiled", "Take `np.asarray` of it first.")
        return as_matrix(function(*given))

    @property
    def A1(self) -> NDArray:
        return self.A.ravel()

    @property
    def T(self) -> Matrix:
        return Matrix(A=self.A.T)

    @property
    def shape(self) -> Any:
        return self.A.shape

    @property
    def size(self) -> int:
        return self.A.size

    @property
    def dtype(self) -> Any:
        return self.A.dtype

    def getA(self) -> NDArray:
        return self.A

    def getA1(self) -> NDArray:
        return self.A1

    def transpose(self) -> Matrix:
        return self.T

    def ravel(self) -> Any:
        return as_matrix(self.A.ravel())

    def flatten(self) -> Any:
        return as_matrix(self.A.flatten())

    def reshape(self, *shape: Any) -> Any:
        return as_matrix(self.A.reshape(*shape))

    def squeeze(self) -> Any:
        return self.T if known(self.A.shape[1] == 1, "whether a matrix is a column") else Matrix(A=self.A)

    def astype(self, dtype: Any) -> Matrix:
        return Matrix(A=self.A.astype(dtype))

    def copy(self) -> Matrix:
        return Matrix(A=self.A.copy())

    def item(self, *place: Any) -> Any:
        return self.A.item(*place)

    def tolist(self) -> Any:
        return self.A.tolist()

    def _reduced(self, reduction: Function, axis: Any) -> Any:
        return reduction(self.A) if axis is None else Matrix(A=reduction(self.A, axis, keepdims=True))

    def sum(self, axis: Any = None) -> Any:
        return self._reduced(np.sum, axis)

    def mean(self, axis: Any = None) -> Any:
        return self._reduced(np.mean, axis)

    def max(self, axis: Any = None) -> Any:
        return self._reduced(np.max, axis)

    def min(self, axis: Any = None) -> Any:
        return self._reduced(np.min, axis)

    def __len__(self) -> int:
        return len(self.A)

    def __bool__(self) -> bool:
        return bool(self.A)

    def __iter__(self) -> Any:
        for row in self.A:
            yield as_matrix(row)

    def __getitem__(self, key: Any) -> Any:
        found = self.A[plain(key)]
        is_column = isinstance(key, tuple) and len(key) > 1 and np.isscalar(key[1])
        return Matrix(A=found[:, None]) if is_column and np.ndim(found) == 1 else as_matrix(found)

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(key, tuple) and len(key) == 2 and np.isscalar(key[1]) and not np.isscalar(key[0]):
            refuse("assigning to a column of an `np.matrix` can't be compiled", "Take `np.asarray` of it first.")
        self.A[plain(key)] = plain(value)

    def __neg__(self) -> Matrix:
        return Matrix(A=-self.A)

    def __abs__(self) -> Matrix:
        return Matrix(A=abs(self.A))

    def __mul__(self, other: Any) -> Any:
        if not _is_numeric(other):
            return NotImplemented
        return Matrix(A=self.A * other if np.isscalar(other) else self.A @ np.atleast_2d(plain(other)))

    def __rmul__(self, other: Any) -> Any:
        return as_matrix(np.dot(other, self.A))

    __add__, __radd__ = _elementwise(operator.add), _elementwise(operator.add, reflected=True)
    __sub__, __rsub__ = _elementwise(operator.sub), _elementwise(operator.sub, reflected=True)
    __truediv__, __rtruediv__ = _elementwise(operator.truediv), _elementwise(operator.truediv, reflected=True)
    __matmul__, __rmatmul__ = _elementwise(operator.matmul), _elementwise(operator.matmul, reflected=True)
    __lt__, __le__, __eq__ = _elementwise(operator.lt), _elementwise(operator.le), _elementwise(operator.eq)
    __gt__, __ge__, __ne__ = _elementwise(operator.gt), _elementwise(operator.ge), _elementwise(operator.ne)
    __iadd__, __isub__, __itruediv__ = _in_place(operator.iadd), _in_place(operator.isub), _in_place(operator.itruediv)

    def __imul__(self, other: Any) -> Matrix:
        self.A[:] = (self * other).A
        return self
