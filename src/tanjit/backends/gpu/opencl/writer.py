"""LLVM text in the dialect that LLVM's SPIR-V target takes, so that the scalar emitter can write kernels.

What the emitter takes for a pointer is an offset into the arena here, the C library is OpenCL's built-in functions,
and a truth value is widened before it is used as a number, since SPIR-V's has no bits.
"""

from __future__ import annotations

from tanjit.backends.gpu import layout
from tanjit.backends.llvm.heap import CONTEXT
from tanjit.backends.llvm.text import NULL, Module, Operand, V, Writer, bits, literal
from tanjit.core.target import Target
from tanjit.errors import CompileError, Position

GLOBAL, LOCAL = "ptr addrspace(1)", "ptr addrspace(3)"
ARENA, HEAP = V("%arena", GLOBAL), V("%context", "i64")
ON_CPU = "Use backend='cpu' for the function that needs it."

MATH = {
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "pow", "cbrt", "hypot", "erf", "erfc"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
    *("tgamma", "lgamma", "logb", "ldexp", "remainder", "fmod"),
}
"""What OpenCL has of the C library."""
_MANGLED = {"half": "Dh", "float": "f", "double": "d", "i32": "i", "i64": "l"}
_OFFSETS = {NULL: literal(0), CONTEXT: HEAP, V("@tj_zeros", "ptr"): literal(layout.ZEROS)}
_EXTENSIONS = {"double": "cl_khr_fp64", "half": "cl_khr_fp16", "atom_cmpxchg": "cl_khr_int64_base_atomics"}


def plain(x: V) -> V:
    """The offset for a pointer that the emitter knows by name."""
    return _OFFSETS.get(x, x) if x.element == "ptr" else x


class KernelModule(Module):
    def __init__(self, target: Target, *, labelled: bool = False) -> None:
        super().__init__(target, labelled=labelled)
        self.position: Position = ()
        self.extensions: dict[str, Position] = {}
        """Those that a device must have, each with the first line that needs it."""

    def writer(self) -> KernelWriter:
        return KernelWriter(self)

    def local_memory(self, name: str, element: str, count: int) -> V:
        self.declarations[name] = f"@{name} = internal addrspace(3) global [{count} x {element}] undef, align 128"
        return V(f"@{name}", LOCAL)

    def __str__(self) -> str:
        self.declarations.pop("tj_zeros", None)
        return super().__str__()


class KernelWriter(Writer):
    module: KernelModule

    def at(self, position: Position) -> None:
        super().at(position)
        self.module.position = position or self.module.position

    def _note(self, instruction: str) -> None:
        for word, extension in _EXTENSIONS.items():
            if word in instruction:
                self.module.extensions.setdefault(extension, self.module.position)

    def do(self, instruction: str) -> None:
        self._note(instruction)
        super().do(instruction)

    def let(self, instruction: str, element: str, width: int = 1) -> V:
        self._note(instruction)
        return super().let(instruction, element, width)

    # Values

    def alike(self, *operands: Operand, width: int = 1) -> list[V]:
        return super().alike(*(plain(x) if isinstance(x, V) else x for x in operands), width=width)

    def _widened(self, *operands: Operand) -> list[V]:
        return [self.convert("zext", x, "i32") if x.element == "i1" else x for x in self.alike(*operands)]

    def binary(self, op: str, a: Operand, b: Operand) -> V:
        x, y = self.alike(a, b)
        return self.call("fmod", x.element, x, y) if op == "rem" else super().binary(op, x, y)

    def compare(self, predicate: str, a: Operand, b: Operand) -> V:
        return super().compare(predicate, *self._widened(a, b))

    def convert(self, op: str, x: V, element: str) -> V:
        if element == "ptr":
            return x
        if element == "i1" != x.element:
            return self.compare("ne", self.binary("and", x, 1), 0)
        if x.element == "i1" != element:
            return self.select(x, literal(1, element), literal(0, element))
        return super().convert(op, x, element)

    def intrinsic(self, name: str, *operands: Operand) -> V:
        result = super().intrinsic(name, *self._widened(*operands))
        return self.convert("trunc", result, self.alike(*operands)[0].element)

    def overflows(self, op: str, x: V, y: V) -> V:
        z = self.binary(op, x, y)
        if op == "mul":
            return self.compare("ne", self.builtin("mul_hi", "ll", "i64", x, y), self.binary("ashr", z, 63))
        other = self.binary("xor", y, z if op == "add" else x)
        return self.compare("slt", self.both(self.binary("xor", x, z), other), 0)

    # Calls

    def builtin(self, name: str, signature: str, result: str, *args: V) -> V:
        """One of OpenCL's functions. `signature` is that of its parameters, as C++ mangles it."""
        return super().call(f"_Z{len(name)}{name}{signature}", result, *args, attributes="convergent")

    def call(self, name: str, result: str, *args: V, width: int = 1, attributes: str = "") -> V:
        if name in MATH:
            return self.builtin(name, "".join(_MANGLED[x.element] for x in args), result, *args)
        if name.startswith("tj_"):
            return super().call(name, "i64" if result == "ptr" else result, ARENA, *map(plain, args))
        if not name.startswith("llvm.") and name not in self.module.definitions:
            what = f"scipy.{name}" if name.startswith("special.") else f"{name[1:]} of a complex number"
            raise CompileError(f"an OpenCL device has no {what}", ON_CPU, self.module.position)
        return super().call(name, result, *args)

    def ask(self, name: str, dimension: int) -> V:
        """Where this work-item stands, such as its `global_id`."""
        return self.builtin(f"get_{name}", "j", "i64", literal(dimension, "i32"))

    def barrier(self) -> None:
        """Wait for the group, and for what it wrote to local memory."""
        self.builtin("barrier", "j", "void", literal(1, "i32"))

    def atomic(self, name: str, address: V, *operands: V) -> V:
        element = operands[0].element
        letter, prefix = _MANGLED[element], "atom" if element == "i64" else "atomic"
        signature = f"PU3AS1V{letter * (1 + len(operands))}"
        return self.builtin(f"{prefix}_{name}", signature, element, self._pointer(address, 0), *operands)

    # Memory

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
        return self.let(f"load {element}, {self._pointer(pointer, at)}, align {max(bits(element) // 8, 1)}", element)

    def store(self, pointer: V, x: V, at: int = 0, *, tag: str = "") -> None:
        self.do(f"store {plain(x)}, {self._pointer(pointer, at)}, align {max(bits(x.element) // 8, 1)}")
