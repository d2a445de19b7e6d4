"""What the acceptance run does, the most important first."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

from acceptance.runner import TOTAL_SECONDS, Job, Stage

_PYTHON = (sys.executable, "-m")
_PYTEST = (*_PYTHON, "pytest", "-q", "-p", "no:cacheprovider", "--tb=short", "-rfE")
_WORKERS = f"--numprocesses={min(6, max(1, len(os.sched_getaffinity(0)) // 3))}"


class Benchmarks(NamedTuple):
    name: str
    file: str
    pattern: str  # that the names of the chosen ones match, from their start
    seconds: float
    compiles: bool = False


# Each has a process of its own, so that a fault in one kernel leaves the others measured.
BENCHMARKS = (
    Benchmarks("poses", "test_lie.py", "(?!.*backward,_1,000_)", 30, compiles=True),
    # At that length the peer takes many seconds a call.
    Benchmarks("DTW", "test_dtw.py", r"test_dtw\[(?!.*T=10000.*torchdtw)", 40),
    Benchmarks("soft-DTW", "test_dtw_options.py", "test_soft_dtw", 25),
    Benchmarks(
        "graph ops",
        "test_graph.py",
        ".*(?:aggregate|edge_concat|edge_sum|box_pair)",
        55,
        compiles=True,
    ),
    Benchmarks("chains, alignment", "test_rotations.py", "test_(?:chain|align)(?!.*compiled)", 10),
    Benchmarks("RoI pooling", "test_roi.py", ".*256_channels", 15),
    Benchmarks("GPNN", "test_gpnn.py", ".*GPNN_step,_B=(?!.*bfloat16)", 55, compiles=True),
)

# Tests that give the same on any machine, or that an earlier stage has covered.
_NO_DEVICE = "baseline or avx2 or avx512 or cpu or readers or formats or fuzz or limits or forked"
_WITHOUT_GPU = "shim or pretend or machine_code or acceptance"
_COVERED = "test_check.py or test_vcoco or test_cad120_tracks or test_utkinect"


def _sanitizer(device: str, tool: str, size: str) -> Job:
    watcher = [
        *("compute-sanitizer", "--tool", tool, "--error-exitcode", "1"),
        *("--kernel-name", "kns=hk", "--report-api-errors", "no"),  # ours, and not torch's
    ]
    return Job(
        f"{tool}, {size} cases" + " (without the sanitizer)" * (device == "cpu"),
        [*watcher * (device == "cuda"), *_PYTHON, "acceptance.launch", device, size],
        # Within torch's cached blocks, a read past a tensor's end would go unseen.
        {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"} if tool == "memcheck" else {},
    )


def _benchmark_command(device: str, chosen: Benchmarks, pattern: str) -> list[str]:
    return [*_PYTEST, f"bench/{chosen.file}", f"--device={device}", f"--match=^{pattern}"]


def _compiling(device: str, chosen: Benchmarks) -> Job:
    """Fills torch.compile's cache while nothing is being timed."""
    command = _benchmark_command(device, chosen, f"(?=.*compiled){chosen.pattern}")
    name = f"compiling the peers of {chosen.name}"
    return Job(name, [*command, "--benchmark-disable", _WORKERS], required=False)


def _timing(device: str, chosen: Benchmarks, scratch: Path) -> Job:
    table = scratch / f"{chosen.file}.md"
    options = [f"--table={table}", "--benchmark-max-time=0.1", "-rfEs"]
    command = _benchmark_command(device, chosen, chosen.pattern)
    return Job(f"speed of {chosen.name}", [*command, *options], table=table)


def _tests(name: str, expression: str) -> Job:
    chosen = f"{expression} and not ({_WITHOUT_GPU} or {_COVERED})"
    return Job(name, [*_PYTEST, "python_tests", "-k", chosen, _WORKERS])


def stages(device: str, scratch: Path) -> list[Stage]:
    check = [*_PYTHON, "hoikernels", "check", f"--device={device}", "--verbose"]
    sanitizers = [
        _sanitizer(device, tool, size)
        for tool in ("memcheck", "racecheck")
        for size in ("small", "large")
    ]
    trainings = [
        Job(f"{task} train", [*_PYTHON, "acceptance.train", device, task])
        for task in ("hoi", "video", "actions")
    ]
    tests = [
        _tests("tests on the device", device),
        _tests("other tests", f"not (cuda or {_NO_DEVICE})"),
    ]
    return [
        Stage(240, [Job("machine and build", [*_PYTHON, "acceptance.prepare"])]),
        Stage(70, [Job("hoikernels check", check)]),
        Stage(90, sanitizers + [_compiling(device, one) for one in BENCHMARKS if one.compiles]),
        *(Stage(one.seconds, [_timing(device, one, scratch)]) for one in BENCHMARKS),
        Stage(110, trainings),
        Stage(TOTAL_SECONDS, tests),
    ]
