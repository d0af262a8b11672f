"""Hold a function on a back end that launches kernels against Python, or against the CPU back end."""

import copy

import numpy as np

import tanjit as tj
from tanjit.api.compiled import Call
from tanjit.api.targets import backend, gpu
from tanjit.backends.gpu import products, report
from tanjit.backends.gpu.driver import GPU
from tanjit.backends.gpu.opencl.writer import OpenCLWriter

BACKEND = "spirv"
"""The fixture `chosen` of `backends/gpu` sets it."""


def on_device(f):
    return tj.jit(f, backend=BACKEND)


def assert_same(found, expected, rtol=1e-11):
    assert type(found) is type(expected)
    if isinstance(expected, tuple | list):
        assert len(found) == len(expected)
        for x, y in zip(found, expected):
            assert_same(x, y, rtol)
    elif expected is not None:
        x, y = np.asarray(found), np.asarray(expected)
        if y.dtype.kind not in "fc":
            return np.testing.assert_array_equal(x, y, strict=True)
        rtol = max(rtol, 30 * float(np.finfo(y.dtype).eps))
        np.testing.assert_allclose(x, y, rtol, rtol * np.median(np.abs([*y[np.isfinite(y)], 1])), strict=True)


def agrees(f, *calls):
    """On each call's arguments: the result, and what it leaves in them. Gives the compiled function."""
    compiled = on_device(f)
    for args in calls:
        ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
        with np.errstate(all="ignore"):
            assert_same((compiled(*ours), ours), (f(*theirs), theirs))
    return compiled


def placed(f, *args):
    """How the pieces of `f` run, in order."""
    return [how for _, how in backend(BACKEND).placements(Call(on_device(f), args, {}))]


def translated(f, *args, dialect=OpenCLWriter):
    """For a typical GPU. It needs no driver."""
    return gpu.translated(Call(on_device(f), args, {}).specialize(), dialect, GPU, products.LARGEST_TILE)


def shares(f, *args):
    """The work of each piece of the plan."""
    made = translated(f, *args)
    return list(report.shares(made.plan[made.program.main], made.costs))
