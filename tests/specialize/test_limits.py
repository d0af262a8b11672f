"""Programs up to the stated limits compile, and those past them are refused."""

import runpy

import numpy as np
import pytest
from oracle import agree

import tanjit as tj
from tanjit.specialize import limits
from tanjit.specialize.interpreter import walker


@pytest.fixture
def define(tmp_path):
    def run(source):
        (path := tmp_path / f"{len(source)}.py").write_text(source)
        return runpy.run_path(str(path))["f"]

    return run


def cases(n):
    return "def f(x):\n" + "".join(f"    if x > {n - k}: return x * {k}\n" for k in range(n)) + "    return x"


def calls(n, body, leaf="x * 0.5"):
    steps = "".join(f"def g{k + 1}(x): return {body.replace('g', f'g{k}')}\n" for k in range(n))
    return f"def g0(x): return {leaf}\n{steps}f = g{n}"


@pytest.mark.parametrize("program", [cases, lambda n: calls(n, "g(x) + x")], ids=["branches", "calls"])
def test_nesting_compiles_up_to_the_limit(program, define):
    agree(define(program(limits.DEEPEST - 1)), (1.5,))
    with pytest.raises(tj.CompileError, match=f"nested more than {limits.DEEPEST} deep") as raised:
        tj.jit(define(program(limits.DEEPEST + 1)))(1e9)
    assert 0 < len(raised.value.position) < 10


def test_a_tree_of_calls_that_write_nothing_is_not_inlined(define, monkeypatch):
    monkeypatch.setattr(limits, "MOST_OPERATIONS", 2000)
    agree(define(calls(16, "g(g(x))", leaf="x * 0.9999")), (1.5,))


def test_a_tree_of_calls_that_write_is_refused_even_on_a_path_that_is_not_taken(define, monkeypatch):
    monkeypatch.setattr(limits, "MOST_OPERATIONS", 2000)
    tree = define(calls(60, "g(g(x))", leaf="x.append(1.0) or x"))
    with pytest.raises(tj.CompileError, match="more than 2,000 operations"):
        tj.jit(lambda x: len(tree([x])) if x < 0 else 0)(1.0)


@pytest.fixture
def walked(monkeypatch):
    """The number of statements in each block that is walked."""
    counts, walk = [], walker.Walker._statements
    monkeypatch.setattr(walker.Walker, "_statements", lambda *args: counts.append(len(args[2])) or walk(*args))
    return counts


def test_a_tree_of_calls_is_refused_long_before_the_limit(define, walked):
    tree = define(calls(40, "g(g(x))", leaf="x.append(1.0) or x"))
    with pytest.raises(tj.CompileError, match="more than 200,000 operations"):
        tj.jit(lambda x: len(tree([x])))(1.0)
    assert sum(walked) < 10_000


def test_nested_unrolling_is_refused_before_it_is_done(walked):
    names = tuple(map(str, range(250)))

    def f(x):
        for a in names:
            for b in names:
                x += len(a + b) + len(b + a) * x - len(a) * len(b) / (x + 1) + len(a + a) * len(b + b)
        return x

    with pytest.raises(tj.CompileError, match="more than 200,000 operations"):
        tj.jit(f)(1.0)
    assert len(walked) < 2000


def test_a_loop_that_needs_constants_is_unrolled_up_to_the_limit():
    def loop(n):
        def f(x):
            for i in range(n):
                x += np.round(x / 1000, i % 3)
            return x

        return f

    agree(loop(256), (1.0,))
    with pytest.raises(tj.CompileError, match="decimals"):
        tj.jit(loop(257))(1.0)


def test_an_option_that_a_rewrite_lacks_is_left_to_the_source_and_is_no_type_error():
    stats = pytest.importorskip("scipy.stats")

    def attempt(p, **options):
        try:
            return stats.entropy(p, **options)
        except TypeError:
            return -1.0

    assert tj.jit(attempt)(np.ones(3), nan_policy="omit") == pytest.approx(np.log(3))
    assert tj.jit(attempt)(np.ones(3), bass=2) == attempt(np.ones(3), bass=2) == -1.0
