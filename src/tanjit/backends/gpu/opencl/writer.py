"""The dialect that LLVM's SPIR-V target takes, with OpenCL's built-in functions.

A truth value is widened before it is used as a number, since SPIR-V's has no bits.
"""

from __future__ import annotations

from tanjit.backends.gpu.writer import KernelWriter
from tanjit.backends.llvm.text import Operand, V, Writer, literal

_MANGLED = {"half": "Dh", "float": "f", "double": "d", "i32": "i", "i64": "l"}
_EXTENSIONS = {"double": "cl_khr_fp64", "half": "cl_khr_fp16", "atom_cmpxchg": "cl_khr_int64_base_atomics"}


class OpenCLWriter(KernelWriter):
    convention = "spir_kernel"
    built_in = frozenset({
        *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "pow", "cbrt", "hypot", "erf", "erfc"),
        *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
        *("tgamma", "lgamma", "logb", "ldexp", "remainder", "fmod"),
    })  # fmt: skip

    def divergent(self, counter: V) -> V:
        """Times a one that the driver can't see, so that it knows nothing of the step from one work-item to the next.

        Intel's runtime for CPUs has two faults with indices that count down under a branch. It loses stores there. And
        it takes the branch for a bound on the work-items, after which the module's later kernels do nothing.
        """
        return self.mul(counter, self.intrinsic("umin", V("%launch", "i64"), 1))

    def fixed_group(self, side: int) -> str:
        return "!reqd_work_group_size " + self.module.node(f"i32 {side}, i32 {side}, i32 1")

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

    def _widened(self, *operands: Operand) -> list[V]:
        return [self.convert("zext", x, "i32") if x.element == "i1" else x for x in self.alike(*operands)]

    def binary(self, op: str, a: Operand, b: Operand) -> V:
        x, y = self.alike(a, b)
        return self.call("fmod", x.element, x, y) if op == "rem" else super().binary(op, x, y)

    def compare(self, predicate: str, a: Operand, b: Operand) -> V:
        return super().compare(predicate, *self._widened(a, b))

    def convert(self, op: str, x: V, element: str) -> V:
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

    # Built-in functions

    def builtin(self, name: str, signature: str, result: str, *args: V) -> V:
        """One of OpenCL's functions. `signature` is that of its parameters, as C++ mangles it."""
        return Writer.call(self, f"_Z{len(name)}{name}{signature}", result, *args, attributes="convergent")

    def math(self, name: str, result: str, *args: V) -> V:
        return self.builtin(name, "".join(_MANGLED[x.element] for x in args), result, *args)

    def ask(self, name: str, dimension: int) -> V:
        return self.builtin(f"get_{name}", "j", "i64", literal(dimension, "i32"))

    def barrier(self) -> None:
        self.builtin("barrier", "j", "void", literal(1, "i32"))

    def atomic(self, name: str, address: V, *operands: V) -> V:
        element = operands[0].element
        letter, prefix = _MANGLED[element], "atom" if element == "i64" else "atomic"
        signature = f"PU3AS1V{letter * (1 + len(operands))}"
        return self.builtin(f"{prefix}_{name}", signature, element, self._pointer(address, 0), *operands)
