"""A library function and its gradient store little more than the original does."""

import numpy as np
import pytest
from oracle import agree, check_gradient, uniform
from scipy.spatial import distance

import tanjit as tj
from tanjit.backends.cpu.engine import engine


def peak_bytes(f, *args):
    compiled = tj.jit(f)
    compiled(*args)
    engine().peak_bytes.value = 0
    compiled(*args)
    return engine().peak_bytes.value


@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
def test_gradient_of_pdist_stores_no_differences(metric):
    points = uniform(400, 100)
    stress = tj.grad(lambda x: np.sum((distance.pdist(x, metric) - 1) ** 2))
    assert 0 < peak_bytes(stress, points) < 10 * distance.pdist(points).nbytes


def test_pairs_need_no_arrays_of_indices():
    points = uniform(1000, 2)
    assert 0 < peak_bytes(lambda x: distance.squareform(distance.pdist(x)), points) < 1.8 * 8 * 1000**2


def test_pairs_are_in_order_across_blocks_of_rows():
    def both_ways(x):
        pairs = distance.pdist(x)
        return pairs, distance.squareform(pairs), distance.squareform(distance.squareform(pairs))

    agree(both_ways, *[(uniform(n, 5),) for n in (129, 64, 65, 7)])
    weights = uniform(70 * 69 // 2)
    check_gradient(lambda x: weights @ distance.pdist(x), uniform(70, 2))


def test_assignment_by_indices_stores_them_once():
    def scattered(out, rows, values):
        out[rows] = values
        np.maximum.at(out, rows, 0.0)

    out, rows = np.zeros((50, 60, 70)), np.arange(50)[::-1] // 2
    assert peak_bytes(scattered, out, rows, uniform(70)) < out.nbytes / 10
    agree(scattered, (out, rows, uniform(70)))
