import re
import sys

import pytest

from docs import write_stages

EXAMPLES = write_stages.EXAMPLE.findall(write_stages.PAGE.read_text())
MACHINE = {
    r"^ +[vf]?(add|mul)(pd|\.2d)? .*  [#;] ": r"\1 ",  # the instruction set, and its registers
    r" *%[\w.]+": "%",
    r"(?<=[a-z])\.\d+\b": "",  # XLA's numbers
    r"(?<=fadd) contract": "",  # which newer releases of XLA allow
    r"<\d+ x |\.v\d+f64": "",
}


def on_any_machine(text):
    for pattern, replacement in MACHINE.items():
        text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
    return text


@pytest.mark.parametrize(("command", "shown"), EXAMPLES, ids=[command for command, _ in EXAMPLES])
def test_each_command_prints_what_the_tutorial_shows(command, shown, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    printed = write_stages.output(command)
    assert shown and on_any_machine(printed) == on_any_machine(shown), "run `python docs/write_stages.py`"
