"""What a `for` loop or an unpacking sees of an iterable: run-time `Items`, or its items one by one."""

from __future__ import annotations

import enum
import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.boundary.interface import Fixed, Passes
from tanjit.core.builder import Builder
from tanjit.core.nodes import FALSE, ONE, ZERO, Value, const
from tanjit.errors import CompileError
from tanjit.ir import intrinsics
from tanjit.lib import arrays
from tanjit.lib.conversions import index, known_int
from tanjit.lib.numpy import indexing
from tanjit.lib.values import Array, Items, Mixed, Opaque, Throw, is_number, is_weak, number, type_name, type_of
from tanjit.specialize.arrays.forms import Form
from tanjit.specialize.interpreter.constant_evaluation import Unknown
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.iterables import stepwise
from tanjit.specialize.iterables.stepping import is_stepped, opened, reopened
from tanjit.specialize.registry import handles
from tanjit.specialize.values import joins, objects
from tanjit.specialize.values.objects import (
    Composite,
    Fields,
    Growing,
    Listed,
    Obj,
    Range,
    Term,
    Union,
    is_dict,
    is_list,
)
from tanjit.specialize.values.origins import Restart
from tanjit.specialize.values.private_copies import KEYS

LONG = 16
"""A longer tuple or list of like numbers is looped over, and not unrolled."""
SHORT_LOOP = 32
"""A loop of up to so many iterations is unrolled if its body indexes a tuple or a list with the counter."""
_BISECTED, _MANY_ROWS = 16, 64
_MAX_SPELLED = 1024
_LARGEST_BOUND = 2**59
Thunks = Sequence[Callable[[], Term]]
_CHANGED = "a list changes its length while a loop runs over it"


@dataclass(frozen=True, eq=False)
class LoopSource(Composite):
    source: Term
    taken: Term = 0
    """How many of its items the loop had taken when its generator suspended."""


@dataclass(frozen=True, eq=False)
class Lazy(Composite):
    """Items that follow from other values: a view of a dict, or what an iterator holds until it is used up."""

    stands_for: type
    view: Callable[..., Items | Thunks]
    sources: tuple[Term, ...]
    static = 2


@dataclass(frozen=True)
class Iterated(Items):
    """The items of an iterator."""

    loops: Callable[[], Items] | None = None
    """The same items for a `for` loop, which may take them from loops inside it: `get` gives an `Inner` for each."""
    ending: Callable[[], None] | None = None
    """What Python works out as it finds that there are no more."""


@dataclass(frozen=True)
class Sparse(Iterated):
    """Items of which some are left out: `get` gives `SKIP` for those."""


@dataclass(frozen=True)
class Inner:
    items: Items


class _EndingThunks(list[Callable[[], Term]]):
    ending: Callable[[], None]


def ending_of(items: Items | Thunks) -> Callable[[], None] | None:
    return items.ending if isinstance(items, Iterated | _EndingThunks) else None


def with_ending(items: Items | Thunks, ending: Callable[[], None] | None) -> Items | Thunks:
    if ending is None:
        return items
    if isinstance(items, Items):
        return replace(items if isinstance(items, Iterated) else Iterated(items.length, items.get), ending=ending)
    thunks = _EndingThunks(items)
    thunks.ending = ending
    return thunks


def run_out(items: Items | Thunks) -> None:
    """For whatever takes all the items, and then asks for another."""
    if ending := ending_of(items):
        ending()


SPENT, SKIP = Opaque(object()), Opaque(object())


@handles(intrinsics.iterate, passive=True)
def _iterate(m: Machine, source: Term) -> LoopSource:
    return LoopSource(source)


def consume(m: Machine, x: Term, sparse: bool = False) -> Items | Thunks:
    """With `sparse`, the caller can take `Sparse` items."""
    b = m.b
    if isinstance(x, Array):
        return indexing.rows(b, x)
    if isinstance(x, Form):
        return x.rows(m)
    if objects.is_array_choice(x):
        return Items(index(b, m.call(len, x)), lambda i: m.split(x, lambda y: indexing.rows(b, cast(Array, y)).get(i)))
    if isinstance(x, Range):
        start, stop, step = (index(b, bound) for bound in (x.start, x.stop, x.step))
        start, stop = _moderate(m, start), _moderate(m, stop)
        return Items(
            indexing.steps_between(b, start, stop, step), lambda i: number(b.add(start, b.multiply(i, step)), weak=True)
        )
    if isinstance(x, tuple | str):
        return _as_table(m, x) or [functools.partial(lambda item: item, item) for item in x]
    if not isinstance(x, Obj) and type_of(x) in (set, frozenset):  # from outside, so Python has settled its order
        members = tuple(cast(set[object], x))
        if type_of(x) is set:
            m.inputs.assume(Passes(Fixed(x), functools.partial(_has_members, members)))
        m.inputs.ask(hash, members)  # another process may have other hashes, and so another order
        return consume(m, m.inputs.literal(members))
    contents = m.store.at(x, KEYS) if isinstance(x, Obj) else x
    if isinstance(contents, Union) or varying_source(m, x) is not None:
        raise CompileError("iterating over a value whose type varies can't be compiled here", "Give it one type.")
    if isinstance(contents, Lazy):
        if isinstance(x, Obj):
            m.mutate(x, SPENT)
        found = contents.view(m, *contents.sources)
        if isinstance(found, Sparse) and not sparse:
            require_stepped(m, x)
            raise CompileError("what is filtered can only be looped over or listed", "Make a list of it first.")
        return found
    if contents is SPENT:
        require_stepped(m, x)
        raise CompileError(
            f"a `{type_name(x)}` is used after a loop or another iterator has taken it", "Make a list of it first."
        )
    if isinstance(x, type) and issubclass(x, enum.Enum):
        return consume(m, tuple(cast(Iterable[enum.Enum], x)))
    if is_dict(x):
        return consume(m, tuple(map(m.inputs.key, cast(Fields, contents).keys)))
    if is_list(x):
        length = list_length(m, x)
        if isinstance(contents, Listed) and not _as_table(m, contents.items):
            return [functools.partial(_live_item, m, x, length, const(k)) for k in range(len(contents.items))]
        return Items(length, functools.partial(_live_item, m, x, length))
    iterator = opened(m, x)
    if is_stepped(iterator):  # whatever is lazy about such items has stepped them itself
        return consume(m, m.call(stepwise.listed, reopened(iterator)))
    if iterator is not x:
        return consume(m, iterator, sparse)
    if (not hasattr(type_of(x), "__iter__") and not hasattr(type_of(x), "__getitem__")) or is_number(x):
        raise Throw(TypeError(f"'{type_name(x)}' object is not iterable"))
    raise CompileError(
        f"iterating over a `{type_name(x)}` can't be compiled", "Use an array, a list, a tuple or a range."
    )


def _has_members(members: tuple[Any, ...], x: set[Any]) -> bool:
    return len(x) == len(members) and all(map(operator.is_, x, members))


def require_stepped(m: Machine, x: Term) -> None:
    """Start again with a generator in place of this view, which is used in a way that needs one. It returns if that
    has not helped."""
    if isinstance(x, Obj) and x.origin and not x.origin.root.makes_generators:
        x.origin.root.makes_generators = True
        raise Restart


def varying_source(m: Machine, x: Term) -> Obj | None:
    """The object to split on for a loop over a view or an iterator, if what it is made from depends on the path."""
    if isinstance(x, Obj) and isinstance(choice := as_choice(m.store.contents.get(x)), Union):
        m.store.contents[x] = choice
        return x
    return next((obj for obj in _under(m, x) if obj is not x and m.varies(obj)), None)


def as_choice(x: Term) -> Union | None:
    """A view of what depends on the path, as a choice of views."""
    for k, source in enumerate(x.sources if isinstance(x, Lazy) else ()):
        choice = source if isinstance(source, Union) and not objects.is_array_choice(source) else as_choice(source)
        if choice and isinstance(x, Lazy):
            views = (replace(x, sources=(*x.sources[:k], option, *x.sources[k + 1 :])) for option in choice.options)
            return Union(choice.tag, tuple(views))
    return None


def _moderate(m: Machine, bound: Value) -> Value:
    """A bound of a range, known to be small enough that no arithmetic on the counter wraps around."""
    b = m.b
    if not bound.form.terms or max(-bound.form.low, bound.form.high) <= _LARGEST_BOUND:
        return bound
    clamped = b.emit(ew.MINIMUM, b.emit(ew.MAXIMUM, bound, const(-_LARGEST_BOUND)), const(_LARGEST_BOUND))
    b.check(b.emit(ew.EQUAL, clamped, bound), OverflowError, "the bound {} of a range is too large", bound)
    return clamped


def begin(m: Machine, x: Term, sparse: bool = False) -> tuple[Items | Thunks, Callable[[], None]]:
    """The items for a loop, and what to do when they run out: Python would see a container that has changed since."""
    under = [obj for obj in _under(m, x) if not m.varies(obj)]
    lengths = {obj: list_length(m, obj) for obj in under if obj.stands_for is list}
    keys = {obj: m.store.at(obj, KEYS).keys for obj in under if obj.stands_for is dict}

    items, resized = consume(m, x, sparse), len(m.store.resized)

    def same_keys(obj: Obj, _: Term) -> None:
        require_keys(m, obj, keys[obj])

    def finish() -> None:
        run_out(items)
        for obj, length in lengths.items():
            m.store.require_steady(obj, resized)
            require_length(m, obj, length)
        for obj in keys:
            m.split(obj, functools.partial(same_keys, obj))

    return items, finish


def view_in(m: Machine, x: Term) -> Term:
    """What gives the items of `x` again, after a loop has taken `x` itself."""
    contents = m.store.contents.get(x) if isinstance(x, Obj) else None
    return contents if isinstance(contents, Lazy) else x


def numbered_from(m: Machine, items: Items | Thunks, taken: Value) -> Items | Thunks:
    """All but the first `taken`, each in a pair with how many have then been taken."""
    b = m.b
    if not isinstance(items, Items) and taken.form.static is not None:
        numbered = [functools.partial(lambda k, get: (k, get()), k, get) for k, get in enumerate(items, 1)]
        return numbered[taken.form.static :]
    whole = items if isinstance(items, Items) else as_items(m, items)

    def get(i: Value) -> tuple[Term, Term]:
        return number(b.add(b.add(taken, i), ONE), weak=True), whole.get(b.add(taken, i))

    return Items(b.subtract(whole.length, taken), get)


def _under(m: Machine, x: Term) -> list[Obj]:
    """The objects that a view or an iterator reads as it goes."""
    contents = m.store.contents.get(x) if isinstance(x, Obj) else x
    if isinstance(contents, Lazy):
        return [obj for source in contents.sources for obj in _under(m, source)]
    return [x] if isinstance(x, Obj) else []


def require_keys(m: Machine, x: Obj, keys: tuple[Term, ...]) -> None:
    if not m.varies(x) and len(m.store.at(x, KEYS).keys) != len(keys):
        raise Throw(RuntimeError("dictionary changed size during iteration"))
    if m.varies(x) or m.store.at(x, KEYS).keys != keys:
        raise CompileError("a dict gains or loses a key while a loop runs over it", "Loop over a copy.")


def list_length(m: Machine, x: Obj) -> Value:
    contents = m.store.at(x, KEYS)
    return m.b.emit(ops.LENGTH, contents.items) if isinstance(contents, Growing) else const(len(contents.items))


def require_length(m: Machine, x: Obj, length: Value) -> None:
    if (is_same := m.b.emit(ew.EQUAL, list_length(m, x), length)) is FALSE:
        m.origins.require_stepping(m.store.boxes.origin_of(x))
    m.b.check(is_same, CompileError, _CHANGED)


def _live_item(m: Machine, x: Obj, length: Value, i: Value) -> Term:
    require_length(m, x, length)
    contents = m.store[x]
    if isinstance(contents, Growing):
        return m.store.attach(joins.fetch(m.b, contents, i), frozen=True)
    if const(len(contents.items)) is not length:
        raise CompileError(_CHANGED, "Loop over a copy.")
    return pick(m, contents.items, i)


def _as_table(m: Machine, items: Sequence[Term], least: int = LONG + 1) -> Items | None:
    """Numbers of one type, as an array to be indexed. Many like tuples of numbers have an array for each field."""
    if len(items) >= least and (choice := _as_choice(m, items, least)):
        return choice
    if len(items) < (max(least, _MANY_ROWS) if items and type(items[0]) is tuple else least) or not _are_alike(items):
        return None
    get = _getter(m, items)
    if type(items[0]) is not tuple:
        return Items(const(len(items)), get)
    m.table_lengths.add(len(items))
    return Items(const(len(items)), lambda i: get(i) if i.form.terms else items[i.form.constant])


def _are_alike(items: Sequence[Any]) -> bool:
    first = items[0]
    if type(first) is tuple:
        return all(type(x) is tuple and len(x) == len(first) for x in items) and all(map(_are_alike, zip(*items)))
    return all(is_number(x) and not isinstance(x, Mixed) and type_of(x) is type_of(first) for x in items)


def _getter(m: Machine, items: Sequence[Any]) -> Callable[[Value], Any]:
    if type(items[0]) is tuple:
        fields = [_getter(m, column) for column in zip(*items)]
        return lambda i: tuple(get(i) for get in fields)
    table = arrays.as_array(m.b, tuple(items)).ref
    return lambda i: number(m.b.read(table, i), is_weak(items[0]))


def _as_choice(m: Machine, items: Sequence[Term], least: int) -> Items | None:
    """Strings, as a table of which each is. A loop takes them so only if they repeat themselves."""
    places = {x: k for k, x in enumerate(dict.fromkeys(items))} if all(type(x) is str for x in items) else {}
    if not 1 < len(places) <= _MAX_SPELLED or (least > LONG and len(items) < max(4 * len(places), 4 * LONG)):
        return None
    table = arrays.as_array(m.b, tuple(places[x] for x in items)).ref
    return Items(
        const(len(items)),
        lambda i: items[i.form.constant] if not i.form.terms else Union(m.b.read(table, i), tuple(places)),
    )


def pick(m: Machine, items: Sequence[Term], i: Value) -> Term:
    """The item at an index that is in range."""
    if i.form.static is not None or len(items) == 1:
        return items[0 if i.form.terms else i.form.constant]
    if table := _as_table(m, items, 2):
        return cast(Term, table.get(i))
    is_long = len(items) > _BISECTED
    i = m.b.emit(ew.DETACH, i) if is_long else i  # what is known of it would be searched at each test

    def among(start: int, stop: int) -> Term:
        if stop - start == 1:
            return items[start]
        middle = (start + stop) // 2 if is_long else start + 1
        test = m.b.emit(ew.LESS, i, const(middle)) if is_long else m.b.emit(ew.EQUAL, i, const(start))
        return m.choose(test, lambda: among(start, middle), lambda: among(middle, stop))

    return among(0, len(items))


def as_items(m: Machine, items: Items | Thunks) -> Items:
    if isinstance(items, Items):
        return Items(indexing.at_least_zero(m.b, items.length), items.get)
    return Items(const(len(items)), functools.partial(_one_of, m, items))


def _one_of(m: Machine, items: Thunks, i: Value, first: int = 0) -> Term:
    """Only the item that is asked for is worked out, since that may have effects."""
    if not items:
        raise Throw(IndexError("index out of range"))
    if i.form.static is not None or first == len(items) - 1:
        return items[first if i.form.terms else min(i.form.constant, len(items) - 1)]()
    return m.choose(m.b.emit(ew.EQUAL, i, const(first)), items[first], lambda: _one_of(m, items, i, first + 1))


def as_thunks(m: Machine, items: Items | Thunks) -> Thunks:
    if not isinstance(items, Items):
        return items
    count = known_int(m.b, items.length, "the length of this sequence")
    if count > _MAX_SPELLED:
        raise CompileError(f"a sequence of {count} items is too long to take apart", "Use an array, or a loop.")
    return first_thunks(items, count)


def first_thunks(items: Items, count: int) -> Thunks:
    return [functools.partial(items.get, const(k)) for k in range(count)]


def spelled(m: Machine, x: Term) -> tuple[Term, ...]:
    """All the items, whose number must be known now."""
    if isinstance(x, tuple):
        return tuple(x)
    if is_list(x) and isinstance(contents := m.store[x], Listed):
        return contents.items
    items = consume(m, x)
    found = tuple(get() for get in as_thunks(m, items))
    run_out(items)
    return found


@handles(intrinsics.unpack)
def _unpack(m: Machine, values: Term, count: int, star: int | None = None) -> tuple[Term, ...]:
    values = opened(m, values)
    if is_stepped(values) and star is None:
        return cast(tuple[Term, ...], m.call(stepwise.unpack, reopened(values), count))
    values = reopened(values) if is_stepped(values) else values
    found = source = () if isinstance(values, tuple) else consume(m, values)
    if isinstance(found, Items):
        if star is None and found.length.form.terms:
            _require_count(m.b, as_items(m, found).length, count)
            found = Items(const(count), found.get)
        elif star is not None and isinstance(m.known.learn(found.length), Unknown) and not m.short:
            again = Lazy(list, lambda _: source, ())
            return cast(tuple[Term, ...], m.call(stepwise.with_rest, again, star, count - star - 1))
    try:
        given = values if isinstance(values, tuple) else [get() for get in as_thunks(m, found)]
        items = intrinsics.unpack(given, count, star)
    except ValueError as error:
        raise Throw(error) from None
    run_out(source)
    return tuple(m.store.new(list, Listed(tuple(x))) if k == star else x for k, x in enumerate(items))


def _require_count(b: Builder, length: Value, count: int) -> None:
    if not b.equal(length.form, const(count).form, speculate=True):
        too_many = f"too many values to unpack (expected {count})"
        too_few = f"not enough values to unpack (expected {count}, got {{}})"
        b.check(b.emit(ew.LESS_EQUAL, length, const(count)), ValueError, too_many)
        b.check(b.emit(ew.EQUAL, length, const(count)), ValueError, too_few, length)


@handles(range)
def _range(m: Machine, *bounds: Term) -> Range:
    if not 1 <= len(bounds) <= 3:
        raise Throw(TypeError(f"range expected 1 to 3 arguments, got {len(bounds)}"))
    start, stop, step = (*([ZERO] if len(bounds) == 1 else []), *(index(m.b, x) for x in bounds), ONE)[:3]
    m.b.check(m.b.emit(ew.NOT_EQUAL, step, ZERO), ValueError, "range() arg 3 must not be zero")
    return Range(*(number(x, weak=True) for x in (start, stop, step)))
