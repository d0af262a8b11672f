"""How much workspace to give LAPACK: the least that its manual allows, and room for the blocked algorithms.

The tests hold these against the library's own answers. What depends on the longer side of a matrix is never more than
the size of the matrix or of a result.
"""

from __future__ import annotations

from tanjit.core import blas_symbols
from tanjit.core import elementwise as ew
from tanjit.core.nodes import Value, const
from tanjit.lib.numpy.linalg.algebra import Formula

_BLOCK = 64
"""Room for this many columns lets a routine use its blocked algorithm."""


def _at_most(x: Formula, limit: Formula | int) -> Formula:
    return x.apply(ew.MINIMUM, limit if isinstance(limit, Formula) else x.of(const(limit)))


def _passable(preferred: Formula, least: Formula) -> Value:
    """With 32-bit integers, only a routine whose least is too much has to fail."""
    if blas_symbols.integer_type() == "i64":
        return preferred.value
    return _at_most(preferred, blas_symbols.largest_integer()).apply(ew.MAXIMUM, least).value


def for_reflectors(columns: Formula, count: Formula) -> Value:
    """For `geqrf` and `orgqr`. A block has no more reflectors than there are."""
    return _passable((columns + 1) * _at_most(count + 1, _BLOCK), columns + 1)


def for_svd(small: Formula, large: Formula, job: str, is_complex: bool) -> tuple[Value, Value]:
    """The length of `work`, and of the `rwork` that a complex matrix needs.

    From about twice as long as it is wide, a matrix is first reduced to a square one.
    """
    near = _at_most(large, small * 2)
    least = small * 10 + large + 1
    preferred = least + (small + near) * _BLOCK
    if job == "N":
        return _passable(preferred, least), (small * 7 + 1).value
    square = small * small
    preferred = preferred + square * (1 if is_complex else 4) + large * _at_most(large if job == "A" else small, 32)
    least = least + (square if is_complex else (large * 2 < small * 3).choose(square * 3, square * 4))
    return _passable(preferred, least), (small * (small * 5 + near * 2 + 7) + 1).value
