"""Hold each loop's tape to a budget: past it, keep snapshots and let the reverse loop run the forward one again."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tanjit.analysis import sizes
from tanjit.analysis.dependence import Dependences
from tanjit.core import ops
from tanjit.core.boundary import notices
from tanjit.core.nodes import Path, Program, Rarity, Statement, Value
from tanjit.core.operands import Loop
from tanjit.transforms.checkpoints.pairs import LoopPairs, Pair, Unrepeatable
from tanjit.transforms.checkpoints.replay import Checkpointer
from tanjit.transforms.checkpoints.size import TapeSize, expected_budget
from tanjit.transforms.checkpoints.tapes import countable, index_tapes, is_slight, works_on_few
from tanjit.transforms.checkpoints.watch import watch_calls, watch_memory


def index_short_tapes(program: Program) -> Program:
    """Where a loop needs no checkpoints, and only its tape keeps it in order, or allocates at each small step."""
    if program.tape_budget is None or not any(s.marks.pair is not None for s in program.walk()):
        return program
    survey, dependences, budget = LoopPairs(program), Dependences(program), program.tape_budget

    def choose(filling: Path, emptying: Path, record: Sequence[Value]) -> int:
        best, arrays = 0, [x for x in record if x.is_memory]
        for depth in range(1, min(countable(filling), len(emptying)) + 1):
            forward, token = filling[-depth], filling[-depth].marks.pair
            if token is None or survey.loops.get(token) != [forward, emptying[-depth]]:
                break
            if _may_outgrow(survey, token, budget):
                break
            is_long = sizes.trip_count_of(forward) >= program.target.thresholds.indexed_tape_iterations
            is_independent = dependences.only_sum(forward) and works_on_few(forward)
            if is_long and (is_independent or (arrays and all(map(is_slight, arrays)))):
                best = depth
        return best

    return index_tapes(program, choose)


def checkpoint_loops(program: Program) -> Program:
    """It runs after every derivative has been taken, so the budget covers tangents and members too."""
    if program.tape_budget is not None and any(s.marks.pair is not None for s in program.walk()):
        program = _checkpoint(program, program.tape_budget)
    for s in program.walk():
        if s.op is ops.LOOP:
            s.marks = replace(s.marks, pair=None, checkpoint=False, replays=False)
    return program


def _checkpoint(program: Program, budget: int) -> Program:
    if Rarity.CHECKPOINTS in program.put_off:
        program = watch_calls(program, budget)
    elif len(program.functions()) > 1:
        program = _checkpoint_among(program, LoopPairs(program, in_functions=True), budget)
    return _checkpoint_among(program, LoopPairs(program), budget)


def _checkpoint_among(program: Program, survey: LoopPairs, budget: int) -> Program:
    tapes = {token: survey.tapes(token) for token in survey.loops}
    pending = [token for token in survey.loops if tapes[token] and _may_outgrow(survey, token, budget)]
    can_wait = pending and Rarity.CHECKPOINTS in program.put_off
    if can_wait and not any(_will_outgrow(survey, token, budget) for token in pending):
        return watch_memory(program, [survey.loops[token][0] for token in pending], budget)
    while pending:  # innermost first, so that an outer loop sees what was done to the inner ones as ordinary code
        ready = [a for a in pending if not any(survey.is_inside(b, a) for b in pending)]
        pairs: list[Pair] = []
        for token in ready:
            try:
                pairs.append(survey.pair(token, tapes[token]))
            except Unrepeatable as reason:
                _warn(survey.loops[token][0], str(reason), TapeSize(survey, token, tapes[token]).now, budget)
        pending = [token for token in pending if token not in ready]
        known = ((x, TapeSize(survey, x.token, x.tapes).now or 0) for x in pairs if not x.forward.marks.checkpoint)
        overflowing = [x for x, size in known if size > expected_budget(program, x.forward, x.state)]
        rewriter = Checkpointer(program, survey.aliases, pairs, budget, overflowing)
        outer = {token: [pair for pair in pairs if survey.is_inside(pair.token, token)] for token in pending}
        # A replay has no checks, so it must compute what the first run did.
        program = replace(rewriter.run(), fastmath=False) if pairs else program
        if pairs and pending:
            tapes = {
                token: [*rewriter.all(tapes[token]), *filter(None, map(rewriter.handover_list, outer[token]))]
                for token in pending
            }
            survey = LoopPairs(program, in_functions=survey.in_functions)
    return program


def _may_outgrow(survey: LoopPairs, token: int, budget: int) -> bool:
    if survey.loops[token][0].marks.checkpoint:
        return True
    size = TapeSize(survey, token, survey.tapes(token))
    if size.now is None and not size.holds_arrays and survey.is_nested(token):
        return False  # a short iteration inside a time step or a member: the outer loop's bound serves for both
    return Loop.of(survey.loops[token][0]).limit.form.high > 1 and not size.is_kept_within(budget)


def _will_outgrow(survey: LoopPairs, token: int, budget: int) -> bool:
    return survey.loops[token][0].marks.checkpoint or (TapeSize(survey, token, survey.tapes(token)).now or 0) > budget


def _warn(loop: Statement, reason: str, size: int | None, budget: int) -> None:
    if loop.position and (loop.marks.checkpoint or (size is not None and size > budget)):
        bound = f", of up to {size / 1e6:.3g} MB," if size else ""
        message = (
            f"this {'checkpoint' if loop.marks.checkpoint else 'loop'} keeps its whole tape{bound} because {reason}"
        )
        notices.warn(message, UserWarning, loop.position)
