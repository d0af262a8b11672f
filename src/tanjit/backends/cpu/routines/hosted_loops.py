"""Turn the loop of a conversation inside out. Its body becomes a built-in function, which the solver calls.

    loop:                           define @iteration(%state):   the body, once
      %k = wait %c         =>       define @ask(*args):          put them in %c, call @iteration, and give the answer
      ...                           host(%c, @ask)

When the loop ends or fails, `ask` unwinds the solver with `Left`, and the program goes on as the loop would have.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tanjit.backends.cpu.entry import cpython as py
from tanjit.backends.cpu.functions import FunctionEmitter, return_if_failed
from tanjit.backends.cpu.outlining import Pieces
from tanjit.backends.cpu.routines import python_calls
from tanjit.backends.cpu.routines.python_calls import call_object, object_of
from tanjit.backends.llvm import heap
from tanjit.backends.llvm.heap import CONTEXT
from tanjit.backends.llvm.text import NULL, V, Writer, literal
from tanjit.backends.llvm.values import Record, spill_element
from tanjit.core import ops
from tanjit.core.nodes import Statement
from tanjit.core.operands import Loop
from tanjit.core.routines import conversations
from tanjit.core.routines.conversations import ANSWER, ARGUMENTS, WANTED, Conversation, Exchange
from tanjit.core.types import INT

_STATE, _SELF, _ARGS = (V(f"%{name}", "ptr") for name in ("state", "self", "args"))
_CONTEXT, _ITERATION, _CONVERSATION, _COUNT, _STATUS, _IS_OVER, _ERROR, _CARRIED = *range(0, 56, 8), 72
"""Places in the state. What the loop captures follows what it carries."""
_VARARGS = 1


def wait_of(loop: Statement) -> Statement | None:
    """The effect that makes it the loop of a conversation."""
    effects = (s for s in loop.body.statements if s.op is ops.EFFECT and isinstance(s["routine"], Exchange))
    return next((s for s in effects if s["routine"].item == WANTED), None)


def emit_exchange(e: FunctionEmitter, s: Statement, operands: Sequence[Any]) -> list[Any]:
    item = s["routine"].item
    is_hosted = item is not None and s.operands[0] in e.unit.hosted
    return python_calls.emit(e, s, operands, _EXCHANGES[item] if is_hosted else None)


def _find(w: Writer, handle: V) -> V:
    """A borrowed reference, or null with an exception."""
    table = w.call("PyObject_GetAttr", "ptr", object_of(w, Conversation), object_of(w, "open"))
    found = w.call("PyObject_GetItem", "ptr", table, handle)
    for x in (table, found):
        w.call("Py_DecRef", "void", x)
    return found


def _exchange(item: int, w: Writer, handle: V, *boxes: V) -> V:
    result = w.spill("ptr", [NULL])
    with w.when(w.compare("ne", conversation := _find(w, handle), NULL)):
        if item == ANSWER:
            answer = w.call("PyTuple_New", "ptr", literal(len(boxes)))
            for k, x in enumerate(boxes):
                w.call("Py_IncRef", "void", x)
                w.store(answer, x, py.TUPLE_ITEMS + 8 * k)
            w.call("PyList_SetItem", "i32", conversation, literal(item), answer)
        given = object_of(w, ()) if item == ANSWER else w.call("PyList_GetItem", "ptr", conversation, literal(item))
        w.call("Py_IncRef", "void", given)
        w.store(result, given)
    return w.load(result, "ptr")


_EXCHANGES = {item: functools.partial(_exchange, item) for item in (WANTED, ARGUMENTS, ANSWER)}


def emit(e: FunctionEmitter, s: Statement, wait: Statement, first: Sequence[Any]) -> list[Any]:
    w, loop, captured = e.w, Loop.of(s), s.body.free_values()
    carried, shared = Record([x.type for x in loop.results]), Record([x.type for x in captured])
    start = _CARRIED + carried.size + -carried.size % 8
    e.unit.hosted.add(wait.operands[0])
    iteration = _define_iteration(type(e)(e.unit), s, carried, start)
    state = w.alloca(f"[{start + shared.size} x i8]")
    for x, held in zip(loop.results, first):
        heap.retain(w, x.type, held)
    carried.store(w, w.offset(state, _CARRIED), first)
    shared.store(w, w.offset(state, start), e.all(captured))
    w.store(state, iteration, _ITERATION)
    handle, report = V("%handle", "i64"), python_calls.REPORT
    name = w.module.helper("host", "i32", [CONTEXT, _STATE, handle, report], _define_host, "noinline")
    status = w.call(name, "i32", CONTEXT, state, e(wait.operands[0]), python_calls.reporter(w, s.position))
    return_if_failed(w, status)
    return [w.load(state, "i64", _COUNT), *carried.load(w, w.offset(state, _CARRIED))]


def _define_iteration(e: FunctionEmitter, s: Statement, carried: Record, start: int) -> V:
    w, loop, captured = e.w, Loop.of(s), s.body.free_values()
    e.held = pieces = Pieces(e)
    e.loop_depth = 1
    e.bind(captured, Record([x.type for x in captured]).load(w, w.offset(_STATE, start)))
    count = w.load(_STATE, "i64", _COUNT)
    e.bind(s.body.parameters, [count, *carried.load(w, w.offset(_STATE, _CARRIED))])
    again, *following = e.region(s.body, loop.parameters)
    carried.store(w, w.offset(_STATE, _CARRIED), following)
    w.store(_STATE, w.add(count, 1), _COUNT)
    w.store(_STATE, w.convert("zext", w.invert(again), "i64"), _IS_OVER)
    w.do("ret i32 0")
    pieces.finish()
    name = f"iteration{len(w.module.definitions)}"
    w.module.definitions[name] = w.define(f"internal i32 @{name}", [CONTEXT, _STATE], "noinline")
    return V(f"@{name}", "ptr")


def _error_slots(w: Writer, state: V) -> list[V]:
    return [w.offset(state, _ERROR + 8 * k) for k in range(3)]


def _define_host(w: Writer) -> None:
    """It gives the status of the iteration that failed, or -1 if the solver was interrupted."""
    ask = w.module.helper("ask", "ptr", [_SELF, _ARGS], _define_ask, "noinline")
    w.module.definitions["ask.name"] = '@ask.name = private constant [9 x i8] c"compiled\\00"'
    method = f"{{ptr @ask.name, ptr @{ask}, i32 {_VARARGS}, ptr null}}"
    w.module.definitions["ask.method"] = f"@ask.method = private global {{ptr, ptr, i32, ptr}} {method}"
    w.store(_STATE, CONTEXT, _CONTEXT)
    for at in (_COUNT, _STATUS, _IS_OVER):
        w.store(_STATE, literal(0), at)
    gil = w.call("PyGILState_Ensure", "i32")
    w.call("tj_give_back", "void", CONTEXT)
    slot = spill_element(w, V("%handle", "i64"), INT)
    handle = w.call("PyArray_Scalar", "ptr", slot, object_of(w, np.dtype(INT)), NULL)
    w.store(_STATE, conversation := _find(w, handle), _CONVERSATION)
    with w.when(w.compare("ne", conversation, NULL)), w.when(w.call("tj_has_room_for_python", "i1", literal(0))):
        address = w.call("PyLong_FromVoidPtr", "ptr", _STATE)
        function = w.call("PyCFunction_NewEx", "ptr", V("@ask.method", "ptr"), address, NULL)
        call_object(w, object_of(w, conversations.host), handle, function)
        # A traceback may keep it after this code is unloaded. With a definition that lasts, a call of it is an error.
        w.store(function, w.load(object_of(w, len), "ptr", py.METHOD), py.METHOD)
        for x in (function, address):
            w.call("Py_DecRef", "void", x)
    w.call("Py_DecRef", "void", handle)
    with w.when(w.compare("eq", w.load(_STATE, "i64", _IS_OVER), 0), likely=False):
        python_calls.fail(w, gil)
    w.call("PyErr_Clear", "void")
    with w.when(w.compare("slt", status := w.load(_STATE, "i32", _STATUS), 0)):
        w.call("PyErr_Restore", "void", *(w.load(slot, "ptr") for slot in _error_slots(w, _STATE)))
    w.call("PyGILState_Release", "void", gil)
    w.do(f"ret {status}")


def _define_ask(w: Writer) -> None:
    """An exception of the function is put aside, so that the solver can't take it for one of its own."""
    state = w.call("PyLong_AsVoidPtr", "ptr", _SELF)
    context, conversation = w.load(state, "ptr", _CONTEXT), w.load(state, "ptr", _CONVERSATION)

    def is_open() -> V:
        return w.compare("eq", w.load(state, "i64", _IS_OVER), 0)

    with w.when(is_open()):
        one, count = literal(1), w.load(_ARGS, "i64", py.SIZE)
        for item, ends in ((WANTED, (literal(0), one)), (ARGUMENTS, (one, count))):
            part = w.call("PyTuple_GetSlice", "ptr", _ARGS, *ends)
            w.call("PyList_SetItem", "i32", conversation, literal(item), part)
        thread = w.call("PyEval_SaveThread", "ptr")
        status = w.let(f"call i32 {w.load(state, 'ptr', _ITERATION).text}({context}, {state})", "i32")
        w.call("PyEval_RestoreThread", "void", thread)
        w.call("tj_give_back", "void", context)
        w.store(state, status, _STATUS)
        with w.when(w.compare("ne", status, 0), likely=False):
            w.store(state, literal(1), _IS_OVER)
            w.call("PyErr_Fetch", "void", *_error_slots(w, state))
        with w.when(is_open()):
            answer = w.call("PyList_GetItem", "ptr", conversation, literal(ANSWER))
            with w.when(w.compare("eq", w.call("PyTuple_Size", "i64", answer), 1)):
                w.call("Py_IncRef", "void", only := w.load(answer, "ptr", py.TUPLE_ITEMS))
                w.leave(f"ret {only}")
            w.call("Py_IncRef", "void", answer)
            w.leave(f"ret {answer}")
    w.call("PyErr_SetNone", "void", object_of(w, conversations.Left))
    w.do("ret ptr null")
