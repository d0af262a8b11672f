"""The text of `code_stablehlo`, judged by StableHLO's own parser and reference interpreter."""

import re
import subprocess
import sys

import numpy as np
import pytest
from jax.interpreters import mlir
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo
from oracle import finite_gradient, twin, uniform

import tanjit as tj

WEIGHTS = uniform(6, seed=3)


def interpreted(text, *args):
    with mlir.make_ir_context(), ir.Location.unknown():
        results = stablehlo.eval_module(ir.Module.parse(text), [ir.DenseElementsAttr.get(np.array(x)) for x in args])
        return [np.broadcast_to(np.array(x), x.type.shape) for x in results]


def diffuse(u):
    u = u.copy()
    for _ in range(4):
        u[1:-1] += 0.2 * (u[2:] - 2 * u[1:-1] + u[:-2]) + 0.1 * np.tanh(u[1:-1])
    return np.sum(u * WEIGHTS)


def triangular(x):
    y = x.copy()
    for i in range(1, len(y)):
        if y[i] > y[i - 1]:
            y[i] -= y[:i] @ x[-i:]
        else:
            y[:i] *= y[i]
    return np.sum(np.sin(y))


def rotating(x):
    old, new = x.copy(), np.zeros_like(x)
    first, kept = old, []
    for _ in range(3):
        new[1:-1] = np.cos(old[:-2] * old[2:])
        old, new = new, old
        kept.append(old * x)
    return first[2] + np.max(np.array(kept))


@pytest.mark.parametrize("f", [diffuse, triangular, rotating])
def test_the_reference_interpreter_agrees_with_python(f):
    x = uniform(6)
    value, *codes = interpreted(tj.code_stablehlo(f, x), x)
    np.testing.assert_allclose(value, f(*twin((x,))), 1e-12)
    gradient, *more = interpreted(tj.code_stablehlo(tj.grad(f), x), x)
    np.testing.assert_allclose(gradient, finite_gradient(f, (x,)), 1e-6, 1e-8)
    assert not any(codes[:1] + more[:1])


def test_linear_algebra_is_written_in_stablehlo_itself():
    def f(a, b):
        return np.linalg.solve(a, b), np.linalg.det(a), np.linalg.cholesky(a @ a.T)

    a, b = uniform(5, 5), uniform(5)
    text = tj.code_stablehlo(f, a, b)
    assert "custom_call" not in text
    *found, code = tj.from_stablehlo(text)(a, b)[:4]
    assert code == 0
    for x, y in zip(found, f(a, b), strict=True):
        np.testing.assert_allclose(x, y, 1e-10, 1e-12)


def test_main_gives_the_results_then_what_was_written_then_the_code():
    def f(x, k, n):
        x[k[0]] = 1.0
        return np.ones(n) * x[0]

    text, x = tj.code_stablehlo(f, np.zeros(5), np.array([1]), 3), np.arange(5.0) + 2
    result, written, code, *_ = interpreted(text, x, np.array([-1]))
    assert (result.tolist(), written.tolist(), code) == ([2, 2, 2], [2, 3, 4, 5, 1], 0)
    assert interpreted(text, x, np.array([5]))[2] > 0


def test_an_int_that_bounds_were_proved_from_is_checked():
    def f(x, k):
        return x[k]

    x = np.arange(6.0)
    text = tj.code_stablehlo(f, x, 2)
    assert [int(y) for y in interpreted(text, x, np.int64(5))] == [5, 0]
    assert interpreted(text, x, np.int64(6))[1] > 0


def test_every_operation_has_the_users_line_and_control_flow_stays():
    text = tj.code_stablehlo(tj.grad(triangular), uniform(500))
    assert "mhlo.num_partitions = 1" in text and "mhlo.num_replicas = 1" in text
    with mlir.make_ir_context():
        module, found = ir.Module.parse(text), []
        module.operation.walk(lambda op: found.append((op.name, str(op.location))) or ir.WalkResult.ADVANCE)
    assert {"stablehlo.while", "stablehlo.if", "stablehlo.dynamic_update_slice"} <= {name for name, _ in found}
    assert len(found) < 500
    lines = {
        int(re.search(r'test_export.py":(\d+)', place)[1]) - triangular.__code__.co_firstlineno for _, place in found
    }
    assert {2, 3, 4, 6, 7} <= lines <= set(range(8))


def test_a_name_stays_text():
    def f(x):
        return x + 1

    f.__name__ = 'a"} b\\\n%1 é'
    assert interpreted(tj.code_stablehlo(f, np.ones(2)), np.ones(2))[0].tolist() == [2, 2]


def test_text_needs_no_jax_and_running_says_how_to_get_it(tmp_path):
    script = """
import sys
sys.modules["jax"] = None
import tanjit as tj
def f(x):
    return x * x
assert "stablehlo.multiply" in tj.code_stablehlo(f, 2.0)
tj.jit(f, backend="xla")(2.0)
"""
    (tmp_path / "script.py").write_text(script)
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True, timeout=120)
    assert done.stderr.endswith("ImportError: the XLA back end needs JAX: pip install 'tanjit[xla]'\n")
