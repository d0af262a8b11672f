"""Lists, dicts and objects that change while a list of run-time length holds them."""

import copy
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


def test_a_structure_that_holds_its_own_kind_is_refused():
    def f(n):
        particles = [Particle(0.0, 0.0, []) for _ in range(n)]
        for k in range(n):
            particles[k].trail.append(particles[k - 1])
        return len(particles[0].trail)

    with pytest.raises(tj.CompileError, match="holds others of its own kind"):
        tj.jit(f, strict=True)(LONG)
