"""Every Python example of the manual runs, and its reference lists what the package has."""

import doctest
import functools
import importlib
import inspect
import re
from pathlib import Path

import numpy as np
import pytest
from mock_cuda.driver import Driver

import tanjit as tj
from tanjit.backends.gpu.cuda import library
from tanjit.backends.gpu.opencl import device

ROOT = Path(__file__).parents[2]
SOURCE = "\n".join(path.read_text(encoding="utf-8") for path in (ROOT / "src").rglob("*.py"))
PAGES = {path.name: path.read_text(encoding="utf-8") for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
EXAMPLE = re.compile(r"(?ms)^```(?:python|pycon)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?")
"""A block of code, and what it prints."""


def require_what_runs(page):
    if page == "interop.md":
        pytest.importorskip("torch")
    if page == "spirv.md":
        try:
            device.chosen()
        except tj.CompileError as error:
            pytest.skip(str(error))


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if EXAMPLE.search(text)])
def test_every_example_prints_what_it_shows(page, tmp_path, capsys, request, monkeypatch):
    """A page is a session at the prompt, or else the parts of a script."""
    require_what_runs(page)
    if page in ("python-calls.md", "inspect.md"):
        request.getfixturevalue("python_calls")
    if page == "cuda.md":
        monkeypatch.setattr(library, "loaded", functools.cache(lambda: library.Library(Driver().library)))
    examples = EXAMPLE.findall(PAGES[page])
    if all(code.startswith(">>> ") for code, _ in examples):
        failed, attempted = doctest.testfile(str(ROOT / "docs" / page), module_relative=False, encoding="utf-8")
        assert attempted and not failed
        return
    namespace = {"__name__": "__main__"}
    for k, (code, shown) in enumerate(examples):
        (script := tmp_path / f"block{k}.py").write_text(code, encoding="utf-8")
        exec(compile(code, str(script), "exec"), namespace)
        assert capsys.readouterr().out == shown


def test_the_contributors_examples_are_in_the_source():
    examples = EXAMPLE.findall((ROOT / "CONTRIBUTING.md").read_text(encoding="utf-8"))
    assert examples and [code for code, _ in examples if code not in SOURCE] == []


def listed_in(module):
    """Each name in the first column of the module's tables, with its parameters if they are shown."""
    section = PAGES["api.md"].partition(f"\n## `{module}`\n")[2].partition("\n## ")[0]
    tables = re.findall(r"(?m)^\| names? \|.*\n((?:\|.*\n)+)", section)
    cells = " ".join(row.split("|")[1] for table in tables for row in table.splitlines())
    return dict(re.findall(r"`(\w+)(\(.*?\))?`", cells))


def parameters_of(function):
    return [(x.name, x.kind, x.default) for x in inspect.signature(function).parameters.values()]


@pytest.mark.parametrize("name", ["tanjit", "tanjit.interop", "tanjit.nn", "tanjit.ir"])
def test_the_reference_has_every_public_name_with_its_signature(name):
    module, listed = importlib.import_module(name), listed_in(name)
    assert listed.keys() == {*module.__all__, *(["__version__"] if module is tj else [])}
    for public, shown in listed.items():
        if shown:
            model = eval(f"lambda {shown[1:-1]}: None", {"np": np})
            assert parameters_of(model) == parameters_of(getattr(module, public)), public


def test_the_reference_has_every_environment_variable():
    assert {*re.findall(r"`(TANJIT_\w+)`", PAGES["api.md"])} == {*re.findall(r"TANJIT_\w+[A-Z]\b", SOURCE)}


def test_the_manual_has_every_flag_of_the_command():
    flags = re.findall(r'add_argument\((?:"(-\w)", )?"(--\w+)"', SOURCE)
    shown = re.findall(r"--?\w+", PAGES["inspect.md"].partition("## The command")[2])
    assert flags and [long for short, long in flags if long not in shown and short not in shown] == []
