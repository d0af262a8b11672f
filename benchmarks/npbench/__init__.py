"""Time and check the NumPy kernels of an NPBench checkout (spcl/npbench), unmodified.

`python -m benchmarks.npbench --help` lists the options. The checkout is only read.
"""
