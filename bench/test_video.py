"""A training step of VideoGPNN at the paper's sizes, beside the same algebra in plain PyTorch."""

from contextlib import nullcontext

import plain
import torch
from harness import OURS, Contender, Workload, every_contender, measure

from hoikernels.models import VideoGPNN, VideoGraph

NODES, SEGMENTS = [2, 3, 3, 4, 2, 5, 6, 4], [12, 9, 4, 10, 8, 11, 9, 15]
NODE_WIDTH, EDGE_WIDTH = 810, 800


def step(name, setting):
    def prepare(model, nodes, edges):
        videos = VideoGraph(NODES, SEGMENTS, nodes.device)

        def run():
            with setting():
                loss = sum(output.sigmoid().sum() for output in model(nodes, edges, videos))
                loss.backward()
            found = [
                loss.detach(),
                model.activity.weight.grad,
                model.gpnn.link.layers[0].weight.grad,
            ]
            model.zero_grad()
            return found

        return run

    return Contender(name, prepare)


def make():
    rows = [sum(n**power * t for n, t in zip(NODES, SEGMENTS, strict=True)) for power in (1, 2)]
    inputs = map(torch.randn, rows, (NODE_WIDTH, EDGE_WIDTH))
    return VideoGPNN(NODE_WIDTH, EDGE_WIDTH, 10, 12), *inputs


CONTENDERS = [step(OURS, nullcontext), step("factored torch", plain.in_place_of_the_ops)]


@every_contender(
    Workload("VideoGPNN step, 8 videos", device, make, CONTENDERS, calls=1)
    for device in ("cpu", "cuda")
)
def test_video(benchmark, workload, contender):
    measure(benchmark, workload, contender)
