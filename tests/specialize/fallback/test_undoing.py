"""A new version may take another way than the run that it takes over, where the calls so far can be taken back."""

import operator

import numpy as np
import pytest
from in_python import as_in_python, note, sourceless

import tanjit as tj
from tanjit.specialize.fallback.profile import Profile
from tanjit.specialize.fallback.session import CallPoint, Record, Session
from tanjit.specialize.fallback.undoing import undo_of
from tanjit.specialize.values.held import Method


class Noisy:
    def __add__(self, other):
        return self

    @property
    def level(self):
        return 0


@pytest.mark.parametrize(
    ("function", "make"),
    [
        (operator.setitem, lambda: ([1, 2], 0, Noisy())),
        (operator.setitem, lambda: (np.arange(3.0), slice(1, None), 7)),
        (operator.iadd, lambda: ([1], [2])),
        (Method(dict, "update"), lambda: ({"a": 1}, {"b": [2.0]})),
        (Method(list, "pop"), lambda: ([Noisy(), 3],)),
        (Method(np.ndarray, "sort"), lambda: (np.array(["b", "a"]),)),
    ],
)
def test_a_change_to_plain_data_is_taken_back(function, make):
    args = make()
    before, undo = repr(args), undo_of(function, args, (), computes=isinstance(args[0], np.ndarray))
    function(*args)
    assert repr(args) != before
    for snapshot in undo.narrowed().snapshots:
        snapshot.restore()
    assert repr(args) == before


@pytest.mark.parametrize(
    ("function", "args"),
    [
        (operator.add, (Noisy(), 1)),
        (operator.setitem, ({}, Noisy(), 1)),
        (operator.call, (print,)),
        (operator.setitem, (np.zeros(2, [("count", int)])[0], "count", 1)),
        (setattr, (Noisy(), "level", 1)),
        (sum, ([[Noisy()]],)),
        (sorted, (np.array([Noisy()]),)),
        (next, ((x for x in "ab"),)),
        (Method(list, "sort"), ([1], print)),
        (Method(np.ndarray, "resize"), (np.zeros(2), 3)),
        (print, (1,)),
    ],
)
def test_a_call_that_may_run_other_code_is_final(function, args):
    assert undo_of(function, args, (), computes=function is not print) is None


class Journal:
    def __init__(self):
        self.session, self.origin = Session(Profile(), (), {}), CallPoint((), "call", ())

    def call(self, function, *args):
        undo, result = undo_of(function, args, (), computes=False), function(*args)
        self.session.journal.append(Record(self.origin, result, undo=undo.narrowed()))
        return result

    def retract(self):
        self.session.start_afresh(self.origin)


def test_the_steps_of_an_iterator_are_taken_back_only_with_its_making():
    journal, queue = Journal(), [iter([1, 2])]
    journal.call(next, journal.call(iter, queue))
    journal.retract()
    journal.call(next, journal.call(Method(list, "pop"), queue))
    with pytest.raises(tj.CompileError, match="a different path"):
        journal.retract()


def test_what_another_thread_has_added_since_is_not_wiped_out():
    journal, shared, own = Journal(), [], []
    journal.call(list.append, shared, 1)
    journal.call(list.append, own, 2)
    journal.call(list.append, own, 3)
    shared.append("theirs")
    with pytest.raises(tj.CompileError, match="a different path"):
        journal.retract()
    assert (shared, own) == ([1, "theirs"], [2, 3])
    shared.pop()
    journal.retract()
    assert shared == own == []


def test_calls_on_containers_are_made_afresh_and_those_with_effects_are_not():
    def merged(x, make):
        note("start")
        rows, seen = make(), []
        for k in range(len(x)):
            seen.append(x[k])
            rows.append([x[k], str(k).zfill(3)])
        rows[0] = seen
        seen.append(-1.0)
        return rows, seen, rows[0] is seen

    as_in_python(merged, (np.arange(3.0), sourceless(list)))


def test_a_draw_that_a_rule_has_made_is_not_taken_for_pythons_own():
    def drawn(x, make, limit):
        generator, sizes = np.random.RandomState(0), {"high": 9}
        picks = generator.randint(0, sizes["high"], size=2) if x[0] else None
        for _ in range(len(x)):
            picks = generator.randint(0, sizes["high"], size=2)
            limit(sizes)
        return picks, make(picks)

    as_in_python(drawn, (np.ones(2), sourceless(np.sum), sourceless(lambda sizes: sizes.update(high=np.array(7)[()]))))
