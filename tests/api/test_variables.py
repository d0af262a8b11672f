"""All our environment variables are read alike, and a user needs no home."""

import pytest
from scripts import output_of

import tanjit as tj

NAMES = ("NUM_THREADS", "TAPE_BUDGET", "CACHE_DIR", "CACHE_MEGABYTES", "DUMP_TO", "DUMP_PASS_RE", "DISABLE_JIT")
PROGRAM = """
import os, pwd
def unknown(uid): raise KeyError(uid)
pwd.getpwuid = unknown
import tanjit as tj
try:
    print(tj.jit(lambda x: 2 * x)(2.0))
except Exception as error:
    print(isinstance(error, ValueError), error)
"""


def others(folder):
    return sorted(path.name for path in folder.iterdir() if path.name != "script.py")


@pytest.mark.parametrize("blank", ["", " "])
def test_a_blank_variable_is_unset(tmp_path, blank):
    blanks = {f"TANJIT_{name}": blank for name in NAMES}
    assert output_of(tmp_path, PROGRAM, HOME=str(tmp_path), XDG_CACHE_HOME=str(tmp_path / "xdg"), **blanks) == "4.0"
    assert others(tmp_path) == ["xdg"]


@pytest.mark.parametrize(
    ("name", "value"),
    [("NUM_THREADS", "0"), ("NUM_THREADS", "two"), ("TAPE_BUDGET", "1GB"), ("CACHE_MEGABYTES", "-1"),
     ("DISABLE_JIT", "maybe"), ("CACHE_DIR", "~/cache"), ("DUMP_TO", "~/dumps")],
)  # fmt: skip
def test_a_bad_value_is_an_error_that_names_the_variable(tmp_path, name, value):
    said = output_of(tmp_path, PROGRAM, HOME=None, **{"TANJIT_CACHE_DIR": "cache", f"TANJIT_{name}": value})
    assert said.startswith(f"True TANJIT_{name} must be ") and said.endswith(f"and is {value!r}")
    assert "~" not in others(tmp_path)


@pytest.mark.parametrize(("value", "disables"), [("1", True), ("True", True), ("0", False), ("no", False)])
def test_the_spellings_of_a_flag(monkeypatch, value, disables):
    monkeypatch.setenv("TANJIT_DISABLE_JIT", value)
    assert (tj.jit(abs) is abs) == disables


@pytest.mark.parametrize("home", [None, "relative", "{}/absent"])
def test_a_user_with_no_home_has_no_cache(tmp_path, home):
    home = home and home.format(tmp_path)
    assert output_of(tmp_path, PROGRAM, HOME=home, XDG_CACHE_HOME="relative", TANJIT_CACHE_DIR=None) == "4.0"
    assert not others(tmp_path)
