"""NVIDIA's own assembler and header, from its packages on PyPI or else from an installed toolkit."""

import functools
import importlib.metadata
import os
import shutil
import subprocess
from pathlib import Path


def _packaged(package, name):
    try:
        return next((x.locate() for x in importlib.metadata.files(package) if x.name == name), None)
    except importlib.metadata.PackageNotFoundError:
        return None


@functools.cache
def ptxas():
    return _packaged("nvidia-cuda-nvcc", "ptxas") or shutil.which("ptxas")


def header():
    installed = (path for path in [Path("/usr/local/cuda/include/cuda.h")] if path.exists())
    return _packaged("nvidia-cuda-runtime", "cuda.h") or next(installed, None)


def checking(assemble):
    """It also gives each module to `ptxas`, which CI must have."""

    def checked(text, *, cache):
        module = assemble(text, cache=cache)
        if ptxas() or os.environ.get("CI"):
            assert ptxas(), "ptxas is not installed"
            command = [ptxas(), "-arch=sm_90", "-o", os.devnull, "-"]
            verdict = subprocess.run(command, input=module, capture_output=True, text=True)
            assert verdict.returncode == 0, verdict.stderr
        return module

    return checked
