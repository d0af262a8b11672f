"""Hold one generated module against Python: its values, its writes, its derivatives, and every stage between."""

from __future__ import annotations

import functools
import itertools
import linecache
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any
from unittest import mock

import numpy as np

import tanjit as tj
from random_programs.eager import HUNGRY
from random_programs.generator import ARGUMENTS, PARAMETERS, generate
from tanjit.api import pipeline
from tanjit.api.compiled import deep_recursion
from tanjit.backends.gpu.opencl import device as opencl
from tanjit.core.boundary.results import assemble
from tanjit.core.interpret import interpret
from tanjit.core.verify import verify
from tanjit.transforms.autodiff.gradient import has_gradients

WAYS = ("stages", "native")
"""How to run a program: interpret it after every pass, run its machine code, or interpret only its "last" stage.
"xla", "spirv" and "cuda" run it on those back ends."""

BATCHED = -1
"""In place of an order of derivative: Jacobians and `vmap`."""

_FLOATS = tuple(range(len(ARGUMENTS) + 1))
_SECOND_ORDER = f"""
def derivative({PARAMETERS}):
    gradients = tj.grad(loss, {_FLOATS})({PARAMETERS})
    return {" + ".join(f"np.sum(np.sin(gradients[{k}] * 0.1 + 0.{k + 1}))" for k in _FLOATS)}
def waves({PARAMETERS}):
    return np.sin(loss({PARAMETERS}) * np.arange(5.0))
def on_copies({PARAMETERS}):
    return loss({", ".join(f"{name}.copy()" for name in ARGUMENTS)}, a, k, picks)
"""
_files = itertools.count()


class Disagreement(AssertionError):
    def __init__(self, where: str, detail: str) -> None:
        super().__init__(f"{where}: {detail}")
        self.where = where


@dataclass(frozen=True)
class Call:
    """A recipe for arguments, so that each run gets its own with the same values, layouts and overlaps."""

    seed: int
    m: int
    n: int
    layouts: int | None = None
    """A seed for layouts other than C order."""
    overlapping: bool = False
    levels: tuple[float, ...] = ()
    """If there are any, the only values that the floats take."""

    def arguments(self) -> list[Any]:
        values, layouts = np.random.default_rng(self.seed), np.random.default_rng(self.layouts or 0)
        sizes, arrays = {"M": self.m, "N": self.n, "2": 2}, {}
        for name, symbols in ARGUMENTS.items():
            shape = [sizes[symbol] for symbol in symbols]
            match 0 if self.layouts is None else layouts.integers(4):
                case 0:
                    arrays[name] = np.empty(shape)
                case 1:
                    arrays[name] = np.empty(shape, order="F")
                case 2:
                    arrays[name] = np.empty([*shape[:-1], 2 * shape[-1]])[..., ::2]
                case _:
                    arrays[name] = np.empty([n + 1 for n in shape])[tuple(slice(1, None) for _ in shape)][::-1]
        if self.overlapping:
            x, line = arrays["x"], np.empty(self.n + 1)
            pairs = [(x, x), (x, x[::-1]), (line[1:], line[:-1]), (arrays["A"][1], arrays["Q"][:, 1])]
            arrays["x"], arrays["y"] = pairs[self.seed % len(pairs)]

        def draw(shape: tuple[int, ...] | None = None) -> Any:
            return values.choice(self.levels, shape) if self.levels else values.uniform(-1, 1, shape)

        for array in arrays.values():
            array[...] = draw(array.shape)
        return [*arrays.values(), float(draw()), int(values.integers(3)), values.integers(-2, self.n, self.n)]


def calls(seed: int) -> list[Call]:
    """The later ones differ from the first in what its compiled version may have assumed."""
    random = np.random.default_rng(seed)
    m, n = (int(random.choice([3, 4, 5, 6, 9, 13, 19])) for _ in range(2))
    other = [int(random.integers(5, 12) if extent > 4 else extent) for extent in (m, n)]
    varied = Call(seed + 2, *random.integers(3, 9, 2).tolist(), layouts=seed, overlapping=bool(random.integers(2)))
    cases = [Call(seed, m, n), Call(seed + 1, *other), Call(seed + 3, m, n, overlapping=True) if seed % 2 else varied]
    # Large enough for threads, where Python can keep up.
    return [*cases, Call(seed + 4, 131, 347)] if generate(seed).count("for ") < 2 and min(m, n) > 4 else cases


def nest_calls(seed: int) -> list[Call]:
    """Long enough for lanes, with ragged ends. The second takes the version of the first."""
    m, n = np.random.default_rng(seed).integers(9, 22, 2).tolist()
    layouts = None if seed % 4 else seed
    return [Call(seed, m, n, layouts), Call(seed + 1, 5 + seed % 3, 6, layouts)]


def load(source: str) -> dict[str, Any]:
    return load_text(source + _SECOND_ORDER)


def load_text(source: str) -> dict[str, Any]:
    name = f"<random program {next(_files)}>"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    namespace = {"tj": tj, "__name__": "random_program"}
    exec(compile(source, name, "exec"), namespace)
    return namespace


def _leaves(x: Any) -> Iterator[Any]:
    if isinstance(x, tuple | list):
        for item in x:
            yield from _leaves(item)
    else:
        yield x


def _outcome(run: Callable[..., Any], args: list[Any]) -> list[Any]:
    """What is returned or raised, and then what the arguments hold."""
    try:
        with np.errstate(all="ignore"):
            result = run(*args)
    except IndexError as error:
        if "outside its array" in str(error):  # the interpreter met an access that no check stood before
            raise
        result = IndexError
    return [x if x is IndexError else np.array(x) for x in _leaves([result, args])]


def _difference(found: list[Any], expected: list[Any], tolerance: float = 1e-8) -> str | None:
    if (found[0] is IndexError) != (expected[0] is IndexError) or len(found) != len(expected):
        return f"got {found[0]}, expected {expected[0]}"
    for k, (x, y) in enumerate(zip(found, expected)):
        if x is not IndexError and (x.shape != y.shape or not np.allclose(x, y, tolerance, tolerance)):
            return f"leaf {k} is\n{x}\nand should be\n{y}"
    return None


def _require(where: str, found: list[Any], expected: list[Any]) -> None:
    if detail := _difference(found, expected):
        raise Disagreement(where, detail)


def _moved(call: Call, step: float) -> list[Any]:
    args = call.arguments()
    for k, direction in enumerate(_direction(call)):
        args[k] += step * direction
    return args


def _direction(call: Call) -> list[Any]:
    random = np.random.default_rng(call.seed + 1000)
    return [random.uniform(-1, 1, np.shape(x) or None) for x in call.arguments()[: len(_FLOATS)]]


def _is_stable(f: Callable[..., Any], call: Call) -> bool:
    """Whether rounding leaves the result alone. Python alone decides, so no fault of ours can hide here."""
    try:
        plain, nudged = _outcome(f, call.arguments()), _outcome(f, _moved(call, 1e-13))
    except (ValueError, OverflowError):  # `math` met an infinity
        return False
    modest = all(x is IndexError or np.all(np.abs(x) < 1e4) for x in plain)
    return modest and _difference(nudged, plain, 1e-10) is None


def _outcomes(compiled: Any, call: Call, ways: Collection[str]) -> dict[str, list[Any]]:
    """The outcome of each way of running, in the order of the passes."""
    outcomes = _interpreted(compiled, call, "stages" in ways) if "stages" in ways or "last" in ways else {}
    try:
        outcomes |= {"- XLA": _on(compiled, call, "xla")} if "xla" in ways else {}
    except tj.CompileError as refusal:
        if "XLA has no recursion" not in refusal.cause:
            raise
    if "spirv" in ways:
        with mock.patch.object(opencl.chosen(), "occupancy", HUNGRY):
            outcomes["- SPIR-V"] = _on(compiled, call, "spirv")
    if "cuda" in ways:
        outcomes["- CUDA"] = _on(compiled, call, "cuda")
    return outcomes | ({"- LLVM": _outcome(compiled, call.arguments())} if "native" in ways else {})


def _on(compiled: Any, call: Call, backend: str) -> list[Any]:
    """A call that raises there writes nothing, so what the arguments hold by then is taken from Python's run."""
    found = _outcome(tj.jit(compiled, backend=backend), call.arguments())
    if found[0] is not IndexError:
        return found
    _require(f"arguments after {backend}", found[1:], list(map(np.array, call.arguments())))
    return [IndexError, *_outcome(compiled.__wrapped__, call.arguments())[1:]]


def _interpreted(compiled: Any, call: Call, every_stage: bool) -> dict[str, list[Any]]:
    specialized, outcomes = compiled._specialize(tuple(call.arguments()), {}), {}
    sources = [x.source.index for x in specialized.interface.assumptions if hasattr(x, "python_type")]

    def run(program: Any, *args: Any) -> Any:
        inputs = [args[k] if isinstance(args[k], np.ndarray) else np.asarray(args[k])[()] for k in sources]
        return assemble(specialized.interface.result, interpret(program, inputs))

    with deep_recursion():
        stages = itertools.chain([("specialize", specialized.program)], pipeline.stages(specialized.program))
        for k, (name, program) in enumerate(stages):
            verify(program)
            if every_stage and not has_gradients(program):
                outcomes[f"{k} {name}"] = _outcome(functools.partial(run, program), call.arguments())
    return outcomes or {"- fusion": _outcome(functools.partial(run, program), call.arguments())}


def check_values(f: Callable[..., Any], cases: list[Call], ways: Collection[str] = WAYS) -> int:
    """Give the number of calls that were compared."""
    compiled, stable = tj.jit(f), [call for call in cases if _is_stable(f, call)]
    for call in stable:
        expected = _outcome(f, call.arguments())
        for stage, found in _outcomes(compiled, call, ways if call is stable[0] else {*ways} - {"stages"}).items():
            _require(f"values after {stage.split()[1]}", found, expected)
    return len(stable)


def _finite_derivative(f: Callable[..., Any], call: Call) -> float | None:
    """Along `_direction`; None if two step sizes or the two sides disagree, as they do across a jump or a kink."""
    try:
        centre, *sides = (float(f(*_moved(call, h))) for h in (0, 2e-6, -2e-6, 4e-6, -4e-6))
    except IndexError:
        return None
    fine, coarse = (sides[0] - sides[1]) / 4e-6, (sides[2] - sides[3]) / 8e-6
    bend = 4 * (sides[0] + sides[1] - 2 * centre) - (sides[2] + sides[3] - 2 * centre)
    return fine if max(abs(fine - coarse), abs(bend) / 4e-6) < 2e-7 * (1 + abs(fine)) else None


def check_gradient(
    f: Callable[..., Any], oracle: Callable[..., Any], cases: list[Call], ways: Collection[str] = WAYS
) -> int:
    """Hold the value and gradient of `f` against `oracle`, which has its values. Give the number of calls compared."""
    compiled, count = tj.value_and_grad(f, _FLOATS), 0
    for call in cases:
        if call.overlapping or not _is_stable(oracle, call) or (derivative := _finite_derivative(oracle, call)) is None:
            continue
        value, size = oracle(*call.arguments()), len(_FLOATS)
        try:
            outcomes = _outcomes(compiled, call, {*ways} - {"stages"} if count else ways)
        except tj.CompileError as refusal:
            if call.layouts is None or "reshapes and writes" not in refusal.cause:  # the one refusal that is meant
                raise
            continue
        for stage, found in outcomes.items():
            where = f"gradient after {stage.split()[1]}"
            _require(where, [found[0], *found[1 + size :]], [np.array(value), *map(np.array, call.arguments())])
            along = sum(np.sum(g * d) for g, d in zip(found[1 : 1 + size], _direction(call)))
            if not abs(along - derivative) < 2e-6 * (1 + abs(derivative)):
                raise Disagreement(where, f"the derivative is {along}, and finite differences give {derivative}")
            _require(where, found, next(iter(outcomes.values())))
        count += 1
    return count


def check_batches(module: dict[str, Any], cases: list[Call]) -> int:
    """Hold both Jacobians and `vmap` against `grad`, which takes one member at a time."""
    stable = [x for x in cases if x.layouts is None and not x.overlapping and _is_stable(module["loss"], x)]
    call = next((x for x in stable if x.n < 100 and _finite_derivative(module["loss"], x) is not None), None)
    if call is None:
        return 0
    both = tj.value_and_grad(module["on_copies"], _FLOATS)
    value, derivatives = both(*call.arguments())
    rows = [np.multiply.outer(np.arange(5) * np.cos(value * np.arange(5)), derivative) for derivative in derivatives]
    for transform in (tj.jacfwd, tj.jacrev):
        _require(transform.__name__, list(map(np.array, transform(module["waves"], _FLOATS)(*call.arguments()))), rows)
    mapped = [k for k in _FLOATS if (call.seed + 1) >> k & 1] or [0]
    members = [
        [y if k in mapped else x for k, (x, y) in enumerate(zip(call.arguments(), _moved(call, 1e-4 * j)))]
        for j in range(5)
    ]
    args = [np.array([each[k] for each in members]) if k in mapped else x for k, x in enumerate(members[0])]
    found = tj.vmap(both, tuple(0 if k in mapped else None for k in range(len(args))))(*args)
    _require("vmap", list(_leaves(found)), list(map(np.array, zip(*(_leaves(both(*each)) for each in members)))))
    return 1


def check(source: str, cases: list[Call], order: int, ways: Collection[str] = WAYS) -> int:
    """Check the values (order 0) or a derivative. A second derivative is held against differences of the first."""
    module = load(source)
    if order == 0:
        return check_values(module["program"], cases, ways)
    if order == 1:
        return check_gradient(module["loss"], module["loss"], cases, ways)
    if order == BATCHED:
        return check_batches(module, cases)
    smooth = [call for call in cases if _is_stable(module["loss"], call)]
    return check_gradient(module["derivative"], module["derivative"], smooth, ways)
