"""Numbers of different types that meet where paths join, or in a list, each go on behaving as in Python."""

import collections
import dataclasses
import itertools
import math

import numpy as np
import pytest
from oracle import agree, assert_same, check_gradient, source_of, uniform

import tanjit as tj

WIDE = 10**20
NUMBERS = [True, 100, -3, 0, 0.1, 0.0, 2 + 1j, WIDE, np.True_, np.uint8(200), np.int32(-7), np.int64(0)]
NUMBERS += [np.float32(0.1), np.float64(0.0), np.complex64(1j)]
USES = [
    lambda y: y * 3,
    lambda y: 1 / y,
    lambda y: y + np.float32(0.3),
    lambda y: y * np.ones(2, np.float32),
    lambda y: y + np.ones(2, np.uint8),
    lambda y: (y == 0.1) + (y == 0.1),
    lambda y: np.array([y, y]),
    lambda y: np.exp(y * 0),
    lambda y: np.arange(8)[y],
    lambda y: (isinstance(y, int), np.isscalar(y), f"{y}"),
]


@pytest.mark.parametrize("use", USES, ids=source_of)
def test_each_side_of_a_join_keeps_its_type(use):
    random = np.random.default_rng(USES.index(use))
    pairs = list(itertools.combinations(NUMBERS, 2))
    for first, second in (pairs[k] for k in random.choice(len(pairs), 12, replace=False)):
        if (first is WIDE or second is WIDE) and use in (USES[3], USES[6], USES[7], USES[8]):
            continue  # NumPy makes an array of objects of it
        agree(lambda flags: use(first if flags[0] else second), *[(np.array([x]),) for x in (1, 0)], raises=True)


def clamped_brightness(image):
    return min(image[0], 100) * 3


def test_min_gives_back_the_python_int():
    agree(clamped_brightness, *[(np.array([x], np.uint8),) for x in (200, 90)])


def clock(limits):
    t = 1e6
    for limit in limits:
        t += min(limit, 1e-3)
    return t


def test_a_python_float_keeps_its_precision_in_a_loop():
    agree(clock, (np.ones(1000, np.float32),), (np.array([1, 1e-4, 1, 1, 1], np.float32),))


def mean_of_positives(x):
    total, count = 0, 0
    for value in x:
        if value > 0:
            total += value
            count += 1
    return total, total / count


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int8, np.int64])
def test_a_total_is_pythons_zero_until_something_is_added(dtype):
    x = np.arange(-20, 20).astype(dtype)
    agree(mean_of_positives, (x,), (x[:20],), (x[:0],), raises=True)


def last_rows(x):
    a = b = c = 0.0
    for row in x:
        a, b, c = row[0], a, b
    return a, b, c


def test_a_type_moves_on_one_variable_in_each_iteration():
    agree(last_rows, *[(np.ones((n, 5), np.float32),) for n in (7, 2, 1, 0)])


def test_an_int_stays_exact_beside_a_float():
    agree(lambda x: (2**53 + 1 if x[0] else 0.5) - 2**53, (np.ones(1),), (np.zeros(1),))


def test_an_int_to_a_run_time_power_is_a_float_if_that_is_negative():
    agree(lambda x: [2 ** int(k) for k in x], (np.arange(-3, 4),))
    agree(lambda k: (10**k, 2**-k), (3,), (0,), (-2,))
    agree(lambda x: np.arange(20)[: 2 ** int(x[0])], (np.array([3]),), (np.array([-1]),), raises=True)


def history(x, first):
    values = [first]
    for value in x:
        if value > 0:
            values.append(value)
    return values, np.array(values), np.sum(values)


@pytest.mark.parametrize("first", [0, 0.1, True])
@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_a_growing_list_keeps_the_type_of_each_item(first, dtype):
    x = np.arange(-6, 6).astype(dtype)
    agree(history, (x, first), (-np.abs(x), first))


def test_a_store_leaves_the_other_items_of_the_callers_list():
    def stamp(times, x, where):
        times[where[0]] = x[0]

    for times in ([1700000000.5] * 40, [2**53 + 1] * 40, [1, 2.5, 3]):
        expected = [*times[:2], np.float32(1), *times[3:]]
        tj.jit(stamp)(times, np.ones(2, np.float32), np.array([2]))
        assert_same(times, expected, ulps=0)


def test_an_array_of_many_mixed_numbers_compiles_once_for_each_dtype():
    def rectified(x):
        return np.array([max(0, x[k]) for k in (0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15)])

    agree(rectified, (uniform(16),), (-np.ones(16),))
    assert_same(tj.jacobian(rectified)(uniform(16)), np.diag(1.0 * (uniform(16) > 0)))


def test_a_record_of_many_mixed_numbers_is_made_once():
    names = "abcdefghijklmnopqrst"
    record = collections.namedtuple("Record", list(names))
    fields = dataclasses.make_dataclass("Fields", names, namespace={"__module__": __name__})

    def ten(x):
        return [max(0, x[k]) for k in (0, 1, 2, 3, 4, 5, 6, 7, 8, 9)]

    def rectified(x):
        values = ten(x[:10]) + ten(x[10:])
        return record(*values), fields(*values).t, dict(**dict(zip(names, values)))

    agree(rectified, (uniform(20),))


def rectified(x):
    return np.array([max(v, 0) for v in x])


def test_the_shape_of_an_array_of_mixed_numbers_is_set_under_every_name():
    def square(x):
        a = np.array([max(v, 0) for v in x])
        same, held, total = np.asarray(a), [a], a.sum()
        a.shape = (2, -1)
        return a, same, held[0], total

    agree(square, (uniform(4),), (-np.ones(4),), (np.ones(3),), raises=True)


def test_the_shape_of_an_array_that_may_have_another_name_is_not_set():
    def square(x):
        a = np.array([max(v, 0) for v in x])
        other = a if x[0] > 0 else x
        a.shape = (2, -1)
        return other

    with pytest.raises(tj.CompileError, match="can't be set here"):
        tj.jit(square)(uniform(4))


def fails_with(a):
    raise ValueError(f"bad {a}")


@pytest.mark.parametrize(
    "use",
    [
        lambda x: np.column_stack([rectified(x - k) for k in (0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13)]),
        lambda x: np.array([np.arange(2) * max(v, 0) for v in x]),
        lambda x: np.concatenate([np.arange(2) * max(v, 0) for v in x]),
        lambda x: [k * p * q for k, (p, q) in enumerate(zip(rectified(x), reversed(rectified(x))))],
        lambda x: np.lib.stride_tricks.sliding_window_view(rectified(x), 2).sum(1),
        lambda x: fails_with(rectified(x)),
    ],
    ids=source_of,
)
def test_an_array_whose_dtype_depends_on_its_items_is_like_any_other(use):
    agree(use, (uniform(7),), (-np.ones(7),), raises=True)


def test_a_mixed_number_that_follows_from_the_arguments_is_a_key():
    agree(lambda k: {1: "one", 2: 2.5}[min(k, 2)], (np.int64(1),), (np.int64(5),))


def hinge(w, x):
    loss = 0
    for row in x:
        margin = max(0, 1 - row @ w)
        if margin > 0.1:
            loss += math.sqrt(margin) / max(w[0] ** 2, 0.01)
    return loss


def test_derivatives_pass_through_mixed_numbers():
    check_gradient(hinge, uniform(3), uniform(9, 3), order=2)


def test_a_gradient_gives_the_value_that_python_does():
    value, _ = tj.value_and_grad(clock)(np.ones(1000, np.float32))
    assert_same(value, clock(np.ones(1000, np.float32)))


def test_a_list_of_mixed_numbers_can_be_differentiated_by():
    def f(x):
        values = [0.5]
        for value in x:
            values.append(value)
        return np.array(tj.grad(lambda v: sum([y * y for y in v]))(values))

    assert_same(tj.jit(f)(np.arange(6.0)), np.array([1.0, *2 * np.arange(6.0)]))


def plain_total(x):
    total = 0.0
    for value in x:
        total += value
    return total


def test_a_python_zero_before_a_float32_loop_costs_nothing():
    def from_a_float32(x):
        total = np.float32(0)
        for value in x:
            total += value
        return total

    x = np.ones(100, np.float32)
    assert str(tj.code_optimized(plain_total, x)) == str(tj.code_optimized(from_a_float32, x))


def pair_energy(x):
    energy = 0
    for i in range(len(x)):
        for j in range(i):
            if x[i] != x[j]:
                energy += 1 / max(abs(x[i] - x[j]), 1e-3) ** 2
    return energy


def test_a_total_that_may_stay_pythons_zero_keeps_its_threads_and_vectors():
    text = str(tj.code_optimized(pair_energy, uniform(300)))
    assert "parallel=True" in text and "vector=True" in text and "check" not in text
    agree(pair_energy, (uniform(300),), (np.ones(300),))


def test_arithmetic_on_arrays_is_not_compiled_for_each_type():
    def step(u, limits):
        return u + min(limits[0], 0.1) * np.sin(u)

    assert str(tj.code_typed(step, uniform(50), np.ones(5, np.float32))).count("sin") == 1
    agree(step, *[(uniform(50), np.full(5, x, np.float32)) for x in (1, 0.01)])
