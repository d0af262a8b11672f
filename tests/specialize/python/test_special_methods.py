"""Whose method an operator asks, what `==` means between unlike things, and the hooks of a class."""

import abc
import collections
import dataclasses
import enum
import functools
import math
from typing import NamedTuple

import numpy as np
import pytest
from oracle import agree, check_gradient, source_of, uniform

import tanjit as tj


class Vector(NamedTuple):
    x: float
    y: float

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __mul__(self, k):
        return Vector(self.x * k, self.y * k)

    __rmul__ = __mul__

    def __lt__(self, other):
        return self.y < other.y

    def __eq__(self, other):
        return self.x == other.x

    def __bool__(self):
        return self.x != 0

    def __contains__(self, item):
        return item > self.x

    def __call__(self, t):
        return self.x * t


def test_a_named_tuples_own_methods_come_before_a_tuples():
    def f(t):
        u, v = Vector(t, 1.0), Vector(1.0, t)
        return u + v, u * 2, 2 * u, np.float64(2) * u, u < v, u == Vector(t, 5.0), u != v, bool(u), 7 in u, u(3)

    agree(f, (2.0,), (0.0,))


class Box:
    def __init__(self, v):
        self.v = v


class Amount(Box):
    def __eq__(self, other):
        return self.v == other.v if isinstance(other, Amount) else NotImplemented

    def __rmul__(self, k):
        return self.v * k

    def __pow__(self, k):
        return self.v**k

    def __round__(self):
        return 5

    def __float__(self):
        return self.v

    def __index__(self):
        return 1


class Debt(Amount):
    __array_ufunc__ = None

    def __rpow__(self, other):
        return -1.0


@dataclasses.dataclass(order=True)
class Point:
    x: float
    y: object
    label: str = dataclasses.field(default="", compare=False)


class Colour(enum.Enum):
    RED = 1


class Place(enum.IntEnum):
    PREY = 0
    HUNTER = 1
    COUNT = 2


@pytest.mark.parametrize(
    "f",
    [
        lambda a, t: (Box(t) == Box(t), Box(t) != None, [(x := Box(t)), 1].index(x), x in [None, x]),  # noqa: E711
        lambda a, t: (Amount(t) != Amount(2.0), Amount(t) == t, round(Amount(t)), pow(Amount(t), 2)),
        lambda a, t: (Amount(t) ** Debt(t), a * Debt(t), a[0] * Amount(t)),
        lambda a, t: (a.shape == [6], t == [t], {"t": t} != None, t == Colour.RED, a.dtype == None),  # noqa: E711
        lambda a, t: (a == None, a != "auto", a[0] == "auto", a[0] == None),  # noqa: E711
        lambda a, t: (a in [a], np.nan in [t, np.nan], (1, a) == (2, a + 1), max([None], key=lambda _: t)),
        lambda a, t: (Point(t, a, "p") == Point(2.0, a), Point(t, 1) != Point(t, 2), Point(t, 1) < Point(2.5, 0)),
        lambda a, t: (Point(t, 1) == (t, 1), sorted([Point(t, 1), Point(2.5, 0)])[0].y),
        lambda a, t: (
            t * Place.COUNT,
            Place.COUNT - len(a),
            t == Place.COUNT,
            t < Place.COUNT,
            math.pow(t, Place.COUNT),
        ),
        lambda a, t: (a[Place.HUNTER], a[: Place.COUNT], [t, 1][Place.PREY], [t] * Place.COUNT, np.zeros(Place.COUNT)),
        lambda a, t: (a.astype(np.float32) * Place.COUNT, [t * k for k in range(Place.COUNT)]),
        lambda a, t: ("-" * len(a), len(a) * "ab"),
        lambda a, t: (a.flat == a[1], a * a.flat, np.add(a.flat, t)),
    ],
    ids=source_of,
)
def test_operators_mean_what_they_do_in_python(f):
    agree(f, (uniform(6), 2.0), (uniform(6), 3.0))


class Model(abc.ABC):
    @abc.abstractmethod
    def rate(self): ...


@pytest.mark.parametrize(
    "f",
    [
        lambda a, t: a.flat * 2,
        lambda a, t: -a.flat,
        lambda a, t: [t, t] @ [t, t],
        lambda a, t: t @ t,
        lambda a, t: Model(),
    ],
    ids=source_of,
)
def test_what_python_has_no_method_for_is_a_type_error(f):
    agree(f, (uniform(6), 2.0), raises=TypeError)


@dataclasses.dataclass(slots=True)
class Doubling:
    v: float
    count: int = dataclasses.field(default=3, init=False)

    def __setattr__(self, name, value):
        object.__setattr__(self, name, 2 * value)


class Slotted:
    __slots__ = ("v",)


def test_a_generated_constructor_assigns_as_python_does():
    agree(lambda t: (Doubling(t).v, Doubling(t).count, hasattr(Slotted(), "v"), hasattr(Box(t), "__name__")), (2.0,))


class Grid:
    def __init__(self, x):
        self.x, self.evaluations = x, 0

    @functools.cached_property
    def widths(self):
        self.evaluations += 1
        return np.diff(self.x) if self.x[0] < 0 else -np.diff(self.x)


def test_a_cached_property_runs_once_and_stays_in_its_object():
    def f(grid, n):
        total = 0.0
        for _ in range(n):
            total += grid.widths @ grid.widths
            grid.x[1] += 1
        return total

    compiled, ours, theirs = tj.jit(f), Grid(uniform(6)), Grid(uniform(6))
    for n in (0, 3, 2):
        assert compiled(ours, n) == pytest.approx(f(theirs, n))
        assert (ours.evaluations, vars(ours).keys()) == (theirs.evaluations, vars(theirs).keys())
    check_gradient(lambda x: f(Grid(x), 2), uniform(6))


class Backwards(collections.namedtuple("Backwards", "a b")):
    def __iter__(self):
        return iter((self.b, self.a))


@pytest.mark.parametrize(
    "f",
    [
        lambda a, t: [*Backwards(t, 1.0)],
        lambda a, t: a * Amount(t),
        lambda a, t: a[0] + Pair(t),
        lambda a, t: [t, t][Amount(t)],
        lambda a, t: f"{t}" == "2.0",
        lambda a, t: repr(f"{t}"),
        lambda a, t: float(f"{t}"),
    ],
    ids=source_of,
)
def test_a_hook_that_would_be_passed_over_is_refused(f):
    with pytest.raises(tj.CompileError, match="can't be compiled"):
        tj.jit(f)(uniform(6), 2.0)


def test_a_dataclass_is_taken_apart_into_copies():
    def f(a, t):
        nested = Point(t, [Point(1.0, a), {"v": Vector(t, t)}])
        x, y, _ = dataclasses.astuple(Point(t, a))
        y[0] = x
        return y, dataclasses.asdict(nested), dataclasses.astuple(nested)

    agree(f, (uniform(6), 2.0))
    agree(lambda t: dataclasses.asdict(Box(t)), (2.0,), raises=TypeError)


class Pair(Box):
    @property
    def positive(self):
        if self.v < 0:
            raise AttributeError("positive")
        return self.v

    def __len__(self):
        return 2

    def __getitem__(self, k):
        return (self.v, 1.0)[k]


def test_a_property_that_raises_is_missing():
    agree(lambda t: (hasattr(Pair(t), "positive"), getattr(Pair(t), "positive", 0.0)), (2.0,), (-2.0,))


def test_a_handlers_name_ends_with_it():
    def f(t):
        error = None
        try:
            return 1 / t
        except ZeroDivisionError as error:
            str(error)
        return error

    agree(f, (0,), raises=UnboundLocalError)


class Samples:
    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values

    def __rmul__(self, other):
        return "not asked"


def test_numpy_on_the_left_converts_what_it_can():
    agree(lambda x: (x[0] * Samples(x), x * Samples(x), 2 * Samples(x)), (uniform(5),))
