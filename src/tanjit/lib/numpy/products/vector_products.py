"""`np.matvec` and `np.vecmat`, on stacks of operands. NumPy has them from 2.2 on."""

from __future__ import annotations

from typing import Any

import numpy as np

from tanjit.lib.registry import declare
from tanjit.lib.signatures import ArrayLike, Out

COMPILED = True


def _checked(matrix: ArrayLike, vector: ArrayLike) -> tuple[Any, Any]:
    if np.ndim(matrix) < 2 or np.ndim(vector) < 1:
        raise ValueError("an operand has too few dimensions")
    return np.asarray(matrix), np.asarray(vector)


def _delivered(product: ArrayLike, out: Out) -> Any:
    if out is None:
        return product
    target = out[0] if isinstance(out, tuple) else out
    np.copyto(target, product)
    return target


def _matvec(x1: ArrayLike, x2: ArrayLike, /, out: Out = None) -> Any:
    matrix, vector = _checked(x1, x2)
    return _delivered((matrix @ vector[..., None])[..., 0], out)


def _vecmat(x1: ArrayLike, x2: ArrayLike, /, out: Out = None) -> Any:
    matrix, vector = _checked(x2, x1)
    row = vector.conj() if vector.dtype.kind == "c" else vector
    return _delivered((row[..., None, :] @ matrix)[..., 0, :], out)


for _name, _f in (("matvec", _matvec), ("vecmat", _vecmat)):
    if hasattr(np, _name):
        declare(getattr(np, _name), rewrite=_f)
