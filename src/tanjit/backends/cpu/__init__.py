"""The CPU back end: threads, SIMD and a native entry point, compiled by llvmlite."""
