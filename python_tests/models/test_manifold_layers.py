"""Each stage of the manifold network on its own."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from torch.testing import assert_close

import hoikernels as hk
from hoikernels import nn
from hoikernels.data import synthetic_clips
from hoikernels.nn import SoftDTWLoss
from hoikernels.nn.manifold.group_blocks import GroupPooling
from hoikernels.nn.manifold.views import fourier_pyramid

DATA = synthetic_clips(1, 1)
BONES, HIPS = DATA.skeleton.bones, DATA.skeleton.hips


def packed(*clips):
    lengths = [len(clip) for clip in clips]
    return nn.PackedClips.of(nn.normalize_clips(torch.cat(clips), lengths, BONES, HIPS), lengths)


def turns(*angles):
    """Quaternions about z."""
    return hk.so3_exp(torch.stack(angles)[..., None] * torch.eye(3)[2], "q")


def test_normalisation_removes_position_size_and_view():
    joints = DATA.clips[0].joints
    moved = 100 * joints @ hk.so3_exp(torch.tensor([0, 2.0, 0])) + torch.tensor([30.0, -20, 10])
    assert_close(*packed(joints, moved).joints.chunk(2), rtol=0, atol=1e-4)


@pytest.mark.parametrize("frames", [1, 7, 100])
def test_curves_are_bone_pairs_resampled_along_geodesics(frames):
    clips = packed(DATA.clips[0].joints, DATA.clips[1].joints[:1], DATA.clips[2].joints)
    curves = nn.BonePairCurves(BONES, frames)
    curves.fit(clips)
    options = {"output": "tq", "origin": "end", "ordered": False, "world": True}
    for curve, joints in zip(
        curves(clips), clips.joints.split(clips.lengths.tolist()), strict=True
    ):
        poses = hk.bone_pairs(joints[None], BONES, directions=curves.mean_directions, **options)
        assert hk.se3_distance(curve, hk.se3_resample(poses, frames)[0]).max() < 1e-4


@pytest.mark.parametrize("pooling", ["mean", "largest"])
def test_the_blocks_learn_and_stay_on_the_group(pooling):
    blocks = torch.nn.Sequential(nn.SpatialBlock(3, pooling), nn.TemporalBlock(3, pooling))
    poses = hk.se3_exp(torch.randn(2, 5, 3, 6) / 5, "tq")
    optimizer, losses = torch.optim.Adam(blocks.parameters(), 0.1), []
    for _ in range(20):
        optimizer.zero_grad()
        losses.append((hk.se3_log(blocks(poses)) - 1).square().mean())
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0] / 2
    assert blocks(poses).shape == (2, 3, 3, 7)
    for pose in (
        blocks(poses),
        blocks[0].first.weight,
        blocks[0].second.weight,
        blocks[1].map.weight,
    ):
        assert (pose[..., 3:].norm(dim=-1) - 1).abs().max() < 1e-5


@pytest.mark.parametrize(("pooling", "angle"), [("mean", -0.3), ("largest", -1.0)])
def test_pooling(pooling, angle):
    def pose(angle):
        return hk.se3_exp(angle * torch.eye(6)[5:], "tq")

    assert_close(GroupPooling(1, pooling)(pose(0.4), pose(-1.0)), pose(angle))


def test_a_mean_curve_keeps_a_peak_that_comes_at_different_times():
    times = torch.arange(24.0)
    peaks = turns(*((-((times - peak) ** 2) / 4).exp() for peak in (8, 12, 16)))[:, :, None]
    assert hk.so3_log(nn.mean_curve(peaks, 4), layout="q").max() > 0.8  # a plain mean has 0.35


def test_unrolling_keeps_distances_to_the_mean_and_finds_the_closest_mean():
    ramp = torch.linspace(0, 2, 10)
    curves = turns(ramp, -ramp)[:, None, :, None].repeat(1, 4, 1, 1, 1)
    curves = hk.so3_compose(curves, hk.so3_exp(torch.randn(2, 4, 10, 1, 3) / 20, "q"), layout="q")
    unrolling = nn.Unrolling(10, 1, means=2)
    for mean, members in enumerate(curves):
        unrolling.fit(members, mean)
    flat = unrolling(curves.flatten(0, 1))
    assert torch.equal(flat, unrolling(curves.flatten(0, 1), torch.arange(8) // 4))
    mean = unrolling.rolled[1:, ..., :4]
    distances = hk.so3_distance(curves[1], mean, layout="q")
    assert_close((flat[4:] - unrolling(mean)).norm(dim=-1), distances)


def test_a_subgraph_holds_each_clip_once_and_no_barred_one():
    neighbours = torch.tensor([[1, 2], [0, 2], [3, 1], [2, 4], [3, 2]])
    costs = torch.tensor([[torch.inf, 1, 2, 5, 6]])
    nodes, present, adjacency = nn.pivot_subgraphs(costs, neighbours, first=2, second=2, joined=2)
    assert nodes.tolist() == [[1, 2, 0, 2, 3, 1]]
    assert present.tolist() == [[True, True, False, False, True, False]]
    kept = adjacency[0][present[0]][:, present[0]]
    assert kept.tolist() == [[0, 1, 0], [0.5, 0, 0.5], [0, 1, 0]]


def test_the_gcn_passes_messages_along_edges_only():
    neighbours = torch.tensor([[1], [0], [3], [2]])
    graphs = nn.pivot_subgraphs(torch.arange(4.0)[None], neighbours, 4, 0, 1)
    features = torch.randn(1, 4, 3, requires_grad=True)
    nn.LinkGCN(3).eval()(features, graphs)[0, 0].backward()
    assert features.grad[0].any(1).tolist() == [True, True, False, False]


@pytest.mark.parametrize(
    ("largest", "sizes"),
    [(7, [7]), (5, [5, 2]), (3, [3, 2, 2]), (2, [2, 2, 2, 1]), (1, [2, 1, 1, 1, 1, 1])],
)
def test_the_threshold_rises_only_in_clusters_that_are_too_large(largest, sizes):
    chain = torch.tensor([1, 2, 3, 4, 5, 6, 5])[:, None]
    weights = torch.tensor([0.99, 1, 0.85, 0.95, 0.6, 0.9, 0])[:, None]
    assert nn.propagate_labels(chain, weights, largest).bincount().tolist() == sizes


@given(st.integers(1, 60), st.integers(0, 99))
def test_clusters_of_any_size_are_connected_components(count, seed):
    torch.manual_seed(seed)
    neighbours, weights = torch.randint(count, (count, 2)), torch.rand(count, 2)
    matrix = torch.zeros(count, count).scatter_add(1, neighbours, (weights > 0.5).float())
    expected = torch.tensor(connected_components(matrix.numpy(), directed=False)[1])
    found = nn.propagate_labels(neighbours, weights, count)
    assert torch.equal(found[:, None] == found, expected[:, None] == expected)


def test_a_cluster_takes_its_commonest_class():
    clusters, classes = torch.tensor([0, 0, 0, 1, 1, 2]), torch.tensor([0, 3, 0, 1, 2, 3])
    assert nn.name_clusters(clusters, classes).tolist() == [0, 0, 0, 1, 2, 3]


def test_the_ridge_needs_no_definite_kernel_and_fits_in_blocks():
    distances, classes = 2 * torch.rand(12, 12), torch.arange(12) % 3
    whole, parts = nn.LandmarkRidge(12, 3), nn.LandmarkRidge(12, 3)
    whole.fit([(distances, classes)])
    parts.fit(zip(distances.split(5), classes.split(5), strict=True))
    assert_close(whole(distances), parts(distances))
    assert torch.equal(whole(distances).argmax(1), classes)


def test_the_dtw_loss_keeps_the_lengths_that_it_was_made_with():
    x, y = torch.randn(2, 1, 5, 3)
    assert_close(SoftDTWLoss(x_lengths=[2])(x, y, y_lengths=[3]), SoftDTWLoss()(x[:, :2], y[:, :3]))


def test_the_fourier_pyramid_is_that_of_the_ffts():
    series = torch.randn(3, 32, 5)
    spectra = [
        torch.fft.rfft(part, dim=1, norm="forward")[:, : 8 // level] / level**0.5
        for level in (1, 2, 4)
        for part in series.chunk(level, 1)
    ]
    found = fourier_pyramid(series, nn.MotionViews([(0, 1)], 2).fourier)
    assert_close(found, (torch.cat(spectra, 1).abs() / 0.02).log1p())
