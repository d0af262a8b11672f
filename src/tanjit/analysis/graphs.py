"""What can be reached in a graph."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping


def reachable(roots: Iterable[Hashable], edges: Mapping[Hashable, Iterable[Hashable]]) -> set[Hashable]:
    found: set[Hashable] = set()
    pending = list(roots)
    while pending:
        node = pending.pop()
        if node not in found:
            found.add(node)
            pending += edges.get(node, ())
    return found
