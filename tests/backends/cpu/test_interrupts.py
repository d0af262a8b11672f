"""Python handles its signals during a long call. Most of these calls would otherwise run for hours."""

import concurrent.futures
import contextlib
import itertools
import multiprocessing
import os
import signal
import threading
import time

import numpy as np
import pytest
from oracle import agree, uniform
from processes import needs_fork

import tanjit as tj

pytestmark = pytest.mark.timeout(120, method="thread")
FIXED_POINT = pytest.approx(0.7390851332)


@contextlib.contextmanager
def alarms(handler):
    """Another thread raises SIGINT, as the console's does on Windows."""
    before, over = signal.signal(signal.SIGINT, handler), threading.Event()

    def ring():
        while not over.wait(0.02):
            signal.raise_signal(signal.SIGINT)

    (thread := threading.Thread(target=ring)).start()
    try:
        yield
    finally:
        over.set()
        thread.join()
        signal.signal(signal.SIGINT, before)


def interrupting(compiled):
    """At the third alarm that is handled after it was compiled."""
    handled = itertools.count()

    def handler(*_):
        if compiled.signatures and next(handled) == 2:
            raise KeyboardInterrupt

    return alarms(handler)


def waiting(x, n):
    while n > 0:
        n -= 1
        x[n % 2] = np.cos(x[1 - n % 2])
    return x[0]


def series(x, n):
    total = 0.0
    for i in range(n):
        total += 1.0 / (x[0] + i)
    return total


def stepping(x, n):
    for _ in range(n):
        x = np.cos(x[::-1])
    return x.sum()


def rows(x, n):
    out = np.zeros(len(x))
    for k in range(len(x)):
        y = x[k]
        for _ in range(n if k == len(x) - 1 else 1):  # so the caller may be left waiting for another thread
            y = np.cos(y)
        out[k] = y
    return out.sum()


def branching(x, n):
    def count(depth):
        return x[0] if depth <= 0 else np.sin(count(depth - 1)) + count(depth - 2)

    return count(min(n, 200))


def solving(x, n):
    for _ in range(n):
        x = np.linalg.solve(np.outer(x, x) + np.eye(len(x)), x + 1)
    return x.sum()


@pytest.mark.parametrize("f", [waiting, series, stepping, rows, branching, solving])
@pytest.mark.usefixtures("four_threads")
def test_ctrl_c_stops_a_call_and_the_next_one_is_right(f):
    x, compiled = uniform(5000 if f is rows else 40) ** 2 + 1, tj.jit(f)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt), interrupting(compiled):
            compiled(x.copy(), 2**40)
    np.testing.assert_allclose(compiled(x.copy(), 9), f(x.copy(), 9), 1e-9)


def test_a_handler_that_returns_lets_the_call_go_on_and_may_call_compiled_code():
    compiled, inner, x, answers = tj.jit(waiting), tj.jit(series), np.ones(5), []
    expected = inner(x, 50)

    def handler(*_):
        if x[0] != 1:
            answers.append(inner(np.ones(5), 50))
            if len(answers) == 3:
                raise TimeoutError

    with pytest.raises(TimeoutError), alarms(handler):
        compiled(x, 2**40)
    assert answers[:3] == [expected] * 3 and x[0] == FIXED_POINT


def test_only_the_main_threads_call_is_stopped():
    compiled = tj.jit(waiting)
    compiled(np.ones(5), 3)
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        other = pool.submit(compiled, np.ones(5), 30_000_000)
        with pytest.raises(KeyboardInterrupt), interrupting(compiled):
            compiled(np.ones(5), 2**31)
        assert other.result() == FIXED_POINT


@needs_fork
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_sigint_stops_a_forked_child():
    context, compiled = multiprocessing.get_context("fork"), tj.jit(waiting)
    shared = np.frombuffer(context.RawArray("d", 5))
    compiled(np.ones(5), 3)

    def child():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt):
            compiled(shared, 2**40)

    process = context.Process(target=child)
    process.start()
    while process.is_alive() and not shared[0]:
        time.sleep(0.01)
    os.kill(process.pid, signal.SIGINT)
    process.join(30)
    process.kill()
    assert process.exitcode == 0


def test_blocks_of_a_vector_loop_cover_each_iteration_once():
    agree(lambda n: np.sum(np.arange(n) * 3), *[(n,) for n in (0, 5, 2**16 - 1, 2**16, 2**16 + 1, 3 * 2**16 + 7)])


def test_a_pass_over_an_array_has_no_polls():
    def sweep(a):
        for i in range(1, a.shape[0]):
            for j in range(1, a.shape[1]):
                a[i, j] += a[i - 1, j] * a[i, j - 1]
        return np.exp(a).sum(0)

    assert "tj_alarm" not in tj.code_llvm(sweep, uniform(9, 9), optimized=False)
    assert "tj_alarm" in tj.code_llvm(stepping, uniform(9), 5, optimized=False)
