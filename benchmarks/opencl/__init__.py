"""The SPIR-V back end beside OpenCL C that was written by hand, on one driver: `python -m benchmarks.opencl`."""
