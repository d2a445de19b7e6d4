import pytest
import torch
from torch.testing import assert_close

import hoikernels as hk
from hoikernels import reference
from hoikernels.checks.boxes import random_boxes
from hoikernels.checks.trial import assert_match, results

OPTIONS = [
    {},
    {"aligned": True},
    {"sampling_ratio": 2, "aligned": True},
    {"sampling_ratio": 3},
    {"position_sensitive": True},
    {"position_sensitive": True, "sampling_ratio": 2},
]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_it_matches_torchvision(options, torch_device):
    ops = pytest.importorskip("torchvision.ops")
    features = torch.randn(2, 12, 11, 14, dtype=torch.float64, device=torch_device)
    boxes = (4 * random_boxes(2, 6, spread=16) - 12).to(torch_device)
    a, b = boxes[:, :, None], boxes[:, None]
    unions = torch.cat([a[..., :2].minimum(b[..., :2]), a[..., 2:].maximum(b[..., 2:])], -1)
    theirs = dict(options, spatial_scale=0.25)
    pool = ops.ps_roi_align if theirs.pop("position_sensitive", False) else ops.roi_align

    def ours(x):
        return hk.union_roi_align(x, boxes, (2, 3), spatial_scale=0.25, **options).flatten(0, 2)

    expected = results(lambda x: pool(x, list(unions.flatten(1, 2)), (2, 3), **theirs), [features])
    assert_match(results(ours, [features]), expected)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
def test_few_boxes_on_a_large_map(layout, options, device):
    features = torch.randn(2, 22, 13, 19, dtype=torch.float64).to(device, memory_format=layout)
    boxes = random_boxes(2, 2, spread=12).to(device)
    found, expected = (
        results(lambda x, op=op: op.union_roi_align(x, boxes, (2, 1), **options), [features])
        for op in (hk, reference)
    )
    assert_match(found, expected)


def test_a_ramp_pools_to_the_centres_of_the_bins(device):
    ramp = (torch.arange(20.0) + 100 * torch.arange(16.0)[:, None])[None, None].to(device)
    boxes = torch.tensor([[[2.0, 3, 6, 5], [10, 1, 14, 9]]], device=device)
    pooled = hk.union_roi_align(ramp, boxes, (2, 3), aligned=True)[0, 0, 1, 0].cpu()
    assert_close(pooled, torch.tensor([3.5, 7.5, 11.5]) + 100 * torch.tensor([[2.5], [6.5]]))


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_empty_huge_distant_and_nan_boxes(options, device):
    boxes = [[3, 3, 3, 3], [-1e3, -1e3, 1e3, 1e3], [50, 50, 60, 60], [-9, -9, -5, -5], [5, 4, 2, 1]]
    boxes = torch.tensor([[*boxes, [0, 0, torch.nan, 1], [0, 0, 1e30, 1]]], device=device).double()
    features = torch.randn(1, 4, 5, 6, device=device).double()
    found, expected = (op.union_roi_align(features, boxes, 2, **options) for op in (hk, reference))
    assert found[0, :5, :5].isfinite().all()
    assert found[0, 5:].isnan().all()
    assert_close(found[0, :5, :5], expected[0, :5, :5])
    assert expected[0, 5:].isnan().all()


def test_chosen_pairs_across_images_and_more_bins_than_a_tile(device):
    features, boxes = torch.randn(3, 2, 9, 9).double(), random_boxes(7, spread=6)
    index = torch.tensor([[0, 1, 1, 1, 4, 6, 5, 0, 3], [1, 0, 0, 1, 6, 4, 3, 0, 5]])
    graph = hk.Graph.from_edge_index(index.to(device), 7)

    def pooled(op):
        options = {"graph": graph, "counts": [3, 0, 4]}
        return results(
            lambda x: op.union_roi_align(x, boxes.to(device), (9, 8), **options),
            [features.to(device)],
        )

    assert_match(pooled(hk), pooled(reference))


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({}, "give the boxes of each image as counts"),
        ({"counts": [1, 1]}, "counts: expected a sum of 3, got 2"),
        ({"counts": [4, -1]}, "counts: expected counts of at least 0"),
        ({"counts": [1, 2], "position_sensitive": True}, "divide among the 4 bins"),
    ],
)
def test_bad_options_are_named(options, complaint):
    graph = hk.Graph.from_edge_index(torch.tensor([[0], [1]]), 3)
    with pytest.raises(ValueError, match=complaint):
        hk.union_roi_align(torch.zeros(2, 6, 4, 4), torch.zeros(3, 4), 2, graph, **options)
