"""GradBench's problems in plain NumPy, held against the tools of a checkout (gradbench/gradbench).

`python -m benchmarks.gradbench --help` lists the options. The checkout is only read. Build its `manual` tool first.
"""
