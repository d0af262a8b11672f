"""The driver's library, as `cuda.h` declares it. Nothing else of NVIDIA's is needed."""

from __future__ import annotations

import ctypes
import enum
import functools
import os
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

from tanjit.errors import CompileError

OLDEST = 11040
"""CUDA 11.4, which has `cuGraphInstantiateWithFlags`. It came with driver 470."""
FORKED = (
    "NVIDIA's driver does not work in a process that was forked after its first use",
    "Start processes with multiprocessing's 'spawn' method.",
)
_NO_GPU = "Use backend='cpu' here. `tj.code_ptx` needs no GPU."

_HANDLE, _ADDRESS = c_void_p, c_uint64
PARAMETERS: dict[str, tuple[Any, ...]] = {
    "cuDriverGetVersion": (POINTER(c_int),),
    "cuGetErrorString": (c_int, POINTER(c_char_p)),
    "cuInit": (c_uint,),
    "cuDeviceGet": (POINTER(c_int), c_int),
    "cuDeviceGetName": (c_void_p, c_int, c_int),
    "cuDeviceGetAttribute": (POINTER(c_int), c_int, c_int),
    "cuDeviceTotalMem_v2": (POINTER(c_size_t), c_int),
    "cuDevicePrimaryCtxRetain": (POINTER(_HANDLE), c_int),
    "cuCtxPushCurrent_v2": (_HANDLE,),
    "cuCtxPopCurrent_v2": (POINTER(_HANDLE),),
    "cuStreamCreate": (POINTER(_HANDLE), c_uint),
    "cuStreamSynchronize": (_HANDLE,),
    "cuMemAlloc_v2": (POINTER(_ADDRESS), c_size_t),
    "cuMemFree_v2": (_ADDRESS,),
    "cuMemcpyHtoDAsync_v2": (_ADDRESS, c_void_p, c_size_t, _HANDLE),
    "cuMemcpyDtoHAsync_v2": (c_void_p, _ADDRESS, c_size_t, _HANDLE),
    "cuMemcpyDtoDAsync_v2": (_ADDRESS, _ADDRESS, c_size_t, _HANDLE),
    "cuModuleLoadData": (POINTER(_HANDLE), c_void_p),
    "cuModuleUnload": (_HANDLE,),
    "cuModuleGetFunction": (POINTER(_HANDLE), _HANDLE, c_char_p),
    "cuFuncGetAttribute": (POINTER(c_int), c_int, _HANDLE),
    "cuLaunchKernel": (_HANDLE, *[c_uint] * 7, _HANDLE, c_void_p, c_void_p),
    "cuStreamBeginCapture_v2": (_HANDLE, c_int),
    "cuStreamEndCapture": (_HANDLE, POINTER(_HANDLE)),
    "cuGraphInstantiateWithFlags": (POINTER(_HANDLE), _HANDLE, c_uint64),
    "cuGraphLaunch": (_HANDLE, _HANDLE),
    "cuGraphDestroy": (_HANDLE,),
    "cuGraphExecDestroy": (_HANDLE,),
}


class Constant(enum.IntEnum):
    CUDA_ERROR_OUT_OF_MEMORY = 2
    CUDA_ERROR_NOT_INITIALIZED = 3
    CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X = 2
    CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X = 5
    CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK = 8
    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76
    CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 0
    CU_STREAM_NON_BLOCKING = 1
    CU_STREAM_CAPTURE_MODE_THREAD_LOCAL = 1


class DriverError(RuntimeError):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Library:
    def __init__(self, raw: Any) -> None:
        self.raw, self.process = raw, os.getpid()
        self.functions: dict[str, Any] = {}
        version = self.made(c_int, "cuDriverGetVersion")
        self.version = _release(version)
        if version < OLDEST:
            cause = f"NVIDIA's driver is for CUDA {self.version}, and backend='cuda' needs {_release(OLDEST)} or later"
            raise CompileError(cause, "Upgrade the driver, or use backend='cpu'.")
        self.call("cuInit", 0)

    def call(self, name: str, *args: Any) -> None:
        """Raises MemoryError or DriverError."""
        if (function := self.functions.get(name)) is None:
            function = getattr(self.raw, name)
            function.argtypes, function.restype = PARAMETERS[name], c_int
            self.functions[name] = function
        if (status := function(*args)) == Constant.CUDA_ERROR_OUT_OF_MEMORY:
            raise MemoryError(f"the NVIDIA GPU is out of memory, in {name}")
        if status:
            words = c_char_p()
            self.raw.cuGetErrorString(status, ctypes.byref(words))  # it leaves null for an unknown code
            raise DriverError(f"{name} failed with error {status}, {(words.value or b'unknown').decode()}", status)

    def made(self, kind: Any, name: str, *args: Any) -> int:
        """What a function leaves in its first parameter."""
        self.call(name, ctypes.byref(out := kind()), *args)
        return int(out.value)

    def require_own_process(self) -> None:
        if os.getpid() != self.process:
            raise CompileError(*FORKED)


def _release(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"


def _shared_object() -> Any:
    return ctypes.CDLL("libcuda.so.1")


@functools.cache
def loaded() -> Library:
    try:
        return Library(_shared_object())
    except OSError as error:
        raise CompileError(f"backend='cuda' needs an NVIDIA GPU and its driver: {error}", _NO_GPU) from None
    except DriverError as error:
        if error.status == Constant.CUDA_ERROR_NOT_INITIALIZED:  # another library used it before a fork
            raise CompileError(*FORKED) from None
        raise CompileError(f"NVIDIA's driver found no GPU that it can use: {error}", _NO_GPU) from None
