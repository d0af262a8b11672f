"""The first half of the entry point: test every assumption of this version, and unbox its inputs."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from tanjit.backends.cpu.entry import cpython as py
from tanjit.backends.cpu.entry.overlaps import Range, are_apart
from tanjit.backends.llvm import geometry
from tanjit.backends.llvm.arithmetic import Number
from tanjit.backends.llvm.text import NULL, V, Writer, literal
from tanjit.backends.llvm.values import OWNING_OBJECT, Strided, load_element
from tanjit.core.boundary import interface as abi
from tanjit.core.nodes import Program
from tanjit.core.symbolic.affine import INT_MAX, INT_MIN, Affine
from tanjit.core.types import DType, Layout, Ref, c_order

SELF, ARGS, COUNT, NAMES = V("%self", "ptr"), V("%args", "ptr"), V("%count", "i64"), V("%names", "ptr")
MISMATCH = "mismatch"
ARGUMENT_COUNT = 2**62
"""The count of references that an argument's header starts with, which tells it from a buffer of ours."""
_FEW = 8
"""So many arrays or objects are compared in pairs."""
_EQUALS = literal(2, "i32")
_LOOSELY_EQUAL = (tuple, frozenset, float, complex, np.generic)
"""Two equal keys of one such type may still differ, as 0.0 and -0.0 do."""


def load_geometry(w: Writer, array: V, rank: int) -> list[tuple[V, ...]]:
    """The extents and the strides of an `ndarray`."""
    return [
        tuple(w.load(w.load(array, "ptr", at), "i64", 8 * k) for k in range(rank)) for at in (py.EXTENTS, py.STRIDES)
    ]


def array_tests(w: Writer, array: V, descriptor: V, rank: int, dtype: DType) -> Iterator[V]:
    """All hold if an `ndarray` has this rank and dtype. Each is emitted when it is asked for."""
    yield w.compare("eq", w.load(array, "i32", py.RANK), rank)
    yield w.compare("eq", w.load(descriptor, "i8", py.KIND), ord(dtype.kind))
    yield w.compare("eq", w.load(descriptor, "i64", py.ITEM_SIZE), dtype.itemsize)
    yield w.compare("ne", w.load(descriptor, "i8", py.BYTE_ORDER), ord(">" if sys.byteorder == "little" else "<"))


class Unboxer:
    """Every object but those `made` is borrowed, and every failed test jumps to `MISMATCH`."""

    def __init__(self, w: Writer) -> None:
        self.w = w
        self.constants: list[Any] = []
        self._places: dict[int, int] = {}
        self.fetched: dict[abi.Source, V] = {}
        self.types: dict[abi.Source, type] = {}
        self.inputs: list[Any] = []
        self.made: list[V] = []
        self.objects: list[tuple[abi.Source, V]] = []
        """The inputs that are used in place, and so must be kept alive."""

    def drop(self) -> None:
        """Let go of the objects that were made for this call."""
        for slot in self.made:
            self.w.call("Py_DecRef", "void", self.w.load(slot, "ptr"))

    def constant(self, value: Any) -> V:
        k = self._places.setdefault(id(value), len(self.constants))
        if k == len(self.constants):
            self.constants.append(value)
        return self.w.load(SELF, "ptr", py.TUPLE_ITEMS + 8 * k)

    def expect(self, predicate: str, a: V, b: V | int) -> None:
        self.w.require(self.w.compare(predicate, a, b), MISMATCH)

    def run(self, interface: abi.Interface, program: Program) -> None:
        w = self.w
        self.expect("eq", COUNT, interface.argument_count - len(interface.keywords))
        self.expect("ne" if interface.keywords else "eq", NAMES, NULL)
        if interface.keywords:
            self._equal(NAMES, interface.keywords)
        for assumption in interface.assumptions:
            self._test(assumption)
        parameters = program.main.body.parameters
        for atom in program.given_atoms():
            value = self._evaluate(Affine.of(atom))
            self.expect("ule", w.sub(value, atom.low), atom.high - atom.low)
        for guard in program.facts.guards:
            self.expect("sge", self._evaluate(guard), 0)
        self._apart(interface.apart, [x.dtype.itemsize if isinstance(x.type, Ref) else 0 for x in parameters])

    def _apart(self, apart: abi.Apart, sizes: list[int]) -> None:
        w, ranges = self.w, []
        if len(apart.groups) <= _FEW:
            for pair in apart:
                w.require(w.invert(geometry.overlaps(w, *((self.inputs[k], sizes[k]) for k in pair))), MISMATCH)
        elif apart.written:
            for k, group in apart.groups.items():
                start, end = geometry.bounds(w, self.inputs[k], sizes[k])
                end = w.select(geometry.is_empty(w, self.inputs[k]), start, end)
                ranges.append(Range(start, end, group, k in apart.written))
            w.require(are_apart(w, ranges), MISMATCH)

    def _evaluate(self, form: Affine) -> V:
        w, element = self.w, "i64" if form.low >= INT_MIN and form.high <= INT_MAX else "i128"
        total = literal(form.constant, element)
        for atom, k in form.terms.items():
            held = self.inputs[atom.source]
            total = w.add(
                total, w.mul(w.convert("sext", held if atom.axis is None else held.extents[atom.axis], element), k)
            )
        return total

    def fetch(self, source: abi.Source) -> V:
        if isinstance(source, abi.Fixed):
            return self.constant(source.value)
        if source not in self.fetched:
            found = self.fetched[source] = self._look_up(source)
            if not isinstance(source, abi.Argument | abi.Item):
                self.expect("ne", found, NULL)
        return self.fetched[source]

    def _look_up(self, source: abi.Source) -> V:
        w = self.w
        match source:
            case abi.Argument(index):
                return w.load(ARGS, "ptr", 8 * index)
            case abi.Item(of, index):
                is_list = isinstance(of.value, list) if isinstance(of, abi.Fixed) else self.types.get(of) is list
                items = (
                    w.load(self.fetch(of), "ptr", py.LIST_ITEMS)
                    if is_list
                    else w.offset(self.fetch(of), py.TUPLE_ITEMS)
                )
                return w.load(items, "ptr", 8 * index)
            case abi.Entry(of, key):
                return w.call("PyDict_GetItem", "ptr", self.fetch(of), self.constant(key))
            case abi.Contents(of):
                return w.load(self.fetch(of), "ptr", py.PAYLOAD)
            case abi.Computed(of, function):
                self.made.append(slot := w.alloca("ptr"))
                w.allocas.append(f"  store ptr null, {slot}")
                w.store(slot, found := w.call("PyObject_CallOneArg", "ptr", self.constant(function), self.fetch(of)))
                return found
            case abi.Attribute(of, "__code__"):
                return w.call("PyFunction_GetCode", "ptr", self.fetch(of))
        assert isinstance(source, abi.Attribute)
        found = w.call("PyObject_GetAttr", "ptr", self.fetch(source.of), self.constant(sys.intern(source.name)))
        w.call("Py_DecRef", "void", found)  # only stored attributes are read, so their owner keeps them alive
        return found

    def _equal(self, found: V, value: Any) -> None:
        self.expect("eq", self.w.call("PyObject_RichCompareBool", "i32", found, self.constant(value), _EQUALS), 1)

    def _typed(self, source: abi.Source, kind: type) -> V:
        found = self.fetch(source)
        self.expect("eq", self.w.load(found, "ptr", py.TYPE), self.constant(kind))
        self.types[source] = kind
        return found

    def _test(self, assumption: abi.Assumption) -> None:
        w = self.w
        match assumption:
            case abi.Same(source, other, negated):
                self.expect("ne" if negated else "eq", self.fetch(source), self.fetch(other))
            case abi.Typed(source, kind):
                self._typed(source, kind)
            case abi.Sized(source, length):
                self.expect("eq", w.load(self.fetch(source), "i64", py.SIZE), length)
            case abi.Distinct(source, others):
                self._distinct([source, *others])
            case abi.Keyed(source, keys) if not any(isinstance(key, _LOOSELY_EQUAL) for key in keys):
                w.require(w.call("tj_has_keys", "i1", self.fetch(source), self.constant(keys)), MISMATCH)
            case abi.Keyed(source):
                self._test(abi.Passes(source, assumption.holds))
            case abi.Absent(source):
                self.expect("eq", self._look_up(source), NULL)
            case abi.Equal(source, float() | complex() | np.number() as value):
                # By bits: NaN is NaN, and -0.0 is not 0.0.
                raw = np.asarray(value).tobytes()
                found = w.load(self._typed(source, type(value)), f"i{8 * len(raw)}", py.PAYLOAD)
                self.expect("eq", found, int.from_bytes(raw, sys.byteorder))
            case abi.Equal(source, value):
                self._equal(self._typed(source, type(value)), value)
            case abi.Holds(source, contents):
                extents = w.load(self.fetch(source), "ptr", py.EXTENTS)
                for k, n in enumerate(contents.shape):
                    self.expect("eq", w.load(extents, "i64", 8 * k), n)
                data = (w.load(array, "ptr", py.DATA) for array in (self.fetch(source), self.constant(contents)))
                self.expect("eq", w.call("memcmp", "i32", *data, literal(contents.nbytes)), 0)
            case abi.Passes(source, test):
                w.store(operand := w.alloca("ptr"), self.fetch(source))
                answer = w.call("PyObject_Vectorcall", "ptr", self.constant(test), operand, literal(1), NULL)
                w.call("Py_DecRef", "void", answer)
                self.expect("eq", answer, self.constant(True))
            case abi.Input(source, kind, Ref() as ref, writable):
                self.inputs.append(
                    self._array(self._typed(source, kind), ref, writable, isinstance(assumption, abi.Passed))
                )
                self.objects.append((source, self.fetch(source)))
            case abi.Input(source, kind, by_address=True):
                self.inputs.append(w.convert("ptrtoint", self._typed(source, kind), "i64"))
                self.objects.append((source, self.fetch(source)))
            case abi.Input(source, kind, scalar):
                self.inputs.append(self._number(self._typed(source, kind), kind, scalar.dtype))

    def _distinct(self, sources: list[abi.Source]) -> None:
        w = self.w
        objects = list(map(self.fetch, sources))
        if len(objects) > _FEW:
            w.require(are_apart(w, [Range(x, w.offset(x, 1), k, True) for k, x in enumerate(objects)]), MISMATCH)
        else:
            for pair in itertools.combinations(objects, 2):
                self.expect("ne", *pair)

    def _number(self, found: V, kind: type, dtype: DType) -> Number:
        w = self.w
        if kind is bool:
            return w.compare("eq", found, self.constant(True))
        if kind is int:
            value = w.call("PyLong_AsLongLongAndOverflow", "i64", found, overflow := w.alloca("i32"))
            self.expect("eq", w.load(overflow, "i32"), 0)
            return value
        return load_element(w, w.offset(found, py.PAYLOAD), dtype)

    def _array(self, found: V, type: Ref, writable: bool, is_trusted: bool) -> Strided:
        w, rank, size = self.w, len(type.shape), type.dtype.itemsize
        descriptor, flags = w.load(found, "ptr", py.DESCRIPTOR), w.load(found, "i32", py.FLAGS)
        for test in array_tests(w, found, descriptor, rank, type.dtype):
            w.require(test, MISMATCH)
        can_write = w.compare("ne", w.binary("and", flags, py.WRITEABLE), 0)
        extents, strides = load_geometry(w, found, rank)
        for n, known in zip(extents, type.shape):
            if known is not None:
                self.expect("eq", n, known)
        # A header on the stack, which never runs out of references, lets a result that is a view find its base.
        owner = w.alloca("[8 x i64]")
        w.store(owner, literal(ARGUMENT_COUNT))
        w.store(owner, found, OWNING_OBJECT)
        ref = Strided(owner, w.load(found, "ptr", py.DATA), extents, strides)
        if is_trusted:
            return ref
        if type.layout == Layout.packed(c_order(rank)):
            self.expect("ne", w.binary("and", flags, py.C_CONTIGUOUS), 0)
        elif type.layout.dense:
            w.require(geometry.is_packed(w, ref, type.order, size), MISMATCH)
        else:
            spans = [w.intrinsic("smax", strides[axis], w.neg(strides[axis])) for axis in type.order]
            for slow, fast in itertools.pairwise(spans):
                self.expect("sge", slow, fast)
            if type.layout.unit:
                self.expect("eq", strides[type.order[-1]], size)
            reach = literal(size)
            for axis, span in zip(type.order[::-1], spans[::-1]):  # as `is_writable` does
                steps = w.intrinsic("smax", w.sub(extents[axis], 1), 0)
                clear = w.binary("or", w.compare("sge", span, reach), w.compare("eq", steps, 0))
                can_write, reach = w.binary("and", can_write, clear), w.add(reach, w.mul(span, steps))
        w.require(can_write if writable else w.invert(can_write), MISMATCH)
        return ref
