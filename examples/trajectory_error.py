"""The absolute and the relative error of an estimated trajectory (ATE and RPE).

    python examples/trajectory_error.py [TRUTH ESTIMATE]

Both are text files in TUM's format, `time tx ty tz qx qy qz qw`, with a line for each of the same
moments. Without them, a synthetic path and a drifting copy of it are used.
"""

import sys

import torch
from pose_graph import dead_reckoning, measure, read_trajectory, synthetic_path
from torch import Tensor

import hoikernels as hk


def root_mean_square(vectors: Tensor) -> float:
    return float(vectors.square().sum(-1).mean().sqrt())


def absolute_error(truth: Tensor, estimate: Tensor, scale: bool = False) -> float:
    """Between the positions of poses [N, 7], once the estimate is moved onto the truth.

    Set `scale` for an estimate whose unit of length is unknown, as from a single camera.
    """
    pose, factor = hk.se3_align(estimate[:, :3], truth[:, :3], scale=scale)
    return root_mean_square(hk.se3_act(pose, factor * estimate[:, :3]) - truth[:, :3])


def relative_error(truth: Tensor, estimate: Tensor, span: int = 1) -> tuple[float, float]:
    """Between the motions over `span` poses: in translation, and in rotation as radians."""
    motions = (hk.se3_relative(poses[:-span], poses[span:]) for poses in (truth, estimate))
    errors = hk.se3_relative(*motions)
    turns = hk.so3_log(errors[:, 3:], layout="q")
    return root_mean_square(errors[:, :3]), root_mean_square(turns)


if __name__ == "__main__":
    torch.manual_seed(0)
    if sys.argv[1:]:
        truth, estimate = map(read_trajectory, sys.argv[1:])
    else:
        truth = synthetic_path(1000)
        estimate = dead_reckoning(truth[0], measure(truth, spans=(1,)).measured)
    print(f"Absolute error: {absolute_error(truth, estimate):.4f}")
    print("Relative error: {:.4f}, and {:.4f} radians".format(*relative_error(truth, estimate)))
