"""How compiled code holds a source of random numbers, and draws from it.

One that existed before the call is held by its address, so it advances as it would in Python, and another of its class
needs no new code. One that is made inside is held as an array of its state, which each draw reads and writes back.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from tanjit.core.boundary.addresses import at_address
from tanjit.core.builder import Builder
from tanjit.core.nodes import Value, const
from tanjit.core.routines import Python
from tanjit.core.types import INT, DType
from tanjit.errors import CompileError
from tanjit.lib import arrays
from tanjit.lib.python_calls import call_python
from tanjit.lib.values import Arg, Array, Items, Number, is_number, type_name

Generator, RandomState = np.random.Generator, np.random.RandomState
_WORDS: dict[type, int] = {Generator: 6, RandomState: 627}
_spare = threading.local()


class Stream(Protocol):
    @property
    def stands_for(self) -> type: ...

    @property
    def held(self) -> Number | Array: ...


def saved(source: Any) -> np.ndarray[Any, Any]:
    if isinstance(source, Generator):
        state = source.bit_generator.state
        halves = [half for name in ("state", "inc") for half in divmod(state["state"][name], 2**64)]
        return np.array([*halves, state["has_uint32"], state["uinteger"]], np.uint64)
    _, key, place, has_gauss, gauss = source.get_state()
    return np.concatenate([key, np.array([place, has_gauss, np.float64(gauss).view(np.uint64)], np.uint64)])


def _restored(source: Any, words: np.ndarray[Any, Any]) -> Any:
    if isinstance(source, Generator):
        high, low, step_high, step_low, has_half, half = words.tolist()
        state = {"state": high << 64 | low, "inc": step_high << 64 | step_low}
        source.bit_generator.state = {
            "bit_generator": "PCG64",
            "state": state,
            "has_uint32": has_half,
            "uinteger": half,
        }
    else:
        key, (place, has_gauss, gauss) = words[:-3].astype(np.uint32), words[-3:]
        source.set_state(("MT19937", key, int(place), int(has_gauss), float(gauss.view(np.float64))))
    return source


def _seeded(kind: type, seed: Any) -> Any:
    return np.random.default_rng(seed) if kind is Generator else RandomState(seed)


def revived(kind: type, held: Any) -> Any:
    """The Python object for a stream."""
    return _restored(_seeded(kind, 0), held) if isinstance(held, np.ndarray) else at_address(held)


def new_state(b: Builder, kind: type, seed: Arg) -> Array:
    if not (seed is None or is_number(seed) or isinstance(seed, Array | Items | tuple | list)):
        cause = f"seeding with a `{type_name(seed)}` can't be compiled"
        raise CompileError(cause, "Seed with ints, or make the generator outside and pass it in.")
    seed = arrays.as_array(b, seed) if isinstance(seed, Items) else seed
    like, extents = np.empty(0, np.uint64), [const(_WORDS[kind])]
    state: Array = call_python(b, lambda x: saved(_seeded(kind, x)), [seed], like, effectful=True, extents=extents)
    return state


def integer_dtype(stream: Stream) -> DType:
    """That of an array of ints that it draws. A `RandomState` gives C's `long`, which has 32 bits on Windows."""
    return np.dtype("long") if stream.stands_for is RandomState else INT


def draw(
    b: Builder,
    stream: Stream,
    name: str,
    take: Callable[..., Any],
    args: Sequence[Any],
    like: Any,
    extents: Sequence[Value] | None = None,
    routine: Callable[..., Python] = Python,
) -> Any:
    """Emit `take(source, *args)`, whose result is as `like`, and has these `extents` if it is an array."""
    kind, held = stream.stands_for, stream.held
    name = f"np.random.{kind.__name__}.{name}"

    def by_address(address: Any, *rest: Any) -> Any:
        return take(at_address(address), *rest)

    def by_state(words: Any, *rest: Any) -> tuple[Any, Any]:
        if not hasattr(_spare, kind.__name__):
            setattr(_spare, kind.__name__, _seeded(kind, 0))
        source = _restored(getattr(_spare, kind.__name__), words)
        return take(source, *rest), saved(source)

    if isinstance(held, Number):
        return call_python(b, by_address, [held, *args], like, effectful=True, name=name, extents=extents, kind=routine)
    likes = (like, np.empty(0, np.uint64))
    result, after = call_python(
        b, by_state, [held, *args], likes, effectful=True, name=name, extents=extents, kind=routine
    )
    if not b.replaying:  # other draws may have moved the stream on since
        b.write(held.ref, b.read(b.rearranged(after.ref, [0], b.shape(held.ref))))
    return result
