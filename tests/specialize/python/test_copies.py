"""A copy shares with its original only what Python's would."""

import collections
import copy
import dataclasses
import functools
import random

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import tanjit as tj

PAIR = np.dtype([("x", float), ("y", float)])
either_copy = pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])


class Tagged(np.ndarray):
    def __array_finalize__(self, template):
        self.unit = getattr(template, "unit", "m")


class Cell:
    def __init__(self, value):
        self.value, self.read = value, self._read

    def _read(self):
        return self.value


@dataclasses.dataclass
class Holder:
    content: object


@either_copy
def test_a_copy_of_records_has_its_own_memory(duplicate):
    def f(x):
        records = np.zeros(3, PAIR)
        twin, one = duplicate(records), duplicate(records[1])
        twin["x"][0], one["y"] = x, x
        return records["x"][0], records["y"][1], twin["x"][0], one["y"]

    assert tj.jit(f)(5.0) == f(5.0) == (0, 0, 5, 5)


@either_copy
def test_a_copy_of_a_subclass_has_its_own_memory_and_is_finalized(duplicate):
    def f(x):
        tagged = np.zeros(3).view(Tagged)
        tagged.unit = "s"
        twin = duplicate(tagged)
        twin[0] = x
        return tagged[0], twin[0], twin.unit

    assert tj.jit(f)(5.0) == f(5.0) == (0, 5, "s")


@either_copy
def test_a_copy_of_windows_does_not_follow_their_base(duplicate):
    def f(x):
        base = np.zeros(6)
        twin = duplicate(sliding_window_view(base, 2))
        base[0] = x
        return twin[0, 0]

    assert tj.jit(f)(5.0) == f(5.0) == 0


@either_copy
def test_only_a_deep_copy_of_an_array_of_objects_copies_them(duplicate):
    def f(x):
        cells = np.array([Holder(1.0), Holder(2.0)], object)
        twin = duplicate(cells)
        twin[0].content, twin[1] = x, None
        return cells[0].content, cells[1].content, twin[0].content

    assert tj.jit(f)(5.0) == f(5.0) == (5 if duplicate is copy.copy else 1, 2, 5)


def test_a_deep_copy_rebinds_methods_and_partials():
    def f(x):
        cell = Cell(1.0)
        twin, read = copy.deepcopy((cell, functools.partial(Cell._read, cell)))
        twin.value = x * x
        return twin.read() + read() + cell.read()

    assert tj.jit(f)(5.0) == f(5.0) == 51
    assert tj.grad(f)(5.0) == 20


@either_copy
def test_only_a_deep_copy_of_a_new_generator_repeats_its_draws(duplicate):
    def f(seed):
        rng = np.random.default_rng(seed)
        twin = duplicate(rng)
        return rng.random(), twin.random()

    assert tj.jit(f)(3) == f(3)


@pytest.mark.parametrize("make", [np.random.default_rng, random.Random])
def test_a_deep_copy_of_a_given_generator_repeats_its_draws(make, python_calls):
    def f(rng):
        twin = copy.deepcopy(rng)
        return rng.random(), twin.random()

    assert tj.jit(f)(make(3)) == f(make(3))


def test_a_transform_draws_from_the_callers_generator():
    def noisy(x, rng):
        return x * rng.random()

    rng, draws = np.random.default_rng(0), np.random.default_rng(0).random(2)
    value, _ = tj.vjp(noisy, 1.0, rng)
    assert [value, rng.random()] == draws.tolist()


def test_a_deep_copy_of_a_list_of_run_time_length_rebinds_its_methods():
    def f(x):
        holders = [Holder(v) for v in x]
        twins, cell = copy.deepcopy((holders, Cell(1.0)))
        twins[0].content = cell.value = 7.0
        return holders[0].content, cell.read()

    assert tj.jit(f)(np.arange(40.0)) == f(np.arange(40.0)) == (0, 7)


def test_vjp_writes_to_no_records_of_the_callers():
    def f(x, records):
        records["x"][0] += x
        return x * records["x"][0]

    value, _ = tj.vjp(f, 2.0, records := np.ones(3, PAIR), argnums=0)
    assert (value, records["x"][0]) == (6, 1)


def test_a_transform_rebinds_a_method_to_its_copy_of_an_object_that_is_not_differentiated():
    def f(x, cell):
        cell.value = x * x
        return cell.read()

    value, pullback = tj.vjp(f, 3.0, cell := Cell(1.0), argnums=0)
    assert (value, *pullback(1.0)) == tj.value_and_grad(f)(3.0, cell) == tj.value_and_grad(f)(3.0, cell=cell) == (9, 6)
    assert tj.jacfwd(f)(3.0, cell) == tj.jacrev(f)(3.0, cell) == 6
    assert cell.value == 1


def test_a_transform_rebinds_a_closure_to_its_copy_of_another_argument():
    def f(x, holder, read):
        holder.content = x * x
        return read()

    holder = Holder(1.0)
    assert tj.value_and_grad(f)(3.0, holder, lambda: holder.content) == (9, 6)
    assert holder.content == 1


def test_asdict_counts_the_pairs_of_a_counter_as_python_does():
    def f(n):
        return dataclasses.asdict(Holder(collections.Counter(a=n)))

    assert tj.jit(f)(2) == f(2)


@pytest.mark.parametrize("kind", [dict, collections.OrderedDict])
def test_asdict_goes_into_each_kind_of_dict(kind):
    def f(x):
        return dataclasses.asdict(Holder(kind(inner=Holder(x))))

    assert repr(tj.jit(f)(5.0)) == repr(f(5.0))
