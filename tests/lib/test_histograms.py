import numpy as np
import pytest
from oracle import agree


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_values_on_and_beside_edges_go_where_numpy_puts_them(dtype):
    def samples(low, width, bins):
        edges = np.histogram_bin_edges(np.array([low, low + width], dtype), bins)
        inner = edges[1:-1]
        beside = [inner + steps * np.spacing(inner) for steps in (-40, -3, -1, 1, 3, 40)]
        spread = np.random.default_rng(0).uniform(edges[0], edges[-1], 3000).astype(dtype)
        return np.clip(np.concatenate([edges, spread, *beside]), edges[0], edges[-1]), bins

    cases = [samples(*case) for case in ((0, 1, 10), (-3.3, 7.1, 997), (1000.1, 0.7, 300), (-1e-30, 3e-30, 49))]
    agree(lambda a, bins: np.histogram(a, bins, weights=np.arange(len(a))), *cases)
