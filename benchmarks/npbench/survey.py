"""Choose the peers that are worth a place in a timed run.

A kernel has up to nine peers, and compiling and running them all takes far longer than measuring tanjit. A survey does
that once, on one thread and by CPU time. A run then leaves out those that can't be the fastest.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from benchmarks.harness.records import Outcome, Result, Status

PEERS = ("numpy", "numba", "numba-port", "jax-port")
MARGIN = 1.25
"""How much slower than the best a peer may have seemed, and still be timed."""
HOPELESS = 20
"""A peer this many times slower than the best is not tried at a larger preset."""


def does_not_fit(survey: Result) -> bool:
    """Whether it passed a limit that no one peer can be struck off for, as in running NumPy for reference."""
    return any(f", {limit}" in survey.unfinished for limit in (Status.OUT_OF_TIME, Status.OUT_OF_MEMORY))


def left_out_of_larger(survey: Result) -> list[Outcome]:
    best = survey.seconds(*PEERS) or math.inf
    peers = [each for each in survey.outcomes if each.contender in PEERS]
    slow = [_outrun(each, best) for each in peers if each.seconds and each.seconds > HOPELESS * best]
    # NumPy always runs, so that there is a peer.
    return [each for each in slow if each.contender != "numpy"] + [x for x in peers if x.status is Status.REFUSED]


def left_out_of_run(survey: Result, threads: int, keep: Sequence[str] = ()) -> list[Outcome]:
    """All but the fastest of each family, and of those the ones that would lose even if threads cost them nothing.

    The fastest variant of each contender in `keep` stays, however slow.
    """
    timed = sorted((each for each in survey.outcomes if each.seconds), key=lambda each: each.seconds or 0)
    leaders = {_family(each, threads): each for each in reversed(timed) if each.contender in PEERS}
    # Threads can make a parallel port slower, so its time on one is no reason to leave another peer out.
    best = min((each.seconds or 0 for family, each in leaders.items() if family in PEERS), default=math.inf)
    chosen = [survey.best(contender) for contender in keep]
    for family, each in leaders.items():
        if (each.seconds or 0) / (1 if family == "numba" else threads) <= MARGIN * best:
            chosen.append(each)
    untimed = [each for each in survey.outcomes if not each.seconds]
    return untimed + [_outrun(each, best) for each in timed if each not in chosen]


def _family(peer: Outcome, threads: int) -> str:
    """Peers that gain alike from threads. In the names of Numba's ports, `p` is for `parallel` and `r` for `prange`."""
    if not peer.contender.startswith("numba"):
        return peer.contender
    options = peer.variant.partition("_")[2][1:]
    return f"numba {options}" if options and threads > 1 else "numba"


def _outrun(peer: Outcome, best: float) -> Outcome:
    detail = f"it took {(peer.seconds or 0) / best:.1f} times the fastest peer's time in the survey"
    return Outcome(peer.contender, peer.variant, Status.OUTRUN, detail)
