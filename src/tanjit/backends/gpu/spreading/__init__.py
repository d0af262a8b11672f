"""Passes on fused Core that turn large sequential or narrow work into loops that fill a device.

Each is a rule, which is offered the loops that the host would meet. It marks the loops that it makes as independent,
and `Marks.sums` says that what only accumulates may still meet. No pass but these follows, so the marks stay true.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from tanjit.backends.gpu.costs import Costs, Occupancy
from tanjit.backends.gpu.spreading import distribution, interchange, scans, scatters, slabs
from tanjit.backends.gpu.spreading.copies import Emit, replace
from tanjit.core import ops
from tanjit.core.nodes import Program, Region, Statement

Rule = Callable[[Statement, Costs], Emit | None]

_RULES: tuple[tuple[Rule, int], ...] = (
    (scatters.by_owners, 1),
    (scans.in_chunks, 3),
    (interchange.sums_inward, 1),
    (slabs.outside, 1),
    (distribution.over_inner_loops, 3),
)
"""Each with the most times that it runs. It may leave work of its own kind, of a smaller size."""


def spread(program: Program, occupancy: Occupancy) -> Costs:
    """The costs have the new program."""
    costs = Costs(program, occupancy)
    for rule, rounds in _RULES:
        for _ in range(rounds):
            if not (chosen := dict(_offered(rule, costs.program.main.body, costs))):
                break
            costs = Costs(replace(costs.program, chosen), occupancy)
    return costs


def _offered(rule: Rule, region: Region, costs: Costs) -> Iterator[tuple[Statement, Emit]]:
    for s in region.statements:
        if s.op is ops.LOOP and (emit := rule(s, costs)):
            yield s, emit
        elif s.regions and _may_be_on_host(s, costs):
            for inner in s.regions:
                yield from _offered(rule, inner, costs)


def _may_be_on_host(s: Statement, costs: Costs) -> bool:
    """Whether a few launches for each iteration could beat a work-item for each."""
    grid = costs.grid(s)
    return grid is None or costs.work(s) // max(costs.items(grid), 1) > 8 * costs.launch * costs.count(s)
