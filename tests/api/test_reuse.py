"""A version serves only the calls that it fits."""

import copy
import dataclasses
import pickle
import types

import numpy as np
import pytest
from oracle import assert_same

import tanjit as tj

BACKENDS = ["cpu", "xla"]


class Body:
    __slots__ = ("drag", "mass")


class Forgiving(Body):
    __slots__ = ()

    def __getattr__(self, name):
        return 7.0 if name == "drag" else object.__getattribute__(self, name)


@dataclasses.dataclass
class Point:
    x: float


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_slot_may_be_set_at_one_call_and_not_at_the_next(backend):
    f = tj.jit(lambda body: body.mass * getattr(body, "drag", 1.0), backend=backend)
    light, heavy = Body(), Body()
    light.mass = heavy.mass = 2.0
    heavy.drag = 3.0
    assert [f(light), f(heavy), f(light)] == [2.0, 6.0, 2.0]


def test_a_slot_is_not_confused_with_what_getattr_gives():
    f, body = tj.jit(copy.copy), Forgiving()
    body.mass = body.drag = 2.0
    assert f(body).drag == 2.0
    del body.drag
    with pytest.raises(AttributeError):
        object.__getattribute__(f(body), "drag")


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "keys",
    [(20, 20.0), (1, True), (0.0, -0.0), ((1, 2), (1, 2.0)), (3, np.int8(3)), ("a", np.str_("a"))],
    ids=repr,
)
def test_equal_keys_that_differ_are_told_apart(keys, backend):
    f = tj.jit(lambda table: [key for key in table], backend=backend)
    for key in (*keys, *keys):
        assert repr(f({key: 1.0})) == repr([key])
    assert len(f.signatures) == 2


def test_equal_keys_that_differ_stay_apart_where_paths_join():
    f = tj.jit(lambda x: {20: 1.0} if x[0] else {20.0: 2.0})
    assert repr([f(np.ones(1)), f(np.zeros(1))]) == "[{20: 1.0}, {20.0: 2.0}]"


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_deep_copy_shares_what_its_original_does(backend):
    def f(points):
        own = copy.deepcopy(points)
        own[0].x = 5.0
        return own[2].x

    f, p = tj.jit(f, backend=backend), Point(1.0)
    assert [f([p, Point(2.0), Point(1.0)]), f([p, Point(2.0), p])] == [1.0, 5.0]


def move(point, fields):
    point.x = 5.0
    return fields["x"]


def set_entry(point, fields):
    fields["x"] = 5.0
    return point.x


@pytest.mark.parametrize("f", [move, set_entry])
def test_an_object_beside_its_own_dict_is_refused_if_either_changes(f):
    compiled, p = tj.jit(f), Point(1.0)
    assert compiled(Point(1.0), {"x": 1.0}) == 1.0
    with pytest.raises(tj.CompileError, match="Pass a copy"):
        compiled(p, vars(p))
    assert_same(tj.jit(lambda point, fields: point.x + fields["x"])(p, vars(p)), 2.0)


def test_a_function_beside_its_own_globals_is_refused_if_they_change(tmp_path):
    source = "gain = 1.0\ndef f(names):\n    names['gain'] = 2.0\n    return gain\n"
    (path := tmp_path / "gains.py").write_text(source)
    exec(compile(source, str(path), "exec"), namespace := {"__name__": "gains"})
    with pytest.raises(tj.CompileError, match="Pass a copy"):
        tj.jit(namespace["f"])(namespace)


def test_a_function_that_is_only_held_and_a_pickled_dtype_need_no_new_version():
    def model(update):
        return types.SimpleNamespace(update=update, dtype=pickle.loads(pickle.dumps(np.dtype("f4"))))

    held, called = tj.jit(lambda m: np.ones(2, m.dtype)), tj.jit(lambda m: m.update(3.0))
    for update in (lambda x: x + 1, lambda x: x * x):
        assert held(model(update)).dtype == np.float32 and called(model(update)) == update(3.0)
    assert (len(held.signatures), len(called.signatures)) == (1, 2)
