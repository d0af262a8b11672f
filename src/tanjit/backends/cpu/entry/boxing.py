"""The second half of the entry point: make Python objects of the results. Each function gives a new reference."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tanjit.backends.cpu.entry import cpython as py
from tanjit.backends.cpu.entry.unboxing import ARGUMENT_COUNT, Unboxer
from tanjit.backends.llvm import heap
from tanjit.backends.llvm.arithmetic import split
from tanjit.backends.llvm.heap import CONTEXT
from tanjit.backends.llvm.text import NULL, V, Variable, Writer, literal
from tanjit.backends.llvm.values import Record, Strided, spill_element
from tanjit.core.boundary import interface as abi
from tanjit.core.boundary import results
from tanjit.core.types import List, Ref, Type


class Boxer:
    def __init__(self, w: Writer, unboxer: Unboxer, failed: str) -> None:
        self.w, self.unboxer, self.constant, self.failed = w, unboxer, unboxer.constant, failed
        self.lists = NULL
        """A dict of the lists that have been made, by address. One that is met twice is one object."""

    def _made(self, name: str, *args: V) -> V:
        made = self.w.call(name, "ptr", *args)
        self.w.require(self.w.compare("ne", made, NULL), self.failed)
        return made

    def _shared(self, x: V) -> V:
        self.w.call("Py_IncRef", "void", x)
        return x

    def result(self, plan: abi.Plan, types: Sequence[Type], values: Sequence[Any]) -> V:
        w = self.w
        boxes: dict[object, V] = {}  # what the plan has twice is one object
        if any(isinstance(type, List) for type in types):
            self.lists = boxes[List] = self._made("PyDict_New")

        def follow(plan: abi.Plan) -> V:
            if not isinstance(plan, abi.Output | abi.Built):
                return self._shared(self.unboxer.fetch(plan))
            key = plan if isinstance(plan, abi.Output) else id(plan)
            if key not in boxes:
                boxes[key] = make(plan)
            return self._shared(boxes[key])

        def make(plan: abi.Output | abi.Built) -> V:
            if isinstance(plan, abi.Output):
                return self.box(types[plan.index], values[plan.index], plan.weak)
            items = self._tuple([follow(part) for part in plan.parts])
            if plan.make is None:
                return items
            if plan.make is results.choose:
                place = w.add(w.call("PyLong_AsSsize_t", "i64", w.load(items, "ptr", py.TUPLE_ITEMS)), 1)
                made = self._shared(w.call("PyTuple_GetItem", "ptr", items, place))
            else:
                made = w.call("PyObject_Call", "ptr", self.constant(plan.make), items, NULL)
            w.call("Py_DecRef", "void", items)
            with w.when(w.compare("eq", made, NULL), likely=False):
                drop()
                w.leave(f"br label %{self.failed}")
            return made

        def drop() -> None:
            for box in boxes.values():
                w.call("Py_DecRef", "void", box)

        result = follow(plan)
        drop()
        return result

    def _tuple(self, items: Sequence[V]) -> V:
        made = self._made("PyTuple_New", literal(len(items)))
        for k, item in enumerate(items):
            self.w.store(made, item, py.TUPLE_ITEMS + 8 * k)
        return made

    def box(self, type: Type, x: Any, weak: bool = False) -> V:
        w = self.w
        if isinstance(type, Ref | List):
            result = Variable(w, self.constant(None))
            absent = w.compare("eq", x.owner if isinstance(x, Strided) else x, NULL)  # a stand-in
            with w.when(absent):
                self._shared(result.get())
            with w.when(w.invert(absent)):
                result.set(self._array(type, x) if isinstance(type, Ref) else self._list(type, x))
            return result.get()
        if not weak:
            return self._made("PyArray_Scalar", spill_element(w, x, type.dtype), self.constant(type.dtype), NULL)
        if type.dtype == np.bool:
            return self._shared(w.select(x, self.constant(True), self.constant(False)))
        makers = {"i": "PyLong_FromLongLong", "f": "PyFloat_FromDouble", "c": "PyComplex_FromDoubles"}
        return self._made(makers[type.dtype.kind], *split(x))

    def _list(self, type: List, items: V) -> V:
        w, address = self.w, self._made("PyLong_FromVoidPtr", items)
        result = Variable(w, w.call("PyDict_GetItem", "ptr", self.lists, address))
        self._shared(result.get())
        with w.when(w.compare("eq", result.get(), NULL)):
            result.set(self._records(type, items))
            stored = w.call("PyDict_SetItem", "i32", self.lists, address, result.get())
            w.require(w.compare("eq", stored, 0), self.failed)
        w.call("Py_DecRef", "void", address)
        return result.get()

    def _records(self, type: List, items: V) -> V:
        w, length = self.w, heap.length(self.w, items)
        made = self._made("PyList_New", length)
        with w.counting(literal(0), length, is_hot=False) as i:
            fields = Record(type.fields).load(w, heap.record_at(w, type, items, i))
            w.call("PyList_SetItem", "i32", made, i, self._tuple(list(map(self.box, type.fields, fields))))
        return made

    def _array(self, type: Ref, ref: Strided) -> V:
        w, rank = self.w, len(type.shape)
        result = Variable(w, base := self._made("tj_export", CONTEXT, ref.owner))
        with w.when(w.invert(self._is_whole(base, type, ref))):
            extents = w.spill(f"[{2 * rank + 1} x i64]", ref.extents + ref.strides)
            kind, descriptor = self.constant(np.ndarray), self._shared(self.constant(type.dtype))
            inherited = Variable(w, literal(py.WRITEABLE, "i32"))
            with w.when(w.compare("sgt", w.load(ref.owner, "i64"), ARGUMENT_COUNT // 2)):
                inherited.set(w.binary("and", w.load(base, "i32", py.FLAGS), py.WRITEABLE))
            flags = inherited.get()
            geometry = literal(rank, "i32"), extents, w.offset(extents, 8 * rank)
            array = self._made("PyArray_NewFromDescr", kind, descriptor, *geometry, ref.data, flags, NULL)
            w.call("PyArray_SetBaseObject", "i32", array, base)
            result.set(array)
        return result.get()

    def _is_whole(self, base: V, type: Ref, ref: Strided) -> V:
        """Whether `ref` is just the argument that it came from."""
        w = self.w
        answer = Variable(w, w.compare("eq", w.load(base, "ptr", py.TYPE), self.constant(np.ndarray)))
        with w.when(answer.get()):
            same_items = w.compare(
                "eq", w.load(w.load(base, "ptr", py.DESCRIPTOR), "i64", py.ITEM_SIZE), type.dtype.itemsize
            )
            same_rank = w.compare("eq", w.load(base, "i32", py.RANK), len(type.shape))
            answer.set(w.both(w.both(same_items, same_rank), w.compare("eq", w.load(base, "ptr", py.DATA), ref.data)))
        with w.when(answer.get()):
            tests = [answer.get()]
            for k, (n, stride) in enumerate(zip(ref.extents, ref.strides)):
                theirs = [w.load(w.load(base, "ptr", at), "i64", 8 * k) for at in (py.EXTENTS, py.STRIDES)]
                tests += [
                    w.compare("eq", theirs[0], n),
                    w.either(w.compare("eq", theirs[1], stride), w.compare("sle", n, 1)),
                ]
            answer.set(functools.reduce(w.both, tests))
        return answer.get()
