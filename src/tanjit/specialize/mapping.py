"""`vmap`. This is Python that is compiled with the user's function."""

from __future__ import annotations

from typing import Any

import numpy as np

from tanjit.specialize.transform_calls import LEAVES, STACKED, WITH_LEAVES


def vmap(f: Any, in_axes: Any, out_axes: Any, /, *args: Any, **keywords: Any) -> Any:
    if isinstance(in_axes, tuple) and len(in_axes) != len(args):
        raise ValueError(f"vmap has {len(in_axes)} in_axes for {len(args)} arguments")
    axes = _for_leaves("in_axes", in_axes, args)
    stacks = tuple([x if axis is None else _lanes_first(x, axis) for x, axis in zip(LEAVES(args), axes)])
    lengths = [len(x) for x, axis in zip(stacks, axes) if axis is not None]
    if not lengths:
        raise ValueError("vmap needs an argument to map over")
    for length in lengths:
        if length != lengths[0]:
            raise ValueError(f"vmap needs axes of one length, and got {lengths[0]} and {length}")

    def lane(k: int) -> Any:
        return f(*WITH_LEAVES(args, [x if axis is None else x[k] for x, axis in zip(stacks, axes)]), **keywords)

    out = STACKED(lengths[0], lane, "lanes")
    places = _for_leaves("out_axes", out_axes, out)
    if None in places:
        raise ValueError("vmap needs an int in out_axes for each result")
    return WITH_LEAVES(out, [np.moveaxis(y, 0, axis) for y, axis in zip(LEAVES(out), places)])


def _lanes_first(x: Any, axis: int) -> Any:
    if not -np.ndim(x) <= axis < np.ndim(x):
        raise ValueError(f"vmap is to map axis {axis} of an argument of rank {np.ndim(x)}: give it None in in_axes")
    return np.moveaxis(x, axis, 0)


def _for_leaves(name: str, axes: Any, tree: Any) -> Any:
    """The axis of each leaf. One axis stands for all the leaves under its place."""
    if isinstance(axes, dict):
        if not isinstance(tree, dict) or sorted(axes) != sorted(tree):
            raise ValueError(f"{name} has a dict, and vmap needs one with the same keys in its place")
        return tuple([axis for key in tree for axis in _for_leaves(name, axes[key], tree[key])])
    if isinstance(axes, tuple):
        if not isinstance(tree, tuple | list) or len(tree) != len(axes):
            raise ValueError(f"{name} has {len(axes)} axes, and vmap needs a tuple of as many in their place")
        return tuple([axis for part, item in zip(axes, tree) for axis in _for_leaves(name, part, item)])
    return (axes,) * len(LEAVES(tree))
