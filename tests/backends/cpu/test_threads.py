"""Threads change nothing but the time."""

import concurrent.futures
import multiprocessing
import threading

import numpy as np
import pytest
from oracle import agree, assert_same, source_of, uniform
from processes import needs_fork

import tanjit as tj

pytestmark = pytest.mark.usefixtures("four_threads")


def energy(a):
    return np.sum(np.sin(a[1:] - a[:-1]) ** 2)


@pytest.mark.parametrize(
    "f",
    [
        lambda a: (np.exp(a).sum(0), np.exp(a).sum(1), a.max(), a.argmin(), (a > 0).sum(), np.exp(a).max(0)),
        lambda a: np.add(a[1:], np.sin(a[:-1]), out=a[1:]),
        lambda a: np.multiply(a, np.cos(a[::-1, ::-1]), out=a),
        lambda a: (np.tanh(a) @ a[0], a[:, 0] @ np.abs(a)),
        lambda a: tj.grad(energy)(a),
        lambda a: tj.grad(lambda x: np.sum(np.rint(9 * np.exp(a)) * x[(a * 5).astype(int)]))(a[0]),
        lambda a: tj.grad(lambda x: np.sum(np.exp(a * x)))(a[0]),
    ],
    ids=source_of,
)
def test_large_statements_give_what_one_thread_gives(f):
    compiled = tj.jit(f)
    for shape in [(701, 613), (5, 90_001), (90_001, 5)]:
        tj.set_num_threads(1)
        expected = f(uniform(*shape))
        tj.set_num_threads(4)
        assert_same(compiled(uniform(*shape)), expected, ulps=4096)


def test_a_sum_has_the_same_bits_in_every_run():
    a, compiled = uniform(500_001), tj.value_and_grad(energy)
    runs = [compiled(a) for _ in range(20)]
    assert len({(value, gradient.tobytes()) for value, gradient in runs}) == 1


@needs_fork
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_threads_and_compiling_work_after_a_fork():
    a, compiled = uniform(500_001), tj.jit(energy)
    expected = compiled(a)

    def child():
        assert compiled(a) == expected
        agree(lambda x: np.exp(x), (a,))

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(60)
    process.kill()
    assert process.exitcode == 0


def test_python_threads_may_compile_and_call_at_once():
    compiled = tj.value_and_grad(energy)
    inputs = [uniform(n).astype(dtype) for n in (3, 50, 300_000) for dtype in (np.float32, np.float64)] * 10
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = list(pool.map(compiled, inputs))
    for x, found in zip(inputs, results):
        assert_same(found, compiled(x))


def test_the_number_of_threads_is_at_least_one():
    with pytest.raises(ValueError, match="at least 1"):
        tj.set_num_threads(0)
    assert tj.get_num_threads() == 4


def test_threads_that_miss_at_once_compile_one_version():
    compiled, barrier = tj.grad(energy), threading.Barrier(8)

    def call(x):
        barrier.wait()
        return compiled(x)

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        results = list(pool.map(call, [uniform(50)] * 8))
    assert len(compiled.signatures) == 1 and len({x.tobytes() for x in results}) == 1


def test_a_long_call_lets_other_python_threads_run():
    @tj.jit
    def spin(progress, n):
        x = 0.5
        for i in range(n):
            progress[i % 2] = x = np.cos(x) + i
        return x

    spin(progress := np.zeros(5), 10)
    thread, seen = threading.Thread(target=spin, args=(progress, 5_000_000)), set()
    thread.start()
    while thread.is_alive():
        seen.add(progress[0])
    assert any(100 < x < 4_999_000 for x in seen)


def test_loops_that_share_a_kernel_each_report_their_own_line():
    def f(x, first, second):
        a, b = np.zeros(len(first)), np.zeros(len(second))
        for i in range(len(a)):
            a[i] = np.exp(x[first[i]])
        for i in range(len(b)):
            b[i] = np.exp(x[second[i]])
        return a, b

    x, good = uniform(9), np.arange(200_000) % 9
    text = tj.code_llvm(f, x, good, good.copy(), optimized=False)
    assert text.count("define internal void @kernel") < text.count("call i64 @tj_parallel")
    compiled = agree(f, (x, good, good.copy()))
    for line, indices in ((3, (good + 1, good)), (5, (good, good + 1))):
        with pytest.raises(IndexError) as raised:
            compiled(x, *indices)
        assert raised.traceback[-1].lineno + 1 == f.__code__.co_firstlineno + line
