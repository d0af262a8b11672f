"""What can't run says why, where, and what to do."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
from on_device import on_device

import tanjit as tj
from tanjit.backends.gpu.opencl import assembler, device


@pytest.mark.opencl
def test_a_fault_in_the_writer_of_spirv_does_not_end_the_process():
    text = """define spir_kernel void @k(ptr addrspace(1) %p) {
      %x = load <32 x double>, ptr addrspace(1) %p
      %y = fadd <32 x double> %x, %x
      store <32 x double> %y, ptr addrspace(1) %p
      ret void
    }"""
    with pytest.raises(tj.CompileError, match="LLVM could not write SPIR-V"):
        assembler.assemble(text)


def fake(name, *, gpu=False, versions="SPIR-V_1.0 SPIR-V_1.2"):
    platform = SimpleNamespace(name="Acme")
    return SimpleNamespace(name=name, platform=platform, type=4 if gpu else 2, il_version=versions, address_bits=64)


@pytest.fixture
def offer(monkeypatch):
    monkeypatch.delenv(device.VARIABLE, raising=False)
    monkeypatch.delenv("PYOPENCL_CTX", raising=False)
    monkeypatch.setattr(device, "_opened", lambda raw: raw)
    return lambda *devices: monkeypatch.setattr(device, "_devices", lambda: list(devices))


@pytest.mark.opencl
def test_a_gpu_is_the_default_and_a_name_picks_another(offer, monkeypatch):
    offer(fake("Plain"), fake("Old", gpu=True, versions=""), fake("Arc", gpu=True))
    assert device.chosen().name == "Arc"
    monkeypatch.setenv(device.VARIABLE, "plain")
    assert device.chosen().name == "Plain"
    monkeypatch.setenv(device.VARIABLE, "old")
    with pytest.raises(tj.CompileError, match=r"(?s)'Old \(Acme\)' does not take 64-bit SPIR-V.*pip install"):
        device.chosen()
    monkeypatch.setenv(device.VARIABLE, "other")
    with pytest.raises(tj.CompileError, match=r"one of 'Plain \(Acme\)'"):
        device.chosen()


@pytest.mark.opencl
def test_pyopencls_variable_picks_a_device(chosen, monkeypatch):
    monkeypatch.delenv(device.VARIABLE, raising=False)
    monkeypatch.setenv("PYOPENCL_CTX", f"{chosen.raw.platform.name}:{chosen.name}")
    assert device.chosen() is chosen
    monkeypatch.setenv("PYOPENCL_CTX", "no such platform")
    with pytest.raises(tj.CompileError, match="PYOPENCL_CTX names no device"):
        device.chosen()


@pytest.mark.opencl
def test_with_no_driver_the_module_can_still_be_written(offer, monkeypatch):
    offer()
    with pytest.raises(tj.CompileError, match=r"(?s)no OpenCL driver.*pip install intel-opencl-rt"):
        on_device(np.exp)(np.ones(9))
    monkeypatch.setitem(sys.modules, "pyopencl", None)
    with pytest.raises(tj.CompileError, match=r"tanjit\[spirv\]"):
        on_device(np.exp)(np.ones(9))
    assert tj.code_spirv(lambda x: x + 1, np.ones(9))[:4] == bytes.fromhex("03022307")


@pytest.mark.opencl
def test_a_device_without_float64_runs_float32_alone(chosen, monkeypatch):
    monkeypatch.setattr(chosen, "extensions", set())
    wave, x = on_device(lambda x: np.sin(x) * 2.5), np.arange(9, dtype=np.float32)
    np.testing.assert_allclose(wave(x), np.sin(x) * 2.5, rtol=1e-6)
    with pytest.raises(tj.CompileError, match=r"(?s)has no float64.*np.sin\(x\).*TANJIT_SPIRV_DEVICE"):
        wave(np.ones(9))


@pytest.mark.opencl
def test_a_forked_process_is_told_to_spawn(chosen, monkeypatch):
    monkeypatch.setattr(chosen, "process", -1)
    with pytest.raises(tj.CompileError, match="spawn"):
        on_device(lambda x: x + 1)(1.0)


@pytest.mark.opencl
def test_an_llvm_that_writes_invalid_spirv_is_refused(monkeypatch):
    monkeypatch.setattr("llvmlite.binding.llvm_version_info", (20, 1, 8))
    with pytest.raises(tj.CompileError, match=r"needs llvmlite 0\.48 or later"):
        tj.jit(lambda x: np.tanh(x) * 20.18, backend="spirv")(np.ones(1000))
