"""The dialect and the driver for PTX on NVIDIA's GPUs."""
