"""Fourier transforms in blocks of lines, at sizes where the blocks, the copies and the threads all act."""

import subprocess
import sys
import textwrap

import numpy as np
import pytest
from oracle import assert_same, check_gradient, uniform

import tanjit as tj

pytestmark = pytest.mark.usefixtures("four_threads")


def complexes(*shape):
    return uniform(*shape) + 1j * uniform(*shape, seed=1)


def transforms(z, n):
    middle = [f(z, n, 1, "ortho") for f in (np.fft.fft, np.fft.irfft)] + [np.fft.rfft(z.real, n, 1, "forward")]
    return *middle, np.fft.ifftn(z), np.fft.rfft(z.imag, n, 0), np.fft.irfft(z, n)


@pytest.mark.parametrize("dtype", [np.complex128, np.complex64])
def test_every_shape_gives_numpys_answer_with_the_same_bits_on_any_number_of_threads(dtype):
    compiled = tj.jit(transforms)
    # Columns that conflict in the cache, in whole and ragged blocks; columns that don't; a short last axis.
    for shape, n in [((5, 128, 64), 128), ((6, 90, 96), 100), ((5, 101, 77), 63), ((900, 9, 5), 6), ((5, 6, 7), 1)]:
        z, runs = complexes(*shape).astype(dtype), []
        for threads in (1, 3, 4):
            tj.set_num_threads(threads)
            runs.append(compiled(z, n))
        assert_same(runs[0], transforms(z, n), ulps=256)
        assert len({b"".join(x.tobytes() for x in run) for run in runs}) == 1


def test_an_empty_axis_is_padded_with_zeros_and_an_empty_batch_gives_nothing():
    compiled = tj.jit(lambda z, n: (np.fft.fft(z, n, 0), np.fft.irfft(z, n, 0), np.fft.rfft(z.real, n, 0)))
    for rows, columns in [(0, 4096), (6, 0)]:
        zeros = np.zeros((6, columns), complex), np.zeros((6, columns)), np.zeros((4, columns), complex)
        assert_same(compiled(np.ones((rows, columns), complex), 6), zeros)


def test_axes_that_repeat_or_change_length_are_taken_one_at_a_time():
    def f(z):
        return np.fft.fftn(z, (3, 5, 2), (0, 1, 0)), np.fft.ifftn(z, axes=(1, 0, 1)), np.fft.fft2(z, (-1, 7))

    z = complexes(4, 5)
    assert_same(tj.jit(f)(z), f(z))
    check_gradient(lambda z: sum(np.sum(np.sin(x.real + 2 * x.imag)) for x in f(z)), z)


def test_a_loop_of_long_transforms_has_the_threads():
    def f(a):
        total = 0.0
        for row in a:
            total += np.fft.rfft(row)[3].real ** 2
        return total

    a = uniform(200, 5000)
    assert "parallel=True" in str(tj.code_optimized(f, a))
    assert_same(tj.jit(f)(a), f(a), ulps=4096)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_plan_that_does_not_fit_in_memory_is_an_error_on_any_thread(tmp_path):
    script = """
        import resource
        import numpy as np
        import tanjit as tj

        tj.set_num_threads(2)
        f, z, prime = tj.jit(lambda z, n: np.fft.fft(z, n)), np.ones((8, 5), complex), 2_000_003
        expected = f(z, 30_000)
        held = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (held + 8 * 16 * prime + 50_000_000,) * 2)
        try:
            f(z, prime)
        except MemoryError as error:
            print(error)
        print(np.array_equal(f(z, 30_000), expected))
    """
    (file := tmp_path / "limited.py").write_text(textwrap.dedent(script))
    said = subprocess.run([sys.executable, file], capture_output=True, text=True, timeout=100, check=True).stdout
    assert said.splitlines() == ["unable to allocate a Fourier transform's plan", "True"]
