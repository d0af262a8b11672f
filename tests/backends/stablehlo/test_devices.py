"""JAX's arrays and shardings, and XLA's own stages."""

import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from jax.sharding import SingleDeviceSharding
from oracle import uniform

import tanjit as tj
from tanjit.api.compiled import Call
from tanjit.api.targets import xla
from tanjit.backends.stablehlo.runtime import pjrt


def test_jax_arrays_stay_jax_arrays_and_the_settings_stay_as_they_were():
    def f(model, x):
        y = np.ravel(model["w"]).copy()
        y[0] = x[1]
        return y, model["w"], np.sum(x)

    w, x, before = jax.numpy.ones((5, 6), np.float32), np.array([1.0, 1 + 1e-12]), jax.config.jax_enable_x64
    compiled = tj.jit(f, backend="xla")
    y, same, total = compiled({"w": w}, x)
    assert all(isinstance(z, jax.Array) for z in (y, same, total)) and jax.config.jax_enable_x64 == before
    assert y.dtype == np.float32 and np.asarray(total) == x.sum() != 2
    assert np.asarray(compiled({"w": w * 3}, x)[0]).tolist() == [1] + [3] * 29 and len(compiled.signatures) == 1
    assert type(compiled({"w": np.asarray(w)}, x)[0]) is np.ndarray


def test_a_jax_array_cannot_be_written_to():
    def f(x):
        x[0] *= x[1]
        return np.sum(x)

    x = jax.numpy.arange(1.0, 7)
    with pytest.raises(ValueError, match="read-only"):
        tj.jit(f, backend="xla")(x)


def test_a_captured_jax_array_is_read_at_each_call():
    table = jax.numpy.arange(6.0)
    compiled = tj.jit(lambda x: x * table[2], backend="xla")
    assert compiled(2.0) == 4
    table = table + 1
    assert compiled(2.0) == 6


def test_shardings_follow_the_structure_of_arguments_and_results():
    def f(model, x):
        return {"y": model["w"] * x, "n": (np.sum(x), None)}

    here, args = SingleDeviceSharding(jax.devices()[0]), ({"w": uniform(6)}, uniform(6))
    found = tj.jit(f, backend="xla", in_shardings=({"w": here}, None), out_shardings={"y": here, "n": None})(*args)
    assert found["y"].sharding == here and np.array_equal(found["y"], f(*args)["y"])
    for wrong in ({"in_shardings": (here,)}, {"in_shardings": ({"v": here}, here)}, {"out_shardings": (here, here)}):
        with pytest.raises(ValueError, match=next(iter(wrong))):
            tj.jit(f, backend="xla", **wrong)(*args)


@pytest.mark.parametrize(("mode", "processes"), [([], 1), (["processes"], 2)])
def test_the_example_fits_its_model_with_the_rows_split(mode, processes):
    script = Path(__file__).parents[3] / "examples" / "sharded_fit.py"
    printed = subprocess.check_output([sys.executable, script, *mode], text=True, timeout=280)
    assert f"devices: 2, processes: {processes}\nrows on this device: 2000\ngrowth 0.900, crowding 0.400" in printed


def test_xla_shows_its_own_stages():
    def f(x):
        return np.sum(np.sin(x) * x)

    x, compiled = uniform(600), tj.jit(f, backend="xla")
    assert "fusion" in tj.code_hlo(f, x) and "fusion" not in tj.code_hlo(f, x, optimized=False)
    stages = dict(xla.artifacts(Call(compiled, (x,), {}), re.compile("fusion")))
    assert {"stablehlo.mlir", "initial.hlo", "final.hlo", "initial.ll", "final.ll"} < set(stages)
    passes = [name for name in stages if name.startswith("after-")]
    assert passes and all("fusion" in name for name in passes) and all(stages.values())


@pytest.mark.parametrize("platform", ["cpu", "gpu", "tpu"])
def test_the_simplifier_is_off_on_every_platform(monkeypatch, platform):
    given, jit = [], jax.jit
    monkeypatch.setattr(jax, "default_backend", lambda: platform)
    monkeypatch.setattr(jax, "jit", lambda f, **options: given.append(options) or jit(f, **options))
    assert tj.jit(lambda x: np.floor(x / 49), backend="xla")(np.full(3, 49.0)).tolist() == [1, 1, 1]
    assert [options["compiler_options"]["xla_disable_hlo_passes"] for options in given] == ["algsimp"]


def test_the_stages_that_are_shown_are_those_that_run():
    stages = dict(xla.artifacts(Call(tj.jit(lambda x: x / 49, backend="xla"), (uniform(600),), {}), None))
    assert " divide(" in stages["final.hlo"] and "fdiv" in stages["final.ll"]


def test_an_exported_quotient_is_exact_with_the_simplifier_on(monkeypatch):
    def f(x, y, column):
        return x / 49, x / y, x / column, x / np.full(9, 49.0), x[0, 0] / 49, 49 / x

    x = np.full((3, 9), 49.0)
    x[2, 1:4] = np.nan, np.inf, -0.0
    args = x, np.float64(49), np.full((3, 1), 49.0)
    with np.errstate(divide="ignore"):
        expected = f(*args)
    module = SimpleNamespace(text=tj.code_stablehlo(f, *args), outputs=[(y.dtype, y.shape) for y in expected])
    monkeypatch.setattr(pjrt, "_FAITHFUL", {})
    for found, y in zip(pjrt.Executable(module, "f", None, None)(args), expected, strict=True):
        np.testing.assert_array_equal(found, y)


def test_a_numpy_array_may_change_as_soon_as_the_call_returns():
    def f(w, data):
        for _ in range(30):
            w = np.sin(w)
        return w + data

    compiled, n = tj.jit(f, backend="xla"), 2**17
    room = np.zeros(n + 16, np.float32)
    data = room[-room.ctypes.data % 64 // 4 :][:n]  # so aligned that XLA does not copy it
    for k in range(3):
        result = compiled(jax.numpy.zeros(n), data)
        data += 1
        assert result.max() == k
