"""Long functions are cut into pieces, which changes nothing but the time to compile."""

import re

import numpy as np
import pytest
from oracle import agree, check_gradient, uniform
from random_programs import checks
from random_programs.generator import generate

import tanjit as tj


def stage(x, table, k, gain):
    y = np.sin(x * gain) + table[k]
    return y * y / (1 + gain * x * x) - x


def stages(x, table, picks):
    a, b, c, d, e = picks
    x = stage(x, table, a, 1.5)
    x = stage(x, table, b, 2.5)
    x = stage(x, table, c, 3.5)
    x = stage(x, table, d, 4.5)
    return stage(x, table, e, 5.5)


def test_calls_of_one_helper_share_code_and_keep_their_own_constants_and_lines(short_pieces):
    args = 0.3, uniform(9), np.arange(5)
    text = tj.code_llvm(stages, *args, optimized=False)
    assert 0 < len(re.findall("define .*@piece", text)) < len(re.findall("call i32 @piece", text))
    compiled = agree(stages, args)
    for k in range(5):
        with pytest.raises(IndexError, match=str(20 + k)) as raised:
            compiled(0.3, args[1], np.where(np.arange(5) == k, 20 + k, 0))
        assert raised.traceback[-2].lineno == stages.__code__.co_firstlineno + 1 + k
    check_gradient(stages, *args)


def test_small_arrays_and_buffers_outlive_the_piece_that_made_them(short_pieces):
    def f(x, n):
        total = 0.0
        for i in range(n):
            small, large = np.zeros(3), np.cos(x * i)
            small[i % 3] = x[i]
            tail = small[1:]
            total = stages(total, large, np.arange(5) + i % 2)
            tail[i % 2] += total
            total += small[(i + 1) % 3] + large[::-1][i]
        return total

    agree(f, (uniform(9), 5))


@pytest.mark.parametrize("seed", [100, 101])
def test_a_random_program_in_pieces_agrees_with_python(seed, short_pieces):
    assert checks.check(generate(seed), checks.calls(seed)[:2], 0)
