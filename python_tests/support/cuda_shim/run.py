"""Builds the CUDA shim and runs pytest on it, with the arguments given, such as `-k dtw`."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILD = ROOT / "build" / "shim"


def output_of(*command):
    tools = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        command, cwd=ROOT, env={**os.environ, "PATH": tools}, text=True, capture_output=True
    )
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-6000:]
    return done.stdout.strip()


def built_environment():
    """Builds the shim. Returns the environment of a process whose ops are to run on it."""
    python = f"-DPython_EXECUTABLE={sys.executable}"
    output_of("cmake", "-G", "Ninja", "-B", BUILD, "-DHOIKERNELS_CUDA_SHIM=ON", python)
    output_of("cmake", "--build", BUILD)
    compiler = os.environ.get("CXX", "c++")
    runtimes = [output_of(compiler, f"-print-file-name=lib{x}.so") for x in ("asan", "stdc++")]
    return {
        **os.environ,
        "HOIKERNELS_LIBRARY": str(BUILD / "libhoikernels_ops.so"),
        "LD_PRELOAD": " ".join(runtimes),
        # Fresh memory reads as NaN, so an output that was never written cannot pass.
        "ASAN_OPTIONS": "detect_leaks=0:malloc_fill_byte=255:max_malloc_fill_size=100000000"
        ":malloc_context_size=2",
        "CUDA_VISIBLE_DEVICES": "",
    }


def run_tests(*arguments, **options):
    command = [sys.executable, "-m", "pytest", "-q", "--capture=sys", "-p", "no:cacheprovider"]
    return subprocess.run([*command, *arguments], cwd=ROOT, env=built_environment(), **options)


if __name__ == "__main__":
    sys.exit(run_tests(*sys.argv[1:]).returncode)
