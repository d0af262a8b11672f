"""Calls that never overflow the stack, on any thread. `stacks.ll` does the rest.

A program that recurses, or whose frames are large, runs on a segment of stack that is our own. Each recursive call
measures how much of the segment is used, and goes on to another when it is full. So only the count of calls limits
a recursion, as in Python. Other programs run on the thread's stack, and pay nothing.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from tanjit.backends.cpu.functions import FunctionEmitter, return_if_failed
from tanjit.backends.llvm.effort import Effort
from tanjit.backends.llvm.heap import CONTEXT, DEPTH, SEGMENT
from tanjit.backends.llvm.text import Module, V, Variable, Writer, literal
from tanjit.core.faults import MAX_DEPTH, TOO_DEEP
from tanjit.errors import Position

_SPAN = 8 * 2**20
"""The bytes of a segment in which recursive calls may start."""
_SMALL_FRAMES = 8 * 2**10
"""Python's threads have a stack of 32 KB at least."""
_ARGUMENTS, _FRAMES = V("%arguments", "ptr"), V("@frames", "ptr")


def _deepest(w: Writer) -> V:
    return w.module.external("tj_deepest", "i64")


def has_large_frames(module: Module) -> bool:
    return _frames(module) > _SMALL_FRAMES


def _frames(module: Module) -> int:
    """With the least effort, LLVM spills up to about a byte for each line."""
    quick = (module.definitions.get(name, "") for name, effort in module.efforts.items() if effort is Effort.NONE)
    return _frame_bytes(module.definitions.values()) + max((text.count("\n") for text in quick), default=0)


def call_main(w: Writer, arguments: Sequence[V], refusal: V) -> V:
    """The status of `@main` on a segment, or `refusal` if there is none. All the other functions must be defined."""
    frames = 2 * _frames(w.module)  # a call starts inside its caller's frame
    w.module.definitions["frames"] = f"{_FRAMES.text} = private constant i64 {frames}"
    return _on_segment(w, "main", arguments, refusal)


def define_entry(w: Writer, parameters: Sequence[V], attributes: str) -> None:
    """It calls Python, so it stays on the thread's stack. With hundreds of arguments, it first looks for room there."""
    module, text = w.module, w.define("ptr @entry", parameters, attributes)
    if (frame := 3 * _frame_bytes([text])) > _SMALL_FRAMES:  # it spills more than it allocates
        module.definitions["entry.large"] = w.define("internal ptr @entry.large", parameters, attributes or "noinline")
        w = module.writer()
        with w.when(w.call("tj_has_room_for_python", "i1", literal(frame))):
            w.leave(f"ret {w.call('entry.large', 'ptr', *parameters)}")
        w.do("ret ptr null")
        text = w.define("ptr @entry", parameters)
    module.definitions["entry"] = text


def read_recursion_limit(w: Writer) -> None:
    """While the GIL is held."""
    limit = w.convert("sext", w.call("Py_GetRecursionLimit", "i32"), "i64")
    w.store(_deepest(w), w.intrinsic("smax", limit, MAX_DEPTH))


def call_recursive(e: FunctionEmitter, name: str, arguments: Sequence[V], position: Position) -> None:
    w = e.w
    depth = w.load(CONTEXT, "i64", DEPTH)
    e.check(w.compare("slt", depth, w.load(_deepest(w), "i64")), TOO_DEEP, position)
    w.store(CONTEXT, w.add(depth, 1), DEPTH)
    # A chunk of a parallel loop may run on another thread. The difference is then out of range, either way.
    used = w.sub(w.load(CONTEXT, "i64", SEGMENT), w.convert("ptrtoint", w.call("llvm.stacksave.p0", "ptr"), "i64"))
    has_room, status = w.compare("ult", used, _SPAN), Variable(w, literal(0, "i32"))
    direct, full, done = w.name("direct"), w.name("full"), w.name("done")
    w.fork(has_room, direct, full, likely=True)
    w.place(direct)
    status.set(w.call(name, "i32", *arguments))
    w.jump(done)
    w.place(full)
    status.set(_on_segment(w, name, arguments, e.status(len(e.unit.sites))))
    w.jump(done)
    w.place(done)
    return_if_failed(w, status.get())
    w.store(CONTEXT, depth, DEPTH)


def _on_segment(w: Writer, name: str, arguments: Sequence[V], refusal: V) -> V:
    """The arguments are packed out of line, which keeps them out of the caller's frame."""
    parameters = [V(f"%p{k}", x.element) for k, x in enumerate(arguments)]
    status = V("%refusal", "i32")

    def unpack(w: Writer) -> None:
        w.do(f"ret {w.call(name, 'i32', *(w.load(_ARGUMENTS, x.element, 8 * k) for k, x in enumerate(parameters)))}")

    def pack(w: Writer) -> None:
        packed = w.spill(f"[{8 * len(parameters)} x i8]", parameters)
        function = V("@" + w.module.helper(f"{name}.unpacked", "i32", [_ARGUMENTS], unpack, "noinline"), "ptr")
        w.do(f"ret {w.call('tj_on_segment', 'i32', parameters[0], function, packed, w.load(_FRAMES, 'i64'), status)}")

    switch = w.module.helper(f"{name}.on_segment", "i32", [*parameters, status], pack, "noinline")
    return w.call(switch, "i32", *arguments, refusal)


def _frame_bytes(functions: Iterable[str]) -> int:
    """Of all together, but for spilled registers, which are few since long functions are cut."""
    sizes = (re.findall(r"= alloca \[(\d+) x (\w+)\]", text) for text in functions)
    return sum(int(count) * (1 if element == "i8" else 8) for found in sizes for count, element in found)
