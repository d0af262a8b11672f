"""A call like an earlier one enqueues the same again, and follows no plan."""

import numpy as np
import pytest
from on_device import agrees, assert_same, on_device

import tanjit as tj
from tanjit.backends.gpu import host
from tanjit.backends.gpu.replay import Recording

random = np.random.default_rng(0).standard_normal


@pytest.fixture
def followed(monkeypatch):
    """The steps that the host has taken."""
    steps, step = [], host._Call.step
    monkeypatch.setattr(host._Call, "step", lambda *args: steps.append(args[1]) or step(*args))
    return steps


def diffuse(rate, u, steps):
    for k in range(steps):
        u[1:-1] += rate * (u[2:] - 2 * u[1:-1] + u[:-2]) / (k + 1)
    return np.sum(u * u), u[::2], [u * rate] * 2, rate


def test_other_floats_and_contents_replay_and_other_ints_and_shapes_do_not(followed):
    compiled = on_device(diffuse)
    for n, steps, is_new in (
        (9000, 3, True),
        *[(9000, 3, False)] * 3,
        (9001, 3, True),
        (9000, 4, True),
        (9000, 3, False),
    ):
        followed.clear()
        rate, ours = random(), random(n)
        theirs, found = ours.copy(), compiled(rate, ours, steps)
        assert_same((found, ours), (diffuse(rate, theirs, steps), theirs))
        assert np.shares_memory(found[1], ours) and found[2][0] is found[2][1]
        assert bool(followed) == is_new


def test_a_way_that_data_decides_is_replayed_for_as_long_as_that_stays_the_same(followed):
    def halve(u):
        while np.max(u) > 1:
            u /= 2
        return u[u > 0.6] * 2

    compiled, pattern = on_device(halve), np.arange(9000) % 2
    calls = [(3.0, 0, True), (3.1, 0, False), (2.9, 0, False), (50.0, 0, True), (51.0, 0, False), (0.1, 50.0, False)]
    for even, odd, is_new in (*calls, (50.0, 50.0, True), (3.0, 0, True)):
        followed.clear()
        ours, theirs = (np.where(pattern, odd, even) for _ in range(2))
        assert_same((compiled(ours), ours), (halve(theirs), theirs))
        assert bool(followed) == is_new


def test_a_function_whose_way_keeps_changing_is_no_longer_replayed(monkeypatch):
    replays, replay = [], Recording.replay
    monkeypatch.setattr(Recording, "replay", lambda *args: replays.append(1) or replay(*args))
    agrees(lambda u: u[u > 0] * 2, *((np.arange(9000.0) - k,) for k in range(9)))
    assert len(replays) == 3


def test_lists_that_kernels_fill_are_replayed_at_any_depth(followed):
    def above(x, u):
        rows = []
        for k in range(len(x) // 10):
            row = []
            for i in range(len(x)):
                if x[i] > 0.1 * k:
                    row.append(x[i])
            rows.append(row)
            u += np.sin(u)
        return rows

    def flat(x, u):
        row = []
        for i in range(len(x)):
            if x[i] > 0:
                row.append(x[i])
        return row, u + 1

    for f in (above, flat):
        compiled = agrees(f, (random(30), random(90_000)))
        followed.clear()
        for _ in range(2):
            x, u = random(30), random(90_000)
            assert_same(compiled(x, u.copy()), f(x, u))
        assert not followed


def test_effects_happen_at_every_call(capsys):
    compiled = on_device(lambda u: print("here") or u + 1)
    for _ in range(3):
        compiled(np.ones(9000))
    assert capsys.readouterr().out == "here\n" * 3


def test_a_replayed_call_raises_and_outgrows_its_heap():
    def gather(x, at):
        kept = []
        for i in range(at[0]):
            kept.append(x[i % 9])
        return x[at] * kept[len(kept) // 2]

    x, at = random(90_000), np.full(9000, 5)
    compiled = agrees(gather, *[(x, at)] * 3, (x[:], at + 80_000), (x, at))
    with pytest.raises(IndexError, match="index 90005"):
        compiled(x, at + 90_000)


def test_arguments_that_come_to_overlap_are_another_recording():
    def add(a, b):
        a += b

    compiled = on_device(add)
    for shift in (1, 1, 1, 2, 9000, 1):
        ours = random(20_000)
        theirs = ours.copy()
        compiled(ours[shift:][:9000], ours[:9000])
        add(theirs[shift:][:9000], theirs[:9000])
        assert_same(ours, theirs)


@pytest.mark.mock
def test_a_gradient_becomes_one_graph_which_is_made_again_when_the_buffer_moves(mock):
    gradient = tj.grad(lambda rate, u: diffuse(rate, u, 20)[0], (0, 1))
    compiled = agrees(gradient, *((random() / 9, random(9000)) for _ in range(3)))
    mock.calls.clear()
    assert_same(compiled(0.1, np.arange(9000.0) % 7), gradient(0.1, np.arange(9000.0) % 7), 1e-9)
    assert mock.calls["cuGraphLaunch"] == 1 and not mock.calls["cuLaunchKernel"]
    agrees(lambda x: x[:9] + 1, (np.ones(2**21),))
    for _ in range(2):
        assert_same(compiled(0.2, np.arange(9000.0) % 7), gradient(0.2, np.arange(9000.0) % 7), 1e-9)
    assert mock.calls["cuGraphExecDestroy"] == mock.calls["cuGraphInstantiateWithFlags"] == 1
