"""The same answers from a wheel, on older processors, in a notebook and at the prompt. `.ci/matrix` does the rest."""

import inspect
import os
import platform
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pexpect
import pytest
from jupyter_client.manager import KernelManager

import tanjit as tj

ROOT = Path(__file__).parents[2]
AS_PROCESSOR = """
import sys
import llvmlite.binding as llvm
import numpy as np

name, wanted, widest = sys.argv[1], sys.argv[2].split(), sys.argv[3]
features = llvm.get_host_cpu_features()
if not all(features[x] for x in wanted):
    sys.exit(77)
features.update({x: x in ("64bit", "cmov", "cx8", "fxsr", "mmx", "sse", "sse2", *wanted) for x in features})
llvm.get_host_cpu_name, llvm.get_host_cpu_features = lambda: name, lambda: features

import tanjit as tj

def f(x, n):
    u = x.copy()
    for _ in range(n):
        u[1:-1] += 0.1 * np.tanh(u[2:] - u[:-2])
    return np.sum(np.exp(u) * np.sin(30 * u) + np.log(2 + np.cos(u)) + np.floor(u) + np.hypot(u, x))

x = np.linspace(-3, 3, 1003)
for dtype, error in (np.float64, 1e-12), (np.float32, 1e-4):
    np.testing.assert_allclose(tj.jit(f)(x.astype(dtype), 3), f(x.astype(dtype), 3), error)
half = lambda x: x.astype(np.float16) * np.float16(3)
np.testing.assert_array_equal(tj.jit(half)(x), half(x))
np.seterr(all="ignore")
halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
floats = halves.astype(np.float32)
ties = np.append((floats[1:] + floats[:-1]) / 2, np.float32([65520, 65536, 1e30, 1e-30]))
for given in halves, floats, ties, np.nextafter(ties, 0), np.nextafter(ties, 2 * ties):
    convert = lambda x: x.astype(np.float32 if x.dtype == np.float16 else np.float16)
    found, expected = tj.jit(convert)(given), convert(given)
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(np.signbit(found), np.signbit(expected))
tj.check_grads(lambda x: np.sum(np.exp(np.sin(x[1:] * x[:-1]))), (x,))
code = tj.code_native(f, x, 3)
assert max(size for size in ("xmm", "ymm", "zmm") if size in code) == widest
"""
AVX2 = "sse3 ssse3 sse4.1 sse4.2 popcnt avx avx2 fma f16c bmi bmi2"


def test_the_wheel_has_every_file_and_runs_the_readmes_example_with_no_other_program(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(*tmp_path.glob("*.whl")) as wheel:
        wheel.extractall(tmp_path)
    shipped, source = (
        {path.relative_to(top) for path in top.rglob("*") if "__pycache__" not in path.parts}
        for top in (tmp_path / "tanjit", ROOT / "src" / "tanjit")
    )
    assert shipped == source and Path("py.typed") in shipped
    code, shown = re.findall(r"(?s)```(?:python|text)\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"))[2:4]
    (tmp_path / "example.py").write_text(code)  # the package beside it comes before the one that is installed
    environment = {"PATH": str(tmp_path), "TANJIT_CACHE_DIR": os.devnull}
    assert (
        subprocess.check_output([sys.executable, tmp_path / "example.py"], env=environment, text=True, timeout=200)
        == shown
    )


@pytest.mark.skipif(platform.machine() != "x86_64", reason="these are x86 processors")
@pytest.mark.parametrize("processor", [("x86-64", "", "xmm"), ("x86-64-v3", AVX2, "ymm")], ids=["SSE2", "AVX2"])
def test_a_processor_with_narrower_vectors(processor, tmp_path):
    (tmp_path / "script.py").write_text(AS_PROCESSOR)
    status = subprocess.run([sys.executable, tmp_path / "script.py", *processor], timeout=200).returncode
    if status == 77:
        pytest.skip("this processor is older still")
    assert status == 0


def test_a_jupyter_kernel_compiles_cells_and_follows_their_edits(tmp_path):
    cells = [
        "import numpy as np, tanjit as tj\ndef helper(x):\n    return np.sum(x**2)",
        "%time pass\n@tj.grad\ndef f(x):\n    return 3 * helper(x)\nassert f(np.ones(2))[0] == 6",
        "def helper(x):\n    return np.sum(x**3)\nawait __import__('asyncio').sleep(0)\nassert f(np.ones(2))[0] == 9",
        "assert tj.grad(lambda x: np.sin(x))(0.0) == 1",
        "%%time\ndef g(x):\n    return 5 * x\nassert tj.grad(g)(1.0) == 5",
        "%time y = tj.grad(lambda x: 7 * x)(1.0)\nassert y == 7",
        "tj.jit(lambda x: open(x), strict=True)('a line of a cell')",
        "tj.jit(lambda row, k: row[k])(np.ones(5), 7)",
    ]
    kernel = KernelManager(transport="ipc", ip=str(tmp_path / "k"), connection_file=str(tmp_path / "kernel.json"))
    kernel.start_kernel()
    client = kernel.client()
    try:
        client.start_channels()
        client.wait_for_ready(120)
        *passed, refused, raised = [
            client.execute(cell, reply=True, timeout=120, stop_on_error=False)["content"] for cell in cells
        ]
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)
    assert [reply.get("evalue") for reply in passed] == [None] * len(passed)
    assert refused["ename"] == "CompileError" and "a line of a cell" in refused["evalue"]
    assert raised["ename"] == "IndexError" and "line 1" in "".join(raised["traceback"])


@pytest.mark.parametrize("decorate", [tj.jit, tj.grad, tj.vmap, tj.constexpr, tj.custom_vjp])
def test_a_decorator_keeps_the_signature_and_the_docstring(decorate):
    def größe(x, /, scale=2.0, *, name: str = "a"):
        """What it is for."""

    f = decorate(größe)
    assert (f.__name__, f.__doc__, inspect.signature(f)) == ("größe", größe.__doc__, inspect.signature(größe))


def test_names_and_paths_that_are_not_ascii(tmp_path):
    """Python normalises names, so the micro sign in the source is a mu in the bytecode."""
    text = (
        "import numpy as np, tanjit as tj\r\n"
        "def énergie(\u00b5, Δt=0.5):\r\n"
        "\t温度 = {'é\"': \u00b5 * Δt}\r\n"
        "\tif \u00b5[0] < 0: raise ValueError('négatif\\\\')\r\n"
        "\treturn np.sum(温度['é\"'] ** 2) if \u00b5[0] else 0.0\r\n"
        "assert tj.grad(énergie)(np.ones(9), Δt=2.0)[0] == 8\r\n"
        "assert tj.code_llvm(énergie, np.ones(9)) and 'énergie' in str(tj.explain(énergie, np.ones(9)))\r\n"
        "try: tj.jit(énergie)(-np.ones(9))\r\n"
        "except ValueError as error: print(ascii(str(error)))\r\n"
    )
    (script := tmp_path / "modèle 模型.py").write_bytes(text.encode("utf-8-sig"))
    assert subprocess.check_output([sys.executable, script], text=True, timeout=200).strip() == ascii("négatif\\")


def test_functions_typed_at_pythons_prompt(tmp_path):
    lines = [
        *("import tanjit as tj", "def helper(x):", "    return x * x", "", "first = helper"),
        *("def helper(*x):", "    return x * x", ""),
        *("@tj.grad", "def f(", "    x,", "):", "    return 5 * first(x)", ""),
        "print('derivatives', f(3.0), tj.grad(lambda x: 7 * x)(1.0))",
    ]
    environment = os.environ | {"HOME": str(tmp_path), "PYTHON_BASIC_REPL": "1"}
    python = pexpect.spawn(sys.executable, env=environment, encoding="utf-8", timeout=120)
    try:
        for line in lines:
            python.expect_exact([">>> ", "... "])
            python.sendline(line)
        python.expect_exact(">>> ")
    finally:
        python.close(force=True)
    assert "derivatives 30.0 7.0" in python.before
