"""A stand-in for NVIDIA's driver, which runs PTX on the host. It shows what we ask of a GPU, and not what one does."""
