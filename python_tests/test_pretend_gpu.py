"""Starts what runs on the pretend GPU, which needs a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def python(*words, **environment):
    done = subprocess.run(
        [sys.executable, *map(str, words)],
        cwd=HERE,
        env={**os.environ, "CUDA_VISIBLE_DEVICES": "", **environment},
        text=True,
        capture_output=True,
    )
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-6000:]
    return done.stdout


def test_the_python_layer_keeps_cudas_rules():
    assert " passed" in python("-m", "pytest", "-q", "--tb=short", "pretend_gpu/on_device.py")
