"""Batches past 65,535, and tensors past 2^31 elements. The latter need about 10 GB of memory."""

import os

import pytest
import torch
from torch.testing import assert_close

import hoikernels as hk
from hoikernels import reference

huge = pytest.mark.skipif(
    not os.environ.get("HOIKERNELS_HUGE_TESTS"), reason="HOIKERNELS_HUGE_TESTS is not set"
)


def test_more_graphs_than_a_cuda_grid_has_rows(torch_device):
    weights, nodes = torch.randn(2, 70_000, 2, 2, device=torch_device)
    boxes = torch.cat([weights, weights + 1 + nodes.abs()], -1).double()
    for op, arguments in (
        ("propagate", (weights, nodes, None, "softmax")),
        ("edge_concat", (weights, nodes)),
        ("attend", (weights.double(), nodes.double(), boxes)),
        ("box_pair_features", (boxes, torch.tensor([9, 9]))),
        ("dtw_matrix", (weights, nodes[:2])),
    ):
        assert_close(getattr(hk, op)(*arguments), getattr(reference, op)(*arguments))


@huge
def test_poses(torch_device):
    twists = torch.zeros(2**27 + 5, 6, dtype=torch.bfloat16, device=torch_device)
    twists[-9:] = torch.rand(9, 6)
    poses = hk.se3_exp(twists)
    assert torch.equal(poses[-9:], hk.se3_exp(twists[-9:]))
    assert torch.equal(hk.se3_log(poses)[-9:], hk.se3_log(poses[-9:]))


@huge
def test_edges(torch_device):
    nodes = torch.randn(33, 256, 1024, dtype=torch.bfloat16, device=torch_device)
    weights = nodes[..., :256]
    edges = hk.edge_sum(nodes, nodes)
    assert edges.numel() > 2**31
    assert torch.equal(edges[-1:], hk.edge_sum(nodes[-1:], nodes[-1:]))
    assert_close(hk.aggregate(weights, edges)[-1:], hk.aggregate(weights[-1:], edges[-1:]))
    del edges
    edges = hk.edge_concat(nodes[..., :512], nodes[..., 512:])
    assert torch.equal(edges[-1, -1, -1], nodes[-1, -1])


@huge
def test_box_pairs(torch_device):
    boxes = torch.rand(6000, 100, 4, dtype=torch.bfloat16, device=torch_device).cumsum(-1)
    features = hk.box_pair_features(boxes, (4, 4))
    assert features.numel() > 2**31
    assert torch.equal(features[-1:], hk.box_pair_features(boxes[-1:], (4, 4)))


@huge
def test_pairs_of_series(torch_device):
    index = torch.arange(70_000.0, device=torch_device)
    series = index[:, None, None].expand(-1, 2, 1)
    costs = hk.dtw_matrix(series, series[:30_700])
    assert costs.numel() > 2**31
    for row in (0, 34_567, 69_999):
        assert_close(costs[row], 2 * (row - index[:30_700]).square())


@huge
def test_a_network_on_each_edge(torch_device):
    def small(*shape):
        return torch.randn(shape, dtype=torch.bfloat16, device=torch_device)

    nodes, layers = small(65, 256, 512), (small(2, 512), small(2), small(1, 2), small(1))
    edges = hk.edge_sum(nodes, nodes)
    assert edges.numel() > 2**31
    found = []
    for p, e in (nodes, edges), (nodes[-1:], edges[-1:]):
        logits = hk.edge_mlp(p.requires_grad_(), p, e, *layers)
        found.append([logits[-1], torch.autograd.grad(logits.sum(), p)[0][-1]])
    assert_close(*found)


@huge
def test_union_boxes(torch_device):
    features = torch.randn(2, 1024, 3, 3, dtype=torch.bfloat16, device=torch_device)
    boxes = torch.rand(2, 129, 4, device=torch_device).cumsum(-1)
    pooled = hk.union_roi_align(features, boxes, 8)
    assert pooled.numel() > 2**31
    assert torch.equal(pooled[1:, -3:, -3:], hk.union_roi_align(features[1:], boxes[1:, -3:], 8))
