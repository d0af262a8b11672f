"""Python may write to, keep and give back what compiled code has, and each side sees what the other does."""

import collections
import types

import numpy as np
import pandas as pd
import pytest
from in_python import as_in_python, note, sourceless
from scipy import interpolate, spatial, stats

import tanjit as tj

double = sourceless(lambda x: np.multiply(x, 2, out=x))
push = sourceless(lambda items, x: items.append(x))
holder_of = sourceless(lambda x: types.SimpleNamespace(x=x))
CALLS = 0
BUFFER = np.zeros(3)


class Model:
    def __init__(self):
        self.t, self.u = 0.0, np.ones(3)

    def energy(self):
        note("energy")
        return self.t + self.u.sum()


def test_python_writes_to_arguments_views_and_local_arrays():
    def f(x):
        y, old = x + 1, x * 3
        same = double(x)
        double(y[1:])
        same[0] = 7
        return y, old, x.sum()

    as_in_python(f, (np.arange(4.0),))


def test_python_writes_only_in_a_later_iteration():
    sometimes = sourceless(lambda x, k: x.fill(k) if k == 2 else None)

    def f(x):
        y = x.copy()
        for k in range(4):
            x += 1
            y += x
            sometimes(x, k)
            sometimes(y, k + 1)
        return y

    as_in_python(f, (np.arange(3.0),))


def test_python_changes_lists_dicts_and_instances_of_compiled_code():
    advance = sourceless(lambda model: setattr(model, "t", model.t + 1))

    def f(n):
        items, options, model = [1.0], {"a": 1}, Model()
        if n > 1:
            push(items, 2.0)
        items.append(3.0)
        sourceless_update(options, b=n)
        advance(model)
        model.t *= 2
        return items, len(items), options["b"], model.energy(), model

    sourceless_update = sourceless(dict.update)
    as_in_python(f, (1,), (2,))


def test_a_list_that_python_keeps_is_one_list():
    def f(x):
        items = [x]
        holder = holder_of(items)
        items.append(2.0)
        holder.x.append(3.0)
        return len(holder.x), items, holder.x is items

    as_in_python(f, (1.0,))


def test_lists_of_run_time_length_are_handed_over():
    def f(n):
        rows = []
        for k in range(n):
            rows.append((k, np.full(2, k / 2)))
        note(rows)
        push(rows, None)
        return rows

    as_in_python(f, (3,), (40,))


def test_python_sees_the_changes_to_the_callers_objects_so_far():
    def f(model, history):
        for _ in range(3):
            model.t += 0.5
            model.u = model.u * 2
            history.append(model.t)
            note(model, history)

    as_in_python(f, (Model(), []))


def test_compiled_code_sees_pythons_changes_to_the_callers_objects():
    advance = sourceless(lambda model, k: setattr(model, "t", model.t + k) if k else None)

    def f(model):
        total = 0.0
        for k in range(4):
            model.t *= 2
            total += model.energy()
            advance(model, k)
        return total

    as_in_python(f, (Model(),))


def test_python_changes_globals_and_arrays_that_it_was_not_handed():
    def count():
        global CALLS
        CALLS += 1
        BUFFER[0] += CALLS

    def f():
        total = 0.0
        for _ in range(3):
            total += CALLS + BUFFER[0]
            counted()
        return total + CALLS

    def twice(function):
        global CALLS
        CALLS, BUFFER[0] = 0, 0
        return function(), function(), CALLS, BUFFER[0]

    counted = sourceless(count)
    assert twice(tj.jit(f)) == twice(f)


def test_an_array_of_an_opaque_object_is_written_through_and_read_afresh():
    def f(n):
        holder = holder_of(np.zeros(n))
        holder.x[0] = 5.0
        note(holder)
        other = holder_of(np.ones(n))
        seen = other.x
        first = seen.sum()
        grow(other)
        return first, seen.sum()

    grow = sourceless(lambda holder: holder.x.__imul__(3) is None)
    as_in_python(f, (3,))


def test_python_keeps_the_callers_array_itself():
    def f(x):
        holder = holder_of(x)
        x[0] = 4.0
        note(holder)
        return holder

    x = np.zeros(2)
    assert as_in_python(f, (x,))(x).x is x


@pytest.mark.parametrize("writer", ["compiled", "python"])
def test_a_local_array_that_both_go_on_to_use_is_refused(writer):
    def f(x):
        y = x + 1
        holder = holder_of(y)
        (y if writer == "compiled" else holder.x)[0] = 4.0
        return y.sum() + holder.x.sum()

    with pytest.raises(tj.CompileError, match="keeps an array"):
        tj.jit(f)(np.zeros(2))


def test_a_closure_that_python_calls_shares_its_variables():
    repeat = sourceless(lambda function, n: [function(k) for k in range(n)][-1])

    def f(x):
        total = 0.0

        def add(k):
            nonlocal total
            total += x * k

        repeat(add, 4)
        total += 1
        later = holder_of(lambda: x)
        x = x + 1
        return total, later.x(), repeat(lambda k: x + k, 2)

    as_in_python(f, (1.5,))


def test_a_generator_made_inside_advances_in_python():
    def f(seed):
        rng = np.random.default_rng(seed)
        return rng.random(), draw(rng), rng.random()

    draw = sourceless(lambda rng: rng.dirichlet([1, 2]))
    as_in_python(f, (3,))


def test_the_truth_of_an_opaque_object_follows_its_changes():
    def f(waiting):
        count = 0
        while waiting:
            count += waiting.pop(0)
        return count

    as_in_python(f, (collections.UserList([1, 2, 3]),), (bytearray(b"ab"),))


def test_assignment_to_a_global_is_native():
    def f(x, n):
        global CALLS
        for _ in range(n):
            CALLS += 1
            x = x * CALLS
        return x

    global CALLS
    CALLS = 0
    compiled = tj.jit(f, strict=True)
    assert [compiled(1.0, 2), compiled(1.0, 2), tj.grad(compiled)(1.0, 2), CALLS] == [2.0, 12.0, 30.0, 6]


def test_a_call_that_is_made_often_still_notices_what_is_new():
    def rare(x, k):
        if k == 40:
            x[0] = -1.0
        if k == 50:
            BUFFER[1] += 1
        return {20: 0.5, 30: None, 35: (1, 2.0)}.get(k, k)

    def f(x):
        BUFFER[1] = 0.0
        for k in range(60):
            y = x + BUFFER[1]
            note(called(y, k), y)

    called = sourceless(rare)
    as_in_python(f, (np.ones(2),))


def test_python_takes_an_object_over_only_in_a_later_iteration():
    sometimes = sourceless(lambda items, k: items.append(-1) if k == 2 else None)

    def f(n):
        items = []
        for k in range(n):
            items.append(k)
            sometimes(items, k)
        return items

    as_in_python(f, (5,), (2,))


def test_python_makes_an_object_whose_stand_in_falls_short():
    def f(x):
        spline = interpolate.CubicSpline(np.arange(4.0), x)
        return spline(0.5), spline.roots(), np.vectorize(np.convolve, signature="(n),(m)->(k)")(x, x)

    as_in_python(f, (np.arange(4.0) ** 2,))


def test_a_distribution_keeps_its_derivative_beside_a_call_into_python():
    def f(x):
        note("called")
        return stats.logistic.logpdf(x) * stats.logistic.moment_type

    assert tj.grad(f)(0.6) == pytest.approx(-np.tanh(0.3))


def test_a_tree_that_is_rebuilt_after_each_move_may_keep_the_positions():
    def relax(start):
        x = start.copy()
        for _ in range(3):
            tree = spatial.cKDTree(x)
            nearest = tree.query(x, k=2, eps=1e-9)[1][:, 1]
            x += 0.1 * (x[nearest] - x)
        return np.sum(x**2)

    start = np.random.default_rng(0).random((6, 2))
    as_in_python(relax, (start,))
    step = np.full_like(start, 1e-6)
    assert np.sum(tj.grad(relax)(start) * step) == pytest.approx((relax(start + step) - relax(start - step)) / 2)


def test_python_writes_to_an_array_that_it_has_lent():
    def f(n):
        holder = holder_of(np.ones(n))
        lent = holder.x
        first = lent.sum()
        double(lent)
        return first, lent.sum(), holder

    as_in_python(f, (3,))


def test_a_frame_is_converted_where_the_code_says():
    def f(frame):
        before = np.array(frame)
        frame.loc[0, "a"] = 9.0
        return before.tolist(), np.array(frame).tolist()

    assert tj.jit(f)(pd.DataFrame({"a": [1.0]})) == ([[1.0]], [[9.0]])


@pytest.mark.parametrize("question", [lambda a, b: np.shares_memory(a, b), lambda a, b: a is b])
def test_a_helper_that_asks_about_identity_is_not_given_copies_of_one_array(question):
    with pytest.raises(tj.CompileError, match="can't be compiled"):
        tj.jit(lambda x: question(y := x * 2, y[:]))(np.ones(9))
    assert tj.jit(lambda x: question(x * 2, x * 3))(np.ones(9)) is False


class Knot:
    def __init__(self, x):
        self.x, self.ring = x, []
        self.ring.append(self)


def test_an_object_that_holds_itself_is_handed_over_whole():
    look = sourceless(lambda knot: (knot.x.sum(), knot.ring[0] is knot))
    as_in_python(lambda x: look(Knot(2 * x)), (np.arange(3.0),))
