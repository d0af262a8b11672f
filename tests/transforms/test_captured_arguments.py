"""A function that captures what it is also given. A transform gives it a copy, which it must not be able to tell."""

from types import SimpleNamespace

import numpy as np
import pytest

import tanjit as tj

TRANSFORMS = {
    "grad": lambda f: tj.grad(f),
    "jvp": lambda f: lambda x, given: tj.jvp(f, (x, given), (1.0,), 0)[1],
    "vjp": lambda f: lambda x, given: tj.vjp(f, x, given, argnums=0)[1](1.0)[0],
    "jacrev": lambda f: tj.jacrev(f),
    "second": lambda f: tj.grad(tj.grad(lambda x, given: 1.5 * f(x, given) + 1.5 * x * x)),
}
each_transform = pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)


def an_attribute(captured):
    def f(x, given):
        given.value = x * x
        return captured.value

    return f


def an_entry(captured):
    def f(x, given):
        given["value"] = x * x
        return sum(captured.values())

    return f


def an_item(captured):
    def f(x, given):
        given.append(x * x)
        return captured[-1]

    return f


def in_the_next_iteration(captured):
    def f(x, given):
        total = 0.0
        for _ in range(int(10 * x)):
            total += captured[-1] * x
            given.append(x)
        return total

    return f


@each_transform
@pytest.mark.parametrize(
    ("function", "make"),
    [
        (an_attribute, lambda: SimpleNamespace(value=1.0)),
        (an_entry, lambda: {"value": 1.0}),
        (an_item, lambda: [1.0]),
        (in_the_next_iteration, lambda: [1.0] * 300),
    ],
)
def test_a_change_to_the_argument_is_not_lost_on_the_captured_name(transform, function, make):
    derivative = transform(function(captured := make()))
    derivative(3.0, make())  # this version must not serve the next call
    with pytest.raises(tj.CompileError, match=r"(?s)both an argument of a transform and captured.*captured[.\[]"):
        derivative(3.0, captured)
    assert captured == make()


def test_a_change_to_the_captured_object_is_not_lost_on_the_argument():
    captured = SimpleNamespace(value=1.0)

    def f(x, given):
        captured.value = x * x
        return given.value

    with pytest.raises(tj.CompileError, match="both an argument"):
        tj.grad(f)(3.0, captured)


@each_transform
def test_other_entries_and_earlier_reads_are_free(transform):
    captured = SimpleNamespace(calls=0, scale=2.0, table={"a": 0.5, "b": 0.0})

    def f(x, given):
        before = captured.calls
        given.calls += 1
        given.table["b"] = x
        return captured.scale * captured.table["a"] * given.table["b"] * x * (given.calls - before)

    assert transform(f)(3.0, captured) == 6.0
    assert (captured.calls, captured.table["b"]) == (0, 0.0)


def test_each_name_may_change_entries_of_its_own():
    captured = SimpleNamespace(calls=0, square=0.0)

    def f(x, given, weights):
        captured.calls += 1
        given.square = x * x
        return given.square * weights[int(x)]

    assert tj.grad(f)(3.0, captured, np.ones(6)) == 6.0
    assert (captured.calls, captured.square) == (1, 0.0)


class Layer:
    def __init__(self):
        self.weight, self.cache = 1.0, None

    def forward(self, x):
        self.cache = self.weight * x
        return self.cache**2


def test_an_assignment_counts_even_if_that_name_had_the_value():
    captured = Layer()

    def f(x, given):
        given.cache = x
        captured.cache = None
        return x * x if given.cache is None else given.cache

    with pytest.raises(tj.CompileError, match="both an argument"):
        tj.grad(f)(3.0, captured)


def test_a_name_may_read_what_it_has_assigned_last():
    captured = Layer()
    assert tj.grad(lambda given: given.forward(3.0) + captured.forward(2.0))(captured).weight == 18.0

    def on_one_path(x, given):
        given.cache = x
        if x > 5:
            captured.cache = 0.0
        return captured.cache

    with pytest.raises(tj.CompileError, match="both an argument"):
        tj.grad(on_one_path)(3.0, captured)


def test_keys_lengths_and_other_items_may_be_read():
    table, items = {"a": 0.0, "b": 0.0}, [1.0, 2.0]

    def f(p, q):
        for key in table:
            p[key] = np.exp(p[key])
        q[0] = 3 * q[0]
        return sum(p.values()) / len(table) + q[0] * items[-1] / len(items)

    assert tj.grad(f, (0, 1))(table, items) == ({"a": 0.5, "b": 0.5}, [3.0, 0.0])


@pytest.mark.parametrize("as_key", [False, True])
def test_an_argument_that_is_not_differentiated_is_the_captured_object(as_key):
    default = Layer()
    rates = {default: 2.0, Layer(): 3.0}
    derivative = tj.grad(lambda x, given: x * (rates.get(given, 1.0) if as_key else 2.0 if given is default else 1.0))
    assert [derivative(3.0, given) for given in (Layer(), default)] == [1.0, 2.0]


def test_a_cache_that_goes_by_identity_does_not_hide_a_derivative():
    base, square = {"w": 3.0}, 9.0
    with pytest.warns(UserWarning, match="`is` is false here"):
        assert tj.grad(lambda p: square if p is base else p["w"] ** 2)(base) == {"w": 6.0}


def test_a_pullback_may_be_of_columns_of_one_array():
    def step(q, p):
        q += 0.5 * p
        return q * p

    state = np.ones((6, 2))
    _, pullback = tj.vjp(step, state[:, 0], state[:, 1])
    assert [x.tolist() for x in pullback(np.ones(6))] == [[1.0] * 6, [2.0] * 6]


@each_transform
@pytest.mark.parametrize("to_argument", [True, False])
def test_a_write_to_an_array_is_not_lost_on_its_other_name(transform, to_argument):
    captured = np.ones(6)

    def f(x, given):
        written, read = (given.array, captured) if to_argument else (captured, given.array)
        written[0] = x * x
        return read[0] * x

    with pytest.raises(ValueError, match="overlaps"):
        transform(f)(3.0, SimpleNamespace(array=captured))


@each_transform
def test_an_array_may_be_written_after_the_last_use_of_its_other_name(transform):
    captured = np.ones(6)

    def f(x, given):
        first = captured[0]
        given[0] = x * x
        return first * given[0]

    assert transform(f)(3.0, captured) == 6.0
    assert captured[0] == 1.0


def test_a_derivative_keeps_its_writes_from_the_function_around_it():
    start = np.ones(6)

    def f(x):
        x *= 2
        return x @ x

    assert tj.grad(lambda x: tj.grad(f)(x) @ start)(start).tolist() == [8.0] * 6


@each_transform
def test_the_fields_of_a_record_do_not_overlap_each_other(transform):
    def f(x, records):
        records["x"] = records["y"] * x
        records["y"] += records["x"]
        return np.sum(records["y"] * records["x"]) / 3 - x

    records = np.ones(3, [("x", float), ("y", float)])
    assert np.isclose(transform(f)(3.0, records), 6.0)
    assert records.tolist() == [(1.0, 1.0)] * 3
    with pytest.raises(ValueError, match="overlaps"):
        transform(f)(3.0, np.ones(3, {"names": ["x", "y"], "formats": [float, float], "offsets": [0, 0]}))


@pytest.mark.parametrize("to_argument", [True, False])
def test_an_object_in_a_run_time_list_is_known_for_the_argument(to_argument):
    def program(x, n, k):
        layers = [Layer() for _ in range(n)]

        def f(x, given):
            written, read = (given, layers[k]) if to_argument else (layers[k], given)
            written.weight = x * x
            return read.weight * x

        return tj.grad(f)(x, layers[n - 1])

    compiled = tj.jit(program)
    if to_argument:
        assert compiled(3.0, 100, 7) == 1.0
    with pytest.raises(tj.CompileError, match="both an argument"):
        compiled(3.0, 100, 99)


@pytest.mark.parametrize("to_argument", [True, False])
def test_an_array_in_a_run_time_list_is_known_for_the_argument(to_argument):
    def program(x, n, k):
        rows = [np.ones(6) for _ in range(n)]

        def f(x, given):
            written, read = (given, rows[k]) if to_argument else (rows[k], given)
            written[0] = 2.0
            return read[0] * x

        return tj.grad(f)(x, rows[n - 1])

    compiled = tj.jit(program)
    assert compiled(3.0, 100, 7) == 1.0
    with pytest.raises(ValueError, match="overlaps"):
        compiled(3.0, 100, 99)


@each_transform
def test_a_run_time_list_of_arrays_is_known_for_the_argument(transform):
    def program(x, n, reads_captured):
        rows = [np.ones(6) for _ in range(n)]

        def f(x, given):
            first = rows[0][0]
            given[-1][0] = x * x
            return first * (rows if reads_captured else given)[-1][0]

        return transform(f)(x, rows)

    assert tj.jit(lambda x, n: program(x, n, False))(3.0, 100) == 6.0
    with pytest.raises(tj.CompileError, match="both an argument"):
        tj.jit(lambda x, n: program(x, n, True), strict=True)(3.0, 100)
