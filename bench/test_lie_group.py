"""The other Lie ops, beside their reference in float32 under torch.compile, and the libraries."""

import itertools

import plain
import torch
from harness import OURS, Workload, every_contender, measure, torch_contender

import hoikernels as hk
from hoikernels import reference

COUNTS = {"cpu": (1000, 1_000_000), "cuda": (1000, 4_000_000)}
BONES = [(joint, joint + 1) for joint in range(5)]


def twists(*batch):
    return torch.rand(*batch, 6) - 0.5


def poses(*batch, layout="4x4"):
    return hk.se3_exp(twists(*batch), layout)


def rotations(*batch):
    return hk.so3_exp(twists(*batch)[..., 3:])


def pypose(function):
    def call(*inputs):
        import pypose

        return function(*(pypose.SE3(x) if x.shape[-1] == 7 else x for x in inputs)).as_subclass(
            torch.Tensor
        )

    return "PyPose", call, "pypose"


def roma(name):
    def call(*inputs):
        import roma

        return getattr(roma, name)(*inputs)

    return "RoMa", call, "roma"


def eager(function):
    return "eager torch", function, None


def kornia_jacobian(rotvec):
    from kornia.geometry.liegroup import So3

    return So3.left_jacobian(rotvec)


# name: (count -> inputs, other arguments, peers)
OPS = {
    "se3_exp to tq": (lambda n: [twists(n)], {"layout": "tq"}, []),
    "se3_log from tq": (lambda n: [poses(n, layout="tq")], {}, [pypose(lambda g: g.Log())]),
    "so3_exp": (lambda n: [twists(n)[:, 3:].clone()], {}, [roma("rotvec_to_rotmat")]),
    "so3_log": (lambda n: [rotations(n)], {}, [roma("rotmat_to_rotvec")]),
    "se3_compose": (lambda n: [poses(n), poses(n)], {}, [eager(torch.matmul)]),
    "se3_compose in tq": (
        lambda n: [poses(n, layout="tq"), poses(n, layout="tq")],
        {},
        [pypose(lambda a, b: a @ b)],
    ),
    "se3_inverse": (lambda n: [poses(n)], {}, []),
    "se3_relative": (lambda n: [poses(n), poses(n)], {}, []),
    "se3_act on clouds": (
        lambda n: [poses(4, 1), torch.randn(4, n // 4, 3)],
        {},
        [eager(plain.se3_act)],
    ),
    "se3_convert to tq": (lambda n: [poses(n)], {"to": "tq"}, []),
    "se3_interpolate": (lambda n: [poses(n), poses(n), torch.rand(n)], {}, []),
    "so3_distance": (
        lambda n: [rotations(n), rotations(n)],
        {},
        [roma("rotmat_geodesic_distance")],
    ),
    "se3_resample": (lambda n: [poses(n // 100, 23, 5)], {"frames": 20}, []),
    "se3_adjoint": (lambda n: [poses(n)], {}, []),
    "so3_jacobian": (
        lambda n: [twists(n)[:, 3:].clone()],
        {},
        [("kornia", kornia_jacobian, "kornia")],
    ),
    "se3_jacobian inverse": (lambda n: [twists(n)], {"inverse": True}, []),
    "so3_nearest": (
        lambda n: [rotations(n) + 0.1 * torch.randn(n, 3, 3)],
        {},
        [roma("special_procrustes")],
    ),
    "so3_mean of 50s": (lambda n: [rotations(n // 50, 50)], {"iterations": 4}, []),
    "bone_pairs": (
        lambda n: [(0.3 * torch.randn(n // 20, 6, 3) + torch.eye(3)[0]).cumsum(1)],
        {"bones": BONES},
        [],
    ),
    "so3_unroll": (lambda n: [rotations(n // 50, 50), hk.so3_roll(rotations(50))], {}, []),
}


def workload(device, count, name, backward):
    make, options, peers = OPS[name]
    op = name.split()[0]

    def referred(*inputs):
        return getattr(reference, op)(*inputs, **options)

    contenders = [
        torch_contender(OURS, lambda *inputs: getattr(hk, op)(*inputs, **options), backward),
        torch_contender("compiled torch", referred, backward, compiled=True),
    ]
    # Off the group each library extends its functions in its own way, so gradients differ.
    contenders += [
        torch_contender(peer, call, package=package)
        for peer, call, package in peers * (not backward)
    ]
    return Workload(
        f"{name}{' with backward' * backward}, {count:,}", device, lambda: make(count), contenders
    )


@every_contender(
    workload(device, *choice)
    for device, counts in COUNTS.items()
    for choice in itertools.product(counts, OPS, (False, True))
)
def test_lie_group(benchmark, workload, contender, monkeypatch):
    monkeypatch.setattr(reference.common, "WORKING_DTYPE", torch.float32)
    measure(benchmark, workload, contender)
