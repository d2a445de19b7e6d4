"""A training step of GPNN (forward and backward), and its fused link network alone."""

import json
import os
from contextlib import nullcontext
from pathlib import Path

import plain
import torch
from harness import OURS, Contender, Workload, every_contender, measure, torch_contender

import hoikernels as hk
from hoikernels import reference
from hoikernels.models import GPNN

CLASSES = 26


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
    """Scenes of different sizes are packed; those of one size are dense."""

    def prepare(model, nodes, edges, counts):
        torch.compiler.reset()
        if len(set(counts)) == 1:
            batch = len(counts), counts[0]
            inputs = nodes.unflatten(0, batch), edges.unflatten(0, (*batch, counts[0]))
        else:
            inputs = nodes, edges, hk.Graph.complete(counts, nodes.device)

        def loss():
            with torch.autocast(nodes.device.type, torch.bfloat16, autocast):
                outputs = forward(model, *inputs)
            return sum(output.float().sigmoid().sum() for output in outputs)

        total = torch.compile(loss, dynamic=False) if compiled else loss

        def run():
            with nullcontext() if name == OURS else plain.in_place_of_the_ops("merged" in name):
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

    forms = {"factored": GPNN.__call__, "merged": GPNN.__call__}
    if literal:
        forms["literal"] = reference.gpnn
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


def mlp_workload(device, b, n, backward, width=128):
    def make():
        nodes, layers = [(b, n, width)] * 2, [(width, width), (width,), (1, width), (1,)]
        return map(torch.randn, [*nodes, (b, n, n, width), *layers, (b, n, n), *nodes])

    contenders = [
        torch_contender(OURS, hk.edge_mlp, backward),
        torch_contender("eager torch", plain.edge_mlp, backward),
        torch_contender("compiled torch", plain.edge_mlp, backward, compiled=True),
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
