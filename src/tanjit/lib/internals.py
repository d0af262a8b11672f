"""What is compiled in place of the libraries' private functions: tests for other arrays, decorators, native code.

Each is found by its package and its name, in whichever module a release keeps it, unless the name starts with that
module's. One that a release lacks is never called.
"""

from __future__ import annotations

import importlib
import inspect
import math
import warnings
from collections.abc import Callable
from types import FunctionType
from typing import Any, cast

import numpy as np

from tanjit.lib.registry import F, declare
from tanjit.lib.signatures import Function
from tanjit.lib.staging import axes_of, known, refuse
from tanjit.naming import module_name, qualified_name

COMPILED = True
_REPLACEMENTS: dict[tuple[str, str], tuple[Function, tuple[str, ...]]] = {}


def replaces(package: str, *names: str, captured: str = "") -> Callable[[F], F]:
    """What replaces a decorator's wrapper first takes a dict of the closure's variables that `captured` names."""

    def register(ours: F) -> F:
        _REPLACEMENTS.update({(package, name): (ours, tuple(captured.split())) for name in names})
        return ours

    return register


def _found(module: str, name: str) -> tuple[Function, tuple[str, ...]] | None:
    package, last = module.partition(".")[0], module.rpartition(".")[2]
    return _REPLACEMENTS.get((package, f"{last}.{name}")) or _REPLACEMENTS.get((package, name))


def replacement_of(function: FunctionType) -> tuple[Function, tuple[str, ...]] | None:
    found = _found(str(function.__globals__.get("__name__")), function.__code__.co_qualname)
    return found if found and set(found[1]) <= set(function.__code__.co_freevars) else None


def replacement_named(module: str, name: str) -> FunctionType | None:
    found = _found(module, name)
    return found and cast(FunctionType, found[0])


def replacement_of_native(function: object) -> FunctionType | None:
    """SciPy's ufuncs and its Fortran name no module. Most of the latter have "function" in their names."""
    name, is_fortran = qualified_name(function), type(function).__name__ == "fortran"
    module = module_name(function) or "scipy" * (is_fortran or isinstance(function, np.ufunc))
    return replacement_named(module, f"function {name.removeprefix('function ')}" if is_fortran else name)


# The array API. `array_namespace` gives NumPy's own for every array that compiled code has.

_OTHERS = ("cupy", "dask", "jax", "ndonnx", "pydata_sparse", "torch")


@replaces("scipy", "is_lazy_array", *(f"is_{name}_array" for name in _OTHERS))
def _is_other_array(x: Any) -> bool:
    return False


@replaces("scipy", "is_marray", *(f"is_{name}_namespace" for name in (*_OTHERS, "array_api_strict")))
def _is_other_namespace(xp: Any) -> bool:
    return False


@replaces("scipy", "is_numpy_namespace")
def _is_numpy_namespace(xp: Any) -> bool:
    return True


@replaces("scipy", "is_numpy_array", "is_array_api_obj")
def _is_numpy_array(x: Any) -> bool:
    return isinstance(x, (np.ndarray, np.generic))


@replaces("scipy", "is_writeable_array")
def _is_writeable_array(x: Any) -> bool:
    return isinstance(x, np.ndarray) and x.flags.writeable


def _numpy_namespace() -> Any:
    return importlib.import_module("scipy._lib._array_api").array_namespace(np.empty(0))


declare(_numpy_namespace, at_compile_time=True)


@replaces("scipy", "_helpers.array_namespace")
def _array_namespace(*arrays: Any, **options: Any) -> Any:
    return _numpy_namespace()


@replaces("scipy", "_check_device")
def _check_device(xp: Any, device: Any) -> None:
    if device not in ("cpu", None):
        raise ValueError(f"NumPy's arrays are on the CPU, so the device can't be {device!r}")


@replaces("scipy", "_helpers.size")
def _size(x: Any) -> int:
    return math.prod(x.shape)


@replaces("scipy", "_helpers.capabilities")
def _capabilities(xp: Any, *, device: Any = None) -> dict[str, Any]:
    return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}


@replaces("scipy", "xp_result_type")
def _result_type(*args: Any, force_floating: bool = False, xp: Any) -> Any:
    given = [np.asarray(x) if isinstance(x, (list, tuple, range)) else x for x in args if x is not None]
    return np.result_type(*given, 1.0) if force_floating else np.result_type(*given)


@replaces("scipy", "xp_promote")
def _promote(*args: Any, broadcast: bool = False, force_floating: bool = False, xp: Any) -> Any:
    if not args:
        return args
    dtype = _result_type(*args, force_floating=force_floating, xp=xp)
    results = [None if x is None else np.asarray(x, dtype) for x in args]
    if broadcast:
        shape = np.broadcast_shapes(*[x.shape for x in results if x is not None])
        results = [x if x is None or _has_shape(x, shape) else np.broadcast_to(x, shape) for x in results]
    return results[0] if len(results) == 1 else tuple(results)


def _has_shape(x: Any, shape: tuple[int, ...]) -> bool:
    return bool(known(x.shape == shape, "whether an array is broadcast"))


@replaces("scipy", "_length_nonmasked")
def _length(x: Any, axis: Any, keepdims: bool = False, xp: Any = None) -> int:
    return math.prod([x.shape[k] for k in axes_of(x, axis)])


@replaces("scipy", "linalg.solve")
def _solve(x1: Any, x2: Any, /) -> Any:
    return np.linalg.solve(x1, x2)


@replaces("numpy", "_replace_nan")
def _replace_nan(a: Any, val: Any) -> tuple[Any, Any]:
    """With `where` in place of a copy and a masked write, so that it fuses with the reduction."""
    a = np.asarray(a)
    return (np.where(np.isnan(a), val, a), np.isnan(a)) if a.dtype.kind in "fc" else (a, None)


# Decorators


def _parameter_names(function: Function) -> tuple[str, ...]:
    return tuple(inspect.signature(function).parameters)


declare(_parameter_names, at_compile_time=True)


@replaces(
    "scipy",
    "_axis_nan_policy_factory.<locals>.axis_nan_policy_decorator.<locals>.axis_nan_policy_wrapper",
    captured="hypotest_fun_in default_axis n_samples kwd_samples paired is_too_small override n_outputs "
    "result_to_tuple tuple_to_result",
)
def _along_axis(given: Any, /, *args: Any, _no_deco: bool = False, **keywords: Any) -> Any:
    """A statistic of `scipy.stats`: the samples get one dtype, and the axes to reduce become one last axis."""
    statistic = given["hypotest_fun_in"]
    if _no_deco:
        return statistic(*args, **keywords)
    names = _parameter_names(statistic)
    if given["n_samples"] is None or len(args) > len(names) or any([name in keywords for name in names[: len(args)]]):
        refuse("this way to pass its arguments is not supported", "Call it outside the compiled function.")
    keywords.update(dict(zip(names, args)))
    count, outputs = [n(keywords) if callable(n) else n for n in (given["n_samples"], given["n_outputs"])]
    more = tuple([name for name in given["kwd_samples"] if keywords.get(name) is not None])
    samples = [np.atleast_1d(keywords.pop(name)) for name in (*names[:count], *more)]
    axis, keepdims = keywords.pop("axis", given["default_axis"]), keywords.pop("keepdims", False)
    policy, dtype, rank = keywords.pop("nan_policy", "propagate"), np.result_type(*samples), 0
    if policy not in ("propagate", "raise", "omit"):
        raise ValueError("`nan_policy` takes 'propagate', 'raise' or 'omit'")
    for x in samples:
        rank = max(rank, x.ndim)
    samples = [np.array(x, dtype, copy=None, ndmin=rank) for x in samples]
    axes = axes_of(samples[0], axis)
    samples = _with_last_axis(np.broadcast_arrays(*samples) if given["paired"] and axis is not None else samples, axes)
    has_nan = np.zeros(samples[0].shape[:-1], np.bool_)
    for x in samples if policy != "propagate" or given["override"]["nan_propagation"] else ():
        has_nan |= np.isnan(x).any(-1)
    if policy == "raise" and has_nan.any():
        raise ValueError("there is a NaN in the data, and `nan_policy` is 'raise'")
    if policy == "omit" and has_nan.any():
        refuse("it has NaN to omit", "Leave out the NaN first.")
    if known(given["is_too_small"](samples, keywords), "whether a sample is too small"):
        warnings.warn("A sample is too small, so all results are NaN.", RuntimeWarning, stacklevel=2)
        parts = [np.full(has_nan.shape, np.nan, np.result_type(dtype, 1.0))[()] for _ in tuple(range(outputs))]
    else:
        if has_nan.ndim and ("axis" not in names or given["override"]["vectorization"]):
            refuse("it has more than one slice", "Loop over the slices.")
        keywords.update(dict(zip(more, samples[count:])) | ({"axis": -1} if has_nan.ndim else {}))
        parts = [
            _propagated(y, has_nan) for y in given["result_to_tuple"](statistic(*samples[:count], **keywords), outputs)
        ]
    return given["tuple_to_result"](*[np.expand_dims(y, axes) if known(keepdims, "`keepdims`") else y for y in parts])


def _with_last_axis(samples: Any, axes: tuple[int, ...]) -> list[Any]:
    moved = [np.moveaxis(x, axes, tuple(range(-len(axes), 0))) for x in samples]
    rest = np.broadcast_shapes(*[x.shape[: -len(axes)] for x in moved])
    merged = [x.reshape(*x.shape[: -len(axes)], math.prod(x.shape[-len(axes) :])) for x in moved]
    return [np.broadcast_to(x, (*rest, x.shape[-1])) for x in merged]


def _propagated(y: Any, has_nan: Any) -> Any:
    if isinstance(y, (np.ndarray, np.generic)) and y.dtype.kind in "fc" and y.ndim == has_nan.ndim:
        return np.where(has_nan, np.nan, y)[()]
    if has_nan.any():
        refuse("a sample has NaN", "Leave out the NaN first.")
    return y
