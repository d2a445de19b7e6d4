"""Runs every test that takes a `device` again, on the CUDA sources compiled for the host."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BUILD = ROOT / "build" / "shim"


def run(*command, **environment):
    tools = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PATH": tools, **environment}
    done = subprocess.run(command, cwd=ROOT, env=environment, text=True, capture_output=True)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-6000:]
    return done.stdout.strip()


@pytest.mark.slow
def test_cuda_sources_pass_on_the_host_under_sanitizers():
    python = f"-DPython_EXECUTABLE={sys.executable}"
    run("cmake", "-G", "Ninja", "-B", BUILD, "-DHOIKERNELS_CUDA_SHIM=ON", python)
    run("cmake", "--build", BUILD)
    compiler = os.environ.get("CXX", "c++")
    runtimes = [run(compiler, f"-print-file-name=lib{name}.so") for name in ("asan", "stdc++")]
    report = run(
        *(sys.executable, "-m", "pytest", "-qx", "--capture=sys", "-p", "no:cacheprovider"),
        HOIKERNELS_LIBRARY=str(BUILD / "libhoikernels_ops.so"),
        LD_PRELOAD=" ".join(runtimes),
        # Fresh memory reads as NaN, so an output that was never written cannot pass.
        ASAN_OPTIONS="detect_leaks=0:malloc_fill_byte=255:max_malloc_fill_size=100000000"
        ":detect_stack_use_after_return=0:malloc_context_size=2",
        CUDA_VISIBLE_DEVICES="",
    )
    print(report.splitlines()[-1])
    assert " passed" in report
