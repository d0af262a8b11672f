"""Time loops over dicts, sets, heaps and queues against Numba's typed containers and plain Python."""

from __future__ import annotations

import argparse
import heapq
import sys
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import tanjit as tj
from benchmarks.harness import tables
from benchmarks.harness.contest import Admitted, Entry, Rejected, contest, start_up
from benchmarks.harness.options import add_clock, positive_int
from benchmarks.harness.records import Result
from benchmarks.harness.timing import Clock, calling, timed


def dijkstra(starts: Any, targets: Any, weights: Any) -> Any:
    distances, heap = {0: 0.0}, [(0.0, 0)]
    while heap:
        distance, node = heapq.heappop(heap)
        if distance > distances[node]:
            continue
        for edge in range(starts[node], starts[node + 1]):
            target, further = int(targets[edge]), distance + float(weights[edge])
            if target not in distances or further < distances[target]:
                distances[target] = further
                heapq.heappush(heap, (further, target))
    total = 0.0
    for distance in distances.values():
        total += distance
    return total


def breadth_first(starts: Any, targets: Any) -> Any:
    seen, queue, total = {0}, deque([(0, 0)]), 0
    while queue:
        node, depth = queue.popleft()
        total += depth
        for edge in range(starts[node], starts[node + 1]):
            target = int(targets[edge])
            if target not in seen:
                seen.add(target)
                queue.append((target, depth + 1))
    return total


def breadth_first_in_numba(starts: Any, targets: Any) -> Any:
    """Numba has no `deque`. A helper for the lines that both searches have would add a call to Python's time."""
    seen = {0}
    queue, total, first = [(0, 0)], 0, 0
    while first < len(queue):
        node, depth = queue[first]
        total, first = total + depth, first + 1
        for edge in range(starts[node], starts[node + 1]):
            target = int(targets[edge])
            if target not in seen:
                seen.add(target)
                queue.append((target, depth + 1))
    return total


def counting(labels: Any) -> Any:
    counts = {labels[0]: 0}
    for label in labels:
        counts[label] = counts.get(label, 0) + 1
    total = 0
    for count in counts.values():
        total += count * count
    return total


def sliding_window(labels: Any, width: int) -> Any:
    counts, most = {labels[0]: 0}, 0
    for k, label in enumerate(labels):
        counts[label] = counts.get(label, 0) + 1
        if k >= width:
            old = labels[k - width]
            counts[old] -= 1
            if counts[old] == 0:
                del counts[old]
        most = max(most, len(counts))
    return most


def collatz(n: int) -> Any:
    lengths, longest = {1: 1}, 0
    for start in range(2, n):
        path, x = [start], start
        while x not in lengths:
            x = x // 2 if x % 2 == 0 else 3 * x + 1
            path.append(x)
        for k in range(len(path) - 2, -1, -1):
            lengths[path[k]] = lengths[path[k + 1]] + 1
        longest = max(longest, lengths[start])
    return longest


def lattice_walk(steps: Any) -> Any:
    visits, x, y = {(0, 0): 1}, 0, 0
    for step in steps:
        x, y = x + (1 if step == 0 else -1 if step == 1 else 0), y + (1 if step == 2 else -1 if step == 3 else 0)
        visits[x, y] = visits.get((x, y), 0) + 1
    return len(visits)


def event_queue(delays: Any, size: int) -> Any:
    heap = [(float(delays[k]), k) for k in range(size)]
    heapq.heapify(heap)
    for delay in delays:
        now, owner = heapq.heappop(heap)
        heapq.heappush(heap, (now + float(delay), owner))
    return heap[0][0]


def adjacency_lists(sources: Any, targets: Any, n: int) -> Any:
    neighbours = [[node] for node in range(n)]
    for edge in range(len(sources)):
        neighbours[sources[edge]].append(int(targets[edge]))
    total = 0
    for node in range(n):
        for other in neighbours[node]:
            for far in neighbours[other]:
                total += far > node
    return total


def kernels(n: int) -> dict[Callable[..., Any], tuple[Any, ...]]:
    rng = np.random.default_rng(0)
    starts, targets = np.arange(n + 1) * 6, rng.integers(0, n, 6 * n)
    labels = rng.integers(0, 2**40, n)[rng.integers(0, n, 10 * n)]
    return {
        dijkstra: (starts, targets, rng.uniform(1, 2, 6 * n)),
        breadth_first: (starts, targets),
        counting: (labels,),
        sliding_window: (labels, n // 10),
        collatz: (n,),
        lattice_walk: (rng.integers(0, 4, 10 * n),),
        event_queue: (rng.exponential(size=4 * n), n // 10),
        adjacency_lists: (rng.integers(0, n, 6 * n), targets, n),
    }


def measure(f: Callable[..., Any], arguments: tuple[Any, ...], clock: Clock) -> Result:
    expected = f(*arguments)

    def admit(contender: Callable[..., Any]) -> Admitted:
        found, seconds = timed(contender, arguments, clock)
        if not np.isclose(found, expected, 1e-12, 0):
            raise Rejected(f"it gives {found}, and Python {expected}")
        return Admitted(calling(contender, lambda: arguments, clock), seconds)

    def admit_numba() -> Admitted:
        import numba

        start_up(numba.njit)
        return admit(numba.njit(breadth_first_in_numba if f is breadth_first else f))

    start_up(tj.jit)
    entries = [
        Entry("tanjit", lambda: admit(tj.jit(f, strict=True))),
        Entry("numba", admit_numba),
        Entry("python", lambda: Admitted(calling(f, lambda: arguments, clock))),
    ]
    *_, result = contest(f.__name__, entries, rounds=3)
    return result


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.containers", description=__doc__)
    parser.add_argument("--nodes", type=positive_int, default=50_000, help="the size of each problem, 10 or more")
    add_clock(parser)
    options = parser.parse_args(argv)
    if options.nodes < 10:
        parser.error("--nodes must be 10 or more")
    results = [measure(f, arguments, options.clock) for f, arguments in kernels(options.nodes).items()]
    columns = {
        "kernel": [result.kernel for result in results],
        "tanjit, ms": tables.column(results, "tanjit", tables.milliseconds),
        "Numba / tanjit": tables.ratios(results, "numba", "tanjit"),
        "Python / tanjit": tables.ratios(results, "python", "tanjit"),
        "tanjit compiles, s": tables.column(results, "tanjit", tables.compile_seconds),
        "Numba compiles, s": tables.column(results, "numba", tables.compile_seconds),
    }
    return tables.conclude(results, tables.table(columns))


if __name__ == "__main__":
    sys.exit(main())
