"""Other libraries' arrays as if they lay on the mock's GPU: PyTorch's and JAX's own on the host, and a small CuPy.

Memory becomes the device's only when DLPack hands it to a stream, which then waits for its owner's.
"""

import contextlib
import sys
import types

import numpy as np
import scipy.linalg
from numpy.lib.array_utils import byte_bounds

from mock_cuda.driver import Stream
from tanjit.backends.gpu.cuda import routines
from tanjit.core.boundary import dlpack, owners


def lend(driver, monkeypatch, *kinds):
    """Gives the owners' stream, on which a test may leave work."""
    theirs = Stream()
    monkeypatch.setattr(dlpack, "GPU_TYPES", {1})
    for kind in kinds:

        def export(x, *, stream=None, original=kind.__dlpack__, **keywords):
            if stream:
                driver.objects[stream].add(theirs.finish)
                low, high = dlpack.described(x).bounds()
                for p, q in driver.lent:  # views that overlap are of one allocation
                    low, high = (min(p, low), max(q, high)) if max(p, low) < min(q, high) else (low, high)
                driver.lent[low, high] = x
            return original(x, **keywords)

        monkeypatch.setattr(kind, "__dlpack__", export)
    return theirs


class _Device(contextlib.nullcontext):
    def synchronize(self):
        pass


class _Pointer(int):
    """It keeps its memory alive."""

    def __add__(self, offset):
        moved = _Pointer(int(self) + offset)
        moved.memory = self.memory
        return moved


def _pointer(memory, offset=0):
    pointer = _Pointer(memory.ctypes.data + offset)
    pointer.memory = memory
    return pointer


class CuPyArray(np.ndarray):
    """With CuPy's constructor and its `data`."""

    __module__ = "cupy"
    device = _Device()

    def __new__(cls, shape, dtype, memptr, strides):
        interface = {"version": 3, "data": (int(memptr), False), "typestr": np.dtype(dtype).str}
        window = types.SimpleNamespace(__array_interface__=interface | {"shape": shape, "strides": strides}, of=memptr)
        made = np.asarray(window).view(cls)
        (low, high), (first, last) = byte_bounds(made), byte_bounds(memptr.memory)
        assert not made.size or first <= low < high <= last
        return made

    @property
    def data(self):
        memory = self
        while isinstance(memory.base, np.ndarray):
            memory = memory.base
        memory = memory.base.of.memory if hasattr(memory.base, "of") else memory
        return _pointer(memory, self.ctypes.data - memory.ctypes.data)

    def __dlpack__(self, **keywords):
        return super().__dlpack__(**keywords)


def install_cupy(monkeypatch):
    cupy = types.ModuleType("cupy")
    cupy.ndarray = CuPyArray
    cupy.asarray = lambda x: np.array(x).view(CuPyArray)
    cupy.empty = lambda shape, dtype: np.empty(shape, dtype).view(CuPyArray)
    cupy.asnumpy = np.array
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    owners._owner_of.cache_clear()
    return cupy


def install_routines(driver, monkeypatch):
    """CuPy's functions, which are NumPy's and SciPy's by design. Gives the names of those that are called."""
    cupy, called = install_cupy(monkeypatch), set()

    def noted(module, *names):
        def note(name):
            def function(*args, **keywords):
                driver.require_rest()
                called.add(name)
                return getattr(module, name)(*args, **keywords)

            return function

        return types.SimpleNamespace(**{name: note(name) for name in names})

    vars(cupy).update(
        vars(noted(np, "matmul")), triu=np.triu, isfinite=np.isfinite, linalg=noted(np.linalg, "cholesky")
    )
    cupy.fft = noted(np.fft, "fft", "ifft", "rfft", "irfft", "fftn", "ifftn")
    cupy.cuda = types.SimpleNamespace(
        Device=_Device,
        UnownedMemory=lambda address, size, owner, ordinal: driver.own[address][:size],
        MemoryPointer=_pointer,
        get_current_stream=_Device,
    )
    monkeypatch.setitem(sys.modules, "cupyx", types.SimpleNamespace(errstate=lambda linalg: contextlib.nullcontext()))
    monkeypatch.setitem(
        sys.modules, "cupyx.scipy.linalg", noted(scipy.linalg, "lu_factor", "lu_solve", "solve_triangular")
    )
    monkeypatch.setattr(routines, "_is_installed", lambda: True)
    return called
