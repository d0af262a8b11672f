"""Random subscripts, read and written, against NumPy. `TANJIT_RANDOM_KEYS` sets how many."""

import os

import numpy as np
import pytest
from lib.harness import Case, check_gradient, check_values, floats
from oracle import agree

import tanjit as tj

ALL_DERIVED = "nan resized strided empty"


def random_part(rng, n):
    """One part of a key, for an axis of extent `n`. A few are out of bounds."""
    reach = n + (rng.random() < 0.05)

    def bound():
        return None if rng.random() < 0.4 else int(rng.integers(-n - 2, n + 3))

    def places(*shape):
        return rng.integers(-reach, reach, shape)

    makers = [
        lambda: int(places()),
        lambda: slice(bound(), bound(), [None, 2, -1, -3][rng.integers(4)]),
        lambda: slice(None),
        lambda: slice(None),
        lambda: None,
        lambda: ...,
        lambda: places(2),
        lambda: places(2).tolist(),
        lambda: places(3, 1).astype(np.int8),
        lambda: places(rng.integers(2)),
        lambda: np.array(places()),
        lambda: rng.permutation(reach) < 2,
        lambda: [True, False, np.True_, np.array(True)][rng.integers(4)],
    ]
    return makers[rng.integers(len(makers))]()


def random_key(rng, shape):
    parts, axis = [], 0
    while axis < len(shape) and (not parts or rng.random() < 0.8):
        if rng.random() < 0.1:
            parts.append(rng.random(shape[axis : axis + 2]) < 0.3)
            axis += 2
            continue
        parts.append(part := random_part(rng, shape[axis]))
        axis += not (part is None or part is ... or (np.ndim(part) == 0 and np.asarray(part).dtype == bool))
    return tuple(parts)


def read_and_write(a, b, key):
    picked = a[key]
    b[key] = 2 * picked
    return picked


@pytest.mark.parametrize("seed", range(int(os.environ.get("TANJIT_RANDOM_KEYS", 40))))
def test_a_random_key_reads_and_writes_what_numpy_does(seed):
    rng = np.random.default_rng(seed)
    shape = [(6,), (5, 6), (5, 3, 6), (5, 6, 7), (2, 5, 6, 3)][seed % 5]
    args = np.asarray(floats(*shape), order=rng.choice(["C", "F"])), floats(*shape, seed=1), random_key(rng, shape)
    try:
        picked, raises = args[0][args[2]], None
    except IndexError:
        picked, raises = (), IndexError
    case = Case([], read_and_write, *args, without=ALL_DERIVED, raises=raises, layout=np.size(picked) > 0)
    check_values(case)
    if seed % 4 == 0 and not raises:
        check_gradient(case)


def assign(a, key, x):
    a[key] = x


@pytest.mark.parametrize(
    ("key", "x", "error"),
    [
        (floats(5, 6) > 0, np.ones((1, 1)), TypeError),
        (floats(5, 6) > 0, np.ones(2), ValueError),
        (np.array([0, 1]), np.ones(5), ValueError),
        (np.array([0.0]), 1.0, IndexError),
        (1.5, 1.0, IndexError),
        ((0, 0), np.ones(2), ValueError),
        ((np.array([0, 1]), np.array([0, 1, 2])), 1.0, IndexError),
        (np.array([0, 5]), 1.0, IndexError),
    ],
)
def test_a_bad_assignment_raises_and_writes_nothing(key, x, error):
    for function in (assign, tj.jit(assign)):
        a = floats(5, 6)
        with pytest.raises(error):
            function(a, key, x)
        np.testing.assert_array_equal(a, floats(5, 6))


def test_a_mask_of_no_dimensions_selects_all_or_nothing():
    def clipped(x):
        x = np.asarray(x)
        x[x < 0] = 0
        return x, x[x > 1]

    check_values(Case([], clipped, -1.5, also=[(0.5,), (2.0,)]))


def test_indices_that_select_nothing_are_not_checked():
    check_values(Case([], lambda a, i, j: a[i, j], floats(5, 6), np.array([99]), np.zeros(0, int)))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("dtype", [bool, float])
@pytest.mark.parametrize("key", [1, (..., 1)], ids=["element", "view"])
def test_an_array_of_one_element_is_stored_where_numpy_takes_it(key, dtype):
    def store(a, x):
        a[key] = x

    agree(store, (np.zeros(3, dtype), np.ones(1)), (np.zeros(3, dtype), np.ones(2)), raises=True)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda k, low, high: k % high,
        lambda k, low, high: np.minimum(np.maximum(k, low), high - 1),
    ],
)
def test_wrapped_and_clipped_indices_are_checked_only_in_calls_that_need_it(wrap):
    def f(a, k, low, high):
        return a[wrap(k, low, high)]

    a, k = np.arange(7.0), np.arange(-20, 20)
    assert "IndexError" not in str(tj.code_optimized(f, a, k, 0, 7))
    ends = [(0, 7), (0, 8), (0, 0), (0, -3), (0, -9), (-7, 7), (-8, 7), (9, 12)]
    agree(f, *((a, k, *pair) for pair in ends), (a[:0], k, 0, 0), raises=True)
