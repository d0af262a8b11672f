"""`functools.cache` and `lru_cache`. A call gives what Python's own cache would, in one of two ways.

Where the arguments are known, the entry point asks that cache at each call. So a result may be older than what the
function reads, or an array that has been written to since. If it is not there yet, the function runs sooner than in
Python, which is allowed only where nothing can tell.

Otherwise the function is compiled in the cache's place, if it only computes an immutable result from its arguments.
"""

from __future__ import annotations

import functools
import gc
from collections.abc import Callable
from dataclasses import dataclass
from types import CellType
from typing import Any

from tanjit.analysis.effects import nested, writes
from tanjit.core import ops
from tanjit.core.boundary.interface import Computed, Fixed, Source, told_apart
from tanjit.core.nodes import Region
from tanjit.errors import CompileError
from tanjit.lib.values import Array, Number
from tanjit.naming import short_name
from tanjit.specialize.interpreter.folding import NotConstant, constant_value
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.values.objects import Foreign, KnownFunction, Obj, RandomStream, Term, is_constant, leaves

MEMOISED = type(functools.cache(abs))
_REMEDY = "Take the cache off, or put `tanjit.constexpr` in its place."


@dataclass(frozen=True)
class _Lookup:
    args: tuple[Any, ...]
    keywords: tuple[tuple[str, Any], ...]
    types: Any
    """It tells `1` from `1.0`."""

    def __call__(self, cached: Callable[..., Any]) -> Any:
        return cached(*self.args, **dict(self.keywords))


@dataclass(frozen=True)
class _Trial:
    """What compiling the function, and then dropping the code, has shown."""

    has_effects: bool
    reads_variables: bool
    """It reads an array, an object or a number from outside that may change within one version."""
    gives_mutable: bool


class _Watched(dict[Source, Term]):
    def __init__(self, loaded: dict[Source, Term]) -> None:
        super().__init__(loaded)
        self.seen: list[Term] = []

    def __getitem__(self, source: Source) -> Term:
        self.seen.append(found := super().__getitem__(source))
        return found


def call_memoised(m: Machine, cached: Any, args: tuple[Term, ...], keywords: dict[str, Term]) -> Term:
    function = m.inputs.literal(cached.__wrapped__)
    inline = functools.partial(_inline, m, cached, function, args, keywords)
    if cached.cache_parameters()["maxsize"] == 0:
        return m.call(function, *args, **keywords)
    given = (args, tuple(keywords.values()))
    if (_inline, cached) in m.known.folded:  # only a trial gets here
        m.known.folded[_Trial, cached] = True
        return m.call(function, *args, **keywords)
    if m.stack and is_constant(given) and (found := _looked_up(m, cached, inline, args, keywords)):
        return found[0]
    trial = _try(m, inline)
    is_recursive = (_Trial, cached) in m.known.folded
    is_keyed_by_value = not any(isinstance(x, Array | Obj | Foreign | RandomStream) for x in leaves(given))
    if trial == _Trial(False, False, False) and is_keyed_by_value and not is_recursive and _is_fresh(cached):
        return inline()
    if m.stack and (found := _looked_up(m, cached, inline, args, keywords)):
        return found[0]
    cause = f"`{short_name(cached)}` is under a cache, whose results may differ from what the function would give"
    raise CompileError(cause, _REMEDY)


def _inline(m: Machine, cached: Any, function: Term, args: tuple[Term, ...], keywords: dict[str, Term]) -> Term:
    m.known.folded[_inline, cached] = True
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

    try:
        given, named = tuple(map(known, args)), tuple((name, known(x)) for name, x in keywords.items())
    except NotConstant:
        return None
    lookup = _Lookup(given, named, told_apart((given, named)))
    source, asked = Computed(Fixed(cached), lookup), m.known.folded.setdefault((_Lookup, cached), set())
    if source in m.inputs.loaded:
        return (m.inputs.loaded[source],)
    if len(asked) == cached.cache_parameters()["maxsize"]:  # one would push another out
        return None
    if not _is_at_start(m):
        trial = _try(m, inline)
        if trial is None or trial.has_effects or (trial.reads_variables and m.mutated):
            return None
    try:
        result = lookup(cached)
    except Exception:  # which is not cached
        return (inline(),)
    asked.add(lookup)
    return (m.inputs.load(source, result),)


def _is_at_start(m: Machine) -> bool:
    """Whether every call gets here, and has changed nothing on the way."""
    regions = m.known.open_regions()
    if m.mutated or any(region.known or region.repeats for region in regions[1:]) or len(regions) > 1 + m.derivatives:
        return False
    return not any(_acts(m, region) for region in regions)


def _acts(m: Machine, region: Region) -> bool:
    """Whether it calls Python, or writes to an array from outside."""
    if any(inner.op is ops.EFFECT for s in region.statements for inner in nested(s)):
        return True
    written = [ref for s in region.statements for ref in writes(s)]
    aliases = m.known.aliases() if written else None
    return any(aliases and aliases[ref].given for ref in written)


def _try(m: Machine, run: Callable[[], Term]) -> _Trial | None:
    """None if the function can't be compiled."""
    b, inputs, scratch = m.b, m.inputs, Region(m.b.region)
    before = dict(m.store.contents), b.position, m.mutated
    m.mutated, inputs.loaded = set(), (watched := _Watched(outer := inputs.loaded))
    try:
        with b.inside(scratch):
            end = m.attempt(lambda: {0: run()}, conditional=False)
            has_effects = bool(m.mutated) or _acts(m, scratch)
    except CompileError:
        return None
    finally:
        m.store.contents, b.position, m.mutated = before
        outer.update(watched)
        inputs.loaded = outer
    if isinstance(outer, _Watched):
        outer.seen += watched.seen
    if any(s.op is ops.CHECK and s["fault"].kind is CompileError for top in scratch.statements for s in nested(top)):
        return None
    read = [inputs.original(x) if isinstance(x, Obj) and x.stands_for is CellType else x for x in watched.seen]
    return _Trial(
        has_effects,
        any(isinstance(x, Number | Array | Obj) for x in leaves(tuple(read))),
        any(isinstance(x, Array | Obj) for x in leaves((end or {}).get(0))),
    )


def _is_fresh(cached: Any) -> bool:
    """Whether the function, which is pure, still gives the results that are in its cache. A global may have changed."""
    if not cached.cache_info().currsize:
        return True
    table = next(x for x in gc.get_referents(cached) if type(x) is dict and x is not vars(cached))
    for key in list(table):
        args = key if type(key) is tuple else (key,)
        args = args[: len(args) // 2] if cached.cache_parameters()["typed"] else args
        mark = next((k for k, x in enumerate(args) if type(x) is object), len(args))
        args, keywords = args[:mark], dict(zip(args[mark + 1 :: 2], args[mark + 2 :: 2]))
        try:
            if told_apart(cached(*args, **keywords)) != told_apart(cached.__wrapped__(*args, **keywords)):
                return False
        except Exception:
            return False
    return True
