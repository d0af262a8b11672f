"""The floats in a nest of tuples, lists, dicts and objects, which is what a derivative sees of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tanjit.core.types import Scalar
from tanjit.errors import CompileError
from tanjit.lib import arrays
from tanjit.lib.values import Array, Number, Throw, dtype_of, is_number, is_weak, rank_of, type_name
from tanjit.specialize.machine import Machine
from tanjit.specialize.objects import Fields, Growing, Listed, Obj, Union, compose, decompose


def rebuilt(m: Machine, x: Any, leaf: Callable[[Any], Any], copies: dict[Obj, Obj]) -> Any:
    """A deep copy of the data in `x`, with `leaf` applied to the rest."""
    if isinstance(x, Obj):
        if x not in copies:
            copies[x] = m.store.new(x.stands_for, None)
            m.store.contents[copies[x]] = rebuilt(m, m.store[x], leaf, copies)
        return copies[x]
    split = decompose(x) if isinstance(x, tuple | Listed | Fields) else None
    if isinstance(x, Union):
        raise CompileError("a transform can't take a value whose type varies", "Give it one type.")
    if isinstance(x, Growing) and not all(isinstance(field, Scalar) for field in x.items.fields):
        raise CompileError("a transform can't take a list of arrays whose length varies", "Stack it into one array.")
    return compose(split[0], tuple(rebuilt(m, part, leaf, copies) for part in split[1])) if split else leaf(x)


def is_data(x: Any) -> bool:
    if isinstance(x, Growing):
        raise CompileError("this transform can't take a list of run-time length", "Make an array of it.")
    return is_number(x) or isinstance(x, Array)


def is_float(x: Any) -> bool:
    return is_data(x) and dtype_of(x).kind in "fc"


def selected(m: Machine, x: Any, wanted: Callable[[Any], bool] = is_float) -> list[Any]:
    found: list[Any] = []
    rebuilt(m, x, lambda leaf: found.append(leaf) if wanted(leaf) else None, {})
    return found


def replaced(
    m: Machine, x: Any, new: Sequence[Any], wanted: Callable[[Any], bool] = is_float, *, keep: bool = True
) -> Any:
    """`x` with `new` for the leaves that are `wanted`. Without `keep`, the others become None."""
    rest = iter(new)
    return rebuilt(m, x, lambda leaf: next(rest) if wanted(leaf) else leaf if keep else None, {})


def matched(m: Machine, what: str, given: Any, like: Any, *, project: bool = True) -> list[Any]:
    """For each float in `like`, its counterpart in `given`, with the same dtype and shape. None stands for zeros.

    Only with `project` may a complex value stand for its real part, as is right for a cotangent.
    """
    b, floats = m.b, selected(m, like)
    if given is None or not floats:
        return [_as(m, 0, x) for x in floats]
    if is_float(like) and is_data(given) and rank_of(given) == rank_of(like):
        if not project and dtype_of(given).kind == "c" and dtype_of(like).kind != "c":
            raise Throw(TypeError(f"{what} is complex, where a real value was expected"))
        for found, wanted in zip(arrays.shape_of(b, given), arrays.shape_of(b, like)):
            arrays.require_equal(
                b, found, wanted, f"{what} has an extent of {{}}, where {{}} was expected", found, wanted
            )
        return [_as(m, given, like)]
    ours, theirs = (m.store[y] if isinstance(y, Obj) else y for y in (like, given))
    if isinstance(ours, Fields) and isinstance(theirs, Fields) and set(ours.keys) == set(theirs.keys):
        theirs = tuple(map(theirs.as_dict().get, ours.keys))
        ours = tuple(ours.as_dict().values())
    ours, theirs = (y.items if isinstance(y, Listed) else y for y in (ours, theirs))
    if isinstance(ours, tuple) and isinstance(theirs, tuple) and len(ours) == len(theirs):
        return [x for pair in zip(theirs, ours) for x in matched(m, what, *pair, project=project)]
    raise Throw(TypeError(f"{what} has {_described(given, theirs)}, where {_described(like, ours)} was expected"))


def _as(m: Machine, x: Any, like: Any) -> Any:
    value = arrays.tensor(m.b, x, dtype_of(like))
    return Array(m.b.new(m.b.spread(value, like.ref))) if isinstance(like, Array) else Number(value, is_weak(like))


def _described(x: Any, contents: Any) -> str:
    if isinstance(contents, Fields):
        return f"a {type_name(x)} with {list(contents.keys)}"
    if isinstance(x, Array):
        return f"an array of rank {rank_of(x)}"
    return f"a {type_name(x)}" + (f" of {len(contents)}" if isinstance(contents, tuple) else "")
