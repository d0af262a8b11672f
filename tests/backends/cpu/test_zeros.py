"""Zeros take memory only where they are written, and are zeros whatever their buffer held before."""

import numpy as np
import pytest
from oracle import agree, assert_same
from processes import measures_memory, resident

import tanjit as tj

LARGE = 40_000_000


def marked(n):
    table = np.zeros(n)
    table[n // 2] = 3.0
    return table


def totalled(n):
    first, second = np.zeros((2, n // 4), order="F"), np.zeros(n // 2, complex)
    first[1, 5:9] = 1.0
    second[7] = first.sum()
    return second


@measures_memory
@pytest.mark.parametrize(
    "make",
    [
        marked,
        totalled,
        lambda n: np.zeros_like(np.empty(n)),
        lambda n: np.bincount(np.array([1, n - 1])),
        lambda n: np.eye(n // 40, 40, k=2),
    ],
)
def test_zeros_that_are_never_written_take_no_memory(make):
    compiled = agree(make, (5000,))
    before = resident()
    for _ in range(3):  # the later calls are offered the first one's buffer
        result = compiled(LARGE)
        assert resident() - before < LARGE
        assert np.array_equal(np.flatnonzero(result), np.flatnonzero(make(LARGE)))
        del result


@measures_memory
def test_a_gradient_takes_memory_only_where_it_is_not_zero():
    gradient, x = tj.grad(lambda x, k: x[k] * x[k + 1]), marked(LARGE)
    assert_same(gradient(marked(100), 49), 3.0 * (np.arange(100) == 49))
    before = resident()
    found = gradient(x, LARGE // 2 - 1)
    assert resident() - before < LARGE
    assert list(np.flatnonzero(found)) == [LARGE // 2 - 1]


def litter(n, start, step):
    seen = 0
    for k in range(3):
        table = np.zeros(n, np.uint8)
        table[(start + k) % n] = 1
        seen += np.count_nonzero(table)
        table[start::step] = 255
        seen += int(table[start])
    return seen


@pytest.mark.usefixtures("four_threads")
def test_a_buffer_that_is_used_again_is_cleared():
    sizes = (1, 63, 131_071, 131_072, 1_000_003, 2**25 + 5)
    places = [(n, start, step) for n in sizes for start, step in ((0, 1), (n - 1, 1), (n // 3, 50_021))]
    agree(litter, *places)


def test_negative_zero_is_no_zero_of_the_allocators():
    assert np.signbit(tj.jit(lambda n: np.full(n, -0.0))(100_000)).all()


def test_a_stored_identity_matrix_has_its_diagonal_anywhere():
    def eyes(n, m, k):
        return np.eye(n, m, k, order="F"), np.eye(n, dtype=bool), np.eye(m, n, k, complex)

    agree(eyes, *((n, m, k) for n, m in ((300, 200), (0, 3), (2, 5)) for k in (-400, -1, 0, 3, 250)))


def test_a_fill_still_shares_the_loop_of_the_sum_that_follows():
    def shifted(x):
        total = np.zeros(len(x))
        total += x
        return total

    assert "zeroed" in str(tj.code_optimized(marked, 1000))
    assert "zeroed" not in str(tj.code_optimized(shifted, np.ones(1000)))
