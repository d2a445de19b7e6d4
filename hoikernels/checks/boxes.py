"""Cases of the ops on pairs of boxes."""

import math
from typing import Any

import torch
from torch import Tensor

import hoikernels as hk
from hoikernels.checks.case import UNEVEN, Arguments, Case, randn
from hoikernels.checks.graph import Shape, graph_shapes


def random_boxes(*shape: int, spread: float) -> Tensor:
    corner = spread * torch.rand(*shape, 2, dtype=torch.float64)
    return torch.cat([corner, corner + 2 + 3 * torch.rand_like(corner)], -1)


def roi_case(kind: str, output_size: Any, **given: Any) -> Case:
    def make(batch: int, width: int, device: torch.device) -> Arguments:
        counts = [3, 1, 0, 2, 4][:batch]
        options = {"output_size": output_size, "spatial_scale": 0.5, **given}
        receivers: Shape = (batch, 3)
        senders: Shape = (batch, 2)
        if kind == "complete":
            options["graph"], receivers = hk.Graph.complete(counts, device), (sum(counts),)
        elif kind == "bipartite":
            options["graph"] = hk.Graph.bipartite(counts, counts[::-1], device)
            receivers = senders = (sum(counts),)
        # Eighths keep their value in every dtype. Some boxes leave the map, and one starts on it.
        for key, shape in [("boxes", receivers), ("sender_boxes", senders)][
            : 1 + (kind == "bipartite")
        ]:
            boxes = (8 * random_boxes(*shape, spread=16) - 24).round() / 8
            boxes.view(-1, 4)[:1, :2] = 0.25
            options[key] = boxes.to(device)
        bins = math.prod(output_size) if given.get("position_sensitive") else 1
        return [randn(batch, width * bins, *((2, 4) if width <= 4 else (6, 7)))], options

    return Case(f"union_roi_align-{kind}", "union_roi_align", make)


def box_case(kind: str) -> Case:
    def make(batch: int, width: int, device: torch.device) -> Arguments:
        graph, _, nodes, _ = graph_shapes(kind, batch, width, device)
        boxes = random_boxes(*nodes, spread=4)
        sizes = torch.randint(8, 12, (2,) if kind == "indexed" else (batch, 2)).to(device)
        return [boxes], {"image_size": sizes, "graph": graph}

    return Case(f"box_pair_features-{kind}", "box_pair_features", make)


CASES = [
    roi_case("dense", (2, 3), sampling_ratio=2),
    roi_case("dense", 2, sampling_ratio=2).at("uneven", UNEVEN),
    roi_case("complete", 2, aligned=True),
    roi_case("bipartite", (2, 1), position_sensitive=True),
    *map(box_case, ("dense", "complete", "indexed")),
]
