"""Keep what is said of one line short. A finding with no topic, such as a call into Python, is never left out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from tanjit.inspect.findings import Finding, Topic, counted, is_called_back, is_in_library, lines, listed, size

_MOST_IN_LIBRARY, _MOST = 3, 8
"""How many different findings a line shows in full: of the library code that it calls, and in all."""


def summed_up(findings: list[Finding]) -> list[Finding]:
    """They are all of one line."""
    inside = [x for x in findings if x.topic and is_in_library(x.position)]
    blames_a_loop = any(x.costly and x.topic in (Topic.LOOP, Topic.WHOLE_TAPE) for x in inside)
    if len(set(map(str, inside))) <= _MOST_IN_LIBRARY and not blames_a_loop:
        return _foremost(findings)
    return [*_foremost([x for x in findings if not (x.topic and is_in_library(x.position))]), *_of_library(inside)]


def _foremost(findings: list[Finding]) -> list[Finding]:
    """What may be slow stays, and the rest is counted."""
    ranked = sorted(findings, key=lambda x: (x.topic is not None, not x.costly, x.work is not None, -(x.work or 0)))
    texts = list(dict.fromkeys(map(str, ranked)))
    left_out = set(texts[_MOST - 1 :] if len(texts) > _MOST else ())
    rest = [x for x in findings if x.topic and str(x) in left_out]
    shown = _merged([x for x in findings if not (x.topic and str(x) in left_out)])
    if not rest:
        return shown
    return [*shown, Finding(tuple(rest[0].position), f"and also {_counts(rest)}", any(x.costly for x in rest), work=0)]


def _of_library(findings: list[Finding]) -> Iterator[Finding]:
    """Only its tape is marked, since the user can do nothing about its loops."""
    position = tuple(findings[0].position)
    if tapes := [x for x in findings if x.topic is Topic.TAPE]:
        is_known = all(x.tape_bytes is not None for x in tapes)
        total = sum(x.tape_bytes or 0 for x in tapes)
        amount = f"up to {size(total)} if it is kept whole" if is_known else "its size is known only at run time"
        sources = [source for x in tapes for source in x.sources if is_called_back(source, x.position)]
        values = f", with values from {lines(sources, position)}" * bool(sources)
        unbounded = ", and `tape_budget` does not bound it" * any(x.topic is Topic.WHOLE_TAPE for x in findings)
        text = f"the library code that it calls fills a tape{values}: {amount}{unbounded}"
        yield Finding(position, text, costly=True, work=sum(x.work or 0 for x in tapes) if is_known else None)
    if rest := [x for x in findings if x.topic in (Topic.LOOP, Topic.UNFUSED, Topic.ALLOCATION)]:
        yield Finding(position, f"the library code that it calls has {_counts(rest)}")


def _counts(findings: list[Finding]) -> str:
    counts = Counter(x.topic for x in findings)
    return listed([counted(counts[topic], topic.value) for topic in Topic if counts[topic]])


def _merged(findings: list[Finding]) -> list[Finding]:
    """A line that is inlined many times has the same things said of it many times."""
    counts, unique = Counter(map(str, findings)), {str(x): x for x in findings}
    return [
        x if counts[text] == 1 else replace(x, text=f"{x.text} [in {counts[text]} places]")
        for text, x in unique.items()
    ]
