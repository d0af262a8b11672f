"""What a pass changed. Values and blocks are numbered anew each time, so a statement is known by what it is made of.

    %5 = core.dim(%3, axis=0)
    %6 = core.dim(%2, axis=0)     =>     %5 = core.dim(%2, axis=0)

Here the first is gone, and the second is as it was. Statements are paired where they are the only ones with their
operation and source line, and with operands that are alike in that way. That is tried through all the operands'
ancestors, and then through fewer and fewer. What is left between the pairs is compared as text.
"""

from __future__ import annotations

import bisect
import difflib
import functools
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

from tanjit.inspect.origins import Row

_NAME = re.compile(r"%[\w.-]+")
_NUMBERED = re.compile(rf"{_NAME.pattern}|^\d+:|(?<=br )\d+|!\d+")
_DEFINES = re.compile(rf"\s+(?:ROOT )?{_NAME.pattern} = ")
_CONTEXT, _WINDOW, _MOST_PAIRS = 2, 3, 250_000
_DEPTHS = (None, 2, 1, 0)

Pairs = Iterable[tuple[int, int]]
Change = tuple[str, int]
"""`-` and a row of the text before, `+` or a space and a row of the text after, or `@` for rows that are left out."""


class _Code:
    def __init__(self, rows: Sequence[Row]) -> None:
        self.masked = [_NUMBERED.sub("%", row.text) for row in rows]
        self.operands: list[list[tuple[int, int]]] = []
        """For each row, where its operands are defined: the row, and the place among a block's parameters."""
        self.heads = {k for k, row in enumerate(rows) if not row.text.startswith(" ")}
        defined: dict[str, tuple[int, int]] = {}
        for k, row in enumerate(rows):
            names = _NAME.findall(row.text)
            count = len(names) if k in self.heads else 1 if _DEFINES.match(row.text) else 0
            self.operands.append([defined.get(name, (-1, 0)) for name in names[count:]])
            defined |= {name: (k, place) for place, name in enumerate(names[:count])}
        # A block's head has no line of its own.
        labels = [rows[min(k + (k in self.heads), len(rows) - 1)].labels for k in range(len(rows))]
        self._own = list(map(hash, zip(self.masked, labels)))

    def keys(self, depth: int | None) -> list[int]:
        """Of each row, with so many generations of its operands."""
        if depth == 0:
            return self._own
        found: list[int] = []
        inner = found if depth is None else self.keys(depth - 1)
        for own, operands in zip(self._own, self.operands):
            found.append(hash((own, *((row < 0 or row in self.heads or inner[row], k) for row, k in operands))))
        return found


def diff(before: Sequence[Row], after: Sequence[Row]) -> list[Change]:
    """It is empty if nothing changed."""
    if before == after:
        return []
    a, b = _Code(before), _Code(after)
    pairs: list[tuple[int, int]] = []
    for depth in _DEPTHS:
        pairs = list(_refined(pairs, a.keys(depth), b.keys(depth), _anchors))
    pairs = list(_refined(pairs, a.masked, b.masked, _matches))
    is_same = functools.partial(_is_same, a, b, dict(pairs), {n for _, n in pairs})
    pairs = [(m, n) for m, n in pairs if all(map(is_same, a.operands[m], b.operands[n]))]
    marked: list[Change] = []
    i = j = 0
    for m, n in (*pairs, (len(before), len(after))):
        marked += [*(("-", k) for k in range(i, m)), *(("+", k) for k in range(j, n)), (" ", n)]
        i, j = m + 1, n + 1
    marked.pop()
    near = {k + step for k, (sign, _) in enumerate(marked) if sign != " " for step in range(-_CONTEXT, _CONTEXT + 1)}
    return [
        x if k in near else ("@", 0) for k, x in enumerate(marked) if k in near or k - 1 in near or (near and not k)
    ]


def _is_same(
    a: _Code, b: _Code, paired: dict[int, int], kept: set[int], x: tuple[int, int], y: tuple[int, int]
) -> bool:
    """Of two operands. A value that is made in another way is a change where it is made, and not at each use."""
    if paired.get(x[0]) == y[0]:
        return x[1] == y[1]
    return (x[0] in a.heads and y[0] in b.heads) or (x[0] not in paired and y[0] not in kept)


def _refined(pairs: Pairs, a: Sequence[Hashable], b: Sequence[Hashable], match: Callable[..., Pairs]) -> Pairs:
    """Those pairs, and between them the ones that `match` finds."""
    i = j = 0
    for m, n in (*pairs, (len(a), len(b))):
        if i < m and j < n:
            yield from ((i + x, j + y) for x, y in match(a[i:m], b[j:n]))
        if m < len(a):
            yield m, n
        i, j = m + 1, n + 1


def _matches(a: list[str], b: list[str]) -> Iterator[tuple[int, int]]:
    """Pairs of equal lines, in order. `difflib` is quadratic, so it gets only the short stretches between anchors."""
    i = j = 0
    windows = ([tuple(lines[k : k + _WINDOW]) for k in range(len(lines))] for lines in (a, b))
    for m, n in (*_anchors(*windows), (len(a), len(b))):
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


def _anchors(x: Sequence[Hashable], y: Sequence[Hashable]) -> list[tuple[int, int]]:
    """The longest ordered chain of keys that occur once on each side, as in patience diff."""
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
