"""Every op beside eager PyTorch, across sizes, dtypes, strides and both passes; the worst first.

Where `plain` has no short form, the peer is the op's reference, computing in float32 or float64.
"""

import itertools
import timeit

import plain
import pytest
import torch
from harness import SWEEP, Timing, torch_contender
from sweep_cases import all_cases

import hoikernels as hk
from hoikernels import reference

DTYPES = torch.float32, torch.float64, torch.bfloat16


def strided(tensor):
    """The same values, as a slice of longer rows."""
    return torch.cat([tensor, tensor[..., :1]], -1)[..., :-1]


def seconds(run, device):
    def batch(calls):
        timer = timeit.default_timer()
        for _ in range(calls):
            run()
        if device == "cuda":
            torch.cuda.synchronize()
        return (timeit.default_timer() - timer) / calls

    first = batch(1)  # may pay for memory that the process has never touched
    return min(batch(int(0.002 / first) + 1) for _ in range(5 if first < 0.1 else 1))


@pytest.fixture(scope="module", autouse=True)
def lazy_imports():
    """torch loads some modules on their first use."""
    x = torch.ones(1, requires_grad=True)
    torch.autograd.grad(x.sin(), x, x)
    torch.func.grad(torch.sum)(x)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("case", all_cases(), ids=lambda case: f"{case.op}-{case.size}")
def test_sweep(case, device, monkeypatch):
    options = {k: v.to(device) if hasattr(v, "to") else v for k, v in case.options.items()}
    functions = getattr(hk, case.op), getattr(plain, case.op, None) or getattr(reference, case.op)
    for dtype, stride, backward in itertools.product(DTYPES, (False, True), (False, True)):
        working = torch.promote_types(dtype, torch.float32)
        monkeypatch.setattr(reference.common, "WORKING_DTYPE", working)
        inputs = [tensor.to(device, dtype) for tensor in case.tensors]
        inputs = [strided(tensor) for tensor in inputs] if stride else inputs
        runs = [
            torch_contender("", lambda *x, f=f: f(*x, **options), backward).prepare(*inputs)
            for f in functions
        ]
        form = [str(dtype).removeprefix("torch."), *["strided"] * stride, *["backward"] * backward]
        label = f"{device} {case.size}, {', '.join(form)}"
        SWEEP.append(Timing(case.op, label, *(seconds(run, device) for run in runs)))
