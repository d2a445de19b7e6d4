"""Cases of GPNN's update, and of all its rounds."""

import torch
from torch import Tensor

from hoikernels.checks.case import UNEVEN, Arguments, Case, randn
from hoikernels.checks.graph import graph_shapes
from hoikernels.ops.graph.gpnn import gpnn_rounds, gpnn_update
from hoikernels.reference.gpnn import gpnn_rounds as plain_rounds
from hoikernels.reference.gpnn import gpnn_update as plain_update


def _weight(outputs: int, inputs: int) -> Tensor:
    return randn(outputs, inputs) / (2 * inputs**0.5)


def _gpnn_case(kind: str, rounds: int | None = None) -> Case:
    def make(batch: int, width: int, device: torch.device) -> Arguments:
        graph, nodes, _, edges = graph_shapes(kind, batch, min(width, 4), device)
        if graph is None:
            nodes, edges = (batch, 5), (batch, 5, 5)
        width = min(width, 72)  # just past one panel of a product on the CPU
        # Every width differs, and is aligned if the first is.
        part, edge_width, link, units = width + 4, 12 + width % 4, width + 8, width * 3 // 4 + 1
        tensors = [randn(*nodes, width), randn(*edges, edge_width), _weight(part, edge_width)]
        tensors += [_weight(3 * width, inputs) for inputs in (3 * part, width)]
        tensors += [randn(3 * width), randn(3 * width)]
        if rounds is None:
            return [*tensors, randn(*edges), randn(*nodes, part)], {"graph": graph}
        tensors += [_weight(part, width), _weight(link, width), randn(link)]
        tensors += [_weight(link, inputs) for inputs in (width, edge_width, 3 * part)]
        tensors += [_weight(units, link), randn(units), _weight(1, units), randn(1)]
        return tensors, {"graph": graph, "rounds": rounds}

    if rounds is None:
        return Case(f"gpnn_update-{kind}", (gpnn_update, plain_update), make)
    # Some twenty products follow one another, and each adds its rounding.
    pair = gpnn_rounds, plain_rounds
    return Case(f"gpnn_rounds-{kind}-{rounds}", pair, make, float32_tolerance=1e-5)


CASES = [
    _gpnn_case("indexed"),
    _gpnn_case("dense", 2),
    _gpnn_case("dense").at("uneven", UNEVEN),
    _gpnn_case("indexed", 4).at("uneven", UNEVEN),
]
