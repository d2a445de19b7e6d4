"""Compiles what this Python lacks of the package, and describes the machine."""

import importlib.util
import os
import subprocess
import sys
import sysconfig

from acceptance.environment import ROOT

PEERS = ("dtw_loss_functions", "kornia", "pysdtw", "torch_geometric", "torchdtw", "torchvision")


def build_missing() -> None:
    """The op library suits any Python and may come from elsewhere. The parsers suit only one."""
    package, folder = ROOT / "hoikernels", ROOT / "build" / "acceptance" / "cmake"
    targets = []
    if not (package / f"_native{sysconfig.get_config_var('EXT_SUFFIX')}").exists():
        targets.append("_native")
    if not (os.environ.get("HOIKERNELS_LIBRARY") or (package / "libhoikernels_ops.so").exists()):
        targets.append("hoikernels_ops")
    if targets:
        settings = {
            "CMAKE_BUILD_TYPE": "Release",
            "CMAKE_LIBRARY_OUTPUT_DIRECTORY": package,
            "Python_EXECUTABLE": sys.executable,
        }
        defines = [f"-D{name}={value}" for name, value in settings.items()]
        configure = ["cmake", "--fresh", "-G", "Ninja", f"-S{ROOT}", f"-B{folder}", *defines]
        subprocess.run(configure, check=True)
        subprocess.run(["cmake", "--build", folder, "--target", *targets], check=True)


def describe() -> None:
    import msgspec
    import torch

    from hoikernels.ops.library import kernels

    gpus = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    facts = {
        "Python": sys.version.split()[0],
        "torch": torch.__version__,
        "GPUs": ", ".join(gpus),
        "CUDA problem": kernels.cuda_problem(),
        "Op library": ", ".join(p for p in torch.ops.loaded_libraries if "hoikernels" in p),
        "Real data": os.environ.get("HOIKERNELS_DATA"),
        "JSON parser": msgspec.__file__,
        "Missing peers": ", ".join(name for name in PEERS if not importlib.util.find_spec(name)),
    }
    for name, value in facts.items():
        print(f"{name}: {value or 'none'}")


if __name__ == "__main__":
    build_missing()
    describe()
