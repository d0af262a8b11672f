"""Each test runs on the devices that TANJIT_TEST_DEVICES lists.

Those are `opencl`, `cuda`, and `mock`, which is the CUDA back end on `mock_cuda`. Without a driver for OpenCL or
`spirv-val`, a test skips that, except in CI.
"""

import functools
import os
import shutil
import subprocess

import on_device
import pytest
from mock_cuda.driver import Driver

import tanjit as tj
from tanjit.backends.gpu import arena
from tanjit.backends.gpu.cuda import device, library, routines
from tanjit.backends.gpu.opencl import assembler
from tanjit.backends.gpu.opencl import device as opencl_device

DEVICES = os.environ.get("TANJIT_TEST_DEVICES", "opencl").split(",")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX would take most of a GPU's memory


def pytest_generate_tests(metafunc):
    is_marked = metafunc.definition.get_closest_marker
    if is_marked("opencl"):
        names = [name for name in DEVICES if name == "opencl"]
    elif is_marked("mock") or is_marked("cuda"):
        names = ["cuda" if "cuda" in DEVICES and not is_marked("mock") else "mock"]
    else:
        names = [*DEVICES, *["mock"] * bool(is_marked("both_dialects") and DEVICES == ["opencl"])]
    metafunc.parametrize("device_name", names)


def _missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def _validate_modules(monkeypatch):
    if not shutil.which("spirv-val"):
        return _missing("spirv-val is not installed") if os.environ.get("CI") else None
    assemble = assembler.assemble

    def validated(text):
        module = assemble(text)
        verdict = subprocess.run(["spirv-val", "-"], input=module, capture_output=True)
        assert verdict.returncode == 0, verdict.stderr.decode()
        return module

    monkeypatch.setattr(assembler, "assemble", validated)


@pytest.fixture
def mock(monkeypatch):
    """In the place of NVIDIA's library, which has not been loaded yet."""
    driver = Driver()
    monkeypatch.setattr(library, "_shared_object", lambda: driver.library)
    monkeypatch.setattr(library, "loaded", functools.cache(library.loaded.__wrapped__))
    monkeypatch.setattr(device, "_opened", functools.cache(device.Device))
    monkeypatch.setattr(routines, "_is_installed", lambda: False)
    yield driver
    arena.arena_of.cache_clear()
    driver.own.clear()
    assert not driver.faults, driver.faults[0]
    assert not driver.contexts


@pytest.fixture(autouse=True)
def on_backend(request, device_name, monkeypatch):
    if device_name == "opencl":
        _validate_modules(monkeypatch)
        try:
            return opencl_device.chosen()
        except tj.CompileError as error:
            _missing(str(error))
    if device_name == "mock":
        request.getfixturevalue("mock")
    monkeypatch.setattr(on_device, "BACKEND", "cuda")


@pytest.fixture
def chosen(on_backend):
    return on_backend or device.chosen()
