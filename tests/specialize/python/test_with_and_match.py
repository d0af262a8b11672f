"""`with` and `match`, against Python."""

import contextlib
import enum
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
from oracle import agree, check_gradient, uniform

import tanjit as tj
from tanjit.ir import dynamo, recurse

CALLS = [(uniform(6),), (uniform(0),), (np.array([0.5, 0.0, 0.25]),), (np.array([0.5, 2.0, -3.0]),)]


class Log:
    def __init__(self):
        self.code = 0

    def note(self, k):
        self.code = (self.code * 11 + k) % 1_000_003


class Noting:
    def __init__(self, log, k, suppressed=()):
        self.log, self.k, self.suppressed = log, k, suppressed

    def __enter__(self):
        self.log.note(self.k)
        return self.k, 2.0

    def __exit__(self, kind, error, traceback):
        self.log.note(self.k + (kind is not None) + (traceback is not None))
        return isinstance(error, self.suppressed)


@contextlib.contextmanager
def scaled(x, factor):
    x *= factor
    try:
        yield x
    except IndexError:
        x += 1
    finally:
        x /= factor


def every_way_out(x):
    log, total = Log(), 0.0
    for value in x:
        with Noting(log, 1, ZeroDivisionError), Noting(log, 4) as (k, scale):
            if value > 1:
                return total, log.code
            if value < -0.5:
                break
            if value < 0:
                continue
            total += k * scale / float(value)
        log.note(7)
    return total, log.code


def from_a_generator(x):
    total = 1.0
    with scaled(x, 2.0) as y, np.errstate(all="ignore"):
        total = np.sum(y * y) + y[3]
    return total + x.sum()


def from_contextlib(x):
    log, first = Log(), 0.0
    with contextlib.suppress(KeyError, IndexError), contextlib.nullcontext(3.0) as scale:
        first = scale * x[0]
    with contextlib.ExitStack() as stack:
        stack.callback(log.note, 9)
        k, _ = stack.enter_context(Noting(log, 1, IndexError))
        stack.enter_context(Noting(log, 4))
        first += k * x[4]
    return first, log.code


def in_a_generator(x):
    def items(log):
        with Noting(log, 1):
            yield from x

    log = Log()
    return sum(items(log)), log.code


class Shape(enum.Enum):
    ROUND, FLAT = 1, 2


@dataclass
class Circle:
    radius: float


class Box(NamedTuple):
    width: float
    height: float


def area(shape):
    match shape:
        case Circle(radius) if radius > 0:
            return np.pi * radius**2
        case Box(side, height=0.0) | [Circle(side)] | {"side": side, "kind": Shape.FLAT}:
            return side * side
        case Box(width, height) as box:
            return width * height + len(box)
        case [first, *rest, 0]:
            return area(first) + sum(area(item) for item in rest)
        case {"scale": float(scale) | int(scale), **others}:
            return scale * len(others)
        case None | "none" | ():
            return 0.0
        case _:
            return -1.0


def shapes(x):
    s = x.sum()
    given = [Circle(s), Box(s, 0.0), Box(2.0, s), (Circle(s),), [Circle(1.0), None, Box(s, s), len(x)], (), "none"]
    given += [{"side": s, "kind": Shape.FLAT}, {"side": s, "kind": Shape.ROUND, "scale": 2}, {"scale": "1"}, "ab"]
    return tuple([area(shape) for shape in given])


def by_length(x):
    match [value for value in x if value > 0]:
        case []:
            return 0.0
        case [only]:
            return only
        case [first, *_, last] if first > last:
            return first - last
        case [_, *rest]:
            return sum(rest)


def by_path(x):
    total = 0.0
    for value in x:
        match Circle(value) if value > 0 else Box(value, 2.0), int(3 * value):
            case Circle(radius), 0 | 1:
                total += radius**2
            case Box(width, height), _:
                total += width * height
    return total


PROGRAMS = [every_way_out, from_a_generator, from_contextlib, in_a_generator, shapes, by_length, by_path]


@pytest.mark.parametrize("f", PROGRAMS)
def test_it_does_what_python_does(f):
    agree(f, *CALLS)
    for (x,) in CALLS:
        assert dynamo(recurse)(f, x.copy()) == f(x.copy())


def test_an_error_that_is_not_suppressed_leaves_after_the_exit():
    def f(x):
        with scaled(x, 2.0), scaled(x, 4.0):
            x[0] = 1 / int(x[1])

    agree(f, (np.zeros(2),), raises=ZeroDivisionError)


def test_a_variable_of_the_body_keeps_its_value_from_one_iteration_to_the_next():
    def f(x):
        total = 0.0
        for k, value in enumerate(x):
            with contextlib.nullcontext():
                own = [value]
                alias = own
                total += last * alias[0] if k else 0.0  # noqa: F821
                last = value  # noqa: F841
        return total

    agree(f, *CALLS)


def test_a_derivative_or_a_recursion_inside_is_refused_only_if_it_raises():
    def depth(n):
        return 1 + depth(6 // n - 6) if n else 0

    def f(x, n):
        with Noting(Log(), 1):
            return tj.grad(lambda y: y[int(y[0])] ** 2)(x), depth(n)

    compiled = agree(f, (np.array([1.0, 2.0]), 1))
    with pytest.raises(tj.CompileError, match="inside a recursive function or a derivative"):
        compiled(np.array([2.0, 2.0]), 1)


@pytest.mark.parametrize("setting", ["ignore", "raise"])
def test_errstate_may_decorate_a_function_unless_it_raises(setting):
    @np.errstate(divide=setting)
    def inverse(x):
        return 1 / x

    with pytest.raises(tj.CompileError, match="errstate") if setting == "raise" else contextlib.nullcontext():
        assert tj.jit(lambda x: inverse(x))(np.zeros(1)) == np.inf


def test_what_is_no_manager_is_a_type_error():
    def f(x):
        with x:
            return 1

    agree(f, (uniform(2),), raises=TypeError)


def test_both_have_derivatives():
    check_gradient(
        lambda x: every_way_out(x * x)[0] + from_a_generator(x.copy()) * by_path(x) + by_length(x), uniform(5)
    )
