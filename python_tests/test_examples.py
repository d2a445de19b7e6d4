import pytest
import torch
from inverse_kinematics import hand_pose, solve
from pairwise_attention import FusedPairwiseAttention, PairwiseAttention
from pose_graph import dead_reckoning, synthetic_path
from torch.testing import assert_close
from trajectory_error import absolute_error, relative_error

import hoikernels as hk
from hoikernels.checks.boxes import random_boxes


def assert_equal_layers(plain, fused, x, plain_input, fused_input):
    fused.load_state_dict(plain.state_dict())
    found = []
    for layer, other in (plain, plain_input), (fused, fused_input):
        y = layer.to(x)(x.requires_grad_(), other)
        found.append([y, *torch.autograd.grad(y.sin().sum(), [x, *layer.parameters()])])
    assert_close(*found, rtol=0, atol=1e-11)


def test_the_fused_pairwise_attention_equals_the_plain_one(torch_device):
    pairs = hk.box_pair_features(random_boxes(2, 7, spread=9).to(torch_device), (16, 16))
    x = torch.randn(2, 7, 12).to(pairs)
    assert_equal_layers(PairwiseAttention(12), FusedPairwiseAttention(12), x, pairs, pairs)


def test_inverse_kinematics_reaches_its_goals():
    goals = hand_pose(torch.randn(50, 7, dtype=torch.float64))
    found = solve(goals, torch.full((50, 7), 0.3, dtype=torch.float64))
    assert (hk.se3_distance(hand_pose(found), goals) < 1e-6).float().mean() >= 0.9
    upright = hand_pose(torch.zeros(7, dtype=torch.float64))
    assert_close(upright, upright.new_tensor([0, 0, 1.27, 0, 0, 0, 1]))


def test_trajectory_errors_ignore_the_frame_and_measure_the_rest():
    truth = synthetic_path(200)
    moved = hk.se3_compose(hk.se3_exp(torch.randn(6, dtype=torch.float64), "tq"), truth)
    assert max(absolute_error(truth, moved), *relative_error(truth, moved, 7)) < 1e-12

    larger = moved * moved.new_tensor([3, 3, 3, 1, 1, 1, 1])
    spread = float(truth[:, :3].var(0, correction=0).sum().sqrt())
    assert absolute_error(truth, larger) == pytest.approx(2 * spread)
    assert absolute_error(truth, larger, scale=True) < 1e-12

    slip = hk.se3_exp(truth.new_tensor([0, 0, 0.02, 0, 0, 0.01]), "tq")
    drifting = dead_reckoning(
        truth[0], hk.se3_compose(hk.se3_relative(truth[:-1], truth[1:]), slip)
    )
    assert relative_error(truth, drifting) == pytest.approx((0.02, 0.01))
