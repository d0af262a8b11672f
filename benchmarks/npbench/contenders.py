"""Each way of running a kernel. A library is imported only when its contender is built."""

from __future__ import annotations

import inspect
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

import tanjit as tj
from benchmarks.harness.contest import start_up
from benchmarks.harness.records import Status
from benchmarks.npbench import gradient
from benchmarks.npbench.answers import Answer, functional_mismatch, mismatch
from benchmarks.npbench.checkout import Arguments, Function, Kernel, load_module

Verdict = tuple[Status, str]


@dataclass(frozen=True)
class Case:
    """A kernel, and NumPy's answers to it."""

    kernel: Kernel
    stock: Answer
    perturbed: Answer
    numba_cache: Path | None = None


@dataclass(frozen=True)
class Contender:
    """Only `call` is timed. `judge` takes NumPy's answer and the contender's; `refusals` mean "does not compile"."""

    call: Function
    judge: Callable[[Answer, Answer], Verdict]
    refusals: tuple[type[Exception], ...] = ()
    transfer: Callable[[Arguments], Arguments] | None = None
    """Makes arguments of its own kind."""
    compile_seconds: float | None = None


def variants(case: Case, name: str) -> list[str]:
    """The files that the contender `name` runs: none where it does not apply to this kernel."""
    if name.endswith("gradient"):
        weights = gradient.random_weights([case.stock, case.perturbed])
        if not gradient.float_positions(case.stock.before) or all(weight is None for weight in weights):
            return []
    return case.kernel.variants(name.partition("-")[0]) if "-" in name else ["numpy"]


def _judge(case: Case, *, same_dtypes: bool = False) -> Callable[[Answer, Answer], Verdict]:
    return lambda expected, found: _verdict(mismatch(expected, found, case.kernel.slack, same_dtypes=same_dtypes))


def _verdict(fault: str) -> Verdict:
    return Status.WRONG if fault else Status.RIGHT, fault


def _numpy(case: Case, variant: str) -> Contender:
    return Contender(case.kernel.function(variant), _judge(case))


def _tanjit(case: Case, variant: str) -> Contender:
    start_up(tj.jit)
    # Only tanjit promises NumPy's dtypes, so only it is held to them.
    return Contender(tj.jit(case.kernel.function(variant), strict=True), _judge(case, same_dtypes=True))


def _xla(case: Case, variant: str) -> Contender:
    """As for a port, arrays start on the device. Those that are written to can't, and their two copies are timed."""
    import jax

    function = tj.jit(case.kernel.function(variant), backend="xla")
    written = case.stock.written | case.perturbed.written

    def call(*arguments: Any) -> Any:
        return jax.block_until_ready(function(*arguments))

    def transfer(arguments: Arguments) -> Arguments:
        with jax.enable_x64(True):
            moved = [
                (x.copy(order="K") if k in written else jax.numpy.array(x)) if isinstance(x, np.ndarray) else x
                for k, x in enumerate(arguments)
            ]
        return tuple(jax.block_until_ready(moved))

    return Contender(call, _judge(case, same_dtypes=True), (tj.CompileError,), transfer)


def _gradient(case: Case, variant: str) -> Contender:
    start_up(tj.jit)
    weights = gradient.random_weights([case.stock, case.perturbed])
    loss = gradient.weighted(case.kernel.function(variant), weights)
    return Contender(
        tj.value_and_grad(loss, gradient.float_positions(case.stock.before)), _gradient_judge(case, weights)
    )


def _spirv(case: Case, variant: str) -> Contender:
    return _on_spirv(case, _tanjit(case, variant))


def _spirv_gradient(case: Case, variant: str) -> Contender:
    return _on_spirv(case, _gradient(case, variant))


def _on_spirv(case: Case, on_cpu: Contender) -> Contender:
    """The copies to and from the device are timed. It is right only if its module passes `spirv-val` too."""
    call = tj.jit(on_cpu.call, backend="spirv")

    def judge(expected: Answer, found: Answer) -> Verdict:
        verdict = on_cpu.judge(expected, found)
        if expected is case.stock or verdict[0] is not Status.RIGHT:
            return verdict
        if not shutil.which("spirv-val"):
            return Status.UNVERIFIED, "spirv-val is not installed"
        check = subprocess.run(["spirv-val", "-"], input=tj.code_spirv(call, *expected.before), capture_output=True)
        return _verdict(f"its module is not valid: {check.stderr.decode()}" if check.returncode else "")

    return Contender(call, judge)


def _gradient_judge(case: Case, weights: gradient.Weights) -> Callable[[Answer, Answer], Verdict]:
    def judge(expected: Answer, found: Answer) -> Verdict:
        # Stock inputs sit on ties and kinks, where finite differences mean nothing.
        if expected is case.stock:
            return Status.RIGHT, ""
        return gradient.verdict(case.kernel.function("numpy"), weights, expected, found)

    return judge


def _numba_refusals() -> tuple[type[Exception], ...]:
    from numba.core import errors

    return errors.NumbaError, errors.UnsupportedBytecodeError, NotImplementedError


def _numba(case: Case, variant: str) -> Contender:
    import numba

    # Numba calls only what is itself decorated, so every function of the module is.
    module = load_module(case.kernel.path(variant))
    for name, function in inspect.getmembers(module, inspect.isfunction):
        if function.__globals__ is vars(module):
            setattr(module, name, numba.njit(function))
    return _numba_entry(case, module)


def _numba_port(case: Case, variant: str) -> Contender:
    return _numba_entry(case, load_module(case.kernel.path(variant)))


def _numba_entry(case: Case, module: ModuleType) -> Contender:
    if case.numba_cache:
        import numba

        numba.config.CACHE_DIR = str(case.numba_cache)
        sys.modules[module.__name__] = module  # cached code finds its globals by the module's name
        for function in filter(numba.extending.is_jitted, vars(module).values()):
            function.enable_caching()
    return Contender(case.kernel.entry(module), _judge(case), _numba_refusals())


def _jax_port(case: Case, variant: str) -> Contender:
    from benchmarks.npbench import with_jax

    def judge(expected: Answer, found: Answer) -> Verdict:
        return _verdict(functional_mismatch(expected, found.results, case.kernel.slack))

    return Contender(with_jax.port(case.kernel, variant), judge, transfer=with_jax.transfer)


def _jax_gradient(case: Case, variant: str) -> Contender:
    from benchmarks.npbench import with_jax

    call, weights, seconds = with_jax.port_gradient(case.kernel, variant, case.stock, case.perturbed)
    return Contender(call, _gradient_judge(case, weights), transfer=with_jax.transfer, compile_seconds=seconds)


BUILDERS: dict[str, Callable[[Case, str], Contender]] = {
    "numpy": _numpy,
    "tanjit": _tanjit,
    "gradient": _gradient,
    "xla": _xla,
    "spirv": _spirv,
    "spirv_gradient": _spirv_gradient,
    "numba": _numba,
    "numba-port": _numba_port,
    "jax-port": _jax_port,
    "jax-gradient": _jax_gradient,
}
