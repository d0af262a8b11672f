import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tanjit as tj
from tanjit import ir
from tanjit.inspect import dump

X = np.linspace(1, 2, 50)
SCRIPT = """\
import sys
import numpy as np
import tanjit as tj

def square(x):
    return np.sum(x * x)

for dtype in sys.argv[1:]:
    tj.grad(square)(np.ones(9, dtype))
"""


def root(x):
    return np.sqrt(x)


def model(x):
    y = root(x)
    return np.sum(y * x)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TANJIT_DUMP_TO", str(tmp_path / "dump"))
    return tmp_path / "dump"


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def stage(folder, name):
    (path,) = folder.glob(f"*/*-{name}")
    return path.read_text()


def test_each_compilation_gets_a_folder_with_its_stages_in_order(folder):
    f = tj.grad(model)
    assert_allclose(f(X), 1.5 * np.sqrt(X))
    f(2 * X), f(X.astype(np.float32))
    assert names(folder) == ["0001-model", "0002-model"]
    assert names(folder / "0001-model") == [
        *("01-lowered.ir", "02-typed.ir", "03-optimized.ir", "04-initial.ll", "05-final.ll", "06-native.s"),
        *("explain.txt", "index.html", "target.json"),
    ]
    target = json.loads((folder / "0001-model/target.json").read_text())
    assert target.keys() >= {"cpu", "vector_bytes", "caches"} and target["threads"] == tj.get_num_threads()
    assert "because `x` is float32[?], and was float64[?]" in (folder / "0002-model/explain.txt").read_text()


def test_positions_survive_inlining_derivatives_and_fusion(folder):
    tj.grad(model)(X)
    inner, call = root.__code__.co_firstlineno + 1, model.__code__.co_firstlineno + 1
    label = f"test_dump.py:{call} > test_dump.py:{inner}"
    for name in ("typed.ir", "optimized.ir", "initial.ll", "final.ll", "native.s"):
        lines = [line for line in stage(folder, name).splitlines() if not line.startswith(("declare", ";"))]
        roots, quotients = (
            [line for line in lines if re.search(word, line)] for word in ("sqrt", r"div(?! i)\w*\b.* \(r")
        )
        assert roots and all(line.endswith(label) for line in roots), name
        assert any(line.endswith(f"{label} (reverse)") for line in quotients), name


def test_a_recomputed_value_and_a_gathered_stencil_keep_their_lines(folder):
    def heat(rate, u):
        for _ in range(10):
            flux = u[2:] - 2.5 * u[1:-1] + u[:-2]
            u[1:-1] += rate * flux
        return u.sum()

    tj.grad(heat, (0, 1))(0.1, X)
    lines = [line for line in stage(folder, "optimized.ir").splitlines() if "2.5" in line]
    here = f"test_dump.py:{heat.__code__.co_firstlineno + 2}"
    assert {line.partition("# ")[2] for line in lines} == {here, f"{here} (reverse)"}


def test_the_dump_is_the_code_that_runs(folder):
    tj.grad(model)(X)
    assert re.sub(r"  ; .*", "", stage(folder, "initial.ll")) == tj.code_llvm(tj.grad(model), X, optimized=False)
    for name in ("typed.ir", "optimized.ir"):
        assert_allclose(ir.evalir(ir.parse(stage(folder, name)), None, X), 1.5 * np.sqrt(X))


def test_a_pattern_adds_the_passes_that_match(folder, monkeypatch):
    monkeypatch.setenv("TANJIT_DUMP_PASS_RE", "^fuse|gradients")
    tj.grad(model)(X)
    assert names(folder / "0001-model")[:5] == [
        *("01-lowered.ir", "02-after-expand_gradients.ir", "03-typed.ir", "04-after-fuse.ir", "05-optimized.ir")
    ]


def test_a_pattern_finds_a_pass_by_its_former_name(folder, monkeypatch):
    monkeypatch.setenv("TANJIT_DUMP_PASS_RE", "^raise_loops$")
    tj.jit(model)(X)
    assert names(folder / "0001-model")[:3] == ["01-lowered.ir", "02-after-loops_to_arrays.ir", "03-typed.ir"]


def test_a_function_that_is_refused_leaves_what_there_is(folder):
    def refused(x):
        return locals()

    with pytest.raises(tj.CompileError, match="`locals`"):
        tj.jit(refused)(1.0)
    assert names(folder / "0001-refused") == ["01-lowered.ir", "error.txt", "index.html"]


def test_a_bad_pattern_and_a_bad_folder_are_named(folder, monkeypatch):
    f = tj.jit(root)
    folder.write_text("mine")
    with pytest.raises(OSError, match=r"TANJIT_DUMP_TO is .*dump', which can't be written to"):
        f(4.0)
    monkeypatch.setenv("TANJIT_DUMP_PASS_RE", "(")
    with pytest.raises(ValueError, match=r"TANJIT_DUMP_PASS_RE is '\(', which is not a regular expression"):
        f(4.0)
    monkeypatch.delenv("TANJIT_DUMP_TO")
    assert f(4.0) == 2.0 and folder.read_text() == "mine"


@pytest.mark.parametrize("name", ["../../up", "..", "<lambda>", "a\0b\n", "é" * 300])
def test_a_functions_name_is_never_a_path(folder, name):
    def f(x):
        return x

    f.__name__ = name
    tj.jit(f)(1.0)
    (made,) = folder.iterdir()
    assert re.fullmatch(r"0001-\w+", made.name) and names(folder.parent) == ["dump"]


def test_a_folder_that_appears_meanwhile_is_left_alone(folder, monkeypatch):
    (folder / "0001-root").mkdir(parents=True)
    monkeypatch.setattr(dump.os, "listdir", lambda path: [])
    tj.jit(root)(4.0)
    monkeypatch.undo()
    assert names(folder) == ["0001-root", "0002-root"] and not names(folder / "0001-root")


def test_two_processes_share_a_folder_and_the_cache_hides_nothing(folder, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, tmp_path / "script.py", "f8", "f4"]
    environment = os.environ | {"TANJIT_CACHE_DIR": str(tmp_path / "cache")}
    subprocess.run(command, env=environment | {"TANJIT_DUMP_TO": ""}, check=True, timeout=120)
    assert any((tmp_path / "cache").rglob("*/*/*")) and not folder.exists()
    processes = [subprocess.Popen(command, env=environment) for _ in range(2)]
    assert [process.wait(120) for process in processes] == [0, 0]
    assert [len(names(each)) for each in folder.iterdir()] == [9] * 4


def test_xla_dumps_its_own_passes_and_each_new_shape(folder, monkeypatch):
    monkeypatch.setenv("TANJIT_DUMP_PASS_RE", "^fusion$")
    f = tj.jit(tj.grad(model), backend="xla")
    f(X), f(2 * X), f(X[:20])
    assert names(folder) == ["0001-model", "0002-model"]
    assert names(folder / "0001-model")[3:-3] == [
        *("04-stablehlo.mlir", "05-initial.hlo", "06-after-fusion.hlo", "07-final.hlo", "08-initial.ll", "09-final.ll")
    ]
    assert "tensor<20xf64>" in (folder / "0002-model/04-stablehlo.mlir").read_text()
    assert "XLA needs a module for each new shape" in (folder / "0002-model/explain.txt").read_text()
