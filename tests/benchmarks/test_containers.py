import sys
import time

from benchmarks import containers
from benchmarks.harness.records import Status


def test_an_answer_that_differs_from_pythons_is_not_timed(monkeypatch):
    monkeypatch.setattr(containers.tj, "jit", lambda f, **_: lambda *args: -1)
    monkeypatch.setitem(sys.modules, "numba", None)
    result = containers.measure(containers.counting, containers.kernels(10)[containers.counting], time.process_time)
    assert [outcome.status for outcome in result.outcomes] == [Status.WRONG, Status.ABSENT, Status.RIGHT]
    assert result.faulty and result.seconds("tanjit") is None
