import gc
import os

# No folder can be made there, so every test runs the compiler, and none touches the user's cache.
os.environ["TANJIT_CACHE_DIR"] = os.environ.get("TANJIT_TEST_CACHE_DIR", os.devnull)
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, and the workers need the cores

import pytest
from mock_cuda import toolkit

import tanjit.api.compiled
import tanjit.errors
from tanjit.backends.gpu.cuda import assembler

tanjit.errors.REPORT_FAULTS = False


@pytest.fixture(autouse=True, scope="session")
def every_ptx_module_assembles():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(assembler, "assemble", toolkit.checking(assembler.assemble))
        yield


def pytest_collection_finish():
    gc.freeze()  # the collector then passes over all that the tests have imported


@pytest.fixture(autouse=True)
def strict(monkeypatch):
    """A call into Python can't pass for compiled code, unless the test asks for `python_calls`."""
    monkeypatch.setattr(tanjit.api.compiled, "ALWAYS_STRICT", True)


@pytest.fixture
def python_calls(strict, monkeypatch):
    """Let Python make the calls that can't be compiled, as it does for users."""
    monkeypatch.setattr(tanjit.api.compiled, "ALWAYS_STRICT", False)
