"""Times an op and its peers on the same inputs, after checking that they agree."""

import importlib.util
import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import pytest
import torch

OURS = "hoikernels"
BATCH_SECONDS = 0.02  # of calls on a GPU that one wait covers


def assert_agree(theirs, ours, tolerance=1e-3):
    """In norm: a peer's rare bad element does not void its timing."""
    for a, b in zip(theirs, ours, strict=True):
        a = torch.as_tensor(a).to(b).reshape(b.shape)
        assert (a - b).norm() <= tolerance * b.norm(), f"{b.dtype}: {(a - b).norm()} of {b.norm()}"


@dataclass
class Contender:
    name: str
    # inputs -> a function of no arguments that returns the results; its own work is not timed
    prepare: Callable
    package: str | None = None
    devices: tuple = ("cpu", "cuda")
    agree: Callable = assert_agree


@dataclass
class Workload:
    name: str
    device: str
    make: Callable  # () -> inputs
    contenders: list  # hoikernels first
    # The least work that any implementation must do, for the share of the hardware's limit.
    moved_bytes: float = 0
    multiply_adds: float = 0
    tensor_cores: bool = False
    cells: float = 0
    threads: int | None = None
    calls: int = 500  # at most, timed together on a GPU


@dataclass
class Result:
    workload: Workload
    seconds: dict = field(default_factory=dict)
    peak_bytes: dict = field(default_factory=dict)
    missing: list = field(default_factory=list)  # peers that are not installed


@dataclass
class Timing:
    """One cell of the sweep, in seconds."""

    op: str
    case: str
    ours: float
    plain: float
    against_reference: bool  # which is written for clarity, and is no fair peer

    @property
    def speed_up(self):
        return self.plain / self.ours


RESULTS, SWEEP = {}, []


def torch_contender(name, function, backward=False, compiled=False, **options):
    """With `backward`, also takes the gradients of all floating inputs."""

    def prepare(*inputs):
        run = function
        if compiled:
            torch.compiler.reset()
            run = torch.compile(function, dynamic=False)
        if not backward:
            return lambda: [run(*inputs)]
        inputs = [x.detach().requires_grad_() if is_float(x) else x for x in inputs]
        wanted = [x for x in inputs if is_float(x)]
        device = wanted[0].device
        generator = torch.Generator(device).manual_seed(1)
        grad = torch.randn(run(*inputs).shape, generator=generator, device=device).to(wanted[0])
        return lambda: torch.autograd.grad(run(*inputs), wanted, grad)

    return Contender(name, prepare, **options)


def is_float(value):
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def every_contender(workloads):
    """Parametrises a test over each workload and contender. conftest.py drops absent devices."""
    cases = [
        pytest.param(load, one, id=f"{load.device}-{load.name}-{one.name}".replace(" ", "_"))
        for load in workloads
        for one in load.contenders
        if load.device in one.devices
    ]
    return pytest.mark.parametrize(("workload", "contender"), cases)


def peak_bytes(run, device):
    """Of torch's allocator, results included."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        run()
        return torch.cuda.max_memory_allocated() - before
    with torch.profiler.profile(profile_memory=True) as profile:
        run()
    events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    changes = [event.nbytes() for event in sorted(events, key=lambda e: e.start_ns())]
    return max(itertools.accumulate(changes, initial=0))


def queued(run, most):
    """A batch of calls on a GPU, and their number. They queue up as they do in a model."""

    def batch(calls):
        start = time.perf_counter()
        for _ in range(calls):
            run()
        torch.cuda.synchronize()
        return time.perf_counter() - start

    torch.cuda.synchronize()
    calls = min(most, 1 + int(BATCH_SECONDS / batch(1)))
    return lambda: batch(calls), calls


def result_of(workload):
    return RESULTS.setdefault(f"{workload.device} {workload.name}", Result(workload))


def measure(benchmark, workload, contender):
    if contender.package and not importlib.util.find_spec(contender.package):
        result_of(workload).missing.append(contender.name)
        pytest.skip(f"{contender.package} is not installed")
    if workload.threads:
        torch.set_num_threads(workload.threads)
    torch.manual_seed(0)
    inputs = [x.to(workload.device) if hasattr(x, "to") else x for x in workload.make()]
    ours = workload.contenders[0].prepare(*inputs)()
    run = contender.prepare(*inputs)
    contender.agree(run(), ours)
    del ours
    if benchmark.disabled:
        return

    timed, calls = queued(run, workload.calls) if workload.device == "cuda" else (run, 1)
    benchmark.group = f"{workload.device} {workload.name}"
    benchmark(timed)
    peak = peak_bytes(run, workload.device)
    result = result_of(workload)
    result.seconds[contender.name] = benchmark.stats.stats.median / calls
    result.peak_bytes[contender.name] = peak
