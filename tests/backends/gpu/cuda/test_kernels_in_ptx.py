"""What the PTX dialect does in its own way."""

import re

import numpy as np
import pytest
from on_device import agrees, on_device

import tanjit as tj

pytestmark = pytest.mark.cuda
rng = np.random.default_rng(0)


def test_warps_reduce_every_type_in_groups_of_every_size():
    def totals(x, z):
        small = (9 * x).astype(np.int8)
        return np.sum(x), np.min(x), np.sum(z), small.max(), np.all(x < 3), x.astype(np.float16).max()

    compiled = agrees(totals, *((x := rng.normal(size=n), x * (1 + 2j)) for n in (5, 8, 17, 32, 33, 700, 40_000)))
    assert "shfl.sync" in tj.code_ptx(compiled, x, x * 1j)


def test_a_scatter_adds_by_one_atomic_instruction():
    def scatter(at, x):
        np.add.at(sums := np.zeros(5000, x.dtype), at, x)
        return sums

    at, x = rng.integers(0, 5000, 9000), rng.integers(-99, 99, 9000)
    for dtype, instruction in ((np.float64, "add.f64"), (np.float32, "add.f32"), (np.int64, "add.u64")):
        compiled = agrees(scatter, (at, x.astype(dtype)))
        assert re.search(rf"(atom|red)\S*\.{instruction}", tj.code_ptx(compiled, at, x.astype(dtype)))
    for term in (np.float32(3), np.float32(1e-44)):  # the instruction for float32 would flush the second
        np.testing.assert_array_equal(
            on_device(scatter)(at, np.full(9000, term)), np.bincount(at, minlength=5000).astype("f") * term
        )


def test_a_shift_by_more_than_32_bits_can_hold():
    x, by = np.full(9, 5, np.uint64), np.array([0, 1, 63, 64, 2**32, 2**32 + 1, 2**63, 2**64 - 1, 2], np.uint64)
    agrees(lambda x, by: (x << by, x >> by, x.view(np.int64) >> by.view(np.int64)), (x, by))
