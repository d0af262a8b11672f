"""The conventions of gradients, and gradients through loops, writes, lists and recursion."""

import collections
import dataclasses
import math

import numpy as np
import pytest
from oracle import agree, assert_same, check_gradient, source_of, uniform

import tanjit as tj
from tanjit.backends.cpu.engine import engine


@pytest.mark.parametrize("repeats", [1, 20])
@pytest.mark.parametrize(
    ("f", "x", "derivative"),
    [
        (lambda x: np.where(x > 0, np.sqrt(x), x), [-1.0, 0.0, 4.0], [1, 1, 0.25]),
        (lambda x: np.where(x > 0, x * np.log(x), 0), [-1.0, 0.0, 1.0], [0, 0, 1]),
        (lambda x: x**0.0, [0.0, 2.0], [0, 0]),
        (lambda x: np.sqrt(x) ** 2, [0.0, 4.0], [1, 1]),
        (lambda x: np.sqrt(x) * np.floor(x), [0.0, 4.0], [0, 1]),
        (lambda x: np.hypot(x, 0.0), [0.0, -2.0], [0, -1]),
        (lambda x: 0.0**x, [1.0, 2.0], [0, 0]),
        (lambda x: np.abs(x), [0.0, -0.0, -2.0], [0, 0, -1]),
        (lambda x: np.maximum(x, 1.0), [0.0, 1.0, 2.0], [0, 0.5, 1]),
        (lambda x: np.minimum(x, x), [0.0, 1.0], [1, 1]),
        (lambda x: np.floor(x) + np.sign(x) + x.astype(int), [0.5, 1.0], [0, 0]),
        (lambda x: np.sqrt(x), [0.0, 1.0], [np.inf, 0.5]),
    ],
    ids=source_of,
)
def test_derivatives_at_kinks_and_poles(f, x, derivative, repeats):
    found = tj.grad(lambda x: np.sum(f(x)))(np.tile(x, repeats))
    np.testing.assert_array_equal(found, np.tile(derivative, repeats))


@pytest.mark.parametrize("n", [4, 40])
def test_ties_in_a_maximum_share_the_derivative(n):
    x = np.resize([1.0, 0.0], n)
    np.testing.assert_allclose(tj.grad(lambda x: x.max())(x), x * 2 / n)


@pytest.mark.parametrize("n", [3, 12])
def test_a_zero_beats_an_infinity_in_a_matrix_product(n):
    b = uniform(n, n)
    b[:, 0] = np.inf
    found = tj.grad(lambda a, b: np.sum((a @ b)[:, 1:]))(uniform(n, n, seed=1), b)
    np.testing.assert_allclose(found, np.tile(b[:, 1:].sum(1), (n, 1)), atol=1e-14)


def test_a_complex_gradient_points_uphill():
    assert tj.grad(lambda z: abs(z) ** 2)(3 + 4j) == pytest.approx(6 + 8j)


def test_a_gradient_has_the_type_of_its_argument():
    gradient = tj.grad(lambda x: np.sum(x * x))
    for x in (1.5, np.float32(1.5), np.array(1.5), np.ones(7, np.float32), np.ones((5, 6)).T, np.ones(0)):
        assert_same(gradient(x), np.asarray(2 * x) if isinstance(x, np.ndarray) else 2 * x)


def test_an_unused_argument_has_a_gradient_of_zeros():
    assert_same(tj.grad(lambda x, y, z: 1, (0, 1, 2))(uniform(7), 2.0, uniform(2)), (np.zeros(7), 0.0, np.zeros(2)))


Point = collections.namedtuple("Point", "x y")


@dataclasses.dataclass
class Model:
    weights: np.ndarray
    count: int


def test_a_gradient_has_the_structure_of_its_argument():
    def f(p):
        return p["point"].x * p["point"].y + np.sum(p["parts"][0].weights ** 2) * p["parts"][0].count

    found = tj.grad(f)({"point": Point(2.0, 3.0), "parts": [Model(np.ones(5), 2), "label"]})
    assert_same(found["point"], Point(3.0, 2.0))
    assert_same(vars(found["parts"][0]), {"weights": np.full(5, 4.0), "count": None})
    assert found["parts"][1] is None


def test_has_aux_gives_what_the_function_left_and_not_what_was_rewound():
    def f(x):
        state = x.copy()
        for i in range(1, len(x)):
            state[i] = np.sin(state[:i] @ state[:i])
        return state.sum(), {"state": state, "n": len(x)}

    x = uniform(9)
    (value, aux), gradient = tj.value_and_grad(f, has_aux=True)(x)
    assert_same((value, aux), f(x))
    assert_same(tj.grad(f, has_aux=True)(x), (gradient, aux))
    assert_same(gradient, tj.grad(lambda x: f(x)[0])(x))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tj.grad(lambda x: x * x)(3), "int"),
        (lambda: tj.grad(lambda x: x.sum())(np.arange(5)), "int64"),
        (lambda: tj.grad(lambda x: x)(np.ones(5)), "one real number"),
        (lambda: tj.grad(lambda x: x * 1j)(1.0), "complex"),
        (lambda: tj.grad(lambda x: None)(1.0), "None"),
        (lambda: tj.grad(lambda x: x, 1)(1.0), "argnums"),
        (lambda: tj.grad(lambda x: x, "x"), "argnums"),
        (lambda: tj.grad(lambda x: x, has_aux=True)(1.0), "pair"),
    ],
    ids=source_of,
)
def test_misuse_is_a_type_error_that_says_why(call, message):
    with pytest.raises(TypeError, match=message):
        call()


def test_a_written_argument_that_overlaps_another_is_a_value_error():
    def f(x, y):
        x[0] = y[1] ** 2
        return x @ y

    x, gradient = uniform(6), tj.grad(f, (0, 1))
    gradient(x, x.copy())
    with pytest.raises(ValueError, match="overlaps"):
        gradient(x, x)


def test_an_array_that_is_only_read_may_be_passed_twice():
    x = uniform(6)
    assert_same(tj.grad(lambda x, y: x @ y**2, (0, 1))(x, x), (x**2, 2 * x**2))


def test_derivatives_nest_to_any_order():
    f = lambda x: math.sin(2 * x)
    for order in range(1, 5):
        f = tj.grad(f)
        assert f(0.3) == pytest.approx(2**order * math.sin(0.6 + order * math.pi / 2))


def test_nested_derivatives_keep_their_variables_apart():
    assert tj.grad(lambda x: x * tj.grad(lambda y: x + y)(1.0))(1.0) == 1.0
    assert tj.grad(lambda x: x * tj.grad(lambda y: x * y * y)(x))(2.0) == 24.0


def test_a_gradient_inside_a_compiled_loop():
    def descend(x, target, steps):
        derivative = tj.grad(lambda x: np.sum(np.cosh(x - target)))
        for _ in range(steps):
            x -= 0.1 * derivative(x)
        return np.sum(x**2)

    agree(descend, (uniform(7), uniform(7, seed=1), 5), (uniform(2), uniform(2, seed=1), 0))
    check_gradient(descend, uniform(7), uniform(7, seed=1), 3)


def test_a_differentiated_function_writes_to_a_captured_array_once():
    calls = np.zeros(6)

    def f(x):
        calls[0] += 1.0
        calls[1:] = x * calls[0]
        return np.sum(calls[1:] ** 2)

    np.testing.assert_allclose(tj.grad(f)(np.ones(5)), np.full(5, 2.0))
    np.testing.assert_array_equal(calls, np.ones(6))


def test_an_error_in_the_function_is_raised_by_its_gradient():
    gradient = tj.grad(lambda x, i: x[0] + x[i] / (i - 1) + 1 / (i - 2))
    gradient(uniform(6), 3)
    for i, error in ((6, IndexError), (2, ZeroDivisionError)):
        with pytest.raises(error):
            gradient(uniform(6), i)


def test_a_constant_extent_meets_one_that_is_only_known_to_equal_it():
    for n in (1, 5):
        check_gradient(lambda x, n: np.sum(np.sin(x[:n] + x[:5])), uniform(9), n, order=2)


def lu(a):
    for i in range(len(a)):
        for j in range(i):
            a[i, j] -= a[i, :j] @ a[:j, j]
            a[i, j] /= a[j, j]
        for j in range(i, len(a)):
            a[i, j] -= a[i, :i] @ a[:i, j]
    return np.sum(np.sin(a))


def test_the_gradient_of_lu():
    check_gradient(lu, uniform(6, 6) + 4 * np.eye(6), order=2)


def test_the_gradient_of_lu_keeps_one_number_a_step():
    a, gradient = uniform(300, 300) + 300 * np.eye(300), tj.grad(lu)
    gradient(a)
    engine().peak_bytes.value = 0
    gradient(a)
    assert a.nbytes < engine().peak_bytes.value < 10e6


def history(x):
    states = [x]
    while len(states) < 5:
        states.append(np.sin(states[-1]) * states[len(states) // 2][::-1] + x)
    return np.sum(np.array(states) ** 2)


def stack(x):
    pending, total = [], 0.0
    for item in x:
        pending.append((item, item * total))
        if item < 0 and len(pending) > 1:
            first, second = pending.pop()
            total += np.sin(first + second) * pending[-1][0]
        total += pending[0][0]
    return total


def slots(x):
    cells = [0.5] * len(x)
    for i in range(2 * len(x)):
        cells[i % len(x)] = np.cos(cells[i // 2] * x[i // 2])
    return sum(cells)


def halves(x):
    if len(x) == 1:
        return x[0]
    x[0] *= x[-1]
    return np.sin(halves(x[: len(x) // 2]) + 2 * halves(x[len(x) // 2 :]))


def deepen(x, depth):
    return x if depth == 0 else np.tanh(deepen(x * x[0] + 0.5, depth - 1)) * x


def even(x, n):
    return x[0] if n == 0 else np.sin(odd(x, n - 1) + x[n])


def odd(x, n):
    return x[1] if n == 0 else x[n] * even(x, n - 1)


def mutual(x):
    return even(x, len(x) - 1 + int(x[0]))


def array_recursion(x):
    return np.sum(deepen(x, len(x) + int(x[0])))


def rotation(x):
    old, now, new = x.copy(), x**2, np.zeros_like(x)
    for _ in range(5):
        new[1:-1] = np.sin(now[2:] + now[:-2]) - old[1:-1]
        old, now, new = now, new, old
    return old @ now


def search(x):
    best = None
    for item in x:
        if item > 0.9:
            break
        if best is None or item > best[0]:
            best = item * np.ones(2) + x[:2] / 100
    return 0.0 if best is None else best[0] * best[1]


def growth(x):
    y = x[:1]
    for i in range(2, len(x) + 1):
        y = np.sin(x[:i] * y.sum())
    return y @ y


def newton(x):
    root = np.ones_like(x)
    while np.max(np.abs(root * root - x - 2)) > 1e-14:
        root = 0.5 * (root + (x + 2) / root)
    return root.prod()


@pytest.mark.parametrize(("n", "order"), [(3, 1), (7, 2)])
@pytest.mark.parametrize(
    "f", [history, stack, slots, halves, mutual, array_recursion, rotation, search, growth, newton]
)
def test_first_and_second_derivatives_through_lists_recursion_and_loops(f, n, order):
    check_gradient(f, uniform(n), order=order)


def test_writing_to_a_strided_argument_that_was_made_contiguous_is_refused():
    def loss(x):
        packed = np.ascontiguousarray(x)
        x[0] = 0.0
        return np.sum(packed * packed)

    with pytest.raises(tj.CompileError, match="not contiguous"):
        tj.grad(loss)(np.ones(20)[::2])


@pytest.mark.parametrize(("first", "is_taped"), [(1, False), (0, True)])
def test_a_row_that_is_never_written_again_is_not_saved(first, is_taped):
    def eliminate(a):
        a = a.copy()
        for k in range(len(a)):
            for i in range(k + first, len(a)):
                a[i, i:] -= 0.1 * a[k, i] * a[k, i:]
        return np.sum(a**2)

    a = np.cos(np.arange(49.0)).reshape(7, 7)
    assert ("core.push" in str(tj.code_typed(tj.grad(eliminate), a))) == is_taped
    np.testing.assert_allclose(np.sum(tj.grad(eliminate)(a) * a), tj.jvp(eliminate, (a,), (a,))[1], 1e-12)
