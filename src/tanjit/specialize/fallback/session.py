"""One call of a compiled function, through as many runs as it takes, with all that lets a run be made again."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence, Set
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tanjit.core.boundary import notices
from tanjit.core.boundary.interface import Rerun, Source, look_up
from tanjit.core.boundary.variables import variable_at
from tanjit.errors import CompileError, Position, PythonCallWarning
from tanjit.specialize.fallback.outcomes import NOTHING, Outcome, matched
from tanjit.specialize.fallback.profile import Key, LateMiss, Miss, Place, Profile, Untaken
from tanjit.specialize.fallback.undoing import Undo, take_back
from tanjit.specialize.fallback.watch import Snapshot, Watch

if TYPE_CHECKING:
    from tanjit.specialize.fallback.site import Effects
    from tanjit.specialize.values.origins import Origins

JOURNAL_BYTES = 256 * 2**20
RECORD_BYTES = 128
_STREAM_BYTES = 2600
LONG_CALL = 0.5
"""Seconds. A shorter one gets no warning."""
CAUGHT = (Exception, SystemExit, GeneratorExit)
"""Any other, such as Ctrl-C, leaves compiled code at once."""
CURRENT: contextvars.ContextVar[Session | None] = contextvars.ContextVar("session", default=None)


@dataclass(frozen=True, eq=False)
class CallPoint:
    """A call that leaves compiled code."""

    place: Place
    name: str
    position: Position
    is_pure: bool = False
    """It only computes with its operands."""
    only_reads: bool = False
    operands: tuple[str, ...] = ()
    is_spread: bool = False
    """Its operands are a function and the sequence of that one's arguments."""
    computes: bool = False
    """It would be pure, if its opaque operands were known to be data."""
    is_routine: bool = False
    """A rule of ours makes it, and it gives what that rule asked for."""
    is_draw: bool = False
    """Of random numbers, which come again since the generators are rewound."""

    @property
    def acts(self) -> bool:
        """To make it again, or not at all, could show."""
        return not (self.is_pure or self.only_reads)

    @functools.cached_property
    def identity(self) -> tuple[Place, str]:
        """The same in each version, however the function was found."""
        return self.place, self.name.rpartition(".")[2]


class Record(NamedTuple):
    """What happened in one such call."""

    origin: CallPoint
    result: Any
    outcome: Outcome = NOTHING
    effects: Effects | None = None
    """What it did to the things that it was handed."""
    redo: list[Snapshot] | tuple[()] = ()
    """Changes that have been undone, and are to be made again when a run comes to this call."""
    streams: Sequence[tuple[Any, Any]] = ()
    undo: Undo | None = None
    """How to take it back, if that can be done."""

    @property
    def is_final(self) -> bool:
        return self.origin.acts and self.undo is None and not self.origin.is_draw

    def misleads(self, origin: CallPoint) -> bool:
        """Whether it speaks of operands or results which this version of the call has in another form."""
        if self.origin.is_routine != origin.is_routine:
            return not (self.origin.is_routine and self.result == ())  # only a print and the like have one form
        if (self.origin.is_spread, len(self.origin.operands)) == (origin.is_spread, len(origin.operands)):
            return False
        return bool(self.effects) or any(x.form in ("operand", "method") for x, _ in matched(self.outcome, self.result))


class Session:
    def __init__(self, profile: Profile, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        self.profile, self.args, self.keywords = profile, args, keywords
        self.journal: list[Record] = []
        self.cursor, self.room = 0, JOURNAL_BYTES
        self.is_in_python = False
        self.is_rehearsal = False
        self.installed_work = 0
        """What installed code has cost the compiler, over all attempts."""
        self.waste = 0
        """The work on versions that have missed, in installed code that Python can't take over."""
        self.origins: Origins | None = None
        """What the specialiser has found out about containers, which holds for each run."""
        self.rehearses = True
        self.delegated: dict[Key, CompileError] = {}
        self.compiled: dict[Key, int] = {}
        """The calls of installed functions so far, each with the `final_calls` when it was first met."""
        self.final_calls = 0
        """How many calls have been made that can't be taken back."""
        self.entered_opaque: set[Key] = set()
        """The calls with opaque operands that have been compiled."""
        self._earlier: Counter[tuple[Place, str]] = Counter()
        """The calls of the journal that this run has yet to come to."""
        self.streams: dict[int, tuple[Any, Any]] = {}
        """Each random generator that native code draws from, with its first state."""
        self.seconds: defaultdict[CallPoint, float] = defaultdict(float)
        self.callback_seconds: defaultdict[CallPoint, float] = defaultdict(float)
        """Of the calls that the user asked for, which give no warning."""
        self.caller: contextvars.Context | None = None
        """During a run, which has NumPy's warnings off, a copy of the context with the caller's settings for them."""
        self.error_settings: dict[str, Any] = {}
        """What has been given to `np.seterr`, which takes effect when the last run ends."""
        self._begin()

    def _begin(self) -> None:
        self.objects: dict[float, Any] = {}
        """The opaque objects of this run, by handle."""
        self.outside: list[Any] = []
        self.saved: dict[int, Snapshot] = {}
        self._watch: Watch | None = None
        self._unwatched: Rerun | None = None

    def find(self, source: Source) -> Any:
        return look_up(source, (*self.args, *self.keywords.values()) if self.keywords else self.args, self.find)

    def prepare(self, rerun: Rerun) -> None:
        """For a run, or for more of one."""
        self.outside += map(self.find, rerun.handed[len(self.outside) :])
        for array in map(self.find, rerun.written):
            if id(array) not in self.saved:
                self.saved[id(array)] = Snapshot(np.asarray(array))
        for stream in map(self.find, rerun.streams):
            if id(stream) not in self.streams:
                self.streams[id(stream)] = _state_of(stream)
        self._unwatched = rerun

    @property
    def watch(self) -> Watch:
        if self._watch is None:
            self._watch = Watch()
        if rerun := self._unwatched:
            self._unwatched, profile = None, self.profile
            for sources, changing in ((rerun.steady, False), (rerun.changing, True)):
                for source in sources:
                    self._watch.add(self.find(source), functools.partial(profile.shared.add, source), changing=changing)
            for source in rerun.variables:
                blame = functools.partial(profile.rebound.add, source)
                self._watch.add(variable_at(source), blame, changing=source in rerun.assigned)
        return self._watch

    def hold(self, x: object) -> float:
        handle = len(self.objects) + 1.0
        self.objects[handle] = x
        return handle

    def recall(self, origin: CallPoint) -> Record | None:
        """The record of this call, if an earlier run has made it."""
        if self.cursor >= len(self.journal):
            return None
        record = self.journal[self.cursor]
        earlier, call = record.origin.identity, origin.identity
        if earlier[0] == call[0] and "__call__" in (earlier[1], call[1]) and not record.origin.only_reads:
            call = earlier  # one of the versions held the function as an opaque object
        if earlier != call:
            if self._earlier[call] <= 0:
                return None  # the earlier version did this natively, and so it is new to Python
            if record.origin.acts or record.redo or record.effects:
                self.start_afresh(record.origin)
                return None
            del self.journal[self.cursor]
            self._earlier[record.origin.identity] -= 1
            return self.recall(origin)
        self._earlier[call] -= 1
        if record.misleads(origin):
            if not (origin.is_pure or record.origin.is_pure or record.origin.is_draw) or record.effects:
                self.start_afresh(origin)
            else:
                del self.journal[self.cursor]
            return None
        while record.redo:
            record.redo.pop().restore()
        for stream, state in record.streams:
            _restore(stream, state)
        return record

    def start_afresh(self, origin: CallPoint) -> None:
        """This run has left the way of the journal, at a call of `origin`."""
        if not self._retract(self.cursor):
            raise diverged(origin)

    def _retract(self, start: int) -> bool:
        """Take back the calls from this one on, unless that could show."""
        tail = self.journal[start:]
        made = {id(x.result) for x in tail if not (x.origin.only_reads or (x.undo and x.undo.fetches))}
        undos = [x.undo for x in tail if x.undo]
        steps_old = any(x.iterator is not None and id(x.iterator) not in made for x in undos)
        if steps_old or any(x.is_final for x in tail) or not take_back(undos):
            return False
        del self.journal[start:]
        self.cursor = min(self.cursor, start)
        self._earlier = Counter(x.origin.identity for x in self.journal[self.cursor :])
        return True

    def note(self, record: Record, size: int) -> Record:
        self.room, self.final_calls = self.room - size - RECORD_BYTES, self.final_calls + record.is_final
        if record.effects and (taken := record.effects.births):
            later = (x for x in self.journal[self.cursor :] if x.effects and _may_be_same(taken, x.effects.births))
            if earlier := next(later, None):  # which may have had another copy of the same object
                self.start_afresh(earlier.origin)
        if self.streams:
            record = record._replace(streams=[_state_of(stream) for stream, _ in self.streams.values()])
            self.room -= _STREAM_BYTES * len(self.streams)
        if self.room > 0 or self.is_rehearsal or self.cursor < len(self.journal):
            self.journal.insert(self.cursor, record)
        return record

    def made_whole(self, key: Key) -> CompileError | None:
        """Why Python has made this call, if it did so when some of its operands were not yet opaque."""

        def is_same(other: Key) -> bool:
            if (other.place, other.name, len(other.operands)) != (key.place, key.name, len(key.operands)):
                return False
            return all(x in (y, y.replace("opaque ", "")) for x, y in zip(other.operands, key.operands))

        earlier = {} if key in self.entered_opaque else self.profile.delegated | self.delegated
        return next((reason for other, reason in earlier.items() if is_same(other)), None)

    def must_compile(self, key: Key) -> bool:
        """Whether a run may have gone through this compiled call to one that can't be taken back."""
        return self.compiled.setdefault(key, self.final_calls) < self.final_calls

    def has_acted(self) -> bool:
        return any(record.is_final for record in self.journal)

    def forget_inside(self, key: Key, *, in_place: bool) -> bool:
        """Before Python makes a call whole that was compiled so far. False if to make its calls again would show.

        With `in_place`, other calls of its statement count as inside it.
        """
        depth, inside, has_read = len(key.place), set[int](), False
        for k, record in enumerate(self.journal):
            origin = record.origin
            is_other = (origin.name, origin.operands) != (key.name, key.operands)
            if origin.place[:depth] == key.place and (origin.place[depth:] or (in_place and is_other)):
                inside.add(k)
                has_read = has_read or origin.only_reads
            if origin.acts and (has_read or k in inside):
                return self._retract(min(inside))
        self._earlier -= Counter(x.origin.identity for x in map(self.journal.__getitem__, inside))
        self.cursor -= sum(k < self.cursor for k in inside)
        self.journal[:] = [record for k, record in enumerate(self.journal) if k not in inside]
        return True

    def rewind(self) -> None:
        for snapshot in reversed(self.saved.values()):
            snapshot.restore()
        for stream, state in self.streams.values():
            _restore(stream, state)
        self.cursor, self._earlier = 0, Counter(record.origin.identity for record in self.journal)
        self._begin()

    def recover(self, miss: Miss) -> None:
        """Learn from it and rewind, or raise the error that the user is to see."""
        can_rerun = self.room > 0 and not isinstance(miss, LateMiss)
        if isinstance(miss, Untaken):
            self.profile.reached.add(miss.key)
            if miss.delegates:
                self.profile.delegated[miss.key] = CompileError(miss.cause, miss.remedy, miss.position)
                can_rerun = can_rerun and self.forget_inside(miss.key, in_place=True)
        if not can_rerun:
            cause = f"{miss.cause}, and this call has run too far to be resumed after recompiling"
            remedy = "Call the function again: the next version handles this."
            raise CompileError(cause, remedy, miss.position) from None
        self.rewind()

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        token = CURRENT.set(self)
        try:
            yield
        finally:
            CURRENT.reset(token)

    def run(self, entry: Callable[..., Any], rerun: Rerun) -> Any:
        self.prepare(rerun)
        self.caller, token, start = contextvars.copy_context(), CURRENT.set(self), time.perf_counter()
        is_last = True
        try:
            result = _quietly(entry, *self.args, **self.keywords)
        except Miss:
            is_last = False
            raise
        finally:
            CURRENT.reset(token)
            self.caller = None
            if is_last and self.error_settings:
                np.seterr(**self.error_settings)
        if left := [x.origin for x in self.journal[self.cursor :] if x.origin.acts]:
            raise diverged(left[0])
        if self._watch:
            self._watch.catch_up()
        if self.profile.too_large:
            places = {key.place for key in self.profile.too_large}
            self.profile.seconds_lost += sum(x for origin, x in self.seconds.items() if origin.place in places)
        if (elapsed := time.perf_counter() - start) > LONG_CALL:
            self._warn(elapsed)
        return result

    def _warn(self, elapsed: float) -> None:
        if (share := min(sum(self.seconds.values()) / elapsed, 1)) > 0.5 and not self.profile.has_warned:
            self.profile.has_warned, worst = True, max(self.seconds, key=self.seconds.__getitem__)
            message = f"{share:.0%} of a compiled call was spent in calls into Python, mostly `{worst.name}` here"
            notices.warn_now(f"{message}. `tj.explain` lists them", worst.position, PythonCallWarning)


@np.errstate(all="ignore")
def _quietly(entry: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    """Compiled code issues no floating-point warning and so drops `errstate`. Its calls must do the same."""
    return entry(*args, **keywords)


def _state_of(stream: Any) -> tuple[Any, Any]:
    return stream, stream.bit_generator.state if isinstance(stream, np.random.Generator) else stream.get_state(False)


def _restore(stream: Any, state: Any) -> None:
    if isinstance(stream, np.random.Generator):
        stream.bit_generator.state = state
    else:
        stream.set_state(state)


def _may_be_same(births: Set[Hashable], others: Set[Hashable]) -> bool:
    """Whether two calls may have taken over one object, by the places that made theirs. None is for any place."""
    return bool(births and others) and (None in births | others or not births.isdisjoint(others))


def diverged(origin: CallPoint) -> CompileError:
    cause = f"this call was recompiled after `{origin.name}` had run, and the new version took a different path"
    return CompileError(cause, "Call the function again.", origin.position)


def current() -> Session:
    session = CURRENT.get()
    if session is None:
        raise CompileError("a call into Python runs only as part of its compiled function", "Use `tj.callback`.")
    return session


def held_object(handle: float) -> Any:
    """None for the stand-in on a path where there is no object."""
    return current().objects.get(handle)


def size_of(x: object) -> int:
    if isinstance(x, tuple):
        return sum(map(size_of, x))
    return x.nbytes if isinstance(x, np.ndarray) else sys.getsizeof(x) if type(x) in (bytes, str, list, dict) else 0


@dataclass(frozen=True, eq=False)
class Journaled:
    """The function of a print, a callback or the like, which a rerun must not call again."""

    function: Callable[..., Sequence[Any]]
    origin: CallPoint

    def __call__(self, *values: Any) -> Sequence[Any]:
        session = CURRENT.get()
        if session is None or session.is_in_python:
            return self.function(*values)
        record = session.recall(self.origin)
        if record is None:
            session.is_in_python, start = True, time.perf_counter()
            try:
                results = tuple([x.copy() if type(x) is np.ndarray else x for x in self.function(*values)])
                record = Record(self.origin, results)
            except Exception as error:
                record = Record(self.origin, error, Outcome("error", type(error)))
            finally:
                session.is_in_python = False
            session.callback_seconds[self.origin] += time.perf_counter() - start
            session.note(record, size_of(record.result))
        session.cursor += 1
        if record.outcome.form == "error":
            raise record.result
        return record.result  # type: ignore[no-any-return]
