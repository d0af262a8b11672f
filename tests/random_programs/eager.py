"""Have every pass that waits for large sizes act on small ones too."""

from tanjit.backends.cpu import parallel
from tanjit.opt.arrays import loops_to_arrays, schedule, zeros
from tanjit.opt.loops import independence, loop_fusion, unroll_and_jam
from tanjit.transforms import checkpoints
from tanjit.transforms.autodiff import residuals

THRESHOLDS = [
    (parallel, "GRAIN", 8),
    (independence, "_WORK_PER_SUM", 0),
    (unroll_and_jam, "_LEAST_WORK", 0),
    (unroll_and_jam, "_SHORTEST", 0),
    (unroll_and_jam, "_MOST_WORK", 1000),
    (loops_to_arrays, "_SHORTEST_FOR_BLAS", 0),
    (schedule, "_MANY", 2),
    (loop_fusion, "_CACHED_BYTES", 0),
    (zeros, "_LEAST_BYTES", 0),
    (checkpoints, "_FEWEST_INDEXED", 0),
    (residuals, "_FEWEST_TAPELESS", 0),
]


def lower_thresholds(assign=setattr):
    for module, name, value in THRESHOLDS:
        assert hasattr(module, name)
        assign(module, name, value)
