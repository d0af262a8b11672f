"""Lists, dicts and objects that change while a list of run-time length holds them."""

import copy
import functools
import heapq
from dataclasses import dataclass

import numpy as np
import pytest
from oracle import agree, check_gradient, uniform

import tanjit as tj

LONG = 300
"""More than a loop is ever unrolled for."""
LABELS = np.random.default_rng(0).integers(0, LONG, 700)


@dataclass(eq=False)
class Particle:
    x: float
    v: float
    trail: list


def test_rows_are_filled_in_any_order():
    def f(labels, n):
        rows = [[] for _ in range(n)]
        for k, label in enumerate(labels):
            rows[label].append((k, 0.5 * k))
        rows[1][:] = rows[labels[0]]
        rows[2].sort(reverse=True)
        return rows

    agree(f, (LABELS, LONG))


def test_a_table_of_lists_has_derivatives():
    def f(x, n):
        table = [[0.0] * len(x) for _ in range(n)]
        for i in range(1, n):
            for j in range(len(x)):
                table[i][j] = np.sin(table[i - 1][j - 1] + x[j])
        return sum(table[-1])

    check_gradient(f, uniform(5), LONG, order=2)


def test_every_name_of_an_object_sees_a_change():
    def f(x, n):
        particles = [Particle(x[k % len(x)], 0.0, []) for k in range(n)]
        chosen, first = [p for p in particles if p.x > 0], particles[0]
        for p in chosen:
            for q in particles[:9]:
                if p is not q:
                    p.v += np.sin(q.x - p.x)
            p.x += 0.01 * p.v
            first.trail.append(p.x)
        return sum(p.x for p in particles) + sum(particles[0].trail) + particles.index(chosen[-1])

    check_gradient(f, uniform(7), LONG)


def test_objects_that_never_change_keep_their_identity():
    def f(x, n):
        particles = [Particle(x[k % len(x)], 0.0, []) for k in range(n)]
        return sum(p is q for p in particles for q in particles[:5])

    agree(f, (uniform(7), LONG))


def test_results_share_what_python_would_share():
    def f(n):
        row = [0] * n
        table = [row] * n
        table[1][2] = 7
        records = [{"row": table[k], "count": 0} for k in range(n)]
        records[3]["count"] += 1
        return table, row, records

    table, row, records = agree(f, (LONG,))(LONG)
    assert table[0] is table[-1] is row is records[5]["row"]


def test_a_listed_object_refers_to_one_from_outside():
    def f(n, shared):
        particles = [Particle(1.0 * k, 0.0, shared) for k in range(n)]
        for p in particles:
            p.v = p.x + p.trail[0]
            p.trail[0] += 1.0
        return particles[-1].v, particles[0].trail

    shared = [1.0]
    speed, trail = tj.jit(f)(LONG, shared)
    assert (speed, trail is shared, shared) == (2.0 * LONG - 1, True, [LONG + 1.0])


def test_a_loop_carries_a_new_list_under_two_names():
    def f(n):
        a = b = [0]
        for k in range(n):
            a[0] += 1
            a = b = [b[0] + k]
        return a, b

    a, b = agree(f, (LONG,))(LONG)
    assert a is b


def test_a_deep_copy_of_a_table_changes_apart():
    def f(n):
        table = [[k] * n for k in range(n)]
        for k in range(3):
            twin = copy.deepcopy(table)
            twin[k][0] = table[k + 1][1] = -1
            table = twin
        return table[:5]

    agree(f, (LONG,))


class Node:
    def __init__(self, key, left=None, right=None):
        self.key, self.left, self.right = key, left, right


def depth_weighted(node, depth):
    if node is None:
        return 0.0
    return node.key**2 * depth + depth_weighted(node.left, depth + 1) + depth_weighted(node.right, depth + 1)


def search_tree(x):
    root = Node(x[0])
    for key in x[1:]:
        parent = root
        while (node := parent.left if key < parent.key else parent.right) is not None:
            parent = node
        setattr(parent, "left" if key < parent.key else "right", Node(key))
    return root


def test_a_tree_is_grown_returned_and_differentiated():
    x = uniform(LONG)
    assert depth_weighted(tj.jit(search_tree, strict=True)(x), 1) == depth_weighted(search_tree(x), 1)
    check_gradient(lambda x: depth_weighted(search_tree(x), 1), uniform(12))


def test_trees_are_joined_from_below():
    def huffman(weights):
        heap = [(weight, k, Node(weight)) for k, weight in enumerate(weights)]
        heapq.heapify(heap)
        while len(heap) > 1:
            (a, k, left), (b, _, right) = heapq.heappop(heap), heapq.heappop(heap)
            heapq.heappush(heap, (a + b, k, Node(0.0, left, right)))
        return heap[0][2]

    def balanced(x, low, high):
        middle = (low + high) // 2
        return Node(x[middle], balanced(x, low, middle), balanced(x, middle + 1, high)) if low < high else None

    x = abs(uniform(LONG))
    for build in (huffman, lambda x: balanced(x, 0, len(x))):
        assert depth_weighted(tj.jit(build, strict=True)(x), 1) == depth_weighted(build(x), 1)


def test_dicts_nest_to_any_depth():
    def trie(words):
        root = {}
        for word in words:
            node = root
            for letter in word:
                node = node.setdefault(letter, {})
        return root

    agree(trie, (LABELS.reshape(-1, 7) % 3,))


def test_a_list_grows_and_shrinks_while_a_loop_runs_over_it():
    def f(labels):
        order, small = [0], [1, 2, 3, 4]
        for node in order:
            if labels[node] not in order:
                order.append(labels[node])
        for k in small:
            small.remove(k)
        first, *rest, last = order
        return first, rest, last, small

    agree(f, (LABELS,))


def test_a_cached_list_is_made_anew_only_while_nothing_can_tell():
    @functools.cache
    def around(k):
        return [k - 1, k + 1]

    def changes(labels):
        for k in labels:
            around(k)[0] += 1
        return around(labels[0])[0]

    assert tj.jit(lambda labels: sum(around(k)[1] for k in labels), strict=True)(LABELS) == LABELS.sum() + len(LABELS)
    for f in (changes, lambda labels: around(labels[0])):
        with pytest.raises(tj.CompileError, match="under a cache"):
            tj.jit(f, strict=True)(LABELS)


def test_lists_that_hold_each_other_to_any_depth_are_refused():
    def f(n):
        rows = [[] for _ in range(n)]
        for k in range(n):
            rows[k].append(rows[k - 1])
        return len(rows[0])

    with pytest.raises(tj.CompileError, match="hold each other"):
        tj.jit(f, strict=True)(LONG)
