"""One call into Python, as it runs: make its arguments, call, see what it did, and encode that for compiled code."""

from __future__ import annotations

import functools
import io
import itertools
import operator
import sys
import time
import traceback
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tanjit.core.routines import Gives
from tanjit.core.types import FLOAT, INT
from tanjit.errors import CompileError
from tanjit.specialize.fallback import outcomes
from tanjit.specialize.fallback.outcomes import NUMBERS, Outcome
from tanjit.specialize.fallback.profile import Behaviour, Miss
from tanjit.specialize.fallback.session import CAUGHT, CallPoint, Record, Session, current, size_of
from tanjit.specialize.fallback.undoing import Undo, undo_of
from tanjit.specialize.fallback.watch import Snapshot, changed_among, holders

Reader = Callable[[list[Any], dict[int, Any], Session], Any]
"""Makes an object from the operands. It puts each mutable one that it makes in the dict, under its number."""
_slots = itertools.count(1)
_MOST_REMEMBERED = 64
_OFTEN = 8


@dataclass(frozen=True)
class Arguments:
    """How the call's objects are made. Arrays and mutable objects are copies, which are numbered."""

    call: Reader
    """Gives the function, its positional arguments and its keywords."""
    arrays: dict[int, int]
    """The operand of each array."""
    originals: dict[int, int]
    """For an array that is the caller's own, and is handed as itself, its place among the session's objects."""
    objects: dict[int, Hashable]
    """Each with the place that made it, or None if that is not known."""
    nested: frozenset[int]
    """The objects that have others in them which have no number."""
    below: dict[int, set[int]]
    """What each holds, at any depth."""
    pending: Reader | None
    """Gives each outside object that compiled code has changed so far, with a function that changes it so."""
    afterwards: Sequence[Reader]
    is_open: bool
    """It may run the user's code, or reach the user's objects."""
    opaque_count: int
    """Of the objects that it is given which could take hold of one another."""
    runs_users: bool
    """It is known to run code that is not a library's."""
    shortcut: Callable[[CallSite, int], Callable[..., tuple[Any, ...]]] | None
    """Writes one, for so many operands."""


@dataclass(frozen=True)
class Effects:
    made: dict[int, Any]
    count: int
    """Of the things that are numbered."""
    changed: set[int]
    kept: set[int]
    contents: dict[int, Snapshot]
    """Of each array that was changed or kept, as the call left it."""
    births: set[Hashable]
    """The places that made the objects that it has taken over."""


@dataclass(eq=False)
class CallSite:
    origin: CallPoint
    arguments: Arguments
    behaviour: Behaviour
    options: Sequence[Outcome]
    written: Sequence[int]
    """The arrays whose new contents it gives."""
    escaping: Sequence[int]
    """The objects whose handles it gives."""
    kept_arrays: Sequence[int]
    passes_errors: bool
    """Nothing waits for an exception, so one needs no outcome."""
    extra: int
    """How many floats it gives that only carry a dependence."""
    is_transient: bool = False
    """Its opaque results are dead by the time that it runs again."""
    flushes: list[int] = field(default_factory=list)
    """The operands that are files which nothing uses after it."""
    needs_kept: set[int] = field(default_factory=set)
    """The arrays that Python keeps and compiled code goes on to read."""

    def __post_init__(self) -> None:
        self.changed, self.kept = set(self.behaviour.changed), set(self.behaviour.kept)
        self.is_wavering = self.behaviour.wavers
        self.has_tag = len(self.options) > 1
        self.gives = [Gives(INT)] * self.has_tag
        self.blank: list[Any] = [np.int64(0)] * self.has_tag
        self.starts = []
        for option in self.options:
            self.starts.append(len(self.gives))
            self.gives += map(_gives, outcomes.leaves(option))
            self.blank += map(_blank, outcomes.leaves(option))
        self.slots = [-float(next(_slots)) for _ in self.gives]
        self.choices: dict[Outcome, int] = {}
        self.entry: Callable[..., tuple[Any, ...]] = self._counting
        self.count = 0

    # No Python frame comes between, and the entry can be replaced.
    __call__ = property(operator.attrgetter("entry"))

    def _counting(self, *values: Any) -> tuple[Any, ...]:
        self.count += 1
        if self.count > _OFTEN and self.arguments.shortcut and not current().is_rehearsal:
            is_plain = not (self.changed or self.kept or self.flushes)
            self.entry = self.arguments.shortcut(self, len(values)) if is_plain else self.in_general
        return self.in_general(*values)

    def in_general(self, *values: Any) -> tuple[Any, ...]:
        session = current()
        record = session.recall(self.origin)
        if record and record.effects and record.effects.count != len(self.arguments.below):
            session.start_afresh(self.origin)
            record = None
        return self._results(session, values, record or self._make(session, list(values)))

    def finish(
        self,
        session: Session,
        values: list[Any],
        args: Sequence[Any],
        result: list[Any],
        raised: bool,
        watched: Sequence[Snapshot],
        arrays: Sequence[tuple[Any, bytes, tuple[Any, Any], int]],
    ) -> tuple[Any, ...]:
        """For a shortcut. Each array comes with its earlier bytes, its shape and dtype, and the references gained."""
        before = None
        if arrays:
            before = _Before(self.arguments, {k: x[0] for k, x in zip(self.arguments.arrays, arrays)})
            before.forms, before.gained = [(x[0], *x[2]) for x in arrays], [x[3] for x in arrays]
            for (_, snapshot), x in zip(before.snapshots, arrays):
                snapshot.state = x[1]
        return self._results(session, values, self._noted(session, args, result, raised, watched, before))

    def _results(self, session: Session, values: Sequence[Any], record: Record) -> tuple[Any, ...]:
        if record.redo:
            raise self._miss("changes an object that compiled code reads")
        effects, seen = record.effects, record.outcome
        is_free = seen.form == "error" and (self.passes_errors or issubclass(seen.kind, CompileError))
        if is_free and effects is None and self.options and seen not in self.options:
            session.cursor += 1
            raise record.result
        if self.flushes:
            _flush([session.objects[values[k]] for k in self.flushes])
        k = self.choices.get(seen)
        if k is None or effects:
            k = self._choice(session, record)
        results = self._encoded(session, k, record.result)
        if self.written or self.escaping or effects:
            results += self._handed_back(session, effects, list(values))
        session.cursor += 1
        return (*results, *[0.0] * self.extra)

    def _miss(self, what: str) -> Miss:
        return Miss(f"`{self.origin.name}` {what}", "", self.origin.position)

    def _choice(self, session: Session, record: Record) -> int:
        """The option that covers what the call did. If there is none, the profile learns it."""
        behaviour, seen, effects = self.behaviour, record.outcome, record.effects
        if effects:
            behaviour.changed |= effects.changed
            behaviour.kept |= effects.kept
        k = next((k for k, option in enumerate(self.options) if outcomes.covers(option, seen)), None)
        if k is None and not any(outcomes.covers(option, seen) for option in (*behaviour.outcomes, *behaviour.options)):
            behaviour.outcomes.append(outcomes.generalised(seen, behaviour.outcomes))
        if k is None:
            verb = "raises" if seen.form == "error" else "gives"
            raise self._miss(f"{verb} a new type, `{type(record.result).__name__}`")
        if effects and not (effects.changed <= self.changed and effects.kept <= self.kept):
            raise self._miss("changes or keeps an argument, as it did not before")
        if len(self.choices) < _MOST_REMEMBERED:
            self.choices[seen] = k
        return k

    def _encoded(self, session: Session, k: int, result: Any) -> list[Any]:
        results, at = self.blank.copy(), self.starts[k]
        if self.has_tag:
            results[0] = np.int64(k)
        option = self.options[k]
        for part, x in outcomes.matched(option, result) if option.form == "tuple" else ((option, result),):
            form = part.form
            if form == "number":
                x = x if part.kind is float else self.gives[at].dtype.type(x)
            elif form == "borrowed":
                self._borrow(session, x)
                results[at], x, at = x, session.hold(x), at + 1
            elif form == "opaque" and self.is_transient:
                session.objects[self.slots[at]], x = x, self.slots[at]
            elif form in ("opaque", "error"):
                x = session.hold(x)
            elif form != "array":
                continue
            results[at] = x
            at += 1
        return results

    def _borrow(self, session: Session, array: np.ndarray[Any, Any]) -> None:
        """Compiled code gets a copy, which is right for as long as neither changes."""
        blame = functools.partial(setattr, self.behaviour, "lends", True)
        if not session.is_rehearsal and any(np.may_share_memory(array, x.holder) for x in session.saved.values()):
            blame()
            raise self._miss("gives an array that compiled code writes to")
        session.watch.add(array, blame)

    def _handed_back(self, session: Session, effects: Effects | None, values: list[Any]) -> list[Any]:
        arrays, contents = self.arguments.arrays, effects.contents if effects else {}
        for k in self.needs_kept & contents.keys():
            if contents[k].has_changed():
                self._refuse_sharing()
            session.watch.add(contents[k].holder, self._refuse_sharing)
        results = [values[arrays[k]] for k in self.written]
        for j, k in enumerate(self.written):
            if k in contents:
                results[j] = np.frombuffer(contents[k].state, results[j].dtype).reshape(results[j].shape).copy()
        return results + self._handles(session, effects) if self.escaping else results

    def _handles(self, session: Session, effects: Effects | None) -> list[float]:
        """Of the objects that may escape, with zero for one that this call has not taken over."""
        if self.is_wavering:
            taken = within(self.arguments.below, effects.changed | effects.kept) if effects else ()
            return [session.hold(effects.made[k]) if effects and k in taken else 0.0 for k in self.escaping]
        if effects and self.changed <= effects.changed | self.arguments.arrays.keys() and self.kept <= effects.kept:
            return [session.hold(effects.made[k]) for k in self.escaping]
        self.behaviour.wavers = True
        raise self._miss("changes or keeps an argument in some calls and not in others")

    def _refuse_sharing(self) -> None:
        raise shared_array(self.origin)

    def _own(self, session: Session, values: list[Any]) -> None:
        """Put the caller's arrays in the place of their copies, and let Python write to the other copies."""
        for k, operand in self.arguments.arrays.items():
            if k in self.arguments.originals:
                values[operand] = session.outside[self.arguments.originals[k]]
            else:
                values[operand].setflags(True)

    def _make(self, session: Session, values: list[Any]) -> Record:
        arguments, made = self.arguments, dict[int, Any]()
        if arguments.arrays:
            self._own(session, values)
            made = {k: values[operand] for k, operand in arguments.arrays.items()}
        function, args, keywords = arguments.call(values, made, session)
        watch, pending = session.watch if arguments.is_open else None, list[Snapshot]()
        for target, change in arguments.pending(values, made, session) if arguments.pending else ():
            pending += map(Snapshot, holders(target))
            change()
        watched = watch.before(self, session.is_rehearsal or bool(pending), arguments.runs_users) if watch else ()
        is_early = self.origin.acts and (session.is_rehearsal or self.count <= _OFTEN)
        undo = undo_of(function, args, keywords.values(), self.origin.computes) if is_early else None
        before = _Before(arguments, made) if made else None

        session.is_in_python, start, raised = True, time.perf_counter(), False
        try:
            result = [function(*args, **keywords)]
        except CAUGHT as error:
            result, raised = [error], True
        finally:
            session.is_in_python = False
        session.seconds[self.origin] += time.perf_counter() - start

        if raised and made and not self.passes_errors:
            traceback.clear_frames(result[0].__traceback__)  # or it would seem to keep its arguments
        if session.is_rehearsal:  # it is not yet known which are used again
            _flush(args)
        if before:
            before.gained = list(map(operator.sub, before.references(), before.counts))
        for read in arguments.afterwards:
            read(values, made, session)
        if undo and (undo := undo.narrowed()).snapshots and (pending or arguments.originals):
            undo = None  # compiled code has its own idea of what has changed
        record = self._noted(session, args, result, raised, watched, before, undo)
        for snapshot in reversed(pending):
            snapshot.restore()
        return record

    def _noted(
        self,
        session: Session,
        args: Sequence[Any],
        result: list[Any],
        raised: bool,
        watched: Sequence[Snapshot],
        before: _Before | None,
        undo: Undo | None = None,
    ) -> Record:
        seen = Outcome("error", type(result[0])) if raised else outcomes.observed(result, 0, args)
        effects, redo = before.effects(self, result[0], seen, args) if before else None, []
        for snapshot in changed_among(watched) if watched else ():
            redo.append(Snapshot(snapshot.holder))
            snapshot.blame()
            snapshot.restore()
        record = Record(self.origin, result[0], seen, effects, redo, undo=None if redo else undo)
        return session.note(record, size_of(result[0]) + (before.size if before and effects else 0))


class _Before:
    """What a call is handed, as it is just before."""

    def __init__(self, arguments: Arguments, made: dict[int, Any]) -> None:
        self.made = made
        self.items = [
            (k, x)
            for k, whole in made.items()
            for x in (_nested(whole) if k in arguments.nested else [whole])
            if x is not None
        ]
        mutable = [(k, x) for k, x in self.items if k in arguments.objects or k in arguments.arrays]
        self.snapshots = [(k, Snapshot(holder)) for k, x in mutable for holder in holders(x)]
        self.forms = [(x, x.shape, x.dtype) for k, x in mutable if k in arguments.arrays]
        self.size = sum(x.nbytes for x, _, _ in self.forms)
        del mutable
        self.counts = self.references()
        self.gained: list[int] = []

    def references(self) -> list[int]:
        return [sys.getrefcount(x) for _, x in self.items]

    def effects(self, site: CallSite, result: Any, seen: Outcome, args: Sequence[Any]) -> Effects | None:
        arguments = site.arguments
        returned = [id(x) for part, x in outcomes.matched(seen, result) if part.form in ("operand", "method")]
        returned += map(id, args[:1] if seen.form == "method" else ())
        kept = {k for (k, x), gained in zip(self.items, self.gained) if gained > returned.count(id(x))}
        if seen.form == "error" and site.passes_errors:
            kept.clear()
        kept.difference_update(arguments.originals)
        if any(x.shape != shape or x.dtype != dtype for x, shape, dtype in self.forms):
            cause = f"`{site.origin.name}` changes the shape or the dtype of an array, which can't be compiled"
            raise CompileError(cause, "Make a new array.", site.origin.position)
        changed = {k for k, snapshot in self.snapshots if snapshot.has_changed()}
        if not changed and not kept:
            return None
        contents = {k: Snapshot(self.made[k]) for k in arguments.arrays if kept or k in changed}
        for k, snapshot in self.snapshots:
            if k in arguments.originals:
                snapshot.restore()  # compiled code makes the write itself, where it expects it
        births = {arguments.objects[k] for k in within(arguments.below, changed | kept) & arguments.objects.keys()}
        return Effects(self.made, len(arguments.below), changed, kept, contents, births)


def within(below: Mapping[int, set[int]], numbers: Iterable[int]) -> set[int]:
    """Those of the numbered things that a call is handed, with all that they hold."""
    return {k for number in numbers if number in below for k in (number, *below[number])}


def _flush(files: Sequence[object]) -> None:
    for file in files:
        if isinstance(file, io.IOBase) and not file.closed:
            file.flush()


def _nested(x: Any) -> list[Any]:
    """It and the mutable things in it."""
    found, pending, seen = [], [x], set()
    while pending:
        x = pending.pop()
        if isinstance(x, tuple):
            pending += x
        elif type(x) not in NUMBERS and id(x) not in seen and not callable(x) and (own := holders(x)):
            seen.add(id(x))
            found.append(x)
            pending += [y for holder in own if not isinstance(holder, np.ndarray) for y in Snapshot(holder).state]
    return found


def _gives(leaf: Outcome) -> Gives:
    if leaf.form == "number":
        return Gives(np.dtype(leaf.kind))
    if leaf.form in ("array", "borrowed"):
        return Gives(leaf.detail.dtype, (None,) * len(leaf.detail.extents))
    return Gives(FLOAT)


def _blank(leaf: Outcome) -> Any:
    """For an option that was not taken."""
    if leaf.form in ("array", "borrowed"):
        return np.zeros([n or 0 for n in leaf.detail.extents], leaf.detail.dtype)
    return _gives(leaf).dtype.type()


def shared_array(origin: CallPoint) -> CompileError:
    cause = f"`{origin.name}` keeps an array that compiled code has made, and then one of the two writes to it"
    return CompileError(cause, "Hand it a copy, or make the array before the call and pass it in.", origin.position)
