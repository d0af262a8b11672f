"""Check and time one program's value and gradient at its large sizes, ours and its JAX port's."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import tanjit as tj
from benchmarks.corpus.cases import Settings, cases_in
from benchmarks.corpus.measure import check_gradient
from benchmarks.harness.contest import Admitted, Entry, Rejected, contest, peak_bytes, require_same, start_up
from benchmarks.harness.records import Outcome, Result, Status
from benchmarks.harness.timing import calling, timed

Fresh = Callable[[], tuple[Any, ...]]
"""Gives arguments that no call has written to."""


@dataclass
class Program:
    name: str
    function: Callable[..., Any]
    positions: tuple[int, ...]
    small: Fresh
    large: Fresh
    answers: dict[str, Any] = field(default_factory=dict)
    """At the large sizes, by the contenders that have been admitted."""


def measure(name: str, settings: Settings, struck: Sequence[Outcome] = ()) -> Iterator[Result]:
    yield Result(name, [], "reading the corpus")
    case = cases_in(settings.file)[name]
    small, large = (partial(copy.deepcopy, tuple(case[size]())) for size in ("args", "large"))
    program = Program(name, case["fn"], tuple(case["wrt"]), small, large)
    entries = [
        *(Entry(contender, partial(_admit_port, program, contender)) for contender in ("jax-port", "jax-gradient")),
        Entry("tanjit", partial(_admit_value, program)),
        Entry("gradient", partial(_admit_gradient, program)),
    ]
    yield from contest(name, entries, settings.repeats, struck)


def _admit_port(program: Program, contender: str) -> Admitted:
    import jax

    from benchmarks.simulations.ports import PORTS

    if program.name not in PORTS:
        raise Rejected("", Status.NO_PORT)
    start_up(jax.jit)
    port, small, large = PORTS[program.name], program.small(), program.large()
    static = [k for k, x in enumerate(large) if isinstance(x, int)]
    if "jax-port" not in program.answers:
        require_same(
            program.function(*program.small()), jax.jit(port, static_argnums=static)(*small), "the small value"
        )
    function = jax.jit(port if contender == "jax-port" else jax.grad(port, program.positions), static_argnums=static)
    compiled, seconds = timed(lambda: function.lower(*large).compile(), ())
    arrays = jax.block_until_ready(jax.device_put([x for k, x in enumerate(large) if k not in static]))
    program.answers[contender] = jax.device_get(compiled(*arrays))
    memory = compiled.memory_analysis()
    return Admitted(
        calling(lambda *given: jax.block_until_ready(compiled(*given)), lambda: arrays),
        peak_bytes=memory.temp_size_in_bytes + memory.output_size_in_bytes,
        compile_seconds=seconds,
    )


def _admit_value(program: Program) -> Admitted:
    start_up(tj.jit)
    compiled = tj.jit(program.function)
    value, seconds = timed(compiled, program.large())
    if "jax-port" in program.answers:
        require_same(program.answers["jax-port"], value, "against the port's, the value")
    else:
        require_same(program.function(*program.small()), compiled(*program.small()), "the small value")
    program.answers["tanjit"] = value
    return Admitted(calling(compiled, program.large), seconds, peak_bytes(compiled, program.large()))


def _admit_gradient(program: Program) -> Admitted:
    start_up(tj.jit)
    compiled = tj.grad(program.function, program.positions)
    gradients, seconds = timed(compiled, program.large())
    for k, (position, gradient) in enumerate(zip(program.positions, gradients, strict=True)):
        if "jax-gradient" in program.answers:
            require_same(
                program.answers["jax-gradient"][k], gradient, f"against the port's, argument {position}'s gradient"
            )
        elif "tanjit" in program.answers:
            check_gradient(tj.jit(program.function), program.large, position, gradient)
        else:
            raise Rejected("there is no right value to take differences of", Status.UNVERIFIED)
    return Admitted(calling(compiled, program.large), seconds, peak_bytes(compiled, program.large()))
