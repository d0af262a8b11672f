"""Check and time one program's value and gradient on the GPU."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

import tanjit as tj
from benchmarks.corpus.cases import Settings, cases_in
from benchmarks.cuda import by_hand
from benchmarks.harness.contest import Admitted, Entry, Rejected, contest, require_same
from benchmarks.harness.records import Outcome, Result, Status
from benchmarks.harness.timing import calling, timed


def measure(name: str, settings: Settings, struck: Sequence[Outcome] = ()) -> Iterator[Result]:
    yield Result(name, [], "starting JAX")
    import jax

    from benchmarks.simulations.ports import PORTS

    case = cases_in(settings.file)[name]
    function, positions, large = case["fn"], tuple(case["wrt"]), tuple(case["large"]())
    static = [k for k, x in enumerate(large) if isinstance(x, int)]
    resident = jax.block_until_ready([jax.device_put(x) if isinstance(x, np.ndarray) else x for x in large])

    def ours(is_gradient: bool, backend: str) -> Callable[..., Any]:
        return tj.jit(tj.grad(function, positions) if is_gradient else function, backend=backend)

    def port(is_gradient: bool) -> Callable[..., Any]:
        if name not in PORTS:
            raise Rejected("", Status.NO_PORT)
        return jax.jit(jax.grad(PORTS[name], positions) if is_gradient else PORTS[name], static_argnums=static)

    @functools.cache
    def expected(is_gradient: bool) -> Any:
        return ours(is_gradient, "cpu")(*copy.deepcopy(large))

    def admit(build: Callable[[bool], Callable[..., Any]], is_gradient: bool, args: Sequence[Any]) -> Admitted:
        compiled = build(is_gradient)

        def call(*given: Any) -> Any:
            return jax.block_until_ready(compiled(*given))

        first, seconds = timed(call, args)
        for found in (first, call(*args), call(*args)):  # the later ones replay a recording
            for x, y in zip(jax.tree.leaves(expected(is_gradient)), jax.tree.leaves(found), strict=True):
                require_same(x, np.asarray(y)[()], "compared with the CPU back end's, the result")
        return Admitted(calling(call, lambda: args), seconds)

    on_cuda = functools.partial(ours, backend="cuda")
    entries = [
        Entry("tanjit", functools.partial(admit, on_cuda, False, resident)),
        Entry("gradient", functools.partial(admit, on_cuda, True, resident)),
        Entry("jax-port", functools.partial(admit, port, False, resident)),
        Entry("jax-gradient", functools.partial(admit, port, True, resident)),
    ]
    if name in by_hand.STENCILS:
        entries.append(Entry("by hand", functools.partial(admit, lambda _: by_hand.prepared(name, large), False, ())))
    yield from contest(name, entries, settings.repeats, struck)
