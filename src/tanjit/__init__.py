"""`jit` and `grad` for NumPy code as it is written."""

import importlib
from typing import Any

from tanjit.api.callback import callback
from tanjit.api.check_grads import check_grads
from tanjit.api.compile_time import constexpr
from tanjit.api.custom_rules import custom_jvp, custom_vjp, stop_gradient
from tanjit.api.derivatives import checkpoint, hessian, hvp, implicit, jacfwd, jacobian, jacrev, jvp, vjp, vmap
from tanjit.api.stages import code_ir, code_llvm, code_native, code_optimized, code_typed
from tanjit.api.threads import get_num_threads, set_num_threads
from tanjit.api.transforms import grad, jit, overload, value_and_grad
from tanjit.errors import CompileError, UnknownValueWarning

__all__ = [
    "CompileError",
    "UnknownValueWarning",
    "callback",
    "check_grads",
    "checkpoint",
    "code_ir",
    "code_llvm",
    "code_native",
    "code_optimized",
    "code_typed",
    "constexpr",
    "custom_jvp",
    "custom_vjp",
    "get_num_threads",
    "grad",
    "hessian",
    "hvp",
    "implicit",
    "jacfwd",
    "jacobian",
    "jacrev",
    "jit",
    "jvp",
    "overload",
    "set_num_threads",
    "stop_gradient",
    "value_and_grad",
    "vjp",
    "vmap",
]

_ON_FIRST_USE = {
    "code_hlo": "tanjit.api.targets.xla",
    "code_spirv": "tanjit.api.targets.spirv",
    "code_stablehlo": "tanjit.api.targets.xla",
    "explain": "tanjit.inspect",
    "from_stablehlo": "tanjit.interop",
}


def __getattr__(name: str) -> Any:
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module 'tanjit' has no attribute {name!r}")
    return getattr(importlib.import_module(_ON_FIRST_USE[name]), name)
