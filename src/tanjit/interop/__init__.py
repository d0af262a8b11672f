"""Programs from StableHLO, and our functions inside JAX and PyTorch. Each library is imported when it is first used."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

from tanjit.api.transforms import jit

__all__ = ["from_stablehlo", "to_jax", "to_torch"]

_EXTRAS = {"jax": "xla", "torch": "torch"}


def _needing(package: str, user: str, module: str) -> ModuleType:
    """A module of ours that imports an optional package."""
    try:
        importlib.import_module(package)
    except ImportError as error:
        message = f'`{user}` needs {package}. Install it with: pip install "tanjit[{_EXTRAS[package]}]"'
        raise ImportError(message, name=package) from error
    return importlib.import_module(f"{__name__}.{module}")


def from_stablehlo(module: str | bytes) -> Callable[..., Any]:
    """The `@main` of a StableHLO module, given as text or as portable bytecode, as a compiled function.

    It takes arrays of the dtypes and shapes that `@main` declares, and gives its result, or a tuple of several.
    """
    if not isinstance(module, str | bytes | bytearray):
        raise TypeError(f"expected the text or the bytecode of a module, and got a {type(module).__name__}")
    compiled: Callable[..., Any] = jit(_needing("jax", "from_stablehlo", "importer").imported(module))
    return compiled


def _bridged(package: str, f: Callable[..., Any]) -> Callable[..., Any]:
    from tanjit.interop.flat import Stage

    call, stage = _needing(package, f"to_{package}", f"{package}_bridge").call, Stage(f, f)

    @functools.wraps(f, updated=())
    def bridged(*args: Any, **keywords: Any) -> Any:
        return call(stage, args, keywords)

    return bridged


def to_jax(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f` as a function of JAX arrays that runs our native code, also under `jax.jit`, `grad`, `jvp` and `vmap`.

    It can't write to its arguments, and under a transform the shape of its result can't depend on what they hold.
    """
    return _bridged("jax", f)


def to_torch(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f` as a function of tensors that runs our native code, also under `backward` and `torch.func`."""
    return _bridged("torch", f)
