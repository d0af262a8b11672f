"""`constexpr` runs at compile time, on what is known then, and the caller is specialised on only that."""

import collections
import math
import re
import traceback
import warnings
from dataclasses import dataclass

import numpy as np
import pytest

import tanjit as tj
from tanjit.ir import evalir, parse

pytestmark = pytest.mark.filterwarnings("error::tanjit.UnknownValueWarning")


def recorder(**options):
    """A compile-time function that gives 1.0, and the list of what it has been passed."""
    seen = []

    @tj.constexpr(**options)
    def record(x):
        seen.append(x)
        return 1.0

    return record, seen


def test_outside_compiled_code_it_is_an_ordinary_function():
    record, seen = recorder(name="note")
    assert [record(2), record(x=2)] == [1.0, 1.0]
    assert (seen, record.__name__) == ([2, 2], "note")


def test_the_caller_is_specialised_only_on_what_was_needed():
    record, seen = recorder()
    f = tj.jit(lambda n, m, scale, x: record((n * m, x.shape[0])) * scale * x.sum())
    assert f(2, 3, 0.5, np.ones((6, 7))) == 21
    assert f(2, 3, 2.0, np.full((6, 9), 2.0)) == 216
    assert len(f.signatures) == 1
    f(2, 4, 2.0, np.ones((6, 9)))
    f(2, 4, 2.0, np.ones((8, 9)))
    assert seen == [(6, 6), (8, 6), (8, 8)]


def test_numbers_arrive_with_their_class_and_are_told_apart_by_their_bits():
    f = tj.jit(lambda x, show=tj.constexpr(repr): show(x))  # noqa: B008
    for x in [1, 1.0, True, 0.0, -0.0, math.nan, 2j, np.float32(1), np.int8(1), np.True_, np.int64(1), "a", 1, 0.0]:
        assert f(x) == repr(x)


def computed(n, flag):
    total, squares = 0, []
    for i in range(n):
        total += i if flag else 2 * i
        squares.append(i * i)
    grid = np.linspace(0, 1, n)
    grid[0] = -1.0
    return total, squares, math.sqrt(n), grid * 2, f"n={n}", slice(n), range(n), {"k": [fibonacci(n)]}


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def test_what_is_computed_from_known_values_is_known():
    show = tj.constexpr(repr)
    f = tj.jit(lambda n, flag: show(computed(n, flag)))
    for args in [(5, True), (5, False), (9, True)]:
        assert f(*args) == repr(computed(*args))


def test_a_loop_may_compute_a_known_value_beside_an_unknown_one():
    record, seen = recorder(check=False)

    def f(x):
        count, total = 1, 0.0
        for item in x:
            count, total = count * 2, total + item
        return record([count, {"total": total}])

    tj.jit(f)(np.ones(6))
    assert seen == [[64, {"total": None}]]


def test_an_unknown_value_warns_at_the_callers_line():
    record, seen = recorder(name="note")
    with pytest.warns(tj.UnknownValueWarning, match="`note`") as caught:
        tj.jit(lambda x: record(x))(np.ones(3))
    assert (seen, caught[0].filename) == ([None], __file__)


@pytest.mark.parametrize("step", [1, 2])
def test_a_captured_array_is_known_by_its_contents(step):
    table = np.arange(12.0)[::step]
    total = tj.constexpr(math.fsum)
    f = tj.jit(lambda x: x * total(table))
    assert f(1.0) == f(1.0) == table.sum()
    assert len(f.signatures) == 1
    table[-1] = 100
    assert f(1.0) == table.sum()
    table = np.ones(20)[::step]
    assert f(1.0) == table.sum()


def test_a_captured_array_is_known_even_if_it_is_an_argument_too():
    record, seen = recorder(check=False)
    table = np.arange(3.0)
    tj.jit(lambda x: record((table[2], x[2])))(table)
    assert seen == [(2.0, None)]


def test_its_exception_can_be_caught_in_compiled_code():
    parsed = tj.constexpr(lambda text: float(text))

    @tj.jit
    def f(text):
        try:
            return parsed(text)
        except ValueError:
            return -1.0

    assert [f("2.5"), f("none")] == [2.5, -1.0]


def test_a_captured_set_is_known_by_its_contents():
    names, count = {"a"}, tj.constexpr(len)
    f = tj.jit(lambda: count(names))
    assert f() == 1
    names.add("b")
    assert f() == 2


def test_an_array_that_run_time_values_went_into_is_unknown():
    record, seen = recorder(check=False, reuse_result=False)
    table = np.zeros(3)

    def f(x):
        local = np.zeros(3)
        first = local[0]
        local[0] = x[0]
        x[1] = 5.0
        return record((first, local, table[1]))

    compiled = tj.jit(f)
    compiled(np.ones(3))
    compiled(table)
    assert seen == [(0.0, None, 0.0), (0.0, None, None)]


def test_a_loop_with_a_known_trip_count_is_unrolled_for_it():
    factorial, total = tj.constexpr(math.factorial), tj.constexpr(math.fsum)

    def f(x, n):
        s, counts = 0.0, np.zeros(2)
        for k in range(n):
            s += x**k / factorial(k)
        for _ in range(n):
            s += total(counts)
            counts[0] += 1
        return s

    assert tj.jit(f)(0.5, 6) == pytest.approx(f(0.5, 6))
    assert tj.grad(f)(0.5, 6) == pytest.approx(sum(0.5**k / math.factorial(k) for k in range(5)))


def test_a_loop_is_not_unrolled_for_what_does_not_change_in_it():
    record, seen = recorder(reuse_result=False)
    table = np.arange(3.0)

    def f(n):
        s = 0
        for _ in range(n):
            s += record(table)
        return s

    compiled = tj.jit(f)
    assert [compiled(7), compiled(100_000)] == [7, 100_000]
    assert len(seen) == len(compiled.signatures) == 1


def test_an_array_that_a_run_time_loop_goes_on_to_change_is_refused():
    total = tj.constexpr(math.fsum)

    def f(x):
        s, counts = 0.0, np.zeros(2)
        while s < x[0]:
            s += total(counts)
            counts[0] += 1
        return s

    with pytest.raises(tj.CompileError, match="goes on to change it"):
        tj.jit(f)(np.array([5.0]))


def test_results_are_reused_unless_that_is_turned_off():
    for reuse, expected in [(True, 1), (False, 4)]:
        record, seen = recorder(reuse_result=reuse)
        for _ in range(2):
            assert tj.jit(lambda: record(3) + record(x=3))() == 2.0
        assert len(seen) == expected


def test_a_number_that_is_being_differentiated_is_refused():
    record, _ = recorder(name="note")
    with pytest.raises(tj.CompileError, match=r"`note`.*differentiated"):
        tj.grad(lambda a, b: a * record((b, 2 * a)))(1.0, 2.0)
    assert tj.grad(lambda a, b: a * b * record(b))(1.0, 2.0) == 2.0


class Custom(Exception):
    def __init__(self, *, code):
        self.code = code


def test_an_exception_reaches_the_user_as_it_is_and_only_if_the_call_is_reached():
    error = Custom(code=3)

    @tj.constexpr
    def fails():
        raise error

    f = tj.jit(lambda x: fails() if x[0] > 0 else 1.0)
    assert f(np.array([-1.0])) == 1.0
    with pytest.raises(Custom) as caught:
        f(np.array([1.0]))
    assert caught.value is error
    assert [frame.name for frame in traceback.extract_tb(error.__traceback__)][-2:] == ["<lambda>", "fails"]


def test_it_does_not_run_on_a_path_that_its_argument_rules_out():
    record, seen = recorder()
    f = tj.jit(lambda n: record(n) if n > 0 else 0.0)
    assert ([f(0), f(2), f(-1)], seen) == ([0.0, 1.0, 0.0], [2])


def test_an_error_on_the_way_to_an_argument_is_the_one_that_python_gives():
    record, seen = recorder()
    table = np.arange(6.0)
    f = tj.jit(lambda k: record(table[k]))
    with pytest.raises(IndexError, match="out of bounds"):
        f(9)
    assert (f(-1), seen) == (1.0, [5.0])


def test_no_call_can_change_what_the_next_one_gets():
    @tj.constexpr
    def make():
        return np.zeros(6), [0]

    def f(x):
        array, items = make()
        array[0] += x
        items.append(x)
        return array, items, make()[0]

    compiled = tj.jit(f)
    for _ in range(2):
        array, items, untouched = compiled(2.0)
        assert (array[0], items, untouched[0]) == (2.0, [0, 2.0], 0.0)
        array[:] = untouched[:] = 9


def test_changing_an_argument_is_refused():
    sort = tj.constexpr(lambda items: items.sort())
    with pytest.raises(tj.CompileError, match="changes its argument"):
        tj.jit(lambda: sort([2, 1]))()


Pair = collections.namedtuple("Pair", "left right")


@dataclass
class Rule:
    weights: np.ndarray
    label: str


def test_results_may_be_strings_functions_and_containers():
    @tj.constexpr
    def plan(text):
        power = int(re.search(r"\d", text).group())
        return {"f": lambda x: x**power, "pair": Pair(np.sin, [power]), "rule": Rule(np.eye(2), text.upper())}

    def f(x, text):
        made = plan(text)
        return made["f"](x) + made["pair"].left(x) * made["pair"].right[0] + made["rule"].weights.sum()

    assert tj.jit(f)(2.0, "x^3") == pytest.approx(f(2.0, "x^3"))
    assert tj.grad(f)(2.0, "x^3") == pytest.approx(12 + 3 * math.cos(2))
    assert tj.jit(lambda: plan("x^2")["rule"].label)() == "X^2"


def test_one_result_is_known_to_the_next_function_and_stands_in_the_ir():
    nodes = tj.constexpr(lambda n: np.polynomial.legendre.leggauss(n)[0])
    vander = tj.constexpr(np.polynomial.chebyshev.chebvander)

    def f(x, n):
        return vander(nodes(n) * 0.5, 2) @ x

    x = np.arange(3.0)
    np.testing.assert_allclose(tj.jit(f)(x, 7), f(x, 7))
    np.testing.assert_allclose(evalir(parse(str(tj.code_typed(f, x, 7))), None, x, 7), f(x, 7))


def test_functions_may_be_passed_to_it():
    tabulate = tj.constexpr(lambda g: np.array([g(k) for k in range(3)]))
    f = tj.jit(lambda a: tabulate(lambda k: a * k) + tabulate(fibonacci))
    assert [f(2).tolist(), f(3).tolist()] == [[0, 3, 5], [0, 4, 7]]
    given = tj.jit(lambda g: tabulate(g))
    assert [given(lambda k, a=a: a)[0] for a in (4, 5)] == [4, 5]


def test_it_works_as_a_method():
    class Filter:
        def __init__(self, width):
            self.width = width

        @tj.constexpr
        def window(self):
            return np.kaiser(self.width, 2.0)

    f = tj.jit(lambda obj, x: x * obj.window())
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for width in (3, 6):
            np.testing.assert_allclose(f(Filter(width), 2.0), 2 * np.kaiser(width, 2.0))


def test_a_product_or_a_flag_may_be_an_axis_or_a_key():
    f = tj.jit(lambda x, n, m, flag: x.sum(axis=n * m) * {True: 1, False: 2}[flag])
    x = np.arange(6.0).reshape(2, 3)
    assert [f(x, 0, 5, True).tolist(), f(x, 1, 1, False).tolist()] == [[3, 5, 7], [6, 24]]
