"""A training step of GPNN (forward and backward), and its fused link network alone."""

import json
import os
from pathlib import Path

import torch
from harness import OURS, Contender, Workload, every_contender, measure, torch_contender
from torch.nn.functional import linear

import hoikernels as hk
from hoikernels import reference
from hoikernels.models import GPNN

CLASSES = 26


def factored(model, nodes, edges, present=None):
    """The same algebra as the library's, in plain PyTorch. `present` masks padded senders."""
    link, messages, states = model.link, model.messages, nodes
    of_receiver, of_sender, of_edge = link.message.weight.chunk(3, 1)
    term, edge_term = link.first_message(edges), linear(edges, of_edge @ messages.edge.weight)
    for rounds_left in reversed(range(model.rounds)):
        hidden = link.receiver(states)[:, :, None] + link.sender(states)[:, None] + term
        logits = link.rest(hidden.relu()).squeeze(-1)
        adjacency = logits.sigmoid() if present is None else logits.sigmoid() * present[:, None]
        projected = messages.node(states)
        from_edges = messages.edge((adjacency[..., None, :] @ edges).squeeze(-2))
        parts = [adjacency.sum(-1, keepdim=True) * projected, adjacency @ projected, from_edges]
        states = model.update(torch.cat(parts, -1).flatten(0, 1), states.flatten(0, 1))
        states = states.view_as(nodes)
        if rounds_left:
            ends = (
                linear(projected, of_receiver)[:, :, None] + linear(projected, of_sender)[:, None]
            )
            term = adjacency[..., None] * (ends + edge_term)
    return model.readout(states), logits


def padded(counts, nodes, edges):
    present = torch.arange(max(counts), device=nodes.device) < nodes.new_tensor(counts)[:, None]
    pairs = present[:, :, None] & present[:, None]
    dense = [x.new_zeros(*at.shape, x.shape[1]) for x, at in ((nodes, present), (edges, pairs))]
    dense[0][present], dense[1][pairs] = nodes, edges
    return *dense, present, pairs


def captured(run):
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            run()
    with torch.cuda.graph(graph, stream=stream):
        results = run()
    return lambda: graph.replay() or results


def step(name, forward, compiled=False, graphed=False, autocast=False):
    """The inputs are packed. Dense forms get them padded, outside the timing."""

    def prepare(model, nodes, edges, counts):
        torch.compiler.reset()
        dense_nodes, dense_edges, present, pairs = padded(counts, nodes, edges)
        inputs, masks = (dense_nodes, dense_edges), (None, None)
        if not present.all() and name == OURS:
            inputs = nodes, edges, hk.Graph.complete(counts, nodes.device)
        elif not present.all():
            inputs, masks = (*inputs, present), (present[..., None], pairs)

        def loss():
            with torch.autocast(nodes.device.type, torch.bfloat16, autocast):
                outputs = forward(model, *inputs)
            return sum(
                (y.float().sigmoid() if mask is None else y.float().sigmoid() * mask).sum()
                for y, mask in zip(outputs, masks, strict=True)
            )

        total = torch.compile(loss, dynamic=False) if compiled else loss

        def run():
            return torch.autograd.grad(total(), [*model.parameters()])

        return captured(run) if graphed else run

    def roughly(theirs, ours):
        a, b = (torch.cat([grad.flatten() for grad in grads]) for grads in (theirs, ours))
        assert (a - b).norm() <= (0.1 if autocast else 1e-3) * b.norm()

    return Contender(name, prepare, agree=roughly)


def step_workload(device, name, counts, width, literal=True, **options):
    def make():
        sizes = sum(counts), sum(n * n for n in counts)
        rows = [torch.randn(size, width, device=device) for size in sizes]
        return GPNN(width, width, CLASSES), *rows, counts

    forms = {"factored": factored, **({"literal": reference.gpnn} if literal else {})}
    contenders = [step(OURS, GPNN.__call__, **options)]
    for form, forward in forms.items():
        contenders += [
            step(f"{form} torch", forward, **options),
            step(f"compiled {form} torch", forward, compiled=True, **options),
        ]
    return Workload(f"GPNN step, {name}, d={width}", device, make, contenders, calls=3)


def vcoco_sizes():
    """The boxes in each of the first 64 training images."""
    path = Path(os.environ.get("HOIKERNELS_DATA", ""), "hoi/vcoco/instances_vcoco_trainval.json")
    images = json.loads(path.read_text())["annotations"][:64] if path.exists() else []
    return [len({*map(tuple, image["boxes_h"] + image["boxes_o"])}) for image in images]


def plain_mlp(p, q, e, weight, bias, readout, readout_bias, gate, gated_p, gated_q):
    message = gate[..., None] * (gated_p[:, :, None] + gated_q[:, None] + e)
    first = (p[:, :, None] + q[:, None] + message).relu()
    return linear(linear(first, weight, bias).relu(), readout, readout_bias).squeeze(-1)


def mlp_workload(device, b, n, backward, width=128):
    def make():
        nodes, layers = [(b, n, width)] * 2, [(width, width), (width,), (1, width), (1,)]
        return map(torch.randn, [*nodes, (b, n, n, width), *layers, (b, n, n), *nodes])

    contenders = [
        torch_contender(OURS, hk.edge_mlp, backward),
        torch_contender("eager torch", plain_mlp, backward),
        torch_contender("compiled torch", plain_mlp, backward, compiled=True),
    ]
    name = f"edge_mlp{' with backward' * backward}, B={b}, N={n}, D={width}"
    work = b * n * n * width**2 * (1 + 2 * backward)
    return Workload(
        name, device, make, contenders, multiply_adds=work, tensor_cores=device == "cuda"
    )


def all_workloads():
    yield step_workload("cpu", "B=8, N=32", [32] * 8, 256)
    yield step_workload("cuda", "B=32, N=100", [100] * 32, 256)
    yield step_workload("cuda", "B=32, N=100, bfloat16", [100] * 32, 256, False, autocast=True)
    yield step_workload("cuda", "B=32, N=16", [16] * 32, 256)
    yield step_workload("cuda", "B=32, N=16, CUDA graph", [16] * 32, 256, False, graphed=True)
    for device, (b, n) in (("cpu", (8, 32)), ("cuda", (32, 100))):
        yield from (mlp_workload(device, b, n, backward) for backward in (False, True))
        for width in (64, 256) if vcoco_sizes() else ():
            yield step_workload(device, "64 V-COCO scenes", vcoco_sizes(), width, literal=False)


@every_contender(all_workloads())
def test_gpnn(benchmark, workload, contender):
    measure(benchmark, workload, contender)
