"""No pass goes without its examples."""

import ast
import inspect
from pathlib import Path

import pytest

from tanjit.api import pipeline


def is_pass(x):
    return inspect.isfunction(x) and x.__annotations__ == {"program": "Program", "return": "Program"}


@pytest.mark.parametrize("kind", ["rewrites", "leaves"])
def test_every_pass_of_the_pipeline_has_an_example(kind):
    nodes = [
        node for path in Path(__file__).parent.rglob("test_*.py") for node in ast.walk(ast.parse(path.read_text()))
    ]
    calls = [node for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func) == kind]
    assert {ast.unparse(call.args[0]) for call in calls} == {x.__name__ for x in vars(pipeline).values() if is_pass(x)}
