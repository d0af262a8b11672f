"""LLVM IR as text: what the CPU and GPU back ends share."""
