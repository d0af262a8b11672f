import json
import os
import pty
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tanjit.backends import disk
from tanjit.cli import main

MODEL = """\
import numpy as np

def inner(x):
    return x * x

def energy(x, scale=1.0):
    return scale * np.sum(inner(x))

def shift(x, by):
    x += by
    return x[0], x[1]

def refused(x):
    names = locals()
    return names

constant = 3

if __name__ == "__main__":
    raise SystemExit("only imported")
"""
DOUBLE = """\
func.func @main(%x: tensor<2xf64>) -> tensor<2xf64> {
  %y = stablehlo.add %x, %x : tensor<2xf64>
  return %y : tensor<2xf64>
}
"""


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("a_model.py").write_text(MODEL)
    np.save("x.npy", np.arange(6.0))


@pytest.fixture
def tanjit(capsys):
    def run(line):
        status, (out, error) = main(line.split()), capsys.readouterr()
        assert (status, error) == (0, "") and "\x1b" not in out
        return out

    return run


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("1.0 --stage lowered", "%2 * %2  # a_model.py:4"),
        ("float32[9,2] -s typed", "(%1, %2 :: float32[?, 2])"),
        ("x.npy", "core.schedule(vector=True"),
        ("[1.5,2] --grad -1e-3 -s typed.ir", "(reverse)"),
        ("x.npy scale=2 -s after-fuse", "%3 :: int"),
        ("x.npy scale=2 -s after-unroll_and_jam", "%3 :: int"),
        ("x.npy scale=2 -s after-jam_rows.ir", "%3 :: int"),
        ("x.npy -s final.ll", "fmul"),
        ("x.npy --grad -s native", "a_model.py:7 > a_model.py:4"),
    ],
)
def test_show_prints_one_stage(tanjit, options, expected):
    assert expected in tanjit(f"show a_model.py:energy {options}")


def test_explain_and_a_module_by_its_name(tanjit):
    text = tanjit("explain a_model:energy x.npy 2.0 --argnums 0,1")
    del sys.modules["a_model"]
    assert text.startswith("grad(energy)(float64[?], float) on cpu\n") and "vectorised" in text


def test_profile_calls_the_function_and_can_shade_the_explorer(tanjit):
    text = tanjit("profile a_model.py:energy float64[100000] --grad --warm-up")
    assert text.startswith("grad(energy)(float64[?]) on cpu\nThe call took ") and "a_model.py:4  return x" in text
    tanjit("explore a_model.py:inner float64[100000] --profile -o page.html")
    assert "The call took " in Path("page.html").read_text()


def test_explore_overwrites_only_what_it_is_told_to(tanjit):
    Path("inner.html").write_text("mine")
    assert tanjit("explore a_model.py:inner 2.0") == "inner-2.html\n" and Path("inner.html").read_text() == "mine"
    tanjit("explore a_model.py:inner 2.0 -o inner.html")
    assert "return x * x" in Path("inner.html").read_text()


def test_run_takes_what_show_prints(tanjit):
    Path("gradient.ir").write_text(tanjit("show a_model.py:energy x.npy --grad"))
    assert tanjit("run gradient.ir x.npy") == "[ 0.  2.  4.  6.  8. 10.]\n"
    Path("lowered.ir").write_text(tanjit("show a_model.py:energy -s lowered"))
    tanjit("run lowered.ir x.npy 3.0 --globals a_model.py --grad -o out.npy")
    assert_allclose(np.load("out.npy"), 6 * np.arange(6.0))


def test_run_gives_every_result_and_each_argument_that_changed(tanjit):
    Path("shift.ir").write_text(tanjit("show a_model.py:shift -s lowered"))
    assert tanjit("run shift.ir [1,2] -3") == "result.0: -2\nresult.1: -1\nargument0: [-2 -1]\n"
    tanjit("run shift.ir x.npy 1 -o out.npz")
    assert np.load("out.npz")["argument0"][-1] == 6 and np.load("x.npy")[-1] == 5


def test_run_takes_ir_written_by_hand_and_stablehlo(tanjit):
    Path("product.ir").write_text("1: (%1, %2)\n  %3 = %1 * %2\n  return %3\n")
    Path("double.mlir").write_text(DOUBLE)
    assert tanjit("run product.ir 3.0 4.0 --argnums 1") == "3.0\n"
    assert tanjit("run double.mlir [1.5,2]") == "[3. 4.]\n"


def test_devices(tanjit):
    found = json.loads(tanjit("devices --json"))
    assert list(found) == ["cpu", "xla", "spirv", "cuda"] and found["cpu"]["vector_bytes"] >= 16
    assert f"cpu:\n  cpu: {found['cpu']['cpu']}\n" in tanjit("devices")


def test_cache_shows_and_clears(tanjit, tmp_path, monkeypatch):
    monkeypatch.setenv("TANJIT_CACHE_DIR", str(tmp_path / "cache"))
    disk.write(key := disk.key_of("x"), bytes(2000))
    assert tanjit("cache") == f"1 file (2.03 kB) in {disk.folder()}\n" and disk.read(key)
    assert tanjit("cache clear").startswith("Removed 1 file") and not disk.read(key)


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("", 2, "See `tanjit --help`"),
        ("compile", 2, "invalid choice"),
        ("show", 2, "See `tanjit show --help`"),
        ("show a_model.py", 2, "expected FILE.py:FUNCTION"),
        ("show absent.py:f", 1, "absent.py: No such file"),
        ("show a_model.py:absent", 2, "a_model.py has no `absent`"),
        ("show a_model.py:constant", 2, "is not a function"),
        ("show broken.py:f", 1, "broken.py:1: SyntaxError"),
        ("show raises.py:f", 1, "raises.py:2: ValueError: two lines"),
        ("show exits.py:f", 1, "exits when it is imported"),
        ("show a_model.py:inner", 1, "missing a required argument"),
        ("show a_model.py:inner 1 -s none", 2, "These are: lowered.ir, typed.ir"),
        ("show a_model.py:inner print(1)", 2, "is not a Python literal"),
        ("show a_model.py:inner [[1],2]", 2, "is not a Python literal"),
        ("show a_model.py:inner 1.0 --argnums x", 2, "--argnums takes positions"),
        ("explain a_model.py:refused 1", 1, "a_model.py:14: `locals`, which looks at its caller's variables, can't be"),
        ("explain a_model.py:inner None", 1, "a_model.py:4: TypeError"),
        ("show a_model.py:shift x.npy float64[7] --backend xla", 1, "a_model.py:10: ValueError"),
        ("profile a_model.py:inner 1.0 --backend xla", 1, "profile times the CPU back end"),
        ("explore a_model.py:inner 1 -o absent/page.html", 1, "absent/page.html: No such file"),
        ("run a_model.py", 1, "a_model.py can't be read as IR: line 3"),
        ("run x.npy", 1, "x.npy can't be read as IR"),
        ("run same.ir", 2, "takes 1 argument(s), and was given 0"),
        ("run same.ir objects.npy", 1, "objects.npy can't be read as an array"),
        ("run same.ir 1 -o out.txt", 2, "must end in .npy or .npz"),
    ],
)
def test_an_error_is_one_line_and_a_status(capsys, line, status, message):
    Path("broken.py").write_text("def f(:\n")
    Path("raises.py").write_text("\nraise ValueError('two\\nlines')\n")
    Path("exits.py").write_text("raise SystemExit\n")
    Path("same.ir").write_text("1: (%1)\n  return %1\n")
    np.save("objects.npy", np.array([None]))
    assert main(line.split()) == status
    out, error = capsys.readouterr()
    assert not out and error.startswith("tanjit: ") and error.count("\n") == 1 and message in error


@pytest.mark.parametrize("command", ["", "show", "explore", "explain", "profile", "run", "devices", "cache"])
def test_help(capsys, command):
    with pytest.raises(SystemExit) as end:
        main([*command.split(), "--help"])
    assert end.value.code == 0 and capsys.readouterr().out.startswith(f"usage: tanjit {command}")


@pytest.mark.parametrize(("no_colour", "coloured"), [("", True), ("1", False)])
def test_a_terminal_gets_colour(monkeypatch, no_colour, coloured):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("NO_COLOR", no_colour)
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "w") as terminal:
        monkeypatch.setattr(sys, "stdout", terminal)
        assert main(["show", "a_model.py:inner", "-s", "lowered"]) == 0
        assert (b"\x1b[" in screen.read(4096)) == coloured


def test_the_command_is_installed_and_a_closed_pipe_is_no_error():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert project["scripts"] == {"tanjit": f"{main.__module__}:{main.__name__}"}
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "tanjit", "show", "a_model.py:inner", "1.0"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, timeout=120)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")
