import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tanjit as tj


@pytest.mark.opencl
def test_a_dump_has_the_binary_that_runs_and_the_devices_limits(tmp_path, monkeypatch):
    monkeypatch.setenv("TANJIT_DUMP_TO", str(tmp_path))
    x, f = np.linspace(1, 2, 50), tj.grad(lambda x: np.sum(x**3))
    assert_allclose(tj.jit(f, backend="spirv")(x), 3 * x**2)
    (folder,) = tmp_path.iterdir()
    assert (folder / "06-kernels.spv").read_bytes() == tj.code_spirv(f, x)
    target = json.loads((folder / "target.json").read_text())
    assert target.keys() >= {"max_work_group_size", "max_sub_groups", "local_memory_bytes"}
