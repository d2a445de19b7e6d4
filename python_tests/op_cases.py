"""Every op, in every form, as a function of floating tensors. The contract tests run them all."""

import itertools
import math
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
    quaternions: bool = False

    def build(self, size, device, dtype=torch.float64):
        """Returns the op, its reference, and their inputs."""
        tensors, options = self.make(*size, device)
        ours = {**options, "layout": "q"} if self.quaternions else options
        return (
            lambda *inputs: getattr(hk, self.op)(*inputs, **ours),
            lambda *inputs: getattr(reference, self.op)(*inputs, **options),
            [tensor.to(device, dtype) for tensor in tensors],
        )


def randn(*shape):
    return torch.randn(shape, dtype=torch.float64)


def tangents(size, *batch, largest=3.09):
    """Along the last batch dimension, from nearly the identity to nearly a half turn."""
    angles = torch.logspace(-5, math.log10(largest), batch[-1], dtype=torch.float64)[:, None]
    rotvec = torch.nn.functional.normalize(randn(*batch, 3), dim=-1) * angles
    return torch.cat([randn(*batch, size - 3), rotvec], -1)


def lie_case(group, layout, name, variant=""):
    size, other = (
        (6, "tq" if layout != "tq" else "4x4")
        if group == "se3"
        else (3, "q" if layout != "q" else "3x3")
    )

    def poses(*batch, largest=3.09):
        return getattr(reference, f"{group}_exp")(tangents(size, *batch, largest=largest), layout)

    def pair(b, w):
        """The first is broadcast, and the two are less than a half turn apart."""
        return [poses(b, 2, largest=1)[:, 1:], poses(b, w, largest=2)]

    def ragged(b, w, device):
        lengths = torch.randint(1, 8, (b,), device=device)
        return [poses(b, 7, w // 2, largest=1.5)], {"frames": 5 if w % 4 else 9, "lengths": lengths}

    makers = {
        "exp": lambda b, w, _: ([2 * tangents(size, b, w)], {"layout": layout}),
        "compose": lambda b, w, _: ([poses(b, w), poses(w)], {}),
        "relative": lambda b, w, _: (pair(b, w), {}),
        "distance": lambda b, w, _: (pair(b, w), {}),
        "interpolate": lambda b, w, _: ([*pair(b, w), torch.rand(w).double()], {}),
        "act": lambda b, w, _: ([pair(b, w)[0], randn(b, w, 3)], {}),
        "convert": lambda b, w, _: ([poses(b, w)], {"to": variant or other}),
        "nearest": lambda b, w, _: ([(x := poses(b, w)) + 0.1 * torch.randn_like(x)], {}),
        "jacobian": lambda b, w, _: (
            [tangents(size, b, w)],
            {"side": "right", "inverse": bool(variant)},
        ),
        "mean": lambda b, w, _: (
            [poses(b, w, largest=1.2), 0.5 + torch.rand(b, w).double()],
            {"iterations": 4},
        ),
        "resample": ragged,
        "roll": lambda b, w, _: ([poses(min(w, 9), b, 2, largest=1.5)[:, :, 1]], {}),
        "unroll": lambda b, w, _: (
            [poses(b, w, largest=2), reference.so3_roll(poses(w, largest=1))],
            {},
        ),
    }
    make = makers.get(name, lambda b, w, _: ([poses(b, w)], {}))
    return Case(
        "-".join(filter(None, [f"{group}_{name}", layout, variant])),
        f"{group}_{name}",
        make,
        layout == "q",
    )


def lie_cases():
    names = "exp log inverse compose relative distance interpolate act convert nearest adjoint"
    names += " mean resample"
    for group, layouts in (("so3", ("3x3", "q")), ("se3", ("4x4", "tq"))):
        for layout, name in itertools.product(layouts, names.split()):
            if (layout, name) != ("3x3", "adjoint"):  # a copy, with no kernel
                yield lie_case(group, layout, name)
        yield from (lie_case(group, "", "jacobian", variant) for variant in ("", "inverse"))
    yield from (lie_case("se3", "3x4", name) for name in ("exp", "log", "interpolate"))
    yield from (lie_case("se3", "3x4", "convert", "4x4"), lie_case("so3", "q", "convert", "q"))
    yield from (
        lie_case("so3", layout, name) for layout in ("3x3", "q") for name in ("roll", "unroll")
    )


def bones_case(**options):
    def make(batch, width, device):
        """A chain that heads roughly along x, and so has no pair near a half turn."""
        joints = 3 if width <= 4 else min(width, 30) // 2
        chain = (0.3 * randn(batch, 7, joints, 3) + torch.tensor([1.0, 0, 0])).cumsum(-2)
        extra = {"bones": [(k, k + 1) for k in range(joints - 1)], **options}
        if options.get("world"):
            extra["directions"] = (
                (0.2 * randn(joints - 1, 3) + torch.tensor([2, 0, 0])).float().to(device)
            )
        return [chain[:, : 1 if width <= 4 else 7]], extra

    return Case(f"bone_pairs-{options['output']}", "bone_pairs", make)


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


def mlp_case(kind, gated):
    def make(batch, width, device):
        graph, receivers, senders, edges = graph_shapes(kind, batch, width, device)
        units = width * 3 // 4 + 1
        nodes = [randn(*shape, width) for shape in (receivers, senders)]
        layers = randn(units, width) / width**0.5, randn(units), randn(1, units), randn(1)
        gate = [randn(*edges), *map(torch.randn_like, nodes)][:gated]
        return [*nodes, randn(*edges, width), *layers, *gate], {"graph": graph}

    return Case(f"edge_mlp-{kind}-{gated}", "edge_mlp", make)


def random_boxes(*shape, spread):
    corner = spread * torch.rand(*shape, 2, dtype=torch.float64)
    return torch.cat([corner, corner + 2 + 3 * torch.rand_like(corner)], -1)


def roi_case(kind, output_size, **given):
    def make(batch, width, device):
        counts = [3, 1, 0, 2, 4][:batch]
        options = {"output_size": output_size, "spatial_scale": 0.5, **given}
        receivers, senders = (batch, 3), (batch, 2)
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


def box_case(kind):
    def make(batch, width, device):
        graph, _, nodes, _ = graph_shapes(kind, batch, width, device)
        boxes = random_boxes(*nodes, spread=4)
        sizes = torch.randint(8, 12, (2,) if kind == "indexed" else (batch, 2), device=device)
        return [boxes], {"image_size": sizes, "graph": graph}

    return Case(f"box_pair_features-{kind}", "box_pair_features", make)


def dtw_case(name, channels, op="dtw_matrix", symmetric=False, ragged=False, **given):
    def make(batch, width, device):
        time = min(width, 29) + 1
        count = 2 * batch + 1 if op == "dtw_matrix" else batch
        series = [randn(batch, time, channels), randn(count, time + 1, channels)][: 2 - symmetric]
        options = dict(given)
        for key, one in zip(("x_lengths", "y_lengths") if ragged else (), series, strict=False):
            options[key] = torch.randint(1, one.shape[1] + 1, (len(one),), device=device)
        return [randn(batch, time, time + 1)] if op == "dtw_from_costs" else series, options

    return Case(f"{op}-{name}", op, make)


CASES = [
    *lie_cases(),
    bones_case(output="twist"),
    bones_case(output="4x4", ordered=False),
    bones_case(output="3x4", ordered=False, world=True),
    bones_case(output="tq", origin="end", world=True),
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
    mlp_case("dense", 0),
    mlp_case("bipartite", 3),
    mlp_case("indexed", 1),
    roi_case("dense", (2, 3), sampling_ratio=2),
    roi_case("complete", 2, aligned=True),
    roi_case("bipartite", (2, 1), position_sensitive=True),
    *map(box_case, ("dense", "complete", "indexed")),
    dtw_case("one-channel", 1),
    dtw_case("symmetric", 3, symmetric=True, ragged=True),
    dtw_case("many-channels", 19, ragged=True, radius=2),
    dtw_case("soft", 2, symmetric=True, gamma=0.5),
    dtw_case("hard", 3, "dtw", ragged=True, cost="euclidean", diagonal_weight=1.5),
    dtw_case("soft", 5, "dtw", ragged=True, gamma=2.0, penalty=0.2),
    dtw_case("soft", 3, "dtw_alignment", ragged=True, gamma=2.0, diagonal_weight=1.5),
    dtw_case("soft", 1, "dtw_from_costs", gamma=1.0),
]
