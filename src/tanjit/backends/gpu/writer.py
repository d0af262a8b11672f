"""LLVM text for a device, so that the scalar emitter can write kernels. A dialect adds its built-in functions.

What the emitter takes for a pointer is an offset into the arena here.
"""

from __future__ import annotations

from abc import ABC, abstractmethod

from tanjit.backends.gpu import layout, math
from tanjit.backends.llvm import arithmetic
from tanjit.backends.llvm.heap import CONTEXT
from tanjit.backends.llvm.text import NULL, Module, Operand, V, Variable, Writer, bits, literal
from tanjit.core import elementwise as ew
from tanjit.core.target import Target
from tanjit.core.types import DType
from tanjit.errors import CompileError, Position

GLOBAL, LOCAL = "ptr addrspace(1)", "ptr addrspace(3)"
ARENA, HEAP = V("%arena", GLOBAL), V("%context", "i64")

_OFFSETS = {NULL: literal(0), CONTEXT: HEAP, V("@tj_zeros", "ptr"): literal(layout.ZEROS)}


def plain(x: V) -> V:
    """The offset for a pointer that the emitter knows by name."""
    return _OFFSETS.get(x, x) if x.element == "ptr" else x


class KernelModule(Module):
    def __init__(self, target: Target, dialect: type[KernelWriter], *, labelled: bool = False) -> None:
        super().__init__(target, labelled=labelled)
        self.dialect = dialect
        self.position: Position = ()
        self.extensions: dict[str, Position] = {}
        """Those that a device must have, each with the first line that needs it."""

    def writer(self) -> KernelWriter:
        return self.dialect(self)

    def local_memory(self, name: str, element: str, count: int) -> V:
        self.declarations[name] = f"@{name} = internal addrspace(3) global [{count} x {element}] undef, align 128"
        return V(f"@{name}", LOCAL)

    def __str__(self) -> str:
        self.declarations.pop("tj_zeros", None)
        return super().__str__()


class KernelWriter(Writer, ABC):
    module: KernelModule
    convention: str
    """The calling convention of a kernel."""

    built_in: frozenset[str] = frozenset()
    """The functions of the C library that `math` gives. The others are ours."""
    narrows_indices = False
    """Whether offsets take 32 bits where they fit."""
    warp = 1
    """So many neighbouring work-items of a group can `shuffle`."""

    def math(self, name: str, result: str, *args: V) -> V:
        raise NotImplementedError

    def shuffle(self, x: V, lane: V, lanes: V) -> V:
        """The `x` of another `lane` of this warp. All its `lanes` must call it, which in a small group are fewer."""
        raise NotImplementedError

    @abstractmethod
    def ask(self, name: str, dimension: int) -> V:
        """The work-item's `global_id`, `local_id` or `group_id`, or the `global_size`, `local_size` or `num_groups`."""

    @abstractmethod
    def barrier(self) -> None:
        """Wait for the group, and for what it wrote to local memory."""

    @abstractmethod
    def atomic(self, name: str, address: V, *operands: V) -> V:
        """An `add`, a `min` or a `cmpxchg` of integers. It gives what was there."""

    def update(self, by: str, address: V, x: V, dtype: DType) -> None:
        """Combine a real number of 32 or 64 bits into memory, atomically."""
        whole = f"i{bits(x.element)}"
        seen, again, done = Variable(self, self.load(address, whole)), self.name("swap"), self.name("swapped")
        self.jump(again)
        self.place(again)
        old = seen.get()
        new = arithmetic.emit(self, ew.TABLE[by], dtype, [self.convert("bitcast", old, x.element), x])
        new = self.convert("bitcast", new, whole)
        with self.when(self.compare("ne", new, old)):  # most terms of a maximum change nothing
            seen.set(self.atomic("cmpxchg", address, old, new))
        self.fork(self.compare("eq", seen.get(), old), done, again)
        self.place(done)

    def divergent(self, counter: V) -> V:
        """A work-item's iteration, in a kernel where they take different ways by more than their bounds."""
        return counter

    def fixed_group(self, side: int) -> str:
        """The attributes of a kernel whose groups are all this square."""
        return ""

    def at(self, position: Position) -> None:
        super().at(position)
        self.module.position = position or self.module.position

    def alike(self, *operands: Operand, width: int = 1) -> list[V]:
        return super().alike(*(plain(x) if isinstance(x, V) else x for x in operands), width=width)

    def convert(self, op: str, x: V, element: str) -> V:
        return x if element == "ptr" else super().convert(op, x, element)

    def call(self, name: str, result: str, *args: V, width: int = 1, attributes: str = "") -> V:
        if name in self.built_in:
            return self.math(name, result, *args)
        if name in math.LIBRARY:
            return math.call(self, name, *args)
        if name.startswith("tj_"):
            return super().call(name, "i64" if result == "ptr" else result, ARENA, *map(plain, args))
        if not name.startswith("llvm.") and name not in self.module.definitions:
            remedy = "Use backend='cpu' for the function that needs it."
            raise CompileError(f"the device has no scipy.{name}", remedy, self.module.position)
        return super().call(name, result, *args)

    def alloca(self, type: str) -> V:
        return super().alloca({"ptr": "i64", "[0 x i8]": "i8"}.get(type, type))

    def offset(self, pointer: V, by: V | int) -> V:
        pointer = plain(pointer)
        if pointer.element != "i64":
            return super().offset(pointer, by)
        return pointer if by in (0, literal(0)) else self.add(pointer, by)

    def _pointer(self, address: V, at: int) -> V:
        address = self.offset(address, at)
        return self.let(f"getelementptr i8, {ARENA}, {address}", GLOBAL) if address.element == "i64" else address

    def load(self, pointer: V, element: str, at: int = 0, *, width: int = 1, tag: str = "") -> V:
        element = "i64" if element == "ptr" else element
        return self.let(
            f"load {element}, {self._pointer(pointer, at)}, align {max(bits(element) // 8, 1)}{tag}", element
        )

    def store(self, pointer: V, x: V, at: int = 0, *, tag: str = "") -> None:
        self.do(f"store {plain(x)}, {self._pointer(pointer, at)}, align {max(bits(x.element) // 8, 1)}")
