"""Structured arrays, small arrays of objects, subclasses of `ndarray`, and an array's flags and strides."""

import numpy as np
import pytest
from oracle import assert_same, source_of, uniform

import tanjit as tj

PARTICLE = np.dtype([("id", "i4"), ("mass", "f8"), ("position", "f8", (2,))])
PAIR = np.dtype([("x", float), ("y", float)])


def particles():
    made = np.zeros(6, PARTICLE)
    made["id"], made["mass"], made["position"] = [4, 1, 5, 0, 2, 3], 2 + uniform(6), uniform(6, 2)
    return made


def assert_alike(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, tuple | list):
        for x, y in zip(found, expected, strict=True):
            assert_alike(x, y)
    elif isinstance(expected, np.ndarray | np.void) and expected.dtype.kind in "VO":
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        parts = (lambda a: [a[name] for name in a.dtype.names]) if expected.dtype.names else lambda a: list(a.flat)
        assert_alike(parts(found), parts(expected))
    else:
        assert_same(found, expected)
        assert getattr(found, "__dict__", None) == getattr(expected, "__dict__", None)


def holds(f, make):
    ours, theirs = make(), make()
    assert_alike((tj.jit(f, strict=True)(ours), ours), (f(theirs), theirs))


def moved(p):
    for particle in p:
        particle["position"] += particle["mass"]
    p[0], p["mass"][p["id"] > 3] = (9, 1.0, (2.0, 3.0)), 0.0
    p[1:3] = p[4:]
    k, mass, _ = p[1]
    return k, mass, len(p), p.shape, p.dtype.names, p["mass"].strides


def made(p):
    pairs = np.zeros(len(p), dtype=[("x", float), ("n", np.int32)])
    pairs["x"] = p["mass"]
    listed = np.array([(m, 2 * m) for m in p["mass"]], PAIR)
    return pairs, np.concatenate([listed, np.ones(1, PAIR)]), np.sort(pairs, order="x"), listed[2].item()


def by_attribute(p):
    r = p.view(np.recarray)
    r.mass = r.mass * r[1].mass
    return r.position.sum(), r[::2]


@pytest.mark.parametrize(
    "f", [moved, made, by_attribute, lambda p: (p[p["mass"] > 2], p[[3, 0]].copy(), p[2], p[["mass", "id"]])]
)
def test_structured_arrays_do_what_numpys_do(f):
    holds(f, particles)


def test_views_of_a_structured_array_share_its_memory():
    p = particles()
    whole, part, field = tj.jit(lambda p: (p, p[1::2], p["mass"]))(p)
    part["mass"], field[0] = -1.0, -2.0
    assert whole is p
    assert p["mass"][:2].tolist() == [-2.0, -1.0]
    new, view = tj.jit(lambda: (a := np.zeros(3, PAIR), a["y"]))()
    view[1] = 5.0
    assert new[1].item() == (0.0, 5.0)
    with pytest.raises(tj.CompileError, match="beside a view"):
        tj.jit(lambda: (a := np.zeros(3, PARTICLE), a["mass"]))()


def test_a_gradient_by_a_structured_array_is_one():
    p = particles()
    gradient = tj.grad(lambda p: np.sum(p["mass"] * p["position"][:, 0] ** 2))(p)
    assert_same(gradient["mass"], p["position"][:, 0] ** 2)
    assert_same(gradient["position"][:, 0], 2 * p["mass"] * p["position"][:, 0])


def polynomials():
    table = np.empty((2, 2), object)
    for k in range(4):
        table.flat[k] = uniform(k + 1)
    return table


def evaluated(table):
    out, twice = np.empty(table.shape, dtype=object), table * 2
    for i in range(table.shape[0]):
        for j in range(table.shape[1]):
            out[i, j] = np.polyval(twice.T[j][i], 0.5)
    row = out[0]
    row[1] = 7
    return out, out.astype(float), table[1].tolist(), np.array([[None] * 2]).T, np.asarray(None).size, out.sum()


def test_small_arrays_of_objects_do_what_numpys_do():
    holds(evaluated, polynomials)
    holds(rewritten, polynomials)
    with pytest.raises(tj.CompileError, match="share memory"):
        tj.jit(lambda a, b: (rewritten(a), b[0, 0]), strict=True)(table := polynomials(), table.T)


def rewritten(table):
    table.T[0, 1], table[0, :1] = None, [np.ones(2)]
    return table


class Measured(np.ndarray):
    def __new__(cls, values, unit):
        made = np.asarray(values).view(cls)
        made.unit = unit
        return made

    def __array_finalize__(self, template):
        self.unit = getattr(template, "unit", None)

    def doubled(self):
        return Measured(2 * self, self.unit * 2)


def relabelled(a):
    a[0], a.unit = a.max(), "s"
    a += 1
    return a.unit if a.sum() > 0 else "", len(a), [x for x in a]


@pytest.mark.parametrize(
    "f",
    [
        lambda a: (a[1:] + 1, a[0], np.sin(a).mean(), a.doubled(), a.T, isinstance(a, Measured)),
        lambda a: (np.asarray(a), np.concatenate([a, a]), np.where(a > 0, a, 0), np.diff(a), a @ a, a.copy()),
        relabelled,
    ],
    ids=source_of,
)
def test_a_subclass_is_kept_where_numpy_keeps_it(f):
    holds(f, lambda: Measured(uniform(6), "m"))


def test_a_gradient_goes_through_a_subclass():
    assert_same(tj.grad(lambda x: np.sum(Measured(x, "m").doubled() ** 2).item())(uniform(5)), 8 * uniform(5))


def test_a_subclass_may_have_another_dtype_on_each_path():
    def f(a):
        b = a.astype(np.float32) if a[0] > a[1] else a
        return np.abs(b), b.T, b.unit, b.doubled(), b

    holds(f, lambda: Measured(np.array([1.0, -2.0]), "m"))
    holds(f, lambda: Measured(np.array([-1.0, 2.0]), "m"))


def test_a_form_may_be_returned_on_only_one_path():
    def f(x):
        if x[0] > 0:
            return None
        return Measured(x, "m"), np.zeros(len(x), "f8, i4"), np.lib.stride_tricks.sliding_window_view(2 * x, 2)

    compiled = tj.jit(f, strict=True)
    assert compiled(np.ones(3)) is None
    assert_alike(compiled(-np.ones(3)), f(-np.ones(3)))


class Labelled(Measured):
    def _position(self, key):
        try:
            if isinstance(key, list):
                key = [self._position(part) for part in key]
            elif isinstance(key, str):
                key = self.unit.index(key)
        except ValueError:
            raise KeyError(key) from None
        return key

    def __getitem__(self, key):
        return super().__getitem__(self._position(key))

    def __setitem__(self, key, value):
        np.ndarray.__setitem__(self, self._position(key), abs(value))


class Backwards(np.ndarray):
    def __getitem__(self, key):
        return np.asarray(self)[::-1][key]


def test_a_subclass_has_its_own_indexing():
    def f(a):
        a["z"] = -3.0
        return a["y"], a[["z", "x"]], (2 * a)["x"], a[1:], np.arange(3.0)[a.argsort()].sum()

    holds(f, lambda: Labelled(uniform(3), "xyz"))
    holds(lambda a: (a[0], list(a), a.sum(), np.exp(a)[1]), lambda: uniform(6).view(Backwards))


def test_numpys_own_indexing_of_a_subclass_is_not_bypassed(python_calls):
    a = uniform(6).view(Backwards)
    assert_alike(tj.jit(lambda a: np.diff(a))(a), np.diff(a))


def layout(a):
    views = (a, a.T, a[::2, None], a[1], a + 1)
    return [(x.strides, x.flags.c_contiguous, x.flags["F_CONTIGUOUS"], x.flags.writeable) for x in views]


@pytest.mark.parametrize("make", [lambda: uniform(6, 5), lambda: uniform(6, 10)[:, ::-2], lambda: uniform(5, 6).T])
def test_flags_and_strides_are_numpys(make):
    holds(layout, make)


def test_a_new_array_can_be_made_read_only_or_writable():
    def f(x):
        square, frozen = np.outer(x, x), x + 0j
        diagonal = np.diag(square)
        diagonal.flags.writeable = True
        diagonal[:] = 0
        frozen.imag = x
        frozen.setflags(write=False)
        return square, frozen

    holds(f, lambda: uniform(5))
    assert not tj.jit(f)(uniform(5))[1].flags.writeable


def test_the_shape_and_the_flags_of_a_view_are_its_own():
    def f(x):
        flat, frozen = x.view(), x.view()
        flat.shape, frozen.flags.writeable = (-1,), False
        flat[7] = x[0, 0] = 2.0
        return x, flat, frozen, frozen.flags.writeable

    holds(f, lambda: uniform(5, 6))


def test_numbers_and_arrays_of_a_run_time_list_are_stacked():
    holds(lambda a: np.hstack([row for row in a if row[0] > 0] + [a[0, 0]]), lambda: uniform(9, 5))
