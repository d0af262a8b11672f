"""Loop nests as kernels on a device.

`plan` divides a program between the host and kernels, `kernels` writes those as LLVM text, and `host` follows the plan.
All that is particular to one kind of device is behind `writer.KernelWriter` and `driver.Driver`.
"""
