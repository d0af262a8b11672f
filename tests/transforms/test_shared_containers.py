"""One list, dict or object in several places of a transform's arguments or results."""

import copy
import dataclasses
from functools import partial

import numpy as np
import pytest
from oracle import assert_same

import tanjit as tj


@dataclasses.dataclass
class Atom:
    x: float


def coupling(p, q, s):
    return p["x"] ** 2 * np.sin(q["x"]) * s


@pytest.mark.parametrize("transform", [tj.grad, tj.jacfwd, tj.jacrev, tj.hessian])
def test_two_arguments_are_two_variables_even_if_they_are_one_object(transform):
    p, derivative = {"x": 0.7}, transform(coupling, (0, 1, 2))
    assert_same(derivative(p, p, 3.0), transform(coupling, (0, 1, 2))(p, dict(p), 3.0))


def test_each_place_has_its_own_tangent():
    p, tangents = {"x": 0.7}, ({"x": 1.0}, {"x": 10.0}, 100.0)
    expected = tj.jvp(coupling, (p, dict(p), 3.0), tangents)
    assert_same(tj.jvp(coupling, (p, p, 3.0), tangents), expected)
    assert_same(tj.jvp(lambda args: coupling(*args), ([p, p, 3.0],), (list(tangents),)), expected)


def tied(layers):
    return layers[0].x * layers[1].x ** 2 + 5 * layers[2].x


@pytest.mark.parametrize("transform", [tj.grad, tj.jacfwd, tj.jacrev])
def test_within_one_argument_an_object_is_one_variable(transform):
    shared, derivative = Atom(2.0), transform(tied)
    for _ in range(2):  # neither version serves the other's call
        assert [layer.x for layer in derivative([Atom(2.0), Atom(2.0), Atom(1.0)])] == [4, 8, 5]
        assert [layer.x for layer in derivative([shared, shared, Atom(1.0)])] == [12, 12, 5]


def test_second_derivatives_by_a_tied_object_are_of_the_total():
    shared, direction = Atom(2.0), Atom(1.0)
    layers = [shared, shared, Atom(1.0)]
    assert [x.x for x in tj.hvp(tied)(layers, [direction, direction, Atom(0.0)])] == [12, 12, 0]
    assert [[y.x for y in x.x] for x in tj.hessian(tied)(layers)] == [[12, 12, 0], [12, 12, 0], [0, 0, 0]]
    tj.check_grads(tied, (layers,), order=2)


def test_a_ring_of_objects_has_a_tangent():
    def ring():
        a, b = Atom(2.0), Atom(3.0)
        a.next, b.next = b, a
        return a

    assert tj.jvp(lambda a: a.x * a.next.x * a.next.next.x, (ring(),), (ring(),)) == (12.0, 36.0)


@pytest.mark.parametrize("argnums", [0, (0, 1)])
def test_a_change_through_one_argument_is_seen_through_the_other(argnums):
    def f(p, q):
        for _ in range(3):
            p.x = 2 * p.x
        return q.x * (2.0 if p is q else 1.0)

    derivative, p = tj.value_and_grad(f, argnums), Atom(1.5)
    assert derivative(p, copy.copy(p))[0] == 1.5
    value, gradient = derivative(p, p)
    assert (value, (gradient[0] if argnums else gradient).x, p.x) == (24.0, 16.0, 1.5)


def twice(x):
    record = [x * x]
    return record, record, 3 * x


def test_each_place_of_a_result_has_its_own_cotangent():
    _, pullback = tj.vjp(twice, 2.0)
    one = [1.0]
    assert pullback(([0.0], [0.0], 1.0)) == (3.0,)
    assert pullback(([1.0], [10.0], 0.0)) == (44.0,)
    assert pullback((one, one, 0.0)) == (8.0,)
    tj.check_grads(twice, (2.0,))


@pytest.mark.parametrize("transform", [tj.jacfwd, tj.jacrev])
def test_a_jacobian_of_a_result_in_two_places(transform):
    assert transform(twice)(2.0) == ([4.0], [4.0], 3.0)


def with_vjp():
    f = tj.custom_vjp(lambda p, q, s: twice(p[0] * q[0] * s))

    def backward(saved, cotangent):
        a, b, s = saved
        inner = 2 * a * b * s * (cotangent[0][0] + cotangent[1][0]) + 3 * cotangent[2]
        return [inner * b * s], [inner * a * s], inner * a * b

    f.defvjp(lambda p, q, s: (f(p, q, s), (p[0], q[0], s)), backward)
    return f


def with_jvp():
    f = tj.custom_jvp(lambda p, q, s: twice(p[0] * q[0] * s))

    def rule(primals, tangents):
        ((a,), (b,), s), ((da,), (db,), ds) = primals, tangents
        inner = da * b * s + a * db * s + a * b * ds
        record = [2 * a * b * s * inner]
        return f(*primals), (record, record, 3 * inner)

    f.defjvp(rule)
    return f


@pytest.mark.parametrize("transform", [tj.grad, tj.jacfwd])
@pytest.mark.parametrize("make", [with_vjp, with_jvp])
def test_a_rule_speaks_of_each_place(make, transform):
    def through(f):
        def loss(x, s):
            p = [x]
            first, second, last = f(p, p, s)
            return first[0] + 10 * second[0] + 100 * last

        return transform(loss, (0, 1))(2.0, 3.0)

    assert_same(through(make()), through(lambda p, q, s: twice(p[0] * q[0] * s)))


def test_one_container_has_an_axis_for_each_place():
    grid = {"x": np.arange(9.0).reshape(3, 3)}
    found = tj.vmap(lambda a, b, c: a["x"] * b["x"] + c["x"][0], in_axes=(0, 1, None))(grid, grid, grid)
    assert_same(found, grid["x"] * grid["x"].T + grid["x"][0])
    rows, columns, _ = tj.vmap(twice, out_axes=(0, 1, 0))(grid["x"])
    assert_same([rows[0], columns[0]], [grid["x"] ** 2, grid["x"].T ** 2])


def test_members_see_each_others_changes_to_what_is_not_mapped():
    def count(x, state, log):
        state.x += 1
        log.append(x)
        return x * state.x

    state, log = Atom(0), []
    assert_same(tj.vmap(count, in_axes=(0, None, None))(np.full(40, 2.0), state, log), 2 * np.arange(1.0, 41))
    assert (state.x, log) == (40, [2.0] * 40)


def test_members_change_the_rest_of_a_container_that_is_mapped_in_part():
    def count(batch):
        batch["calls"] += 1
        return batch["x"] * batch["calls"]

    batch = {"x": np.ones(6), "calls": 0}
    assert_same(tj.vmap(count, in_axes=({"x": 0, "calls": None},))(batch), np.arange(1.0, 7))
    assert batch["calls"] == 6


class Kernel:
    def __init__(self, width, held):
        self.call = {"method": self.bell, "closure": lambda x: self.bell(x), "partial": partial(Kernel.bell, self)}[
            held
        ]
        self.width = width

    def bell(self, x):
        return np.exp(-x / self.width)


@pytest.mark.parametrize("held", ["method", "closure", "partial"])
def test_a_function_that_an_argument_holds_reads_the_argument(held):
    derivative, kernel = np.exp(-1.5) * 3 / 4, Kernel(2.0, held)
    for transform in (tj.grad, tj.jacfwd):
        assert np.isclose(transform(lambda k: k.call(3.0))(kernel).width, derivative)
    assert np.isclose(tj.grad(lambda pair: pair[0](3.0))((kernel.call, kernel))[1].width, derivative)
    assert np.isclose(tj.jit(lambda w: tj.grad(lambda k: k.call(3.0))(Kernel(w, held)).width)(2.0), derivative)
    assert tj.grad(lambda k, f: f(3.0) + k.width)(kernel, kernel.call).width == 1
    widths = np.array([1.0, 2.0, 4.0])
    assert_same(tj.vmap(lambda k: k.call(widths[:2]))(Kernel(widths, held)), np.exp(-widths[:2] / widths[:, None]))


def test_a_differentiated_function_may_change_what_it_captures():
    class Tally:
        calls = count = 0

    log, tally = [], Tally()

    def f(x):
        Tally.calls += 1
        tally.last = x * 2
        log.append(np.sum(tally.last))
        return np.sum(tally.last * x)

    gradient, x = tj.grad(f), np.arange(6.0)
    for count in (1, 2, 3):
        assert_same((gradient(x), Tally.calls, tally.last, log), (4 * x, count, 2 * x, [np.float64(30)] * count))
    assert_same(tj.grad(lambda x: tj.grad(f)(x)[1] + tally.last[2])(x), np.array([0, 4.0, 2, 0, 0, 0]))
    with pytest.raises(tj.CompileError, match="runs its function again"):
        tj.jacfwd(lambda x: setattr(tally, "count", tally.count + 1) or x)(x)
