"""Loop nests as SPIR-V kernels, run through OpenCL.

`plan` divides a program between the host and kernels, `kernels` writes those as LLVM text with the CPU's emitter,
`assembler` turns the text into SPIR-V, and `host` follows the plan on a `device`.
"""
