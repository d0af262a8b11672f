"""`vmap`. This is Python that is compiled with the user's function."""

from __future__ import annotations

from typing import Any

import numpy as np

from tanjit.lib.signatures import Function
from tanjit.specialize.derivatives.requests import IS_UNCHANGED, LEAVES, STACKED, WITH_LEAVES

COMPILED = True


def vmap(f: Function, in_axes: Any, out_axes: Any, /, *args: Any, **keywords: Any) -> Any:
    if isinstance(in_axes, tuple) and len(in_axes) != len(args):
        raise ValueError(f"vmap has {len(in_axes)} in_axes for {len(args)} arguments")
    stacks = _along("in_axes", in_axes, args, _members_first)
    lengths = [len(x) for x in _mapped(in_axes, stacks)]
    if not lengths:
        raise ValueError("vmap needs an argument to map over")
    for length in lengths:
        if length != lengths[0]:
            raise ValueError(f"vmap needs axes of one length, and got {lengths[0]} and {length}")

    def member(k: int) -> Any:
        own = _along("in_axes", in_axes, stacks, lambda x, _: x[k])
        result = f(*own, **keywords)
        _hand_on(in_axes, own, stacks)
        return result

    out = STACKED(lengths[0], member, "members")
    _hand_on(in_axes, stacks, args)
    return _along("out_axes", out_axes, out, lambda y, axis: np.moveaxis(y, 0, axis))


def _members_first(x: Any, axis: int) -> Any:
    if not -np.ndim(x) <= axis < np.ndim(x):
        raise ValueError(f"vmap can't map axis {axis} of an argument of rank {np.ndim(x)}: give it None in in_axes")
    return np.moveaxis(x, axis, 0)


def _along(name: str, axes: Any, tree: Any, change: Function) -> Any:
    """`tree`, with `change(leaf, axis)` for each leaf. One axis stands for all the leaves under its place.

    What has no axis stays the very object that it is, so all members see each other's changes to it.
    """
    if axes is None:
        if name == "out_axes" and LEAVES(tree) != ():
            raise ValueError("vmap needs an int in out_axes for each result")
        return tree
    if isinstance(axes, dict):
        if not isinstance(tree, dict) or sorted(axes) != sorted(tree):
            raise ValueError(f"{name} has a dict, and vmap needs one with the same keys in its place")
        return {key: _along(name, axes[key], part, change) for key, part in tree.items()}
    if isinstance(axes, tuple):
        if not isinstance(tree, tuple | list) or len(tree) != len(axes):
            raise ValueError(f"{name} has {len(axes)} axes, and vmap needs a tuple of as many in their place")
        parts = [_along(name, part, item, change) for part, item in zip(axes, tree)]
        return type(tree)(*parts) if hasattr(tree, "_fields") else type(tree)(parts)
    return WITH_LEAVES(tree, [change(x, axes) for x in LEAVES(tree)])


def _places(axes: Any) -> Any:
    return tuple(axes) if isinstance(axes, dict) else tuple([k for k, _ in enumerate(axes)])


def _mapped(axes: Any, tree: Any) -> Any:
    """The leaves that have an axis."""
    if isinstance(axes, (dict, tuple)):
        return tuple([x for key in _places(axes) for x in _mapped(axes[key], tree[key])])
    return () if axes is None else LEAVES(tree)


def _hand_on(axes: Any, copy: Any, tree: Any) -> None:
    """A dict or a list that is mapped in part has been copied. Bring back the changes to its other entries."""
    for key in _places(axes) if isinstance(axes, (dict, tuple)) else ():
        is_there = key in copy if isinstance(copy, dict) else key < len(copy)
        if is_there and axes[key] is not None:
            _hand_on(axes[key], copy[key], tree[key])
        elif is_there and not IS_UNCHANGED(copy[key], tree[key]):
            tree[key] = copy[key]
