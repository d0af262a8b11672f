"""Every library function lays its results out in memory as the original does.

That decides whether a later `reshape` or `ravel` is a view, and so whether a write to it is seen. The calls are those
that the cases of `cases/` make. Each is made again with more axes, and with its arrays in several memory orders.
Core is interpreted, since a layout is settled before any pass runs.
"""

import copy
import inspect
import itertools
import operator
import warnings

import numpy as np
import pytest
from lib import harness
from oracle import agree, source_of

import tanjit as tj
from tanjit.api.listings import call_of
from tanjit.core.boundary import interface
from tanjit.core.boundary.addresses import lend
from tanjit.core.boundary.results import assemble
from tanjit.core.interpret import interpret
from tanjit.ir import dynamo, evaluate, intrinsics, recurse
from tanjit.lib import registry
from tanjit.lib.numpy.math.ufuncs import KERNELS

# The calls


def _leaves(x):
    if isinstance(x, dict):
        return _leaves(list(x.values()))
    return [leaf for item in x for leaf in _leaves(item)] if isinstance(x, tuple | list) else [x]


def _arrays(x):
    return [leaf for leaf in _leaves(x) if isinstance(leaf, np.ndarray)]


def _mapped(change, x):
    if type(x) is dict:
        return {key: _mapped(change, item) for key, item in x.items()}
    if type(x) in (tuple, list):
        return type(x)(_mapped(change, item) for item in x)
    if isinstance(x, np.random.Generator | np.random.RandomState):
        return copy.deepcopy(x)
    return change(x) if isinstance(x, np.ndarray) and x.ndim else x


def _unbound(fn, args):
    owner = getattr(fn, "__self__", None)
    if isinstance(owner, np.ndarray | np.ufunc | np.random.Generator | np.random.RandomState):
        return getattr(type(owner), fn.__name__), (owner, *args)
    return fn, args


def _calls_of(case):
    """The calls of library functions that give arrays, as the case makes them."""
    calls, original, following = [], evaluate.call, dynamo(recurse)

    def record(fn, args, keywords):
        if fn is intrinsics.apply:
            fn, args, keywords = args[0], args[1], {key: x for named in args[2:] for key, x in named.items()}
        target, operands = _unbound(args[0], tuple(args[1:])) if fn is following else _unbound(fn, tuple(args))
        given = _mapped(np.copy, (operands, dict(keywords)))
        result = original(fn, args, keywords)
        if _arrays(result) and (registry.is_registered(target) or (target is getattr and _arrays(operands[0]))):
            calls.append((target, *given))
        return result

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(evaluate, "call", record)
        following(case.function, *_mapped(np.copy, case.args))
    return calls


# Their variants


def _stacked(operands, lead, is_chosen):
    return _mapped(lambda a: np.tile(a, (*lead, *[1] * a.ndim)) if is_chosen(a) else a, operands)


def _reshaped(fn, operands):
    """As they are, as stacks with two axes to spare, and with the vectors made matrices."""
    rank = max((a.ndim for a in _arrays(operands)), default=0)
    yield operands
    of_matrices = getattr(fn, "__module__", "") == "numpy.linalg" or fn in (np.matmul, operator.matmul)
    for lead in {1: [(3,), (2, 3)], 2: [(2, 3) if of_matrices else (2,)]}.get(rank, ()):
        yield _stacked(operands, lead, lambda a: a.ndim == rank)
        yield _stacked(operands, lead, lambda a: a is _arrays(operands)[0])
    if rank == 2:
        yield _mapped(lambda a: np.stack([a, a], 1) if a.ndim == 1 else a, operands)


def _ordered(a, order):
    return a.transpose(order).copy().transpose(np.argsort(order))


_ORDERS = {
    "C": lambda a, k: a.copy(),
    "F": lambda a, k: a.copy("F"),
    "rolled": lambda a, k: _ordered(a, np.roll(range(a.ndim), -1)) if a.ndim > 2 else a.copy(),
    "F, then C": lambda a, k: a.copy("C" if k else "F"),
    "C, then F": lambda a, k: a.copy("F" if k else "C"),
    "F, non-contiguous": lambda a, k: np.repeat(a, 2, 0).copy("F")[::2] if a.ndim > 1 else a.copy(),
}


def _along_each_axis(fn, operands):
    try:
        bound = inspect.signature(fn).bind(*operands[0], **operands[1])
    except (TypeError, ValueError):
        return
    for axis in (0, 1, 2) if "axis" in bound.signature.parameters else ():
        bound.arguments["axis"] = axis
        yield bound.args, bound.kwargs


def _variants(fn, operands):
    """For each: its name, and what makes its arguments afresh."""
    shapes = list(_reshaped(fn, operands))
    deepest = max(shapes, key=lambda shaped: _arrays(shaped)[0].ndim if _arrays(shaped) else 0)
    variants = [
        *itertools.product(shapes, ("C", "F")),
        *itertools.product([deepest], _ORDERS),
        *itertools.product(_along_each_axis(fn, deepest), ("C", "rolled")),
    ]
    # The elementwise ufuncs share all their code, and one order shows that each is among them.
    is_shared = isinstance(fn, np.ufunc) and not fn.signature and fn is not np.add
    for shaped, name in [(deepest, "F")] if is_shared else variants:

        def fresh(shaped=shaped, arrange=_ORDERS[name]):
            count = itertools.count()
            return _mapped(lambda a: arrange(a, next(count) if a.ndim > 1 else 0), shaped)

        yield name, fresh


# Layouts


def layout(a):
    """The axes that matter from the outermost in, and for each whether it steps over exactly what is inside it."""
    axes = sorted((k for k in range(a.ndim) if a.shape[k] > 1 and a.size), key=lambda k: -abs(a.strides[k]))
    inner = [*(a.strides[k] * a.shape[k] for k in axes[1:]), a.itemsize]
    return " ".join(f"{k}{'' if a.strides[k] == span else '~'}" for k, span in zip(axes, inner))


def _found(source, args):
    match source:
        case interface.Argument():
            return args[source.index]
        case interface.Fixed():
            return source.value
        case interface.Item():
            return _found(source.of, args)[source.index]
        case interface.Entry():
            return _found(source.of, args)[source.key]
        case interface.Attribute():
            return getattr(_found(source.of, args), source.name)
        case interface.Contents():
            return _found(source.of, args).cell_contents
    return source.function(_found(source.of, args))


def interpreted(f, *args):
    """What `f` gives when it is specialised for these arguments."""
    specialized = call_of(f, args, {}).specialize()
    given = [x for x in specialized.interface.assumptions if isinstance(x, interface.Input)]
    inputs = [lend(_found(x.source, args)) if x.by_address else _found(x.source, args) for x in given]
    results = interpret(specialized.program, [x if isinstance(x, np.ndarray) else np.asarray(x)[()] for x in inputs])
    plan = specialized.interface.result
    return assemble(plan, results, {source: _found(source, args) for source in interface.sources_in(plan)})


def _caller(fn, args, keywords):
    """The compiler must also know the layout, to give one to what is made from the result."""

    def call():
        result = fn(*args, **keywords)
        return [(x, np.copy(x)) for x in (result if isinstance(result, (tuple, list)) else [result])]

    return call


def _outline(x):
    """What of an argument may bear on a layout."""
    if isinstance(x, np.ndarray):
        return x.dtype.kind == "b", x.ndim, layout(x)
    return repr(x) if type(x) in (int, bool, str, slice) else type(x)


def _differences(fn, operands, seen):
    for name, fresh in _variants(fn, operands):
        args, keywords = fresh()
        # The special functions that are kernels all have one emitter.
        is_special = fn in KERNELS and not hasattr(np, fn.__name__)
        key = "special" if is_special else fn, *keywords, *map(_outline, _leaves((args, keywords)))
        if key in seen:
            continue
        seen.add(key)
        try:
            expected = _arrays(_caller(fn, args, keywords)())
        except Exception:
            continue
        if not any(a.ndim > 1 or "~" in layout(a) for a in expected):
            continue
        try:
            found = _arrays(interpreted(_caller(fn, *fresh())))
        except tj.CompileError:  # as for a stack of matrices in `scipy.linalg`
            continue
        except NotImplementedError:  # a routine of LAPACK that only native code can call
            found = _arrays(tj.jit(_caller(fn, *fresh()))())
        if list(map(layout, found)) != list(map(layout, expected)):
            shown = _mapped(lambda a: f"{a.shape}", (args, keywords))
            yield f"{fn.__name__}{shown} in {name}: {[*map(layout, found)]}, and not {[*map(layout, expected)]}"


@pytest.mark.parametrize("topic", harness.topics())
def test_results_lie_in_memory_as_the_originals_do(topic):
    seen, differences = set(), []
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        for case in harness.cases_of(topic):
            for fn, *operands in () if case.raises else _calls_of(case):
                differences += _differences(fn, tuple(operands), seen)
    assert not differences, "\n".join(differences)


@pytest.mark.parametrize(
    "make",
    [
        lambda a: np.asfortranarray(a) * 2,
        lambda a: np.array(np.broadcast_to(a[0], a.shape)),
        lambda a: np.broadcast_to(a.T, (2, 7, 6)) + 1,
        lambda a: a.T.reshape(7, 2, 3) + 1,
        lambda a: a.T.reshape(7, 6, 1) + 1,
        lambda a: a.T[::2].reshape(4, 3, -1) + 1,
        lambda a: np.stack([a, a]).transpose(2, 0, 1).reshape(7, -1) + 1,
        lambda a: a.T[:, None] * a.T[:, :, None],
        lambda a: np.stack([a.T * k for k in range(len(a))], -1),
        lambda a: np.pad(a.T[:, None], 1),
    ],
    ids=source_of,
)
def test_a_write_through_a_reshape_is_seen_where_numpy_sees_it(make):
    def overwritten(a):
        made = make(a)
        made.reshape(-1)[1] = -1.0
        made.ravel("F")[2] = -2.0
        return made

    agree(overwritten, (harness.floats(6, 7),))
