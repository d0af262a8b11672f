"""Arguments and results that another library keeps on the GPU. None of their bytes passes through the host.

An argument is copied into the arena, at the speed of the device's memory. So a failed call leaves it as it was, and a
recording holds wherever the next one lies. Results are allocated by the same library.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

from tanjit.backends.gpu.arena import Arena
from tanjit.backends.gpu.driver import SharingDriver
from tanjit.backends.gpu.spans import Span, packed_strides
from tanjit.core.boundary import dlpack
from tanjit.core.boundary.dlpack import GpuArray
from tanjit.core.types import c_order


def among(inputs: Sequence[Any]) -> list[GpuArray]:
    return [found for x in inputs if (found := dlpack.behind(x))]


def place_of(x: GpuArray) -> Span:
    return Span(None, x.dtype, x.address, x.shape, x.strides)


def send(arena: Arena, start: int, arrays: Sequence[GpuArray], low: int, high: int) -> None:
    """The bytes that some overlapping arrays span."""
    driver = cast(SharingDriver, arena.driver)
    for x in arrays:
        x.precede(driver.stream)
    driver.copy_in(arena.buffer, start, low, high - low)


def _copy_out(arena: Arena, span: Span, target: GpuArray) -> None:
    """To an array of as many bytes. Its owner may use it at once."""
    driver, (low, high) = cast(SharingDriver, arena.driver), span.bounds()
    if high > low:
        target.precede(driver.stream)
        driver.copy_out(target.bounds()[0], arena.buffer, low, high - low)
        driver.wait()


def _copied(arena: Arena, whole: Span, like: GpuArray) -> tuple[GpuArray, Span]:
    """A new array in C order with all the bytes of `whole`, and where those lie in the arena."""
    (low, high), size = whole.bounds(), whole.dtype.itemsize
    is_plain = low == high or whole.strides == packed_strides(whole.shape, c_order(len(whole.shape)), size)
    place = whole if is_plain else Span(None, whole.dtype, low, ((high - low) // size,), (size,))
    made = dlpack.described(like.owner.empty(like.array, place.shape, place.dtype))
    assert made
    _copy_out(arena, place, made)
    return made, place


def _view(base: GpuArray, place: Span, span: Span) -> Any:
    if span._replace(origin=None) == place:
        return base.array
    if 0 in span.shape:
        return base.owner.empty(base.array, span.shape, span.dtype)
    return base.owner.view(base, span.start - place.start, span.dtype, span.shape, span.strides)


def fetch(arena: Arena, span: Span, like: GpuArray) -> Any:
    """A result. Views of one array are views of one array of the library's, if it has such views."""
    origin = span.origin
    assert origin
    if (given := origin.resident) and (
        span._replace(origin=None) == origin.whole or given.owner.has_view(span.strides)
    ):
        return _view(given, origin.whole, span)
    origin.copy = origin.copy or _copied(arena, origin.whole, like)
    return _view(*origin.copy, span)


def write_back(arena: Arena, span: Span, argument: GpuArray, is_dense: bool) -> None:
    """The bytes between its elements are not ours to write."""
    if is_dense:
        _copy_out(arena, span, argument)
        argument.owner.note_write(argument.array)
    else:
        with argument.owner.on_device_of(argument.array):
            argument.array[...] = _view(*_copied(arena, span._replace(origin=None), argument), span)
