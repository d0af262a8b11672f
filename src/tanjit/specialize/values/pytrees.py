"""The floats in a nest of tuples, lists, dicts and objects, which is what a derivative sees of it.

An object that a nest has in several places counts once, as tied weights should. Where each place is to count, as for a
cotangent, the nest is `unshared` first.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any, TypeGuard, cast

import numpy as np

from tanjit.core.boundary.classes import is_compiled
from tanjit.core.types import Scalar, is_inexact
from tanjit.errors import CompileError
from tanjit.lib import arrays
from tanjit.lib.conversions import scalar
from tanjit.lib.python.collections import ORIGINALS
from tanjit.lib.python.hashed.tables import Table
from tanjit.lib.values import Array, Data, Mixed, Number, Throw, dtype_of, is_data, is_weak, rank_of, type_name
from tanjit.specialize.arrays.forms import Form
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.values import objects
from tanjit.specialize.values.objects import Fields, Growing, Listed, Obj, Term, Union, compose, decompose
from tanjit.specialize.values.rebinding import rebound


def private_copy(x: Any) -> Any:
    """In compiled code, a deep copy for a transform to write to. It draws from the original's random generators."""
    raise TypeError("private_copy can only be compiled")


def rebuilt(
    m: Machine,
    x: Term,
    leaf: Callable[[Term], Term],
    copies: dict[Obj, Obj],
    settle: bool = True,
    whole: Callable[[Obj], Term] | None = None,
    patterns: bool = False,
) -> Term:
    """A deep copy of the data in `x`, with `leaf` applied to the rest. A union is first `settled`, if it is to be.

    A run-time list of more than numbers is given to `whole`. Without that, the keys of a hash table are no data.
    With `patterns`, those of sparse matrices are copied as they are.
    """
    if isinstance(x, Obj):
        if x in copies:
            return copies[x]
        if x.box and not x.box.is_memory:
            raise CompileError(f"a transform can't take a linked `{type_name(x)}`", "Let the function capture it.")
        contents = m.store[x]
        if isinstance(contents, Growing) and not all(isinstance(field, Scalar) for field in contents.items.fields):
            if not whole and is_inexact(contents.items.type):
                cause = "a transform can't take a list of arrays or containers whose length varies"
                raise CompileError(cause, "Stack it into one array.")
            copies[x] = cast(Obj, whole(x) if whole else m.call(private_copy, x))
            return copies[x]
        copies[x] = m.store.copy_of(x)
        if issubclass(x.stands_for, Table) and not whole:
            contents = Fields.of({
                name: rebuilt(m, part, leaf, copies, settle) if name == "_values" else m.call(copy.copy, part)
                for name, part in contents.as_dict().items()
            })  # fmt: skip
        elif patterns and (pattern := _pattern_of(x)):
            contents = Fields.of({
                name: m.call(private_copy, part) if name in pattern else rebuilt(m, part, leaf, copies, patterns=True)
                for name, part in contents.as_dict().items()
            })  # fmt: skip
        else:
            contents = rebuilt(m, contents, leaf, copies, settle, whole, patterns)
        m.store.contents[copies[x]] = contents
        return copies[x]
    x = x.as_tree(m) if isinstance(x, Form) else x
    split = decompose(x) if isinstance(x, tuple | Listed | Fields | Form) else None
    if settle and isinstance(x, Union):
        x = settled(m, x)
    if not split:
        return leaf(x)
    return compose(split[0], tuple(rebuilt(m, part, leaf, copies, settle, whole, patterns) for part in split[1]))


def _pattern_of(x: Obj) -> tuple[str, ...]:
    return getattr(x.stands_for, "PATTERN", ()) if is_compiled(x.stands_for) else ()


def unshared(m: Machine, x: Term) -> Term:
    """`x`, with a twin for each place of an object that has several. A cycle stays one."""
    made: list[tuple[Obj, Obj]] = []

    def visit(x: Term, around: dict[Obj, Obj]) -> Term:
        if isinstance(x, Obj) and x not in around:
            m.effort.spend(1, len(around), m.b.position)
            made.append((x, own := m.store.copy_of(x)))
            m.store.contents[own] = visit(m.store[x], around | {x: own})
            return own
        split = decompose(x) if isinstance(x, tuple | Listed | Fields) else None
        if split is None:
            return around[x] if isinstance(x, Obj) else x
        return compose(split[0], tuple(visit(part, around) for part in split[1]))

    tree = visit(x, {})
    if len(dict(made)) == len(made):
        return x
    m.store.private.entwine(made)
    return tree


def shares_alike(m: Machine, given: Term, like: Term) -> bool:
    """Whether `given` has one object wherever `like` has."""
    partners: dict[Obj, Any] = {}

    def visit(given: Term, like: Term) -> bool:
        if isinstance(like, Obj):
            if like in partners:
                return partners[like] is given
            partners[like] = given
        return all(visit(*pair) for pair in _counterparts(m, given, like) or ())

    return visit(given, like)


def varies_in_dtype(x: Term) -> TypeGuard[Union | Mixed]:
    """Whether it is a number or an array of which only the dtype depends on the path."""
    return objects.is_array_choice(x) or isinstance(x, Mixed)


def settled(m: Machine, x: Term) -> Term:
    """A leaf with one dtype, as a tangent or a stack of members needs: that to which its options promote."""
    if not isinstance(x, Union | Mixed):
        return x
    if not varies_in_dtype(x):
        raise CompileError("a transform can't take a value whose type varies", "Give it one type.")
    dtype = np.result_type(*(dtype_of(cast(Data, y)) for y in x.options))  # it holds any Python int among them
    if isinstance(x, Mixed):
        return Number(scalar(m.b, x, dtype_of(x) if is_float(x) else dtype), x.weak)
    return m.split(x, lambda y: arrays.as_array(m.b, cast(Array, y), dtype))


def kept_real(m: Machine, x: Term, message: str) -> Term:
    """`x`, or a `TypeError` on the paths where a leaf is complex. Eigenvalues, for one, are real on some."""

    def is_complex(y: Term) -> bool:
        return is_data(y) and dtype_of(y).kind == "c"

    def real(y: Term) -> Term:
        if is_complex(y):
            raise Throw(TypeError(message))
        return y

    def narrowed(leaf: Term) -> Term:
        may_be_complex = varies_in_dtype(leaf) and any(map(is_complex, leaf.options))
        return m.split(leaf, real) if may_be_complex else leaf

    return rebuilt(m, x, narrowed, {}, settle=False)


def is_leaf(x: Term) -> TypeGuard[Data]:
    if isinstance(x, Growing):
        raise CompileError("this transform can't take a list of run-time length", "Make an array of it.")
    return is_data(x)


def is_float(x: Term) -> TypeGuard[Data]:
    return is_leaf(x) and dtype_of(x).kind in "fc"


def selected(m: Machine, x: Term, wanted: Callable[[Term], bool] = is_float) -> list[Data]:
    found: list[Any] = []
    rebuilt(m, x, lambda leaf: found.append(leaf) if wanted(leaf) else None, {})
    return found


def replaced(
    m: Machine, x: Term, new: Sequence[Term], wanted: Callable[[Term], bool] = is_float, *, keep: bool = True
) -> Term:
    """`x` with `new` for the leaves that are `wanted`. Without `keep`, the others become None."""
    rest, copies = iter(new), dict[Obj, Obj]()
    made = rebuilt(m, x, lambda leaf: next(rest) if wanted(leaf) else leaf if keep else None, copies, patterns=not keep)
    return rebound(m, made, copies)


def matched(m: Machine, what: str, given: Term, like: Term, *, project: bool = True) -> list[Data]:
    """For each float that is `selected` of `like`, its counterpart in `given`, with the same dtype and shape.

    None stands for zeros. Only with `project` may a complex value stand for its real part, as is right for a cotangent.
    """
    b, seen = m.b, set[Obj]()

    def visit(given: Term, like: Term) -> list[Data]:
        given, like = (settled(m, x) if isinstance(x, Union) else x for x in (given, like))
        if isinstance(like, Obj) and like in seen:
            return []
        seen.update([like] if isinstance(like, Obj) else [])
        if is_float(like) and given is None:
            return [_as(m, 0, like)]
        if is_float(like) and is_leaf(given) and rank_of(given) == rank_of(like):
            if not project and dtype_of(given).kind == "c" and dtype_of(like).kind != "c":
                raise Throw(TypeError(f"{what} is complex, where a real value was expected"))
            for found, wanted in zip(arrays.shape_of(b, given), arrays.shape_of(b, like)):
                message = f"{what} has an extent of {{}}, where {{}} was expected"
                arrays.require_equal(b, found, wanted, message, found, wanted)
            return [_as(m, given, like)]
        if given is not None and isinstance(like, Obj) and _pattern_of(like) and like.stands_for in ORIGINALS:
            m.call(m.call(getattr, like, "require_pattern"), given)
        pairs = _counterparts(m, given, like)
        if pairs is None and selected(m, like):
            raise Throw(TypeError(f"{what} has {_described(m, given)}, where {_described(m, like)} was expected"))
        return [x for pair in pairs or () for x in visit(*pair)]

    return visit(given, like)


def _parts(m: Machine, x: Term) -> object:
    contents = m.store[x] if isinstance(x, Obj) else x
    return contents.items if isinstance(contents, Listed) else contents


def _counterparts(m: Machine, given: Term, like: Term) -> list[tuple[Term, Term]] | None:
    """Each part of `like`, after that of `given`. None unless the two have one structure, or `given` is None."""
    theirs, ours = _parts(m, given), _parts(m, like)
    if given is None and isinstance(ours, tuple | Fields):
        return [(None, part) for part in (ours.values if isinstance(ours, Fields) else ours)]
    if isinstance(ours, Fields) and isinstance(theirs, Fields) and set(ours.keys) == set(theirs.keys):
        return list(zip(map(theirs.as_dict().get, ours.keys), ours.values))
    if isinstance(ours, tuple) and isinstance(theirs, tuple) and len(ours) == len(theirs):
        return list(zip(theirs, ours))
    return None


def _as(m: Machine, x: Data, like: Data) -> Data:
    value = arrays.tensor(m.b, x, dtype_of(like))
    return Array(m.b.new(m.b.spread(value, like.ref))) if isinstance(like, Array) else Number(value, is_weak(like))


def _described(m: Machine, x: Term) -> str:
    contents = _parts(m, x)
    if isinstance(contents, Fields):
        return f"a {type_name(x)} with {list(contents.keys)}"
    if isinstance(x, Array):
        return f"an array of rank {rank_of(x)}"
    return f"a {type_name(x)}" + (f" of {len(contents)}" if isinstance(contents, tuple) else "")
