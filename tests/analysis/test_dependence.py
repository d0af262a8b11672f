"""Distance vectors, held against every pair of iterations of small nests."""

import itertools
import random
from collections import Counter, defaultdict
from dataclasses import dataclass

import pytest

from tanjit.analysis.dependence import Dependences
from tanjit.analysis.footprints import Nest
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import ONE, ZERO, Function, Program, const
from tanjit.core.operands import Loop
from tanjit.core.ops import LOOP, Window
from tanjit.core.symbolic.facts import Facts
from tanjit.core.types import FLOAT, Layout, List, Ref


@dataclass(frozen=True)
class Index:
    """`length` elements from `offset + steps · counters`."""

    steps: tuple
    offset: int
    length: int = 1

    def elements(self, counters):
        start = self.offset + sum(step * i for step, i in zip(self.steps, counters))
        return range(start, start + self.length)


def build(limits, *places):
    """A nest that writes the first place of a matrix and reads the others. A limit of None is the counter before."""
    b = Builder(Facts())
    matrix = b.parameter(b.root, Ref(FLOAT, (None, None), Layout.packed((0, 1))))

    def level(*counters):
        if len(counters) < len(limits):
            limit = limits[len(counters)]
            b.repeat(counters[-1] if limit is None else const(limit), lambda i: level(*counters, i))
            return
        for k, place in enumerate(places):
            moves = [sum((i.form * step for step, i in zip(x.steps, counters)), const(x.offset).form) for x in place]
            starts, lengths = tuple(map(b.integer, moves)), tuple(const(x.length) for x in place)
            target = (matrix, *starts)
            if any(x.length > 1 for x in place):
                target = (b.view(Window(matrix, (0, 1), starts, (ONE, ONE), lengths)),)
            b.read(*target) if k else b.write(target[0], const(1.0, FLOAT), *target[1:])

    level()
    program = Program(Function("nest", b.root), b.facts)
    return program, [s for s in program.walk() if s.op is LOOP]


def analysed(limits, source, sink):
    program, loops = build(limits, source, sink)
    nest = Nest([[Loop.of(s).body] for s in loops], program.facts)
    write, read = nest.touches()
    return nest.distances([write], [read])


def observed(limits, source, sink):
    """Every distance vector at which the two do touch one element."""
    iterations = [()]
    for limit in limits:
        iterations = [(*outer, i) for outer in iterations for i in range(outer[-1] if limit is None else limit)]
    touched = defaultdict(lambda: ([], []))
    for counters, (side, place) in itertools.product(iterations, enumerate((source, sink))):
        for element in itertools.product(*(x.elements(counters) for x in place)):
            touched[element][side].append(counters)
    return {tuple(j - i for i, j in zip(a, b)) for first, second in touched.values() for a in first for b in second}


def random_nest(seed):
    draw = random.Random(seed)
    limits = [draw.choice([2, 3, 4, *[None] * bool(k)]) for k in range(draw.randint(1, 3))]

    def steps():
        return tuple(draw.choice([0, 0, 0, 0, 1, 1, -1, 2, -2, 5]) for _ in limits)

    def place(usual):
        lengths = [draw.choice([1, 1, 1, 1, 2, 3]) for _ in usual]
        return [Index(x if draw.random() < 0.9 else steps(), draw.randint(40, 43), n) for x, n in zip(usual, lengths)]

    usual = steps(), steps()
    return limits, place(usual), place(usual)


def test_every_distance_that_is_claimed_is_the_only_one():
    claims = Counter()
    for seed in range(1500):
        nest = random_nest(seed)
        claimed, vectors = analysed(*nest), observed(*nest)
        if claimed is None:
            assert not vectors, seed
            claims["never"] += 1
        for vector in vectors:
            assert all(d in (None, actual) for d, actual in zip(claimed, vector)), (seed, claimed, vector)
        claims.update("unknown" if d is None else (d > 0) - (d < 0) for d in (claimed if vectors else ()))
    assert min(claims[kind] for kind in ("never", "unknown", -1, 0, 1)) > 30, claims


def test_a_loop_whose_iterations_meet_is_contended():
    verdicts = Counter()
    for seed in range(500):
        limits, source, sink = random_nest(seed)
        program, loops = build(limits, source, sink)
        vectors = observed(limits, source, sink) | observed(limits, source, source)
        for k, loop in enumerate(loops):
            is_contended = bool(Dependences(program).contended(loop))
            assert is_contended or not any(v[k] and not any(v[:k]) for v in vectors), (seed, k)
            verdicts[is_contended] += 1
    assert min(verdicts[True], verdicts[False]) > 100, verdicts


I, J, NEITHER = (1, 0), (0, 1), (0, 0)  # noqa: E741


@pytest.mark.parametrize(
    ("source", "sink", "distances"),
    [
        pytest.param([(I, 1), (J, 0)], [(I, 0), (J, 2)], (1, -2), id="a[i + 1, j], a[i, j + 2]"),
        pytest.param([(J, 0), (I, 0)], [(J, 3), (I, 0)], (0, -3), id="a[j, i], a[j + 3, i]"),
        pytest.param([((-2, 0), 20), (J, 0)], [((-2, 0), 24), (J, 0)], (2, 0), id="a[20 - 2i, j], a[24 - 2i, j]"),
        pytest.param([(I, 0), (NEITHER, 0)], [(I, 0), (NEITHER, 0)], (0, None), id="a[i, 0] twice"),
        pytest.param([(I, 0), (J, 0)], [(J, 0), (I, 0)], (None, None), id="a[i, j], a[j, i]"),
        pytest.param([((6, 1), 6), (NEITHER, 0)], [((6, 1), 0), (NEITHER, 0)], (1, None), id="rows of a flat array"),
        pytest.param([(NEITHER, 0), (J, 0)], [(I, 1), (J, 0)], None, id="a[0, j], a[i + 1, j]"),
    ],
)
def test_a_constant_distance_is_found(source, sink, distances):
    assert analysed([6, 6], *([Index(*x) for x in place] for place in (source, sink))) == distances


def test_what_a_list_brings_from_another_function_is_not_private():
    maker = Builder(Facts())
    row = maker.alloc([const(50)], FLOAT)
    rows = maker.emit(ops.LIST, type=List((row.type,)))
    maker.perform(ops.PUSH, rows, row)
    maker.root.yields = (rows,)

    b = Builder(maker.facts)
    (rows,) = b.perform(ops.CALL, callee=Function("make", maker.root, (rows.type,)))

    def double(_):
        (row,) = b.perform(ops.GET, rows, ZERO)
        b.write(row, b.add(b.read(row, ZERO), b.read(row, ZERO)), ZERO)

    b.repeat(const(9), double)
    assert Dependences(Program(Function("main", b.root, ()), b.facts)).contended(b.root.statements[-1])
