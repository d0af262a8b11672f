"""Iterators that are stepped by calls of `__next__`."""

import numpy as np
import pytest
from oracle import agree, check_gradient, uniform


class Halving:
    def __init__(self, x, floor=0.1):
        self.x, self.floor, self.opened = x, floor, 0

    def __iter__(self):
        self.opened += 1
        return self

    def __next__(self):
        if self.x < self.floor:
            raise StopIteration
        self.x = self.x / 2
        return self.x


class Ladder:
    def __init__(self, x):
        self.x = x

    def __iter__(self):
        return Halving(self.x)


def searched(x):
    steps = Halving(x)
    for y in steps:
        if y < 0.4:
            break
    else:
        y = -1.0
    return y, next(steps, None), list(steps), steps.opened


def nested(x):
    return sum(y * np.sin(z) for y in Ladder(x) for z in Halving(y)) + max(Ladder(x), default=0.0)


@pytest.mark.parametrize("f", [searched, nested])
def test_a_class_with_next_is_iterated_over(f):
    agree(f, (3.0,), (0.05,), (0.15,))


def test_next_without_a_default_raises_at_the_end():
    agree(lambda x: next(Halving(x)), (0.01,), raises=StopIteration)


def test_a_stepped_loop_has_derivatives():
    check_gradient(nested, 3 + uniform()[()], order=2)
