"""What can be reached in a graph."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from typing import TypeVar

Node = TypeVar("Node")
Target = TypeVar("Target")


def grouped(edges: Iterable[tuple[Node, Target]]) -> dict[Node, list[Target]]:
    """The targets of each source, in order."""
    found: dict[Node, list[Target]] = {}
    for source, target in edges:
        found.setdefault(source, []).append(target)
    return found


def reachable(roots: Iterable[Node], edges: Mapping[Node, Iterable[Node]]) -> set[Node]:
    found = frontier = set(roots)
    while frontier:
        frontier = set(itertools.chain.from_iterable(filter(None, map(edges.get, frontier)))) - found
        found |= frontier
    return found
