"""`itertools` gives Python's items, works them out when Python does, and stores none."""

from dataclasses import dataclass
from itertools import (
    accumulate,
    chain,
    combinations,
    combinations_with_replacement,
    count,
    islice,
    pairwise,
    permutations,
    product,
    takewhile,
    zip_longest,
)

import numpy as np
import pytest
from oracle import agree, assert_same, check_gradient, source_of, uniform

import tanjit as tj
from tanjit.backends.cpu.engine import engine

TUPLES = [
    lambda x: combinations(x, 0),
    lambda x: combinations(x, 1),
    lambda x: combinations(x, 2),
    lambda x: combinations(range(len(x)), 3),
    lambda x: combinations(list(x), 5),
    lambda x: combinations_with_replacement(x, 3),
    lambda x: combinations_with_replacement(range(1, len(x), 2), 2),
    lambda x: permutations(x, 2),
    lambda x: permutations(range(len(x)), 3),
    lambda x: permutations((1, 2, 3, 4, 5)),
    lambda x: product(x, range(len(x) - 2)),
    lambda x: product(x, (1.0, 2.0), repeat=2),
    lambda x: product(x, repeat=0),
    lambda x: np.ndindex(len(x), len(x) // 2, len(x)),
    lambda x: pairwise(x),
    lambda x: pairwise(accumulate(x, max, initial=x.sum())),
    lambda x: zip_longest(x[:3], accumulate(x[2:]), fillvalue=x.sum()),
]


@pytest.mark.parametrize("make", TUPLES, ids=source_of)
def test_every_way_of_taking_the_items_gives_pythons(make):
    def f(x):
        looped, rest = [], make(x)
        for row in make(x):
            looped.append(row)
        first = next(rest, None)
        return looped, list(enumerate(make(x))), first, list(islice(rest, 2, None, 3))

    agree(f, *((uniform(n),) for n in (6, 0, 1, 2, 3)))


@pytest.mark.parametrize("make", [TUPLES[k] for k in (2, 5, 7, 10, 14, 15, 16)], ids=source_of)
def test_the_items_have_derivatives(make):
    def f(x):
        looped = sum(np.sin(row[0] + 2 * row[-1]) for row in make(x))
        return looped + sum(row[0] * row[-1] / (k + 1) for k, row in enumerate(make(x)))

    check_gradient(f, uniform(6))


@pytest.mark.parametrize(
    "make",
    [
        lambda n: combinations(range(n), 2),
        lambda n: islice(combinations_with_replacement(range(n), 2), 1, None),
        lambda n: permutations(range(n), 2),
        lambda n: pairwise(k % 7 for k in range(n * n)),
        lambda n: zip_longest(accumulate(range(n * n)), range(n), fillvalue=0),
    ],
    ids=source_of,
)
def test_no_item_is_stored(make):
    compiled = agree(lambda n: sum(i % 5 * j for i, j in make(n)), (40,))
    engine().peak_bytes.value = 0
    assert compiled(1000) > 0 == engine().peak_bytes.value


def test_the_closest_pair_is_found_without_a_list_of_the_distances():
    compiled = agree(lambda x: min(abs(x[i] - x[j]) for i, j in combinations(range(len(x)), 2)), (uniform(40),))
    engine().peak_bytes.value = 0
    assert compiled(np.arange(1000.0) ** 2) == 1 and engine().peak_bytes.value == 0


@pytest.mark.parametrize(
    ("start", "step"), [(0.0, 0.1), (0, 0.1), (np.float32(0), 0.1), (-3, np.int64(2)), (np.int64(-3), 2), (-3, 2)]
)
def test_count_adds_its_step_again_and_again(start, step):
    def f(start, step, x):
        for last in count(start, step):
            if last >= 1:
                break
        below = list(takewhile(lambda t: t < 1, count(start, step)))
        return last, below, list(zip(count(start, step), x)), list(islice(count(start, step), 2, 9, 3))

    assert_same(tj.jit(f)(start, step, uniform(12)), f(start, step, uniform(12)), ulps=0)


def test_a_count_of_floats_has_derivatives():
    check_gradient(lambda x, dt: sum(v * np.sin(t) for t, v in zip(count(x[0], dt), x)), uniform(6), 0.1)


def test_a_search_may_stop_early_among_more_items_than_an_int_counts():
    def f(n):
        for row in permutations(range(n)):
            if row[-4] == n - 1:
                break
        return row, next(combinations(range(10**4 * n), 9)), next(product(range(10**4 * n), repeat=5))

    agree(f, (23,))


def test_a_loop_over_pairs_may_skip_break_return_or_run_out():
    def f(x, most):
        seen = 0
        for i, j in combinations(range(len(x)), 2):
            if x[i] < 0:
                continue
            seen += 1
            if seen == most:
                break
            if x[i] + x[j] > 1.9:
                return -seen, i
        else:
            return seen, -1
        return i, j

    agree(f, *((x, most) for x in (uniform(9), np.linspace(-1, 1, 50), uniform(1)) for most in (1, 7, 1000)))


def test_a_loop_over_pairs_is_two_nested_loops():
    def by_hand(x):
        return sum(x[i] * x[j] for i in range(len(x) - 1) for j in range(i + 1, len(x)))

    def by_pairs(x):
        return sum(x[i] * x[j] for i, j in combinations(range(len(x)), 2))

    def schedules(f):
        lines = str(tj.code_optimized(f, uniform(500))).splitlines()
        return [line.split("= ")[1].split("  #")[0] for line in lines if "schedule" in line or "check" in line]

    assert schedules(by_pairs) == schedules(by_hand) and any("vector=True" in x for x in schedules(by_pairs))


def test_the_source_is_read_when_python_reads_it():
    def f(x, rows):
        for k, (a, b) in enumerate(pairwise(x)):
            x[k + 1] = a + b
        for k, total in enumerate(accumulate(x)):
            x[-1 - k] = total
        for a, b in combinations(x, 2):
            x[-1] += a * b
        for p, q in permutations(rows, 2):
            p += q

    agree(f, (uniform(6), uniform(5, 2)))


@pytest.mark.parametrize(
    "make",
    [
        lambda source, n: zip(source, range(n)),
        lambda source, n: zip(range(n), source),
        lambda source, n: enumerate(zip(source, (1, 2))),
        lambda source, n: (a + b for a, b in zip(source, range(n))),
        lambda source, n: map(max, source, range(n)),
        lambda source, n: islice(source, n),
        lambda source, n: islice(source, 1, n, 3),
        lambda source, n: islice(source, n, 2),
        lambda source, n: islice(zip(source, range(3)), n),
        lambda source, n: pairwise(islice(source, n)),
        lambda source, n: islice(accumulate(source, initial=1), n),
        lambda source, n: chain(zip(source, range(n)), zip(range(n - 2), range(9))),
        lambda source, n: zip_longest(islice(source, 0, n, 2), range(2)),
    ],
    ids=source_of,
)
def test_effects_come_as_often_and_in_the_order_that_they_do_in_python(make):
    def f(size, n):
        log = np.zeros(100, int)

        def note(k):
            log[0] += 1
            log[log[0]] = k
            return k

        def items():
            return make((note(k) for k in range(size)), n)

        for _ in items():
            note(-1)
        listed, stepped = list(items()), items()
        note(-2)
        for _ in range(2):
            if next(stepped, None) is None:
                return listed, log
            note(-3)
        for _ in stepped:
            note(-4)
        return listed, log

    agree(f, *((size, n) for size in (6, 1, 0) for n in (4, 0, 1, 2, 3, 6, 8)))


def test_items_of_different_types_stay_constants():
    def f(x):
        table = {"a": x, "b": 2 * x, "c": x.sum(), "d": 1.0}
        first, second, third = combinations((np.sin, np.cos, np.exp), 2)
        gaps = {p + q: table[p] - table[q] for p, q in combinations(table, 2)}
        return gaps, first[0](x) + second[1](x) + third[0](x), tuple(permutations(range(3))), list(accumulate("abc"))

    agree(f, (uniform(3),))


@dataclass
class Body:
    place: float


def test_objects_keep_their_identity_or_their_value():
    def f(x):
        bodies = [Body(x[0]), Body(x[1]), Body(x[2])]
        for left, right in pairwise(bodies):
            right.place += left.place
        for left, right in combinations(bodies, 2):
            left.place *= right.place
        return [body.place for body in bodies]

    def g(x):
        for last in accumulate(x, lambda body, step: Body(body.place + step), initial=Body(x[0])):
            pass
        return last.place, [b.place - a.place for a, b in pairwise(map(Body, x))]

    agree(f, (uniform(6),))
    agree(g, (uniform(6),))
    agree(lambda x: list(accumulate(x, lambda seen, step: seen + [step], initial=[])), (uniform(6),))


@pytest.mark.parametrize("make", [combinations, permutations, lambda x, r: product(x, repeat=r)])
def test_a_negative_width_raises(make):
    agree(lambda x, r: list(make(x, r)), (uniform(6), -1), raises=ValueError)
