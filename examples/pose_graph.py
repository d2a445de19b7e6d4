"""Gauss-Newton on a pose graph, with Jacobians from `torch.func`.

    python examples/pose_graph.py [TRAJECTORY]

The trajectory is a text file in TUM's format, `time tx ty tz qx qy qz qw` on each line. Without
one, a synthetic path is used. Either way the measurements are synthetic: the true relative poses,
with noise. Poses are `[..., 7]` throughout.
"""

import sys
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import spsolve
from torch import Tensor

import hoikernels as hk


class PoseGraph(NamedTuple):
    edges: Tensor  # [E, 2]: the poses a and b that each measurement joins
    measured: Tensor  # [E, 7]: b as seen from a


def residual(steps: Tensor, a: Tensor, b: Tensor, measured: Tensor) -> Tensor:
    """The error [6] of one edge, once its two poses have moved by the twists in `steps` [12]."""
    a = hk.se3_compose(a, hk.se3_exp(steps[..., :6], "tq"))
    b = hk.se3_compose(b, hk.se3_exp(steps[..., 6:], "tq"))
    return hk.se3_log(hk.se3_relative(measured, hk.se3_relative(a, b)))


def gauss_newton(poses: Tensor, graph: PoseGraph, iterations: int = 5) -> Tensor:
    """The poses [N, 7] with the least sum of squared errors. The first stays where it is."""
    count = len(graph.edges)
    at_rest = poses.new_zeros(count, 12)
    rows = torch.arange(6 * count).view(count, 6, 1).expand(count, 6, 12).flatten()
    columns = (6 * graph.edges[..., None] + torch.arange(6)).view(count, 1, 12)
    places = rows.numpy(), columns.expand(count, 6, 12).flatten().numpy()
    for _ in range(iterations):
        inputs = at_rest, *poses[graph.edges].unbind(1), graph.measured
        blocks = torch.vmap(torch.func.jacrev(residual))(*inputs)  # [E, 6, 12]
        jacobian = sparse.csc_array((blocks.flatten().numpy(), places))[:, 6:]
        errors = residual(*inputs).flatten().numpy()
        step = spsolve(jacobian.T @ jacobian, -jacobian.T @ errors)
        twists = torch.from_numpy(np.pad(step, (6, 0))).view(-1, 6)
        poses = hk.se3_compose(poses, hk.se3_exp(twists, "tq"))
    return poses


def synthetic_path(count: int) -> Tensor:
    """Three turns of a rising, swaying circle."""
    angles = torch.linspace(0, 6 * torch.pi, count, dtype=torch.float64)[:, None]
    screw = angles * torch.tensor([1, 0, 0.05, 0, 0, 1])
    sway = (5 * angles).sin() * torch.tensor([0, 0.1, 0, 0.2, 0, 0])
    return hk.se3_compose(hk.se3_exp(screw, "tq"), hk.se3_exp(sway, "tq"))


def measure(
    truth: Tensor, spans: tuple[int, ...] = (1, 10, 100), noise: float = 0.003
) -> PoseGraph:
    """Noisy measurements between all poses that are one of `spans` apart, odometry first."""
    index = torch.arange(len(truth))
    edges = torch.cat([torch.stack([index[:-span], index[span:]], 1) for span in spans])
    errors = hk.se3_exp(noise * torch.randn(len(edges), 6, dtype=truth.dtype), "tq")
    return PoseGraph(edges, hk.se3_compose(hk.se3_relative(*truth[edges].unbind(1)), errors))


def dead_reckoning(start: Tensor, odometry: Tensor) -> Tensor:
    return hk.se3_chain(torch.cat([start[None], odometry]))


def position_errors(truth: Tensor) -> tuple[float, float]:
    """The root mean square error of the positions: from odometry alone, and optimised."""
    graph = measure(truth)
    guess = dead_reckoning(truth[0], graph.measured[: len(truth) - 1])
    before, after = (
        float((poses - truth)[:, :3].square().sum(1).mean().sqrt())
        for poses in (guess, gauss_newton(guess, graph))
    )
    return before, after


def read_trajectory(path: str) -> Tensor:
    return hk.se3_nearest(torch.from_numpy(np.loadtxt(path, usecols=range(1, 8))))


if __name__ == "__main__":
    torch.manual_seed(0)
    path = read_trajectory(sys.argv[1]) if sys.argv[1:] else synthetic_path(1000)
    print(
        "Error of the positions: {:.4f} from odometry, {:.4f} optimised".format(
            *position_errors(path)
        )
    )
