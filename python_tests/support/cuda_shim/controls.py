"""Switches of the CUDA shim, for tests that run on it (those marked `shim`)."""

import ctypes
import functools
import os
import re
import subprocess
from contextlib import contextmanager
from typing import NamedTuple

import machine_code

from hoikernels import _native

KB, MB = 2**10, 2**20
CUBLAS = "cuBLAS"


class Limits(ctypes.Structure):
    """The Gpu of shim.h."""

    _fields_ = (
        ("multiprocessors", ctypes.c_int),
        ("threads", ctypes.c_int),
        ("blocks", ctypes.c_int),
        ("shared_bytes", ctypes.c_int),
        ("block_shared_bytes", ctypes.c_int),
        ("cache_bytes", ctypes.c_int),
        ("memory_bytes", ctypes.c_double),
    )


GPUS = {
    "T4": Limits(40, 1024, 16, 64 * KB, 64 * KB, 4 * MB, 16e9),
    "RTX 4090": Limits(128, 1536, 24, 100 * KB, 99 * KB, 72 * MB, 24e9),
    "H100": Limits(132, 2048, 32, 228 * KB, 227 * KB, 50 * MB, 80e9),
}
# The machine code that each would run, or else the nearest, for its registers.
ARCHITECTURES = {"T4": ["sm_75"], "RTX 4090": ["sm_89", "sm_86", "sm_80"], "H100": ["sm_90"]}
# The products that are added at once, and the bits kept below float32's last place.
TENSOR_CORES = {"A100": (8, 1), "H100": (16, 2)}


class Launch(NamedTuple):
    kernel: str
    blocks: int
    threads: int
    shared_bytes: int


@functools.cache
def library():
    return ctypes.CDLL(os.environ["HOIKERNELS_LIBRARY"])


def _without_parameters(name):
    """GCC and nvcc spell some of their types differently."""
    return re.split(r"(?<=[\w>])\(", name)[0]


@functools.cache
def _kernels_by_address():
    table = subprocess.check_output(["nm", "-C", "--defined-only", library()._name], text=True)
    offsets = {line[19:]: int(line[:16], 16) for line in table.splitlines()}
    base = ctypes.cast(library().shim_record, ctypes.c_void_p).value - offsets["shim_record"]
    tag = "[abi:kernel]"
    return {
        base + offset: _without_parameters(name.replace(tag, ""))
        for name, offset in offsets.items()
        # What is local to a kernel has the kernel's name inside its own.
        if tag in name.replace("(anonymous namespace)", "").split("<")[0] and ")::{" not in name
        if ")::" not in name.replace("(anonymous namespace)", "")
    }


def kernels():
    """The names of the library's kernels."""
    return {name for name in _kernels_by_address().values() if "::planted::" not in name}


def machine_kernels(gpu):
    """What nvcc made of the kernels, by name. A build without nvcc has none."""
    built = [name for name in _native.CUDA_ARCHITECTURES.split() if name.startswith("sm_")]
    nearest = [name for name in ARCHITECTURES[gpu] if name in built] or built[-1:]
    found = machine_code.kernels(nearest[0]) if nearest else {}
    return {_without_parameters(name): kernel for name, kernel in found.items()}


@contextmanager
def recording(gpu=None, dry=False):
    """Gives the list of launches made within the limits of one of `GPUS`, or of a tiny GPU."""
    launches, names = [], {None: CUBLAS, **_kernels_by_address()}

    @ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int, ctypes.c_size_t)
    def note(kernel, *grid):
        launches.append(Launch(names[kernel], *grid))

    library().shim_use_gpu(ctypes.byref(GPUS[gpu]) if gpu else None)
    compiled = machine_kernels(gpu) if gpu else {}
    for address, name in names.items():
        if name in compiled:
            library().shim_set_registers(ctypes.c_void_p(address), compiled[name].registers)
    library().shim_record(note, dry)
    try:
        yield launches
    finally:
        library().shim_record(None, False)
        library().shim_use_gpu(None)


def dry_run(gpu):
    """Like `recording`, but no kernel runs: results are garbage, and input may be of any size."""
    return recording(gpu, dry=True)


@contextmanager
def tensor_cores(name):
    """Rounds as one of `TENSOR_CORES` does. The default is the A100, which cuts more."""
    library().shim_use_tensor_cores(*TENSOR_CORES[name])
    try:
        yield
    finally:
        library().shim_use_tensor_cores(*TENSOR_CORES["A100"])
