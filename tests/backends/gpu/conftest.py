"""These tests need a driver, and some `spirv-val`. They skip without, except in CI."""

import os
import shutil
import subprocess

import pytest

import tanjit as tj
from tanjit.backends.gpu.opencl import assembler, device


def _missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(autouse=True)
def chosen():
    try:
        return device.chosen()
    except tj.CompileError as error:
        _missing(str(error))


@pytest.fixture(autouse=True)
def every_module_is_valid(monkeypatch):
    if not shutil.which("spirv-val"):
        return _missing("spirv-val is not installed") if os.environ.get("CI") else None
    assemble = assembler.assemble

    def validated(text):
        module = assemble(text)
        verdict = subprocess.run(["spirv-val", "-"], input=module, capture_output=True)
        assert verdict.returncode == 0, verdict.stderr.decode()
        return module

    monkeypatch.setattr(assembler, "assemble", validated)
