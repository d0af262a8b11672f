"""The commands that run in one process, with made-up outcomes in place of their timings."""

import importlib

import pytest

from benchmarks.harness.records import Outcome, Result, Status

COMMANDS = {
    "containers": (["--nodes", "10", "--cpu-time"], ["numba", "python"]),
    "elementary.__main__": (["-k", "exp", "--size", "8"], ["numpy"]),
    "fastmath": (["--size", "8"], []),
    "long_tape": (["--points", "8", "--steps", "2"], []),
    "python_calls": (["--points", "8"], ["python"]),
    "solvers.jacobians": (["--nodes", "4"], ["casadi", "scipy"]),
    "solvers.linear": (["-k", "LIL", "--scale", "0.001"], ["scipy"]),
    "solvers.odes": (["-k", "predator"], ["scipy", "diffrax", "diffrax gradient"]),
}
"""Small sizes for each, and its contenders that are not tanjit's."""


@pytest.mark.parametrize("name", COMMANDS)
def test_a_wrong_answer_is_reported_and_fails_the_command_only_if_it_is_ours(name, monkeypatch, capsys):
    command, (options, peers), contenders = importlib.import_module(f"benchmarks.{name}"), COMMANDS[name], set()

    def status_with(wrong):
        def outcome(entry):
            contenders.add(entry.contender)
            if entry.contender == wrong:
                return Outcome(wrong, "", Status.WRONG, "made up")
            return Outcome(entry.contender, "", Status.RIGHT, seconds=1.0, compile_seconds=1.0)

        monkeypatch.setattr(command, "contest", lambda name, entries, rounds: [Result(name, [*map(outcome, entries)])])
        status = command.main(options)
        assert (f"{wrong}, wrong: made up" in capsys.readouterr().out) == bool(wrong)
        return status

    assert status_with(None) == 0
    assert {who for who in sorted(contenders) if status_with(who)} == contenders - set(peers)
