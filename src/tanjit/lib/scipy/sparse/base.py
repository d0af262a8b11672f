"""What all the formats of sparse matrices share, in terms of their entries as triplets.

SciPy drops the zeros that a sum, a product or a conversion gives. One that is being differentiated still has a
derivative, so it is kept, and the matrix is `_padded`. That shows only in `nnz` and the raw arrays, which then warn.
"""

from __future__ import annotations

import functools
import operator
from typing import Any, ClassVar

import numpy as np

from tanjit.lib.python.collections import ORIGINALS
from tanjit.lib.scipy.sparse import kernels
from tanjit.lib.scipy.sparse.dense_matrices import Matrix, plain
from tanjit.lib.scipy.sparse.patterns import taken
from tanjit.lib.signatures import Function, NDArray
from tanjit.lib.staging import known, refuse, warn_if

COMPILED = True
FORMATS = ("coo", "csc", "csr", "dia", "lil")
IN_PYTHON = "Do that outside the compiled function."
Shape = tuple[int, int]
Triplets = tuple[NDArray, NDArray, NDArray]
_PADDED = (
    "this sparse matrix stores zeros that SciPy would have dropped, because they have derivatives. Its products and "
    "solves are SciPy's, but its `nnz` and its raw arrays are larger."
)
_AS_METHODS = ("max", "mean", "min", "nonzero", "reshape", "sum", "transpose")
KEEPING_ZERO = (
    "arcsin", "arcsinh", "arctan", "arctanh", "ceil", "deg2rad", "expm1", "floor", "log1p", "rad2deg", "rint", "sign",
    "sin", "sinh", "sqrt", "tan", "tanh", "trunc",
)  # fmt: skip


def is_scalar(x: Any) -> bool:
    return np.isscalar(x) or (isinstance(x, np.ndarray) and x.ndim == 0)


def as_dense(x: Any) -> NDArray:
    if not (np.isscalar(x) or isinstance(x, np.ndarray | list | tuple | range)):
        refuse(f"a `{type(x).__name__}` can't be compiled as a sparse matrix or its operand", IN_PYTHON)
    return np.asarray(plain(x))


def checked_shape(shape: Any) -> Shape:
    if len(shape) != 2:
        refuse("a sparse array compiles only if it has two axes", IN_PYTHON)
    m, n = int(operator.index(shape[0])), int(operator.index(shape[1]))
    if not (0 <= m < 2**31 and 0 <= n < 2**31):
        raise ValueError("the shape of a sparse matrix must not be negative, and compiled code needs it below 2**31")
    return m, n


def checked_axis(axis: Any) -> Any:
    axis = known(axis, "an axis")
    axes = () if axis is None else axis if isinstance(axis, tuple) else (axis,)
    if any([not -2 <= k < 2 for k in axes]):
        raise ValueError("a sparse matrix has no such axis")
    return axes[0] % 2 if len(axes) == 1 else None


class Sparse:
    """Each format gives `_entries`, `_triplets` and `_with_data`. `_family` has the classes of its kind by format."""

    __array_priority__ = 10.1
    PATTERN: ClassVar[tuple[str, ...]] = ("_shape", "_padded", "_indices", "_indptr", "_coords", "_offsets")
    """What a derivative by the matrix has in common with it."""
    ndim = 2
    format: ClassVar[str]
    _family: ClassVar[Any]
    _data: NDArray
    _shape: Shape
    _padded: bool

    def _entries(self) -> kernels.Entries:
        raise NotImplementedError

    def _triplets(self) -> Triplets:
        raise NotImplementedError

    def _with_data(self, data: NDArray) -> Any:
        """A matrix of its class, with a copy of its pattern."""
        raise NotImplementedError

    def _mapped(self, function: Function) -> Any:
        """For a linear function of the values."""
        return self._with_data(function(self._data))

    def _for_arithmetic(self) -> Any:
        return self

    def _summed(self) -> Any:
        """With no two entries at one place."""
        return self

    def _raw(self, x: Any) -> Any:
        warn_if(self._padded, _PADDED, RuntimeWarning)
        return x

    def _original(self, **arrays: Any) -> Any:
        """SciPy's constructors would test the arrays, and those of an option that a run did not choose are None."""
        if any(np.ndim(n) for n in self._shape) or np.ndim(self._data) > 1 + (self.format == "dia"):
            raise TypeError("a sparse matrix can't have one more axis, for a Jacobian or `vmap`: use its `data`")
        made: Any = object.__new__(kind := ORIGINALS[type(self)])
        vars(made).update(_empty(kind), data=self._data, _shape=self._shape, **arrays)
        for name in [name for name in vars(self) if name[0] != "_"]:
            setattr(made, name, getattr(self, name))
        return made

    def require_pattern(self, other: Any) -> None:
        """Of a tangent or a cotangent."""
        if not isinstance(other, Sparse) or other.format != self.format:
            raise TypeError("the tangent of a sparse matrix must be one of the same format")
        for ours, theirs in zip(self._entries().pattern, other._entries().pattern):
            if not np.array_equal(ours, theirs):
                raise ValueError("the tangent of a sparse matrix must store the same entries, in the same order")

    def in_numpy(self: Any, function: Any, /, *args: Any, **keywords: Any) -> Any:
        """NumPy calls a method or reads an attribute, or else makes an array of objects."""
        name, is_first = function.__name__, isinstance(args[0], Sparse)
        if name == "result_type":
            return function(*[x.dtype if isinstance(x, Sparse) else x for x in args])
        if is_first and name in _AS_METHODS:
            return getattr(self, name)(*args[1:], **keywords)
        if is_first and len(args) + len(keywords) == 1:
            if name in ("imag", "ndim", "real", "shape", "size"):
                return getattr(self, name)
            if name in ("absolute", "conjugate", *(KEEPING_ZERO if self.format != "lil" else ())):
                return abs(self) if name == "absolute" else getattr(self, name)()
            if name in ("iscomplexobj", "isrealobj"):
                return (self.dtype.kind == "c") == (name == "iscomplexobj")
        refuse(f"`np.{name}` takes a sparse matrix as one object, which can't be compiled", "Use its methods.")

    # Attributes

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def dtype(self) -> Any:
        return self._data.dtype

    @property
    def _index_dtype(self) -> Any:
        return self._entries().pattern[0].dtype

    @property
    def nnz(self) -> int:
        count: int = self._raw(len(self._triplets()[2]))
        return count

    @property
    def size(self) -> int:
        return self.nnz

    def __len__(self) -> int:
        raise TypeError("`len` of a sparse matrix is ambiguous: read `shape[0]` or `nnz`")

    def __bool__(self) -> bool:
        if self.shape != (1, 1):
            raise ValueError("a sparse matrix of several elements is ambiguous as a truth value")
        return self.nnz != 0

    # Conversions

    def _assembled(self, format: str, triplets: Triplets, shape: Shape) -> Any:
        return self._family._assembled_as(format, triplets, shape, self._index_dtype, self._padded)

    def _converted(self, format: str) -> Any:
        return self._assembled(format, self._triplets(), self.shape)

    def asformat(self, format: Any, copy: bool = False) -> Any:
        if format is None or format == self.format:
            return self.copy() if known(copy, "`copy`") else self
        if format not in FORMATS:
            refuse(f"the sparse format `{format}` can't be compiled", "Use CSR, CSC, COO, DIA or LIL.")
        return getattr(self, f"to{format}")()

    def _as(self, format: str, copy: bool) -> Any:
        return self.asformat(None, copy) if format == self.format else self._converted(format)

    def tocsr(self, copy: bool = False) -> Any:
        return self._as("csr", copy)

    def tocsc(self, copy: bool = False) -> Any:
        return self._as("csc", copy)

    def tocoo(self, copy: bool = False) -> Any:
        return self._as("coo", copy)

    def todia(self, copy: bool = False) -> Any:
        return self._as("dia", copy)

    def tolil(self, copy: bool = False) -> Any:
        return self._as("lil", copy)

    def toarray(self, order: Any = None, out: None = None) -> NDArray:
        if out is not None:
            refuse("`out=` of a sparse matrix's methods can't be compiled", "Assign the result.")
        made: NDArray = kernels.dense(self._entries(), order.upper() if order else "F" if self.format == "csc" else "C")
        return made

    def todense(self, order: Any = None, out: None = None) -> Any:
        return self._family._dense(self.toarray(order, out))

    def copy(self) -> Any:
        return self._mapped(np.copy)

    def astype(self, dtype: Any, casting: Any = "unsafe", copy: bool = True) -> Any:
        if self.dtype == np.dtype(dtype):
            return self.asformat(None, copy)
        return self._mapped(lambda x: x.astype(dtype, casting=casting))._summed()

    def reshape(self, *shape: Any, order: str = "C", copy: bool = False) -> Any:
        m, n = self.shape
        new = shape[0] if len(shape) == 1 else shape
        if np.isscalar(new) or len(new) != 2 or order != "C" or self.format == "lil":
            refuse("this `reshape` of a sparse matrix can't be compiled", IN_PYTHON)
        p, q = checked_shape((m * n // new[1] if new[0] < 0 else new[0], m * n // new[0] if new[1] < 0 else new[1]))
        if p * q != m * n:
            raise ValueError(f"cannot reshape {m * n} elements to the shape ({p}, {q})")
        if known(p == m, "whether a sparse matrix changes its shape"):
            return self.asformat(None, copy)
        old = self.tocoo(copy)
        places = old._coords[0].astype(np.int64) * n + old._coords[1]
        return old._assembled("coo", (places // q, places % q, old._data), (p, q))

    def transpose(self, axes: Any = None, copy: bool = False) -> Any:
        if axes is not None and axes != (1, 0):
            refuse("`axes` of a sparse matrix's transpose can't be compiled", "Leave them out.")
        return self.asformat(None, copy)._transposed()

    @property
    def T(self) -> Any:
        return self.transpose()

    def conjugate(self, copy: bool = True) -> Any:
        return self._for_arithmetic()._mapped(np.conj) if self.dtype.kind == "c" else self.asformat(None, copy)

    def conj(self, copy: bool = True) -> Any:
        return self.conjugate(copy)

    @property
    def real(self) -> Any:
        return self._for_arithmetic()._mapped(np.real)

    @property
    def imag(self) -> Any:
        return self._for_arithmetic()._mapped(np.imag)

    # Reductions

    def _times(self, x: NDArray, *, transposed: bool = False) -> NDArray:
        if x.ndim not in (1, 2) or len(x) != self.shape[0 if transposed else 1]:
            raise ValueError("matmul: dimension mismatch")
        entries = self._entries()
        y: NDArray = kernels.times(entries._replace(is_transposed=entries.is_transposed != transposed), x)
        return y

    def sum(self, axis: Any = None, dtype: Any = None, out: None = None) -> Any:
        if out is not None:
            refuse("`out=` of a sparse matrix's methods can't be compiled", "Assign the result.")
        axis, kind = checked_axis(axis), np.ones(1, self.dtype).sum().dtype
        if axis is None and dtype is not None and self.format != "dia":  # each entry is converted, and not each row
            return self._summed()._triplets()[2].sum(dtype=dtype)
        totals = self._times(np.ones(self.shape[0 if axis == 0 else 1], kind), transposed=axis == 0)
        if axis is None:
            return totals.sum(dtype=dtype)
        totals = totals if dtype is None else totals.astype(dtype)
        return totals if self._family.is_array else Matrix(A=totals[:, None] if axis else totals[None])

    def mean(self, axis: Any = None, dtype: Any = None, out: None = None) -> Any:
        m, n = self.shape
        found = self.sum(axis, None, out) / (m * n if checked_axis(axis) is None else self.shape[checked_axis(axis)])
        return found if dtype is None else found.astype(dtype)

    def diagonal(self, k: int = 0) -> NDArray:
        found: NDArray = kernels.diagonal(self._entries(), k)
        return found

    def trace(self, offset: int = 0) -> Any:
        return self.diagonal(offset).sum()

    def nonzero(self) -> tuple[NDArray, NDArray]:
        rows, columns, values = (self.tocsr() if self.format in ("csc", "dia", "lil") else self)._triplets()
        places = np.flatnonzero(values)
        return taken(rows, places), taken(columns, places)

    def count_nonzero(self, axis: Any = None) -> Any:
        rows, columns = self._summed().nonzero()
        axis = checked_axis(axis)
        return (
            np.intp(len(rows)) if axis is None else np.bincount(rows if axis else columns, None, self.shape[1 - axis])
        )

    def setdiag(self, values: Any, k: int = 0) -> None:
        (m, n), given = self.shape, np.asarray(as_dense(values), self.dtype)
        top, left = max(-k, 0), max(k, 0)
        if k != 0 and not -m < k < n:
            raise ValueError("the matrix has no diagonal `k`")
        count = min(m - top, n - left)
        given = given[:count].copy() if given.ndim else np.full(count, given)
        places = np.arange(len(given))
        self._set_diagonal(top + places, left + places, given, k)

    def _set_diagonal(self, rows: NDArray, columns: NDArray, values: NDArray, k: int) -> None:
        raise NotImplementedError


class FlatData(Sparse):
    """A format whose `data` is a vector with a value for each entry: COO, CSC or CSR."""

    @property
    def data(self) -> Any:
        return self._raw(self._data)

    @data.setter
    def data(self, data: NDArray) -> None:
        self._data = self._raw(np.asarray(data))

    def _extreme(self, reduction: Function, axis: Any, out: None) -> Any:
        if axis is not None or out is not None:
            refuse("`max` and `min` of a sparse matrix compile only without an axis", IN_PYTHON)
        values, (m, n) = self._summed()._triplets()[2], self.shape
        return reduction(values) if len(values) == m * n else reduction(values, initial=0)

    def max(self, axis: None = None, out: None = None) -> Any:
        return self._extreme(np.max, axis, out)

    def min(self, axis: None = None, out: None = None) -> Any:
        return self._extreme(np.min, axis, out)


@functools.cache
def _empty(kind: type) -> dict[str, Any]:
    return dict(vars(kind((0, 0))))
