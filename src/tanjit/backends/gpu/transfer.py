"""Move arrays to the device when a call starts, and back when it ends.

An argument keeps its strides there, and those that overlap share one allocation, so views mean what they do in NumPy.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tanjit.backends.gpu import residents
from tanjit.backends.gpu.arena import Arena
from tanjit.backends.gpu.spans import Origin, Span, overlapping_groups
from tanjit.core.boundary import dlpack
from tanjit.errors import CompileError

Array = np.ndarray[Any, Any]
ALIGNMENT = 16
"""A copy's address is the same as the original's modulo this, so its elements stay aligned."""
_BYTE = np.dtype(np.uint8)


class _Window:
    """Memory that `base` keeps alive."""

    def __init__(self, base: Array, place: Span) -> None:
        self.base = base
        self.__array_interface__ = {
            "version": 3,
            "data": (place.start, not base.flags.writeable),
            "typestr": place.dtype.str,
            "shape": place.shape,
            "strides": place.strides,
        }


def on_host(x: Array) -> Span:
    return Span(None, x.dtype, x.ctypes.data, x.shape, x.strides)


def window(base: Array, place: Span) -> Array:
    return np.asarray(_Window(base, place))


def _bytes(base: Array, low: int, high: int) -> Array:
    return window(base, Span(None, _BYTE, low, (high - low,), (1,)))


def bytes_of(x: Array) -> Array:
    """All from its first element to its last."""
    return _bytes(x, *on_host(x).bounds())


def send(arena: Arena, arrays: Sequence[Array]) -> list[Span]:
    if not all(x.flags.aligned for x in arrays):
        raise CompileError("a device can't read an array whose elements are not aligned", "Pass a copy of it.")
    behind = list(map(dlpack.behind, arrays))
    places = [residents.place_of(y) if y else on_host(x) for x, y in zip(arrays, behind)]
    groups = overlapping_groups(places)
    for low, high, members in sorted(groups, key=lambda group: min(group[2])):  # like calls get like places
        allocation = arena.take(high - low + ALIGNMENT)
        start = allocation.start + low % ALIGNMENT
        if high > low and behind[members[0]]:
            residents.send(arena, start, [y for k in members if (y := behind[k])], low, high)
        elif high > low:
            arena.write(start, _bytes(arrays[members[0]], low, high))
        for k in members:
            whole = places[k]._replace(start=places[k].start - low + start)
            places[k] = whole._replace(origin=Origin(allocation, whole, None if behind[k] else arrays[k], behind[k]))
    return places


def write_back(arena: Arena, span: Span, argument: Array) -> None:
    """The bytes between its elements are not ours to write."""
    low, high = span.bounds()
    if resident := dlpack.behind(argument):
        residents.write_back(arena, span, resident, argument.flags.forc)
    elif argument.flags.forc:
        arena.read(low, argument)
    elif argument.size:
        data = arena.read(low, np.empty(high - low, _BYTE))
        np.copyto(argument, window(data, span._replace(start=data.ctypes.data + span.start - low)))


def fetch(arena: Arena, span: Span, like: dlpack.GpuArray | None) -> Any:
    """A result. Views of one array are views of one array on the host too, or in the library that has `like`."""
    origin = span.origin
    if origin is None:
        return None
    if like and (origin.array is None or origin.is_stale):
        return residents.fetch(arena, span, like)
    whole = origin.whole
    if origin.array is None:
        order = sorted(range(len(whole.shape)), key=lambda axis: -whole.strides[axis])
        packed = arena.read(whole.start, np.empty([whole.shape[axis] for axis in order], whole.dtype))
        origin.array = packed if order == sorted(order) else packed.transpose(np.argsort(order))
    elif origin.is_stale:
        write_back(arena, whole, origin.array)
        origin.is_stale = False
    if span._replace(origin=None) == whole and type(origin.array) is np.ndarray:
        return origin.array
    start = origin.array.ctypes.data + (0 if 0 in span.shape else span.start - whole.start)
    return window(origin.array, span._replace(start=start))
