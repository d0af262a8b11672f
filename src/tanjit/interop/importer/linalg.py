"""StableHLO's own linear algebra, and the calls of LAPACK that JAX makes when it exports for the CPU."""

from __future__ import annotations

from typing import Any

from tanjit.interop.importer import factorizations, primitives
from tanjit.interop.importer.code import Operand, Operands
from tanjit.interop.importer.module import Op
from tanjit.interop.importer.reductions import rows, tabulated
from tanjit.interop.importer.scope import Scope, rule


def _lapack(real: str, complex: str = "") -> list[str]:
    return [f"@lapack_{prefix}{real if prefix in 'sd' else complex or real}_ffi" for prefix in "sdcz"]


def _for_each_matrix(s: Scope, op: Op, kernel: Any, xs: Operands, *options: bool) -> list[Operand]:
    batch = op.operands[0].shape[:-2]

    def at(index: Operands) -> Operands:
        matrices = [s.code.window(x, *rows(given.shape, index)) if index else x for x, given in zip(xs, op.operands)]
        results = s.code.items(s.call(kernel, *matrices, *options), len(op.results))
        # Nothing has verified a custom call's types. This also makes the extents constants.
        return [
            s.call(primitives.argument, x, k, made.dtype.type, made.shape[len(batch) :])
            for k, (x, made) in enumerate(zip(results, op.results))
        ]

    return tabulated(s, op.results, batch, at)


def _option(op: Op, name: str, letters: str) -> str:
    """JAX passes LAPACK's letters as numbers."""
    for letter in letters:
        if op.attributes.get(name) == ord(letter):
            return letter
    raise op.refusal(f"with this `{name}`")


def _is_lower(op: Op) -> bool:
    return _option(op, "uplo", "LU") == "L"


@rule("cholesky")
def _cholesky(s: Scope, op: Op, a: Operand) -> list[Operand]:
    return _for_each_matrix(s, op, factorizations.cholesky, [a], op.attributes.get("lower", False))


@rule("triangular_solve")
def _triangular_solve(s: Scope, op: Op, *xs: Operand) -> list[Operand]:
    turn = op["transpose_a"]
    options = op["left_side"], op["lower"], turn != "NO_TRANSPOSE", turn == "ADJOINT", op["unit_diagonal"]
    return _for_each_matrix(s, op, factorizations.trsm, xs, *options)


@rule(*_lapack("trsm"))
def _trsm(s: Scope, op: Op, *xs: Operand) -> list[Operand]:
    if len(xs) != 2:
        raise op.refusal("with a scale factor")
    left, turn, unit = _option(op, "side", "LR") == "L", _option(op, "trans_x", "NTC"), _option(op, "diag", "NU") == "U"
    return _for_each_matrix(s, op, factorizations.trsm, xs, left, _is_lower(op), turn != "N", turn == "C", unit)


@rule(*_lapack("potrf"))
def _potrf(s: Scope, op: Op, *xs: Operand) -> list[Operand]:
    return _for_each_matrix(s, op, factorizations.potrf, xs, _is_lower(op))


@rule(*_lapack("getrf"))
def _getrf(s: Scope, op: Op, *xs: Operand) -> list[Operand]:
    return _for_each_matrix(s, op, factorizations.getrf, xs)


@rule(*_lapack("geqrf"))
def _geqrf(s: Scope, op: Op, *xs: Operand) -> list[Operand]:
    return _for_each_matrix(s, op, factorizations.geqrf, xs)


@rule(*_lapack("orgqr", "ungqr"))
def _orgqr(s: Scope, op: Op, *xs: Operand) -> list[Operand]:
    return _for_each_matrix(s, op, factorizations.orgqr, xs)


@rule(*_lapack("syevd", "heevd"))
def _syevd(s: Scope, op: Op, *xs: Operand) -> list[Operand]:
    return _for_each_matrix(s, op, factorizations.syevd, xs, _is_lower(op))


@rule(*_lapack("gesdd"))
def _gesdd(s: Scope, op: Op, *xs: Operand) -> list[Operand]:
    _option(op, "mode", "ASN")  # refuses any other; for these, the shapes of the results say what is wanted
    m, n = op.operands[0].shape[-2:]
    full = op.results[2].shape[-1] == m and op.results[3].shape[-2] == n
    return _for_each_matrix(s, op, factorizations.gesdd, xs, full)
