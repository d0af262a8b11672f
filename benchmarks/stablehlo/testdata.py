"""`stablehlo/testdata`: modules that compute one JAX primitive, and check it against what JAX gave.

Each `@main` is edited to return the operands of its checks, which are then held to that check's own tolerance.
Some tolerances admit only XLA's order of operations. A miss in the last digits is `rounded`, which is not right.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import numpy as np

import tanjit as tj
from benchmarks.stablehlo.verdicts import RIGHT, ROUNDED, WRONG, Verdict

_LEFT_OUT = re.compile(r"f16|!quant\.")
_ROUNDING = 256
"""In machine epsilons."""


def _folder(checkout: Path) -> Path:
    return checkout / "stablehlo" / "testdata"


def names(checkout: Path) -> list[str]:
    """The files at the top of the folder that have no 16-bit floats and no quantised types."""
    return [path.stem for path in sorted(_folder(checkout).glob("*.mlir")) if not _LEFT_OUT.search(path.read_text())]


def returning_checks(text: str) -> tuple[str, list[str]]:
    """The edited module, and the names of the checks."""
    from jax.interpreters.mlir import make_ir_context
    from jaxlib.mlir import ir

    with make_ir_context(), ir.Location.unknown():
        module: Any = ir.Module.parse(text)
        main = next(function for function in module.body.operations if function.sym_name.value == "main")
        *body, end = main.entry_block.operations
        calls = [op for op in body if op.operation.name == "stablehlo.custom_call"]
        checks = [op for op in calls if op.call_target_name.value.startswith("check.")]
        pairs, targets = [x for op in checks for x in op.operands], [op.call_target_name.value for op in checks]
        for op in (end, *checks):
            op.erase()
        ir.Operation.create("func.return", operands=pairs, ip=ir.InsertionPoint(main.entry_block))
        main.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get([], [x.type for x in pairs]))
        if "res_attrs" in main.attributes:
            del main.attributes["res_attrs"]
        return str(module), targets


def _within_ulps(found: Any, expected: Any, ulps: int) -> Any:
    def rank(x: Any) -> Any:
        magnitude = np.abs(x).view(f"i{x.itemsize}").astype(object)
        return np.where(np.signbit(x), -magnitude, magnitude)

    return np.isfinite(found) & np.isfinite(expected) & (abs(rank(found) - rank(expected)) <= ulps)


def _is_rounding(found: Any, expected: Any) -> bool:
    """Whether each error is small beside its element, or beside a typical one, as where a sum cancels."""
    finite = np.isfinite(expected)
    if expected.dtype.kind not in "fc" or not np.array_equal(found[~finite], expected[~finite], equal_nan=True):
        return False
    found, expected = found[finite], expected[finite]
    scale = np.maximum(abs(expected), np.median(abs(expected)))
    return bool(np.all(abs(found - expected) <= _ROUNDING * np.finfo(expected.dtype).eps * scale))


def compared(check: str, found: Any, expected: Any) -> Verdict:
    if (found.dtype, found.shape) != (expected.dtype, expected.shape):
        return Verdict(WRONG, f"{found.dtype} {found.shape} in place of {expected.dtype} {expected.shape}")
    ours, theirs = (np.append(x.real, x.imag) if x.dtype.kind == "c" else x.ravel() for x in (found, expected))
    passes = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
    if check != "check.expect_eq":
        with np.errstate(all="ignore"):
            passes |= _within_ulps(ours, theirs, 3) if check == "check.expect_close" else abs(ours - theirs) <= 1e-3
    if passes.all():
        return Verdict(RIGHT)
    k = np.argmin(passes)
    fault = f"{check} fails for {np.sum(~passes)} of {passes.size}, first {ours[k]!s} in place of {theirs[k]!s}"
    return Verdict(ROUNDED if check != "check.expect_eq" and _is_rounding(found, expected) else WRONG, fault)


def judge(checkout: Path, name: str) -> Verdict:
    text, checks = returning_checks((_folder(checkout) / f"{name}.mlir").read_text())
    if not checks:
        raise ValueError("the module checks nothing")
    results = tj.from_stablehlo(text)()
    verdicts = map(compared, checks, results[::2], results[1::2])
    return max(verdicts, key=lambda verdict: (RIGHT, ROUNDED, WRONG).index(verdict.status))
