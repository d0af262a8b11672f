"""Jacobians and `vmap` run their members together where they can, and one by one where they must."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import source_of, uniform

import tanjit as tj

W, ROWS = uniform(9, 7), uniform(300, 7)


def optimized(compiled, *args):
    return str(tj.code_optimized(compiled, *args))


def halvings(x):
    n = 0
    while abs(x[0]) > 0.01:
        x, n = x / 2, n + 1
    return x * n


def smoothed(x):
    y, total = x.copy(), 0.0
    for i in range(1, len(y)):
        y[i] += np.tanh(y[i - 1]) if i % 2 else total
        total = 0.5 * total + y[i]
    return y, total


@pytest.mark.parametrize(
    "f",
    [
        halvings,
        smoothed,
        lambda x: np.tanh(W @ x) @ W,
        lambda x: (np.outer(W @ x, x) @ W.T, W.T @ np.outer(W @ x, x)),
        lambda x: np.linalg.solve(W.T @ W + np.diag(x**2), x),
        lambda x: (W @ x)[np.argmax(x)],
        lambda x: np.sum(x[x > 0]),
        lambda x: np.arange(len(x[::2]) * len(x[::3])) * x[0],
    ],
    ids=source_of,
)
def test_vmap_gives_what_a_loop_gives(f):
    results = [y if isinstance(y := f(x), tuple) else (y,) for x in ROWS]
    found = tj.vmap(f)(ROWS)
    for x, expected in zip(found if isinstance(found, tuple) else (found,), zip(*results), strict=True):
        assert_allclose(x, np.array(expected), 1e-11, 1e-12)


def test_products_with_a_shared_matrix_become_one_gemm_and_so_do_their_adjoints():
    def loss(w, rows):
        return np.sum(tj.vmap(lambda x: np.sum(np.tanh(w @ x)))(rows))

    assert optimized(tj.jit(loss), W, ROWS).count("core.gemm") == 1
    assert optimized(tj.grad(loss), W, ROWS).count("core.gemm") == 2
    assert_allclose(tj.grad(loss)(W, ROWS), (1 - np.tanh(W @ ROWS.T) ** 2) @ ROWS)


def test_a_jacobian_computes_the_value_once_for_many_directions():
    def decay(rates):
        y = 1.0
        for t in range(50):
            y = np.exp(-y * rates[t % len(rates)])
        return y

    text = optimized(tj.jacfwd(decay), uniform(70))
    blocks = [block for block in text.split("br ") if "core.exp(" in block]
    assert len(blocks) == 1
    assert "vector" not in blocks[0]
    assert "vector" in text.split("core.exp(")[1]
    assert_allclose(tj.jacfwd(decay)(uniform(70)), tj.grad(decay)(uniform(70)), 1e-12, 1e-18)


def test_a_jacobian_takes_the_cheaper_mode_for_each_size():
    jacobian = tj.jacobian(lambda x, w: np.sin(w @ x))
    for w in (W, W.T.copy(), uniform(20, 5)):
        x = uniform(w.shape[1])
        assert_allclose(jacobian(x, w), np.cos(w @ x)[:, None] * w)
    assert len(jacobian.signatures) == 2


def test_a_jacobian_refuses_a_function_that_changes_from_run_to_run():
    drift, scratch = np.zeros(7), np.zeros(7)

    def accumulates(x):
        drift[:] += 1.0
        return x * drift

    def overwrites(x):
        scratch[:] = np.sin(x)
        return x * scratch

    with pytest.raises(RuntimeError, match="changed"):
        tj.jacfwd(accumulates)(ROWS[0])
    x = ROWS[0]
    assert_allclose(tj.jacfwd(overwrites)(x), np.diag(np.sin(x) + x * np.cos(x)))


def test_members_keep_their_writes_their_order_and_their_errors(capsys):
    def tally(row, total, k):
        print(k)
        total += row
        row[k] = total[0]
        return k

    rows, total = ROWS[:3].copy(), np.zeros(7)
    tj.vmap(tally, (0, None, 0))(rows, total, np.array([2, 1, 3]))
    assert_allclose(rows[[0, 1, 2], [2, 1, 3]], np.cumsum(ROWS[:3, 0]))
    assert capsys.readouterr().out.split() == ["2", "1", "3"]
    with pytest.raises(IndexError, match="index 11"):
        tj.vmap(lambda x, k: (W @ x)[k])(ROWS, np.arange(300) % 9 + 9 * (np.arange(300) == 290))


def test_vmap_takes_nested_axes_and_no_members():
    mapped = tj.vmap(lambda p: {"y": p["w"] @ p["x"][0] + p["x"][1]}, ({"w": None, "x": (1, 0)},), {"y": 1})
    assert_allclose(mapped({"w": W, "x": (ROWS.T, ROWS[:, 0])})["y"], W @ ROWS.T + ROWS[:, 0])
    assert tj.vmap(lambda x: W @ x)(ROWS[:0]).shape == (0, 9)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tj.vmap(lambda x: x[x > 0])(ROWS), "results of one shape"),
        (lambda: tj.vmap(lambda x: x[x > 0])(ROWS[:0]), "at least one"),
        (lambda: tj.vmap(np.add)(ROWS, 1.0), "rank 0"),
        (lambda: tj.vmap(np.add, ((0, 0), 0))(ROWS, ROWS), "a tuple of as many"),
    ],
)
def test_vmap_says_what_it_expected(call, message):
    with pytest.raises(ValueError, match=message):
        call()
