"""Elementwise ops, as a table: for each op, what to call for each kind of dtype."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np
import scipy.special

from tanjit.core.types import DType, real_dtype
from tanjit.interop.importer import arithmetic, primitives
from tanjit.interop.importer.bit_patterns import SAME_FRACTION, STEP
from tanjit.interop.importer.code import Operand
from tanjit.interop.importer.module import Op
from tanjit.interop.importer.scope import Scope, rule

_FUNCTIONS: dict[str, dict[str, Any]] = {
    "abs": {"iufc": np.absolute},
    "add": {"biufc": np.add},
    "and": {"biu": np.bitwise_and},
    "atan2": {"f": np.arctan2},
    "cbrt": {"f": np.cbrt},
    "ceil": {"f": np.ceil},
    "complex": {"f": primitives.make_complex},
    "cosine": {"fc": np.cos},
    "divide": {"iu": arithmetic.divide, "fc": np.divide},
    "exp2": {"fc": np.exp2},
    "exponential": {"fc": np.exp},
    "exponential_minus_one": {"f": np.expm1, "c": arithmetic.complex_expm1},
    "floor": {"f": np.floor},
    "fma": {"f": arithmetic.fused_multiply_add},
    "imag": {"fc": np.imag},
    "is_finite": {"f": np.isfinite},
    "log": {"fc": np.log},
    "log2": {"fc": np.log2},
    "log_plus_one": {"f": np.log1p, "c": arithmetic.complex_log1p},
    "logistic": {"fc": arithmetic.logistic},
    "maximum": {"biuf": np.maximum, "c": arithmetic.complex_maximum},
    "minimum": {"biuf": np.minimum, "c": arithmetic.complex_minimum},
    "multiply": {"biufc": np.multiply},
    "negate": {"iufc": np.negative},
    "not": {"biu": np.invert},
    "or": {"biu": np.bitwise_or},
    "power": {"i": arithmetic.power, "ufc": np.power},
    "real": {"fc": np.real},
    "remainder": {"iu": arithmetic.remainder, "f": np.fmod},
    "round_nearest_afz": {"f": arithmetic.round_away},
    "round_nearest_even": {"f": np.rint},
    "rsqrt": {"fc": arithmetic.rsqrt},
    "select": {"biufc": arithmetic.select},
    "shift_left": {"iu": np.left_shift},
    "sign": {"iuc": np.sign, "f": arithmetic.sign},
    "sine": {"fc": np.sin},
    "sqrt": {"fc": np.sqrt},
    "subtract": {"iufc": np.subtract},
    "tan": {"fc": np.tan},
    "tanh": {"fc": np.tanh},
    "xor": {"biu": np.bitwise_xor},
    "chlo.acos": {"fc": np.arccos},
    "chlo.acosh": {"fc": np.arccosh},
    "chlo.asin": {"fc": np.arcsin},
    "chlo.asinh": {"fc": np.arcsinh},
    "chlo.atan": {"fc": np.arctan},
    "chlo.atanh": {"fc": np.arctanh},
    "chlo.conj": {"fc": np.conjugate},
    "chlo.cosh": {"fc": np.cosh},
    "chlo.is_inf": {"f": np.isinf},
    "chlo.next_after": {"f": np.nextafter},
    "chlo.sinh": {"fc": np.sinh},
    "chlo.square": {"iufc": np.square},
    "chlo.tan": {"fc": np.tan},
}
EXPANDED = (
    "digamma", "erfc", "erfcinv", "erfcx", "erfinv", "gamma", "gammaln", "i0e", "i1e", "log_ndtr", "ndtr", "ndtri",
)  # fmt: skip
"""The functions of `jax.scipy.special` that a module may have only as the arithmetic of an approximation."""
_PLATFORMS = ("cpu", "cu", "hip")
_SPECIAL = {
    **{f"tanjit.{name}": getattr(scipy.special, name) for name in EXPANDED},
    **{f"@{platform}_digamma_ffi": scipy.special.psi for platform in _PLATFORMS},
    **{f"@{platform}_lgamma_ffi": arithmetic.lgamma for platform in _PLATFORMS},
    "chlo.bessel_i1e": scipy.special.i1e,
    "chlo.digamma": scipy.special.psi,
    "chlo.erf": scipy.special.erf,
    "chlo.erf_inv": scipy.special.erfinv,
    "chlo.erfc": scipy.special.erfc,
    "chlo.lgamma": arithmetic.lgamma,
    "tanjit.gammaln": arithmetic.lgamma,
}
"""JAX, whose parser reads the module, brings SciPy."""
_COMPARISONS = {
    "EQ": np.equal, "NE": np.not_equal, "LT": np.less, "LE": np.less_equal, "GT": np.greater, "GE": np.greater_equal,
}  # fmt: skip


def _function(op: Op, name: str) -> Any:
    dtype = op.operands[-1].dtype
    for kinds, function in _FUNCTIONS[name.removeprefix("stablehlo.")].items():
        if dtype.kind in kinds:
            return function
    raise op.refusal(f"of {dtype}")


def _integer(kind: str, like: DType) -> type:
    return np.dtype(f"{kind}{like.itemsize}").type


@rule(*_FUNCTIONS, elementwise=True)
def _from_table(s: Scope, op: Op, *xs: Operand) -> Operand:
    return s.call(_function(op, op.name), *xs)


@rule(*_SPECIAL, elementwise=True)
def _special(s: Scope, op: Op, x: Operand) -> Operand:
    wide = np.promote_types(op.result.dtype, np.float32)
    return convert(s, s.call(_SPECIAL[op.name], convert(s, x, op.result.dtype, wide)), wide, op.result.dtype)


@rule("chlo.polygamma", elementwise=True)
def _polygamma(s: Scope, op: Op, order: Operand, x: Operand) -> Operand:
    value = s.call(scipy.special.polygamma, convert(s, order, op.result.dtype, np.dtype(np.int64)), x)
    return s.call(operator.pos, s.call(np.astype, value, op.result.dtype.type))  # a scalar, if its rank is 0


@rule("clamp", elementwise=True)
def _clamp(s: Scope, op: Op, low: Operand, x: Operand, high: Operand) -> Operand:
    return s.call(_function(op, "minimum"), s.call(_function(op, "maximum"), x, low), high)


@rule("compare", elementwise=True)
def _compare(s: Scope, op: Op, x: Operand, y: Operand) -> Operand:
    compare, dtype = _COMPARISONS[op["comparison_direction"]], op.operands[0].dtype
    if dtype.kind == "c" and compare not in (np.equal, np.not_equal):
        return s.call(arithmetic.complex_order, compare, x, y)
    if dtype.kind == "f" and op.attributes.get("compare_type") == "TOTALORDER":
        x, y = (total_order(s, z, dtype) for z in (x, y))
    return s.call(compare, x, y)


def total_order(s: Scope, x: Operand, dtype: DType) -> Operand:
    return s.call(arithmetic.total_order, x, _integer("i", dtype)) if dtype.kind == "f" else x


def _with_integer(function: Any, kind: str, s: Scope, op: Op, *xs: Operand) -> Operand:
    return s.call(function, *xs, _integer(kind, op.result.dtype))


for _name, _kernel, _kind in (
    ("shift_right_arithmetic", arithmetic.shift_right, "i"),
    ("shift_right_logical", arithmetic.shift_right, "u"),
    ("popcnt", arithmetic.count_ones, "u"),
    ("count_leading_zeros", arithmetic.count_leading_zeros, "u"),
):
    rule(_name, elementwise=True)(functools.partial(_with_integer, _kernel, _kind))


def convert(s: Scope, x: Operand, source: DType, target: DType) -> Operand:
    if source == target:
        return x
    if source.kind == "c" and target.kind != "c":
        return convert(s, s.call(np.real, x), real_dtype(source), target)
    if source.kind == "f" and target.kind in "iu":
        return s.call(arithmetic.truncate, x, target.type, np.iinfo(target).min, np.iinfo(target).max)
    return s.call(np.astype, x, target.type)


@rule("convert", elementwise=True)
def _convert(s: Scope, op: Op, x: Operand) -> Operand:
    return convert(s, x, op.operands[0].dtype, op.result.dtype)


@rule("reduce_precision", elementwise=True)
def _reduce_precision(s: Scope, op: Op, x: Operand) -> Operand:
    dtype, info = op.result.dtype, np.finfo(op.result.dtype)
    bias = 2 ** (op["exponent_bits"] - 1) - 1 if op["exponent_bits"] < info.nexp else None
    limits = (0.0, math.inf) if bias is None else (2.0 ** (1 - bias), 2.0 ** (bias + 1))
    return s.call(arithmetic.reduce_precision, x, _integer("u", dtype), info.nmant - op["mantissa_bits"], *limits)


@rule(STEP, elementwise=True)
def _step(s: Scope, op: Op, x: Operand) -> Operand:
    return s.call(primitives.step, x)


@rule(SAME_FRACTION)
def _same_fraction(s: Scope, op: Op, bits: Operand, x: Operand) -> Operand:
    return s.call(arithmetic.same_fraction, bits, x, _integer("u", op.result.dtype))


@rule("bitcast_convert")
def _bitcast(s: Scope, op: Op, x: Operand) -> Operand:
    """Between sizes, the narrow dtype has one more axis, and its first element is the least significant."""
    (source,), target = op.operands, op.result
    if source.dtype == target.dtype:
        return x
    if {source.dtype.kind, target.dtype.kind} & {"b", "c"}:
        raise op.refusal(f"from {source.dtype} to {target.dtype}")
    if source.rank == target.rank:
        return s.call(primitives.bitcast, x, target.dtype.type)
    narrow, wide = sorted((source, target), key=operator.attrgetter("dtype.itemsize"))
    bits, unsigned = s.call(primitives.bitcast, x, _integer("u", source.dtype)), _integer("u", wide.dtype)
    shifts = s.call(np.array, tuple(range(0, 8 * wide.dtype.itemsize, 8 * narrow.dtype.itemsize)), unsigned)
    if target is wide:
        bits = s.call(np.sum, s.call(np.left_shift, s.call(np.astype, bits, unsigned), shifts), -1, unsigned)
    else:
        repeated = s.call(primitives.expand, bits, narrow.shape, tuple(range(wide.rank)))
        bits = s.call(np.astype, s.call(np.right_shift, repeated, shifts), _integer("u", narrow.dtype))
    return s.call(primitives.bitcast, bits, target.dtype.type)
