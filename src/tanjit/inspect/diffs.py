"""What a pass changed. Values and blocks are numbered anew each time, so their numbers don't count."""

from __future__ import annotations

import bisect
import difflib
import re
from collections import Counter
from collections.abc import Iterator

_NUMBERED = re.compile(r"%[\w.]+|^\d+:|(?<=br )\d+|!\d+")
_CONTEXT, _WINDOW, _MOST_PAIRS = 2, 3, 250_000


def diff(before: list[str], after: list[str]) -> list[str]:
    """Lines that start with `+`, `-`, a space, or `@` for those that are left out. It is empty if nothing changed."""
    a, b = ([_NUMBERED.sub("%", line) for line in lines] for lines in (before, after))
    if a == b:
        return []
    marked, i, j = [], 0, 0
    for m, n in (*_matches(a, b), (len(a), len(b))):
        marked += ["-" + line for line in before[i:m]] + ["+" + line for line in after[j:n]]
        marked += [" " + line for line in after[n : n + 1]]
        i, j = m + 1, n + 1
    near = {k + step for k, line in enumerate(marked) if line[0] != " " for step in range(-_CONTEXT, _CONTEXT + 1)}
    return [line if k in near else "@" for k, line in enumerate(marked) if k in near or k - 1 in near or k == 0]


def _matches(a: list[str], b: list[str]) -> Iterator[tuple[int, int]]:
    """Pairs of equal lines, in order. `difflib` is quadratic, so it gets only the short stretches between anchors."""
    i = j = 0
    for m, n in (*_anchors(a, b), (len(a), len(b))):
        while i < m and j < n and a[i] == b[j]:
            yield i, j
            i, j = i + 1, j + 1
        tail = 0
        while i < m - tail and j < n - tail and a[m - tail - 1] == b[n - tail - 1]:
            tail += 1
        if 0 < (m - tail - i) * (n - tail - j) <= _MOST_PAIRS:
            matcher = difflib.SequenceMatcher(None, a[i : m - tail], b[j : n - tail])
            yield from ((i + x + k, j + y + k) for x, y, size in matcher.get_matching_blocks() for k in range(size))
        i, j = m - tail, n - tail
    yield from zip(range(i, len(a)), range(j, len(b)))


def _anchors(a: list[str], b: list[str]) -> list[tuple[int, int]]:
    """The longest ordered chain of places whose next few lines occur once in each text, as in patience diff."""
    x, y = ([tuple(lines[k : k + _WINDOW]) for k in range(len(lines))] for lines in (a, b))
    counts, places = (Counter(x), Counter(y)), {key: k for k, key in enumerate(y)}
    pairs = [(k, places[key]) for k, key in enumerate(x) if counts[0][key] == counts[1][key] == 1]
    ends: list[int] = []
    lengths = []
    for _, n in pairs:
        lengths.append(length := bisect.bisect(ends, n))
        ends[length : length + 1] = [n]
    chain: list[tuple[int, int]] = []
    for pair, length in zip(reversed(pairs), reversed(lengths)):
        if length == len(ends) - 1 - len(chain):
            chain.append(pair)
    return chain[::-1]
