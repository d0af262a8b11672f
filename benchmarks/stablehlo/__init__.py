"""Hold `from_stablehlo` against StableHLO's own test data, and against JAX on NPBench's JAX ports.

`python -m benchmarks.stablehlo --help` lists the options. The checkouts are only read.
"""
