"""Every op, in every form, as a function of floating tensors. The contract tests run them all."""

from collections.abc import Callable
from dataclasses import dataclass

import torch

import hoikernels as hk
from hoikernels import reference

# (batch, width): none; smallest; fitting no tile; several whole tiles and a remainder.
EMPTY, TINY, ODD, WIDE = (0, 4), (2, 2), (3, 22), (5, 176)


@dataclass(frozen=True)
class Case:
    name: str
    op: str
    # (batch, width, device) -> (float64 tensors, the other arguments by name)
    make: Callable

    def build(self, size, device, dtype=torch.float64):
        """Returns the op, its reference, and their inputs."""
        tensors, options = self.make(*size, device)
        return (
            lambda *inputs: getattr(hk, self.op)(*inputs, **options),
            lambda *inputs: getattr(reference, self.op)(*inputs, **options),
            [tensor.to(device, dtype) for tensor in tensors],
        )


def randn(*shape):
    return torch.randn(shape, dtype=torch.float64)


def lie_cases():
    def tangents(batch, width, size):
        """From nearly the identity to nearly a half turn."""
        angles = torch.logspace(-5, 0.49, width, dtype=torch.float64)[:, None]
        rotvec = torch.nn.functional.normalize(randn(batch, width, 3), dim=-1) * angles
        return torch.cat([randn(batch, width, size - 3), rotvec], -1)

    yield Case("so3_exp", "so3_exp", lambda b, w, _: ([2 * tangents(b, w, 3)], {}))
    yield Case("so3_log", "so3_log", lambda b, w, _: ([reference.so3_exp(tangents(b, w, 3))], {}))
    for layout in ("4x4", "3x4", "tq"):

        def twists(b, w, _, layout=layout):
            return [2 * tangents(b, w, 6)], {"layout": layout}

        def poses(b, w, _, layout=layout):
            return [reference.se3_exp(tangents(b, w, 6), layout)], {}

        yield Case(f"se3_exp-{layout}", "se3_exp", twists)
        yield Case(f"se3_log-{layout}", "se3_log", poses)


def graph_shapes(kind, batch, width, device):
    """The graph, and the leading dimensions of receivers, senders and edges."""
    rows, columns = (2, 3) if width <= 4 else (7, 19)
    if kind == "dense":
        return None, (batch, rows), (batch, columns), (batch, rows, columns)
    if kind == "bipartite":
        graph = hk.Graph.bipartite(
            [rows, 1, 0, 2, 3][:batch], [columns, 1, 2, 0, 4][:batch], device
        )
    elif kind == "complete":
        graph = hk.Graph.complete([columns, 1, 0, 2, 3][:batch], device)
    else:
        # Unsorted, with repeats, and with no edge at the last node.
        index = torch.randint(rows, (2, batch * columns), device=device)
        graph = hk.Graph.from_edge_index(index, rows + 1)
    return graph, (graph.num_receivers,), (graph.num_senders,), (graph.num_edges,)


def sum_case(op, kind, normalize=None, heads=()):
    def make(batch, width, device):
        graph, _, senders, edges = graph_shapes(kind, batch, width, device)
        values = randn(*(edges if op == "aggregate" else senders), width)
        return [randn(*edges, *heads), values], {"graph": graph, "normalize": normalize}

    return Case(f"{op}-{kind}-{normalize}-{len(heads)}", op, make)


def edge_case(op, kind, with_edges, **options):
    def make(batch, width, device):
        graph, *shapes = graph_shapes(kind, batch, width, device)
        widths = (width, width // 2, 8) if op == "edge_concat" else (width,) * 3
        tensors = [randn(*shape, size) for shape, size in zip(shapes, widths, strict=True)]
        return tensors[: 2 + with_edges], {"graph": graph, **options}

    return Case(
        "-".join([op, kind, "edges" if with_edges else "nodes", *options.values()]), op, make
    )


def box_case(kind):
    def make(batch, width, device):
        graph, _, nodes, _ = graph_shapes(kind, batch, width, device)
        corner = 4 * torch.rand(*nodes, 2, dtype=torch.float64)
        boxes = torch.cat([corner, corner + 2 + 3 * torch.rand_like(corner)], -1)
        sizes = torch.randint(8, 12, (2,) if kind == "indexed" else (batch, 2), device=device)
        return [boxes], {"image_size": sizes, "graph": graph}

    return Case(f"box_pair_features-{kind}", "box_pair_features", make)


def dtw_case(name, channels, symmetric=False, ragged=False, radius=None):
    def make(batch, width, device):
        time = min(width, 37) + 1
        series = [randn(batch, time, channels), randn(2 * batch + 1, time + 1, channels)]
        series = series[: 1 if symmetric else 2]
        options = {"radius": radius}
        for key, one in zip(("x_lengths", "y_lengths") if ragged else (), series, strict=False):
            options[key] = torch.randint(1, one.shape[1] + 1, (len(one),), device=device)
        return series, options

    return Case(f"dtw_matrix-{name}", "dtw_matrix", make)


CASES = [
    *lie_cases(),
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
    edge_case("edge_concat", "dense", True),
    edge_case("edge_concat", "bipartite", False),
    edge_case("edge_concat", "indexed", True),
    edge_case("edge_sum", "dense", True, activation="relu"),
    edge_case("edge_sum", "dense", False),
    edge_case("edge_sum", "bipartite", True),
    edge_case("edge_sum", "indexed", False, activation="relu"),
    *map(box_case, ("dense", "complete", "indexed")),
    dtw_case("one-channel", 1),
    dtw_case("symmetric", 3, symmetric=True, ragged=True),
    dtw_case("many-channels", 19, ragged=True, radius=2),
]
