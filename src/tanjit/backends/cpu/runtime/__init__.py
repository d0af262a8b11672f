"""The runtime, which is LLVM IR too, and the Python that speaks to it."""
