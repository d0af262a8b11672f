"""Run a step on the CPU: bring its arrays to the host, and take back what it wrote and what it made.

Arrays that share memory on one side share it on the other.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tanjit.backends.gpu import spans, transfer
from tanjit.backends.gpu.arena import Arena
from tanjit.backends.gpu.spans import Origin, Span
from tanjit.backends.gpu.steps import OnCpu
from tanjit.backends.gpu.transfer import ALIGNMENT, Array
from tanjit.core import ops
from tanjit.core.types import List, Ref, Type


@dataclass(frozen=True)
class _Mirror:
    """Some of the device's bytes, on the host."""

    origin: Origin | None
    start: int
    data: Array

    def holds(self, span: Span) -> bool:
        low, high = span.bounds()
        return self.start <= low < high <= self.start + len(self.data)

    def array(self, span: Span) -> Array:
        return transfer.window(self.data, span._replace(start=span.start - self.start + self.data.ctypes.data))

    def span(self, array: Array) -> Span:
        place = transfer.on_host(array)
        return place._replace(origin=self.origin, start=place.start - self.data.ctypes.data + self.start)

    def upload(self, arena: Arena, span: Span) -> None:
        low, high = span.bounds()
        arena.write(low, self.data[low - self.start : high - self.start])


def run(step: OnCpu, arena: Arena, inputs: Sequence[Any], arguments: Sequence[Span]) -> list[Any]:
    """`inputs` are spans and NumPy scalars. So are the outputs, and the fields of the records in them."""
    assert step.entry
    shown = [(x, mirror) for x in arguments if step.shows_arguments and (mirror := _show(arena, x))]
    mirrors = [mirror for _, mirror in shown]
    hidden = [x for x in inputs if isinstance(x, Span) and not any(mirror.holds(x) for mirror in mirrors)]
    mirrors += _download(arena, [x for x in hidden if x.origin and 0 not in x.shape])

    def mirror_of(span: Span) -> _Mirror | None:
        return next((mirror for mirror in mirrors if mirror.holds(span)), None)

    def passed(x: Any, type: Type) -> Any:
        if not isinstance(x, Span):
            assert not isinstance(type, List)
            return type.dtype.type(x)
        mirror = mirror_of(x)
        return mirror.array(x) if mirror else np.zeros(x.shape, x.dtype)

    given = [passed(x, value.type) for x, value in zip(inputs, step.inputs)]
    results = step.entry(*given)
    for span, value in zip(inputs, step.inputs):
        if value in step.written and (mirror := mirror_of(span)) and span.origin:
            mirror.upload(arena, span)
            span.origin.written = True
    for span, mirror in shown:
        mirror.upload(arena, span)
    origins = {id(array): x.origin for array, x in zip(given, inputs) if isinstance(x, Span) and x.origin}
    return _uploaded(arena, results, [x.type for x in step.outputs], mirrors, origins)


def _show(arena: Arena, argument: Span) -> _Mirror | None:
    """Python sees the caller's own array, as the program has left it so far, and may write to it."""
    origin = argument.origin
    if not origin or not isinstance(origin.array, np.ndarray) or not origin.array.size:
        return None
    if origin.written and origin.array.flags.writeable:
        transfer.write_back(arena, argument, origin.array)
    origin.written = False
    return _Mirror(origin, argument.bounds()[0], transfer.bytes_of(origin.array))


def _download(arena: Arena, arrays: list[Span]) -> list[_Mirror]:
    mirrors = []
    for low, high, members in spans.overlapping_groups(arrays):
        room = np.empty(high - low + ALIGNMENT, np.uint8)[low % ALIGNMENT :][: high - low]
        mirrors.append(_Mirror(arrays[members[-1]].origin, low, arena.read(low, room)))
    return mirrors


def _uploaded(
    arena: Arena, results: Sequence[Any], types: Sequence[Type], mirrors: list[_Mirror], origins: dict[int, Origin]
) -> list[Any]:
    """`origins` has that of each input, by its id. A mirror is not enough, since inputs that overlap share one."""
    arrays: dict[int, Array] = {}
    _mapped(results, types, lambda x: arrays.setdefault(id(x), x), {})
    places = {
        k: y._replace(origin=origins.get(k) or origins.get(id(x.base)) or y.origin)
        for k, x in arrays.items()
        for mirror in mirrors
        if mirror.holds(y := mirror.span(x))
    }
    new = {k: x for k, x in arrays.items() if k not in places}
    for k, span in zip(new, transfer.send(arena, list(new.values()))):
        assert span.origin
        span.origin.is_stale, places[k] = True, span
    return _mapped(results, types, lambda x: places[id(x)], {})


def _mapped(items: Sequence[Any], types: Sequence[Type], f: Callable[[Array], Any], seen: dict[int, Any]) -> list[Any]:
    """With `f` applied to each array, at any depth."""

    def one(x: Any, type: Type) -> Any:
        if x is None:
            return spans.OPERATIONS[ops.UNDEFINED](type=type)
        if isinstance(type, List) and id(x) not in seen:
            seen[id(x)] = [tuple(_mapped(record, type.fields, f, seen)) for record in x]
        return seen[id(x)] if isinstance(type, List) else f(x) if isinstance(type, Ref) else x

    return list(map(one, items, types))
