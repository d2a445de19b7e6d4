"""Every op at several sizes, none of which the kernels were tuned on."""

import inspect
from dataclasses import dataclass, field

import torch

import hoikernels as hk


@dataclass
class Case:
    op: str
    size: str
    tensors: list  # float32; the sweep casts them, and strides them
    options: dict = field(default_factory=dict)


def tangents(width, *batch):
    return torch.rand(*batch, width) - 0.5


def lie_cases(group, count):
    width = 6 if group == "se3" else 3

    def poses(*batch):
        return getattr(hk, f"{group}_exp")(tangents(width, *batch))

    sets = max(count // 30, 1)
    special = {
        "exp": ([tangents(width, count)], {}),
        "jacobian": ([tangents(width, count)], {}),
        "interpolate": ([poses(count), poses(count), torch.rand(count)], {}),
        "act": ([poses(3, 1), torch.randn(3, count, 3)], {}),
        "convert": ([poses(count)], {"to": "tq" if group == "se3" else "q"}),
        "from_euler": ([3 * tangents(3, count)], {"axes": "zyx"}),
        "to_euler": ([poses(count)], {"axes": "zyx"}),
        "chain": ([poses(sets, 30)], {}),
        "mean": ([poses(sets, 30)], {"iterations": 4}),
        "resample": ([poses(sets, 10, 3)], {"frames": 13}),
        "roll": ([poses(30, sets)], {}),
        "unroll": ([poses(sets, 30), hk.so3_roll(hk.so3_exp(tangents(3, 30)))], {}),
    }
    for op in filter(lambda name: name.startswith(group), hk.__all__):
        if op in ("se3_align", "so3_random"):  # no map of tensors to one; see test_rotations.py
            continue
        arity = 2 if "b" in inspect.signature(getattr(hk, op)).parameters else 1
        given = special.get(op[4:]) or ([poses(count) for _ in range(arity)], {})
        yield Case(op, f"{count:,} poses", *given)


def bone_case(frames, joints):
    chain = (0.3 * torch.randn(frames, joints, 3) + torch.eye(3)[0]).cumsum(1)
    bones = [(joint, joint + 1) for joint in range(joints - 1)]
    return Case("bone_pairs", f"{frames} frames of {joints} joints", [chain], {"bones": bones})


def graph_cases(size, graph, nodes, edges, width):
    def cases(op, name, shapes, **options):
        tensors = [torch.randn(shape) for shape in shapes]
        return Case(op, f"{size}, D={width}{name}", tensors, {"graph": graph, **options})

    per_node, per_edge, heads = (*nodes, width), (*edges, width), 4 if width % 4 == 0 else 1
    for op, values in (("aggregate", per_edge), ("propagate", per_node)):
        yield cases(op, "", [edges, values])
        yield cases(op, f", softmax of {heads}", [(*edges, heads), values], normalize="softmax")
    yield cases("edge_concat", "", [per_node, per_node, per_edge])
    yield cases("edge_sum", ", no edges", [per_node, per_node])
    yield cases("edge_sum", ", ReLU", [per_node, per_node, per_edge], activation="relu")
    yield cases("edge_dot", f", {heads} heads", [per_node, per_node], heads=heads)
    yield cases("edge_softmax", f", {heads} heads", [(*edges, heads)])
    yield cases("attend", f", {heads} heads", [per_node] * 3, heads=heads)
    layers = [(width, width), (width,), (1, width), (1,)]
    yield cases("edge_mlp", "", [per_node, per_node, per_edge, *layers])


def dense_cases(graphs, nodes, width):
    size = f"B={graphs}, N={nodes}"
    return graph_cases(size, None, (graphs, nodes), (graphs, nodes, nodes), width)


def packed_cases(nodes, edges, width):
    index = torch.randint(nodes, (2, edges))
    graph = hk.Graph.from_edge_index(index[:, index[1].argsort()], nodes)
    return graph_cases(f"V={nodes}, E={edges}", graph, (nodes,), (edges,), width)


def box_cases(graphs, nodes, channels):
    corners = 20 * torch.rand(graphs, nodes, 2)
    boxes = torch.cat([corners, corners + 2 + 10 * torch.rand_like(corners)], -1)
    size = f"B={graphs}, N={nodes}"
    sizes = torch.full((graphs, 2), 32.0)
    yield Case("box_pair_features", size, [boxes], {"image_size": sizes})
    options = {"boxes": boxes[:1, :9], "output_size": 5, "sampling_ratio": 2}
    features = torch.randn(1, channels, 32, 32)
    yield Case("union_roi_align", f"N={min(nodes, 9)}, C={channels}", [features], options)


def dtw_cases(count, time, channels, ragged):
    size = f"{count} series, T={time}, D={channels}{', ragged' * ragged}"
    series = [torch.randn(count, time, channels) for _ in "xy"]
    lengths = {
        f"{side}_lengths": torch.randint(time // 3, time, (count,)) for side in "xy" * ragged
    }
    for name, options in (("", lengths), (", soft", {**lengths, "gamma": 0.3})):
        for op in ("dtw", "dtw_matrix"):
            yield Case(op, size + name, series, options)
        yield Case("dtw_from_costs", size + name, [torch.rand(count, time, time)], options)
    yield Case("dtw_alignment", f"{size}, soft", series, {**lengths, "gamma": 0.3})


def all_cases():
    torch.manual_seed(0)
    for count in (1, 300, 30_000):
        for group in ("so3", "se3"):
            yield from lie_cases(group, count)
    yield from (bone_case(*size) for size in ((1, 4), (300, 15)))
    for size in ((1, 3, 8), (1, 2, 384), (48, 11, 40), (400, 5, 3), (2, 150, 24), (5, 47, 200)):
        yield from dense_cases(*size)
    for size in ((6, 14, 16), (3000, 20_000, 3), (3000, 20_000, 96)):
        yield from packed_cases(*size)
    for size in ((1, 2, 3), (20, 37, 100)):
        yield from box_cases(*size)
    for size in ((1, 9, 2, False), (7, 40, 3, True), (3, 50, 130, False)):
        yield from dtw_cases(*size)
