"""NPBench's JAX ports, and their gradients.

JAX differentiates only loops whose trip counts are constants. So sizes are constants here, and a loop whose count
still varies runs the most iterations that it ever needs on these inputs, of which the spare ones do nothing.
"""

from __future__ import annotations

import time
from collections import Counter
from functools import partial
from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.harness.comparing import difference
from benchmarks.harness.contest import Rejected, start_up
from benchmarks.harness.isolation import most_bytes
from benchmarks.harness.records import Status
from benchmarks.npbench import gradient
from benchmarks.npbench.answers import Answer, as_tuple
from benchmarks.npbench.checkout import Arguments, Function, Kernel, load_module

jax.config.update("jax_enable_x64", True)
_FOR, _WHILE = jax.lax.fori_loop, jax.lax.while_loop


def transfer(arguments: Arguments) -> Arguments:
    return jax.block_until_ready(tuple(jnp.array(x) if isinstance(x, np.ndarray) else x for x in arguments))


def port(kernel: Kernel, variant: str) -> Function:
    start_up(jax.jit)
    function = kernel.function(variant)
    return lambda *arguments: jax.block_until_ready(function(*arguments))


def port_gradient(
    kernel: Kernel, variant: str, stock: Answer, perturbed: Answer
) -> tuple[Function, gradient.Weights, float]:
    """`value_and_grad`, the weights of its loss, and the seconds that it took to compile.

    The loss is ours, less the terms for any array that the port does not return.
    """
    start_up(jax.jit)
    loops, positions = _Loops(), gradient.float_positions(stock.before)
    arrays = [k for k, x in enumerate(stock.before) if isinstance(x, np.ndarray)]
    function = _without_jit(kernel, variant)

    def run(given: dict[int, Any]) -> tuple[Any, ...]:
        return as_tuple(function(*(given.get(k, x) for k, x in enumerate(stock.before))))

    with mock.patch.multiple(jax.lax, fori_loop=loops.counted_for, while_loop=loops.counted_while):
        rehearse = jax.jit(run)
        _, results = (
            jax.block_until_ready(rehearse({k: each.before[k] for k in arrays})) for each in (stock, perturbed)
        )
        jax.effects_barrier()
    places = [
        next((j for j, y in enumerate(results) if not difference(x, y, kernel.slack)), None)
        for x in perturbed.after + perturbed.results
    ]
    weights = tuple(None if j is None else w for j, w in zip(places, gradient.random_weights([stock, perturbed])))
    if all(weight is None for weight in weights):
        raise Rejected("the port returns none of the floats that NumPy makes", Status.UNVERIFIED)

    def loss(floats: dict[int, Any], others: dict[int, Any], weights: gradient.Weights) -> Any:
        results = run(floats | others)
        return sum(jnp.sum(w * results[j]).real for j, w in zip(places, weights) if w is not None)

    def value_and_gradients(floats: dict[int, Any], others: dict[int, Any], weights: gradient.Weights) -> Any:
        value, found = jax.value_and_grad(loss)(floats, others, weights)
        return value, tuple(jnp.conj(found[k]) for k in positions)

    def parted(arguments: Arguments) -> tuple[Any, ...]:
        return {k: arguments[k] for k in positions}, {k: arguments[k] for k in arrays if k not in positions}, held

    held, start = transfer(weights), time.perf_counter()
    with mock.patch.multiple(jax.lax, fori_loop=loops.padded_for, while_loop=loops.padded_while):
        compiled = jax.jit(value_and_gradients).lower(*parted(stock.before)).compile()
    seconds = time.perf_counter() - start
    if (needed := compiled.memory_analysis().temp_size_in_bytes) > most_bytes() / 2:
        raise Rejected(f"it asks for {needed / 1e9:.1f} GB", Status.OUT_OF_MEMORY)
    return lambda *arguments: jax.block_until_ready(compiled(*parted(arguments))), weights, seconds


def _without_jit(kernel: Kernel, variant: str) -> Function:
    """The port's own `jit` would make run-time values of the sizes."""
    module = load_module(kernel.path(variant))
    for name, function in list(vars(module).items()):
        if isinstance(function, jax.stages.Wrapped) and function.__module__ == module.__name__:
            setattr(module, name, function.__wrapped__)
    return kernel.entry(module)


def _vary(*bounds: Any) -> bool:
    return any(isinstance(bound, jax.core.Tracer) for bound in bounds)


class _Loops:
    """Stand-ins for JAX's loops: the counted ones note the most iterations of each body, which the padded ones then
    run."""

    def __init__(self) -> None:
        self.most: Counter[Any] = Counter()

    def _note(self, body: Function, iterations: Any) -> None:
        self.most[body.__code__] = max(self.most[body.__code__], int(iterations))

    def counted_for(self, lower: Any, upper: Any, body: Function, state: Any) -> Any:
        if _vary(lower, upper):
            jax.debug.callback(partial(self._note, body), upper - lower)
        return _FOR(lower, upper, body, state)

    def counted_while(self, go: Function, body: Function, state: Any) -> Any:
        iterations, state = _WHILE(lambda both: go(both[1]), lambda both: (both[0] + 1, body(both[1])), (0, state))
        jax.debug.callback(partial(self._note, body), iterations)
        return state

    def padded_for(self, lower: Any, upper: Any, body: Function, state: Any) -> Any:
        def iteration(k: Any, state: Any) -> Any:
            return jax.lax.cond(lower + k < upper, partial(body, lower + k), lambda same: same, state)

        return (
            _FOR(0, self.most[body.__code__], iteration, state)
            if _vary(lower, upper)
            else _FOR(lower, upper, body, state)
        )

    def padded_while(self, go: Function, body: Function, state: Any) -> Any:
        return _FOR(0, self.most[body.__code__], lambda _, x: jax.lax.cond(go(x), body, lambda same: same, x), state)
