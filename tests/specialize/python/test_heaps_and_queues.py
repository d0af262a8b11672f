"""`heapq`, `bisect` and `deque` on lists whose length is known only at run time."""

import bisect
import heapq
from collections import deque
from dataclasses import dataclass, field

import numpy as np
from oracle import agree, check_gradient, uniform

LABELS = np.random.default_rng(0).integers(0, 9, 60)


@dataclass(order=True)
class Job:
    due: int
    name: int = field(compare=False)


def test_a_heap_is_arranged_as_python_arranges_it_and_ties_leave_in_its_order():
    def f(labels):
        heap, left = [Job(due, k) for k, due in enumerate(labels[:20])], []
        heapq.heapify(heap)
        for k in range(20, len(labels)):
            job = Job(labels[k], k)
            if k % 4 == 0:
                heapq.heappush(heap, job)
            else:
                pop = k % 4 == 1
                left.append(heapq.heappop(heap) if pop else heapq.heappushpop(heap, job))
        left.append(heapq.heapreplace(heap, Job(labels[0], -1)))
        return [job.name for job in heap + left]

    agree(f, (LABELS,), (LABELS[::-1].copy(),))
    agree(lambda x: heapq.heappop([v for v in x if v > 9]), (LABELS,), raises=IndexError)


def test_a_heap_of_tuples_has_derivatives():
    def last_finish(jobs):
        free = [(0.0, 0), (0.0, 1), (0.0, 2)]
        for job in jobs:
            time, machine = heapq.heappop(free)
            heapq.heappush(free, (time + job**2 * (1 + machine), machine))
        return max(free)[0]

    check_gradient(last_finish, uniform(40))


def test_tuples_of_numbers_compare_with_the_type_of_the_pair_that_decides():
    agree(lambda x, k: ((k, x[0]) < (1, x[1]), (k, x[0]) >= (1, x[0])), (LABELS, 0), (LABELS, 1))


def test_the_smallest_and_the_largest_keep_ties_in_order():
    def f(labels, n):
        places = range(len(labels))
        return heapq.nsmallest(n, places, key=lambda k: labels[k]), heapq.nlargest(n, places, key=lambda k: labels[k])

    agree(f, (LABELS, 11), (LABELS, 100), (LABELS, 0))


def test_a_sorted_list_gains_and_loses_items_anywhere():
    def f(labels):
        kept = []
        for k, label in enumerate(labels):
            bisect.insort(kept, (label, k), key=lambda pair: pair[0])
            if k % 5 == 4:
                kept.insert(label - 12, kept.pop(label % 3 - 1))
                kept.sort()
        kept[labels[0] : labels[1]] = kept[:2]
        del kept[labels[2] :: -3]
        del kept[-labels[3] :]
        return kept, kept * 2 == kept + kept

    agree(f, (LABELS,), (LABELS[::-1].copy(),))


def test_a_deque_changes_at_both_ends():
    def f(labels, size):
        queue, left = deque([labels[0]], size), []
        for label in labels:
            if label < 5 or not queue:
                queue.appendleft(label) if label < 2 else queue.append(label)
            else:
                left.append(queue.popleft() if label < 8 else queue.pop())
        queue.extendleft(labels[:3])
        queue.rotate(labels[1])
        del queue[1]
        return queue, left, queue[-1], queue[1], list(reversed(queue)), queue == queue.copy()

    many = np.random.default_rng(1).integers(0, 9, 900)
    agree(f, (many, 1000), (many[::-1].copy(), 1000), (many, 5))


def test_a_queue_has_derivatives():
    def f(x):
        queue = deque([x[0]])
        for k in range(150):
            queue.append(np.sin(queue.popleft()) + x[k % len(x)])
        return queue[0]

    check_gradient(f, uniform(5))
