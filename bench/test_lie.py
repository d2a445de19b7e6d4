import itertools
from functools import partial

import torch
import torch_lie
from harness import (
    OURS,
    Contender,
    Workload,
    assert_agree,
    every_contender,
    measure,
    torch_contender,
)

import hoikernels as hk

COUNTS = {"cpu": (1000, 1_000_000), "cuda": (1000, 4_000_000)}


def twists(count):
    return torch.randn(count, 6, generator=torch.Generator().manual_seed(0)).clamp(-1.5, 1.5)


def kornia_exp(twist):
    from kornia.geometry.liegroup import Se3

    return Se3.exp(twist).matrix()


def kornia_log(pose):
    from kornia.geometry.liegroup import Se3

    return Se3.from_matrix(pose).log()


def agree_along_the_group(theirs, ours):
    """Logs may differ off the group, so their gradients are compared as gradients by a twist."""
    twist = twists(len(ours[0])).to(ours[0]).requires_grad_()
    assert_agree(*(torch.autograd.grad(hk.se3_exp(twist), twist, grad) for grad in (theirs, ours)))


def workload(device, count, op, backward):
    exp = op == "se3_exp"
    options = {"backward": backward}
    if backward and not exp:
        options["agree"] = agree_along_the_group
    # On a GPU a small call is all overhead, so the cheapest built-in op is its measure.
    floor = [
        Contender(
            "torch.sin", lambda x: lambda: [x.sin()], devices=("cuda",), agree=lambda *_: None
        )
    ]
    values = 22 + backward * (22 + (6 if exp else 16))
    return Workload(
        f"{op}{' with backward' * backward}, {count:,} poses",
        device,
        lambda: [twists(count) if exp else hk.se3_exp(twists(count))],
        [
            torch_contender(OURS, getattr(hk, op), **options),
            torch_contender("compiled torch", getattr(torch_lie, op), compiled=True, **options),
            torch_contender(
                "kornia", kornia_exp if exp else kornia_log, package="kornia", **options
            ),
            *floor * (count == 1000 and not backward),
        ],
        moved_bytes=4 * values * count * (count > 1000),
    )


def quaternion_workload(device, count, op):
    """Its measure is the bandwidth of a copy."""
    exp = op == "se3_exp"
    return Workload(
        f"{op} in the tq layout, {count:,} poses",
        device,
        lambda: [twists(count) if exp else hk.se3_exp(twists(count), "tq")],
        [torch_contender(OURS, partial(hk.se3_exp, layout="tq") if exp else hk.se3_log)],
        moved_bytes=4 * 13 * count,
    )


@every_contender(
    quaternion_workload(device, counts[-1], op)
    for device, counts in COUNTS.items()
    for op in ("se3_exp", "se3_log")
)
def test_quaternions(benchmark, workload, contender):
    measure(benchmark, workload, contender)


@every_contender(
    workload(device, count, op, backward)
    for device, counts in COUNTS.items()
    for count, op, backward in itertools.product(counts, ("se3_exp", "se3_log"), (False, True))
)
def test_lie(benchmark, workload, contender):
    measure(benchmark, workload, contender)
