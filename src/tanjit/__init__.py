"""`jit` and `grad` for NumPy code as it is written.

Importing the package loads what it takes to decorate a function and to run it from the disk cache. The compiler is
imported when there is something to compile, and each of the other names when it is first used.
"""

import functools
import importlib
import sys
from typing import TYPE_CHECKING, Any

from tanjit import hooks as _hooks
from tanjit.former_modules import Finder as _Finder
from tanjit.lazy_imports import keep_ours_eager

keep_ours_eager()
sys.meta_path.append(_Finder())
importlib.import_module("tanjit.api.targets.cpu")

# ruff: noqa: E402
from tanjit.api.callback import callback
from tanjit.api.compile_time import constexpr
from tanjit.api.threads import get_num_threads, set_num_threads
from tanjit.api.transforms import grad, jit, overload, value_and_grad
from tanjit.errors import CompileError, PythonCallWarning, UnknownValueWarning

if TYPE_CHECKING:
    from tanjit.api.check_grads import check_grads
    from tanjit.api.custom_rules import custom_jvp, custom_vjp, stop_gradient
    from tanjit.api.derivatives import checkpoint, hessian, hvp, implicit, jacfwd, jacobian, jacrev, jvp, vjp, vmap
    from tanjit.api.listings import code_ir, code_llvm, code_native, code_optimized, code_typed
    from tanjit.api.targets.cuda import code_ptx
    from tanjit.api.targets.spirv import code_spirv
    from tanjit.api.targets.xla import code_hlo, code_stablehlo
    from tanjit.inspect import explain, explore, profile
    from tanjit.interop import from_stablehlo

__version__ = "0.1.0"

__all__ = [
    "CompileError",
    "PythonCallWarning",
    "UnknownValueWarning",
    "callback",
    "check_grads",
    "checkpoint",
    "code_hlo",
    "code_ir",
    "code_llvm",
    "code_native",
    "code_optimized",
    "code_ptx",
    "code_spirv",
    "code_stablehlo",
    "code_typed",
    "constexpr",
    "custom_jvp",
    "custom_vjp",
    "explain",
    "explore",
    "from_stablehlo",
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
    "profile",
    "set_num_threads",
    "stop_gradient",
    "value_and_grad",
    "vjp",
    "vmap",
]

_MODULES = ("interop", "ir", "nn")
_ON_FIRST_USE = {
    name: module
    for module, names in {
        "api.check_grads": "check_grads",
        "api.custom_rules": "custom_jvp custom_vjp stop_gradient",
        "api.derivatives": "checkpoint hessian hvp implicit jacfwd jacobian jacrev jvp vjp vmap",
        "api.listings": "code_ir code_llvm code_native code_optimized code_typed",
        "api.targets.cuda": "code_ptx",
        "api.targets.spirv": "code_spirv",
        "api.targets.xla": "code_hlo code_stablehlo",
        "inspect": "explain explore profile",
        "interop": "from_stablehlo",
    }.items()
    for name in names.split()
}


def _provided(module: str, name: str) -> Any:
    return getattr(importlib.import_module(f"tanjit.{module}"), name)


for _module, _names in {
    "frontend.lower": "lower",
    "core.typed_ir.export": "primitives",
    "api.transforms": "jit",
    "inspect.dump": "dumping",
    "inspect.running.suspects": "name_suspects",
    "inspect.recompiling": "warn_of_versions warn_of_modules",
}.items():
    for _name in _names.split():
        getattr(_hooks, _name).provider = functools.partial(_provided, _module, _name)

if not TYPE_CHECKING:  # which would let any misspelling pass

    def __getattr__(name: str) -> Any:
        if name in _MODULES:
            return importlib.import_module(f"tanjit.{name}")
        if name not in _ON_FIRST_USE:
            raise AttributeError(f"module 'tanjit' has no attribute {name!r}")
        return globals().setdefault(name, _provided(_ON_FIRST_USE[name], name))


def __dir__() -> list[str]:
    return sorted([*__all__, *_MODULES, "__version__"])
