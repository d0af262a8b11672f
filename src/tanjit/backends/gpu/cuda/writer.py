"""The dialect that LLVM's NVPTX target takes. It calls no library.

CUDA allows only 65,535 groups along y and along z, so the driver launches a larger grid in slabs. A kernel's first
parameters say where its slab lies.
"""

from __future__ import annotations

from collections.abc import Sequence

from tanjit.backends.gpu.writer import KernelWriter
from tanjit.backends.llvm import arithmetic
from tanjit.backends.llvm.text import YES, Operand, V, bits, int_of, literal
from tanjit.core import elementwise as ew
from tanjit.core.types import FLOAT, DType

SLAB = {(name, d): V(f"%{name}.{d}", "i32") for name in ("first_group", "num_groups") for d in (1, 2)}
_REGISTERS = {"local_id": "tid", "local_size": "ntid", "group_id": "ctaid", "num_groups": "nctaid"}
_ATOMIC = 'syncscope("device") monotonic'
_SAFE_FROM_FLUSHING = 2.0**-100
"""The atomic sum of float32 takes denormals for zero. Beside a term of this size they are lost anyway."""


class PTXWriter(KernelWriter):
    convention = "ptx_kernel"
    narrows_indices = True
    warp = 32

    def define(self, head: str, parameters: Sequence[V], attributes: str = "") -> str:
        slab = SLAB.values() if head.startswith(self.convention) else ()
        return super().define(head, [*slab, *parameters], attributes)

    def binary(self, op: str, a: Operand, b: Operand) -> V:
        x, y = self.alike(a, b)
        if op in ("shl", "lshr") and x.element == "i64" and int_of(y) is None:
            # LLVM 22 drops a test of the amount for PTX's own clamp, which sees only the low 32 bits of it.
            y = self.binary("and", y, 63)
        if op != "rem":
            return super().binary(op, x, y)
        rest: V = arithmetic.emit(self, ew.FMOD, FLOAT, [x, y], YES)  # the target's own `frem` is not exact
        return rest

    def ask(self, name: str, dimension: int) -> V:
        if name.startswith("global"):
            groups = self.ask("group_id" if name == "global_id" else "num_groups", dimension)
            items = self.mul(groups, self.ask("local_size", dimension))
            return self.add(items, self.ask("local_id", dimension)) if name == "global_id" else items
        register = f"llvm.nvvm.read.ptx.sreg.{_REGISTERS[name]}.{'xyz'[dimension]}"
        found = SLAB.get((name, dimension)) or self.call(register, "i32")
        if name == "group_id" and dimension:
            found = self.add(found, SLAB["first_group", dimension])
        return self.convert("zext", found, "i64")

    def barrier(self) -> None:
        self.call("llvm.nvvm.barrier.cta.sync.aligned.all", "void", literal(0, "i32"))

    def shuffle(self, x: V, lane: V, lanes: V) -> V:
        members = self.convert("trunc", self.sub(self.binary("shl", 1, lanes), 1), "i32")
        lane, last = self.convert("trunc", lane, "i32"), literal(self.warp - 1, "i32")
        whole = f"i{bits(x.element)}"
        mine, theirs = self.convert("zext", self.convert("bitcast", x, whole), "i64"), literal(0)
        for shift in range(0, bits(x.element), 32):
            word = self.convert("trunc", self.binary("lshr", mine, shift), "i32")
            word = self.call("llvm.nvvm.shfl.sync.idx.i32", "i32", members, word, lane, last)
            theirs = self.binary("or", theirs, self.binary("shl", self.convert("zext", word, "i64"), shift))
        return self.convert("bitcast", self.convert("trunc", theirs, whole), x.element)

    def atomic(self, name: str, address: V, *operands: V) -> V:
        pointer, element = self._pointer(address, 0), operands[0].element
        if name != "cmpxchg":
            return self.let(f"atomicrmw {name} {pointer}, {operands[0]} {_ATOMIC}", element)
        swap = self.let(f"cmpxchg {pointer}, {operands[0]}, {operands[1]} {_ATOMIC} monotonic", f"{{{element}, i1}}")
        return self.let(f"extractvalue {swap}, 0", element)

    def update(self, by: str, address: V, x: V, dtype: DType) -> None:
        name = "fadd" if x.is_float else "add"
        if by != "add":
            super().update(by, address, x, dtype)
        elif x.element == "float":
            is_tiny = self.compare("olt", self.intrinsic("fabs", x), _SAFE_FROM_FLUSHING)
            with self.when(is_tiny, likely=False):
                super().update(by, address, x, dtype)
            with self.when(self.invert(is_tiny)):
                self.atomic(name, address, x)
        else:
            self.atomic(name, address, x)
