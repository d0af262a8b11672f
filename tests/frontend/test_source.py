"""A function's source is found as Python read it, or refused."""

import linecache

import pytest

from tanjit.errors import CompileError
from tanjit.frontend.lower import lower
from tanjit.ir import evalir


def load(path, content):
    path.write_bytes(content)
    namespace = {}
    exec(compile(content, str(path), "exec"), namespace)
    return namespace["f"]


def run(f, *args):
    return evalir(lower(f).definition.ir, f, *args)


@pytest.mark.parametrize(
    "content",
    [
        "def f():\r\n\treturn 'é'\r\n".encode(),
        "def f():\n    return 'é'".encode("utf-8-sig"),
        "# coding: latin-1\ndef f():\n    return 'é'\n".encode("latin-1"),
        "\f\nif True:\n    def f():\n        return '''\\\né'''\n".encode(),
        "def f():\r\t\ufb01_速度 = 'é'\r\treturn fi_速度\r".encode(),  # Python takes the ligature for its letters
        "g, f = (lambda: 'ü'), (lambda: 'é')\n".encode(),
    ],
)
def test_source_is_read_as_python_reads_it(tmp_path, content):
    assert run(load(tmp_path / "module.py", content)) == "é"


def test_lambdas_on_one_line_are_told_apart():
    functions = [lambda x: x + 1, lambda x: x * 3, lambda x: 7, lambda x: x, (lambda k: lambda x: x - k)(2)]
    assert [run(f, 5) for f in functions] == [6, 15, 7, 5, 3]
    curried = lambda a: lambda b: a - b
    assert run(curried, 5)(1) == 4


@pytest.mark.parametrize(
    "edited", [b"def f(x):\n    return x + 22\n", b"def f(x:\n", b"\n\ndef f(x):\n    return x + 1\n"]
)
def test_source_that_changed_is_refused(tmp_path, edited):
    f = load(tmp_path / "module.py", b"def f(x):\n    return x + 1\n")
    (tmp_path / "module.py").write_bytes(edited)
    with pytest.raises(CompileError, match="has changed"):
        lower(f)


@pytest.mark.parametrize("change", [lambda path: path.write_text("edited"), lambda path: path.unlink()])
def test_a_decorated_function_outlives_its_file(tmp_path, change):
    f = load(tmp_path / "module.py", b"import tanjit\ndef g(x):\n return x + 1\n@tanjit.jit\ndef f(x):\n return g(x)")
    change(tmp_path / "module.py")
    linecache.checkcache()
    assert f(1) == 2


def test_a_reloaded_module_gives_its_new_source(tmp_path):
    assert run(load(tmp_path / "module.py", b"def f():\n    return 1\n")) == 1
    assert run(load(tmp_path / "module.py", b"def f():\n    return 22\n")) == 22


def test_missing_source_is_refused():
    with pytest.raises(CompileError, match="can't be found"):
        lower(eval("lambda x: x"))


def test_a_notebook_cell_is_found(monkeypatch):
    cell, namespace = "def f(x):\n    return -x\n", {}
    monkeypatch.setitem(linecache.cache, "<cell 1>", (len(cell), None, cell.splitlines(True), "<cell 1>"))
    exec(compile(cell, "<cell 1>", "exec"), namespace)
    assert run(namespace["f"], 2) == -2
