"""Nothing overflows the stack, on any thread. Each test runs in a process of its own, which an overflow would kill."""

import functools
import re
import subprocess
import sys
import threading

import numpy as np
import pytest
from oracle import assert_same, uniform
from processes import in_own_process, mapped, measures_memory

import tanjit as tj

pytestmark = measures_memory
needs_small_stacks = pytest.mark.skipif(sys.platform == "win32", reason="no stack there is smaller than the program's")
KB = 1024


def on_thread(size, work):
    outcome = []
    before = threading.stack_size(size)
    (thread := threading.Thread(target=lambda: outcome.append(work()))).start()
    threading.stack_size(before)
    thread.join()
    (result,) = outcome
    return result


def frame_bytes(text):
    return sum(map(int, re.findall(r"alloca \[(\d+) x i8]", text)))


def relax(x, depth):
    if depth == 0:
        return np.sum(x * x)
    return relax(np.roll(x, 1) * 0.999 + np.sin(x - x.mean()) / (900 + x.std()), depth - 1) + x.max() / 1000


def count(n):
    return count(n - 1) + 1 if n else 0


@pytest.mark.parametrize("size", [None, 64 * KB])
@in_own_process
def test_recursion_on_arrays_goes_as_deep_as_pythons(size):
    x, direction = uniform(9), uniform(9, seed=1)

    def work():
        return tj.jit(relax)(x, 900), tj.grad(relax)(x, 900)

    value, gradient = on_thread(size, work) if size else work()
    assert value == pytest.approx(relax(x, 900), rel=1e-10)
    difference = (relax(x + 1e-6 * direction, 900) - relax(x - 1e-6 * direction, 900)) / 2e-6
    assert gradient @ direction == pytest.approx(difference, rel=1e-5)


@in_own_process
def test_the_depth_follows_pythons_limit_at_each_call():
    compiled = tj.jit(count)
    with pytest.raises(RecursionError):
        compiled(1_000_000)
    sys.setrecursionlimit(1_000_100)
    assert compiled(1_000_000) == 1_000_000
    with pytest.raises(RecursionError):
        compiled(1_000_200)


@in_own_process
def test_runaway_recursion_raises_under_any_limit_and_gives_back_what_it_took():
    compiled, x = tj.jit(relax), uniform(2)
    assert compiled(x, 3) == pytest.approx(relax(x, 3))
    before = mapped()
    sys.setrecursionlimit(100_000)
    for _ in range(3):
        with pytest.raises(RecursionError):
            compiled(x, -1)
    assert mapped() - before < 40 * KB * KB  # the arena keeps the arrays
    sys.setrecursionlimit(2**31 - 1)
    before = (compiled := tj.jit(count))(1) and mapped()
    with pytest.raises(RecursionError):
        compiled(-1)
    assert mapped() - before < 40 * KB * KB


@in_own_process
def test_a_thread_that_ends_gives_back_its_segment():
    compiled = tj.jit(count)
    assert compiled(5) == on_thread(64 * KB, lambda: compiled(5)) == 5
    before = mapped()
    assert [on_thread(64 * KB, lambda: compiled(900)) for _ in range(60)] == [900] * 60
    assert mapped() - before < 500 * KB * KB


def over_rows(rows, depth):
    out = np.empty(len(rows))
    for i in range(len(rows)):
        out[i] = relax(rows[i], depth)
    return out


@in_own_process
def test_recursion_in_a_parallel_loop_goes_deep_and_raises_if_it_runs_away():
    tj.set_num_threads(4)
    rows, compiled = uniform(400, 5), tj.jit(over_rows)
    assert "@tj_parallel(ptr @kernel" in tj.code_llvm(over_rows, rows, 3, optimized=False)
    found = on_thread(64 * KB, lambda: compiled(rows, 900))
    np.testing.assert_allclose(found[::133], over_rows(rows[::133], 900), rtol=1e-10)
    with pytest.raises(RecursionError):
        compiled(rows, -1)
    assert_same(compiled(rows, 2), over_rows(rows, 2))


def branching(x, depth):
    total = x.sum()
    for i in range(len(x) if depth else 0):
        total += branching(x, depth - 1) * x[i]
    return total


@in_own_process
def test_runaway_recursion_through_its_own_loop_stops_at_the_first_error():
    tj.set_num_threads(4)
    compiled, x = tj.jit(branching), uniform(300)
    assert compiled(x, 1) == pytest.approx(branching(x, 1))
    with pytest.raises(RecursionError):
        compiled(x, -1)


def solve_at_the_bottom(a, depth):
    return solve_at_the_bottom(a, depth - 1) + 1.0 if depth else np.linalg.solve(a, a[0])


@in_own_process
def test_the_deepest_call_has_room_for_lapack():
    a, compiled = uniform(300, 300) + 300 * np.eye(300), tj.jit(solve_at_the_bottom)
    np.testing.assert_allclose(on_thread(64 * KB, lambda: compiled(a, 900)), solve_at_the_bottom(a, 900))


def _nested_repr(_):
    return len(repr(functools.reduce(lambda inner, _: [inner], range(300), [])))


def call_at_the_bottom(depth):
    return call_at_the_bottom(depth - 1) if depth else tj.callback(_nested_repr, 0, depth)


@in_own_process
def test_the_deepest_call_has_room_for_python():
    sys.setrecursionlimit(1_000_000)
    compiled = tj.jit(call_at_the_bottom)
    assert [compiled(depth) for depth in range(0, 900_000, 30_011)] == [602] * 30


def _go_round(x, depth):
    return bounce(x, int(depth))


@tj.jit
def bounce(x, depth):
    return tj.callback(_go_round, 0.0, x, depth - 1) + count(depth % 7) if depth else x.sum()


@pytest.mark.parametrize("size", [128 * KB, KB * KB])
@in_own_process
def test_recursion_through_a_callback_raises_before_the_stack_is_full(size):
    sys.setrecursionlimit(1_000_000)
    depth = 7 * (size // (40 * KB))

    def work():
        with pytest.raises(RecursionError):
            bounce(np.ones(3), -1)
        return bounce(np.ones(3), depth)

    assert on_thread(size, work) == 3 + 3 * depth


def wide(x):
    rows = [np.zeros(128) for _ in (None,) * 100]
    for row in tuple(rows):
        row[int(x[0])] = x[1]
    return sum([row[int(x[2])] for row in tuple(rows)])


@in_own_process
def test_a_frame_may_be_larger_than_the_threads_stack():
    x, compiled = np.array([3.0, 0.5, 3.0]), tj.jit(wide)
    assert frame_bytes(tj.code_llvm(wide, x, optimized=False)) >= 100 * KB
    assert on_thread(64 * KB, lambda: compiled(x)) == 50


@needs_small_stacks
@in_own_process
def test_more_arguments_than_the_threads_stack_can_unbox_raise():
    compiled, rows = tj.jit(lambda rows: sum([row[0] for row in rows])), [np.ones(2) for _ in range(400)]

    def refused():
        with pytest.raises(RecursionError, match="thread's stack"):
            compiled(rows)
        return True

    assert compiled(rows) == on_thread(256 * KB, lambda: compiled(rows)) == 400
    assert on_thread(48 * KB, refused)


def test_a_small_function_stays_on_the_threads_stack():
    assert "tj_on_segment" not in tj.code_llvm(lambda x: np.sin(x - x.mean()).sum(), uniform(9), optimized=False)


def test_the_frame_of_a_recursive_function_does_not_grow_with_its_parallel_loops():
    (text,) = re.findall(r"(?s)define internal i32 @f1\(.*?\n}", tj.code_llvm(relax, uniform(9), 3, optimized=False))
    assert text.count("@tj_parallel") > 3 and 0 < frame_bytes(text) < 2 * KB


@needs_small_stacks
def test_compiling_and_running_work_under_a_low_stack_limit(tmp_path):
    levels = "".join(f"    if x < {k}:\n        return {k}\n" for k in range(200))
    program = f"import tanjit as tj\ndef f(x):\n{levels}    return f(x - 1) + 1\nprint(tj.jit(f)(1000.0))\n"
    (tmp_path / "deep.py").write_text(program)
    command = ["sh", "-c", 'ulimit -s 256 && exec "$0" "$1"', sys.executable, tmp_path / "deep.py"]
    assert subprocess.run(command, capture_output=True, text=True, timeout=200).stdout == "1001\n"
