"""Classes that are defined inside a compiled function."""

import abc
import enum
import functools
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pytest
from oracle import agree, check_gradient, uniform

import tanjit as tj
from tanjit.ir import dynamo, recurse

CALLS = [(uniform(6),), (uniform(6, seed=1),), (uniform(2),)]


def closes_over_its_function(x):
    scale = x.sum()

    class Base(abc.ABC):
        made, weights = 0, np.sin(x)
        twice = 2 * weights

        def __init__(self, value, /, shift=scale):
            Base.made += 1
            self.__value = value + shift

        @property
        def value(self):
            return self.__value * scale

        @value.setter
        def value(self, new):
            self.__value = new

        @abc.abstractmethod
        def size(self): ...

        def __add__(self, other):
            return type(self)(self.value + other.size())

    class Derived(Base):
        def __init__(self, value):
            try:
                super().__init__(value, shift=0.5)
            finally:
                self.ready = True

        def size(self):
            return np.sum([w * self.value for w in self.twice])

        @staticmethod
        def weights_of(k):
            return x[k]

        @classmethod
        def first(cls):
            return cls(cls.weights_of(0))

    total = Derived.first()
    for value in x:
        total = total + Derived(value)
        total.value = np.tanh(total.value)
    scale = 2.0
    return total.value * Base.made


def records(x):
    class Sign(enum.Enum):
        UP, DOWN = 1, -1

    class Pair(NamedTuple):
        sign: Sign
        size: float = 1.0

        def signed(self):
            return self.sign.value * self.size

    @functools.total_ordering
    @dataclass(eq=False)
    class Bin:
        total: float = 0.0
        items: list = field(default_factory=lambda: [x[0]])

        def __eq__(self, other):
            return self.total == other.total

        def __lt__(self, other):
            return self.total < other.total

    bins = [Bin() for _ in x]
    for k, value in enumerate(x):
        bins[k // 2].total += Pair(Sign.UP if value > 0 else Sign.DOWN, value).signed()
        bins[k // 2].items.append(value)
    return sum(b.total * sum(b.items) for b in bins if b >= bins[-1])


def made_twice(x):
    def scaler(factor):
        class Scaler:
            def __call__(self, y):
                return factor * y

        return Scaler()

    first, second = scaler(x[0]), scaler(x[1])
    return first(second(1.0) + 1) + sum(scaler(value)(value) for value in x)


@pytest.mark.parametrize("f", [closes_over_its_function, records, made_twice])
def test_a_class_inside_a_function_is_as_in_python(f):
    agree(f, *CALLS)
    check_gradient(f, uniform(4))


@pytest.mark.parametrize("f", [records, made_twice])
def test_its_ir_runs(f):
    assert dynamo(recurse)(f, uniform(4)) == f(uniform(4))


def test_an_instance_is_returned_only_if_its_methods_work_outside():
    def f(x, captures):
        class Plain:
            def doubled(self):
                return 2 * self.x

        class Closing(Plain):
            def doubled(self):
                return 2 * x

        made = Closing() if captures else Plain()
        made.x = x
        return made

    assert tj.jit(lambda x: f(x, False), strict=True)(2.0).doubled() == 4.0
    with pytest.raises(tj.CompileError, match="`Closing` refers to the variables"):
        tj.jit(lambda x: f(x, True), strict=True)(2.0)


def test_a_class_does_not_outlive_the_iteration_whose_variables_it_sees():
    def constant(value):
        class Constant:
            def get(self):
                return value

        return Constant()

    def f(x):
        last, total = constant(0.0), 0.0
        for value in x:
            now = constant(value)
            total, last = total + last.get(), now
        return total

    with pytest.raises(tj.CompileError):
        tj.jit(f, strict=True)(uniform(300))
