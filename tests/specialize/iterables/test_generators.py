"""Generators, against Python: their items, and the order of their effects."""

import csv
import io
import itertools
import re
from dataclasses import dataclass

import numpy as np
import pytest
from oracle import agree, check_gradient, source_of, uniform

import tanjit as tj
from tanjit.frontend.lower import lower
from tanjit.ir import dynamo, evalir, parse, recurse

CALLS = [(uniform(6),), (uniform(1),), (uniform(0),), (-np.abs(uniform(3)),)]


def neighbours(x):
    for i in range(len(x) - 1):
        yield x[i], x[i + 1]


def positives(x):
    count = 0
    for value in x:
        if value > 0:
            count += 1
            yield value
    return count


def powers(base):
    power = base
    while True:
        yield power
        power = power * base


def triangle(x):
    yield 0.5
    for i, a in enumerate(x):
        for b in x[:i]:
            if a < b:
                continue
            yield a * b
        if a > 0.8:
            break
    else:
        yield -1.0


def delegating(x):
    count = yield from positives(x)
    yield float(count)
    for k in range(2):
        yield from x[k:]
        yield from positives(-x)


def mean():
    total, count = 0.0, 0
    while (value := (yield total / max(count, 1))) is not None:
        total, count = total + value, count + 1
    return total


def note(log, k):
    log[0] = (log[0] * 7 + k) % 1_000_003


def noisy(x, log):
    note(log, 1)
    try:
        for value in x:
            note(log, 2)
            yield value
            note(log, 3)
    except ZeroDivisionError:
        yield 7.0
    finally:
        note(log, 4)


def interleaved(x):
    log, total = [0], 0.0
    items = noisy(x, log)
    note(log, 5)
    for k, value in zip(range(9), items):
        note(log, 6)
        total += k * value
    items.close()
    return total, log


def picked_up(x):
    items = triangle(x)
    for first in items:
        if first < 0.3:
            break
    return first, next(items, None), list(items), list(items)


def stepped_inside(x):
    items, total = positives(x), 0.0
    for value in items:
        total += value * next(items, 2.0)
    return total


def sent_to(x):
    def relay():
        return 2 * (yield from mean())

    averager, last = relay(), 0.0
    next(averager)
    for value in x:
        last = averager.send(value)
    try:
        averager.send(None)
    except StopIteration as stop:
        return last, stop.value


def thrown_into(x):
    log = [0]
    items = noisy(x, log)
    if next(items, None) is not None:
        note(log, int(items.throw(ZeroDivisionError)))
    items.close()
    return log, next(items, None)


def ends_on_stop(x):
    def pairs(items):
        while True:
            try:
                yield next(items) * next(items)
            except StopIteration:
                return

    return list(pairs(iter(x)))


def body_raises(x):
    def guarded():
        for value in x:
            try:
                inverse = 1 / int(value > 0)
            except ZeroDivisionError:
                inverse = 0.0
            yield inverse

    items, total = guarded(), 0.0
    try:
        for value in items:
            total += 1 / value
    except ZeroDivisionError:
        total -= sum(items)
    return total


def batches(x):
    def of(size):
        batch = []
        for value in x:
            batch.append(value)
            if len(batch) == size:
                yield batch
                batch = []

    return [sum(p) for p in of(2)], [p[0] * q[0] for p, q in zip(of(1), of(2))]


def many_states(x):
    def items():
        yield x.sum()
        yield 1.0
        yield from (2.0, 3.0)
        for k, scale in ((0, 2.0), (1, np.float64(3))):
            yield k * scale
        yield 4.0
        yield 5.0
        yield 6.0
        yield x.sum() * 2

    return [float(a * b) for a, b in zip(powers(0.5), items())]


def first_only(x):
    for value in powers(x.sum()):
        return value


def unpacked(x):
    def both():
        yield x * 2
        yield len(x)

    doubled, n = both()
    return doubled, n, tuple(both())


def tidy(x, log):
    try:
        yield from x
    finally:
        log[0] = 3 * log[0] + 1


def relayed(x, log):
    yield from tidy(x, log)


def closed_by_its_loop(x):
    log = [0.0]
    for value in tidy(x, log):
        if value > 0:
            break
    log[0] -= 5
    found = list(itertools.islice(tidy(x, log), 2)), next(zip(x, relayed(x, log)), None)
    try:
        for k, _ in enumerate(tidy(x, log)):
            log[0] += 1 / (k - 1)
    except ZeroDivisionError:
        log[0] -= 6
    return found, log


def shares_a_view(x):
    items, sums = iter(x), []
    first = next(filter(lambda value: value > 0, x), None)
    while chunk := list(itertools.islice(items, 2)):
        sums.append(sum(chunk))
    rest = enumerate(x)
    for k, value in rest:
        if value > 0:
            break
    return first, sums, [k for k, _ in rest], [a * b for a, b in zip(*[iter(x)] * 2)]


PROGRAMS = [
    lambda x: sum((b - a) ** 2 for a, b in neighbours(x)),
    lambda x: (max(positives(x), default=0.0), any(v > 0.5 for v in positives(x)), sorted(positives(x))),
    lambda x: list(delegating(x)),
    lambda x: list(zip(x, triangle(x))),
    lambda x: list(itertools.takewhile(lambda p: p > 0.01, powers(0.3 + 0.01 * len(x)))),
    lambda x: list(itertools.islice(powers(x.sum()), 1, len(x), 2)),
    lambda x: list(enumerate(map(np.hypot, filter(None, positives(x)), itertools.cycle((1.0, 2.0))), 3)),
    lambda x: list(itertools.pairwise(itertools.accumulate(itertools.chain(positives(x), x)))),
    lambda x: list(itertools.zip_longest(positives(x), x[2:], fillvalue=np.float64(0))),
    lambda x: list(itertools.chain.from_iterable(x[:k] for k in range(len(x)))),
    lambda x: list(itertools.compress(itertools.dropwhile(lambda v: v < 0, x), x > 0)),
    lambda x: list(enumerate(a * b for a in x for b in x if a < b)),
    lambda x: list(zip(x, (v for v in x if v > 0))),
    lambda x: [(bool(key), sum(run)) for key, run in itertools.groupby(x, lambda v: v > 0)],
    lambda x: [
        a - b
        for first, second in [itertools.tee(positives(x))]
        for a, b in zip(first, itertools.islice(second, 1, None))
    ],
    lambda x: np.fromiter(powers(x.sum()), float, count=len(x)),
    lambda x: [float(a * k) for k, a in enumerate(x if x.sum() > 0 else (1.0, 2.0))],
    interleaved,
    picked_up,
    stepped_inside,
    sent_to,
    thrown_into,
    ends_on_stop,
    body_raises,
    batches,
    many_states,
    first_only,
    unpacked,
    closed_by_its_loop,
    shares_a_view,
]


@pytest.mark.parametrize("f", PROGRAMS, ids=source_of)
def test_a_generator_does_what_python_does(f):
    agree(f, *CALLS)


@pytest.mark.parametrize("f", [triangle, delegating, lambda x: (yield from noisy(x, [0]))])
def test_the_ir_of_a_generator_runs_and_reads_back(f):
    ir, x = lower(f).definition.ir, uniform(5)
    assert list(evalir(ir, f, x)) == list(evalir(parse(str(ir), f.__globals__), f, x)) == list(f(x))


@pytest.mark.parametrize("f", [interleaved, sent_to, ends_on_stop, thrown_into])
def test_the_ir_of_a_generator_is_sent_and_thrown_to(f):
    as_ir = dynamo(recurse)
    assert as_ir(f, uniform(5)) == f(uniform(5))


@pytest.mark.parametrize(
    "f",
    [
        PROGRAMS[0],
        lambda x: sum(a * np.sin(b) for a, b in zip(itertools.chain(x, x), delegating(x))),
        lambda x: interleaved(x * x)[0] * stepped_inside(x) + sent_to(x)[0],
    ],
    ids=source_of,
)
def test_generators_have_derivatives(f):
    check_gradient(f, uniform(5), order=2 if f is PROGRAMS[0] else 1)


def test_a_loop_over_a_generator_is_the_generators_own_loop():
    def by_hand(x):
        total = 0
        for i in range(len(x) - 1):
            a, b = x[i], x[i + 1]
            total = total + (b - a) ** 2
        return total

    def body(f):
        return sorted(re.sub(r"%\d+", "%", str(tj.code_optimized(f, uniform(9)))).splitlines())

    assert body(PROGRAMS[0]) == body(by_hand)


def leaks(x):
    yield next(iter(x))


def reenters():
    def selfish():
        yield next(items)

    items = selfish()
    return next(items)


@pytest.mark.parametrize(
    ("f", "error"),
    [
        (lambda x: list(leaks(x[:0])), RuntimeError),
        (lambda x: [next(iter(x[:0])) for _ in powers(2.0)], StopIteration),
        (lambda x: next(positives(-np.abs(x))), StopIteration),
        (lambda x: mean().send(1.0), TypeError),
        (lambda x: [a + b for a, b in [powers(x[0])]], ValueError),
        (lambda x: list(zip(positives(x), x, strict=True)), ValueError),
        (lambda x: reenters(), ValueError),
    ],
    ids=source_of,
)
def test_errors_are_pythons(f, error):
    agree(f, (uniform(6),), raises=error)


@dataclass
class Tree:
    value: float
    children: tuple = ()

    def __iter__(self):
        if self.value > 0:
            yield self.value
            for child in self.children:
                yield from child


def test_a_generator_may_walk_a_tree():
    agree(lambda tree: list(tree), (Tree(1.0, (Tree(2.0, (Tree(3.0),)), Tree(-1.0, (Tree(5.0),)), Tree(4.0))),))


def test_a_generator_that_a_variable_leaves_inside_a_finally_is_refused():
    def f(x, count):
        items = noisy(x, [0])
        return [next(items, 0.0) for _ in range(count)]

    compiled = agree(f, (uniform(2), 3), (uniform(2), 0))
    with pytest.raises(tj.CompileError, match="Call its `close`"):
        compiled(uniform(2), 1)


def written(x):
    stream = io.StringIO()
    stream.writelines(f"{value}\n" for value in x if value > 0)
    csv.writer(stream).writerows(zip(positives(x), powers(2.0)))
    return stream.getvalue()


def test_python_makes_an_iterator_that_it_is_handed(python_calls):
    agree(written, *CALLS)
    assert list(tj.jit(lambda x: triangle(x * 2))(uniform(4))) == list(triangle(uniform(4) * 2))


def test_a_compiled_generator_is_not_returned():
    with pytest.raises(tj.CompileError, match="returning a `generator`"):
        tj.jit(positives, strict=True)(uniform(3))
