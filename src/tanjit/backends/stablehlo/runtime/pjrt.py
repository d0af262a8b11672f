"""Run a module through JAX, on whichever devices it has. The module is the lowering of a primitive of our own."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

try:
    import jax
    from jax.extend.core import Primitive
    from jax.interpreters import mlir
    from jaxlib.mlir.dialects import func
except ImportError as missing:
    raise ImportError("the XLA back end needs JAX: pip install 'tanjit[xla]'") from missing

from tanjit.backends.stablehlo.module import Module
from tanjit.backends.stablehlo.routines import JAX_CALL
from tanjit.backends.stablehlo.routines.jax_routines import link_routines

_FAITHFUL = {"xla_disable_hlo_passes": "algsimp", "xla_allow_excess_precision": False}
"""For every platform. That pass takes floats for real numbers: `x / 49` becomes `x * (1 / 49)`, and `log(exp(x))`
becomes `x`. Excess precision would let a cast to a narrower float and back be dropped."""


def _lower(context: Any, *operands: Any, text: str, outputs: Any) -> Any:
    module = context.module_context
    name = mlir.merge_mlir_modules(module.module, "tanjit", mlir.ir.Module.parse(text), module.symbol_table)
    if JAX_CALL in text:
        link_routines(context, module.symbol_table[name])
    callee: Any = module.symbol_table[name]
    return func.CallOp(callee.type.results, name, list(operands)).results


_MODULE = Primitive("tanjit_module")
_MODULE.multiple_results = True
_MODULE.def_abstract_eval(lambda *_, text, outputs: [jax.core.ShapedArray(shape, dtype) for dtype, shape in outputs])
mlir.register_lowering(_MODULE, _lower)


class Executable:
    """JAX narrows 64-bit numbers unless it is told not to. It is told so only during a call, in that thread."""

    def __init__(self, module: Module, name: str, ins: Sequence[Any] | None, outs: Sequence[Any] | None) -> None:
        """`ins` and `outs` have a sharding or None for each of the module's inputs and outputs."""

        def main(*operands: Any) -> tuple[Any, ...]:
            return tuple(_MODULE.bind(*operands, text=module.text, outputs=tuple(module.outputs)))

        main.__name__ = main.__qualname__ = re.sub(r"\W", "_", name, flags=re.ASCII)
        given = {"in_shardings": ins, "out_shardings": outs}
        self._ins = ins
        options: dict[str, Any] = {key: tuple(x) for key, x in given.items() if x is not None}
        self._function = jax.jit(main, compiler_options=_FAITHFUL, **options)

    def _placed(self, operands: Sequence[Any]) -> Sequence[Any]:
        """Each process has the whole of a NumPy array, and hands its own devices their parts."""
        if self._ins is None:
            return operands
        return [
            x
            if sharding is None or isinstance(x, jax.Array) or sharding.is_fully_addressable
            else jax.make_array_from_callback(x.shape, sharding, x.__getitem__)
            for x, sharding in zip(operands, self._ins)
        ]

    def __call__(self, operands: Sequence[Any], are_borrowed: bool = False) -> Sequence[Any]:
        with jax.enable_x64(True):
            outputs: Sequence[Any] = self._function(*self._placed(operands))
        # XLA reads these where they lie, and the caller may change them.
        if are_borrowed or any(isinstance(x, np.ndarray) for x in operands):
            jax.block_until_ready(outputs)
        return outputs

    def _lowered(self, operands: Sequence[Any]) -> Any:
        with jax.enable_x64(True):
            return self._function.lower(*self._placed(operands))

    def hlo(self, operands: Sequence[Any], optimized: bool) -> str:
        lowered = self._lowered(operands)
        return str(lowered.compile().as_text() if optimized else lowered.as_text("hlo", debug_info=True))

    def stages(self, operands: Sequence[Any], passes: re.Pattern[str] | None) -> Iterator[tuple[str, str]]:
        """XLA's own record of compiling it."""
        with tempfile.TemporaryDirectory() as folder:
            options = {"xla_dump_to": folder, "xla_dump_emitter_re": "llvm"}
            options |= {"xla_dump_hlo_pass_re": ".*"} if passes else {}
            lowered = self._lowered(operands)
            yield "initial.hlo", lowered.as_text("hlo", debug_info=True)
            final = lowered.compile(compiler_options=options).as_text()
            files = sorted(Path(folder).iterdir())
            for path in files if passes else ():
                found = re.search(r"\.\d{4}\..*\.after_([\w-]+)\.before_.*\.txt$", path.name)
                if passes and found and passes.search(found[1]):
                    yield f"after-{found[1]}.hlo", path.read_text()
            yield "final.hlo", final
            for name, ending in (("initial.ll", "ir-no-opt.ll"), ("final.ll", "ir-with-opt.ll")):
                if parts := [path.read_text() for path in files if path.name.endswith(ending)]:
                    yield name, "\n".join(parts)


def hardware() -> dict[str, Any]:
    devices = jax.devices()
    kinds = {"platform": devices[0].platform, "device": devices[0].device_kind}
    return kinds | {"devices": len(devices), "processes": jax.process_count(), "jax": jax.__version__}
