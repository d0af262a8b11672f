"""Write LLVM IR as text, which is far quicker than building it as objects.

Every name is made up here, so nothing that a user wrote reaches the text but the labels of a `labelled` module.
"""

from __future__ import annotations

import contextlib
import re
import struct
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tanjit.backends.llvm.effort import Effort
from tanjit.core.target import Target
from tanjit.errors import Position, label

FLOATS = {"half": 16, "float": 32, "double": 64}


@dataclass(slots=True, unsafe_hash=True)
class V:
    """An LLVM value: a scalar, or a vector of `width` lanes. It never changes, but a frozen one is slow to make."""

    text: str
    element: str
    width: int = 1

    @property
    def type(self) -> str:
        return vector_type(self.element, self.width)

    @property
    def is_float(self) -> bool:
        return self.element in FLOATS

    def __str__(self) -> str:
        return f"{self.element} {self.text}" if self.width == 1 else f"<{self.width} x {self.element}> {self.text}"


Operand = V | int | float
NULL, YES, NO = V("null", "ptr"), V("true", "i1"), V("false", "i1")


def vector_type(element: str, width: int) -> str:
    return element if width == 1 else f"<{width} x {element}>"


def bits(element: str) -> int:
    return FLOATS.get(element) or (64 if element == "ptr" else int(element[1:]))


def literal(number: float, element: str = "i64", width: int = 1) -> V:
    if type(number) is int and element == "i64" and -(2**63) <= number < 2**63:
        text = str(number)
    elif element == "half":
        text = f"0xH{int(np.float16(number).view(np.uint16)):04X}"
    elif element in FLOATS:
        text = "0x" + struct.pack(">d", np.float32(number) if element == "float" else number).hex()
    elif element == "i1":
        text = "true" if number else "false"
    else:
        half = 2 ** (bits(element) - 1)
        text = str((int(number) + half) % (2 * half) - half)
    return V(text if width == 1 else f"splat ({element} {text})", element, width)


def float_of(x: V) -> float | None:
    """The number in each lane of a literal float or double."""
    found = re.search("0x([0-9a-f]{16})", x.text)
    return struct.unpack(">d", bytes.fromhex(found[1]))[0] if found else None


def int_of(x: V) -> int | None:
    """The number in each lane of a literal int."""
    found = re.fullmatch(r"(?:splat \(i\d+ )?(-?\d+)\)?", x.text)
    return int(found[1]) if found else None


class Module:
    def __init__(self, target: Target, *, labelled: bool = False) -> None:
        self.target = target
        self.labelled = labelled
        """Whether each instruction ends in a comment with its source position. `labels.py` takes those through LLVM."""
        self.is_large = False
        """LLVM's time counts for more than a call at run time, so common code is shared."""
        self.declarations: dict[str, str] = {}
        self.definitions: dict[str, str] = {}
        self.efforts: dict[str, Effort] = {}
        self.metadata: dict[str, int] = {}
        self._numbers: dict[Hashable, int] = {}
        self.objects: dict[str, object] = {}
        """Python objects that the code refers to, by the symbol that stands for the address of each."""

    def writer(self) -> Writer:
        return Writer(self)

    def node(self, contents: str) -> str:
        """A metadata node. `{self}` in it makes it distinct, as a loop's must be."""
        key = contents.replace("{self}", f"!{len(self.metadata)}")
        return f"!{self.metadata.setdefault(key, len(self.metadata))}"

    def external(self, name: str, element: str = "i8") -> V:
        """The address of a variable that is defined elsewhere."""
        self.declarations[name] = f"@{name} = external global {element}"
        return V(f"@{name}", "ptr")

    def helper(
        self,
        name: str,
        result: str,
        parameters: Sequence[V],
        build: Callable[[Writer], None],
        attributes: str = "alwaysinline",
    ) -> str:
        """Define a private function, once."""
        if name not in self.definitions:
            self.definitions[name] = ""
            w = self.writer()
            build(w)
            self.definitions[name] = w.define(f"internal {result} @{name}", parameters, attributes)
        return name

    def name_for(self, prefix: str, key: Hashable) -> str:
        """Of a helper that is written once for each key."""
        return f"{prefix}.{self._numbers.setdefault((prefix, key), len(self._numbers))}"

    def __str__(self) -> str:
        declarations = [text for name, text in self.declarations.items() if name not in self.definitions]
        return "\n".join([*self.definitions.values(), *declarations, *self.nodes(), ""])

    def nodes(self) -> list[str]:
        return [
            f"!{k} = {'distinct ' * contents.startswith(f'!{k},')}!{{{contents}}}"
            for contents, k in self.metadata.items()
        ]


class Writer:
    """One function's body. Operations take Python numbers too, and spread scalars over lanes as needed."""

    def __init__(self, module: Module) -> None:
        self.module, self.count = module, 0
        self.allocas: list[str] = []
        self.scratch_size: int | None = None
        self.lines: list[str] = []
        self.comment = ""
        self.effort = Effort.LIGHT
        self.inlined: list[V] = []
        """The first operand of each elementary function that it has inlined so far."""

    def at(self, position: Position) -> None:
        """What is written next comes from here."""
        if self.module.labelled and position:
            self.comment = f"  ; {label(position)}"

    def deserves(self, effort: Effort) -> None:
        self.effort = max(self.effort, effort)

    def define(self, head: str, parameters: Sequence[V], attributes: str = "") -> str:
        self.module.efforts[head.partition("@")[2]] = self.effort
        scratch = [] if self.scratch_size is None else [f"  %scratch = alloca [{self.scratch_size} x i8], align 16"]
        body = "\n".join([*scratch, *self.allocas, *self.lines])
        return f"define {head}({', '.join(map(str, parameters))}) nounwind {attributes} {{\nstart:\n{body}\n}}\n"

    def essence(self) -> str:
        """The same for bodies that differ only in their arrays: metadata matters only in which accesses share it."""
        nodes: dict[str, str] = {}
        code = re.sub(r"  ; .*", "", self.define("", ()))
        return re.sub(r"!\d+", lambda node: nodes.setdefault(node[0], f"!{len(nodes)}"), code)

    def name(self, prefix: str = "v") -> str:
        self.count += 1
        return f"{prefix}{self.count}"

    def do(self, instruction: str) -> None:
        self.lines.append(f"  {instruction}{self.comment}")

    def let(self, instruction: str, element: str, width: int = 1) -> V:
        self.count += 1
        result = V(f"%v{self.count}", element, width)
        self.lines.append(f"  {result.text} = {instruction}{self.comment}")
        return result

    # Values

    def splat(self, x: V, width: int) -> V:
        if x.width == width:
            return x
        if not x.text.startswith("%"):
            return V(f"splat ({x})", x.element, width)
        type = vector_type(x.element, width)
        one = self.let(f"insertelement {type} poison, {x}, i64 0", x.element, width)
        return self.let(f"shufflevector {one}, {type} poison, <{width} x i32> zeroinitializer", x.element, width)

    def alike(self, *operands: Operand, width: int = 1) -> list[V]:
        given = [x for x in operands if isinstance(x, V)]
        if len(given) == len(operands) == 2 and given[0].width == given[1].width >= width:
            return given
        element, width = given[0].element if given else "i64", max([width, *(x.width for x in given)])
        return [self.splat(x, width) if isinstance(x, V) else literal(x, element, width) for x in operands]

    def binary(self, op: str, a: Operand, b: Operand) -> V:
        x, y = self.alike(a, b)
        prefix = "f" if x.is_float and op in ("add", "sub", "mul", "div", "rem") else ""
        return self.let(f"{prefix}{op} {x}, {y.text}", x.element, x.width)

    def add(self, a: Operand, b: Operand) -> V:
        return self.binary("add", a, b)

    def sub(self, a: Operand, b: Operand) -> V:
        return self.binary("sub", a, b)

    def mul(self, a: Operand, b: Operand) -> V:
        return self.binary("mul", a, b)

    def neg(self, x: V) -> V:
        return self.let(f"fneg {x}", x.element, x.width) if x.is_float else self.sub(0, x)

    def both(self, a: V, b: V) -> V:
        return self.binary("and", a, b)

    def either(self, a: V, b: V) -> V:
        return self.binary("or", a, b)

    def invert(self, x: V) -> V:
        return self.binary("xor", x, -1)

    def compare(self, predicate: str, a: Operand, b: Operand) -> V:
        x, y = self.alike(a, b)
        return self.let(f"{'f' if x.is_float else 'i'}cmp {predicate} {x}, {y.text}", "i1", x.width)

    def select(self, condition: V, a: Operand, b: Operand) -> V:
        x, y = self.alike(a, b, width=condition.width)
        return self.let(f"select {condition}, {x}, {y}", x.element, x.width)

    def convert(self, op: str, x: V, element: str) -> V:
        return x if x.element == element else self.let(f"{op} {x} to {vector_type(element, x.width)}", element, x.width)

    def lane(self, x: V, k: int) -> V:
        return x if x.width == 1 else self.let(f"extractelement {x}, i64 {k}", x.element)

    def from_lanes(self, lanes: Sequence[V]) -> V:
        if len(lanes) == 1:
            return lanes[0]
        result = V("poison", lanes[0].element, len(lanes))
        for k, x in enumerate(lanes):
            result = self.let(f"insertelement {result}, {x}, i64 {k}", x.element, len(lanes))
        return result

    def any(self, mask: V) -> V:
        if mask.width == 1:
            return mask
        return self.compare("ne", self.let(f"bitcast {mask} to i{mask.width}", f"i{mask.width}"), 0)

    # Calls and memory

    def call(self, name: str, result: str, *args: V, width: int = 1, attributes: str = "") -> V:
        type = vector_type(result, width)
        self.module.declarations[name] = (
            f"declare {type} @{name}({', '.join(x.type for x in args)}) nounwind {attributes}"
        )
        instruction = f"call {type} @{name}({', '.join(map(str, args))})"
        if result == "void":
            self.do(instruction)
            return NULL
        return self.let(instruction, result, width)

    def intrinsic(self, name: str, *operands: Operand) -> V:
        xs = self.alike(*operands)
        return self.call(f"llvm.{name}.{suffix(xs[0])}", xs[0].element, *xs, width=xs[0].width)

    def overflows(self, op: str, x: V, y: V) -> V:
        """Whether an `add`, a `sub` or a `mul` of two signed i64 does."""
        x, y = self.alike(x, y)
        pair = self.call(f"llvm.s{op}.with.overflow.{suffix(x)}", f"{{{x.type}, {vector_type('i1', x.width)}}}", x, y)
        return self.let(f"extractvalue {pair}, 1", "i1", x.width)

    def alloca(self, type: str) -> V:
        slot = V(f"%{self.name()}", "ptr")
        self.allocas.append(f"  {slot.text} = alloca {type}, align 16")
        return slot

    def spill(self, type: str, words: Sequence[V]) -> V:
        """A slot that holds them, eight bytes apart."""
        slot = self.alloca(type)
        for k, x in enumerate(words):
            self.store(slot, x, 8 * k)
        return slot

    def scratch(self, size: int) -> V:
        """Room in the frame for one statement alone. All share it, which keeps the frame small."""
        self.scratch_size = max(self.scratch_size or 0, size)
        return V("%scratch", "ptr")

    def offset(self, pointer: V, by: V | int) -> V:
        step = by if isinstance(by, V) else literal(by)
        if step.text == "0":
            return pointer
        return self.let(f"getelementptr i8, {pointer}, {step}", pointer.element, max(pointer.width, step.width))

    def load(self, pointer: V, element: str, at: int = 0, *, width: int = 1, tag: str = "") -> V:
        return self.let(f"load {vector_type(element, width)}, {self.offset(pointer, at)}, align 1{tag}", element, width)

    def store(self, pointer: V, x: V, at: int = 0, *, tag: str = "") -> None:
        self.do(f"store {x}, {self.offset(pointer, at)}, align 1{tag}")

    # Control

    def place(self, block: str) -> None:
        self.lines.append(f"{block}:")

    def jump(self, block: str, note: str = "") -> None:
        self.do(f"br label %{block}{note}")

    def fork(self, condition: V, then: str, otherwise: str, likely: bool | None = None) -> None:
        weights = "i32 2000, i32 1" if likely else "i32 1, i32 2000"
        note = "" if likely is None else ", !prof " + self.module.node(f'!"branch_weights", {weights}')
        self.do(f"br {condition}, label %{then}, label %{otherwise}{note}")

    def require(self, condition: V, otherwise: str) -> None:
        self.fork(condition, onward := self.name("ok"), otherwise, likely=True)
        self.place(onward)

    @contextlib.contextmanager
    def when(self, condition: V, likely: bool | None = None) -> Iterator[None]:
        then, done = self.name("then"), self.name("done")
        self.fork(condition, then, done, likely)
        self.place(then)
        yield
        self.jump(done)
        self.place(done)

    def leave(self, instruction: str) -> None:
        """End the block. What is written next is unreachable."""
        self.do(instruction)
        self.place(self.name("after"))

    @contextlib.contextmanager
    def counting(self, start: V, stop: V, note: str = "", *, is_hot: bool = True) -> Iterator[V]:
        if is_hot:
            self.deserves(Effort.FULL)
        counter, head, body, done = Variable(self, start), self.name("head"), self.name("body"), self.name("done")
        self.jump(head)
        self.place(head)
        i = counter.get()
        self.fork(self.compare("slt", i, stop), body, done)
        self.place(body)
        yield i
        counter.set(self.binary("add nsw", i, 1))
        self.jump(head, note)
        self.place(done)


class Variable:
    """A stack slot, which LLVM turns into SSA."""

    def __init__(self, w: Writer, first: V) -> None:
        self.w, self.like, self.slot = w, first, w.alloca(first.type)
        self.set(first)

    def set(self, x: V) -> None:
        self.w.store(self.slot, x)

    def get(self) -> V:
        return self.w.load(self.slot, self.like.element, width=self.like.width)


def suffix(x: V) -> str:
    element = "p0" if x.element == "ptr" else f"f{FLOATS[x.element]}" if x.is_float else x.element
    return element if x.width == 1 else f"v{x.width}{element}"
