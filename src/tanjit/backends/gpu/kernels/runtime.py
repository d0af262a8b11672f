"""The functions that the emitter calls for memory, as a device runs them.

A heap is a range of the arena that one work-item at a time allocates from, with a free list for each power of two.
When it is full the allocation fails, and the host runs the call again with a larger one.
"""

from __future__ import annotations

from collections.abc import Callable

from tanjit.backends.gpu import layout
from tanjit.backends.gpu.writer import ARENA, HEAP, KernelModule
from tanjit.backends.llvm import heap
from tanjit.backends.llvm.text import NO, YES, V, Variable, Writer, literal
from tanjit.backends.llvm.values import HEADER

_SIZE, _BUFFER = V("%size", "i64"), V("%buffer", "i64")
_COUNT, _CLASS, _NEXT = 0, 8, 16
"""Places in the header of a buffer."""
_CLASSES = (layout.HEAP_HEADER - layout.FREE_LISTS) // 8


def open_heap(w: Writer, start: V, size: V) -> None:
    w.store(start, w.add(start, layout.HEAP_HEADER), layout.TOP)
    w.store(start, w.add(start, size), layout.END)
    with w.counting(literal(0), literal(_CLASSES)) as k:
        w.store(_free_list(w, start, k), literal(0))


def _free_list(w: Writer, start: V, size_class: V) -> V:
    return w.add(w.add(start, layout.FREE_LISTS), w.mul(size_class, 8))


def _allocate(w: Writer) -> None:
    def give_up_unless(condition: V) -> None:
        with w.when(w.invert(condition)):
            w.store(literal(layout.WANTED), _SIZE)
            w.leave("ret i64 0")

    end = w.load(HEAP, "i64", layout.END)
    give_up_unless(w.compare("ult", _SIZE, w.sub(end, HEAP)))
    size_class = w.sub(64, w.call("llvm.ctlz.i64", "i64", w.intrinsic("umax", w.sub(_SIZE, 1), 63), NO))
    size_class = w.select(w.compare("eq", _SIZE, 0), 6, size_class)
    free = _free_list(w, HEAP, size_class)
    buffer = Variable(w, w.load(free, "i64"))
    is_new = w.compare("eq", buffer.get(), 0)
    with w.when(w.invert(is_new)):
        w.store(free, w.load(buffer.get(), "i64", _NEXT))
    with w.when(is_new):
        buffer.set(w.load(HEAP, "i64", layout.TOP))
        top = w.add(buffer.get(), w.add(w.binary("shl", 1, size_class), HEADER))
        give_up_unless(w.compare("ule", top, end))
        w.store(HEAP, top, layout.TOP)
    w.store(buffer.get(), literal(1), _COUNT)
    w.store(buffer.get(), size_class, _CLASS)
    w.do(f"ret {buffer.get()}")


def _free(w: Writer) -> None:
    free = _free_list(w, HEAP, w.load(_BUFFER, "i64", _CLASS))
    w.store(_BUFFER, w.load(free, "i64"), _NEXT)
    w.store(free, _BUFFER)
    w.do("ret void")


def _grow(w: Writer) -> None:
    """Make room in the list `%buffer` for more records of `%size` bytes."""
    length, old = heap.length(w, _BUFFER), w.load(_BUFFER, "i64", heap.RECORDS)
    capacity = w.intrinsic("smax", w.mul(length, 2), 8)
    new = w.call("tj_allocate", "i64", HEAP, w.mul(capacity, _SIZE))
    with w.when(w.compare("eq", new, 0)):
        w.leave(f"ret {NO}")
    with w.counting(literal(0), w.binary("lshr", w.add(w.mul(length, _SIZE), 7), 3)) as k:
        at = w.add(w.mul(k, 8), HEADER)
        w.store(w.add(new, at), w.load(w.add(old, at), "i64"))
    with w.when(w.compare("ne", old, 0)):
        w.call("tj_free", "void", HEAP, old)
    w.store(_BUFFER, new, heap.RECORDS)
    w.store(_BUFFER, capacity, heap.CAPACITY)
    w.do(f"ret {YES}")


_FUNCTIONS: dict[str, tuple[str, list[V], Callable[[Writer], None]]] = {
    "tj_grow": ("i1", [_BUFFER, _SIZE], _grow),
    "tj_allocate": ("i64", [_SIZE], _allocate),
    "tj_free": ("void", [_BUFFER], _free),
}


def define(module: KernelModule) -> None:
    """Those that the module calls."""
    for name, (result, parameters, build) in _FUNCTIONS.items():
        if name in module.declarations:
            module.helper(name, result, [ARENA, HEAP, *parameters], build, "")
