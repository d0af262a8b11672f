"""`a.flat`, `np.ndindex` and `np.ndenumerate`: iterators that visit an array in C order, and read it as they go."""

from __future__ import annotations

import functools
from typing import cast

import numpy as np

from tanjit.errors import CompileError
from tanjit.lib import arrays
from tanjit.lib.numpy import axis_slices, taking
from tanjit.lib.values import Arg, Array, Data, Items, Num, number
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.iterables.combinatorics import Indices, grid
from tanjit.specialize.iterables.iteration import Lazy
from tanjit.specialize.registry import handles
from tanjit.specialize.values.objects import Obj, Term


def _place(at: Indices) -> tuple[Term, ...]:
    return tuple(number(k, weak=True) for k in at)


def _places(m: Machine, *extents: Num) -> Items:
    b, shape = m.b, arrays.as_shape(m.b, extents)
    return grid(b, shape, taking.checked_size(b, shape), _place)


def _elements(m: Machine, a: Array) -> Items:
    b, shape = m.b, m.b.shape(a.ref)
    return grid(b, shape, arrays.size_of(b, shape), lambda at: number(b.read(a.ref, *at)))


def _both(m: Machine, a: Array) -> Items:
    b, shape = m.b, m.b.shape(a.ref)
    return grid(b, shape, arrays.size_of(b, shape), lambda at: (_place(at), number(b.read(a.ref, *at))))


def flat(m: Machine, a: Data) -> Obj:
    return m.store.new(np.flatiter, Lazy(np.flatiter, _elements, (arrays.as_array(m.b, a),)))


def base_of(m: Machine, iterator: Obj) -> Array:
    """The array of an `a.flat`."""
    contents = m.store[iterator]
    if not isinstance(contents, Lazy) or contents.view is not _elements:
        raise CompileError("an array's `flat` is used after it has been iterated over", "Take `flat` again.")
    return cast(Array, contents.sources[0])


@handles(np.ndindex)
def _ndindex(m: Machine, *shape: Term) -> Obj:
    given = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    extents = tuple(number(axis_slices.extent(m.b, n)) for n in arrays.as_shape(m.b, cast(Arg, given)))
    return m.store.new(np.ndindex, Lazy(np.ndindex, _places, extents))


@handles(np.ndenumerate)
def _ndenumerate(m: Machine, arr: Term) -> Obj:
    return m.store.new(np.ndenumerate, Lazy(np.ndenumerate, _both, (m.call(np.asarray, arr),)))


def _on_base(function: Term, m: Machine, iterator: Obj, /, *args: Term) -> Term:
    return m.call(function, base_of(m, iterator), *args)


for _name, _function in (("__len__", np.size), ("__getitem__", taking.get_flat), ("__setitem__", taking.set_flat)):
    handles(getattr(np.flatiter, _name))(functools.partial(_on_base, _function))
