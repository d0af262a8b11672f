"""Sums, products and comparisons of sparse matrices. Each result has the format that SciPy gives it."""

from __future__ import annotations

from typing import Any

import numpy as np

from tanjit.lib.derivatives import varies
from tanjit.lib.scipy.sparse import kernels
from tanjit.lib.scipy.sparse.base import IN_PYTHON, KEEPING_ZERO, Sparse, as_dense, is_scalar
from tanjit.lib.scipy.sparse.dense_matrices import Matrix, plain
from tanjit.lib.scipy.sparse.patterns import added_at, alike, compress
from tanjit.lib.signatures import Function
from tanjit.lib.staging import known, refuse

COMPILED = True


class Arithmetic(Sparse):
    @property
    def _compressed_format(self) -> str:
        return "csc" if self.format == "csc" else "csr"

    def _combined(self, other: Sparse, operation: Function, *, needs_both: bool = False) -> Any:
        """`operation` at each place where either has an entry."""
        if self.shape != other.shape:
            raise ValueError("inconsistent shapes")
        format, dtype = self._compressed_format, self._family._indexed_by(self._index_dtype, other._index_dtype)
        ours, theirs, axis = self._triplets(), other._triplets(), int(format == "csc")
        major, minor = [np.concatenate((ours[k], theirs[k])) for k in (axis, 1 - axis)]
        indptr, indices, slots = compress(major, minor, self.shape[axis], self.shape[1 - axis], dtype)
        count = len(ours[2])
        parts = (alike(slots[:count], ours[2]), ours[2]), (alike(slots[count:], theirs[2]), theirs[2])
        data = operation(*[added_at(values, places, indices) for places, values in parts])
        made = getattr(self._family, format)(data, indices, indptr, self.shape, False)
        if needs_both:
            left, right = [added_at(np.ones(len(places), np.bool_), places, indices) for places, _ in parts]
            return made._pruned(left & right)
        return made._pruned()

    def _added(self, other: Any, operation: Function, *, reflected: bool = False) -> Any:
        if isinstance(other, Sparse) and not reflected:
            return self._combined(other, operation)
        if is_scalar(other):
            if other != 0:
                raise NotImplementedError("only the scalar zero can be added to a sparse matrix")
            if varies(other):
                raise ValueError("a zero that is added to a sparse matrix has a derivative, which would be dense")
            return -self if reflected else self.copy()
        if not isinstance(other, np.ndarray):
            as_dense(other)
            return NotImplemented
        dense, given = self.toarray(), np.broadcast_to(plain(other), self.shape)
        found = operation(given, dense) if reflected else operation(dense, given)
        return self._family._dense(found)

    def __add__(self, other: Any) -> Any:
        return self._added(other, np.add)

    def __radd__(self, other: Any) -> Any:
        return self._added(other, np.add)

    def __sub__(self, other: Any) -> Any:
        return self._added(other, np.subtract)

    def __rsub__(self, other: Any) -> Any:
        return self._added(other, np.subtract, reflected=True)

    def __neg__(self) -> Any:
        return self._for_arithmetic()._mapped(np.negative)

    def _elementwise(self, function: Function) -> Any:
        return self._for_arithmetic()._summed()._mapped(function)

    def __abs__(self) -> Any:
        return self._elementwise(np.abs)

    def power(self, n: Any, dtype: Any = None) -> Any:
        if not is_scalar(n) or n == 0:
            raise NotImplementedError("the power of a sparse matrix's entries must be a number other than zero")
        summed = self._for_arithmetic()._summed()
        data = summed._data if dtype is None else summed._data.astype(dtype)
        if summed._padded and n < 0:
            return summed._with_data(np.where(data == 0, 0, np.where(data == 0, 1, data) ** n))
        return summed._with_data(data**n)

    def multiply(self, other: Any) -> Any:
        if is_scalar(other):
            return self._mapped(lambda x: x * other)
        if isinstance(other, Sparse):
            if not known(self.shape == other.shape, "whether two sparse matrices are broadcast"):
                refuse("broadcasting two sparse matrices can't be compiled", "Make the smaller one dense.")
            return self._combined(other, np.multiply, needs_both=True)
        factors, old = np.atleast_2d(as_dense(other)), self.tocoo()
        if factors.ndim > 2 or factors.shape == (1, 1) or np.broadcast_shapes(factors.shape, self.shape) != self.shape:
            refuse("broadcasting a sparse matrix can't be compiled", IN_PYTHON)
        return old._with_data(old._data * alike(np.broadcast_to(factors, self.shape)[old._coords], old._data))

    def __truediv__(self, other: Any) -> Any:
        if not is_scalar(other):
            return self.multiply(np.divide(1, as_dense(other)))
        dtype = np.float64 if np.can_cast(self.dtype, np.float64) else self.dtype
        return self._mapped(lambda x: x.astype(dtype) * (1 / other))

    def __imul__(self, other: Any) -> Any:
        if not is_scalar(other):
            return NotImplemented
        np.multiply(self._data, other, out=self._data)
        return self

    def __itruediv__(self, other: Any) -> Any:
        return self.__imul__(1.0 / other) if is_scalar(other) else NotImplemented

    def _clamped(self, other: Any, operation: Function) -> Any:
        if isinstance(other, Sparse):
            return self._combined(other, operation)
        if not is_scalar(other):
            return self._family._dense(operation(self.toarray(), as_dense(other)))
        if operation(0, other) or (varies(other) and operation in (np.maximum, np.minimum) and other == 0):
            refuse("this operation can't be compiled, since its result would be dense", "Use `toarray`.")
        return self._converted(self._compressed_format)._mapped(lambda x: operation(x, other))._pruned()

    def maximum(self, other: Any) -> Any:
        return self._clamped(other, np.maximum)

    def minimum(self, other: Any) -> Any:
        return self._clamped(other, np.minimum)

    def __lt__(self, other: Any) -> Any:
        return self._clamped(other, np.less)

    def __gt__(self, other: Any) -> Any:
        return self._clamped(other, np.greater)

    def __ne__(self, other: Any) -> Any:
        return self._clamped(other, np.not_equal)

    def __le__(self, other: Any) -> Any:
        return self._compared(other, np.less_equal)

    def __ge__(self, other: Any) -> Any:
        return self._compared(other, np.greater_equal)

    def __eq__(self, other: Any) -> Any:
        return self._compared(other, np.equal)

    def _compared(self, other: Any, operation: Function) -> Any:
        if isinstance(other, Sparse):
            refuse("this comparison can't be compiled, since its result would be dense", "Use `!=`, `<` or `>`.")
        return self._clamped(other, operation)

    # Products

    def _times_sparse(self, other: Sparse) -> Any:
        format, dtype = self._compressed_format, self._family._indexed_by(self._index_dtype, other._index_dtype)
        left, right = [(x._data, x._indices, x._indptr) for x in (self.asformat(format), other.asformat(format))]
        m, n = self.shape[0], other.shape[1]
        found = kernels.multiplied(*((left, right, n) if format == "csr" else (right, left, m)), dtype)
        return getattr(self._family, format)(*found, (m, n), False)._pruned()

    def __matmul__(self, other: Any) -> Any:
        if is_scalar(other):
            raise ValueError("`@` takes no scalar: multiply with `*`")
        if not isinstance(other, Sparse):
            y = self._times(as_dense(other))
            return self._family._dense(y) if isinstance(other, Matrix) else y
        if self.shape[1] != other.shape[0]:
            raise ValueError("matmul: dimension mismatch")
        return self._times_sparse(other)

    def __rmatmul__(self, other: Any) -> Any:
        if is_scalar(other):
            raise ValueError("`@` takes no scalar: multiply with `*`")
        y = self._times(as_dense(other).T, transposed=True).T
        return self._family._dense(y) if isinstance(other, Matrix) else y

    def dot(self, other: Any) -> Any:
        return self.multiply(other) if np.isscalar(other) else self @ other


def _applying(function: Function) -> Function:
    return lambda self: self._elementwise(function)


for _name in KEEPING_ZERO:
    setattr(Arithmetic, _name, _applying(getattr(np, _name)))
