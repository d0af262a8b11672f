"""What values have in common where paths meet, and how they cross such an edge as Core values.

`kind_of` describes one value, and `unify` two kinds. A kind then `flatten`s any value that it covers,
and `rebuild`s one from as many Core values.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import Region, Value, const
from tanjit.core.symbolic.affine import Affine
from tanjit.core.types import INT, List, Ref, Scalar, Type, join
from tanjit.errors import CompileError
from tanjit.ir.intrinsics import UNDEFINED
from tanjit.lib.values import Array, Mixed, Num, Number, Opaque, is_number, plain
from tanjit.specialize.values import number_kinds
from tanjit.specialize.values.held import Held
from tanjit.specialize.values.number_kinds import MixedKind, NumberKind
from tanjit.specialize.values.objects import (
    AGELESS,
    Caught,
    Growing,
    KnownFunction,
    Listed,
    Obj,
    Owned,
    Term,
    Text,
    Union,
    compose,
    decompose,
    leaves,
    parts_of,
)
from tanjit.specialize.values.origins import Origin, Outside, Restart

MOST_ROUNDS = 24
"""How often a loop or a recursive function is compiled for its kinds to stop widening."""
_MAX_OPTIONS = 6
ABSENT = Opaque(object())
"""In place of a value, on a path where there is none and none is used."""


@dataclass(frozen=True, eq=False)
class Invariant:
    """One value on every path, which needs no carrying."""

    value: Term

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Invariant) and _identical(self.value, other.value)


@dataclass(frozen=True)
class ArrayKind:
    type: Ref
    writable: bool | None
    extents: tuple[Affine | None, ...]


@dataclass(frozen=True)
class GrowingKind:
    element: Kind


@dataclass(frozen=True, eq=False)
class BoxKind:
    stands_for: type
    origin: Origin

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BoxKind) and self.origin.root is other.origin.root


@dataclass(frozen=True)
class Compound:
    tag: Any
    parts: tuple[Kind, ...]


@dataclass(frozen=True)
class UnionKind:
    options: tuple[Kind, ...]


Kind = Invariant | NumberKind | MixedKind | ArrayKind | GrowingKind | BoxKind | Compound | UnionKind


class Mismatch(CompileError):
    """Two values that no variable can hold in turn."""

    def __init__(self, first: str, second: str) -> None:
        super().__init__(
            f"a value is {first} on one path and {second} on another",
            "Give it one type. `None` is allowed beside any type.",
        )
        self.variable: Any = None


def _identical(x: Term, y: Term) -> bool:
    if x is y or type(x) is not type(y):
        return x is y
    if isinstance(x, float | complex | np.generic):
        return repr(x) == repr(y)
    if isinstance(x, Growing) and isinstance(y, Growing):
        return x.items is y.items
    if isinstance(x, Obj) and isinstance(y, Obj):
        return x.box is not None and x.box is y.box
    if isinstance(x, KnownFunction) and isinstance(y, KnownFunction):
        return (x.source, x.cells) == (y.source, y.cells)
    if isinstance(x, Origin) and isinstance(y, Origin):
        return x.root is y.root
    return isinstance(x, Number | Array | int | str | bytes | np.dtype | Outside) and bool(x == y)


def kind_of(x: Term, b: Builder, scope: Region | None) -> Kind:
    """What `scope` can see stays the `Invariant`. With no scope, numbers are opened up even if they are constant."""
    if isinstance(x, Union) and all(map(_is_plain_option, x.options)) and len(set(map(type, x.options))) == 1:
        distinct = tuple(map(Invariant, dict.fromkeys(x.options)))
        return UnionKind(distinct) if len(distinct) > 1 else distinct[0]
    if isinstance(x, Union):
        return unify_all(b, (kind_of(option, b, scope) for option in x.options))
    if split := decompose(x):
        return Compound(split[0], tuple(kind_of(part, b, scope) for part in split[1]))
    x = plain(x)
    if scope is not None and all(map(scope.sees, _core_values(x))):
        return Invariant(x)
    opened = _open(x)
    if scope is None and isinstance(opened, NumberKind | MixedKind):
        return opened.opened()
    if isinstance(opened, ArrayKind):
        outside = [
            n if n and all((scope or b.root).sees(b.source(atom)[0]) for atom in n.terms) else None
            for n in opened.extents
        ]
        return ArrayKind(opened.type, opened.writable, tuple(outside))
    return opened


def strings_in(x: Term) -> tuple[Term, ...]:
    """The options of a choice among literal strings, of which there may be many."""
    return x.options if isinstance(x, Union) and all(type(option) is str for option in x.options) else ()


def _is_plain_option(x: Term) -> bool:
    """It needs no slot, so a choice among many such is only its tag."""
    return type(x) is str or (type(x) is Obj and not x.box)


def _places(kind: Kind) -> dict[Term, int]:
    """For a choice among literal strings or among objects, the tag of each."""
    plain = [x.value for x in _options(kind) if isinstance(x, Invariant) and _is_plain_option(x.value)]
    return {x: k for k, x in enumerate(plain)} if len(plain) == len(_options(kind)) else {}


def by_tag(b: Builder, tag: Value, numbers: Sequence[int]) -> Value:
    """The number for the option that is chosen."""
    if list(numbers) == list(range(numbers[0], numbers[0] + len(numbers))):
        return b.add(tag, const(numbers[0]))
    chosen: Value = const(numbers[0])
    for k, number in enumerate(numbers[1:], 1):
        chosen = b.where(b.emit(ew.EQUAL, tag, const(k)), const(number), chosen)
    return chosen


def _core_values(x: Term) -> list[Value]:
    if isinstance(x, Mixed):
        return [x.value, *x.flags, *(v for option in x.options for v in _core_values(option))]
    if isinstance(x, Number):
        return [x.value]
    if isinstance(x, Obj):
        return [x.box] if x.box else []
    return [x.ref] if isinstance(x, Array) else [x.items] if isinstance(x, Growing) else []


def tags(x: Term) -> list[Value]:
    """What chooses among the options in `x`. Its kind does not say, so two values of one kind may differ in these."""
    if isinstance(x, Union):
        return [x.tag, *(tag for option in x.options for tag in tags(option))]
    return [tag for part in parts_of(x) for tag in tags(part)]


def is_unchanged(b: Builder, x: Term, old: Term) -> bool:
    return x is old or (kind_of(x, b, b.region) == kind_of(old, b, b.region) and tags(x) == tags(old))


def _open(x: Term) -> Kind:
    """The kind of any value like `x`."""
    if is_number(x):
        return number_kinds.of(x)
    if isinstance(x, Array):
        return ArrayKind(x.ref.ref, x.writable, x.ref.extents)
    if isinstance(x, Obj) and x.box and x.origin:
        return BoxKind(x.stands_for, x.origin)
    return GrowingKind(x.element) if isinstance(x, Growing) else Invariant(x)


def opened(kind: Kind, *, keep_extents: bool = True) -> Kind:
    """The kind with its numbers and arrays free to change."""
    match kind:
        case Invariant(x) if not isinstance(inner := _open(x), Invariant):
            return opened(inner, keep_extents=keep_extents)
        case NumberKind() | MixedKind():
            return kind.opened()
        case ArrayKind(type, writable, extents) if not keep_extents:
            return ArrayKind(type, writable, (None,) * len(extents))
        case Compound(tag, parts):
            return Compound(tag, tuple(opened(part, keep_extents=keep_extents) for part in parts))
        case UnionKind(options):
            return UnionKind(tuple(opened(option, keep_extents=keep_extents) for option in options))
    return kind


def _family(kind: Kind) -> Any:
    """Kinds of one family merge into one kind. Others stay apart, as options."""
    if isinstance(kind, Invariant):
        kind = _open(kind.value)
    match kind:
        case NumberKind() | MixedKind():
            return "a number"
        case ArrayKind(type):
            return _array_family(len(type.shape), type.dtype)
        case GrowingKind():
            return "a list"
        case Compound(tag):
            return "a list" if tag[0] is Listed else tag
        case BoxKind(stands_for):
            return Owned, stands_for
        case Invariant(Origin()):
            return "an origin"
    return kind


@functools.cache
def _array_family(rank: int, dtype: np.dtype[Any]) -> str:
    """NumPy is slow to name a dtype."""
    return f"a {rank}-dimensional {dtype} array"


def _options(kind: Kind) -> tuple[Kind, ...]:
    return kind.options if isinstance(kind, UnionKind) else (kind,)


def unify(b: Builder, first: Kind, second: Kind) -> Kind:
    if first == second:
        return first
    if (ours := _places(first)) and (theirs := _places(second)) and len(set(map(type, ours | theirs))) == 1:
        return UnionKind(tuple(map(Invariant, ours | theirs)))
    options = list(_options(first))
    for new in _options(second):
        match = next((k for k, old in enumerate(options) if _family(old) == _family(new)), None)
        if match is not None:
            options[match] = _merge(b, options[match], new)
            continue
        clash = next((old for old in options if _is_text_and_numbers(old, new) or _is_text_and_numbers(new, old)), None)
        if clash or (_category(new) == "data" and sum(_category(old) == "data" for old in options) >= _MAX_OPTIONS):
            raise Mismatch(describe(clash or options[0]), describe(new))
        options.append(new)
    return options[0] if len(options) == 1 else UnionKind(tuple(options))


def unify_all(b: Builder, kinds: Iterable[Kind]) -> Kind:
    return functools.reduce(functools.partial(unify, b), kinds)


def _is_text_and_numbers(first: Kind, second: Kind) -> bool:
    """A string beside a container is common in options, as where a name stands for a list of settings."""
    return _category(first) == "text" and isinstance(family := _family(second), str) and family != "a list"


def _category(kind: Kind) -> str:
    """A union may have only so many options of data, and any number of the rest."""
    if isinstance(kind, Invariant) and (kind.value is None or kind.value is UNDEFINED):
        return "nothing"
    if describe(kind) == "a string":
        return "text"
    family = _family(kind)
    is_other = isinstance(family, Invariant) or family[0] in (Caught, Held) or hasattr(family[0], "is_state")
    return "other" if is_other else "data"


def describe(kind: Kind) -> str:
    family = _family(kind)
    if isinstance(family, str):
        return family
    held = type(family.value) if isinstance(family, Invariant) else family[1] if family[0] is Owned else family[0]
    held = family.value.stands_for if held in (Obj, Outside) else held
    held = str if isinstance(family, tuple) and family[1:2] == (str,) else held  # a provisional one
    return "a string" if held in (str, Text) else f"a tuple of {family[1]}" if held is tuple else f"a `{held.__name__}`"


def _merge(b: Builder, first: Kind, second: Kind) -> Kind:
    if first == second:
        return first
    x, y = (_open(kind.value) if isinstance(kind, Invariant) else kind for kind in (first, second))
    if isinstance(x, NumberKind | MixedKind) and isinstance(y, NumberKind | MixedKind):
        return number_kinds.join(x, y)
    if isinstance(x, ArrayKind) and isinstance(y, ArrayKind):
        extents = tuple(m if m and n and b.equal(m, n, speculate=True) else None for m, n in zip(x.extents, y.extents))
        type = join(x.type, y.type)
        assert isinstance(type, Ref)
        return ArrayKind(type, x.writable if x.writable == y.writable else None, extents)
    if isinstance(x, BoxKind) and isinstance(y, BoxKind):
        return BoxKind(x.stands_for, _merged(b, x.origin.root, y.origin.root))
    if isinstance(x, Invariant) and isinstance(y, Invariant):
        return Invariant(Opaque(_merged(b, cast(Origin, x.value).root, cast(Origin, y.value).root)))
    if isinstance(x, Compound) and isinstance(y, Compound) and x.tag == y.tag:
        return Compound(x.tag, tuple(unify(b, p, q) for p, q in zip(x.parts, y.parts)))
    elements = [part for kind in (x, y) for part in (kind.parts if isinstance(kind, Compound) else [kind.element])]  # type: ignore[union-attr]
    return GrowingKind(element_kind(b, elements))


def _merged(b: Builder, x: Origin, y: Origin) -> Origin:
    if x is y:
        return x
    alike = (x.layout, x.hashed, x.is_pooled, x.is_stepped) == (y.layout, y.hashed, y.is_pooled, y.is_stepped)
    x.absorb(y)
    x.layout = unify(b, x.layout, y.layout) if x.layout and y.layout else x.layout or y.layout
    if not alike:
        raise Restart
    return x


def element_kind(b: Builder, elements: Sequence[Kind]) -> Kind:
    return opened(unify_all(b, elements), keep_extents=False)


def _subkinds(kind: Kind) -> Iterator[Kind]:
    yield kind
    for part in kind.parts if isinstance(kind, Compound) else kind.options if isinstance(kind, UnionKind) else ():
        yield from _subkinds(part)


def all_kinds(kind: Kind) -> Iterator[Kind]:
    """It and those inside it, the elements of run-time lists included."""
    for part in _subkinds(kind):
        yield part
        yield from all_kinds(part.element) if isinstance(part, GrowingKind) else ()


def has_options(kind: Kind) -> bool:
    return any(isinstance(part, UnionKind) for part in _subkinds(kind))


def objects_in(x: Term) -> Iterator[Obj]:
    """Its leaves that are objects, and those that a run-time list among its leaves may hold as they are."""
    for leaf in leaves(x):
        kinds = all_kinds(leaf.element) if isinstance(leaf, Growing) else [Invariant(leaf)]
        yield from (kind.value for kind in kinds if isinstance(kind, Invariant) and isinstance(kind.value, Obj))


def with_invariants(kind: Kind, change: Callable[[Term], Term]) -> Kind:
    match kind:
        case Invariant(x):
            return Invariant(change(x))
        case GrowingKind(element):
            return GrowingKind(with_invariants(element, change))
        case Compound(tag, parts):
            return Compound(tag, tuple(with_invariants(part, change) for part in parts))
        case UnionKind(options):
            return UnionKind(tuple(with_invariants(option, change) for option in options))
    return kind


def box_type(layout: Kind) -> List:
    return List(tuple(type for type, _ in slots(layout.element if isinstance(layout, GrowingKind) else layout)))


def promoted(kind: Kind) -> Kind:
    """The kind in which each mixed number has the type that its options promote to."""
    if isinstance(kind, Compound):
        return Compound(kind.tag, tuple(map(promoted, kind.parts)))
    return kind.promoted if isinstance(kind, MixedKind) else kind


def slots(kind: Kind) -> list[tuple[Type, Sequence[Affine | None] | None]]:
    """The type of each Core value that carries the kind, with the extents that never change."""
    found: list[tuple[Type, Sequence[Affine | None] | None]] = []
    for part in _subkinds(kind):
        if isinstance(part, NumberKind | MixedKind):
            found += [(Scalar(dtype), None) for dtype in part.dtypes]
        elif isinstance(part, UnionKind):
            found.append((Scalar(INT), None))
        elif isinstance(part, ArrayKind):
            found.append((part.type, [n if k is None else Affine(k) for n, k in zip(part.extents, part.type.shape)]))
        elif isinstance(part, GrowingKind):
            found.append((box_type(part), None))
        elif isinstance(part, BoxKind):
            origin = part.origin.root
            found.append((Scalar(INT) if origin.is_pooled else box_type(cast(Kind, origin.layout)), None))
    return found


def flatten(b: Builder, kind: Kind, x: Term) -> list[Value]:
    if x is ABSENT:
        return [b.stand_in(type) for type, _ in slots(kind)]
    if isinstance(x, Union) and all(map(_is_plain_option, x.options)) and len(places := _places(kind)) > 1:
        return [by_tag(b, x.tag, [places[option] for option in x.options])]
    if isinstance(x, Union) and isinstance(kind, UnionKind) and all(hasattr(y, "is_state") for y in x.options):
        return _flatten_states(b, kind, x)
    if isinstance(x, Union):
        return list(_case_split(b, x.tag, [functools.partial(flatten, b, kind, option) for option in x.options]))
    match kind:
        case NumberKind() | MixedKind():
            return kind.flatten(b, cast(Num, x))
        case ArrayKind():
            return [cast(Array, x).ref]
        case BoxKind():
            return [cast(Value, cast(Obj, x).box)]
        case GrowingKind(element):
            return [as_growing(b, cast(Listed | Growing, x), element).items]
        case Compound(_, parts):
            return [v for part, item in zip(parts, parts_of(x)) for v in flatten(b, part, item)]
        case UnionKind(options):
            family = _family(kind_of(x, b, b.region))
            chosen = [_family(option) == family for option in options].index(True)
            carried = (flatten(b, option, x if k == chosen else ABSENT) for k, option in enumerate(options))
            return [const(chosen), *(v for values in carried for v in values)]
    return []


def _flatten_states(b: Builder, kind: UnionKind, x: Union) -> list[Value]:
    """Each state of a generator has slots of its own, so all are passed on as they are, with no branch."""
    given = {(decompose(state) or ((), ()))[0]: state for state in x.options}
    tags = [cast(Compound, option).tag for option in kind.options]
    tag = by_tag(b, x.tag, [tags.index(own) for own in given])
    return [tag, *(v for own, option in zip(tags, kind.options) for v in flatten(b, option, given.get(own, ABSENT)))]


def _case_split(
    b: Builder, tag: Value, cases: Sequence[Callable[[], Sequence[Value]]], first: int = 0
) -> Sequence[Value]:
    if first == len(cases) - 1:
        return cases[first]()
    return b.branch(b.emit(ew.EQUAL, tag, const(first)), cases[first], lambda: _case_split(b, tag, cases, first + 1))


def rebuild(kind: Kind, values: Iterator[Value]) -> Term:
    match kind:
        case Invariant(x):
            return x
        case NumberKind() | MixedKind():
            return kind.rebuild(values)
        case ArrayKind(_, writable, _):
            return Array(next(values), writable)
        case GrowingKind(element):
            return Growing(next(values), element)
        case BoxKind(stands_for, origin):
            return Obj(stands_for, age=AGELESS, origin=origin, box=next(values))
        case Compound(tag, parts):
            return compose(tag, tuple(rebuild(part, values) for part in parts))
    tag = next(values)
    options = tuple(rebuild(option, values) for option in kind.options)
    return Union(tag, options) if tag.form.terms else options[tag.form.constant]


def narrowed(x: Term, like: Term) -> Term:
    """`x`, which is known to be a value `like` the other, with only the types of number that this one has."""
    if isinstance(x, Mixed) and is_number(like):
        return number_kinds.narrowed(x, like)
    ours, theirs = decompose(x), decompose(like)
    if ours is None or theirs is None or ours[0] != theirs[0]:
        return x
    parts = tuple(map(narrowed, ours[1], theirs[1]))
    return x if all(map(operator.is_, parts, ours[1])) else compose(ours[0], parts)


def fetch(b: Builder, contents: Growing, i: Value) -> Term:
    return rebuild(contents.element, iter(b.perform(ops.GET, contents.items, i)))


def as_growing(b: Builder, contents: Listed | Growing, element: Kind) -> Growing:
    """The same items in a run-time list of `element`."""
    if isinstance(contents, Growing) and contents.element == element:
        return contents
    items = b.emit(ops.LIST, type=box_type(GrowingKind(element)))

    def push(x: Term) -> None:
        b.perform(ops.PUSH, items, *flatten(b, element, x))

    if isinstance(contents, Growing):
        b.repeat(b.emit(ops.LENGTH, contents.items), lambda i: push(fetch(b, contents, i)))
    for x in contents.items if isinstance(contents, Listed) else ():
        push(x)
    return Growing(items, element)
