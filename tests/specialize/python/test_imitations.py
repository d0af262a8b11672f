"""Sets, deques and their kin, and lists whose objects go on changing."""

import bisect
import copy
from collections import defaultdict, deque

import numpy as np
import pytest
from oracle import agree, check_gradient, source_of, uniform

import tanjit as tj


def test_sets_of_constants_change_combine_and_compare():
    def f(names):
        seen = {name.lower() for name in names}
        alias = seen
        seen |= {"z"}
        seen.discard("b")
        others = set(["a", "q"])
        found = sorted(alias), sorted(seen - others), sorted(seen & others), max(seen), len(seen | others)
        return found, "a" in seen, seen == others, seen != others, {"a"} <= seen, bool(set()), isinstance(seen, set)

    agree(f, (["A", "b", "a", "C"],))


def test_a_set_from_outside_is_read_at_each_call():
    known, fixed = {"a", "b"}, frozenset({1, 2})
    f = tj.jit(lambda name, k: (name in known, k in fixed, list(known), sorted(set(known) - {"a"})))
    assert f("c", 1) == (False, True, list(known), ["b"])
    known.add("c")
    assert f("c", 3) == (True, False, list(known), ["b", "c"])


def test_dicts_are_merged_and_compared():
    def f(x):
        given = alias = dict.fromkeys("ab", 1.0)
        merged = given | {"b": x, "c": 2}
        given |= [("b", x)]
        return merged, alias, alias == {"b": 1.0, "a": 1.0}, alias != merged, alias == {"a": 1.0, "z": 1.0}

    agree(f, (1.0,), (2.0,))


def test_items_leave_a_list_anywhere():
    def f(x, k):
        fixed, kept = [1, 2, 3], [value for value in x if value > -0.5]
        fixed.remove(2)
        kept.remove(kept[1])
        kept.insert(1, x[0])
        return fixed, kept.pop(0), kept.pop(k[0]), kept

    agree(f, (uniform(12), np.array([-2])), (uniform(12), np.array([1])))
    agree(f, (uniform(12), np.array([40])), raises=IndexError)


def test_bisection_finds_pythons_place():
    def f(a, x):
        return bisect.bisect(a, x), bisect.bisect_left(a, x), bisect.bisect_left([0.0, 1.0, 4.0], x, 1, key=abs)

    agree(f, *[(np.array([0.0, 1, 1, 2, 5]), x) for x in (-1.0, 1.0, 3.0, 9.0, np.nan)])


def test_a_defaultdict_gains_its_keys_in_a_loop():
    def f(x):
        totals = defaultdict(float)
        for value in x:
            totals["up" if value > 0 else "down"] += value
        return dict(totals), {key: 2 * total for key, total in totals.items()}, isinstance(totals, dict)

    agree(f, (uniform(7),), (-abs(uniform(7)),), (uniform(0),))


def test_a_loop_over_the_items_of_a_dict_whose_keys_depend_on_the_path():
    def f(x):
        found = {"a": x}
        if x > 0:
            found["b"] = 2 * x
        return [k * value for k, value in enumerate(found.values())]

    agree(f, (1.0,), (-1.0,))


def test_a_deque_keeps_its_last_items():
    def f(x, size):
        recent, total = deque(maxlen=size), 0.0
        for value in x:
            recent.append(value)
            total += np.mean(recent) * recent[0] + sum(recent)
        twin = copy.copy(recent)
        twin += [1.0]
        twin.appendleft(x[0])
        return total + twin.popleft() * twin.pop() + len(recent) * recent[-1]

    agree(f, (uniform(9), 3), (uniform(9), None))
    check_gradient(f, uniform(9), 3)
    agree(lambda: deque().popleft(), raises=IndexError)


def test_rows_are_transposed_however_many_there_are():
    def f(x):
        first, second = zip(*[(value, value**2) for value in x if value > -0.5])
        return np.array(first), sum(second[1:]), len(first), type(first) is tuple

    agree(f, (uniform(9),))


def test_a_poly1d_is_called_and_differentiated():
    def f(c, x):
        p = np.poly1d(c)
        return np.sum(p(x) + p.deriv()(x) * p.integ()(0.5))

    agree(f, (uniform(3), uniform(6)))
    agree(lambda c: (np.poly1d(c) * np.poly1d(c, True) + np.polyder(np.poly1d(c))).coeffs, (uniform(3),))
    agree(lambda c: (len(np.poly1d(c)), bool(np.poly1d(c))), (np.array([0.0, 1, 2]),), (np.zeros(3),))
    check_gradient(f, np.array([0.0, 1.0, 2.0]), uniform(6))


class Tank:
    def __init__(self, level):
        self.level = level


def test_objects_change_after_a_loop_has_listed_them():
    def f(x, steps):
        tanks, rows = [Tank(level) for level in x], [[0.0, 1.0] for _ in x]
        for _ in range(steps):
            for tank, row in zip(tanks, rows):
                tank.level *= 0.5
                row[0] += tank.level
        return sum(tank.level * row[0] for tank, row in zip(tanks, rows))

    agree(f, (uniform(6), 3), (uniform(7), 500))
    check_gradient(f, uniform(6), 3)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: list({"a", "b", "c"}),
        lambda x: len(deque(x) * 2),
        lambda x: tj.grad(lambda c: (np.poly1d(c) * 2)(1.0))(x),
    ],
    ids=source_of,
)
def test_what_an_imitation_lacks_is_refused(f):
    with pytest.raises(tj.CompileError, match=r"can't be compiled|known at compile time"):
        tj.jit(f)(uniform(6))


@np.vectorize
def ramp(x, gain=2.0):
    return gain * x if x > 0 else 0.1 * x * x


def test_vectorize_broadcasts_and_differentiates():
    def f(x, k):
        return ramp(x), ramp(x[:, None], gain=x), ramp(k), np.vectorize(divmod)(x, k)

    agree(f, (uniform(6), 3), (uniform(6).astype(np.float32), 3), (uniform(0), 3), (uniform(6), 0), raises=True)
    check_gradient(lambda x: ramp(x, x[0]).sum(), uniform(6))


def test_vectorize_calls_its_function_as_often_as_numpy_does():
    def f(x):
        seen = []

        def pick(v, table):
            seen.append(v)
            return table[int(v > 0)] * v

        once = np.vectorize(pick, excluded={1}, cache=True)(x, (3, 5))
        typed = np.vectorize(pick, [int], excluded=["table"])(x, table=(3, 5))
        return once, typed, np.vectorize(pick, excluded=[1])(x, (1, 2)), len(seen)

    agree(f, (uniform(6),))


@pytest.mark.parametrize("kind", [np.polynomial.Polynomial, np.polynomial.Chebyshev, np.polynomial.Laguerre])
def test_a_series_is_made_or_passed_in_and_evaluated(kind):
    def f(c, x, fitted):
        return kind(c)(x), kind([1, 2, 3], domain=[0, 4])(0.5), fitted(x), fitted.coef[0], fitted.degree()

    x = uniform(9)
    agree(f, *((uniform(3), x, kind(uniform(5, seed=k), [k, 3])) for k in range(2)))
    check_gradient(lambda c, x: kind(c, [0, 2])(x).sum(), uniform(3), x)


def test_a_poly1d_from_outside_is_read_at_each_call():
    p = np.poly1d([1.0, 2.0, 3.0])
    compiled = tj.jit(lambda x: (p(x) + p.deriv()(x), p))
    for p[0] in (3.0, 4.0):
        value, same = compiled(0.5)
        assert (value, same is p) == (p(0.5) + p.deriv()(0.5), True)
