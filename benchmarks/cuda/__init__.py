"""The CUDA back end beside JAX ports and CUDA C, on one GPU: `python -m benchmarks.cuda CORPUS`.

The corpus is that of `benchmarks.simulations`. Every contender's arrays are on the GPU before its clock starts, and the
clock stops when its results are ready there. Answers at the large sizes are held against the CPU back end's.
"""
