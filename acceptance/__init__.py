"""`make gpu-check`: the acceptance run for a machine with a GPU. See docs/guide/gpu.md.

It installs nothing and needs no network. Only the jobs that it starts import torch or hoikernels,
so that it still reports when those cannot be loaded.
"""
