"""Calls that take lengths, counts or sizes as Python values, which must reach the device."""

import torch

import hoikernels as hk


def calls(device):
    """Each is a function of one tensor, with that tensor."""
    torch.manual_seed(0)
    boxes, series = torch.rand(5, 4).cumsum(1).to(device), torch.randn(2, 5, 3).to(device)
    poses, maps = hk.se3_exp(torch.randn(2, 5, 6)).to(device), torch.randn(2, 3, 6, 6).to(device)
    complete = hk.Graph.complete([2, 3], device)
    indexed = hk.Graph.from_edge_index(torch.tensor([[0, 3], [1, 4]]).to(device), 5)
    lengths = {"x_lengths": [5, 2], "y_lengths": torch.tensor([3, 4], dtype=torch.int32)}
    return {
        "one image size": (lambda x: hk.box_pair_features(x[None], (48, 64)), boxes),
        "image sizes": (lambda x: hk.box_pair_features(x, [(4, 6), (8, 5)], complete), boxes),
        "roi counts": (lambda x: hk.union_roi_align(x, boxes, 2, indexed, counts=[2, 3]), maps),
        "graph counts": (
            lambda x: hk.edge_sum(x, x, graph=hk.Graph.complete([2, 3], device)),
            boxes,
        ),
        "bipartite counts": (
            lambda x: hk.edge_sum(x, x, graph=hk.Graph.bipartite([2, 3], [4, 1], device)),
            boxes,
        ),
        "resampling": (lambda x: hk.se3_resample(x, 4, [5, 2]), poses),
        "dtw": (lambda x: hk.dtw(x, 2 * x, **lengths), series),
        "dtw matrix": (lambda x: hk.dtw_matrix(x, 2 * x, **lengths), series),
        "cosine": (lambda x: hk.dtw(x, x + 1, cost="cosine", **lengths), series),
        "divergence": (lambda x: hk.soft_dtw_divergence(x, 2 * x, **lengths), series),
        "alignment": (lambda x: hk.dtw_alignment(x, 2 * x, gamma=1.0, **lengths), series),
        "list of series": (lambda x: hk.dtw_matrix([x[0], x[1, :2]]), series),
        "bones": (lambda x: hk.bone_pairs(x, [(0, 1), (1, 2)]), series),
    }


NAMES = list(calls(torch.device("cpu")))
