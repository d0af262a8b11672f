"""Have every pass that waits for large sizes act on small ones too."""

from tanjit.backends.llvm import parallel
from tanjit.opt import independence, jam, raising, rows, schedule, zeros
from tanjit.transforms import checkpoints, residuals

THRESHOLDS = [
    (parallel, "GRAIN", 8),
    (independence, "_WORK_PER_SUM", 0),
    (jam, "_LEAST_WORK", 0),
    (jam, "_SHORTEST", 0),
    (jam, "_DEAREST_TRIP", 1000),
    (raising, "_SHORTEST_FOR_BLAS", 0),
    (schedule, "_MANY", 2),
    (rows, "_CACHED_BYTES", 0),
    (zeros, "_LEAST_BYTES", 0),
    (checkpoints, "_FEWEST_INDEXED", 0),
    (residuals, "_FEWEST_TAPELESS", 0),
]


def lower_thresholds(assign=setattr):
    for module, name, value in THRESHOLDS:
        assert hasattr(module, name)
        assign(module, name, value)
