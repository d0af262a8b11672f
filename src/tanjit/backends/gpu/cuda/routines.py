"""cuBLAS, cuSOLVER and cuFFT, through CuPy, on the arena's own memory.

A routine may decline, as for a singular matrix. The CPU then runs it, so what LAPACK reports is always LAPACK's.
Eigenvectors, QR and SVD stay there, since their signs would differ.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tanjit.backends.gpu.spans import Span
from tanjit.core.routines import Routine
from tanjit.core.routines.fourier import Fourier
from tanjit.core.routines.lapack import Fortran

if TYPE_CHECKING:
    from tanjit.backends.gpu.cuda.device import Device, Owned


def _linalg() -> Any:
    return importlib.import_module("cupyx.scipy.linalg")


def _getrf(cupy: Any, m: int, n: int, a: Any, lda: int, pivots: Any, info: Any) -> bool:
    if (m, n) != a.shape:
        return False
    with warnings.catch_warnings(action="ignore"):  # of a singular matrix
        a[...], rows = _linalg().lu_factor(a, check_finite=False)
    pivots[...] = rows + 1
    return bool(a.diagonal().all())


def _getrs(cupy: Any, trans: str, n: int, count: int, a: Any, lda: int, pivots: Any, b: Any, *_: Any) -> bool:
    if ((n, n), (n, count)) != (a.shape, b.shape):
        return False
    b[...] = _linalg().lu_solve((a, (pivots - 1).astype(np.int32)), b, "NTC".index(trans), check_finite=False)
    return True


def _potrf(cupy: Any, triangle: str, n: int, a: Any, *_: Any) -> bool:
    """The other triangle stays as it was. The transpose of a Hermitian matrix has the conjugate factor."""
    lower = a if triangle == "L" else a.T
    if (n, n) != a.shape:
        return False
    try:
        with importlib.import_module("cupyx").errstate(linalg="raise"):
            lower[...] = cupy.linalg.cholesky(lower) + cupy.triu(lower, 1)
    except np.linalg.LinAlgError:
        return False
    return True


def _trsm(cupy: Any, side: str, triangle: str, trans: str, diagonal: str, m: int, n: int, *rest: Any) -> bool:
    scale, a, _, b, _ = rest
    if side != "L" or scale != 1 or ((m, m), (m, n)) != (a.shape, b.shape):
        return False
    b[...] = _linalg().solve_triangular(a, b, trans, lower=triangle == "L", unit_diagonal=diagonal == "U")
    return True


_LAPACK: dict[str, Callable[..., bool]] = {"getrf": _getrf, "getrs": _getrs, "potrf": _potrf, "trsm": _trsm}
"""Each takes LAPACK's own arguments."""


def _fortran(cupy: Any, routine: Fortran, operands: Sequence[Any], results: Sequence[Any]) -> bool:
    for result, start in zip(results, routine.starts):
        if start is not None:
            result[...] = operands[start]
    given = routine.bind(operands.__getitem__, results)
    return _LAPACK[str(routine.symbol)[1:]](cupy, *given) and bool(cupy.isfinite(results[0]).all())


def _fourier(cupy: Any, routine: Fourier, operands: Sequence[Any], results: Sequence[Any]) -> bool:
    (x, n), (first, *others) = operands[:2], routine.axes
    n = int(n)
    if routine.kind == "irfft":  # NumPy ignores these parts, and cuFFT takes them to be zero
        x = x.copy()
        for k in {0, n // 2 * (n % 2 == 0)} & set(range(x.shape[first])):
            x.imag[(slice(None),) * first + (k,)] = 0
    if others and n == x.shape[first] and len({first, *others}) == len(routine.axes):
        results[0][...] = getattr(cupy.fft, f"{routine.kind}n")(x, axes=sorted(routine.axes), norm=routine.norm)
        return True
    for axis, length in zip(routine.axes, [n, *[None] * len(others)]):
        x = getattr(cupy.fft, routine.kind)(x, length, axis, routine.norm)
    results[0][...] = x
    return True


@functools.cache
def _is_installed() -> bool:
    return importlib.util.find_spec("cupy") is not None


def has(routine: Routine) -> bool:
    is_known = isinstance(routine, Fourier) or (isinstance(routine, Fortran) and str(routine.symbol)[1:] in _LAPACK)
    return is_known and _is_installed()


@contextlib.contextmanager
def _lending(device: Device, buffer: Owned, size: int) -> Iterator[tuple[Any, Callable[[Any], Any]]]:
    """CuPy, and the way from a span to its array. It works on its own stream, between two waits."""
    cupy = importlib.import_module("cupy")
    device.wait()
    with cupy.cuda.Device(device.ordinal):
        memory = cupy.cuda.UnownedMemory(buffer.handle, size, buffer, device.ordinal)

        def array(x: Any) -> Any:
            is_array = isinstance(x, Span)
            return (
                cupy.ndarray(x.shape, x.dtype, cupy.cuda.MemoryPointer(memory, x.start), x.strides) if is_array else x
            )

        try:
            yield cupy, array
        finally:
            cupy.cuda.get_current_stream().synchronize()


def multiply(device: Device, buffer: Owned, size: int, spans: Sequence[Span]) -> bool:
    if spans[0].dtype.char not in "fdFD" or not _is_installed():
        return False
    with _lending(device, buffer, size) as (cupy, array):
        out, a, b = map(array, spans)
        out[...] = cupy.matmul(a, b)
    return True


def run(
    device: Device, buffer: Owned, size: int, routine: Routine, operands: Sequence[Any], results: Sequence[Any]
) -> bool:
    with _lending(device, buffer, size) as (cupy, array):
        given = [*map(array, operands)], [*map(array, results)]
        if isinstance(routine, Fortran):
            return _fortran(cupy, routine, *given)
        assert isinstance(routine, Fourier)
        return _fourier(cupy, routine, *given)
