"""Buffers and lists on the heap, and their reference counts.

A list is a small buffer that holds its length, its capacity, and the buffer of its records.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from tanjit.backends.llvm.text import NULL, V, Writer, literal
from tanjit.backends.llvm.values import HEADER, Record
from tanjit.core.types import List, Ref, Type

CONTEXT = V("%context", "ptr")
_HEADER = V("%header", "ptr")
LIVE_BYTES, DEPTH, DETAILS, SEGMENT = 72, 88, 128, 152
"""Places in the context, whose layout `runtime.ll` gives."""
LENGTH, CAPACITY, RECORDS = HEADER, HEADER + 8, HEADER + 16


def tag(w: Writer, name: str) -> str:
    """Accesses with different tags never touch the same memory."""
    root = w.module.node('!"tanjit"')
    kind = w.module.node(f'!"{name}", {root}')
    return ", !tbaa " + w.module.node(f"{kind}, {kind}, i64 0")


def _header(type: Type, x: Any) -> V | None:
    return x.owner if isinstance(type, Ref) else x if isinstance(type, List) else None


def _count(w: Writer, header: V, change: int) -> V:
    count = w.add(w.load(header, "i64", tag=tag(w, "count")), change)
    w.store(header, count, tag=tag(w, "count"))
    return count


def retain(w: Writer, type: Type, x: Any) -> None:
    _on_header(w, "retain", None, _header(type, x), _retain)


def release(w: Writer, type: Type, x: Any) -> None:
    items = type if isinstance(type, List) else None
    _on_header(w, "release", items, _header(type, x), functools.partial(_release, items))


def _on_header(w: Writer, name: str, key: List | None, header: V | None, emit: Callable[[Writer, V], None]) -> None:
    def define(w: Writer) -> None:
        emit(w, _HEADER)
        w.do("ret void")

    if header is None or header == NULL:
        return
    if w.module.is_large:
        name = w.module.helper(w.module.name_for(name, key), "void", [CONTEXT, _HEADER], define, "noinline")
        w.call(name, "void", CONTEXT, header)
    else:
        emit(w, header)


def _retain(w: Writer, header: V) -> None:
    with w.when(w.compare("ne", header, NULL)):
        _count(w, header, 1)


def _release(items: List | None, w: Writer, header: V) -> None:
    with w.when(w.compare("ne", header, NULL)), w.when(w.compare("eq", _count(w, header, -1), 0)):
        if items:
            _release_records(w, items, header)
        w.call("tj_free", "void", CONTEXT, header)


def _release_records(w: Writer, type: List, items: V) -> None:
    if any(isinstance(field, Ref | List) for field in type.fields):
        with w.counting(literal(0), length(w, items), is_hot=False) as i:
            for field, x in zip(type.fields, Record(type.fields).load(w, record_at(w, type, items, i))):
                release(w, field, x)
    records = w.load(items, "ptr", RECORDS)
    with w.when(w.compare("ne", records, NULL)):
        w.call("tj_free", "void", CONTEXT, records)


def length(w: Writer, items: V, note: str = "") -> V:
    return w.load(items, "i64", LENGTH, tag=note)


def record_at(w: Writer, type: List, items: V, i: V, note: str = "") -> V:
    return w.offset(w.load(items, "ptr", RECORDS, tag=note), w.add(w.mul(i, Record(type.fields).size), HEADER))
