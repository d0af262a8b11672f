import numpy as np
from numpy.testing import assert_array_equal
from oracle import check_gradient, uniform

import tanjit as tj


def test_long_rows_with_ties_keep_their_order_in_each_dtype():
    rng = np.random.default_rng(0)
    arrays = [rng.integers(-9, 9, (2, 3000)).astype(dtype) for dtype in (float, np.float32, int, np.uint32, np.int16)]
    for a in arrays[:2]:
        a[0, ::7], a[:, ::11] = np.nan, -0.0
    found = tj.jit(lambda arrays: [(np.argsort(a), np.sort(a), np.sort(a, stable=True)) for a in arrays])(tuple(arrays))
    for a, (order, values, stable) in zip(arrays, found):
        assert_array_equal(order, np.argsort(a, stable=True))
        assert_array_equal(values, np.sort(a))
        assert stable.tobytes() == np.sort(a, stable=True).tobytes()


def test_second_derivatives_and_tangents_follow_the_order():
    def f(a):
        a.sort(axis=0)
        a[0] *= a[2]
        return np.sum(np.sin(a) * np.arange(5.0)[:, None])

    a, v = uniform(5, 2), uniform(5, 2, seed=1)
    check_gradient(f, a, order=2)
    assert_array_equal(tj.jvp(lambda a: np.sort(a, 0), (a,), (v,))[1], np.take_along_axis(v, np.argsort(a, 0), 0))


def test_each_member_of_a_batch_is_sorted():
    a = uniform(6, 7)
    assert_array_equal(tj.vmap(np.sort)(a), np.sort(a))
    assert_array_equal(tj.jacobian(np.sort)(a[0]), np.eye(7)[np.argsort(a[0])])


def test_the_cpu_calls_numpys_routine_and_another_back_end_sorts_by_itself():
    def f(a):
        return np.sort(a), np.argsort(a)

    a = uniform(9)
    assert "sort_float64" in tj.code_llvm(f, a, optimized=False)
    assert "stablehlo" in tj.code_stablehlo(f, a)
