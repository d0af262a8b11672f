"""`np.random`: NumPy's own routines draw, so the stream is the one that Python would give.

The legacy functions are the methods of one `RandomState`. A location or a scale is applied in compiled code, as NumPy
applies it, so a draw has a derivative by those. By any other parameter it has none, and one is refused.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core.builder import Builder
from tanjit.core.nodes import ZERO, Value
from tanjit.core.types import FLOAT, INT, DType, c_order
from tanjit.errors import CompileError
from tanjit.lib import arrays, layouts, values
from tanjit.lib.conversions import index
from tanjit.lib.numpy import indexing
from tanjit.lib.numpy.linalg.algebra import Formula
from tanjit.lib.numpy.random import native_draws
from tanjit.lib.numpy.random.streams import Generator, RandomState, Stream, draw, integer_dtype
from tanjit.lib.python_calls import call_python
from tanjit.lib.registry import declare, emitter_of
from tanjit.lib.values import Arg, Array, Data, Items, Num, Throw, dtype_of, has_axes, number, rank_of, type_name

_BOTH = (Generator, RandomState)
_CONTINUOUS = {
    "beta": "a b", "chisquare": "df", "f": "dfnum dfden", "noncentral_chisquare": "df nonc", "pareto": "a",
    "noncentral_f": "dfnum dfden nonc", "power": "a", "standard_cauchy": "", "standard_t": "df", "weibull": "a",
    "triangular": "left mode right", "vonmises": "mu kappa", "wald": "mean scale",
}  # fmt: skip
_DISCRETE = {
    "binomial": "n p", "geometric": "p", "hypergeometric": "ngood nbad nsample", "logseries": "p",
    "negative_binomial": "n p", "poisson": "lam", "zipf": "a",
}  # fmt: skip
_STANDARD = {"standard_normal": "", "standard_exponential": "", "standard_gamma": "shape", "random": ""}


def _register(name: str, emitter: Callable[..., Any], kinds: Sequence[type] = _BOTH) -> None:
    for kind in kinds:
        declare(getattr(kind, name), emitter=emitter, calls_python=True)


def _bound(name: str, names: Sequence[str], args: Sequence[Arg], keywords: dict[str, Arg]) -> dict[str, Arg]:
    given = dict(zip(names, args))
    if len(args) > len(names) or not keywords.keys() <= set(names) - given.keys():
        raise Throw(TypeError(f"{name}() takes the arguments {', '.join(names)}"))
    return given | keywords


def _operand(b: Builder, x: Arg) -> Arg:
    """A Python int stays one, since a bound may be too large for any dtype."""
    return x if x is None else arrays.as_operand(b, x)


def _shape(b: Builder, size: Arg, parameters: Sequence[Arg]) -> list[Value] | None:
    """None for a single number."""
    shapes = [arrays.shape_of(b, x) for x in parameters]
    if size is None:
        return arrays.broadcast_shape(b, shapes) or None
    extents = arrays.as_shape(b, size)
    for n in extents:
        b.check(b.emit(ew.LESS_EQUAL, ZERO, n), ValueError, "an array can't have negative dimensions")
    return arrays.broadcast_shape(b, shapes, into=extents)


def _drawn(
    b: Builder, stream: Stream, name: str, given: dict[str, Arg], shape: Sequence[Value] | None, one: Num
) -> Data:
    """`one` is like a single draw."""

    def take(source: Any, keywords: dict[str, Any]) -> Any:
        return getattr(source, name)(**keywords)

    like = (
        one
        if shape is None
        else np.empty([0] * len(shape), integer_dtype(stream) if type(one) is int else dtype_of(one))
    )
    if (native := native_draws.drawn(b, stream, name, given, shape, like)) is not None:
        return native
    if all(x is None or (values.is_number(x) and not isinstance(x, values.Number)) for x in given.values()):
        return cast(Data, draw(b, stream, name, operator.methodcaller(name, **given), [], like, shape))
    return cast(Data, draw(b, stream, name, take, [given], like, shape))


def _sized(shape: Sequence[Value] | None) -> dict[str, Arg]:
    return {"size": None if shape is None else tuple(number(n, weak=True) for n in shape)}


def _elementwise(
    name: str, parameters: str, options: str, one: Num, b: Builder, stream: Stream, /, *args: Arg, **keywords: Arg
) -> Data:
    given = _bound(name, [*parameters.split(), "size", *options.split()], args, keywords)
    given |= {key: _operand(b, given[key]) for key in parameters.split() if key in given}
    out, size = given.pop("out", None), given.get("size")
    if out is not None:
        raise CompileError(f"`{name}` with `out=` can't be compiled", "Assign its result: `out[...] = ...`.")
    shape = _shape(b, size, [given[key] for key in parameters.split() if key in given])
    if "dtype" in given:
        dtype = arrays.as_dtype(given["dtype"])
        if isinstance(one, float):  # one float32 comes as a Python float
            one = one if shape is None else dtype.type(0)
        else:
            one = 0 if given["dtype"] is int else False if given["dtype"] is bool else dtype.type(0)
    return _drawn(b, stream, name, given | ({} if size is None else _sized(shape)), shape, one)


for _name, _parameters in (_CONTINUOUS | _DISCRETE).items():
    _register(_name, functools.partial(_elementwise, _name, _parameters, "", 0 if _name in _DISCRETE else 0.0))
for _name, _parameters in _STANDARD.items():
    _options = "dtype method out" if _name == "standard_exponential" else "dtype out"
    _register(_name, functools.partial(_elementwise, _name, _parameters, _options, 0.0), [Generator])
    _register(_name, functools.partial(_elementwise, _name, _parameters, "", 0.0), [RandomState])
_register("random_sample", emitter_of(RandomState.random), [RandomState])
_register(
    "integers", functools.partial(_elementwise, "integers", "low high", "dtype endpoint", np.int64(0)), [Generator]
)
_register("randint", functools.partial(_elementwise, "randint", "low high", "dtype", 0), [RandomState])
for _name, _standard in (("rand", "random"), ("randn", "standard_normal")):
    _register(
        _name, lambda b, s, /, *n, name=_standard: _elementwise(name, "", "", 0.0, b, s, n or None), [RandomState]
    )


# Locations and scales


class _Rescaled:
    """A draw that is a standard one, moved and stretched."""

    def __init__(self, b: Builder, stream: Stream, size: Arg, *parameters: Arg) -> None:
        self.b, self.stream = b, stream
        self.given = [arrays.as_operand(b, x) for x in parameters]
        if any(dtype_of(x).kind == "c" for x in self.given):
            raise Throw(TypeError("the parameters of a distribution must be real"))
        self.shape = _shape(b, size, self.given)
        self.parameters = [Formula(b, arrays.tensor(b, x, FLOAT, self.shape)) for x in self.given]

    def require_scale(self, k: int) -> None:
        scale = Formula(self.b, arrays.tensor(self.b, self.given[k], FLOAT))
        negative = scale.apply(ew.SIGNBIT).apply(ew.AND, scale.equals(scale))
        self.b.check((~negative).all().value, ValueError, "scale < 0")

    def standard(self, name: str, **given: Arg) -> Formula:
        x = _drawn(self.b, self.stream, name, given | _sized(self.shape), self.shape, 0.0)
        return Formula(self.b, arrays.tensor(self.b, x, FLOAT))

    def result(self, x: Formula) -> Data:
        return number(x.value, weak=True) if self.shape is None else Array(self.b.new(x.value))


def _located(name: str, b: Builder, stream: Stream, /, loc: Arg = 0.0, scale: Arg = 1.0, size: Arg = None) -> Data:
    r = _Rescaled(b, stream, size, loc, scale)
    r.require_scale(1)
    return r.result(r.parameters[0] + r.parameters[1] * r.standard(name))


def _scaled(name: str, b: Builder, stream: Stream, /, scale: Arg = 1.0, size: Arg = None) -> Data:
    r = _Rescaled(b, stream, size, scale)
    r.require_scale(0)
    return r.result(r.parameters[0] * r.standard(name))


def _lognormal(b: Builder, stream: Stream, /, mean: Arg = 0.0, sigma: Arg = 1.0, size: Arg = None) -> Data:
    r = _Rescaled(b, stream, size, mean, sigma)
    r.require_scale(1)
    return r.result((r.parameters[0] + r.parameters[1] * r.standard("normal")).apply(ew.EXP))


def _gamma(b: Builder, stream: Stream, /, shape: Arg, scale: Arg = 1.0, size: Arg = None) -> Data:
    r = _Rescaled(b, stream, size, shape, scale)
    r.require_scale(1)
    return r.result(r.parameters[1] * r.standard("gamma", shape=r.given[0]))


def _uniform(b: Builder, stream: Stream, /, low: Arg = 0.0, high: Arg = 1.0, size: Arg = None) -> Data:
    r = _Rescaled(b, stream, size, low, high)
    width = r.parameters[1] - r.parameters[0]
    b.check(width.is_finite().value, OverflowError, "high - low range exceeds valid bounds")
    if stream.stands_for is Generator:
        b.check((~(width < 0)).all().value, ValueError, "high - low < 0")
    return r.result(r.parameters[0] + width * r.standard("random"))


for _name in ("normal", "laplace", "logistic", "gumbel"):
    _register(_name, functools.partial(_located, _name))
for _name in ("exponential", "rayleigh"):
    _register(_name, functools.partial(_scaled, _name))
_register("lognormal", _lognormal)
_register("gamma", _gamma)
_register("uniform", _uniform)


# Vectors


def vectors(
    name: str, names: str, vector: str, one: Num, b: Builder, stream: Stream, /, *args: Arg, **keywords: Arg
) -> Data:
    given = _bound(name, names.split(), args, keywords)
    given |= {key: arrays.as_array(b, x) for key, x in given.items() if isinstance(x, Items | list) and key != "size"}
    if vector not in given:
        raise Throw(TypeError(f"{name}() needs the argument {vector}"))
    components = arrays.as_array(b, given[vector]).ref
    if components.rank != 1 or rank_of(given.get("n")):
        raise CompileError(f"`{name}` can be compiled only for one vector of parameters", "Draw in a loop.")
    shape = _shape(b, given.get("size"), ())
    return _drawn(b, stream, name, given | _sized(shape), [*(shape or ()), *b.shape(components)], one)


_register("dirichlet", functools.partial(vectors, "dirichlet", "alpha size", "alpha", 0.0))
_register("multinomial", functools.partial(vectors, "multinomial", "n pvals size", "pvals", 0))


# Choices. NumPy picks positions, and compiled code fetches what is there, so the population has a derivative.


def _picked(b: Builder, population: Array, positions: Arg, axis: int) -> Data:
    return indexing.indexed(b, population, (*[slice(None)] * axis, positions))


def _choice(
    b: Builder, stream: Stream, /, a: Arg, size: Arg = None, replace: Arg = True, p: Arg = None, **options: Arg
) -> Data:
    if options.keys() - ({"axis", "shuffle"} if stream.stands_for is Generator else set()):
        raise Throw(TypeError("choice() got an unexpected keyword argument"))
    population = arrays.as_operand(b, a)
    if rank_of(population) > 1 and stream.stands_for is RandomState:
        raise Throw(ValueError("`a` must be an int or a vector"))
    axis = arrays.as_axis(b, options.pop("axis", 0), rank_of(population)) if rank_of(population) else 0
    count = number(b.shape(population.ref)[axis], weak=True) if has_axes(population) else population
    shape = _shape(b, size, ())
    given = {"a": count, "replace": replace, "p": _operand(b, p), **options, **_sized(shape)}
    positions = _drawn(b, stream, "choice", given, shape, 0)
    if not has_axes(population):
        return positions
    picked = _picked(b, population, positions, axis)
    # In C order, as `take` gives it.
    return picked if shape is None else layouts.stored(b, cast(Array, picked), c_order(rank_of(picked)))


def _order(b: Builder, stream: Stream, n: Value, dtype: DType = INT) -> Array:
    def take(source: Any, count: int) -> Any:
        return source.permutation(count).astype(dtype, copy=False)

    args, like, extents = [number(n, weak=True)], np.empty(0, dtype), [b.emit(ew.MAXIMUM, n, ZERO)]
    order: Array = draw(b, stream, "permutation", take, args, like, extents)
    return order


def _permutation(b: Builder, stream: Stream, /, x: Arg, axis: Arg = 0) -> Data:
    if values.is_number(x) and dtype_of(x).kind in "iu":
        is_wide = not values.is_weak(x) and not np.can_cast(dtype_of(x), integer_dtype(stream))
        return _order(b, stream, index(b, x), INT if is_wide else integer_dtype(stream))
    population = arrays.as_array(b, x)
    k = arrays.as_axis(b, axis, population.ref.rank)
    return _picked(b, population, _order(b, stream, b.shape(population.ref)[k]), k)


def _shuffle(b: Builder, stream: Stream, /, x: Arg, axis: Arg = 0) -> None:
    if not isinstance(x, Array):
        raise CompileError(
            f"shuffling a `{type_name(x)}` can't be compiled", "Make an array of it, or use `permutation`."
        )
    arrays.writable(x)
    arrays.assign(b, x, _permutation(b, stream, x, axis))


_register("choice", _choice)
_register("permutation", _permutation)
_register("shuffle", _shuffle)


_NATIVE = {
    getattr(kind, name, None)
    for kind in _BOTH
    for name in ("random", "random_sample", "rand", "uniform", "integers", "randint", "standard_normal", "randn",
                 "normal", "lognormal", "standard_exponential", "exponential")
} | {Generator.poisson, Generator.standard_gamma, Generator.gamma}  # fmt: skip
declare(*_NATIVE - {None}, calls_python=False)


def _seed(b: Builder, seed: Arg = None) -> None:
    call_python(b, np.random.seed, [seed], None, effectful=True)


def _reseed(b: Builder, stream: Stream, /, seed: Arg = None) -> None:
    draw(b, stream, "seed", RandomState.seed, [seed], None)


declare(np.random.seed, emitter=_seed, calls_python=True)
_register("seed", _reseed, [RandomState])
