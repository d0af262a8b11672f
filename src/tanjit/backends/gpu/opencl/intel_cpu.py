"""What Intel's OpenCL runtime for CPUs needs in order to be found, and to be right.

Its wheel registers it under a wrong path. And version 2026.2 miscompiles for AVX-512: where it moves 64-bit integer
arithmetic into vector registers, it encodes a `not` wrongly, so the bounds of `x[n - i - 1:]` come out as garbage.
"""

from __future__ import annotations

import contextlib
import glob
import os
import shutil
import sys
import tempfile
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from tanjit.errors import CompileError

TARGET, _VENDORS = "CL_CONFIG_CPU_TARGET_ARCH", "OCL_ICD_VENDORS"
_PROBE = """kernel void probe(global long *out, long n, long i) {
  long start = n - (i + 1);
  *out = n - min(max(start < 0 ? start + n : start, 0L), n);
}"""


@contextlib.contextmanager
def registered() -> Iterator[None]:
    """Show the wheel's driver to OpenCL's loader, beside the system's own."""
    library = os.path.join(sys.prefix, "lib", "libintelocl.so")
    if _VENDORS in os.environ or not os.path.exists(library):
        yield
        return
    with tempfile.TemporaryDirectory() as folder:
        for registration in glob.glob("/etc/OpenCL/vendors/*.icd"):
            with contextlib.suppress(OSError):
                shutil.copy(registration, folder)
        with open(os.path.join(folder, "wheel.icd"), "w") as file:
            print(library, file=file)
        os.environ[_VENDORS] = folder
        try:
            yield
        finally:
            del os.environ[_VENDORS]


def sound_context(cl: Any, raw: Any) -> Any:
    """A context for any device. This runtime is held to AVX2, and tried, since an earlier use may overrule that."""
    if not (raw.type & cl.device_type.CPU and "Intel" in raw.platform.name and raw.native_vector_width_double >= 8):
        return cl.Context([raw])
    os.environ.setdefault(TARGET, "core-avx2")
    context = cl.Context([raw])
    with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
        probe = cl.Kernel(cl.Program(context, _PROBE).build(cache_dir=False), "probe")
    queue, out, found = cl.CommandQueue(context), cl.Buffer(context, cl.mem_flags.READ_WRITE, 8), np.zeros(1, np.int64)
    probe.set_args(out, np.int64(6), np.int64(1))
    cl.enqueue_nd_range_kernel(queue, probe, (1,), (1,))
    cl.enqueue_copy(queue, found, out)
    if found[0] != 2:
        cause = f"Intel's OpenCL runtime {raw.driver_version} gives wrong answers with AVX-512"
        raise CompileError(cause, f"Set {TARGET}=core-avx2 before Python starts.")
    return context
