"""Random edits end in an IRError, in an ordinary exception, or in one result from `evalir` and from compiled code.

TANJIT_FUZZ is the number of edits, and TANJIT_FUZZ_SEED the seed of the first.
"""

import collections
import functools
import math
import multiprocessing
import os
import random
import resource
import signal
import traceback
import warnings
from dataclasses import replace

import numpy as np
import pytest

import tanjit as tj
from tanjit.ir import ArrayType, Branch, IRError, ScalarType, Var, definitions, evalir, func, verify, xcall
from tanjit.ir.primitive import PRIMITIVES

SECONDS, BATCH = 60, 500


def power(x, n):
    r = 1.0
    while n > 0:
        n, r = n - 1, r * x
    return r


def search(v, limit):
    total = 0.0
    for i, item in enumerate(v):
        if item > limit:
            return total, i
        total += math.sin(item)
    return total, -1


def smooth(v, n):
    for _ in range(n):
        v[1:-1] = 0.5 * (v[:-2] + v[2:]) * v[1:-1]
    return v.sum()


def layer(m, v):
    return np.tanh(m @ m.T).max(axis=0).sum() + (m.reshape(-1)[::2] ** 2).sum() + (m * v).sum()


def gather(v, n):
    picked = [v[0]]
    for i in range(n):
        picked.append(picked[-1] * v[(3 * i) % len(v)])
    return np.array(picked)[np.arange(n)[::-1]].sum() + picked.pop()


def tree(x, n):
    return x if n < 1 else tree(x * 0.5, n - 1) * tree(x + 1.0, n - 2)


def vector():
    return np.linspace(0.25, 2.0, 6)


PROGRAMS = {
    power: lambda: (1.5, 3),
    search: lambda: (vector(), 1.5),
    smooth: lambda: (vector(), 2),
    layer: lambda: (np.arange(30.0).reshape(5, 6) / 64, vector()),
    gather: lambda: (vector(), 5),
    tree: lambda: (1.5, 3),
}
CONSTANTS = [-1, 0, 1, 2, 3, 7, 2**47, 2**63 - 1, -(2**63), 0.5, -2.0, math.nan, True, False, None, "add", (0,), (1, 0),
             (None,), (), np.dtype(int), np.float32(2)]  # fmt: skip
TYPES = [None, ScalarType(float), ScalarType(int), ArrayType(float, (None,)), ArrayType(float, (6,))]


@functools.cache
def original(f, stage):
    if stage == "untyped":
        return tj.code_ir(f)
    staged = tj.grad(f) if "gradient" in stage and f is not search else f
    return (tj.code_optimized if "optimized" in stage else tj.code_typed)(staged, *PROGRAMS[f]())


def edit(ir, rng):
    """Most edits keep to values of the right type from earlier in the function, so that they get past `verify`."""
    nested = [s.expr.fn.ir for _, s in ir if hasattr(s.expr.fn, "ir")]
    ir = rng.choice([ir, *nested])
    statements, names = list(ir), list(definitions(ir))
    if not statements:
        return
    v, statement = rng.choice(statements)
    block, expr = ir.block_of(v), statement.expr
    types = {x: s.type for x, s in statements} | {x: t for b in ir.blocks for x, t in b.types.items()}

    def other(x):
        alike = [y for y in names[: names.index(v)] if isinstance(x, Var) and types.get(y) == types.get(x)]
        if not isinstance(x, Var) and rng.random() < 0.7:
            return rng.choice([c for c in CONSTANTS if type(c) is type(x)] or CONSTANTS)
        return rng.choice(rng.choice([alike or names] * 4 + [names, CONSTANTS]))

    def changed(items):
        k = rng.randrange(len(items)) if items else 0
        return (*items[:k], other(items[k] if items else 0), *items[k + 1 :])

    checks = [x for x, s in statements if s.expr.fn in (PRIMITIVES["check"], PRIMITIVES["assume"])]
    match rng.randrange(14):
        case 0 | 1 | 2 | 3:
            ir[v] = replace(
                statement, expr=replace(expr, args=changed(expr.args)), type=rng.choice([statement.type, None])
            )
        case 4:
            fn = rng.choice([rng.choice(statements)[1].expr.fn, xcall(rng.choice("+-*/<"), 0, 0).fn])
            ir[v] = replace(expr, fn=fn)
        case 5:
            ir[v] = replace(expr, fn=PRIMITIVES[rng.choice(sorted(PRIMITIVES))])
        case 6:
            del ir[rng.choice([v, *checks])]
        case 7:
            ir.insert(rng.choice([x for x, _ in statements]), statement)
        case 8:
            ir[v] = replace(statement, type=rng.choice(TYPES))
        case 9:
            values = changed(tuple(x for _, x in expr.keywords))
            ir[v] = replace(expr, keywords=tuple(zip([*dict(expr.keywords), "axis"], values)))
        case 10:
            block.ret(other(v))
        case 11:
            target = rng.choice(ir.blocks)
            block.branches.insert(0, Branch(target.id, tuple(map(other, target.arguments)), other(v)))
        case 12:
            block.branches = [replace(b, args=changed(b.args) if b.args else ()) for b in block.branches]
        case 13:
            ir[v] = replace(expr, args=rng.choice([expr.args[:-1], expr.args[::-1], (*expr.args, other(v))]))


class Endless(BaseException):
    pass


def evaluated(ir, args):
    fuel, ir = iter(range(3000)), ir.copy()

    def burn():
        if next(fuel, None) is None:
            raise Endless

    for code in {id(code): code for code in [ir, *(s.expr.fn.ir for _, s in ir if hasattr(s.expr.fn, "ir"))]}.values():
        for block in code.blocks:
            block.push_first(xcall(burn))
    return evalir(ir, *args)


def assert_same(actual, expected):
    if isinstance(expected, tuple | list):
        assert isinstance(actual, type(expected)) and len(actual) == len(expected), (actual, expected)
        for pair in zip(actual, expected):
            assert_same(*pair)
    elif isinstance(expected, int | float | complex | np.generic | np.ndarray):
        assert np.shape(actual) == np.shape(expected), (actual, expected)
        single = np.result_type(np.asarray(expected).dtype, np.float16).char in "efF"
        np.testing.assert_allclose(actual, expected, rtol=1e-3 if single else 1e-9, atol=1e-12)
    elif callable(expected):
        assert callable(actual), (actual, expected)
    else:
        assert actual == expected or type(actual) is type(expected) is not str, (actual, expected)


def verdict(ir, f):
    """How it ends. Anything that is not allowed raises."""
    try:
        verify(ir)
    except IRError:
        return "refused by verify"
    ours, theirs, compiled, expected = (f, *PROGRAMS[f]()), (f, *PROGRAMS[f]()), tj.jit(func(ir)), None
    try:
        expected = [evaluated(ir, theirs), *theirs[1:]]
    except Endless:
        compiled = functools.partial(tj.code_llvm, func(ir), optimized=False)
    except Exception:
        pass
    try:
        actual = [compiled(*ours), *ours[1:]]
    except (IRError, tj.CompileError) as error:
        return "IRError" if isinstance(error, IRError) else "CompileError"
    except Exception:
        if not getattr(compiled, "signatures", None):
            raise  # it comes from inside the compiler
        return "exception"
    if expected is None:
        return "endless" if isinstance(compiled, functools.partial) else "exception in evalir"
    assert_same(actual, expected)
    return "same"


def edited(seed):
    rng = random.Random(seed)
    f = rng.choice(list(PROGRAMS))
    stage = rng.choice(["untyped", "untyped", "typed", "optimized", "gradient", "optimized gradient"])
    ir = original(f, stage).copy()
    for _ in range(rng.choice([1, 1, 2, 3])):
        edit(ir, rng)
    return ir, f


def _child(seeds, pipe):
    with open("/proc/self/statm") as sizes:
        limit = int(sizes.read().split()[0]) * resource.getpagesize() + 2**30
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    warnings.simplefilter("ignore")
    for seed in seeds:
        signal.alarm(SECONDS)
        try:
            pipe.send(verdict(*edited(seed)))
        except Exception:
            pipe.send("FAILED\n" + traceback.format_exc())


def outcomes(seeds):
    """Each seed and how it ends. They run in another process, so that a crash or a hang is an outcome too."""
    context, pending = multiprocessing.get_context("fork"), list(seeds)
    while pending:
        ours, theirs = context.Pipe(duplex=False)
        child = context.Process(target=_child, args=(pending[:BATCH], theirs), daemon=True)
        child.start()
        theirs.close()
        try:
            for _ in pending[:BATCH]:
                outcome = ours.recv()
                yield pending.pop(0), outcome
        except EOFError:
            child.join()
            yield pending.pop(0), f"FAILED with exit code {child.exitcode}"
        finally:
            child.kill()
            child.join()


@pytest.mark.skipif(not os.path.exists("/proc/self/statm"), reason="it limits its children's memory in Linux's way")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.timeout(0)
def test_random_edits_of_untyped_and_typed_ir_are_errors_or_compile_to_what_they_evaluate_to():
    first, count = int(os.environ.get("TANJIT_FUZZ_SEED", 0)), int(os.environ.get("TANJIT_FUZZ", 300))
    tally = collections.Counter()
    for seed, outcome in outcomes(range(first, first + count)):
        assert not outcome.startswith("FAILED"), f"seed {seed}: {outcome}\n{edited(seed)[0]}"
        tally[outcome] += 1
    print(dict(tally))
    assert tally["same"] >= count // 10
