"""`drive` of `lib/solvers.py`: Python runs a solver, whose functions are compiled into the loop of a conversation.

No derivative is taken of that loop. One float, the witness, depends on all that the solver has been told, and all that
comes from the solver depends on it through a routine with no rule. So a derivative that would be lost is refused.
"""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.boundary.interface import Argument, Built, Fixed, Output, Plan
from tanjit.core.boundary.results import UTF8
from tanjit.core.faults import Fault
from tanjit.core.nodes import ZERO, Value, const
from tanjit.core.routines import Gives, Identity, conversations
from tanjit.core.routines.conversations import ANSWER, ARGUMENTS, WANTED, Exchange
from tanjit.core.symbolic.affine import INT_MAX
from tanjit.core.types import FLOAT, INT, List, is_inexact
from tanjit.errors import CompileError, Position
from tanjit.lib import solvers
from tanjit.lib.conversions import value_of
from tanjit.lib.solvers import Served
from tanjit.lib.values import Array, Data, Number, Throw, is_data, is_weak, type_name, type_of
from tanjit.specialize.boundary import solver_results
from tanjit.specialize.boundary.callback import Handed
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.registry import handles
from tanjit.specialize.values.objects import Fields, KnownFunction, Term, leaves
from tanjit.specialize.values.store import Slots

_ASK = Argument(-2)
_USUAL_ERRORS = (np.linalg.LinAlgError, ValueError, TypeError, RuntimeError)
_ITERATIONS = (
    "A solution has one, if its only constraints are bounds. The iterations have none, and nor has what the solver's "
    "function stores in an array or an object that it captures."
)


class _Arguments(Handed):
    def __init__(self, m: Machine) -> None:
        super().__init__(m, by_value=True)
        self.served: list[Any] = []

    def plan(self, x: Term) -> Plan:
        if not isinstance(x, Served):
            return super().plan(x)
        self.served.append(x)
        plan = Built((_ASK, Fixed(np.int64(len(self.served) - 1))), functools.partial)
        return Built((*map(Fixed, x.adapter[1:]), plan), _python_function(x.adapter[0])) if x.adapter else plan

    def contents(self, kind: type, contents: Term) -> Plan:
        return super(Handed, self).contents(kind, contents)  # a solver may do as it likes with its copies


def _expression(plan: Plan, constants: list[Any], shared: dict[int, str]) -> str:
    """Python that follows the plan, from the values `v` and the constants `c`. It is far quicker than `assemble`."""
    match plan:
        case Output(index, weak):
            return f"v[{index}].{'item' if weak else 'copy'}()"
        case Built(parts, make):
            if id(plan) in shared:
                return shared[id(plan)]
            items = "".join(f"{_expression(part, constants, shared)}, " for part in parts)
            shared[id(plan)] = f"x{len(shared)}"
            return f"({shared[id(plan)]} := {_expression(Fixed(make), constants, shared) if make else ''}({items}))"
        case Fixed(value):
            constants.append(value)
            return f"c[{len(constants) - 1}]"
    assert plan == _ASK
    return "ask"


@functools.lru_cache(maxsize=1024)
def _on_line(call: str, file: str, line: int, name: str) -> Callable[..., Any]:
    """It claims the user's line, which a warning's `stacklevel` then finds."""
    function = eval(f"lambda c, v, ask: {call}", {})
    function.__code__ = function.__code__.replace(co_filename=file, co_firstlineno=line, co_name=name)
    return cast(Callable[..., Any], function)


def _begin(call: tuple[str, str, int, str], constants: tuple[Any, ...], *values: Any) -> tuple[Any, ...]:
    return conversations.begin(functools.partial(_on_line(*call), constants, values))


def _end(
    read: solver_results.Reader, errors: tuple[type, ...], handled: tuple[type, ...], handle: int
) -> tuple[Any, ...]:
    """The place of the exception's class among `errors` or else -1, and the leaves of its message and the result."""
    result, error = conversations.end(handle)
    if error is None:
        return conversations.ENDED, np.empty(0, np.uint8), *read(result)
    kinds = type(error).__mro__ if isinstance(error, handled) else [type(error)]
    if (kind := next((kind for kind in kinds if kind in errors), None)) is None:
        raise error
    return np.int64(errors.index(kind)), solver_results.encoded(error), *read(None)


@functools.lru_cache(maxsize=256)
def _example(function: Callable[..., Any], args: tuple[Any, ...], dtype: Any, rank: int | None) -> Any:
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        return function(*args, dtype.type(0) if rank is None else np.zeros((1,) * rank, dtype))


def _python_function(x: Term) -> Any:
    return x.function if isinstance(x, KnownFunction) else x


def _place(position: Position) -> tuple[str, int, str]:
    return (position[-1].file, int(position[-1]), position[-1].function) if position else ("<compiled code>", 1, "f")


class _Conversation:
    def __init__(self, m: Machine, name: str) -> None:
        self.m, self.name = m, name
        self.answers: dict[int, Value] = {}
        """The first value that each function gives."""

    def effect(self, function: Any, gives: Sequence[Gives], *operands: Value, item: int | None = None) -> Any:
        routine = Exchange(name=self.name, gives=tuple(gives), function=function, item=item, varies_with=())
        return self.m.b.perform(ops.EFFECT, *operands, routine=routine)

    def depending(self, x: Value, told: Sequence[Value], what: str) -> Value:
        if not is_inexact(x.type) or not (told := [y for y in told if is_inexact(y.type) and y.region]):
            return x
        return self.m.b.emit(ops.EXTERN, x, *told, routine=Identity(name=what, gives=(), count=1, remedy=_ITERATIONS))

    def witnessing(self, witness: Value, told: Sequence[Value]) -> Value:
        return self.depending(witness, told, self.name)

    def marked(self, witness: Value, x: Data, field: Any = None) -> Data:
        value = self.depending(value_of(self.m.b, x), [witness], f"{self.name}(...).{field}" if field else self.name)
        return Array(value) if isinstance(x, Array) else Number(value, is_weak(x))

    def serve(self, handle: Value, witness: Value, k: int, served: Served) -> Slots:
        m, b, gives, extents = self.m, self.m.b, [], list[Value]()
        for like in served.like:
            x = value_of(b, like)
            gives.append(
                Gives(x.dtype, tuple(range(len(extents) + 1, len(extents) + 1 + x.rank)) if x.is_memory else None)
            )
            extents += b.shape(x)
        values = self.effect(conversations.receive, gives, handle, *extents, item=ARGUMENTS)
        given = [Array(x) if x.is_memory else Number(x, is_weak(like)) for x, like in zip(values, served.like)]

        def send(result: Term, sent: tuple[Value, ...] = ()) -> Term:
            parts = result if isinstance(result, tuple) else () if result is None else (result,)
            if not parts:
                self.answers.update({k: sent[0]} if sent else {})
                self.effect(conversations.send, (), handle, *sent, item=ANSWER)
                return Number(self.witnessing(witness, sent), weak=True)
            return m.split(parts[0], lambda part: send(parts[1:], (*sent, self._numbers(part))))

        return {"witness": m.split(m.call(served.function, *(self.marked(witness, x) for x in given)), send)}

    def _numbers(self, x: Term) -> Value:
        x = self.m.call(np.array, x) if issubclass(type_of(x), list | tuple) else x
        if not is_data(x):
            cause = f"a function that gives a `{type_name(x)}` to `{self.name}` can't be compiled"
            raise CompileError(cause, "Have it give numbers or arrays.")
        return value_of(self.m.b, x)

    def loop(self, handle: Value, witness: Value, served: Sequence[Served]) -> Value:
        m, b = self.m, self.m.b

        def step(_: Value, slots: Slots) -> Slots:
            (wanted,) = self.effect(conversations.wait, [Gives(INT)], handle, item=WANTED)

            def cases(k: int) -> Slots:
                if k == len(served):
                    return {"witness": slots["witness"]}
                own = functools.partial(self.serve, handle, slots["witness"].value, k, served[k])
                return m.branch(b.emit(ew.EQUAL, wanted, const(k)), own, lambda: cases(k + 1))

            return cases(0) | {"again": Number(b.emit(ew.LESS_EQUAL, ZERO, wanted), weak=True)}

        with m.outside_derivatives():
            start = {"witness": Number(witness, weak=True)}
            end = m.loop(const(INT_MAX), start, start, step, lambda slots: slots["again"].value)
        return value_of(b, end["witness"])


@handles(solvers.drive, passive=True)
def _drive(m: Machine, solver: Term, example: tuple[Any, ...], /, *args: Term, **keywords: Term) -> Term:
    b, function = m.b, _python_function(solver)
    talk = _Conversation(m, function.__name__.lstrip("_"))
    if not b.target.calls_python:
        cause = f"SciPy runs `{talk.name}` here, and this back end can't call Python"
        raise CompileError(cause, "Use backend='cpu'.")
    handed, constants, shared = _Arguments(m), [function], dict[int, str]()
    plans = handed.plan(args), handed.plan(m.store.new(dict, Fields.of(keywords)))
    call = "c[0](*{}, **{})".format(*(_expression(plan, constants, shared) for plan in plans))
    if any(isinstance(x.type, List) for x in handed.values):
        raise CompileError(f"a list of run-time length can't be passed to `{talk.name}`", "Make an array of it.")
    begin = functools.partial(_begin, (call, *_place(b.position)), tuple(constants))
    (handle,) = talk.effect(begin, [Gives(INT)], *handed.values)
    witness = talk.loop(handle, talk.witnessing(const(0, FLOAT), handed.values), handed.served)

    answer = talk.answers.get(0, const(0, FLOAT))
    try:
        like = _example(
            _python_function(example[0]), example[1:], answer.dtype, answer.rank if answer.is_memory else None
        )
    except (ValueError, TypeError) as error:  # such as for a method that does not exist
        raise Throw(error) from None
    handled = cast(tuple[type, ...], tuple(leaves(b.handled)))
    errors: tuple[Any, ...] = tuple(
        dict.fromkeys((*_USUAL_ERRORS, *(kind for kind in handled if issubclass(kind, Exception))))
    )
    gives = [Gives(INT), Gives(np.dtype(np.uint8), (None,)), *solver_results.types_of(like)]
    raised, message, *values = talk.effect(
        functools.partial(_end, solver_results.reader(like), errors, handled), gives, handle
    )
    for k, kind in enumerate(errors):
        b.perform(ops.CHECK, b.emit(ew.NOT_EQUAL, raised, const(k)), message, fault=Fault(kind, (UTF8,)))
    return solver_results.term_of(m, like, iter(values), functools.partial(talk.marked, witness))
