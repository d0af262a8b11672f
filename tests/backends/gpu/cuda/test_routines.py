"""Large products, factorisations and transforms go to NVIDIA's libraries, if CuPy is installed."""

import numpy as np
import pytest
from mock_cuda import arrays
from on_device import assert_same, on_device, placed

import tanjit as tj

pytestmark = pytest.mark.cuda
random = np.random.default_rng(0).standard_normal
N = 130


@pytest.fixture
def called(device_name, request, monkeypatch):
    """The functions of CuPy's that the mock has run."""
    if device_name == "cuda":
        return pytest.importorskip("cupy") and None
    return arrays.install_routines(request.getfixturevalue("mock"), monkeypatch)


def check(called, names, f, *args):
    compiled = on_device(f)
    for _ in range(3):  # none may be replayed without its routines
        args = [1.5 * x for x in args]
        assert_same(compiled(*args), f(*args), 1e-9)
    assert called is None or called == set(names.split())


def test_large_products_go_to_the_library(called):
    check(called, "matmul", lambda a, b: (a.T @ b[::-1], a[:9] @ b), random((512, 512)), random((512, 520)))


def test_factorisations_and_their_gradients_go_to_the_library(called):
    def solved(a, b):
        hermitian = a + a.conj().T + N * np.eye(N)
        return np.sum(np.abs(np.linalg.solve(a, b) + np.linalg.cholesky(hermitian)[:, :5] * b))

    args = (1 + 0.5j) * random((N, N)) + 20 * np.eye(N), random((N, 5))
    check(called, "lu_factor lu_solve cholesky solve_triangular", tj.value_and_grad(solved, (0, 1)), *args)
    assert not any("on the host" in how for how in placed(solved, *args))


def test_what_lapack_would_report_comes_from_lapack(called):
    for f, a in ((np.linalg.inv, np.ones((N, N))), (np.linalg.cholesky, -np.eye(N))):
        with pytest.raises(np.linalg.LinAlgError):
            on_device(f)(a)
    assert on_device(np.linalg.det)(np.ones((N, N))) == 0


def test_transforms_of_lengths_that_our_kernels_lack_go_to_the_library(called):
    def transforms(x, z):
        for _ in range(2):
            z = np.fft.ifft2(np.fft.fft2(z, norm="ortho") * 0.5)
        return z, np.fft.rfft(x, 1021), np.fft.irfft(z, 2 * 131, 0), np.fft.irfft(z, 4 * 131 + 1)

    check(called, "fftn ifftn rfft irfft", transforms, random((20, 1000)), random((139, 139)) * (1 + 2j))
