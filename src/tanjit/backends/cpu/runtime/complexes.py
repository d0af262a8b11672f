"""C's functions of complex numbers, where the system's can't be called with two doubles for each number.

NumPy does not use Microsoft's either, for their errors. So these call its own loops, on one element.
"""

from __future__ import annotations

import ctypes
import functools

import numpy as np

from tanjit import system

UFUNCS = {
    "cexp": np.exp, "clog": np.log, "csqrt": np.sqrt, "cpow": np.power,
    "csin": np.sin, "ccos": np.cos, "ctan": np.tan, "casin": np.arcsin, "cacos": np.arccos, "catan": np.arctan,
    "csinh": np.sinh, "ccosh": np.cosh, "ctanh": np.tanh,
    "casinh": np.arcsinh, "cacosh": np.arccosh, "catanh": np.arctanh,
}  # fmt: skip
REPLACED = UFUNCS if system.COMPLEX_BY_ADDRESS else {}
_TABLE = "tj_complex_loops"


def definitions() -> str:
    """As LLVM IR."""
    if not REPLACED:
        return ""
    from tanjit.backends.llvm.text import Module, V, literal
    from tanjit.core.target import PORTABLE

    module = Module(PORTABLE)
    for k, (name, ufunc) in enumerate(UFUNCS.items()):
        w, parts = module.writer(), [V(f"%x{j}", "double") for j in range(2 * ufunc.nin)]
        numbers = w.spill("[6 x double]", parts)
        operands = [w.offset(numbers, 16 * j) for j in range(ufunc.nargs)]
        function, data = (w.load(module.external(_TABLE), "ptr", 16 * k + at) for at in (0, 8))
        count, strides = w.spill("i64", [literal(1)]), w.spill("[3 x i64]", [literal(16)] * 3)
        w.do(f"call void {function.text}({w.spill('[3 x ptr]', operands)}, {count}, {strides}, {data})")
        w.do(f"ret {w.load(operands[-1], '{double, double}')}")
        module.definitions[name] = w.define(f"{{double, double}} @{name}", parts)
    return str(module)


def symbols() -> dict[str, int]:
    return {_TABLE: ctypes.addressof(_loops())} if REPLACED else {}


@functools.cache
def _loops() -> ctypes.Array[ctypes.c_size_t]:
    from tanjit.core.routines.inner_loops import inner_loop

    words = [word for ufunc in UFUNCS.values() for word in inner_loop(ufunc, "D")]
    return (ctypes.c_size_t * len(words))(*words)
