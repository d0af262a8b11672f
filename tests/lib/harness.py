"""Hold a library function against NumPy and against finite differences.

Each module of `cases/` has a list `CASES`. A case names what it covers, and gives a function and its arguments:

    from lib.harness import Case, floats, ints

    CASES = [
        Case(np.roll, lambda a, k: np.roll(a, k, axis=1), floats(5, 6), 2, also=[(floats(5, 6), -9)]),
        Case([np.trace, np.ndarray.trace], lambda a: (np.trace(a), a.trace(1)), floats(5, 6)),
        Case(".mT", lambda a: a.mT, floats(5), raises=ValueError),
    ]

What is covered is a key of the registry, a list of keys, or ".name" for an attribute. The function must reach each
of them, and every registered function needs a case. A case costs up to four compilations, so let one function
return a tuple of several calls.

Plain and compiled, the function must give the same types, dtypes, shapes and values, the same sharing of memory and
writability, the same writes to its arguments, and the same class of exception. That is checked on the arguments, on
each tuple of `also`, and on these, derived from the arguments:

    nan       one element of each float array is NaN
    resized   each extent above 4 (smaller ones are static) grows by 3, by repeating elements
    strided   each array is non-contiguous, and reversed along its last axis; one run serves this and `resized`
    empty     the largest extent is 0 wherever it occurs

The gradient of a random weighting of the results and of the written arguments, with respect to every float64 and
complex128 argument, must match finite differences of the plain function, and forward mode must agree with it. The
same goes for one more derived input, unless NumPy rejects it or we refuse it:

    complex   each differentiated array has a small imaginary part

Forward mode and the complex input run in the interpreter of Core, which has the same rules and spares LLVM's time.

The options are:

    also=[(...), ...]     more tuples of arguments, on which NumPy may raise
    without="nan empty"   derived inputs that have no defined answer, such as a resized matrix that is singular
    grad=(0, 2)           the arguments to differentiate; False at a kink; "refused" if it must be a CompileError
    raises=ValueError     NumPy raises this for the arguments; CompileError if we must refuse them
    rtol=1e-8             for an ill-conditioned function; the default follows from the dtype
    layout=True           the results must also be C- or Fortran-contiguous where NumPy's are

The arguments are copied for each call, and NumPy's global generator is seeded, so random draws can be compared.
"""

import copy
import dataclasses
import importlib
import itertools
import warnings
from pathlib import Path

import numpy as np
import pytest

import tanjit as tj
from tanjit.api.compiled import optimized
from tanjit.api.targets import cpu
from tanjit.core import ops
from tanjit.core.boundary.results import assemble
from tanjit.core.interpret import interpret
from tanjit.core.verify import verify
from tanjit.lib.registry import RULES, load_installed, rule_of
from tanjit.specialize.entry import specialize
from tanjit.specialize.interpreter import inlining

_RTOL = {2: 4e-3, 4: 2e-5, 8: 1e-11}
_STATIC = 4
_STEP = 1e-6


def floats(*shape, low=-2.0, high=2.0, seed=0, dtype=float):
    """Distinct numbers. Two arrays of one shape need different seeds to differ."""
    return np.random.default_rng([seed, *shape]).uniform(low, high, shape).astype(dtype)


def ints(*shape, low=0, high=5, seed=0, dtype=int):
    return np.random.default_rng([seed, *shape]).integers(low, high, shape).astype(dtype)


def bools(*shape, seed=0):
    return floats(*shape, seed=seed + 100) > 0


def complexes(*shape, seed=0):
    return floats(*shape, seed=seed) + 1j * floats(*shape, seed=seed + 100)


class Case:
    def __init__(self, covers, function, *args, also=(), without="", grad=True, raises=None, rtol=None, layout=False):
        self.covers = list(covers) if isinstance(covers, list | tuple) else [covers]
        self.function, self.args, self.also, self.without = function, args, also, set(without.split())
        self.grad, self.raises, self.rtol, self.layout = grad, raises, rtol, layout
        assert self.without <= {"nan", "resized", "strided", "empty", "complex"}

    @property
    def name(self):
        first = self.covers[0]
        return first if isinstance(first, str) else getattr(first, "__name__", type(first).__name__)


def each(functions, *args, **options):
    """A case that calls each function on the same arguments."""
    return Case(functions, lambda *xs: [f(*xs) for f in functions], *args, **options)


def topics():
    return sorted(path.stem for path in (Path(__file__).parent / "cases").glob("[!_]*.py"))


def cases_of(topic):
    load_installed()
    return importlib.import_module(f"lib.cases.{topic}").CASES


# Inputs


def _mapped(change, x):
    if type(x) in (tuple, list):
        return type(x)(_mapped(change, item) for item in x)
    return change(x) if isinstance(x, np.ndarray) else copy.deepcopy(x)


def _leaves(x):
    return [leaf for item in x for leaf in _leaves(item)] if isinstance(x, tuple | list) else [x]


def _arrays(x):
    return [leaf for leaf in _leaves(x) if isinstance(leaf, np.ndarray)]


def _copied(a):
    return a.copy(order="K")


def _with_nan(a):
    a = _copied(a)
    if a.dtype.kind in "fc" and a.size:
        a.flat[a.size // 3] = np.nan
    return a


def _resized(a):
    return np.pad(a, [(0, 3 * (n > _STATIC)) for n in a.shape], "wrap") if a.ndim and a.size else _copied(a)


def _strided(a):
    if not a.ndim:
        return _copied(a)
    view = np.zeros([2 * n + 1 for n in a.shape], a.dtype)[(slice(1, None, 2),) * a.ndim][..., ::-1]
    view[...] = a
    return view


def _inputs(case):
    """For each run: its name, its arguments, and what makes a fresh array from each of theirs."""
    yield "given", case.args, _copied
    for k, args in enumerate(case.also):
        yield f"also[{k}]", args, _copied
    largest = max((n for a in _arrays(case.args) for n in a.shape), default=0)
    if case.raises or not largest:
        return
    if "nan" not in case.without and any(a.dtype.kind in "fc" for a in _arrays(case.args)):
        yield "nan", case.args, _with_nan
    if changes := [name for name in ("resized", "strided") if name not in case.without]:
        args = _mapped(_resized, case.args) if "resized" in changes else case.args
        yield " and ".join(changes), args, _strided if "strided" in changes else _copied
    if "empty" not in case.without:
        yield "empty", case.args, lambda a: _copied(a[(*(slice(n * (n != largest)) for n in a.shape), ...)])


# Values


def _outcome(function, args):
    np.random.seed(0)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            return function(*args)
        except Exception as error:
            return error


def assert_same(actual, expected, rtol=None, where="result"):
    """The same types, dtypes and shapes, and the same values up to rounding."""
    assert type(actual) is type(expected), f"{where} is a {type(actual)}, and not a {type(expected)}"
    if isinstance(expected, tuple | list):
        assert len(actual) == len(expected), f"{where} has {len(actual)} items, and not {len(expected)}"
        for k, (x, y) in enumerate(zip(actual, expected)):
            assert_same(x, y, rtol, f"{where}[{k}]")
    elif isinstance(expected, np.ndarray | np.generic | float | complex):
        x, y = np.asarray(actual), np.asarray(expected)
        assert (x.dtype, x.shape) == (y.dtype, y.shape), f"{where} is {x.dtype}{x.shape}, and not {y.dtype}{y.shape}"
        if y.dtype.kind in "fc":
            tolerance = max(rtol or 0, _RTOL[y.real.dtype.itemsize])
            scale = float(np.abs(y[np.isfinite(y)]).max(initial=0))
            np.testing.assert_allclose(x, y, rtol=tolerance, atol=tolerance * scale / 10, err_msg=where)
        else:
            np.testing.assert_array_equal(x, y, err_msg=where)
    elif hasattr(expected, "nnz"):
        assert_same((actual.nnz, actual.toarray()), (expected.nnz, expected.toarray()), rtol, f"the sparse {where}")
    elif isinstance(expected, np.random.Generator):
        assert actual.bit_generator.state == expected.bit_generator.state, f"{where} is at another place in its stream"
    elif isinstance(expected, np.random.RandomState):
        assert_same(actual.get_state(), expected.get_state(), where=f"the state of {where}")
    elif not callable(expected) or isinstance(expected, type):
        assert actual == expected, f"{where} is {actual!r}, and not {expected!r}"


def _memory(result, args, layout):
    """What can be told of where the results live."""
    results, facts = _arrays(result), {}
    named = [(f"result {k}", a) for k, a in enumerate(results)]
    for (first, a), (second, b) in itertools.chain(
        itertools.combinations(named, 2),
        itertools.product(named, [(f"argument {k}", a) for k, a in enumerate(_arrays(args))]),
    ):
        facts[f"{first} shares memory with {second}"] = np.shares_memory(a, b)
    for name, a in named:
        facts[f"{name} is writable"] = memoryview(a).readonly is False
        if layout:
            facts[f"{name} is in C order"], facts[f"{name} is in F order"] = a.flags.c_contiguous, a.flags.f_contiguous
    return facts


def _public_class(error):
    return next(kind for kind in type(error).__mro__ if "._" not in kind.__module__)


def _compare(case, compiled, args, fresh, is_given):
    theirs, ours = _mapped(fresh, args), _mapped(fresh, args)
    expected, actual = _outcome(case.function, theirs), _outcome(compiled, ours)
    if case.raises is tj.CompileError:
        assert isinstance(actual, tj.CompileError), f"it was not refused, and gave {actual!r}"
        return
    if is_given and case.raises:
        assert isinstance(expected, case.raises), f"NumPy gave {expected!r}"
    elif is_given and isinstance(expected, Exception):
        raise AssertionError("NumPy rejects the case's own arguments") from expected
    if isinstance(expected, Exception):
        assert isinstance(actual, _public_class(expected)), f"NumPy raises {expected!r}, and we gave {actual!r}"
        return
    if isinstance(actual, Exception):
        raise actual
    assert_same(actual, expected, case.rtol)
    assert_same(ours, theirs, case.rtol, "arguments")
    layout = case.layout and all(a.size for a in _arrays(theirs))  # an empty array is in every order at once
    assert _memory(actual, ours, layout) == _memory(expected, theirs, layout)


def _watch(patch, targets):
    """Give the set that will hold those of `targets` which a compilation reaches."""
    reached = set()

    def watched(target, emitter):
        return lambda *args, **keywords: (reached.add(target), emitter(*args, **keywords))[1]

    def lower(function, original=inlining.lower):
        reached.update(target for target in targets if rule_of(target).rewrite is function)
        return original(function)

    patch.setattr(inlining, "lower", lower)
    for target in targets:
        rule = rule_of(target)
        way = "subscript" if rule.subscript else "emitter"
        if emitter := getattr(rule, way):
            patch.setitem(RULES, target, dataclasses.replace(rule, **{way: watched(target, emitter)}))
        elif not rule.rewrite:
            reached.add(target)  # the specialiser handles it, out of the registry's sight
    return reached


def check_values(case):
    compiled = tj.jit(case.function, cache=False)
    with pytest.MonkeyPatch.context() as patch:
        reached = _watch(patch, case.covers)
        for name, args, fresh in _inputs(case):
            try:
                _compare(case, compiled, args, fresh, name == "given")
            except Exception as error:
                error.add_note(f"on the {name} input of the case at line {case.function.__code__.co_firstlineno}")
                raise
    assert reached == set(case.covers), f"the case does not reach {set(case.covers) - reached}"


# Gradients


def _is_inexact(x):
    return isinstance(x, np.ndarray | np.generic | float | complex) and np.asarray(x).dtype.kind in "fc"


def _noise(rng, x):
    real = rng.uniform(0.5, 1.5, np.shape(x)) * rng.choice([-1, 1], np.shape(x))
    return real + 1j * rng.uniform(-1, 1, np.shape(x)) if np.iscomplexobj(x) else real


def _weights(rng, y):
    if isinstance(y, tuple | list):
        return tuple(_weights(rng, item) for item in y)
    return _noise(rng, y) if _is_inexact(y) and np.asarray(y).dtype.char in "dD" and np.isfinite(y).all() else None


def _direction(rng, x):
    if isinstance(x, tuple | list):
        return type(x)(_direction(rng, item) for item in x)
    return np.asarray(_noise(rng, x)) if isinstance(x, np.ndarray) else type(x)(_noise(rng, x))


def _weighed(y, weights):
    if weights is None:
        return 0.0
    if isinstance(weights, tuple):
        total = 0.0
        for k, item in enumerate(weights):
            total = total + _weighed(y[k], item)
        return total
    return np.sum(np.real(y * weights))


def _moved(x, direction, step):
    if isinstance(x, tuple | list):
        return type(x)(_moved(item, part, step) for item, part in zip(x, direction))
    moved = x + step * direction
    return np.asarray(moved) if isinstance(x, np.ndarray) else type(x)(moved)


def differentiated(case):
    """The positions of the arguments whose gradient is checked."""
    if not case.grad or case.raises:
        return ()
    if isinstance(case.grad, tuple):
        return case.grad
    return tuple(
        k
        for k, x in enumerate(case.args)
        if _leaves(x) and all(_is_inexact(leaf) and np.asarray(leaf).dtype.char in "dD" for leaf in _leaves(x))
    )


def complex_arguments(case):
    """The arguments with imaginary parts, or None if they have some already or NumPy would not keep them."""
    positions, rng = differentiated(case), np.random.default_rng(1)
    chosen = _arrays([case.args[k] for k in positions])
    if "complex" in case.without or case.grad == "refused" or all(map(np.iscomplexobj, chosen)):
        return None

    def widened(a):
        return np.asarray(a + 0.1j * _noise(rng, a.real))

    args = tuple(_mapped(widened if k in positions else _copied, x) for k, x in enumerate(case.args))
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        warnings.simplefilter("error", np.exceptions.ComplexWarning)
        try:
            case.function(*_mapped(_copied, args))
        except Exception:
            return None
    return args


def interpreted(function):
    """It goes through the compiler as far as the derivatives. One that draws needs native code, for its generator."""

    def run(*args):
        specialized = specialize(function, "f", list(args), {}, target=cpu.target())
        verify(program := optimized(specialized, "typed"))
        if any(s.op is ops.EFFECT and s.operands for s in program.walk()):
            return tj.jit(function)(*args)
        return assemble(specialized.interface.result, interpret(program, specialized.examples))

    return run


def _inner(gradient, direction):
    return sum(np.vdot(g, v).real for g, v in zip(_leaves(gradient), _leaves(direction), strict=True))


def check_gradient(case, args=None):
    """On the case's own arguments, or else on `args`, which we may refuse."""
    rng, function, positions = np.random.default_rng(0), case.function, differentiated(case)
    may_refuse, args = args is not None, args or case.args
    after = _mapped(_copied, args)
    result = _outcome(function, after)
    written = tuple(x if isinstance(x, np.ndarray) and (x != y).any() else None for x, y in zip(after, args))
    weights = _weights(rng, (result, written))
    if all(leaf is None for leaf in _leaves(weights)):
        return

    def loss(weights, *args):
        return _weighed((function(*args), args), weights)

    argnums, directions = tuple(k + 1 for k in positions), tuple(_direction(rng, args[k]) for k in positions)
    ours, both = _mapped(_copied, args), tj.value_and_grad(loss, argnums)
    reverse = _outcome(interpreted(both) if may_refuse else both, (weights, *ours))
    if may_refuse and isinstance(reverse, tj.CompileError):
        return
    along = interpreted(lambda directions, *primals: tj.jvp(loss, primals, directions, argnums))
    forward = _outcome(along, (directions, weights, *_mapped(_copied, args)))
    for mode, outcome in (("reverse", reverse), ("forward", forward)):
        if case.grad == "refused":
            assert isinstance(outcome, tj.CompileError), f"{mode} mode was not refused, and gave {outcome!r}"
        elif isinstance(outcome, Exception):
            raise outcome
    if case.grad == "refused":
        return
    assert_same(_arrays(ours), _arrays(args), where="the arguments after a derivative")
    plain, tolerance = _outcome(loss, (weights, *_mapped(_copied, args))), max(case.rtol or 0, 1e-9)
    np.testing.assert_allclose([reverse[0], forward[0]], plain, rtol=tolerance, atol=1e-9)
    for k, gradient, direction in zip(positions, reverse[1], directions):
        ends = []
        for step in (_STEP, -_STEP):
            moved = list(_mapped(_copied, args))
            moved[k] = _moved(moved[k], direction, step)
            ends.append(_outcome(loss, (weights, *moved)))
        assert [np.shape(g) for g in _leaves(gradient)] == [np.shape(x) for x in _leaves(args[k])]
        # The quotient loses the rounding error of the loss, divided by the step.
        quotient, noise = (ends[0] - ends[1]) / (2 * _STEP), 1e-7 * max(1.0, abs(plain))
        np.testing.assert_allclose(_inner(gradient, direction), quotient, 1e-5, noise, err_msg=f"argument {k}")
    np.testing.assert_allclose(forward[1], _inner(reverse[1], directions), tolerance, 1e-9, err_msg="forward mode")
