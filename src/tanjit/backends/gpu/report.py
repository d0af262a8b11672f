"""Say what a plan does with each line, and find the large work that it leaves to one thread."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tanjit.analysis.effects import nested
from tanjit.backends.gpu.costs import ITERATION, Costs
from tanjit.backends.gpu.placement import FEW_ITEMS
from tanjit.backends.gpu.steps import Launch, OnCpu, OnHost, Plan, Product, StepList, all_steps
from tanjit.core import ops
from tanjit.core.nodes import Effect, Statement
from tanjit.errors import Position, label

_LONG, _NOTABLE = 100_000 * ITERATION, 0.01
"""A warning takes work of some milliseconds on one work-item, and such a share of the whole."""


class Share(NamedTuple):
    statement: Statement
    work: float
    """In the whole call."""
    is_sequential: bool
    on_cpu: bool = False


def placements(plan: Plan) -> list[tuple[Position, str]]:
    found: list[tuple[Position, str]] = []
    for step in all_steps(plan):
        if isinstance(step, Product):
            found.append((step.statement.position, "a matrix product, tiled in local memory"))
        elif isinstance(step, Launch):
            found += _described(step)
        elif isinstance(step, OnCpu) and step.tries_library:
            found.append((step.statements[0].position, "on the device, by its vendor's library"))
        elif isinstance(step, OnCpu):
            work = [s for s in step.reasons if s.op.effect is not Effect.FRESH]
            found += [(_position(s), f"on the host, by the CPU back end, since {step.reasons[s]}") for s in work]
    return list({(label(position), how): (position, how) for position, how in found if position}.values())


def _described(step: Launch) -> Iterator[tuple[Position, str]]:
    if grid := step.grid:
        kind = "a reduction by work-group trees" if grid.reductions else f"a {len(grid.levels)}-dimensional kernel"
        yield _position(grid.loop), kind + " with atomic updates" * bool(grid.atomic)
        return
    for s in step.statements:
        if s.op.effect is not Effect.PURE or s.result in step.outputs:
            yield _position(s), f"{'a sequential loop' if s.op is ops.LOOP else 'scalar code'} in a one-item kernel"


def _position(s: Statement) -> Position:
    """A loop of `vmap`'s has no line of its own."""
    return next((inner.position for inner in nested(s) if inner.position), ())


def shares(block: StepList, costs: Costs, runs: float = 1, *, at_least: bool = False) -> Iterator[Share]:
    """The work of each piece, for the call that is being compiled. Both arms of a branch count."""
    for step in block.steps:
        if isinstance(step, OnHost):
            repeats = costs.count(step.statement, at_least=at_least) if step.statement.op is ops.LOOP else 1
            for inner in step.blocks:
                yield from shares(inner, costs, runs * repeats, at_least=at_least)
        elif isinstance(step, Product):
            yield Share(step.statement, runs * costs.work(step.statement), False)
        elif isinstance(step, Launch) and step.grid:
            work = runs * costs.work(step.grid.loop, at_least=at_least)
            yield Share(step.grid.loop, work, costs.items(step.grid) <= FEW_ITEMS)
        else:
            for s in step.statements:
                is_wide = (grid := costs.grid(s)) is not None and costs.items(grid) > FEW_ITEMS
                on_cpu = isinstance(step, OnCpu)
                yield Share(s, runs * costs.work(s, at_least=True), not (on_cpu and is_wide), on_cpu)


def long_loops(plan: Plan, costs: Costs) -> Iterator[tuple[Position, str]]:
    """A warning for each line whose loop is sequential, and has much of the work."""
    every = list(shares(plan[costs.program.main], costs, at_least=True))
    least, seen = max(_LONG, _NOTABLE * sum(x.work for x in every)), set()
    for s, work, is_sequential, on_cpu in every:
        is_long = s.op is ops.LOOP and work >= least and costs.work(s, at_least=True) >= costs.launch
        if is_long and is_sequential and (position := _position(s)) and position[-1] not in seen:
            seen.add(position[-1])
            where = "on the host, and its arrays move there and back" if on_cpu else "on one thread of the device"
            yield position, f"this long loop runs {where}. `tj.explain` says why"
