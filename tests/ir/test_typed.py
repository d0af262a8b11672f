"""Typed IR prints, parses, evaluates and compiles again, and no edit makes it unsafe."""

import collections
import dataclasses

import numpy as np
import pytest

import tanjit as tj
from tanjit.ir import IRError, evalir, func, namespace_of, parse, verify

TABLE = np.linspace(1, 2, 6)
Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass
class State:
    scale: float
    values: np.ndarray


def stencil(v, n):
    for _ in range(n):
        v[1:-1] = 0.5 * (v[:-2] + v[2:]) * v[1:-1]
    return v.sum()


def products(v, n):
    m = np.outer(v, TABLE[:n])
    return np.tanh(m.T @ m / 50).max(axis=0).sum() + (m.T.reshape(-1)[::2] ** 2).sum()


def scatter(v, n):
    out = np.zeros(n)
    out[np.arange(len(v)) % n] = v * v
    return (out * v[np.arange(n)[::-1]]).sum() + v[v > 1].sum()


def path(v, n):
    steps = [v]
    while len(steps) < n:
        steps.append(np.sin(steps[-1]) * v)
    return np.array(steps).sum()


def tree(v, n):
    return v[0] if n < 1 else tree(v * 0.9, n - 1) * tree(v[::-1], n - 2)


def solved(v, n):
    return np.linalg.solve(np.outer(v, v) + n * np.eye(len(v)), TABLE).sum()


def arguments():
    return np.linspace(0.25, 1.5, 6), 5


def read_back(ir):
    verify(ir)
    parsed = parse(str(ir), namespace_of(ir))
    assert str(parsed) == str(ir)
    return parsed


@pytest.mark.parametrize("stage", [tj.code_typed, tj.code_optimized])
@pytest.mark.parametrize("f", [stencil, products, scatter, path, tree])
def test_typed_ir_and_its_gradient_run_in_every_way(f, stage):
    value, gradient = f(*arguments()), tj.grad(f)(*arguments())
    ir, derivative = (read_back(stage(g, *arguments())) for g in (f, tj.grad(f)))
    for run, expected in [
        (func(ir), value),
        (tj.jit(func(ir)), value),
        (tj.grad(func(ir), argnums=1), gradient),
        (func(derivative), gradient),
        (tj.jit(func(derivative)), gradient),
    ]:
        np.testing.assert_allclose(run(None, *arguments()), expected, rtol=1e-9, atol=1e-14)


def test_lapack_runs_from_typed_ir_and_its_derivative_is_refused_there():
    ir, derivative = (read_back(tj.code_typed(g, *arguments())) for g in (solved, tj.grad(solved)))
    assert tj.jit(func(ir))(None, *arguments()) == pytest.approx(solved(*arguments()))
    np.testing.assert_allclose(evalir(derivative, None, *arguments()), tj.grad(solved)(*arguments()))
    with pytest.raises(tj.CompileError, match="derivative"):
        tj.grad(func(ir), argnums=1)(None, *arguments())


@pytest.mark.parametrize("dtype", [float, complex])
def test_lapack_is_not_called_with_sizes_that_its_arrays_lack(dtype):
    def spectra(a):
        la, square = np.linalg, a.conj().T @ a
        factors = la.qr(a)[0], la.svd(a)[1], la.eigh(square)[0], la.eigvals(square), la.cholesky(square)
        return np.array([abs(x).sum() for x in (*factors, la.inv(square), la.svdvals(a))])

    a = np.random.default_rng(0).normal(size=(6, 5)).astype(dtype)
    ir = tj.code_typed(spectra, a)
    np.testing.assert_allclose(evalir(ir, None, a), spectra(a))
    calls = [(v, s.expr) for v, s in ir if getattr(dict(s.expr.keywords).get("routine"), "symbol", None)]
    assert len(calls) >= 8
    for v, expr in calls:
        edited, first = ir.copy(), next(x.index for x in dict(expr.keywords)["routine"].arguments if type(x) is not str)
        edited[v] = dataclasses.replace(expr, args=(*expr.args[:first], 10**6, *expr.args[first + 1 :]))
        with pytest.raises(ValueError, match="do not fit"):
            evalir(edited, None, a)


def structured(state, options):
    rows = []
    for i in range(options["count"]):
        rows.append((i, state.values[i] * state.scale))
    best = state.values * 2 if state.values[0] > 0 else None
    state.scale += 1
    options["seen"] = [len(rows)]
    return {"rows": rows, "pair": Pair(best, state.scale), "state": State(1.0, TABLE + 1), "text": f"{len(rows)} rows"}


@pytest.mark.parametrize("first", [1.0, -1.0])
@pytest.mark.parametrize("wrap", [lambda f: f, tj.jit])
def test_structured_arguments_and_results_keep_their_classes(wrap, first):
    def given():
        return State(2.0, np.array([first, 2, 3, 4, 5, 6])), {"count": 3}

    ours, theirs = given(), given()
    ir = read_back(tj.code_typed(structured, *given()))
    assert repr((wrap(func(ir))(None, *ours), ours)) == repr((structured(*theirs), theirs))


@pytest.mark.parametrize("wrap", [lambda f: f, tj.jit])
def test_a_check_after_a_change_to_an_argument_runs(wrap):
    def advance(state, where):
        state.values = state.values * 2
        return state.values[where[0]]

    run = wrap(func(read_back(tj.code_typed(advance, State(1.0, TABLE), np.array([1])))))
    state = State(1.0, TABLE)
    assert run(None, state, np.array([5])) == state.values[5] == 4.0
    with pytest.raises(IndexError, match="index 9 is out of bounds"):
        run(None, state, np.array([9]))


@pytest.mark.parametrize("wrap", [lambda f: f, tj.jit])
def test_arguments_that_it_was_not_made_for_are_refused(wrap):
    def shift(out, x, mode):
        out[1:] = x[:-1] if mode == "right" else x[1:]

    run, x = wrap(func(tj.code_typed(shift, np.ones(6), np.ones(6), "right"))), np.ones(6)
    for args in [(x, np.ones(6), "left"), (x, np.ones(7), "right"), (x, x, "right"), (x, np.ones(6, int), "right")]:
        with pytest.raises(IRError):
            run(None, *args)


def program(*lines):
    body = "".join(f"  %{k} = {line}\n" for k, line in enumerate(lines, 3))
    return func(parse(f"1: (%1, %2)\n{body}  return %{len(lines) + 2}"))


LIST = "core.list(type=type{list[float]})"
FAULTS = [
    (IndexError, ["core.read(%1, %2)"]),
    (IndexError, ["core.write(%1, 1.0, -1)"]),
    (IndexError, ["core.iota(%2)", "core.read(%1, %3)"]),
    (IndexError, ["core.iota(%2)", "core.accumulate(%1, 1.0, %3, by='add')"]),
    (IndexError, ["core.read_if(%1, True, %2)"]),
    (IndexError, ["core.view(%1, 0, 1, %2, axes=(0,))", "core.read(%3)"]),
    (IndexError, ["core.view(%1, 1, 0x4000000000000000, 5, axes=(0,))", "core.write(%3, 1.0)"]),
    (IndexError, ["core.reshape(%1, %2, 2)", "core.read(%3, 0, 0)"]),
    (IndexError, ["core.reshape(%1, -2, -3)", "core.read(%3)"]),
    (IndexError, ["core.shift(%1, %2, 10)"]),
    (IndexError, [LIST, "core.pop(%3)"]),
    (IndexError, [LIST, "core.push(%3, 1.0)", "core.get(%3, -1)"]),
    (IndexError, [LIST, "core.set(%3, 0, 1.0)"]),
    (ValueError, ["core.alloc(%2, dtype=dtype{float64}, order=(0,))", "core.add(%1, %3)"]),
    (ValueError, ["core.alloc(%2, dtype=dtype{float64}, order=(0,))", "core.write(%3, %1)"]),
    (ValueError, ["-%2", "core.alloc(%3, dtype=dtype{float64}, order=(0,))"]),
    (ValueError, ["core.expand(%1, %2, axes=(0,))"]),
    (ValueError, ["core.reshape(%1, 2, 3)", "core.matmul(%3, %3, chained=False)"]),
    (ValueError, ["core.write(array{float[1], 0.0}, 1.0)"]),
    (ValueError, ["core.accumulate(array{float[1], 0.0}, 1.0, 0, by='add')"]),
    (IRError, ["core.add(%1, %1, %1)"]),
    (IRError, ["core.add(%1, 1)"]),
    (IRError, ["core.add(%1, %1, out=%1)"]),
    (IRError, ["core.read(%2)"]),
    (IRError, ["core.dim(%1, axis=1)"]),
    (IRError, ["core.view(%1, 0, 1, 2, axes=(1,))"]),
    (IRError, ["core.reduce(%1, by='load', axes=(0,))"]),
    (IRError, [LIST, "core.push(%3, %1)"]),
    (IRError, ["core.check(False, error=ValueError, args=('{0.real}',))"]),
    (IRError, ["core.instance(np.ndarray, ())"]),
    (IRError, ["core.assume(False)"]),
    (IRError, ["%1 * 2 :: float[5]"]),
    (IRError, ["%1 * 2 :: int[?]"]),
    (IRError, ["py.make_list(1.0, %2) :: list[float]"]),
    (IRError, ["py.make_tuple(%2, %2) :: tuple[int]"]),
]


@pytest.mark.parametrize("wrap", [lambda f: f, tj.jit])
@pytest.mark.parametrize(("error", "lines"), FAULTS)
def test_a_fault_is_the_same_error_evaluated_and_compiled(error, lines, wrap):
    with pytest.raises(error):
        wrap(program(*lines))(np.ones(6), 9)


@pytest.mark.parametrize("wrap", [lambda f: f, tj.jit])
def test_a_malformed_statement_is_named(wrap):
    with pytest.raises(IRError, match=r"block 1, `%4 = core.read\(%3\)`"):
        wrap(program("%2 + 1", "core.read(%3)"))(np.ones(6), 9)


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["core.view(%1, %2, 1, 2, axes=(0,))", "core.read(%1, 1)"], 1),
        (["core.alloc(%2, dtype=dtype{float64}, order=(0,))"], [0] * 9),
        (["core.read(%1)", "core.write(%1, 7.0)", "%3 + %1"], [7, 8, 9, 10, 11, 12]),
        (["core.shift(%1, 2, %2)"], [0, 0, 0, 1, 2, 3, 4, 5, 0]),
        (["core.view(%1, 0, 0, 6, axes=(0,))", "core.write(%3, %1)", "core.read(%1, 0)"], 5),
    ],
)
@pytest.mark.parametrize("wrap", [lambda f: f, tj.jit])
def test_what_the_compiler_never_writes_has_one_meaning(lines, expected, wrap):
    np.testing.assert_array_equal(wrap(program(*lines))(np.arange(6.0), 9), expected)


def test_a_running_maximum_has_the_derivative_of_a_maximum():
    f = program(
        "core.new(2.5, order=())", "core.view(%3, 6, axes=())", "core.accumulate(%4, %1, by='maximum')", "core.read(%3)"
    )
    assert tj.grad(f)(np.arange(6.0), 0).tolist() == [0, 0, 0, 0, 0, 1]


@pytest.mark.parametrize("wrap", [lambda f: f, tj.jit])
def test_a_block_arguments_type_is_checked(wrap):
    f = wrap(func(parse("1: (%1)\n br 2 (%1) unless %1\n br 2 (1.5)\n2: (%2 :: float)\n return %2")))
    assert f(0.0) == 0.0
    with pytest.raises(IRError, match="%2 is declared as float"):
        f(0)
