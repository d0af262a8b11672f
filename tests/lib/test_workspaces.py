"""Each routine of LAPACK gets the workspace that it asks for, and a long matrix does not get many times its size."""

import ctypes

import numpy as np
import pytest
import scipy.linalg
from oracle import source_of, uniform

import tanjit as tj
from tanjit.backends.cpu.engine import engine
from tanjit.core import blas_symbols
from tanjit.core.routines import lapack

# The places of the workspaces whose length can be asked for. Each is followed by that length.
WORKSPACES = {
    **dict.fromkeys(("dgeqrf", "zgeqrf"), (5,)),
    **dict.fromkeys(("dorgqr", "zungqr"), (6,)),
    **dict.fromkeys(("dgesdd", "zgesdd"), (10,)),
    "dsyevd": (6, 8),
    "zheevd": (6, 8, 10),
    "dsyevr": (16, 18),
    "zheevr": (16, 18, 20),
    "dgeev": (11,),
    "zgeev": (10,),
}
SHAPES = [(9, 9), (60, 60), (105, 60), (60, 115), (400, 40), (9, 400)]
IS_OPENBLAS = "openblas" in str(np.show_config("dicts")["Build Dependencies"]["lapack"]["name"])


def preferred(symbol, arguments):
    """By LAPACK's own query, which is a call with -1 for each length."""
    arguments = [x.copy("F") for x in arguments]
    for k in WORKSPACES[symbol]:
        arguments[k + 1][...] = -1
    words = [x.ctypes.data for x in arguments] + [1] * sum(x.dtype.kind == "S" for x in arguments)
    ctypes.CFUNCTYPE(None, *[ctypes.c_size_t] * len(words))(blas_symbols.address(symbol))(*words)
    return [int(arguments[k][0].real) for k in WORKSPACES[symbol]]


def square(a):
    return a[: min(a.shape), : min(a.shape)]


@pytest.mark.parametrize("unit", [1.0, 1 + 1j], ids=["real", "complex"])
@pytest.mark.parametrize(
    "f",
    [
        lambda a: np.linalg.svd(a, compute_uv=False),
        lambda a: np.linalg.svd(a, full_matrices=False)[1],
        lambda a: np.linalg.svd(a)[1],
        lambda a: np.abs(np.linalg.qr(a)[0]),
        lambda a: np.abs(np.linalg.qr(a, "complete")[0][:, :9]),
        lambda a: np.linalg.eigvalsh(square(a)),
        lambda a: np.linalg.eigh(square(a))[0],
        lambda a: scipy.linalg.eigh(square(a))[0],
        lambda a: np.abs(np.linalg.eigvals(square(a))).max(),
        lambda a: np.abs(np.linalg.eig(square(a))[0]).max(),
    ],
    ids=source_of,
)
def test_a_routine_has_the_workspace_that_it_asks_for(f, unit, monkeypatch):
    """MKL asks for more than the manual does, by the processor and the threads. There, it is enough to be right."""
    calls = []
    monkeypatch.setattr(lapack, "require_room", lambda symbol, arguments, _: calls.append((symbol, arguments)))
    compiled = tj.jit(f)
    for shape in SHAPES:
        a = uniform(*shape) * unit
        np.testing.assert_allclose(compiled(a), f(a), 1e-9, 1e-9)
        tj.ir.func(tj.code_typed(f, a))(None, a)
    asked = [(symbol, arguments) for symbol, arguments in calls if symbol in WORKSPACES]
    assert len(asked) >= len(SHAPES)
    for symbol, arguments in asked if IS_OPENBLAS else ():
        for k, length in zip(WORKSPACES[symbol], preferred(symbol, arguments)):
            # The query counts whole blocks of 32 reflectors, where there may be fewer.
            fraction = min(arguments[0], arguments[1], 32) / 32 if symbol.endswith("geqrf") else 1
            fraction = min(arguments[2], 32) / 32 if symbol.endswith("gqr") else fraction
            assert arguments[k].size >= arguments[k + 1] >= length * fraction, symbol


@pytest.mark.parametrize("unit", [1.0, 1 + 1j], ids=["real", "complex"])
@pytest.mark.parametrize(
    "f",
    [
        lambda a: np.linalg.svd(a, compute_uv=False),
        lambda a: np.linalg.svd(a.T, full_matrices=False)[1],
        lambda a: np.linalg.lstsq(a, a[:, 0])[0],
        lambda a: np.linalg.qr(a.T)[0],
    ],
    ids=source_of,
)
def test_a_long_matrix_takes_a_few_times_its_own_size(f, unit):
    a, compiled = uniform(200_000, 2) * unit, tj.jit(f)
    compiled(a)
    engine().peak_bytes.value = 0
    np.testing.assert_allclose(compiled(a), f(a), 1e-9, 1e-9)
    assert 0 < engine().peak_bytes.value < 10 * a.nbytes
