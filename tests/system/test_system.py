"""Each system gives the same names, and what they answer is so."""

import ast
import cmath
import ctypes
import os
import re
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from oracle import agree, uniform

import tanjit as tj
from tanjit import system
from tanjit.backends.cpu.engine import LOCK, engine
from tanjit.backends.cpu.runtime import complexes
from tanjit.backends.llvm.arithmetic import c_name
from tanjit.core import blas_symbols
from tanjit.core import elementwise as ew

FOLDER = Path(system.__file__).parent


def test_both_systems_have_the_same_names_and_signatures():
    def offered(name):
        tree = ast.parse((FOLDER / f"{name}.py").read_text(encoding="utf-8"))
        (names,) = (x.value for x in tree.body if isinstance(x, ast.Assign) and ast.unparse(x.targets) == "__all__")
        code = (FOLDER / f"{name}.ll").read_text(encoding="utf-8")
        return ast.literal_eval(names), re.findall(r"(?m)^define .*@os_.*\)", code)

    assert all(offered("posix")) and offered("posix") == offered("windows")


def test_a_symbol_is_found_in_a_library_that_another_depends_on():
    file = system.file_of(blas_symbols.address("dgemm"))
    assert file and file != np.linalg._umath_linalg.__file__
    assert system.symbol(np.linalg._umath_linalg.__file__, "no_such_routine") is None


def test_what_another_user_owns_is_neither_read_nor_used(tmp_path, monkeypatch):
    system.make_private_folder(folder := str(tmp_path / "private"))
    (file := tmp_path / "private" / "entry").write_bytes(b"a\r\n\x1a")
    file.chmod(0o600)
    assert system.is_own_folder(folder) and system.read_own_file(str(file)) == b"a\r\n\x1a"
    assert not system.is_own_folder(str(file))
    if sys.platform == "win32":
        monkeypatch.setattr("tanjit.system.windows._token_sid", lambda _: "S-1-5-21-1-2-3-4321")
    else:
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert not system.is_own_folder(folder)
    for refused in (lambda: system.read_own_file(str(file)), lambda: system.make_private_folder(folder)):
        with pytest.raises(PermissionError):
            refused()


def test_the_machine_has_cores_memory_and_caches():
    assert 1 <= system.allowed_cores() <= os.cpu_count()
    assert 2**28 < system.physical_memory() < 2**48
    assert all(re.fullmatch(r"L\d( \w+)?", name) and 2**12 <= size < 2**34 for name, size in system.caches().items())


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS is not asked")
def test_a_thread_knows_its_stack():
    sizes, before = [], threading.stack_size(40 * 2**20)
    (thread := threading.Thread(target=lambda: sizes.append(system.stack_size()))).start()
    threading.stack_size(before)
    thread.join()
    assert sizes == [pytest.approx(40 * 2**20, rel=0.05)]


def test_compiled_code_has_pythons_thread_and_a_clock_that_sleeping_moves():
    text = """
        declare i64 @os_thread()
        declare i64 @os_nanoseconds()
        declare void @os_sleep(i32)
        define i64 @entry(ptr %thread.at) {
          %thread = call i64 @os_thread()
          store i64 %thread, ptr %thread.at
          %start = call i64 @os_nanoseconds()
          call void @os_sleep(i32 30000)
          %end = call i64 @os_nanoseconds()
          %slept = sub i64 %end, %start
          ret i64 %slept
        }"""
    with LOCK:
        library = engine().load([engine().compile(text, cache=False)], {})
    thread, start = ctypes.c_uint64(), time.perf_counter_ns()
    slept = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(library["entry"])(ctypes.addressof(thread))
    assert 25e6 < slept <= time.perf_counter_ns() - start and thread.value == threading.get_ident()


@pytest.mark.parametrize("name", complexes.UFUNCS)
def test_a_complex_function_of_the_c_library_takes_and_gives_its_numbers(name):
    """At these sizes and angles a formula of ours leaves some lanes to the library."""
    f, z = complexes.UFUNCS[name], np.append(uniform(6) + 2j * uniform(6, seed=1), [1e-170 + 3e-170j, 0.5 + 1e-9j])
    assert name == "c" + c_name(ew.TABLE[f.__name__])
    z = np.append(z, 1 + 1e99j) if f is np.exp else z
    operands = (z, z[::-1] / 9)[: f.nin]
    np.testing.assert_allclose(tj.jit(lambda *zs: f(*zs))(*operands), f(*operands), 1e-12)


def test_scipys_complex_functions_take_and_give_their_numbers():
    from scipy import special

    agree(lambda z, n: (special.wofz(z), special.jv(1.5, z), special.spherical_jn(n, z)), (uniform(6) + 0.7j, 3))


def test_where_c_libraries_differ_at_infinity_numpy_and_python_are_followed():
    agree(lambda x: np.frexp(x), (np.array([np.inf, -np.inf, np.nan, 0.0, 3.0]),))
    compiled = tj.jit(lambda z, w: (cmath.cosh(z), cmath.cos(w)))
    for x in np.inf, -np.inf:
        assert compiled(z := complex(x, 1), w := complex(1, x)) == (cmath.cosh(z), cmath.cos(w))
