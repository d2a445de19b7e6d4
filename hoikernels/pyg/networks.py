"""Looks into the modules that a layer holds, to run their linear layers on the kernels."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch_geometric.nn as pyg
from torch import Tensor, nn
from torch.nn import functional

from hoikernels._support.modules import is_plain
from hoikernels.ops.product import linear

Step = Callable[[Tensor], Tensor]


def is_linear(module: Any) -> bool:
    """A lazy layer is not one until it has run, nor is one whose weight is quantised or sharded."""
    return is_plain(module, nn.Linear, pyg.Linear) and type(module.weight) in (nn.Parameter, Tensor)


def steps_of(network: Any) -> list[Any]:
    """Functions that, in turn, do what the network does."""
    if is_plain(network, nn.Sequential):
        return [step for module in network for step in steps_of(module)]
    if not is_plain(network, pyg.MLP):
        return [network]
    steps: list[Step | None] = []
    for place, layer in enumerate(network.lins):
        steps.append(layer)
        if place < len(network.norms):
            norm = None if type(network.norms[place]) is nn.Identity else network.norms[place]
            steps += [network.act, norm] if network.act_first else [norm, network.act]
        steps.append(
            partial(functional.dropout, p=network.dropout[place], training=network.training)
        )
    return [step for step in steps if step is not None]


def run(network: Any, rows: Tensor) -> Tensor:
    """`network(rows)`."""
    return run_steps(steps_of(network), rows)


def run_steps(steps: list[Any], rows: Tensor) -> Tensor:
    for step in steps:
        rows = linear(rows, step.weight, step.bias) if is_linear(step) else step(rows)
    return rows
