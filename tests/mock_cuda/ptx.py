"""Translate PTX to LLVM IR for the host, one instruction at a time. An unknown instruction is an error.

A thread's registers lie in its record, so a kernel can return at a barrier or a shuffle and be resumed. Every access
is checked for its alignment, and one of global memory for its bounds.
"""

import functools
import re

from tanjit.backends.llvm.text import V, bits, literal

THREAD, PARAMETERS = V("%thread", "ptr"), V("%parameters", "ptr")
SPECIAL = {
    f"%{name}.{axis}": 8 * (3 * k + d)
    for k, name in enumerate(("tid", "ntid", "ctaid", "nctaid"))
    for d, axis in enumerate("xyz")
}
RESUME, STATUS, OFFERED, SOURCE, MEMBERS, RECEIVED, CARRY, FRAME = range(96, 160, 8)
READY, SHUFFLING, AT_BARRIER, DONE = range(4)
"""Places in a thread's record, and its states."""

MAY_FUSE = False
"""Whether the PTX may leave it to the assembler to fuse a product with a sum, as nvcc's does."""

_FLOATS = {"f16": "half", "f32": "float", "f64": "double"}
_TYPE = re.compile(r"[bsuf]\d+|pred")
_FUNCTION = re.compile(r"\.(entry|func)\s+(?:\(([^()]*)\)\s*)?([\w$]+)\s*\(([^()]*)\)[^{};]*\{\n(.*?)\n\}", re.S)
_VARIABLE = re.compile(r"\.(?:param|local|shared)\b.*?\.[bsuf](\d+) .*?([\w$]+)(?:\[(\d+)\])?\s*$")
_WHOLE = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
_PLAIN = {"add", "sub", "mul", "and", "or", "xor"}


def _variable(declaration):
    size, name, count = _VARIABLE.match(declaration.strip()).groups()
    return name, int(size) // 8 * int(count or 1)


def _members(operand):
    return operand.strip("{}").replace(" ", "").split(",")


def _element(type):
    return _FLOATS.get(type) or ("i1" if type == "pred" else f"i{type[1:]}")


def translate(ptx, module):
    """Define its functions. Gives each kernel's sizes of parameters and of a thread's record."""
    ptx, kernels = re.sub(r"//.*", "", ptx), {}
    shared = dict(map(_variable, re.findall(r"\.shared \.align[^;]*", ptx)))
    for name, size in shared.items():
        module.declarations[name] = f"@{name} = internal global [{size} x i8] zeroinitializer, align 128"
    for kind, result, name, parameters, body in _FUNCTION.findall(ptx):
        declared = [_variable(x) for x in (result, *parameters.split(",")) if x.strip()]
        f = _Function(module, shared, is_kernel=kind == "entry")
        f.define(name, [name for name, _ in declared], body)
        if f.is_kernel:
            kernels[name] = [size for _, size in declared], f.size
    return kernels


class _Function:
    def __init__(self, module, shared, is_kernel):
        self.w, self.is_kernel = module.writer(), is_kernel
        self.frame, self.size = (THREAD, FRAME) if is_kernel else (V("%scratch", "ptr"), 0)
        self.places = {name: (V(f"@{name}", "ptr"), 0) for name in shared} | {
            x: (THREAD, at) for x, at in SPECIAL.items()
        }
        self.tables, self.resumptions = {}, ["first"]

    def define(self, name, parameters, body):
        w, given = self.w, [V(f"%p{k}", "ptr") for k in range(len(parameters))]
        self.places |= {x: (PARAMETERS, 8 * k) if self.is_kernel else (given[k], 0) for k, x in enumerate(parameters)}
        w.jump("resume")
        w.place("first")
        for statement in re.sub(r"^([\w$]+):", r"\1:;", body, flags=re.M).split(";"):
            if statement := " ".join(statement.lstrip("{} \t\n").split()):
                self.statement(statement)
        w.do("unreachable")
        w.place("resume")
        cases = " ".join(f"i64 {k}, label %{label}" for k, label in enumerate(self.resumptions[1:], 1))
        w.do(f"switch {w.load(THREAD, 'i64', RESUME)}, label %first [{cases}]")
        self.size += -self.size % 16
        if not self.is_kernel:
            w.scratch(self.size)
        w.module.definitions[name] = w.define(f"i64 @{name}", [THREAD, *([PARAMETERS] if self.is_kernel else given)])

    def reserve(self, name, size):
        self.size += -self.size % (16 if size > 8 else 8)
        self.places[name] = self.frame, self.size
        self.size += size

    def statement(self, text):
        w = self.w
        if text.endswith(":"):
            w.jump(text[:-1])
            w.place(text[:-1])
        elif text.startswith((".param", ".local")):
            self.reserve(*_variable(text))
        elif table := re.match(r"(\S+): \.branchtargets (.*)", text):
            self.tables[table[1]] = _members(table[2])
        elif guard := re.match(r"@(!?)(%\w+) (.*)", text):
            with w.when(w.binary("xor", self.get(guard[2], "pred"), bool(guard[1]))):
                self.statement(guard[3])
        elif not text.startswith((".reg", ".shared", ".pragma")):
            opcode, _, rest = text.partition(" ")
            name, *suffixes = opcode.split(".")
            self.types = [x for x in suffixes if _TYPE.fullmatch(x)]
            self.modes = [x for x in suffixes if x not in self.types]
            assert not {"approx", "ftz", "full", "sat", "rz", "rm", "rp"} & {*self.modes}, f"{opcode} is not exact"
            self.type = self.types[-1] if self.types else ""
            operands = re.findall(r"\{[^}]*\}|\([^)]*\)|[^,\s]+", rest)
            if special := getattr(self, f"_{name}", None):
                special(*operands)
            else:
                self.set(operands[0], self.arithmetic(name, *operands[1:]))

    # Operands

    def pointer(self, name):
        if name not in self.places:
            self.reserve(name, 8)
        return self.w.offset(*self.places[name])

    def get(self, text, type=None):
        w, element = self.w, _element(type or self.type)
        whole = f"i{bits(element)}"
        if text[0] in "-0123456789":
            x = literal(int(text[2:].rstrip("U"), 16) if text[:2] in ("0d", "0f", "0x") else int(text), whole)
        elif text.startswith("{"):
            parts = _members(text)
            size = bits(element) // len(parts)
            wide = (w.convert("zext", self.get(part, f"b{size}"), whole) for part in parts)
            x = functools.reduce(w.either, (w.binary("shl", part, k * size) for k, part in enumerate(wide)))
        elif text.startswith("%"):
            x = w.convert("trunc", w.load(self.pointer(text), "i64"), whole)
        else:
            x = w.convert("ptrtoint", self.pointer(text), whole)
        return w.convert("bitcast", x, element)

    def set(self, text, x, signed=False):
        w = self.w
        x = w.convert("bitcast", x, f"i{bits(x.element)}")
        parts = _members(text)
        size = bits(x.element) // len(parts)
        for k, part in enumerate(parts):
            piece = w.convert("trunc", w.binary("lshr", x, k * size), f"i{size}") if len(parts) > 1 else x
            w.store(self.pointer(part), w.convert("sext" if signed else "zext", piece, "i64"))

    @property
    def is_signed(self):
        return self.type[0] == "s"

    def widened(self, x, size):
        return self.w.convert("sext" if self.is_signed else "zext", x, f"i{size}")

    # Arithmetic

    def arithmetic(self, name, *operands):
        w, kind = self.w, "f" if self.type[0] == "f" else "s" if self.is_signed else "u"
        if name in ("mul", "mad") and kind != "f":
            size = int(self.type[1:])
            product = w.mul(*(self.widened(self.get(x), 2 * size) for x in operands[:2]))
            if "wide" not in self.modes:
                product = w.convert("trunc", w.binary("lshr", product, size * ("hi" in self.modes)), f"i{size}")
            return w.add(product, self.get(operands[2], f"b{bits(product.element)}")) if name == "mad" else product
        x, *rest = xs = list(map(self.get, operands))
        if name in ("addc", "subc") or "cc" in self.modes:
            carry = w.convert("zext", w.load(THREAD, "i64", CARRY), "i128") if name[3:] else 0
            exact = w.binary(name[:3], w.binary(name[:3], *(w.convert("zext", z, "i128") for z in xs)), carry)
            if "cc" in self.modes:
                w.store(
                    THREAD,
                    w.convert("trunc", w.binary("and", w.binary("lshr", exact, bits(x.element)), 1), "i64"),
                    CARRY,
                )
            return w.convert("trunc", exact, x.element)
        if name in _PLAIN or (name, kind) == ("div", "f"):
            assert kind != "f" or "rn" in self.modes or MAY_FUSE, "without a rounding mode it may be fused"
            return w.binary(name, *xs)
        match name:
            case "mov" | "cvta":
                return x
            case "div" | "rem":  # a GPU does not trap
                least = w.both(w.compare("eq", x, 1 << bits(x.element) - 1), w.compare("eq", rest[0], -1))
                traps = w.either(w.compare("eq", rest[0], 0), least) if self.is_signed else w.compare("eq", rest[0], 0)
                return w.binary(kind + name, x, w.select(traps, 1, rest[0]))
            case "min" | "max":
                return w.intrinsic(
                    f"{name}{'imum' if 'NaN' in self.modes else 'num'}" if kind == "f" else kind + name, *xs
                )
            case "abs":
                return w.intrinsic("fabs", x) if kind == "f" else w.intrinsic("smax", x, w.neg(x))
            case "neg":
                return w.neg(x)
            case "not":
                return w.invert(x)
            case "rcp":
                return w.binary("div", 1, x)
            case "fma" | "sqrt":
                return w.intrinsic(name, *xs)
            case "copysign":
                return w.intrinsic(name, rest[0], x)
            case "popc":
                return w.intrinsic("ctpop", x)
            case "brev":
                return w.intrinsic("bitreverse", x)
            case "clz":
                return w.call(f"llvm.ctlz.{x.element}", x.element, x, literal(0, "i1"))
            case "shl" | "shr":
                amount, size = w.convert("zext", self.get(operands[1], "u32"), "i128"), bits(x.element)
                op = "shl" if name == "shl" else "ashr" if self.is_signed else "lshr"
                return w.convert(
                    "trunc", w.binary(op, self.widened(x, 128), w.intrinsic("umin", amount, size)), x.element
                )
            case "shf" if "wrap" in self.modes:
                return w.intrinsic(f"fsh{self.modes[0]}", xs[1], x, xs[2])
            case "bfe":
                size, (start, length) = bits(x.element), map(int, operands[1:])
                return w.binary(
                    "ashr" if self.is_signed else "lshr", w.binary("shl", x, size - start - length), size - length
                )
            case "prmt" if not self.modes:
                pair, picks = self.get("{" + ", ".join(operands[:2]) + "}", "b64"), int(operands[2].rstrip("U"), 0)
                result = literal(0, "i32")
                for k in range(4):
                    pick = picks >> 4 * k & 15
                    byte = w.convert("trunc", w.binary("lshr", pair, 8 * (pick & 7)), "i8")
                    byte = w.convert("zext", w.binary("ashr", byte, 7 * (pick >> 3)), "i32")
                    result = w.either(result, w.binary("shl", byte, 8 * k))
                return result
        raise NotImplementedError(f"{name} {self.modes} {self.types}")

    def _setp(self, to, a, b):
        (how,) = self.modes
        if self.type[0] == "f":
            how = {"num": "ord", "nan": "uno"}.get(how) or (f"u{how[:2]}" if how[2:] else f"o{how}")
        elif how not in ("eq", "ne"):
            how = self.type[0] + how
        self.set(to, self.w.compare(how, self.get(a), self.get(b)))

    def _selp(self, to, a, b, condition):
        self.set(to, self.w.select(self.get(condition, "pred"), self.get(a), self.get(b)))

    def _cvt(self, to, source):
        w, x, target = self.w, self.get(source), self.types[0]
        element = _element(target)
        for mode in {*self.modes} & {*_WHOLE}:
            x = w.intrinsic(_WHOLE[mode], x)
        grows = bits(element) > bits(x.element)
        if x.is_float and target[0] != "f":
            x = w.call(f"llvm.fpto{target[0]}i.sat.{element}.{self.type}", element, x)
        elif target[0] == "f":
            x = w.convert(f"{self.type[0]}itofp" if not x.is_float else "fpext" if grows else "fptrunc", x, element)
        else:
            x = self.widened(x, bits(element)) if grows else w.convert("trunc", x, element)
        self.set(to, x, target[0] == "s")

    # Memory

    def address(self, text, count=1):
        w, (base, _, offset) = self.w, text.strip("[]").partition("+")
        address = w.add(self.get(base, "b64"), int(offset or 0))
        if "param" not in self.modes:
            size, is_global = literal(count * int(self.type[1:]) // 8), literal("global" in self.modes, "i1")
            address = w.call("checked", "i64", address, size, is_global)
        return w.convert("inttoptr", address, "ptr")

    def _ld(self, to, source):
        registers, element = _members(to), _element(self.type)
        pointer = self.address(source, len(registers))
        for k, register in enumerate(registers):
            self.set(register, self.w.load(pointer, element, k * bits(element) // 8), self.is_signed)

    def _st(self, to, source):
        xs = list(map(self.get, _members(source)))
        pointer = self.address(to, len(xs))
        for k, x in enumerate(xs):
            self.w.store(pointer, x, k * bits(x.element) // 8)

    def _atom(self, to, place, *operands):
        w, pointer, xs = self.w, self.address(place), list(map(self.get, operands))
        old = w.load(pointer, xs[0].element)
        (name,) = {*self.modes} - {"global", "shared", "relaxed", "gpu"}

        def flushed(x):
            return w.select(w.compare("olt", w.intrinsic("fabs", x), 2.0**-126), w.intrinsic("copysign", 0, x), x)

        if name == "cas":
            new = w.select(w.compare("eq", old, xs[0]), xs[1], old)
        elif self.type == "f32":
            new = flushed(w.add(flushed(old), flushed(xs[0])))
        else:
            new = w.binary(name, old, *xs) if name in _PLAIN else w.intrinsic(self.type[0] + name, old, *xs)
        w.store(pointer, new)
        self.set(to, old)

    # Control

    def _bra(self, label):
        self.w.leave(f"br label %{label}")

    def _brx(self, index, table):
        first, *others = self.tables[table]
        cases = " ".join(f"i32 {k}, label %{label}" for k, label in enumerate(others, 1))
        self.w.leave(f"switch {self.get(index, 'u32')}, label %{first} [{cases}]")

    def _ret(self):
        self.w.leave(f"ret i64 {DONE}")

    def _trap(self):
        self.w.call("checked", "i64", literal(0), literal(1), literal(1, "i1"))

    _exit = _ret

    def _call(self, *operands):
        (name,) = (x for x in operands if not x.startswith("("))
        names = [x for group in operands if group != name for x in re.findall(r"\w+", group)]
        self.w.call(name, "i64", THREAD, *map(self.pointer, names))

    def suspend(self, status):
        assert self.is_kernel
        self.w.store(THREAD, literal(len(self.resumptions)), RESUME)
        self.resumptions.append(self.w.name("resumed"))
        self.w.do(f"ret i64 {status}")
        self.w.place(self.resumptions[-1])

    def _bar(self, number):
        assert (self.modes, number) == (["sync"], "0")
        self.suspend(AT_BARRIER)

    def _shfl(self, to, x, lane, last, members):
        assert self.modes == ["sync", "idx"] and (last == "31" or last.startswith("%"))
        for at, operand in ((OFFERED, x), (SOURCE, lane), (MEMBERS, members)):
            self.w.store(THREAD, self.widened(self.get(operand), 64), at)
        self.suspend(SHUFFLING)
        self.set(to.partition("|")[0], self.w.load(THREAD, "i32", RECEIVED))
