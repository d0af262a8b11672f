"""The dialect and the driver for SPIR-V on OpenCL."""
