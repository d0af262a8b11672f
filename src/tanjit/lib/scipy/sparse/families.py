"""What tells SciPy's sparse arrays from its sparse matrices: `*`, `**`, dense results, and the width of indices."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import scipy.sparse

from tanjit.lib.python.collections import T, imitates
from tanjit.lib.scipy.sparse.base import Shape, Triplets, checked_axis, is_scalar
from tanjit.lib.scipy.sparse.dense_matrices import as_matrix
from tanjit.lib.signatures import NDArray
from tanjit.lib.staging import known

COMPILED = True


class _Family:
    """The arrays or the matrices. Each has its classes by their formats, as attributes."""

    is_array: ClassVar[bool]
    _family: ClassVar[Any]
    coo: ClassVar[Any]
    csc: ClassVar[Any]
    csr: ClassVar[Any]
    dia: ClassVar[Any]
    lil: ClassVar[Any]

    @classmethod
    def _indexed_by(cls, *dtypes: Any) -> Any:
        """As in SciPy, an array keeps indices of 64 bits and a matrix does not."""
        is_wide = cls.is_array and not all([np.can_cast(x, np.int32) for x in dtypes])
        return np.int64 if is_wide else np.int32

    @classmethod
    def _assembled_as(cls, format: str, triplets: Triplets, shape: Shape, dtype: Any, padded: bool) -> Any:
        return getattr(cls, format)._of_triplets(triplets, shape, cls._indexed_by(dtype), padded)


class AsArray(_Family):
    is_array = True

    @staticmethod
    def _dense(x: NDArray) -> NDArray:
        return x

    def __mul__(self: Any, other: Any) -> Any:
        return self.multiply(other)

    def __rmul__(self: Any, other: Any) -> Any:
        return self.multiply(other)

    def __pow__(self: Any, n: Any) -> Any:
        return self.power(n)


class AsMatrix(_Family):
    is_array = False
    _dense = staticmethod(as_matrix)

    def __mul__(self: Any, other: Any) -> Any:
        return self.multiply(other) if is_scalar(other) else self @ other

    def __rmul__(self: Any, other: Any) -> Any:
        return self.multiply(other) if is_scalar(other) else self.__rmatmul__(other)

    def __pow__(self: Any, n: Any) -> Any:
        if self.shape[0] != self.shape[1]:
            raise TypeError("only a square sparse matrix has powers")
        if not isinstance(n, int | np.integer) or known(n, "the power of a sparse matrix") < 0:
            raise ValueError("exponent must be an integer that is not negative")
        if n == 0:
            return scipy.sparse.eye_array(self.shape[0], dtype=self.dtype)
        total = self.copy()
        for _ in (None,) * (known(n, "the power of a sparse matrix") - 1):
            total = total @ self
        return total

    def get_shape(self: Any) -> Any:
        return self.shape

    def getformat(self: Any) -> Any:
        return self.format

    def asfptype(self: Any) -> Any:
        return self if self.dtype.kind in "fc" else self.astype(np.result_type(self.dtype, np.float32))

    def getH(self: Any) -> Any:
        return self.conjugate().transpose()

    def getnnz(self: Any, axis: Any = None) -> Any:
        if axis is None:
            return self.nnz
        other = 1 - checked_axis(axis)
        return self._raw(np.bincount(self._triplets()[other], minlength=self.shape[other]))

    def getrow(self: Any, i: int) -> Any:
        return (self if self.format == "lil" else self.tocsr())[i, :]

    def getcol(self: Any, j: int) -> Any:
        return self.asformat(self._compressed_format)[:, j]


AsArray._family, AsMatrix._family = AsArray, AsMatrix


def _is_adoptable(x: Any) -> bool:
    return len(x.shape) == 2 and max(x.shape) < 2**31 and x.dtype.char not in "gG" and x.dtype.isnative


def sparse_class(attributes: dict[str, Any], *, makes: bool = True) -> Callable[[T], T]:
    """Register the imitation of the class of its format and family. Compiled code `makes` that one, or only adopts."""

    def register(kind: Any) -> Any:
        if makes:
            setattr(kind._family, kind.format, kind)
        kind.adopts = staticmethod(_is_adoptable)
        original = getattr(scipy.sparse, f"{kind.format}_{'array' if kind.is_array else 'matrix'}")
        return imitates(original, **attributes)(kind)

    return register
