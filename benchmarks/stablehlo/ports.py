"""NPBench's JAX ports: each is exported by JAX and imported, and both are run on preset S and on perturbed inputs."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Any

import numpy as np

import tanjit as tj
from benchmarks.harness.comparing import difference
from benchmarks.npbench.answers import as_tuple
from benchmarks.npbench.checkout import Arguments, Kernel, kernel_names
from benchmarks.npbench.inputs import perturbed
from benchmarks.stablehlo.verdicts import RIGHT, SKIPPED, WRONG, Verdict


def names(checkout: Path) -> list[str]:
    return [name for name in kernel_names(checkout) if Kernel.read(checkout, name).path("jax").exists()]


def _timed(function: Any, arguments: Arguments) -> tuple[list[Any], float]:
    start = time.perf_counter()
    results = [np.asarray(x) for x in as_tuple(function(*arguments))]
    return results, time.perf_counter() - start


def judge(checkout: Path, name: str) -> Verdict:
    import jax

    jax.config.update("jax_enable_x64", True)
    kernel = Kernel.read(checkout, name)
    port, stock = kernel.function("jax"), kernel.stock_arguments("S", {})
    places = [k for k, x in enumerate(stock) if isinstance(x, np.ndarray)]

    def of_arrays(*arrays: Any) -> list[Any]:
        given = dict(zip(places, arrays))
        return jax.tree.leaves(port(*(given.get(k, x) for k, x in enumerate(stock))))

    theirs, arrays = jax.jit(of_arrays), tuple(stock[k] for k in places)
    try:
        exported = jax.export.export(jax.jit(of_arrays, keep_unused=True))(*arrays)
    except Exception as error:
        return Verdict(SKIPPED, f"JAX can't export it: {str(error).splitlines()[0]}")
    ours, seconds = tj.from_stablehlo(exported.mlir_module_serialized), []
    for arguments in (arrays, perturbed(arrays)):
        (expected, their_time), (found, our_time) = _timed(theirs, arguments), _timed(ours, arguments)
        seconds.append(f"{our_time:.3g} s against JAX's {their_time:.3g} s")
        for k, (x, y) in enumerate(zip(expected, found, strict=True)):
            if fault := difference(x, y, kernel.slack) if x.dtype == y.dtype else f"is {y.dtype} and not {x.dtype}":
                return Verdict(WRONG, f"result {k} {fault}")
    return Verdict(RIGHT, "the first call took {}, the second {}".format(*seconds))
