"""What a long program, or one with many arguments, is compiled to in place of the usual code."""

import runpy

import numpy as np
import pytest
from oracle import agree, assert_same, check_gradient, uniform

import tanjit as tj
from tanjit.opt.arrays import schedule
from tanjit.specialize.interpreter import walker


@pytest.fixture
def define(tmp_path):
    def run(source):
        (path := tmp_path / "program.py").write_text(f"import numpy as np\n{source}")
        return runpy.run_path(str(path))["f"]

    return run


@pytest.fixture
def blocks(monkeypatch):
    """It gains an item each time that the specialiser walks a block."""
    walked, walk = [], walker.Walker._statements
    monkeypatch.setattr(walker.Walker, "_statements", lambda *args: walked.append(walk(*args)))
    return walked


def shifted(targets, sources):
    for k, (x, y) in enumerate(zip(targets, sources)):
        x[1:] += (k + 1) * y[:-1]


def test_an_overlap_is_found_among_many_arguments():
    def arguments(buffer, i, j, start):
        views = [buffer[10 * k : 10 * k + 8] for k in range(12)]
        views[i] = buffer[10 * j + start :][:8] if start >= 0 else buffer[10 * j + 7 : 10 * j - 1 : -1]
        return tuple(views[:6]), tuple(views[6:])

    compiled = tj.jit(shifted)
    for case in [(0, 0, 0), (6, 11, 1), (0, 0, 1), (8, 2, 0), (2, 8, 1), (3, 4, 2), (9, 3, -1)]:
        ours, theirs = uniform(130), uniform(130)
        compiled(*arguments(ours, *case))
        shifted(*arguments(theirs, *case))
        assert_same(ours, theirs)
        assert (len(compiled.signatures) == 1) == (case in [(0, 0, 0), (6, 11, 1), (0, 0, 1)])


def test_one_object_is_found_twice_among_many():
    def count(cells):
        for k, cell in enumerate(cells):
            cell["n"] += k
        return [cell["n"] for cell in cells]

    cells = tuple({"n": 0} for _ in range(12))
    agree(count, (cells,), ((*cells[:11], cells[4]),))


@pytest.mark.parametrize("options", ["", "order='F'", "dtype=complex", "dtype=bool", "dtype=np.float32"])
def test_a_long_literal_has_its_constants_and_its_variables(define, options):
    rows = [[f"x[{j}]" if (i + j) % 7 == 0 else str(i * j % 5) for j in range(12)] for i in range(11)]
    agree(define(f"def f(x): return np.array({str(rows).replace(chr(39), '')}, {options})"), (uniform(12),))


def test_calls_that_differ_in_their_floats_keep_them_at_any_size(define):
    helper = "def g(x, a):\n    y = x.copy()\n    y[1:] += a * np.sin(x[:-1])\n    return y / np.sum(y * y) ** 0.5\n"
    f = define(helper + "def f(x):\n" + "".join(f"    x = g(x, {k % 9 / 4})\n" for k in range(70)) + "    return x[3]")
    agree(f, (uniform(9),), (uniform(12),), (uniform(5000),))
    check_gradient(f, uniform(6))


def test_each_level_of_nested_sums_is_compiled_only_a_few_times(define, blocks):
    opening = "".join(f"{' ' * (d + 1)}s{d} = 0\n{' ' * (d + 1)}for _ in range(n):\n" for d in range(12))
    closing = "".join(f"{' ' * (d + 1)}s{d - 1} += s{d}\n" for d in range(11, 0, -1))
    agree(define(f"def f(x, n):\n{opening}{' ' * 13}s11 += x\n{closing} return s0"), (0.5, 2), (0.5, 0))
    assert 0 < len(blocks) < 2000


TABLE = tuple(((k % 7, k / 4), np.float32(k)) for k in range(300))


def test_a_long_table_of_tuples_is_looped_over_and_indexed(blocks):
    def f(x, i):
        keys = [key for key, _ in TABLE]
        return sum(x[j] * a * b for (j, a), b in TABLE), TABLE[keys.index((i % 7, i / 4))], TABLE[i - 9]

    agree(f, (uniform(7), 5), (uniform(7), 250))
    assert 0 < len(blocks) < 300


def test_a_loop_over_such_a_table_is_unrolled_where_it_must_be():
    def f(x):
        totals = ()
        for _, ((j, a), _) in enumerate(TABLE[:70]):
            totals += (np.sum(x, axis=j % 2) * a,)
        return totals

    agree(f, (uniform(2, 3),))


def test_a_long_chain_of_arrays_computes_each_link_once(monkeypatch):
    monkeypatch.setattr(schedule, "_MOST_WORK", 0)

    def f(x):
        for gain in (0.5, 1.5, 2.5, 3.5, 4.5):
            x = np.tanh(x * gain) - x.mean()
        return x

    assert str(tj.code_optimized(f, np.ones(50))).count("tanh") == 5


def test_a_divisor_is_checked_once_and_raises_at_its_first_use():
    def f(x, heat):
        x[0] = 1.0 / heat
        x[1] = 2.0 / heat

    assert str(tj.code_optimized(f, np.ones(9), 2.0)).count("ZeroDivisionError") == 1
    with pytest.raises(ZeroDivisionError) as raised:
        tj.jit(f)(np.ones(9), 0.0)
    assert raised.traceback[-1].lineno == f.__code__.co_firstlineno
