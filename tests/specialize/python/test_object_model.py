"""Descriptors, hooks, stored attributes and subclasses of the containers, held against Python."""

import collections
import contextvars
import copy
import dataclasses
import functools
import math
import sys
import threading
import types
import warnings

import numpy as np
import pytest
from in_python import sourceless
from oracle import assert_same, check_gradient, source_of, uniform

import tanjit as tj


class Positive:
    def __set_name__(self, owner, name):
        self.name = name

    def __get__(self, instance, owner=None):
        return self if instance is None else instance.__dict__[self.name]

    def __set__(self, instance, value):
        vars(instance)[self.name] = abs(value)


class Once:
    def __init__(self, function):
        self.function = function

    def __get__(self, instance, owner):
        try:
            cache = instance.cache
        except AttributeError:
            cache = instance.cache = {}
        if self.function.__name__ not in cache:
            cache[self.function.__name__] = self.function(instance)
        return cache[self.function.__name__]


class OfClass(property):
    def __get__(self, instance, owner):
        return self.fget(owner)


class Body:
    mass = Positive()
    gravity = 9.0
    root = np.sqrt

    def __init__(self, mass):
        self.mass = mass

    @Once
    def weight(self):
        return self.mass * self.gravity

    @OfClass
    def half(cls):
        return cls.gravity / 2

    @property
    def twice(self):
        return 2 * self.mass

    @twice.setter
    def twice(self, value):
        self.mass = value / 2

    @twice.deleter
    def twice(self):
        self.mass = 0.0

    def push(self, force, time):
        return force * time / self.mass

    kick = functools.partialmethod(push, 3.0)

    @functools.singledispatchmethod
    def scaled(self, k):
        return self.mass * k

    @scaled.register
    def _(self, k: tuple):
        return self.mass * sum(k)


class Heavy(Body):
    @Body.twice.setter
    def twice(self, value):
        Body.twice.fset(self, 2 * value)


class Proxy:
    def __init__(self, target):
        object.__setattr__(self, "target", target)

    def __getattr__(self, name):
        return getattr(self.target, name)

    def __setattr__(self, name, value):
        setattr(self.target, name, value)

    @property
    def mass(self):
        raise AttributeError("mass")


class Halving:
    def __init__(self, v):
        self.v = v

    def __getattribute__(self, name):
        value = object.__getattribute__(self, name)
        return value / 2 if name == "v" else value


class Shape:
    def __new__(cls, size):
        return size if isinstance(size, Shape) else super().__new__(Square if cls is Shape else cls)


class Square(Shape):
    def __init__(self, size):
        self.size = getattr(size, "side", size)
        self.side = self.size


class Doubling(type):
    def __call__(cls, x):
        return super().__call__(2 * x)


class Doubled(metaclass=Doubling):
    __slots__ = ("x", "y")

    def __init__(self, x):
        self.x = x


class Scaled(collections.namedtuple("Scaled", "a b")):
    def __new__(cls, a):
        return super().__new__(cls, 2 * a, a)


@dataclasses.dataclass(frozen=True)
class Frozen:
    x: float
    shift: dataclasses.InitVar[float] = 1.0

    def __post_init__(self, shift):
        object.__setattr__(self, "x", self.x + shift)


class Thawed(Frozen):
    def __init__(self, x):
        super().__init__(x, 2.0)
        self.extra = x


@functools.total_ordering
class Rank:
    def __init__(self, v):
        self.v = v

    def __eq__(self, other):
        return self.v == other.v

    def __lt__(self, other):
        return self.v < other.v

    def __repr__(self):
        return f"Rank({self.v:.2f})"


class Options(dict):
    def __getattr__(self, name):
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None

    __setattr__ = dict.__setitem__


class Bunch(dict):
    def __init__(self, **entries):
        super().__init__(entries)
        self.__dict__ = self


class Lower(dict):
    def __setitem__(self, key, value):
        super().__setitem__(key.lower(), value)

    def __missing__(self, key):
        return 0.0


class Series(list):
    unit = 2.0

    def total(self):
        return sum(self) * self.unit


@functools.singledispatch
def size(x):
    return x


@size.register
def _(x: list):
    return 2 * x[0]


class Constant(float):
    def __new__(cls, value, unit):
        return super().__new__(cls, value)

    def __init__(self, value, unit):
        self.unit = unit


GAS = Constant(8.3, "J/K")


class Samples(tuple):
    def mean(self):
        return sum(self) / len(self)


class Column:
    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.values, dtype)

    def __float__(self):
        return float(self.values[0])


class Diverged(ValueError):
    def __init__(self, error, steps=0):
        super().__init__(f"after {steps} steps")
        self.error = error


def through_an_exception(t):
    try:
        if t > 1:
            raise Diverged(t * t, steps=3)
    except Diverged as failure:
        return failure.error * len(str(failure))
    return t


def through_conversions(t):
    column, z = Column([t, t * t]), np.zeros(2, complex)
    z.real, z.imag = t, column.values
    total = np.sum(np.sin(column)) + np.asarray(column, float)[1] + math.exp(column) + np.dot(Series([t, 1]), abs(z))
    return total + GAS * t + (np.ones(2) * GAS)[0] + len(GAS.unit) + Samples((t, 1)).mean() + z.__array__().__abs__()[0]


class Metres(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, value):
        self.value = value

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.value, dtype)

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        return Metres(getattr(ufunc, method)(*(getattr(x, "value", x) for x in inputs), **options))

    def __array_function__(self, function, types, args, keywords):
        return 100 * function(self.value) if function is np.median else NotImplemented


class Powers:
    def __init__(self, base):
        self.base = base

    def __getitem__(self, k):
        return (1.0, self.base, self.base**2)[k]


def through_numpys_protocols(t):
    length = np.ones(3) * np.sin(Metres(np.full(3, t))) + t
    return np.median(length) + np.add.reduce(length).value + sum(Powers(t)) + np.isnan(np.array([t, None], float))[1]


def through_properties(t):
    body, heavy = Body(t), Heavy(t)
    body.twice, heavy.twice = -t * t, t
    total = body.weight + body.weight + heavy.mass + body.half + Body.half + body.root(4.0)
    delattr(body, "twice")
    return total + body.mass


def through_hooks(t):
    proxy = Proxy(Body(t))
    proxy.mass = t * t
    return proxy.mass + proxy.twice + getattr(proxy, "none", t) + hasattr(proxy, "none") + Halving(t).v


def through_vars(t):
    box = types.SimpleNamespace(a=t)
    entries = vars(box)
    entries.update(b=2 * t, c=1.0)
    for k in range(2):
        setattr(box, f"x{k}", t * k)
    del box.__dict__["c"]
    delattr(box, "a")
    assert sorted(set(entries) - {"b"}) == ["x0", "x1"]
    return sum(entries.values()) * len(entries) + hasattr(box, "a") + types.SimpleNamespace(**entries).x1


def through_dicts(t):
    options, bunch, lower = Options(a=t), Bunch(a=t), Lower(K=t)
    options.b, bunch.b, lower["B"] = t * t, 3 * t, 2 * t
    lower.setdefault("Q", t)
    found = options["b"] + options.a + bunch["b"] + bunch.a + lower["b"] + lower["B"] + lower["Q"] + lower.get("K")
    return found + len(dict(**options)) + ("a" in bunch) + hasattr(options, "c") + (options == {"a": t, "b": t * t})


def through_lists(t):
    series = Series([t])
    for k in range(20):
        series.append(t * k)
    series += [t]
    return series.total() + series[2] + len(series) + isinstance(series, list)


def through_functions(t):
    def logged(function):
        @functools.wraps(function)
        def wrapper(x):
            wrapper.calls += 1
            return function(x)

        wrapper.calls = 0
        return wrapper

    first, second = logged(through_lists), logged(np.sin)
    return second(t) + second(t) + second.calls * t + first.calls + len(first.__name__) + size([t]) + size(t)


@pytest.mark.parametrize(
    "f",
    [
        through_properties,
        through_hooks,
        through_vars,
        through_dicts,
        through_lists,
        through_functions,
        through_numpys_protocols,
        through_an_exception,
        through_conversions,
        lambda t: Body(t).kick(t) + Body(t).scaled(t) + Body(t).scaled((t, 1)) + Body(t).push.__self__.mass,
        lambda t: Shape(Shape(t)).size + Doubled(t).x + hasattr(Doubled(t), "y") + Scaled(t).a + Scaled._make([t, 1]).a,
        lambda t: Thawed(t).x * Thawed(t).extra + (Rank(t) >= Rank(1.0)) + (Rank(t) <= Rank(1.0)),
    ],
    ids=source_of,
)
def test_values_and_derivatives_are_pythons(f):
    assert_same(tj.jit(f, strict=True)(1.5), f(1.5))
    check_gradient(f, 1.5)


@pytest.mark.parametrize(
    ("f", "error"),
    [
        (lambda t: setattr(Frozen(t), "x", t), dataclasses.FrozenInstanceError),
        (lambda t: setattr(Doubled(t), "z", t), AttributeError),
        (lambda t: delattr(Doubled(t), "y"), AttributeError),
        (lambda t: Proxy(Body(t)).none, AttributeError),
        (lambda t: np.mean(Metres(t)), TypeError),
        (lambda t: vars(Doubled(t)), TypeError),
        (lambda t: Options()["a"], KeyError),
    ],
    ids=source_of,
)
def test_errors_are_pythons(f, error):
    for g in (f, tj.jit(f, strict=True)):
        with pytest.raises(error):
            g(1.5)


def test_changes_reach_the_callers_objects_and_run_no_hook_twice():
    def f(body, lower, bunch, series, halving, t):
        body.mass, lower["B"], bunch.c, halving.v = -body.weight, t, bunch.a, halving.v
        series.append(t)
        delattr(body, "spare")
        return Lower({"X": t}), Bunch(a=t), Square(t), Series([t]), Halving(t)

    def state(objects):
        namespaces = [object.__getattribute__(x, "__dict__") for x in objects]
        return [
            (type(x), dict(own), own is x, isinstance(x, dict | list) and [*x]) for x, own in zip(objects, namespaces)
        ]

    outcomes = []
    for g in (f, tj.jit(f, strict=True)):
        given = [Body(2.0), Lower(K=1.0), Bunch(a=2.0), Series([1.0]), Halving(8.0)]
        for t in (1.0, 2.0):
            given[0].spare = None
            made = g(*given, t)
        outcomes.append((state(given), state(made), dict(given[1])))
    assert outcomes[0] == outcomes[1]


def test_the_gradient_of_a_subclass_of_dict_is_one():
    gradient = tj.grad(lambda options: options.a * options["b"].sum())(Options(a=2.0, b=uniform(3)))
    assert type(gradient) is Options
    assert_same(dict(gradient), {"a": float(uniform(3).sum()), "b": np.full(3, 2.0)})


def test_a_class_and_a_function_keep_count():
    class Counted:
        made = 0

        def __init__(self):
            Counted.made += 1

    def step():
        step.calls += 1
        return Counted().made + step.calls

    step.calls = 0
    compiled = tj.jit(lambda n: sum(step() for _ in range(n)), strict=True)
    assert [compiled(2), compiled(0), compiled(3), Counted.made, step.calls] == [6, 0, 24, 5, 5]


def test_compiled_code_and_python_both_count_in_one_class(python_calls):
    class Counted:
        made = 0

    @sourceless
    def count():
        Counted.made += 10

    def f(t):
        count()
        if t > 0:
            Counted.made += 1
        count()
        return Counted.made

    compiled = tj.jit(f)
    assert [compiled(1.0), compiled(-1.0), compiled(1.0), Counted.made] == [21, 41, 62, 62]


def test_each_thread_and_context_has_its_own_settings():
    local, gain = threading.local(), contextvars.ContextVar("gain", default=2.0)

    def f(x):
        token = gain.set(10 * gain.get())
        inner = gain.get()
        gain.reset(token)
        local.last = x
        return x * getattr(local, "scale", 1.0) + inner + gain.get()

    compiled, found = tj.jit(f, strict=True), []
    local.scale = 3.0
    thread = threading.Thread(target=lambda: found.append(compiled(5.0)))
    assert compiled(1.0) == 25.0
    thread.start()
    thread.join()
    assert (found, local.last) == ([27.0], 1.0)
    tj.jit(lambda x: gain.set(x) and None, strict=True)(4.0)
    assert (gain.get(), compiled(1.0)) == (4.0, 47.0)


class System:
    def __init__(self, gain):
        self.gain, self.parts = gain * gain, [self]
        self.update = lambda x, offset=gain, *, times=1: times * self.gain * x + offset
        self.output, self.shifted = self.double, functools.partial(self.double, shift=gain)

    def double(self, shift=0.0):
        return 2 * self.gain + shift


def test_closures_methods_and_cycles_are_returned():
    system = tj.jit(lambda gain: System(gain), strict=True)(3.0)
    assert system.parts[0] is system.output.__self__ is system
    assert system.update.__code__ is System(3.0).update.__code__
    system.gain = 5.0
    assert (system.update(2.0, times=2), system.output(), system.shifted()) == (23.0, 10.0, 13.0)


def test_a_list_of_unlike_closures_is_returned():
    def kernels(n, scale):
        made = [lambda x: x + scale]
        for i in range(n):
            twice = 2 * scale
            made.append(functools.partial(lambda k, x: k * x * twice, i))
        return made

    assert [f(2.0) for f in tj.jit(kernels, strict=True)(3, 1.5)] == [3.5, 0.0, 6.0, 12.0]


def test_what_an_opaque_object_stores_is_read_at_each_call():
    thread = threading.Thread(name="a")
    compiled = tj.jit(lambda: (thread._name, getattr(thread, "scale", 1.0), "no such" in sys.modules), strict=True)
    assert compiled() == ("a", 1.0, False)
    thread.name, thread.scale = "b", 2.0
    assert compiled() == ("b", 2.0, False)


def test_warnings_follow_the_filters_of_their_block():
    def f(t, action):
        settings = np.seterr(divide="ignore")
        with warnings.catch_warnings():
            warnings.simplefilter(action)
            try:
                warnings.warn(f"at {t}", RuntimeWarning, stacklevel=1)
            except RuntimeWarning as error:
                return str(error), np.seterr(**settings)["divide"]
        np.seterr(**settings)
        warnings.warn("after", stacklevel=1)
        return None

    compiled, settings = tj.jit(f, strict=True), np.geterr()
    with pytest.warns(UserWarning) as seen:
        filters = list(warnings.filters)
        assert [compiled(1.5, "error"), compiled(1.5, "ignore")] == [("at 1.5", "ignore"), None]
        assert (warnings.filters, np.geterr()) == (filters, settings)
    assert [str(x.message) for x in seen] == ["after"]


def test_objects_are_formatted_as_python_formats_them():
    def f(t):
        named = "{0.v:.1f} {1[0]:{width}}".format(Rank(t), [t], width=6), "%(t).2f%%" % {"t": t}  # noqa: UP031
        return f"{Rank(t)} {Frozen(t)!r} {Scaled(t)} { ({'a': t}) }", str(["a", None]), named

    assert tj.jit(f, strict=True)(1.5) == f(1.5)


def test_copies_of_a_subclass_share_no_items():
    def f(t):
        first = Lower(a=t)
        second, third = copy.copy(first), copy.deepcopy(first)
        second["A"], third["A"] = 2 * t, 3 * t
        return first["a"], second["a"], third["a"]

    assert tj.jit(f, strict=True)(1.5) == f(1.5)


def test_a_member_may_have_a_name_that_the_metaclass_has_too():
    class Backend:
        __name__ = "numpy"

    assert tj.jit(lambda backend: (backend.__name__, type(backend).__name__))(Backend()) == ("numpy", "Backend")


class Table:
    def at(self, x, k):
        return x[k]


class Padded(Table):
    def at(self, x, k):
        try:
            with np.errstate(all="ignore"):
                return super().at(x, k)
        except IndexError:
            return super().at(x, -1)


def test_super_is_found_inside_try_and_with():
    assert [tj.jit(Padded().at)(np.arange(3.0), k) for k in (1, 7)] == [1, 2]
