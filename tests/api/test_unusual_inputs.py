"""Arrays and sizes that are legal but rare give Python's answer or a clear error, and the process goes on."""

import pickle
import threading

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import agree

import tanjit as tj

X = np.arange(1.0, 41.0)


class Tagged(np.ndarray):
    def __neg__(self):
        return self


def in_records(*fields):
    records = np.zeros(len(X), list(fields))
    records["x"] = X
    return records["x"]


def mapped(folder, mode):
    X.tofile(folder / "x")
    return np.memmap(folder / "x", X.dtype, mode)


ARRAYS = {
    "read-only": lambda _: np.frombuffer(X.tobytes()),
    "unaligned": lambda _: np.frombuffer(bytearray(b"\0" + X.tobytes()), offset=1),
    "an odd stride": lambda _: in_records(("flag", "u1"), ("x", "f8")),
    "broadcast": lambda _: np.broadcast_to(2.0, X.shape),
    "mapped": lambda folder: mapped(folder, "r+"),
    "mapped read-only": lambda folder: mapped(folder, "r"),
    "unpickled": lambda _: pickle.loads(pickle.dumps(X)),
    "a column": lambda _: pd.DataFrame(np.stack([X, -X], 1), copy=False)[0].to_numpy(),
}


@tj.jit
def measure(x):
    return np.sum(np.exp(x / 50)) + x @ x + (x.reshape(5, 8) @ x.reshape(8, 5))[1, 2] + np.sort(-x)[0]


@tj.jit
def increment(x):
    for i in range(len(x)):
        x[i] += i


derivatives = tj.grad(measure)


@pytest.mark.parametrize("name", ARRAYS)
def test_an_array_is_read_and_written_where_it_lies(name, tmp_path):
    x = ARRAYS[name](tmp_path)
    assert_allclose(measure(x), measure.__wrapped__(x))
    assert_allclose(derivatives(x), derivatives(np.array(x)))
    if x.flags.writeable:
        increment(x)
        found = np.array(x)
        increment.__wrapped__(expected := ARRAYS[name](tmp_path))
        assert_array_equal(found, expected)
    else:
        with pytest.raises(ValueError, match="read-only"):
            increment(x)


def test_an_array_whose_elements_overlap_is_read_only():
    @tj.jit
    def f(x, write):
        if write:
            x += 1
        return x.sum()

    grid = np.zeros((12, 14))
    for x in (grid[::2, ::3], grid[::-2, 1:], grid.T[None, 3, ::2], grid[:0, ::2]):
        before = x.sum()
        assert f(x, True) == before + x.size
    for strides in ((16, 16), (48, 16), (112, 0), (8, 8)):
        x = np.lib.stride_tricks.as_strided(grid, (6, 5), strides)
        assert f(x, False) == x.sum()
        with pytest.raises(ValueError, match="read-only"):
            f(x, True)


def test_a_byte_swapped_array_is_read_as_a_read_only_copy():
    swapped, native = X.astype(X.dtype.newbyteorder()), X.copy()
    assert_allclose(measure(swapped), measure(X))
    assert_allclose(derivatives(swapped), derivatives(X))
    assert_array_equal(tj.jit(lambda x: x[::2])(swapped), X[::2])
    with pytest.raises(ValueError, match="read-only"):
        increment(swapped)
    increment(native)
    assert_array_equal((swapped, native), (X, 2 * X - 1))


FOREIGN = {
    "Tagged": lambda x: x.view(Tagged),
    "MaskedArray": lambda x: np.ma.masked_greater(x, 30),
    "Series": lambda x: pd.Series(x, index=x[::-1]),
}
USES = [
    lambda x: np.sum(x),
    lambda x: x[1:] - x[:-1],
    lambda x: x == 0,
    lambda x: [v for v in x],
    lambda x: np.stack([x, x]),
    lambda x: x.mean(),
    lambda x: 1 if x else 0,
]


@pytest.mark.parametrize("name", FOREIGN)
def test_an_array_with_rules_of_its_own_is_refused_until_it_is_converted(name):
    for use in USES:
        with pytest.raises(tj.CompileError, match=f"(?s)a `{name}` has rules of its own.*test_unusual.*np.asarray"):
            tj.jit(use)(FOREIGN[name](X))

    def misfit(scale, data):
        return scale * np.sum(np.asarray(data) ** 2), (isinstance(data, np.ndarray), data is None, data)

    f = tj.grad(misfit, has_aux=True)
    for x in (X, 2 * X):
        derivative, (is_array, is_none, same) = f(1.0, data := FOREIGN[name](x))
        assert (derivative, is_array, is_none) == (x @ x, name != "Series", False) and same is data
    assert len(f.signatures) == 1


def test_transforms_hand_a_column_on_but_do_not_map_over_it():
    f, column = lambda w, data: w**2 * np.asarray(data).sum(), pd.Series(X)
    assert tj.hessian(f)(1.0, column) == 2 * X.sum()
    assert_allclose(tj.vmap(f, (0, None))(X, column), X**2 * X.sum())
    with pytest.raises(tj.CompileError, match="rules of its own"):
        tj.vmap(f)(X, column)


def test_columns_convert_inside_compiled_code():
    table = pd.DataFrame({"x": X, "y": np.arange(40), "name": "a"})
    captured = table["y"]
    f = tj.jit(lambda column: (column, 1)[0].to_numpy() @ np.array(captured, float) + tj.callback(len, 0, column))
    assert f(table["x"]) == X @ (X - 1) + 40
    assert f(table["y"]) == (X - 1) @ (X - 1) + 40
    with pytest.raises(tj.CompileError, match="`Series` holds object"):
        f(table["name"])


def test_more_elements_than_an_int32_counts():
    """Zeros that are only read all lie in one page, so this takes little memory."""

    @tj.jit
    def f(x):
        x[-1] = 3
        x.reshape(-1, 8)[-2, 1] += 2
        tail = 0
        for i in range(len(x) - 20, len(x)):
            tail += i * int(x[i])
        return x.size, np.count_nonzero(x), x.max(), tail, x[np.array([len(x) - 1])][0]

    n = 2**31 + 64
    assert f(np.zeros(n, np.uint8)) == (n, 2, 3, 3 * (n - 1) + 2 * (n - 15), 3)


def endless(x):
    return endless(x * 2)[::-1]


def test_endless_recursion_raises_on_any_thread():
    f, errors = tj.jit(endless), []

    def run():
        for g in (f, tj.grad(lambda x: f(x).sum())):
            with pytest.raises(RecursionError) as error:
                g(X)
            errors.append(error)

    run()
    before = threading.stack_size(512 * 1024)  # what macOS gives a thread
    try:
        (thread := threading.Thread(target=run)).start()
    finally:
        threading.stack_size(before)
    thread.join()
    assert len(errors) == 4


@pytest.mark.parametrize("make", [np.zeros, lambda n: np.full((n, 2), 1.0), lambda n: [0.5] * n])
def test_a_size_that_is_negative_or_too_large_raises_pythons_error(make):
    agree(make, (-1,), (-(2**63),), (2**47,), (2**62,), (2**63 - 1,), (3,), raises=True)


@pytest.mark.parametrize("kind", [int, np.int64, np.int8, lambda x: np.full(20, x, np.int32)])
def test_integer_division_at_its_edges(kind):
    low = np.iinfo(np.asarray(kind(0)).dtype).min
    pairs = [(kind(a), kind(b)) for a in (low, 0, 7, -7) for b in (0, -1, low, -2, 3)]
    agree(lambda a, b: (a % b, np.fmod(a, b), a / b), *pairs, raises=True)
    f = agree(divmod, *pairs[:1], *pairs[1 + (kind is int) :], raises=True)
    if kind is int:
        with pytest.raises(OverflowError):
            f(low, -1)
