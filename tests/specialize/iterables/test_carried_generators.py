"""Generators that a loop makes, and keeps for its next iteration."""

import contextlib
import itertools

import numpy as np
import pytest
from oracle import agree

import tanjit as tj

X = np.random.default_rng(0).random(40)


def multiples(v):
    for k in range(100):
        yield v * k


def logged(log, v):
    try:
        yield from multiples(v)
    finally:
        log.append(v)


def closed_around_a_yield(x):
    def steps():
        for v in x:
            with contextlib.closing(multiples(v)) as items:
                yield next(items) + next(items)
                yield v * next(items)

    return sum(a * b for a, b in zip(x, steps()))


def replaced_at_times(x):
    first = second = multiples(0.5)
    total = 0.0
    for v in x:
        if v > 0.5:
            first = second = multiples(v)
        total += next(first) * next(second)
    return total + next(first) * next(second)


def replaced_in_an_inner_loop(x):
    first = second = multiples(0.5)
    total = 0.0
    for v in x:
        total += next(second)
        for w in x[: int(3 * v)]:
            first = second = multiples(v * w)
            total += next(first)
        total += next(first) * v
    return total


@pytest.mark.parametrize("f", [closed_around_a_yield, replaced_at_times, replaced_in_an_inner_loop])
def test_a_generator_may_have_several_names(f):
    agree(f, (X,), (X[::-1].copy(),))
    tj.check_grads(f, (X,))


def test_two_from_one_line_are_refused_if_both_are_kept_under_several_names():
    def f(x):
        a = b = c = d = multiples(0.5)
        total = 0.0
        for v in x:
            if v > 0.5:
                c, d = a, b
                a = b = multiples(v)
            total += next(a) * next(b) + next(c) * next(d)
        return total

    once = np.where(np.arange(40) == 7, 0.9, 0.1)
    agree(f, (once,))
    with pytest.raises(tj.CompileError, match="two of `generator` from one line"):
        tj.jit(f, strict=True)(X)


def dropped_by_one_name(x):
    log = []
    items = logged(log, 0.5)
    for v in x:
        items = logged(log, v)
        next(items)
    items.close()
    return log


def dropped_by_two_names(x):
    log = []
    items = same = logged(log, 0.5)
    for v in x:
        items = same = logged(log, v)
        next(items)
    next(same)
    items.close()
    return log


@pytest.mark.parametrize("f", [dropped_by_one_name, dropped_by_two_names])
def test_a_finally_is_not_lost_where_the_next_iteration_drops_its_generator(f):
    with pytest.raises(tj.CompileError, match="left inside a `try`"):
        tj.jit(f, strict=True)(X)


def test_the_next_iteration_may_close_it():
    def f(x):
        log, items, same = [], None, None
        for v in x:
            if items is not None:
                log.append(next(same))
                items.close()
            items = same = logged(log, v) if v > 0.3 else None
            if items is not None:
                next(items)
        if items is not None:
            items.close()
        return log

    agree(f, (X,), (X[::-1].copy(),))


def thrice(log, v):
    try:
        yield v
        yield 2 * v
        yield 3 * v
    finally:
        log.append(v)


def cut_short(x, log):
    for v in x:
        for w in itertools.islice(thrice(log, v), 2):
            yield w
        else:
            log.append(-1.0)


def left_by_break(x, log):
    for v in x:
        for w in thrice(log, v):
            yield w
            if w > v:
                break
        log.append(-1.0)


def left_by_an_error(x, log):
    for v in x:
        try:
            for w in thrice(log, v):
                yield w
                if w > v:
                    raise ValueError
        except ValueError:
            log.append(-1.0)
        finally:
            log.append(-2.0)


@pytest.mark.parametrize("steps", [cut_short, left_by_break, left_by_an_error])
def test_a_loop_that_has_suspended_closes_the_generator_of_its_header(steps):
    def f(x, count):
        log = [0.0]
        with contextlib.closing(steps(x, log)) as items:
            for _ in range(count):
                log.append(10 * next(items, 0.0))
        return log

    agree(f, *[(X[:6], count) for count in (5, 4, 20)])


def test_a_loop_that_has_suspended_leaves_its_callers_generator_open():
    def first_two(items):
        for w in itertools.islice(items, 2):  # noqa: UP028
            yield w

    def f(x, count):
        log = [0.0]
        with contextlib.closing(thrice(log, x[0])) as items:
            steps = first_two(items)
            for _ in range(count):
                log.append(next(steps, 0.0))
            log.append(next(items, 0.0))
        return log

    agree(f, (X[:6], 5))


def test_closing_a_generator_does_not_compile_the_rest_of_it():
    def steps(x, log):
        for v in x:
            try:
                yield v
            finally:
                log.append(v)
        log.append(np.arctan(x[0]))

    def f(x):
        log = [0.0]
        with contextlib.closing(steps(x, log)) as items:
            for v in items:
                if v > 0.5:
                    break
        return log

    assert str(tj.code_typed(f, X)).count("arctan") == 1
    agree(f, (X,))
