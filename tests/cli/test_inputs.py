"""No command writes over a file that it reads."""

import os
import py_compile
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

MODEL = """\
import os
import numpy as np
from parts import double

TABLE = np.load("table.npy")
os.chdir("elsewhere")

def f(x):
    return double(x) * TABLE
"""


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("elsewhere").mkdir()
    Path("model.py").write_text(MODEL)
    Path("parts.py").write_text("def double(x):\n    return 2 * x\n")
    py_compile.compile("parts.py")
    Path("same.ir").write_text("1: (%1)\n  %2 = -%1\n  return %2\n")
    for name in ("x.npy", "table.npy"):
        np.save(name, np.arange(6.0))
    os.symlink("model.py", "soft.html")
    os.link("model.py", "hard.html")
    os.symlink("same.ir", "program.npz")


def tanjit(line):
    return subprocess.run([sys.executable, "-m", "tanjit", *line.split()], capture_output=True, text=True, timeout=200)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file() and path.suffix != ".pyc"}


@pytest.mark.parametrize(
    "line",
    [
        "explore model.py:f 3 -o model.py",
        "explore model:f 3 -o elsewhere/../model.py",
        "explore model.py:f 3 -o soft.html",
        "explore model.py:f 3 -o hard.html",
        "explore model.py:f 3 -o parts.py",
        "explore model.py:f 3 -o table.npy",
        "explore model.py:f x=x.npy -o x.npy",
        "run same.ir x.npy -o ./x.npy",
        "run same.ir 3 -o program.npz",
        "run ../same.ir 3 --globals model.py -o table.npy",
    ],
)
def test_an_input_is_refused_as_the_output(line):
    before, done = contents(), tanjit(line)
    assert contents() == before
    assert done.returncode == 2 and f"{line.split()[-1]} is an input of this command" in done.stderr


def test_another_file_is_replaced_where_it_was_named():
    """The model changes the directory before the program is read."""
    assert tanjit("run ../same.ir 3 --globals model.py -o x.npy").returncode == 0
    assert np.load("x.npy") == -3
