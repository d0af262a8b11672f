"""What the compiler may know of the machine that a program is for. Nothing above a back end asks for it by name.

Each module of `api/targets` gives one of these. The defaults ask nothing of a back end but Core itself.
"""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Thresholds:
    """The sizes from which a pass acts. Work is counted roughly in additions. No value changes what is computed."""

    work_per_thread: int = 100_000
    work_per_private_sum: int = 24
    """Each thread adds into arrays of its own. That pays with this much work for each of their elements."""
    jam_work: int = 100_000
    jam_iterations: int = 12
    jam_most_work: int = 14
    """An inner loop whose body has more than this gains nothing from unroll and jam."""
    skewed_seams: int = 8
    """Sweeps lag behind one another only if they have so many times the rows of the lag."""
    seams_per_tile: int = 4
    """A tile of theirs has at least so many times the rows that need the tile before. It can't be under one."""
    flattened_row: int = 128
    """A nest over a large array with rows of this length keeps a loop over them, so that it can be fused."""
    plane_row: int = 64
    """A short axis goes round or inside the loop over one of this length, which gets the lanes."""
    packing_reuse: int = 16
    """A loop that touches each element of an array of points so often gets a copy of it in planes."""
    rotated_row: int = 48
    """`np.roll` of rows of this length is fused, and not copied."""
    spelled_statements: int = 4000
    """Where more would be added, only smaller arrays are made scalars."""
    blas_extent: int = 12
    broadcast_copies: int = 64
    """A tensor that is broadcast to this many copies is stored even if it is fairly cheap."""
    zeroed_bytes: int = 2**16
    swapped_elements: int = 4096
    swapped_iterations: int = 4
    """A loop that swaps buffers pays for two more copies of each array."""
    indexed_tape_iterations: int = 8
    private_tape_iterations: int = 8
    private_tape_work: int = 20_000
    tapeless_iterations: int = 8
    inlined_places: int = 8
    inlined_total: int = 300
    """A helper is inlined at so many places, and to so many statements in all, before it becomes a function."""
    outlined_size: int = 16
    """One of fewer statements is always inlined."""
    called_in_loops: int = 64
    """So is one inside a loop, unless it works on arrays of so many elements, or is heavy."""
    heavy_size: int = 150
    heavy_work: int = 2000
    """A helper of so many statements and so much work gains nothing by inlining, so it need not have many callers."""
    costly_total: int = 1200
    """A call may cost speed if it writes to an argument, or is in a taped loop. Those wait for so many statements."""
    repeated_items: int = 8
    """A loop over so many like items is not unrolled, if it works on such arrays."""


@dataclass(frozen=True)
class Target:
    passes: tuple[str, ...] = ("fusion",)
    """The phases of `api/pipeline.py` that follow the derivatives."""

    fast_loops: bool = True
    """A sequential loop over elements is fast."""
    ordered_nests: bool = False
    """A fused nest may rely on the order of its iterations."""
    prefers_arrays: bool = False
    """Array operations are faster than any loop that does the same."""
    cheap_doubles: bool = False
    """One double costs no more than a float. A device may have none."""
    zeroed_memory: bool = False
    """The allocator can give zeros for less than a fill."""
    checkpoints: bool = False
    calls_python: bool = False
    reruns: bool = False
    """A run can be stopped and made again, so Python can make the calls that have no compiled form."""
    outlines: bool = False
    """Calls and loops are cheap, so code that repeats itself need not be spelled out."""
    numpy_sorts: bool = False
    """It can call NumPy's own sorts."""
    whole_lapack: bool = False
    """It calls LAPACK itself, and so has every routine with every option."""
    sorted_kinds: str = ""
    """The kinds of dtype whose sorting indices it has a routine of its own for."""
    static_shapes: bool = False
    """One version is compiled again for each shape."""
    device_arrays: bool = False
    """Arguments and results may stay on devices, and be sharded."""
    gpu_arrays: bool = False
    """It takes the arrays that other libraries have on an NVIDIA GPU, with any strides."""

    cores: int = 1
    """Those of the machine, however many threads a call has."""
    vector_bytes: int = 0
    """Zero where Core's loops do not run on SIMD lanes."""
    has_work_items: bool = False
    """Loops become kernels, each of which needs many thousands of independent iterations."""
    has_fma: bool = False
    cache_bytes: int = 400_000
    """An array of this size is taken to stay in the cache from one loop to the next."""
    tape_ceiling: int = 0
    """The most bytes that a budget may grow to when it follows the state."""
    thresholds: Thresholds = Thresholds()

    @property
    def has_lanes(self) -> bool:
        """Neighbouring iterations run together, and are fastest on neighbouring elements."""
        return self.vector_bytes > 0 or self.has_work_items


PORTABLE = Target()
