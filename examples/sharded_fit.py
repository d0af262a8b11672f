"""Fit a model whose rows are split over two devices: in one process, or one each in two.

python examples/sharded_fit.py              two devices of this process
python examples/sharded_fit.py processes    two processes that talk over loopback
"""

import os
import socket
import subprocess
import sys

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from scipy.optimize import minimize

import tanjit as tj

TRUE = np.array([0.9, 0.4])
STEPS, DT = 10, 0.2


def population(rates, start, light):
    """Logistic growth of each culture, under its own light."""
    growth, crowding = rates
    size = start.copy()
    for _ in range(STEPS):
        size += DT * size * (growth * light - crowding * size)
    return size


def misfit(rates, start, light, measured):
    return np.mean((population(rates, start, light) - measured) ** 2)


def fit():
    """Every process runs this. XLA gives each device its rows, and adds up their parts of the gradient."""
    random = np.random.default_rng(0)
    start, light = random.uniform(0.05, 2.0, 4000), random.uniform(0.2, 1.5, 4000)
    measured = population(TRUE, start, light) + random.normal(0, 0.01, 4000)

    mesh = Mesh(np.array(jax.devices()), ("rows",))
    rows, whole = NamedSharding(mesh, PartitionSpec("rows")), NamedSharding(mesh, PartitionSpec())
    misfit_and_gradient = tj.jit(
        tj.value_and_grad(misfit), backend="xla", in_shardings=(whole, rows, rows, rows), out_shardings=whole
    )
    with jax.enable_x64(True):  # the data go to their devices once, and stay
        data = [jax.make_array_from_callback(x.shape, rows, x.__getitem__) for x in (start, light, measured)]

    def objective(rates):
        return tuple(map(np.asarray, misfit_and_gradient(rates, *data)))

    rates = minimize(objective, np.array([0.5, 0.5]), jac=True, method="BFGS").x
    if jax.process_index() == 0:
        print(f"devices: {jax.device_count()}, processes: {jax.process_count()}")
        print(f"rows on this device: {len(data[0].addressable_shards[0].data)}")
        print(f"growth {rates[0]:.3f}, crowding {rates[1]:.3f}")


def join(address, rank):
    """On a cluster, each machine calls `initialize` with the address of the first."""
    jax.distributed.initialize(
        address, 2, rank, coordinator_bind_address=address, cluster_detection_method="deactivate"
    )
    fit()
    jax.distributed.shutdown()


def launch():
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    workers = [subprocess.Popen([sys.executable, __file__, "join", address, rank], env=environment) for rank in "01"]
    try:
        return max(abs(worker.wait(240)) for worker in workers)
    finally:
        for worker in workers:
            worker.kill()


if __name__ == "__main__":
    match sys.argv[1:]:
        case []:
            jax.config.update("jax_num_cpu_devices", 2)
            fit()
        case ["processes"]:
            sys.exit(launch())
        case ["join", address, rank]:
            join(address, int(rank))
        case _:
            sys.exit(__doc__)
