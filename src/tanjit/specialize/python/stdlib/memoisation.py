"""`functools.cache` and `lru_cache`. A call gives what Python's own cache would, in one of two ways.

Where the arguments are known, the entry point asks that cache at each call. So a result may be older than what the
function reads, or an array that has been written to since. If it is not there yet, the function runs sooner than in
Python, which is allowed only where nothing can tell.

Otherwise the function is compiled in the cache's place, if it only computes its result from its arguments, and
that never changes. One that calls itself gets a table of its own for each outermost call.
"""

from __future__ import annotations

import functools
import gc
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from tanjit.core.boundary.interface import Computed, Fixed, told_apart
from tanjit.errors import CompileError
from tanjit.lib.values import Array, Number
from tanjit.naming import short_name
from tanjit.specialize.interpreter.folding import NotConstant, constant_value
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.interpreter.trials import Trial, acts, trial_of
from tanjit.specialize.python.stdlib.cached_functions import Cached
from tanjit.specialize.values.objects import Foreign, KnownFunction, Obj, RandomStream, Term, is_constant, leaves
from tanjit.specialize.values.origins import Restart

MEMOISED = type(functools.cache(abs))
_EVICTED = object()
_PURE = Trial(has_effects=False, reads_variables=False, reads_changes=False, gives_mutable=False)
_REMEDY = "Take the cache off, or put `tanjit.constexpr` in its place."


@dataclass(frozen=True)
class _Lookup:
    args: tuple[Any, ...]
    keywords: tuple[tuple[str, Any], ...]
    types: Any
    """It tells `1` from `1.0`."""

    method: Callable[..., Any] | None = None
    """It is called on the object that the lookup is given, and else that object is the function."""

    entry: tuple[dict[Any, Any], Any] | None = field(default=None, compare=False)
    """The cache's table and the key, if the function must not run."""

    def __call__(self, x: Any) -> Any:
        if self.entry and self.entry[1] not in self.entry[0]:
            return _EVICTED
        return (functools.partial(self.method, x) if self.method else x)(*self.args, **dict(self.keywords))


def call_memoised(m: Machine, cached: Any, args: tuple[Term, ...], keywords: dict[str, Term]) -> Term:
    function, given = m.inputs.literal(cached.__wrapped__), (args, tuple(keywords.values()))
    if cached.cache_parameters()["maxsize"] == 0:
        return m.call(function, *args, **keywords)
    if (_inline, cached) in m.known.folded:
        m.known.folded[Cached, cached] = True  # it is recursive
        return m.call(m.known.folded[_inline, cached], *args, **keywords)
    inline = functools.partial(_inline, m, cached, function, args, keywords)
    if m.stack and is_constant(given) and (found := _looked_up(m, cached, inline, args, keywords)):
        return found[0]
    is_keyed_by_value = not any(isinstance(x, Array | Obj | Foreign | RandomStream) for x in leaves(given))
    trial = trial_of(m, inline) if is_keyed_by_value else None
    if trial == _PURE and _is_fresh(cached):
        if (Cached, cached) not in m.known.folded:
            return inline()
        # Two equal floats may have different derivatives.
        has_floats = any(isinstance(x, Number) and x.value.dtype.kind in "fc" for x in leaves(given))
        if m.origins.enabled and not (m.derivatives and has_floats):
            return _inline(m, cached, m.call(Cached, function, None, True), args, keywords)
    if m.stack and (found := _looked_up(m, cached, inline, args, keywords)):
        return found[0]
    gives_container = trial == replace(_PURE, gives_mutable=True) and (Cached, cached) not in m.known.folded
    if gives_container and m.origins.enabled and _is_fresh(cached) and (result := m.store.as_cached(inline())):
        return result[0]
    if cached.cache_parameters()["maxsize"] and (_Lookup, cached) not in m.origins.by_place:
        m.origins.at((_Lookup, cached))  # a call in Python may push out what was looked up at the start
        if m.known.folded.get((_Lookup, cached)):
            raise Restart
    cause = f"`{short_name(cached)}` is under a cache, whose results may differ from what the function would give"
    raise CompileError(cause, _REMEDY)


def _inline(m: Machine, cached: Any, function: Term, args: tuple[Term, ...], keywords: dict[str, Term]) -> Term:
    """`function` stands for the cached one meanwhile."""
    m.known.folded[_inline, cached] = function
    try:
        return m.call(function, *args, **keywords)
    finally:
        del m.known.folded[_inline, cached]


def _looked_up(
    m: Machine, cached: Any, inline: Callable[[], Term], args: tuple[Term, ...], keywords: dict[str, Term]
) -> tuple[Term] | None:
    """What the cache has for these arguments, if it may be asked as the call begins."""

    def known(x: Term) -> Any:
        if isinstance(x, KnownFunction):
            m.inputs.is_now(x.source, x.function)
            return x.function
        return constant_value(m, x, containers=False, ints=True)

    if (_Lookup, cached) in m.origins.by_place:
        return None
    receiver = args[0] if args and isinstance(args[0], Obj) and args[0].source and args[0] not in m.mutated else None
    try:
        given = tuple(map(known, args[bool(receiver) :]))
        named = tuple((name, known(x)) for name, x in keywords.items())
    except NotConstant:
        return None
    lookup = _Lookup(given, named, told_apart((given, named)), cached if receiver else None)
    source = Computed(receiver.source if receiver and receiver.source else Fixed(cached), lookup)
    asked = m.known.folded.setdefault((_Lookup, cached), set())
    if source in m.inputs.loaded:
        return (m.inputs.loaded[source],)
    if len(asked) == cached.cache_parameters()["maxsize"]:  # one would push another out
        return None
    hits = (key for key, *call in _entries(cached) if not receiver and told_apart(tuple(call)) == lookup.types)
    if not _is_at_start(m) and (key := next(hits, _EVICTED)) is not _EVICTED:
        source = Computed(Fixed(cached), replace(lookup, entry=(_table(cached), key)))
    elif not _is_at_start(m):
        trial = trial_of(m, inline)
        if trial is None or trial.has_effects or trial.reads_changes:
            return None
    try:
        result = lookup(m.inputs.actual[receiver] if receiver else cached)
    except Exception:  # which is not cached
        return (inline(),)
    asked.add(source)
    return (m.inputs.load(source, result),)


def _is_at_start(m: Machine) -> bool:
    """Whether every call gets here, and has changed nothing on the way."""
    regions = m.known.open_regions()
    if m.mutated or any(region.known or region.repeats for region in regions[1:]) or len(regions) > 1 + m.derivatives:
        return False
    return not any(acts(m, region) for region in regions)


def _table(cached: Any) -> dict[Any, Any]:
    """The cache refers first to its results, which may be dicts too, and last to its own attributes."""
    table: dict[Any, Any] = [x for x in gc.get_referents(cached) if type(x) is dict and x is not vars(cached)][-1]
    return table


def _entries(cached: Any) -> Iterator[tuple[Any, tuple[Any, ...], tuple[Any, ...]]]:
    """Each key in the cache, with the arguments that it stands for. A marker comes before the keywords."""
    for key in list(_table(cached)):
        args = key if type(key) is tuple else (key,)
        mark = next((k for k, x in enumerate(args) if type(x) is object), None)
        if cached.cache_parameters()["typed"]:
            count = len(args) // 2 if mark is None else mark + (len(args) - 2 * mark - 1) // 3
            args = args[: len(args) - count]
        named = () if mark is None else args[mark + 1 :]
        yield key, args[:mark], tuple(zip(named[::2], named[1::2]))


def _is_fresh(cached: Any) -> bool:
    """Whether the function, which is pure, still gives the results that are in its cache. A global may have changed."""
    try:
        lookups = (_Lookup(args, named, None) for _, args, named in _entries(cached))
        return all(told_apart(lookup(cached)) == told_apart(lookup(cached.__wrapped__)) for lookup in lookups)
    except Exception:
        return False
