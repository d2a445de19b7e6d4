"""Training steps of VideoGPNN at the paper's sizes, and of the segmenter, beside plain PyTorch."""

from contextlib import nullcontext

import plain
import torch
import torch_steps
from harness import OURS, Contender, Workload, every_contender, measure

from hoikernels.models import VideoGPNN, VideoGraph
from hoikernels.models.video_segmenter import SegmenterNetwork

NODES, SEGMENTS = [2, 3, 3, 4, 2, 5, 6, 4], [12, 9, 4, 10, 8, 11, 9, 15]
NODE_WIDTH, EDGE_WIDTH = 810, 800
WIDTH = 64  # of the segmenter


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


def segmenter_loss(network, boxes, kinds, lengths):
    return sum(logits.sigmoid().sum() for logits in network(network.encode(boxes, kinds), lengths))


@torch.compiler.disable  # the compiler would unroll it, for many minutes
def torch_lstm(layer, values, _):
    """The fused kernel behind `torch.nn.LSTM`, on the layer's own weights."""
    state, bias = values.new_zeros(1, values.shape[1], WIDTH), layer.inputs.bias
    weights = layer.inputs.weight, layer.recurrence.weight, bias, torch.zeros_like(bias)
    return torch.lstm(values, (state, state), weights, True, 1, 0.0, True, False, False)[0]


def segmenter_workload(windows, objects, crops=8):
    def make():
        boxes = torch.rand(windows, crops, 1 + objects, 2, 2).cumsum(-2).flatten(-2) / 2
        kinds, lengths = torch.randint(6, (crops, objects)), torch.full((crops,), windows)
        return SegmenterNetwork(10, 4, WIDTH, 0).eval(), boxes, kinds, lengths

    lstm = [("hoikernels.models.video_segmenter._LSTM.forward", torch_lstm)]
    title = f"segmenter step, {windows} windows of {objects} objects"
    return Workload(title, "cpu", make, torch_steps.steps(segmenter_loss, lstm))


@every_contender([segmenter_workload(64, 2), segmenter_workload(128, 20)])
def test_segmenter(benchmark, workload, contender):
    measure(benchmark, workload, contender)
