"""`jit` and `grad` for NumPy code as it is written."""

from tanjit.api.stages import code_ir, code_llvm, code_native, code_optimized, code_typed
from tanjit.api.threads import get_num_threads, set_num_threads
from tanjit.api.transforms import grad, jit, value_and_grad
from tanjit.errors import CompileError

__all__ = [
    "CompileError",
    "code_ir",
    "code_llvm",
    "code_native",
    "code_optimized",
    "code_typed",
    "get_num_threads",
    "grad",
    "jit",
    "set_num_threads",
    "value_and_grad",
]
