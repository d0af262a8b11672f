"""JAX's linear algebra, in the place of the calls that `routines` leaves. JAX picks each device's own library."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.interpreters import mlir
from jax.lax import linalg

from tanjit.backends.stablehlo.routines import JAX_CALL
from tanjit.backends.stablehlo.text import ELEMENT_TYPES


def _lu(a: Any) -> Sequence[Any]:
    factors, pivots, _ = linalg.lu(a)
    return factors, pivots.astype(np.int64) + 1


def _solve(a: Any, b: Any, lower: bool = False, adjoint: bool = False, unit: bool = False) -> Sequence[Any]:
    form = {"lower": lower, "transpose_a": adjoint, "conjugate_a": adjoint, "unit_diagonal": unit}
    return [linalg.triangular_solve(a, b, left_side=True, **form)]


def _svd(a: Any, full: bool = False, vectors: bool = False) -> Sequence[Any]:
    return list(linalg.svd(a, full_matrices=full)) if vectors else [linalg.svd(a, compute_uv=False)]


def _reflectors(a: Any) -> Sequence[Any]:
    packed, scales = jax.numpy.linalg.qr(a, mode="raw")
    return packed.T, scales


_ROUTINES: dict[str, Callable[..., Sequence[Any]]] = {
    "lu": _lu,
    "solve": _solve,
    "cholesky": lambda a: [linalg.cholesky(a, symmetrize_input=False)],
    "eigh": lambda a, lower=False: linalg.eigh(a, lower=lower, symmetrize_input=False),
    "svd": _svd,
    "reflectors": _reflectors,
    "product": lambda a, scales: [linalg.householder_product(a, scales)],
}


def _abstract(values: Sequence[Any]) -> list[Any]:
    return [jax.core.ShapedArray(x.type.shape, ELEMENT_TYPES[str(x.type.element_type)]) for x in values]


def link_routines(context: Any, function: Any) -> None:
    calls = []

    def visit(op: Any) -> Any:
        if op.name == "stablehlo.custom_call":
            calls.append(op)
        return mlir.ir.WalkResult.ADVANCE

    function.operation.walk(visit)
    for call in calls:
        name, *options = call.attributes["call_target_name"].value.removeprefix(JAX_CALL).split()
        routine = functools.partial(_ROUTINES[name], **dict.fromkeys(options, True))
        inner = context.replace(avals_in=_abstract(call.operands), avals_out=_abstract(call.results))
        with mlir.ir.InsertionPoint(call), call.location:
            results = mlir.lower_fun(routine, multiple_results=True)(inner, *call.operands)
        for old, new in zip(call.results, results, strict=True):
            old.replace_all_uses_with(new)
        call.erase()
