"""What is asked of NVIDIA's driver, and what its refusals become."""

import ctypes
import gc
import os
import re
import subprocess

import numpy as np
import pytest
from mock_cuda import toolkit
from mock_cuda.driver import ILLEGAL_ADDRESS, INVALID_PTX
from on_device import agrees, on_device

import tanjit as tj
from tanjit.backends.gpu.cuda import assembler, library

pytestmark = pytest.mark.mock
random = np.random.default_rng(0).standard_normal


def double(x):
    x *= 2
    return np.sum(np.outer(x, x) @ np.outer(x, x))


def fails(error, message, f=double):
    x = np.ones(500)
    with pytest.raises(error, match=message):
        (f if hasattr(f, "signatures") else on_device(f))(x)
    assert (x == 1).all()


def test_every_function_and_constant_is_as_nvidias_header_has_it(tmp_path):
    if not (header := toolkit.header()):
        pytest.skip("cuda.h is not installed")
    text = re.sub(r"/\*.*?\*/", "", header.read_text(), flags=re.S)
    symbols = dict(re.findall(r"^\s*#define (cu\w+) +(?:__CUDA_API_PT\w+\()?(cu\w+)", text, re.M))
    declared = {}
    for name, parameters in re.findall(r"CUresult CUDAAPI (\w+)\(([^)]*)\);", text):
        declared.setdefault(symbols.get(name, name), parameters)  # those of older releases come later
    enums = set(re.findall(r"typedef enum \w+\s*\{[^}]*\}\s*(\w+);", text))
    handles = set(re.findall(r"typedef struct \w+ \*(\w+);", text))
    numbers = {"int": ctypes.c_int, "CUdevice": ctypes.c_int, "unsigned int": ctypes.c_uint, "size_t": ctypes.c_size_t}
    numbers |= dict.fromkeys(("CUdeviceptr", "unsigned long long"), ctypes.c_uint64)
    numbers |= dict.fromkeys(enums, ctypes.c_int) | dict.fromkeys(handles, ctypes.c_void_p)
    for name, ours in library.PARAMETERS.items():
        theirs = [
            re.fullmatch(r"(?:const )?(.*?)\s*(\**)\s*\w+", x.strip()).groups() for x in declared[name].split(",")
        ]
        for kind, (base, stars) in zip(ours, theirs, strict=True):
            if base in ("void", "char"):
                assert stars and kind in (ctypes.c_void_p, ctypes.c_char_p, ctypes.POINTER(ctypes.c_char_p)), name
            else:
                assert kind is (ctypes.POINTER(numbers[base]) if stars else numbers[base]), name
    values = {name: int(value, 0) for name, value in re.findall(r"\b(CU\w+)\s*= (0x\w+|\d+)\b", text)}
    assert {name: values[name] for name in library.Constant.__members__} == library.Constant.__members__
    for what in ("BLOCK", "GRID"):
        first = values[f"CU_DEVICE_ATTRIBUTE_MAX_{what}_DIM_X"]
        assert [values[f"CU_DEVICE_ATTRIBUTE_MAX_{what}_DIM_{axis}"] - first for axis in "YZ"] == [1, 2]


def test_with_no_driver_a_call_is_refused_but_ptx_can_be_written(monkeypatch):
    monkeypatch.setattr(library, "_shared_object", lambda: ctypes.CDLL("libcuda-that-is-not-there.so.1"))
    fails(tj.CompileError, "needs an NVIDIA GPU and its driver")
    assert ".entry" in tj.code_ptx(double, np.ones(500))
    assert "kernel" in str(tj.explain(on_device(double), np.ones(500)))


def test_a_driver_with_no_gpu_is_refused(mock):
    mock.devices = 0
    fails(tj.CompileError, "NVIDIA's driver found no GPU.*no CUDA-capable device")


def test_an_old_driver_is_refused(mock):
    mock.version = 11020
    del mock.library.cuGraphInstantiateWithFlags
    fails(tj.CompileError, r"is for CUDA 11\.2, and backend='cuda' needs 11\.4")


def test_an_old_card_is_refused(mock):
    mock.attributes |= {75: 6, 76: 1}
    fails(tj.CompileError, r"'Mock 0' has compute capability 6\.1, and backend='cuda' needs 7\.5")


def test_a_module_that_the_driver_refuses_is_a_compile_error(mock):
    mock.failing["cuModuleLoadData"] = INVALID_PTX
    fails(tj.CompileError, "could not load the kernels.*error 218")


def test_a_device_that_has_broken_down_raises_with_the_drivers_words(mock):
    compiled = agrees(double, (random(50),))
    mock.failing["cuStreamSynchronize"] = ILLEGAL_ADDRESS
    fails(RuntimeError, "illegal memory access", compiled)


@pytest.mark.parametrize("free", [0, 2**21])
def test_a_full_device_raises_memory_error_and_recovers(mock, free):
    compiled, mock.free = on_device(double), free
    fails(MemoryError, "'Mock 0' is out of memory", compiled)
    mock.free = 2**30
    assert compiled(np.ones(50)) == 16 * 50**3


def test_a_device_that_is_nearly_full_is_asked_for_no_more_than_is_needed(mock):
    def tables(x):
        x += 1
        return np.outer(x, x), np.outer(x, 2 * x), np.outer(x, 3 * x)

    mock.free = 7 * 2**20
    agrees(tables, (random(512),))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_is_told_to_spawn_and_leaves_the_driver_alone(mock):
    compiled = agrees(double, (random(50),))
    if not (child := os.fork()):
        status = 1
        try:
            mock.calls.clear()
            fails(tj.CompileError, "spawn", compiled)
            fails(tj.CompileError, "spawn")
            del compiled
            gc.collect()
            status = len(mock.calls)
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0


def test_a_process_that_was_forked_after_another_library_used_the_driver_is_told_to_spawn(mock):
    mock.failing["cuInit"] = library.Constant.CUDA_ERROR_NOT_INITIALIZED
    fails(tj.CompileError, "spawn")


def test_a_grid_that_is_too_tall_is_launched_in_slabs(mock):
    mock.attributes |= {6: 3, 7: 2}
    agrees(lambda a: a[1:, 1:, 1:] - a[:-1, :-1, :-1], (random((9, 30, 200)),))
    assert mock.calls["cuLaunchKernel"] > 1
    agrees(lambda a: np.sum(a[1:, 1:, 1:]), (random((9, 30, 200)),))


def test_a_function_that_is_dropped_gives_back_its_module(mock):
    agrees(lambda x: x + 1, (random(99),))
    gc.collect()
    agrees(lambda x: x + 2, (random(99),))
    assert mock.calls["cuModuleUnload"] == 1


def test_ptx_is_kept_on_the_disk_and_dumped_with_its_lines(tmp_path, monkeypatch):
    monkeypatch.setenv("TANJIT_CACHE_DIR", str(tmp_path / "cache"))
    x, made, assembly = random(50), [], assembler.assembly
    monkeypatch.setattr(assembler, "assembly", lambda module: made.append(module) or assembly(module))
    for cache in (True, True, False):
        assert tj.jit(lambda x: np.sqrt(x * x), backend="cuda", cache=cache)(x)[0] == abs(x[0])
    assert len(made) == 2
    monkeypatch.setenv("TANJIT_DUMP_TO", str(tmp_path / "dumps"))
    agrees(lambda x: np.sqrt(x * x), (x,))
    (path,) = tmp_path.glob("dumps/*/*kernels.ptx")
    assert re.search(r"sqrt\.rn\.f64.*// test_driver.py:\d+", path.read_text())
    assert '"device": "Mock 0"' in path.with_name("target.json").read_text()
    if toolkit.ptxas():
        subprocess.run([toolkit.ptxas(), "-arch=sm_75", path, "-o", os.devnull], check=True)
