"""Containers as arguments and as captured values: what is read of them, and what is left in them."""

import copy
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass

import numpy as np
import pytest
from oracle import agree, assert_same, finite_gradient, uniform

import tanjit as tj


def graph_of(n, seed=0):
    rng = np.random.default_rng(seed)
    return {10 * k: [(10 * int(j), float(rng.random())) for j in rng.integers(0, n, k % 4)] for k in range(n)}


def changes_alike(f, *args):
    ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
    assert_same(tj.jit(f, strict=True)(*ours), f(*theirs))
    assert_same(ours, theirs)


def walk(scale, graph, steps):
    node, total = 10, 0.0
    for step in range(steps):
        node, weight = graph[node][step % len(graph[node])] if graph[node] else (30, 1.0)
        total += np.sin(weight * scale)
    return total


def test_one_version_takes_graphs_of_any_size():
    compiled = agree(walk, *[(0.5, graph_of(n, n), 40) for n in (5, 60, 500)])
    assert len(compiled._versions) == 1


def test_a_graph_is_an_argument_of_a_gradient():
    args = 0.5, graph_of(60), 40
    np.testing.assert_allclose(tj.grad(walk)(*args), finite_gradient(walk, args), 1e-6)


def test_the_values_of_a_hash_table_are_differentiated():
    prices = {3 * k: 0.1 * k for k in range(50)}
    gradient = tj.grad(lambda prices, bought: sum(prices[k] ** 2 for k in bought))(prices, np.array([3, 9, 3]))
    assert_same(gradient, dict.fromkeys(prices, 0.0) | {3: 0.4, 9: 0.6})


@dataclass
class Body:
    mass: float
    kind: str
    hits: list


def test_changes_reach_the_callers_own_objects_also_on_an_error():
    def f(bodies, grid, limit):
        for k, body in enumerate(bodies):
            if k == limit:
                raise ValueError("stop")
            body.mass *= 2 if body.kind == "rock" else 0.5
            body.hits.append(k)
            grid[k][k % 2] += 1
        bodies.reverse()
        return bodies[0], grid[3]

    bodies, grid = [Body(1.0 + k, ["rock", "ice"][k % 2], []) for k in range(40)], [[0, 0.5] for _ in range(40)]
    changes_alike(f, bodies, grid, -1)
    compiled, last, row = tj.jit(f, strict=True), bodies[-1], grid[3]
    with pytest.raises(ValueError, match="stop"):
        compiled(bodies, grid, 4)
    assert (row, bodies[3].hits, bodies[4].hits) == ([0, 1.5], [3], [])
    body, found = compiled(bodies, grid, -1)
    assert (body is last is bodies[0], found is row is grid[3], last.hits) == (True, True, [39])


def test_rows_that_are_one_object_are_seen_to_be():
    def f(grid, row):
        for k in range(len(grid)):
            grid[k][0] += 1
        return row[0]

    compiled, rows = tj.jit(f, strict=True), [[0] for _ in range(33)]
    assert [compiled(rows, [5]), compiled(rows, rows[7]), compiled([shared := [0]] * 33, [5]), *shared] == [5, 2, 5, 33]


def test_a_memo_and_a_set_that_start_empty_are_filled():
    def f(labels, memo, seen):
        for label in labels:
            memo[int(label)] = memo.get(int(label), 0) + 1
            seen.add(int(label) % 5)
        seen.discard(2)
        return memo

    compiled, ours, theirs = tj.jit(f, strict=True), ({}, set()), ({}, set())
    for labels in (np.array([7, 3, 7, 9, 2]), np.array([3, 40, 41, 7, 5])):
        assert compiled(labels, *ours) is ours[0]
        f(labels, *theirs)
        assert_same(ours, theirs)


def test_the_kin_of_dicts_and_lists_are_read_and_changed():
    def f(x, groups, counts, recent, order):
        groups["new"].append(x.sum())
        counts["a"] += len(groups["old"])
        recent.append(recent[0] + counts["missing"])
        order.move_to_end("p")
        return groups["old"][0] * x, counts

    kin = defaultdict(list, old=[uniform(3)]), Counter("ab"), deque([1.0, 2.0], 2), OrderedDict(p=1, q=2)
    changes_alike(f, uniform(3), *kin)


PRIMES = frozenset(k for k in range(2, 900) if all(k % d for d in range(2, k)))
SQUARES = {k * k: k for k in range(40)}


def test_captured_tables_are_searched_and_read_at_each_call():
    f = tj.jit(lambda x: [SQUARES.get(k, -1) + (k in PRIMES) for k in x], strict=True)
    assert f(np.array([49, 7, 8, 0, 2])) == [7, 0, -1, 0, 0]
    SQUARES[8] = 3
    assert f(np.array([49, 7, 8, 0, 2])) == [7, 0, 3, 0, 0]


def test_nested_run_time_lists_become_arrays():
    def f(x, n, rows):
        table = [[0] * len(x) for _ in range(n)]
        before = np.array(table)
        table[1][2] = x[0]
        return before, np.array(table), np.array([[v * k for v in x] for k in range(n)]), np.sum(rows, axis=0)

    agree(f, (uniform(5), 300, uniform(40, 3).tolist()))
    agree(lambda n: np.array([[1.0] * k for k in range(n)]), (300,), raises=ValueError)


def test_two_counters_may_be_one_in_a_later_call():
    def f(ours, theirs):
        ours["a"] += 1
        return theirs["a"]

    compiled, one = tj.jit(f, strict=True), Counter("a")
    assert [compiled(Counter("a"), Counter("a")), compiled(one, one)] == [1, 2]
