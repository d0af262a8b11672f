import pytest

from tanjit.specialize.fallback import rehearsal


@pytest.fixture(autouse=True, params=["rehearsed", "run again"])
def learning(request, monkeypatch, python_calls):
    """A call is learnt while its caller is compiled or, where that would take too long, by a native run."""
    if request.param == "run again":
        monkeypatch.setattr(rehearsal.Rehearsal, "reach", lambda self, most: rehearsal.Verdict.UNKNOWN)
