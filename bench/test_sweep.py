"""Every op beside eager PyTorch, across sizes, dtypes, strides and both passes; the worst first.

Where `plain` has no short form, the op's reference stands in, in float32 or float64. Those
ops are reported apart. For sums over sparse graphs, the faster of `plain` and `packed` counts.
"""

import itertools
import timeit
from functools import partial

import packed
import plain
import pytest
import torch
from harness import SWEEP, Timing, assert_agree, torch_contender
from sweep_cases import all_cases

import hoikernels as hk
from hoikernels import reference

DTYPES = torch.float32, torch.float64, torch.bfloat16
# Their peers' gradients differ in the directions that leave the group.
OFF_THE_GROUP = ("so3_inverse", "so3_relative", "se3_compose", "se3_inverse", "se3_relative")


def strided(tensor):
    """The same values, as a slice of longer rows."""
    return torch.cat([tensor, tensor[..., :1]], -1)[..., :-1]


def bag_peers(case, options):
    if case.op not in ("aggregate", "propagate") or options["graph"] is None:
        return []
    edges = packed.SortedEdges.of(options["graph"], *case.tensors[0].shape[1:])
    if "normalize" not in options:
        return [partial(getattr(packed, case.op), edges=edges)]
    if case.op == "propagate":
        return [lambda *inputs: packed.softmax_propagate(*inputs, edges).flatten(1)]
    return []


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
    ops = getattr(hk, case.op), getattr(plain, case.op, None) or getattr(reference, case.op)
    functions = [*(partial(op, **options) for op in ops), *bag_peers(case, options)]
    for dtype, stride, backward in itertools.product(DTYPES, (False, True), (False, True)):
        working = torch.promote_types(dtype, torch.float32)
        monkeypatch.setattr(reference.common, "WORKING_DTYPE", working)
        inputs = [tensor.to(device, dtype) for tensor in case.tensors]
        inputs = [strided(tensor) for tensor in inputs] if stride else inputs
        # embedding_bag has no gradient for bfloat16 weights on a GPU.
        usable = functions[:2] if device == "cuda" and dtype == torch.bfloat16 else functions
        runs = [torch_contender("", f, backward).prepare(*inputs) for f in usable]
        # In narrow dtypes, and most of all in their gradients, the peers lose too much to compare.
        if dtype == torch.float64 and not (backward and case.op in OFF_THE_GROUP):
            for run in runs[1:]:
                assert_agree(run(), runs[0](), 1e-5)
        form = [str(dtype).removeprefix("torch."), *["strided"] * stride, *["backward"] * backward]
        label = f"{device} {case.size}, {', '.join(form)}"
        ours, *theirs = (seconds(run, device) for run in runs)
        SWEEP.append(Timing(case.op, label, ours, min(theirs), not hasattr(plain, case.op)))
