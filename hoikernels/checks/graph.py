"""Cases of the graph ops."""

from dataclasses import replace
from functools import partial
from typing import Any

import torch

import hoikernels as hk
from hoikernels import reference
from hoikernels.checks.case import UNEVEN, Arguments, Case, Function, Size, randn

Shape = tuple[int, ...]


def graph_shapes(
    kind: str, batch: int, width: int, device: torch.device
) -> tuple[hk.Graph | None, Shape, Shape, Shape]:
    """The graph, and the leading dimensions of receivers, senders and edges."""
    rows, columns = (2, 3) if width <= 4 else (7, 19)
    if kind == "grids":  # of several patches each
        return None, (batch, 21), (batch, 37), (batch, 21, 37)
    if kind == "packed_grids":
        counts = [40 + 7 * index % 61 for index in range(batch)]
        grids = hk.Graph.complete(counts, device)
        return grids, (sum(counts),), (sum(counts),), (grids.num_edges,)
    if kind == "dense":
        return None, (batch, rows), (batch, columns), (batch, rows, columns)
    if kind == "bipartite":
        graph = hk.Graph.bipartite(
            [rows, 1, 0, 2, 3][:batch], [columns, 1, 2, 0, 4][:batch], device
        )
    elif kind == "complete":
        graph = hk.Graph.complete([columns, 1, 0, 2, 3][:batch], device)
    elif kind == "sampled":
        # More senders than receivers, and a loop at each of the latter.
        index = torch.stack([torch.randint(size, (batch * columns,)) for size in (columns, rows)])
        graph = hk.Graph.from_edge_index(index.to(device), (columns, rows), self_loops=True)
    elif kind == "hub":
        # Most edges share one receiver and one sender, whose work is then split.
        index = torch.randint(rows, (2, 1200)) * (torch.rand(2, 1200) < 0.3)
        graph = hk.Graph.from_edge_index(index.to(device), rows + 1)
    else:
        # Unsorted, with repeats, and with no edge at the last node.
        index = torch.randint(rows, (2, batch * columns)).to(device)
        graph = hk.Graph.from_edge_index(index, rows + 1)
    return graph, (graph.num_receivers,), (graph.num_senders,), (graph.num_edges,)


def sum_case(
    op: str, kind: str, normalize: str | None = None, heads: Shape | None = (), reduce: str = "sum"
) -> Case:
    """With `heads` None, there are no weights."""

    def make(batch: int, width: int, device: torch.device) -> Arguments:
        graph, _, senders, edges = graph_shapes(kind, batch, width, device)
        values = randn(*(edges if op == "aggregate" else senders), width)
        weights = [] if heads is None else [randn(*edges, *heads)]
        return [*weights, values], {"graph": graph, "normalize": normalize, "reduce": reduce}

    name = f"{op}-{kind}-{normalize}-{'unweighted' if heads is None else len(heads)}"
    unweighted = partial(getattr(hk, op), None), partial(getattr(reference, op), None)
    return Case(name + f"-{reduce}" * (reduce != "sum"), unweighted if heads is None else op, make)


def edge_case(op: str, kind: str, with_edges: bool, **options: Any) -> Case:
    def make(batch: int, width: int, device: torch.device) -> Arguments:
        graph, *shapes = graph_shapes(kind, batch, width, device)
        widths = (width, width // 2, 8) if op == "edge_concat" else (width,) * 3
        tensors = [randn(*shape, size) for shape, size in zip(shapes, widths, strict=True)]
        return tensors[: 2 + with_edges], {"graph": graph, **options}

    return Case(
        "-".join([op, kind, "edges" if with_edges else "nodes", *map(str, options.values())]),
        op,
        make,
    )


def mlp_case(kind: str, gated: int) -> Case:
    def make(batch: int, width: int, device: torch.device) -> Arguments:
        graph, receivers, senders, edges = graph_shapes(kind, batch, width, device)
        units = width * 3 // 4 + 1
        nodes = [randn(*shape, width) for shape in (receivers, senders)]
        layers = randn(units, width) / width**0.5, randn(units), randn(1, units), randn(1)
        gate = [randn(*edges), *map(torch.randn_like, nodes)][:gated]
        return [*nodes, randn(*edges, width), *layers, *gate], {"graph": graph}

    return Case(f"edge_mlp-{kind}-{gated}", "edge_mlp", make)


def one_pass_case(case: Case, size: Size, **changes: Any) -> Case:
    """For graphs whose gradients CUDA sums at both ends at once."""

    def make(batch: int, width: int, device: torch.device) -> Arguments:
        # Eighths put no value within rounding of a ReLU's corner.
        tensors, options = case.make(batch, width, device)
        return [(8 * tensor).round() / 8 for tensor in tensors], options

    return replace(case, make=make, sizes=(size,), **changes)


def tangent_case(case: Case) -> Case:
    """The op's forward-mode derivative along its own input."""

    def along_input(op: Function) -> Function:
        return lambda *inputs, **options: torch.func.jvp(partial(op, **options), inputs, inputs)[1]

    ops = along_input(getattr(hk, str(case.op))), along_input(getattr(reference, str(case.op)))
    return replace(case.at("tangent", (3, 8), UNEVEN), op=ops, gradients=False)


CASES = [
    *(
        case
        for op in ("aggregate", "propagate")
        for case in (
            sum_case(op, "dense"),
            sum_case(op, "dense", "softmax", (2,)),
            sum_case(op, "bipartite", "mean"),
            sum_case(op, "indexed", "softmax"),
            sum_case(op, "indexed", None, (2,)),
        )
    ),
    sum_case("propagate", "sampled", "mean", None),
    sum_case("propagate", "indexed", None, (2,), "max"),
    sum_case("aggregate", "dense", "softmax", (), "min"),
    sum_case("aggregate", "bipartite", None, None, "max"),
    edge_case("edge_sum", "sampled", True, activation="silu"),
    edge_case("edge_sum", "dense", False, activation="leaky_relu", negative_slope=0.2),
    edge_case("edge_concat", "dense", True),
    edge_case("edge_concat", "bipartite", False),
    edge_case("edge_concat", "indexed", True),
    edge_case("edge_sum", "dense", True, activation="relu"),
    edge_case("edge_sum", "dense", False),
    edge_case("edge_sum", "bipartite", True),
    edge_case("edge_sum", "indexed", False, activation="relu"),
    sum_case("propagate", "hub", "softmax", (2,)).at("narrow", (1, 6)),
    sum_case("aggregate", "hub", "mean").at("narrow", (1, 16)),
    edge_case("edge_sum", "dense", True, activation="relu").at("uneven", UNEVEN),
    edge_case("edge_concat", "dense", True).at("uneven", UNEVEN),
    sum_case("propagate", "hub", None, (), "max").at("narrow", (1, 7)),
    sum_case("propagate", "dense", "mean").at("uneven", UNEVEN),
    edge_case("edge_sum", "indexed", False, activation="silu").at("uneven", UNEVEN),
    tangent_case(edge_case("edge_sum", "dense", True, activation="silu")),
    edge_case("edge_sum", "indexed", True, activation="leaky_relu").at("uneven", UNEVEN),
    mlp_case("bipartite", 3).at("uneven", UNEVEN),
    mlp_case("dense", 0),
    mlp_case("bipartite", 3),
    mlp_case("indexed", 1),
    one_pass_case(edge_case("edge_sum", "grids", False), (2, 40)),
    one_pass_case(edge_case("edge_sum", "grids", True, activation="relu"), (2, 40)),
    one_pass_case(mlp_case("grids", 1), (1, 40)),
    one_pass_case(mlp_case("grids", 3), (1, 40)),
    # Larger than a GPU's L2 cache.
    one_pass_case(
        edge_case("edge_sum", "packed_grids", False), (20, 256), dtypes=(torch.float32,), large=True
    ),
]
