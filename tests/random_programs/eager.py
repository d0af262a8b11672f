"""Have every pass that waits for large sizes act on small ones too."""

from dataclasses import replace

from tanjit.api import targets
from tanjit.backends.gpu.costs import Occupancy
from tanjit.core.target import Thresholds

EAGER = Thresholds(
    work_per_thread=8,
    work_per_private_sum=0,
    jam_work=0,
    jam_iterations=0,
    jam_most_work=1000,
    skewed_seams=0,
    seams_per_tile=1,
    flattened_row=4,
    plane_row=0,
    packing_reuse=0,
    rotated_row=5,
    blas_extent=0,
    broadcast_copies=2,
    zeroed_bytes=0,
    swapped_elements=0,
    swapped_iterations=0,
    indexed_tape_iterations=0,
    private_tape_iterations=0,
    private_tape_work=0,
    tapeless_iterations=0,
    inlined_places=0,
    inlined_total=0,
    called_in_loops=0,
    heavy_size=0,
    heavy_work=1,
    costly_total=0,
    repeated_items=3,
)
HUNGRY = Occupancy(iterations=1, items=10**9)
"""A device for which launches are free, so that every loop is spread."""


def lower_thresholds(assign=setattr):
    for backend in map(targets.backend, targets.NAMES):
        record = replace(backend.target(), cache_bytes=0, thresholds=EAGER)
        assign(backend, "target", lambda record=record: record)
