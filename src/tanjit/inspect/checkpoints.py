"""Say which loops keep snapshots in place of their tape."""

from __future__ import annotations

from dataclasses import dataclass

from tanjit.core.nodes import Program
from tanjit.errors import Position
from tanjit.inspect.findings import Finding, size
from tanjit.transforms.checkpoints.pairs import LoopPairs, Unrepeatable


@dataclass(frozen=True)
class TapedLoop:
    position: Position
    budget: int
    is_asked_for: bool
    """It stands for a call of `checkpoint(f)`."""
    obstacle: str
    """Why it can't be run again, if it can't."""

    def is_held(self, tape: float | None) -> bool:
        """Whether a tape of these bytes is known to give way to snapshots."""
        return not self.obstacle and (self.is_asked_for or (tape or 0) > self.budget)

    def finding(self, tape: float | None) -> Finding | None:
        if not self.is_asked_for and tape is not None and tape <= self.budget:
            return None
        if self.obstacle:
            return Finding(self.position, f"keeps its whole tape, whatever the budget, because {self.obstacle}", True)
        limit = f"past the `tape_budget` of {size(self.budget)}"
        when = (
            "a checkpoint:" if self.is_asked_for else f"if its tape grows {limit}," if tape is None else f"{limit}, so"
        )
        text = f"{when} it keeps snapshots instead, and the reverse part runs it again"
        return Finding(self.position, text, costly=tape is not None)


def taped_loops(typed: Program) -> list[TapedLoop]:
    """Those that are under a budget."""
    if typed.tape_budget is None:
        return []
    survey, found = LoopPairs(typed), []
    for token, (loop, _) in survey.loops.items():
        if tapes := survey.tapes(token):
            try:
                survey.pair(token, tapes)
                obstacle = ""
            except Unrepeatable as reason:
                obstacle = str(reason)
            found.append(TapedLoop(loop.position, typed.tape_budget, loop.marks.checkpoint, obstacle))
    return found
