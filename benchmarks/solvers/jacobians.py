"""Time the sparse Jacobian of a collocation problem against CasADi's, and against SciPy's sparse differences."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse
from scipy.optimize._numdiff import approx_derivative, group_columns

import tanjit as tj
from benchmarks.harness import tables
from benchmarks.harness.contest import Admitted, Entry, Rejected, contest, start_up
from benchmarks.harness.options import add_clock, positive_int
from benchmarks.harness.timing import calling, timed

_WIDTH, _STEP = 5, 0.01


def _rates(xp: Any, x: Any, angle: Any, speed: Any, spin: Any, push: Any) -> list[Any]:
    """A pole on a cart."""
    sine, cosine = xp.sin(angle), xp.cos(angle)
    ahead = (push + 0.3 * sine * (0.5 * spin**2 + 9.81 * cosine)) / (1 + 0.3 * sine**2)
    return [speed, spin, ahead, -2 * (ahead * cosine + 9.81 * sine)]


def _defects(xp: Any, z: Any) -> list[Any]:
    """Of the trapezoidal rule. Each node has four states and a control."""
    columns = [z[k::_WIDTH] for k in range(_WIDTH)]
    return [y[1:] - y[:-1] - _STEP / 2 * (f[1:] + f[:-1]) for y, f in zip(columns, _rates(xp, *columns))]


def defects(z: Any) -> Any:
    return np.concatenate(_defects(np, z))


def _in_casadi(z: Any) -> Callable[[Any], Any]:
    """It writes into a buffer, so that none of its time goes on making Python's objects."""
    import casadi

    symbols = casadi.SX.sym("z", len(z))
    function = casadi.Function(
        "jacobian", [symbols], [casadi.jacobian(casadi.vertcat(*_defects(casadi, symbols)), symbols)]
    )
    pattern, (buffer, evaluate) = function.sparsity_out(0), function.buffer()
    matrix = scipy.sparse.csc_array((np.empty(pattern.nnz()), pattern.row(), pattern.colind()), pattern.shape)
    buffer.set_res(0, memoryview(matrix.data))

    def jacobian(z: Any) -> Any:
        buffer.set_arg(0, memoryview(z))
        evaluate()
        return matrix

    return jacobian


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.solvers.jacobians", description=__doc__)
    parser.add_argument("--nodes", type=positive_int, default=1500, help="of five variables each")
    add_clock(parser)
    options = parser.parse_args(argv)
    clock = options.clock
    z, directions = (np.random.default_rng(k).normal(size=(n, _WIDTH * options.nodes)) for k, n in enumerate((1, 3)))
    z, expected = z[0], np.array([defects(z[0] + 1e-30j * v).imag * 1e30 for v in directions]).T

    def admit(build: Callable[[], Callable[[Any], Any]]) -> Admitted:
        start = clock()
        contender = build()
        if not np.allclose(timed(contender, (z,), clock)[0] @ directions.T, expected, 0, 1e-6):
            raise Rejected("its products with three directions differ from those by complex steps")
        return Admitted(calling(contender, lambda: (z,), clock), clock() - start)

    def by_differences() -> Callable[[Any], Any]:
        neighbours = scipy.sparse.eye_array(options.nodes - 1, options.nodes)
        block = scipy.sparse.kron(neighbours + scipy.sparse.eye_array(*neighbours.shape, k=1), np.ones((1, _WIDTH)))
        pattern = scipy.sparse.vstack([block] * 4, "csc")
        sparsity = pattern, group_columns(pattern, np.arange(len(z)))
        return lambda z: approx_derivative(defects, z, "2-point", sparsity=sparsity)

    start_up(tj.jit)
    builders = {
        "tanjit": lambda: tj.jacobian(defects, sparse=True),
        "casadi": lambda: _in_casadi(z),
        "scipy": by_differences,
    }
    *_, result = contest("collocation", [Entry(name, lambda f=f: admit(f)) for name, f in builders.items()], rounds=5)
    columns = {
        "contender": list(builders),
        "ms": [tables.milliseconds(outcome) for outcome in result.outcomes],
        "against tanjit": [tables.number(result.ratio(name, "tanjit")) for name in builders],
        "setting up, s": [tables.compile_seconds(outcome) for outcome in result.outcomes],
    }
    return tables.conclude([result], tables.table(columns))


if __name__ == "__main__":
    sys.exit(main())
