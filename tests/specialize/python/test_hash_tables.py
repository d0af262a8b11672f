"""Dicts, sets and their kin, with keys that are known only at run time."""

import copy
import enum
import operator
import random
from collections import Counter, OrderedDict, defaultdict
from dataclasses import dataclass

import numpy as np
import pytest
from oracle import agree, check_gradient, source_of, uniform

import tanjit as tj
from tanjit.lib.python.hashed.mappings import Dict
from tanjit.lib.python.hashed.sets import ORDER_IS_KNOWN, Set
from tanjit.specialize.values.origins import Origins

LABELS = np.random.default_rng(0).integers(-40, 40, 700) * 1024
in_pythons_order = pytest.mark.skipif(not ORDER_IS_KNOWN, reason="the order of this Python's sets is refused")


@in_pythons_order
def test_the_table_of_a_set_has_pythons_order_after_any_history():
    """In plain Python, which is what the tables are written in."""
    rng = random.Random(0)
    changes = ["update", "difference_update", "intersection_update", "symmetric_difference_update"]
    products = ["union", "difference", "intersection", "symmetric_difference"]
    for _ in range(150):
        span = rng.choice([10, 60, 2000])
        pairs = [(set(), _PlainSet()) for _ in range(3)]
        for _ in range(40):
            (theirs, ours), other = rng.choice(pairs), rng.choice(pairs)
            keys = [rng.randrange(-span, span) * rng.choice([1, 8]) for _ in range(rng.choice([1, 5, 40]))]
            other = rng.choice([other, other, (keys, keys), (dict.fromkeys(keys),) * 2])
            name = rng.choice([*changes, *products, "add", "discard", "pop", "copy"])
            if name in ("add", "discard", "pop"):
                for key in keys:
                    args = () if name == "pop" else (rng.choice([key, *sorted(theirs)[:1]]),)
                    assert not (theirs or args) or getattr(theirs, name)(*args) == getattr(ours, name)(*args)
            else:
                made = [getattr(x, name)(*[y][: name != "copy"]) for x, y in zip((theirs, ours), other)]
                if made[0] is not None:
                    pairs[rng.randrange(3)] = theirs, ours = made[0], _PlainSet.of(made[1])
            assert list(ours) == list(theirs), name


class _PlainSet(Set):
    """Compiled code takes a `Set` for a `set`, and so must plain Python here."""

    __class__ = set

    @staticmethod
    def of(table):
        made = _PlainSet()
        vars(made).update(vars(table))
        return made

    def _new(self, iterable=()):
        return _PlainSet(iterable)


def test_the_table_of_a_dict_keeps_the_order_of_insertion_through_removals():
    rng, theirs, ours = random.Random(0), {}, Dict()
    for step in range(6000):
        key, choice = rng.randrange(80), rng.random()
        if choice < (0.3 if step // 500 % 2 else 0.7):
            theirs[key] = ours[key] = step
        elif choice < 0.9 or not theirs:
            key = next(iter(theirs), key) if choice < 0.6 else key
            assert ours.pop(key, None) == theirs.pop(key, None)
        else:
            assert ours.popitem() == theirs.popitem()
        assert ours.items() == list(theirs.items())


def test_hashes_are_pythons():
    def f(ints, floats, others):
        pairs = [hash((a, (b, 1))) for a, b in zip(ints, floats)]
        long = hash(tuple([a for a in ints if a])), hash(frozenset(ints))
        return [hash(a) for a in ints], [hash(b) for b in floats], [hash(c) for c in others], pairs, long

    ints = np.array([0, 1, -1, -2, 2**61 - 1, 2**61, -(2**61), 2**63 - 1, -(2**63), 12345])
    floats = np.array([0.0, -0.0, -1.0, 0.1, 2.0**61, 1e300, 5e-324, np.inf, -np.inf, -3.75])
    agree(f, (ints, floats, floats.astype(complex)[:7] * (1 - 2j)), (ints, floats, np.arange(5, dtype=np.uint64) - 2))


def test_a_dict_gains_and_loses_keys():
    def f(labels):
        table, taken = {0: -1.0}, []
        for k, label in enumerate(labels):
            if k % 3:
                table[label] = table.get(label, 0.0) + k
            elif label in table:
                taken.append(table.pop(label))
            else:
                taken.append(table.setdefault(label + 1, 0.5))
        del table[next(iter(table))]
        last = table.popitem()
        return table, taken, last, list(table.items()), len(table), 0 in table.keys(), table == dict(table)

    agree(f, (LABELS,), (LABELS[::-1].copy(),))


@pytest.mark.parametrize(
    ("f", "error"),
    [
        (lambda x: {k: 1 for k in x}[3], KeyError),
        (lambda x: {1: 2}[x[0]], KeyError),
        (lambda x: set(x).remove(3), KeyError),
        (lambda x: {k: 1 for k in x}[x], TypeError),
        (lambda x: [d.setdefault(k + 1) for d in [dict.fromkeys(x)] for k in d], RuntimeError),
    ],
    ids=source_of,
)
def test_errors_are_pythons(f, error):
    agree(f, (LABELS,), raises=error)


def test_derivatives_flow_through_values_and_float_keys():
    def f(x, labels):
        totals, by_value = defaultdict(float), {}
        for k, label in enumerate(labels):
            totals[label, k % 2] += np.sin(x[k % len(x)] * k)
            by_value[x[k % len(x)]] = totals.pop((label + 1024, 0), 1.0)
        return sum(total**2 for total in totals.values()) + sum(key * y for key, y in by_value.items())

    check_gradient(f, uniform(5), LABELS[:60])


class Colour(enum.Enum):
    RED = 1
    BLUE = 2


@dataclass(frozen=True)
class Cell:
    row: int
    column: int


def test_keys_of_several_kinds_meet_in_one_dict():
    def f(labels):
        counts = {}
        for label in labels:
            k = int(label) // 1024
            key = None if k < -30 else Colour.RED if k < -20 else Cell(k % 2, k % 3) if k < 0 else k / 2 if k % 3 else k
            counts[key] = counts.get(key, 0) + 1
        return counts

    agree(f, (LABELS,))


def test_words_are_counted():
    words = tuple("the quick brown fox jumps over a lazy dog".split())

    def f(labels):
        counts = Counter(words[label // 1024 % 9] for label in labels)
        counts["cat"] -= 2
        return counts, counts.most_common(3), counts["emu"]

    agree(f, (LABELS,))


def test_lists_and_dicts_inside_a_dict_change():
    def f(labels):
        groups, graph = defaultdict(list), {}
        for k, label in enumerate(labels):
            groups[label].append(k)
            graph.setdefault(label, {})[labels[k - 1]] = 0.5 * k
        return groups, graph

    agree(f, (LABELS,))


def test_an_ordered_dict_serves_as_a_cache():
    def f(labels):
        cache, misses = OrderedDict(), 0
        for label in labels:
            if label in cache:
                cache.move_to_end(label)
            else:
                cache[label], misses = misses, misses + 1
                if len(cache) > 30:
                    cache.popitem(last=False)
        return cache

    agree(f, (LABELS,))


def test_a_recursion_is_memoised():
    def f(x, n):
        memo = {}

        def best(i, room):
            if i == len(x) or room <= 0:
                return 0.0
            if (i, room) not in memo:
                memo[i, room] = max(best(i + 1, room), x[i] ** 2 + best(i + 1, room - 1 - i % 4))
            return memo[i, room]

        return best(0, n)

    check_gradient(f, uniform(12), 9)


def test_a_tuple_of_run_time_length_is_a_key():
    def f(labels):
        seen, state = {}, []
        for k, label in enumerate(labels):
            state = [*state[-2:], label % 3] if label > 0 else state[:1]
            seen[tuple(state)] = k
        return seen

    agree(f, (LABELS,))


@in_pythons_order
def test_a_loop_over_a_set_has_pythons_order():
    def f(labels):
        cells = {(label // 1024, 0.5 * (label % 3)) for label in labels[:50]}
        cells.discard((labels[0] // 1024, 0.5 * (labels[0] % 3)))
        rest = set(labels)
        return list(cells), list(rest & set(labels[:9])), rest.pop()

    agree(f, (LABELS,))


def test_sets_of_constants_need_no_table():
    def f(x, options):
        names = {"b", "a"} | set(options)
        names ^= {"c"}
        shared = options.keys() & {"c", "d"}
        return [name for name in names], names, sorted(shared), x[0] in {1, 2, 3} - {2}, list({-1, 0, 1})

    assert "core.list" not in str(tj.code_typed(f, LABELS, {"c": 1, "e": 2}))
    agree(f, (LABELS, {"c": 1, "e": 2}))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: list({1, 9, 17}.union(x)),
        lambda x: list(operator.and_({1: 0, 9: 0}.keys(), [1, 9])),
        lambda x: {np.nan * k: 0 for k in x},
    ],
    ids=source_of,
)
def test_what_would_depend_on_pythons_internals_is_refused(f):
    with pytest.raises(tj.CompileError, match=r"order of this set|NaN as a key"):
        tj.jit(f, strict=True)(LABELS)


class Part:
    def __init__(self, name):
        self.name = name


def numbered(parts):
    names = {}
    for part in parts:
        names[part] = names[part] + "+" if part in names else part.name
    return names


def test_objects_from_outside_are_keys_by_identity():
    def f(*parts):
        names = numbered(parts)
        del names[parts[0]]
        return names, {f"{name}.x": part for part, name in names.items()}, names.get("a")

    a, b, c, compiled = Part("a"), Part("b"), Part("b"), tj.jit(f)
    for parts in ((a, b, c), (a, b, b)):
        assert compiled(*parts) == f(*parts)


def test_a_deep_copy_does_not_keep_objects_that_are_keys():
    f = tj.jit(lambda part: copy.deepcopy({part: 1}))
    (key,) = f(part := Part("a"))
    assert key is not part and key.name == "a"


def test_a_set_of_an_array_is_a_table_from_its_birth(monkeypatch):
    monkeypatch.setattr(Origins, "recover", None)
    agree(lambda x: len(set(x) | set(x + 1024)), (LABELS,))


def test_an_array_takes_an_index_of_run_time_length():
    f = agree(lambda a, k: a[tuple(k[k >= 0])], (uniform(5, 6), np.array([1, -1, 4, -1, -1])))
    with pytest.raises(tj.CompileError, match="leaves out axes"):
        f(uniform(5, 6), np.array([1, -1, -1, -1, -1]))


def test_a_strict_zip_takes_a_run_time_number_of_rows():
    def f(x):
        numbers, squares = zip(*[(y, y * y) for y in x if y > 0], strict=True)
        return np.array(numbers) + np.array(squares)

    agree(f, (uniform(9),))
