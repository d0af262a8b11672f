"""Say which loops keep snapshots in place of their tape."""

from __future__ import annotations

from dataclasses import dataclass

from tanjit.core.nodes import Program
from tanjit.errors import Position
from tanjit.inspect.findings import Finding, Topic, is_in_library, size
from tanjit.transforms.checkpoints.pairs import LoopPairs, Unrepeatable
from tanjit.transforms.checkpoints.private_tapes import private_tapes
from tanjit.transforms.checkpoints.size import expected_budget


@dataclass(frozen=True)
class TapedLoop:
    position: Position
    budget: int
    is_asked_for: bool
    """It stands for a call of `checkpoint(f)`."""
    obstacle: str
    """Why it can't be run again, if it can't."""
    is_private: bool = False
    """Each of its iterations has a tape of its own."""

    def is_held(self, tape: float | None) -> bool:
        """Whether a tape of these bytes is known to give way to snapshots."""
        return not self.obstacle and (self.is_asked_for or self.is_private or (tape or 0) > self.budget)

    def finding(self, tape: float | None) -> Finding | None:
        if self.is_private:
            text = "its iterations are independent, so the reverse part runs each again with a tape of its own"
            return Finding(self.position, text, topic=Topic.SNAPSHOTS)
        if not self.is_asked_for and tape is not None and tape <= self.budget:
            return None
        if self.obstacle:
            # What follows a colon is a remedy, for whoever wrote the loop.
            is_users = self.is_asked_for or not is_in_library(self.position)
            why = self.obstacle if is_users else self.obstacle.partition(": ")[0]
            text = f"keeps its whole tape, whatever the budget, because {why}"
            return Finding(self.position, text, costly=True, topic=None if is_users else Topic.WHOLE_TAPE)
        limit = f"past the `tape_budget` of {size(self.budget)}"
        when = (
            "a checkpoint:" if self.is_asked_for else f"if its tape grows {limit}," if tape is None else f"{limit}, so"
        )
        text = f"{when} it keeps snapshots instead, and the reverse part runs it again"
        return Finding(
            self.position,
            text,
            costly=tape is not None,
            topic=Topic.SNAPSHOTS if tape is None and not self.is_asked_for else None,
        )


def taped_loops(typed: Program) -> list[TapedLoop]:
    """The loops that fill a tape, if tapes have a budget."""
    if typed.tape_budget is None:
        return []
    survey, found = LoopPairs(typed), []
    private = [x.pair.token for x in private_tapes(typed)]
    for token, (loop, _) in survey.loops.items():
        if token in private:
            found.append(TapedLoop(loop.position, typed.tape_budget, False, "", is_private=True))
        elif (tapes := survey.tapes(token)) and not any(survey.is_inside(token, x) for x in private):
            try:
                state, obstacle = survey.pair(token, tapes).state, ""
            except Unrepeatable as reason:
                state, obstacle = [], str(reason)
            budget = expected_budget(typed, loop, state)
            found.append(TapedLoop(loop.position, budget, loop.marks.checkpoint, obstacle))
    return found
