"""Python's own features, each held against Python: results, exceptions, output and changes to arguments."""

import copy
import dataclasses
import enum
import functools
import inspect
import itertools
import logging
import math
import operator
import types
import warnings
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pytest
from oracle import agree

import tanjit as tj
from tanjit.ir import evalir

X = np.array([0.5, -1.5, 2.0, 0.25, 3.0, -0.75])
PROGRAMS = []


def program(*calls, derivative=False):
    """Each of `calls` is a tuple of arguments. With `derivative`, the first argument is differentiated too."""

    def add(f):
        PROGRAMS.append(pytest.param(f, calls, derivative, id=f.__name__))
        return f

    return add


def plain(x):
    if isinstance(x, np.ndarray):
        return x.dtype.name, plain(x.tolist())
    if isinstance(x, float | np.floating):
        return round(float(x), 9) if math.isfinite(x) else str(x)
    if isinstance(x, tuple | list):
        return type(x).__name__, [plain(item) for item in x]
    if isinstance(x, dict):
        return [(key, plain(item)) for key, item in x.items()]
    return (type(x).__name__, plain(vars(x))) if isinstance(x, Tank | Body) else x


def outcome(f, args):
    args = copy.deepcopy(args)
    try:
        return plain(f(*args)), plain(args)
    except tj.CompileError:
        raise
    except Exception as error:
        return type(error), str(error) if isinstance(error, Overdrawn) else "", plain(args)


class Overdrawn(Exception):
    pass


class Tank:
    def __init__(self, level):
        self.level, self.history, self.__draws = level, [], 0

    def draw(self, amount):
        self.level -= amount
        self.__draws += 1
        self.history.append(self.level)
        if self.level < 0:
            raise Overdrawn(f"short by {-self.level:.2f} after {self.__draws} draws")

    @property
    def spare(self):
        return self.level - 1

    def __iter__(self):
        return iter(self.history)

    @staticmethod
    def unit():
        return 2.0


class Leaky(Tank):
    def __init__(self, level, leak):
        super().__init__(level)
        self.leak = leak

    def draw(self, amount):
        super().draw(amount * (1 + self.leak))


@dataclass
class Body:
    mass: float
    place: np.ndarray = field(default_factory=lambda: np.zeros(2))

    def __add__(self, other):
        return Body(self.mass + other.mass, self.place + other.place)


class Point(NamedTuple):
    x: float
    y: float = 1.0


class Scheme(enum.Enum):
    EULER = 1
    HEUN = 2


# Exceptions


@program((X, 2), (X, 17), (X, -1), derivative=True)
def catches_a_bad_index(x, k):
    total = x[0] ** 2
    try:
        total += x[1]
        total += x[k] ** 3
    except IndexError:
        total *= 10
    else:
        total -= 1
    finally:
        total *= x[2]
    return total


@program((X,), (-X,), derivative=True)
def catches_inside_a_loop(x):
    total = 0.0
    for v in x:
        try:
            if v > 2.5:
                break
            total += math.log(v)
            if v < 0.3:
                continue
        except (ZeroDivisionError, ValueError):
            total += v * v
            continue
        total *= 1.5
    return total


@program((X, 4), (X, 9), derivative=True)
def catches_from_a_loop(x, n):
    y, count = x.copy(), 0
    try:
        for i in range(n):
            y[i] *= y[i - 1]
            count += 1
        return np.sum(y)
    except IndexError:
        return np.sum(y * x) * count


@program((X, X), (X, X[:5].copy()))
def catches_a_bad_shape(x, y):
    try:
        z = np.sin(x) + y
    except ValueError:
        z = x * 2
    return z


@program((1.0,), (0.0,), (-1.0,))
def picks_the_handler(v):
    try:
        try:
            return 1 / v + math.sqrt(v)
        except ZeroDivisionError:
            raise Overdrawn("zero") from None
    except ValueError as error:
        return -float(isinstance(error, ValueError))


@program((X, 3.0), (X, 30.0))
def raises_again(x, level):
    tank = Tank(level)
    try:
        for v in x:
            tank.draw(abs(v))
    except Overdrawn:
        x[0] = tank.level
        raise
    finally:
        x[1] = len(tank.history)
    return tank.history


@program((0.0,), (1.0,))
def raises_again_from_a_finally(v):
    try:
        raise KeyError("first")
    except KeyError:
        try:
            v = 1 / v
        finally:
            raise


@program((X,), (2.0,))
def knows_the_exception_while_compiling(x):
    try:
        n = len(x)
    except TypeError:
        n = -1
    return n


@program((X,), (X[:2].copy(),))
def puts_an_array_in_a_message(x):
    if len(x) > 3:
        raise Overdrawn("too long: %d of " % len(x) + f"{x[:2]} with shape {x.shape}")  # noqa: UP031
    return x


@program((X,))
def imports_and_errstate(x):
    from math import sqrt as root

    import numpy.linalg

    try:
        import a_module_that_is_not_there  # noqa: F401
    except ImportError:
        x = x + 1
    with np.errstate(invalid="ignore"):
        return numpy.log(x) + root(2)


# Objects


@program((Tank(30.0), X), (Tank(3.0), X), (Leaky(30.0, 0.1), X))
def changes_its_argument(tank, x):
    for v in x:
        tank.draw(abs(v))
    tank.note = tank.spare * tank.unit()
    return tank


@program(([1.0, 2.0], {"a": 1, "b": X}, 0.5), ([3.0, 4.0], {"a": 5, "b": X}, -0.5))
def changes_lists_and_dicts(items, entries, v):
    items[0] += v
    items.append(entries.pop("a"))
    if v > 0:
        entries["c"] = v
    entries["b"] = entries["b"] * 2
    return len(entries)


@program((X,), derivative=True)
def makes_objects_in_a_loop(x):
    body = Body(1.0)
    for v in x:
        body = body + Body(v * v, np.array([v, 1.0]))
    twin = copy.deepcopy(body)
    twin.place[0] = 0.0
    return body.mass * np.sum(body.place) + np.sum(twin.place)


@program((X,), derivative=True)
def keeps_rows_in_a_list(x):
    rows = []
    for v in x:
        rows.append([v, v * v, Point(v)[1]])
    return sum(row[0] * row[1] + row[2] for row in rows)


@program((X, Scheme.EULER), (X, Scheme.HEUN))
def uses_enums(x, scheme):
    return x * scheme.value if scheme is Scheme.EULER else x + len(scheme.name) + sum(s.value for s in Scheme)


@program((X,), derivative=True)
def counts_with_nonlocal(x):
    total = 0

    def add(v, *more, scale=1.0, **options):
        nonlocal total
        total += scale * v + sum(more) * options.get("gain", 2.0)

    for v in x:
        functools.partial(add, scale=v)(v, *x[:2], **{"gain": 3.0, **{"other": 1}})
    return total


# Iteration


@program((X,), (-X,), derivative=True)
def searches_with_generators(x):
    first = next((v for v in x if v > 2.5), -1.0)
    total = first + any(v > 2.5 for v in x) + 2 * all(abs(v) < 9 for v in x)
    for v in (w * w for w in x if w > 0):
        if v > 5:
            break
        total += v
    squares = (v * v for v in x)
    return total + functools.reduce(lambda a, b: a * 0.5 + b, squares, 0.0)


@program((X,), derivative=True)
def uses_itertools(x):
    total = sum(x[i] * x[j] ** 2 for i, j in itertools.product(range(len(x)), range(2)))
    total += sum(a * b for a, b in itertools.pairwise(x)) + sum(a * a * b for a, b in itertools.combinations(x, 2))
    total += sum(k * v for k, v in zip(itertools.count(1), itertools.chain(x, x[:2], (1.0,))))
    return total + max(itertools.accumulate(x)) + sum(itertools.islice(reversed(x), 1, 4))


@program((X,), derivative=True)
def steps_an_iterator(x):
    values = iter(x)
    total = next(values) * 10
    for k, v in enumerate(values, start=1):
        total += k * v * v
    return total


@program((X,), (np.tile(X, 7),))
def sorts(x):
    items = [(abs(v) // 1, k) for k, v in enumerate(x)]
    items.sort()
    return items, sorted(x, key=abs, reverse=True), sorted("bca"), min(x, key=abs), (1, x[0]) < (1, 2.0)


@program((X,))
def edits_a_list(x):
    items = [1.0, 2.0, x[0]]
    items.insert(1, x[1])
    items.reverse()
    del items[0]
    return items, items.index(2.0), x[1] in items, [0.0] * len(x)


@program((X,))
def sees_a_dict_change_under_a_loop(x):
    entries, seen = {"a": x[0], "b": x[1]}, []
    for _, value in entries.items():
        entries["b"] = 7.0
        seen.append(value)
    return seen


@program((X, 0.0), (X, 9.0))
def reads_a_variable_that_may_be_unset(x, level):
    for v in x:
        if v > level:
            last = v
    return last


@program((X,), derivative=True)
def filters_lazily(x):
    y, total = x.copy(), 0.0
    for k in filter(lambda k: y[k] > 0, range(len(y))):
        total += y[k] ** 2
        y[(k + 2) % len(y)] *= -1
    positive = (v * v for v in x if v > 0 if v < 2.9)
    return total + sum(list(positive))


@program((X, "a"), (X, "c"), (X, 2.5), (X, None), (X, "z"))
def matches(x, kind):
    match kind:
        case "a":
            return x
        case "b" | "c" if len(x) > 2:
            return 2 * x
        case None:
            raise ValueError
        case float():
            return x * kind
        case other:
            return other


def descend(v, depth, visited, tank):
    tank.level += v
    if depth == 0:
        visited.append(v)
        return
    descend(v * v, depth - 1, visited, tank)
    descend(v + 1, depth - 1, visited, tank)


@program((X, 3), (X, 0), derivative=True)
def recursion_changes_objects(x, depth):
    visited, tank = [], Tank(x[1])
    descend(x[0], depth, visited, tank)
    return sum(v * k for k, v in enumerate(visited)) * tank.level


@program((Point(1.0), Body(2.0)))
def uses_records(point, body):
    space = types.SimpleNamespace(a=point._replace(y=3.0))
    space.b = dataclasses.replace(body, mass=point._asdict()["x"])
    rows = list(itertools.zip_longest(itertools.permutations((1, 2, 3), 2), point))
    return space.a, operator.attrgetter("b")(space), operator.itemgetter(1, 0)(rows), np.float32(2).item()


@program((X,), derivative=True)
def sets_a_shape(x):
    y = x * x
    z = y
    held = [y]
    y.shape = (2, -1)
    return np.sum(z[1] * held[0][0])


@program((X,), derivative=True)
def sets_the_shape_of_a_transform(x):
    y = np.fft.fft(x)
    y.shape = (2, -1)
    return np.sum(np.abs(y[1]) ** 2 * y[0].real)


@program((X,), derivative=True)
def swaps_objects_in_a_loop(x):
    first, second = Tank(50.0), Tank(60.0)
    for v in x:
        first, second = second, first
        first.draw(v * v)
    return sum(first) * second.level


LONG = [float(v) for v in np.sin(np.arange(100))]


@program((LONG, list(enumerate(LONG))), (LONG[:50], list(enumerate(LONG[:40]))), ([1, *LONG[:40]], [(2, 3)]))
def takes_long_lists(values, pairs):
    values.append(values[0] * values[-1])
    return sum(values[k] * v for k, v in pairs)


def test_a_long_list_is_one_signature_and_has_a_gradient():
    gradient = tj.grad(lambda values: sum(v * v for v in values))
    for n in (40, 100):
        assert gradient(LONG[:n]) == [2 * v for v in LONG[:n]]
    assert len(gradient.signatures) == 1


@pytest.mark.parametrize(("f", "calls", "derivative"), PROGRAMS)
def test_it_does_what_python_does(f, calls, derivative):
    compiled, ir = tj.jit(f), tj.code_ir(f)
    for args in calls:
        with np.errstate(all="ignore"):
            expected = outcome(f, args)
            assert outcome(functools.partial(evalir, ir, f), args) == expected
        assert outcome(compiled, args) == expected
    for x, *rest in calls if derivative else ():
        steps = 1e-6 * np.eye(len(x))
        differences = [(f(x + step, *rest) - f(x - step, *rest)) / 2e-6 for step in steps]
        np.testing.assert_allclose(tj.grad(f)(x, *rest), differences, rtol=1e-5, atol=1e-6)


def test_a_captured_counter_is_written_back_and_stops_recompiling():
    calls = 0

    @tj.jit
    def count(v):
        nonlocal calls
        calls += 1
        return v * calls

    assert [count(2.0) for _ in range(5)] == [2.0, 4.0, 6.0, 8.0, 10.0]
    assert (calls, len(count.signatures)) == (5, 2)


def test_one_list_under_two_names_is_one_list():
    @tj.jit
    def bump(first, second):
        first[0] += 1.0
        return second[0]

    same = [1.0]
    assert (bump([1.0], [1.0]), bump(same, same), bump([1.0], [1.0])) == (1.0, 2.0, 1.0)


def test_a_row_of_a_run_time_list_changes():
    def table(n):
        rows = []
        while len(rows) < n:
            rows.append([0.0])
        rows[0][0] = 1.0
        return rows[0][0]

    agree(table, (3,))


def test_printing_happens_in_order_and_once_under_grad(capsys):
    def noisy(x):
        for k, v in enumerate(x[:2]):
            print("step", k, f"{v:.1f}", [1.5, k], sep="|")
            x[k] = v * v
        print(x[:2])
        return np.sum(x)

    noisy(X.copy())
    expected = capsys.readouterr().out
    tj.grad(noisy)(X)
    assert capsys.readouterr().out == expected


LOGGER = logging.getLogger("tanjit.test")


def test_logging_and_warnings_happen_only_when_reached(caplog):
    @tj.jit
    def careful(v):
        if v < 0:
            LOGGER.warning("%s is below %d", v, 0)
            warnings.warn(f"clipped {v}", RuntimeWarning, stacklevel=1)
        return max(v, 0.0)

    with warnings.catch_warnings(action="error"):
        assert careful(1.0) == 1.0
    with pytest.warns(RuntimeWarning, match=r"clipped -2\.0") as caught:
        assert careful(-2.0) == 0.0
    assert (caplog.messages, caught[0].filename) == (["-2.0 is below 0"], __file__)


def test_an_errstate_that_raises_is_refused():
    def strict(x):
        with np.errstate(divide="raise"):
            return 1 / x

    with pytest.raises(tj.CompileError, match="errstate"):
        tj.jit(strict)(X)


def test_an_overload_stands_in_for_what_cannot_be_compiled():
    def lookup(v):
        return {v: v * v}[v]

    @tj.overload(lookup)
    def _(v):
        return v * v

    assert tj.value_and_grad(lambda v: lookup(v) + v)(3.0) == (12.0, 7.0)


def test_percent_flags_come_in_any_order():
    def f(k):
        return "%-05d|%+-5d|% 05d|%5s|%-5s|%#.3g" % (k, k, k, k, k, k / 2)  # noqa: UP031

    assert [tj.jit(f)(k) for k in (1, -1)] == [f(1), f(-1)]


class Ruler:
    unit = 2.0

    @classmethod
    def scaled(cls, x):
        return cls.unit * x

    @staticmethod
    def offset():
        return 1.0


class Yardstick(Ruler):
    unit = 3.0

    @classmethod
    def scaled(cls, x):
        return super().scaled(x) + super().offset() + super().unit


def test_super_works_in_a_class_method():
    agree(lambda x: (Yardstick.scaled(x), Yardstick().scaled(x)), (3.0,))


def test_arguments_are_bound_by_the_code_and_not_by_a_claimed_signature():
    def amplify(x, gain=2.0):
        return gain * x

    def wrapper(*args, offset=1.0, **keywords):
        return amplify(*args, **keywords) + offset

    @dataclasses.dataclass
    class Pair:
        first: float
        second: float = 5.0

    wrapper.__signature__ = Pair.__signature__ = inspect.signature(amplify)
    agree(lambda x: (wrapper(x), wrapper(x, gain=3.0, offset=0.0), Pair(x).second), (3.0,))


def test_a_decorator_may_change_the_argument_at_a_position_that_it_captures():
    def doubling(f, position):
        def wrapper(*args):
            args = list(args)
            args[position] = 2 * args[position]
            return f(*args)

        return wrapper

    for position in (0, 1):
        assert tj.vjp(doubling(lambda a, b: a + b, position), 1.0, 1.0)[1](1.0) == (2 - position, 1 + position)
        f = doubling(lambda a, b: np.sum(a) + b, position)
        assert tj.vjp(f, np.ones(3), 1.0)[1](1.0)[1] == 1 + position
