"""An iterator reads its source as it goes, so what changes meanwhile is seen, or refused."""

import itertools

import numpy as np
import pytest
from oracle import agree, uniform

import tanjit as tj


def test_a_sum_takes_each_item_before_the_next_is_made():
    def advanced(state):
        state += 1
        return state

    agree(lambda a, n: (sum(advanced(a) for _ in range(n)), sum((x for x in a if x > 0), start=0.5)), (uniform(6), 3))


def test_extend_appends_each_item_before_the_next_is_made():
    def f(t):
        totals = [t]
        totals.extend(totals[-1] + x for x in (1, 2, 3))
        return totals

    agree(f, (1,))


def test_an_iterator_sees_a_list_grow_in_its_last_iteration():
    def f(t):
        queue = [t]
        for _, x in enumerate(queue):
            if x < 5:
                queue.append(x + 1)
        return queue

    agree(f, (5,), (1,))


def test_a_dict_that_grows_in_a_loop_over_it_raises():
    def f(t):
        entries = {"a": t}
        for key in entries:
            if t > 0:
                entries[key + "x"] = t
        return entries

    agree(f, (1,), (0,), raises=True)


def test_a_loop_may_change_its_container_and_then_break():
    def f(t):
        items, entries = [1, 2, 3], {"a": 1, "b": 2}
        for x in items:
            if x == t:
                items.remove(x)
                break
        for key, x in entries.items():
            if x == t:
                del entries[key]
                break
        return items, entries

    agree(f, (2,), (7,))


def test_islice_works_out_the_items_that_it_skips():
    def f(state, burn_in):
        def step():
            state[0] = 0.9 * state[0] + 1
            return state[0]

        return list(itertools.islice((step() for _ in itertools.count()), burn_in, burn_in + 5, 2))

    agree(f, (uniform(6), 40), (uniform(6), 0))


def test_the_closures_of_a_generator_expression_share_its_variables():
    def f(x):
        first, second = (lambda: k * x for k in (1, 2))
        rows = ((k * v for v in x) for k in (1, 2, 3))
        return first(), second(), [sum(row) for row in tuple(rows)], max((lambda: v * v)() for v in x)

    agree(f, (uniform(6),))


def test_a_filtered_generator_expression_unpacks_each_item_once():
    def f(x):
        return sum(a * b for a, b in (iter((v, v + 1)) for v in x) if a > 0)

    agree(f, (uniform(6),))


def test_an_accumulation_may_begin_in_either_of_two_steps_of_a_generator():
    def totals(x, first):
        if first > 0:
            yield first
        for total in itertools.accumulate(x):  # noqa: UP028
            yield total

    def f(x, first):
        steps = totals(x, first)
        last = next(steps, first)
        for total in steps:
            if total > 1.5:
                break
            last += total
        return last, next(steps, 0.0)

    agree(f, *[(np.linspace(0, 1, 7), np.float64(first)) for first in (0.5, -0.5)])


def test_a_set_cannot_be_reversed():
    agree(lambda: list(reversed({1, 2})), raises=TypeError)
    agree(lambda x: list(reversed(set(x))), (uniform(6),), raises=TypeError)


def test_a_list_that_grows_after_it_is_reversed_is_refused():
    def f(t):
        items = [1, t]
        backwards = reversed(items)
        items.append(4)
        return list(backwards)

    with pytest.raises(tj.CompileError, match="changes its length"):
        tj.jit(f)(2)
