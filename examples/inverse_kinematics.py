"""Inverse kinematics of a robot arm, for many goals at once, by Levenberg-Marquardt.

    python examples/inverse_kinematics.py

The arm and its goals are synthetic. Each joint turns about one axis.
"""

import torch
from torch import Tensor

import hoikernels as hk

AXES = torch.eye(3, dtype=torch.float64)[[2, 1, 2, 1, 2, 1, 2]]  # of the joints, from the base
LINK_LENGTHS = torch.tensor([0.15, 0.19, 0.21, 0.19, 0.21, 0.19, 0.13], dtype=torch.float64)


def hand_pose(angles: Tensor) -> Tensor:
    """Forward kinematics: joint angles [..., 7] to the pose of the last link, [..., 7] as "tq"."""
    turns = hk.so3_exp(angles[..., None] * AXES, "q")
    offsets = torch.nn.functional.pad(LINK_LENGTHS[:, None], (2, 0)).expand_as(turns[..., :3])
    return hk.se3_chain(torch.cat([offsets, turns], -1))[..., -1, :]


def residual(angles: Tensor, goal: Tensor) -> Tensor:
    """The twist [..., 6] from the goal to the hand."""
    return hk.se3_log(hk.se3_relative(goal, hand_pose(angles)))


def solve(goals: Tensor, angles: Tensor, iterations: int = 40) -> Tensor:
    """Joint angles [N, 7] that bring the hand to the goals [N, 7], from a guess at them."""
    jacobians = torch.vmap(torch.func.jacrev(residual))
    for _ in range(iterations):
        error, jacobian = residual(angles, goals)[..., None], jacobians(angles, goals)
        # Damping by the error keeps steps short far away, and at a singular posture.
        damping = (0.1 * error.square().sum(1, keepdim=True) + 1e-9) * torch.eye(6)
        step = jacobian.mT @ torch.linalg.solve(jacobian @ jacobian.mT + damping, error)
        angles = angles - step[..., 0]
    return angles


if __name__ == "__main__":
    torch.manual_seed(0)
    goals = hand_pose(torch.randn(1000, 7, dtype=torch.float64))
    found = solve(goals, torch.full((1000, 7), 0.3, dtype=torch.float64))
    reached = hk.se3_distance(hand_pose(found), goals) < 1e-6
    print(f"Reached {int(reached.sum())} of {len(goals)} goals")
