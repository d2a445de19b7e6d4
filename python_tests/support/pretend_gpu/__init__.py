"""A device that computes on the CPU, under CUDA's rules, for testing the Python layer.

It refuses tensors of mixed devices, and notes each wait for the host, each product that would round
to TF32 and each sum that would vary between runs. `install` changes torch for good, so whatever
uses it runs in a process of its own. With the CUDA shim's library, its ops are the CUDA sources.
"""

from pretend_gpu.backend import DEVICE_TYPE, install, watching

__all__ = ["DEVICE_TYPE", "install", "watching"]
