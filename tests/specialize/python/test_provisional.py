"""The hash of an array's bytes, and ids that the program never looks at."""

import zlib

import numpy as np
import pytest
from oracle import agree, uniform

import tanjit as tj

SQUARES = {}


class Named:
    def __init__(self, x, name=None):
        self.x, self.name = x, f"{type(self).__name__} at {hex(id(self))} ({id(self)})"
        assert isinstance(self.name, str) and self.name is not None
        if name:
            self.name = name


def require(condition, message):
    if not condition:
        raise AssertionError(message)


def digests(a):
    views = a.T, a[:0], a[0, :3].astype(np.float32), a > 0, (9 * a).astype(np.int16), a + 2j * a[::-1]
    return [hash(x.tobytes()) for x in views], hash((a.tobytes(), a.shape))


def test_the_hash_of_an_arrays_bytes_is_pythons():
    agree(digests, (uniform(7, 9),))
    agree(lambda n: hash(np.arange(n).tobytes()), (7,), (8,))


def squares(x):
    key = hash(x.tobytes())
    if key not in SQUARES:
        SQUARES[key] = x * x
    return SQUARES[key].copy()


def test_a_cache_by_bytes_is_shared_with_python(python_calls):
    SQUARES.clear()
    f, x, y = tj.jit(squares), uniform(6), uniform(6, seed=1)
    for z in (x, y, x):
        assert np.array_equal(f(z), z * z)
    assert list(SQUARES) == [hash(x.tobytes()), hash(y.tobytes())]
    SQUARES[hash(x.tobytes())] = y
    assert np.array_equal(f(x), y)


def test_the_bytes_are_not_compiled_under_a_derivative():
    with pytest.raises(tj.CompileError, match="tobytes"):
        tj.grad(lambda x: squares(x).sum())(uniform(6))


def test_python_makes_the_bytes_for_any_other_use(python_calls):
    def f(x):
        data = x.tobytes()
        return hash(data), zlib.crc32(data), (x[:1].tobytes(), 1) == (x[1:2].tobytes(), 1), x[:2].tobytes()

    assert tj.jit(f)(np.ones(6)) == f(np.ones(6))


def test_an_id_that_is_never_read_needs_no_python():
    def f(x):
        made = Named(x, "given")
        require(hasattr(made, "x"), f"{made} in {[made]} has no x")
        label = "plain"
        if x[0] > 5:
            label = f"{made!r}"
        return made.name, made.x, label

    agree(f, (uniform(6),))


def test_an_id_that_is_read_on_one_path_refuses_only_that():
    def f(x):
        name = Named(x).name
        return len(name) if x[0] > 5 else -1

    compiled = agree(f, (uniform(6),))
    with pytest.raises(tj.CompileError, match="`id`"):
        compiled(uniform(6) + 9)


def test_an_id_that_is_read_is_pythons(python_calls):
    given = Named(1.0)
    for f in (
        lambda x: f"{id(x)}" + "!",
        lambda x: [str(x)],
        lambda x: id(x) == id(x),
        lambda x: f"{[x, x]}",
        lambda x: repr({1: x}),
    ):
        assert tj.jit(f)(given) == f(given)
        with pytest.raises(tj.CompileError):
            tj.jit(f, strict=True)(given)
