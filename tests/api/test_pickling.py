import copy
import os
import pickle
import subprocess
import sys

import cloudpickle
import numpy as np
import pytest
from numpy.testing import assert_allclose

import tanjit as tj

X = np.array([0.5, 1.5, 2.0])


def cubes(x):
    return np.sum(x**3)


@tj.jit
def decorated(x):
    return cubes(x)


@tj.grad
@tj.jit
def stacked(x):
    return cubes(x)


class Model:
    scale = 2.0

    @tj.jit
    def loss(self, x):
        return self.scale * cubes(x)


MADE = {
    "jit": lambda: tj.jit(cubes),
    "value_and_grad": lambda: tj.value_and_grad(decorated),
    "hessian": lambda: tj.hessian(cubes),
    "vmap": lambda: tj.vmap(tj.grad(cubes)),
    "inner layer": lambda: stacked.__wrapped__,
    "method": lambda: tj.grad(Model().loss),
    "cell": lambda: tj.jit(tj.nn.Dense(3, 1, rng=0)),
    "pullback": lambda: tj.vjp(np.sin, X)[1],
    "constexpr": lambda: tj.constexpr(cubes),
    "imported": lambda: tj.from_stablehlo(
        "func.func @main(%x: tensor<3xf64>) -> tensor<3xf64> { %y = chlo.erf %x : tensor<3xf64> -> tensor<3xf64>"
        " return %y : tensor<3xf64> }"
    ),
}


@pytest.mark.parametrize("name", MADE)
def test_what_a_transform_gives_pickles_after_it_has_run(name):
    f = MADE[name]()
    expected = f(X)
    np.testing.assert_equal(pickle.loads(pickle.dumps(f))(X), expected)


def test_a_decorated_function_goes_by_its_name():
    assert pickle.loads(pickle.dumps(decorated)) is decorated is copy.deepcopy(decorated)
    assert cloudpickle.loads(cloudpickle.dumps(stacked)) is stacked


def test_options_and_names_are_kept():
    f = pickle.loads(pickle.dumps(tj.jit(cubes, static_argnums=0)))
    assert (f.__name__, f(2), f(3), len(f.signatures)) == ("cubes", 8, 27, 2)


def test_a_closure_takes_its_values_along():
    scale = np.ones(3)
    sent = cloudpickle.dumps(tj.grad(lambda x: cubes(scale * x)))
    scale[:] = 0
    assert_allclose(pickle.loads(sent)(X), 3 * X**2)


def test_a_plain_function_that_came_by_value_finds_its_file():
    assert_allclose(tj.grad(pickle.loads(cloudpickle.dumps(lambda x: 2 * cubes(x))))(X), 6 * X**2)


DEFINITIONS = """
import numpy as np
import tanjit as tj

@tj.constexpr
def size():
    return 3

@tj.custom_jvp
def steep(x):
    return x

steep.defjvp(lambda primals, tangents: (steep(primals[0]), 10 * tangents[0]))

class Weight:
    @property
    def value(self):
        return 2.0
"""
SCRIPT = """
@tj.jit
def power(x, n=2):
    return 1.0 if n == 0 else x * power(x, n - 1)

@tj.grad
@tj.jit
def derivative(x):
    return power(steep(x), size()) * Weight().value

def check(each):
    for f, expected in [(power, [1, 4]), (derivative, [60, 240]), (tj.grad(power), [2, 4])]:
        assert list(each(f, [1.0, 2.0])) == expected
    try:
        each(power, ["text"])
    except (TypeError, tj.CompileError):
        print("done")
"""
WORKERS = {
    "multiprocessing": """
    import multiprocessing
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        check(pool.map)
    """,
    "joblib": """
    import joblib
    check(lambda f, xs: joblib.Parallel(2)(joblib.delayed(f)(x) for x in xs))
    """,
    "dask": """
    from distributed import Client, LocalCluster
    # Even without a dashboard each node serves HTTP, at the dashboard's address.
    local = dict(dashboard=False, dashboard_address="127.0.0.1:0")
    options = dict(n_workers=1, host="127.0.0.1", scheduler_kwargs=local, worker_dashboard_address="127.0.0.1:0")
    with LocalCluster(dashboard_address=None, **options) as cluster, Client(cluster) as client:
        check(lambda f, xs: client.gather(client.map(f, xs)))
    """,
}
AS_CELLS = """
import linecache
for k, cell in enumerate({!r}):
    linecache.cache[f"<cell {{k}}>"] = len(cell), None, cell.splitlines(True), f"<cell {{k}}>"
    exec(compile(cell, f"<cell {{k}}>", "exec"))
"""


@pytest.mark.parametrize("workers", WORKERS)
def test_workers_run_what_main_defines(workers, tmp_path):
    """Those that can take a function by value get it from a notebook's cells, which they have no way to read."""
    run = f"if __name__ == '__main__':{WORKERS[workers]}"
    if workers == "multiprocessing":
        (tmp_path / "script.py").write_text(DEFINITIONS + SCRIPT + run)
        command = [tmp_path / "script.py"]
    else:
        command = ["-c", AS_CELLS.format([DEFINITIONS, SCRIPT]) + run]
    environment = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(tmp_path)}
    assert subprocess.check_output([sys.executable, *command], env=environment, text=True, timeout=200) == "done\n"
