"""The example of Gauss-Newton on a pose graph."""

import pose_graph
import torch
from torch.testing import assert_close

import hoikernels as hk


def test_exact_measurements_give_back_the_path_from_a_bad_guess():
    truth = pose_graph.synthetic_path(150)
    twists = 0.1 * torch.randn(150, 6, dtype=torch.float64)
    guess = torch.cat([truth[:1], hk.se3_compose(truth, hk.se3_exp(twists, "tq"))[1:]])
    found = pose_graph.gauss_newton(guess, pose_graph.measure(truth, noise=0))
    assert_close(hk.se3_distance(found, truth), torch.zeros(150).double(), rtol=0, atol=1e-9)


def test_a_real_trajectory_loses_most_of_its_drift(real_data):
    truth = pose_graph.read_trajectory(real_data / "lie" / "freiburg1_xyz-groundtruth.txt")
    before, after = pose_graph.position_errors(truth[::5])
    assert after < before / 5
