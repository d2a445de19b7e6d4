"""The networks in other dtypes, and the tasks under a calling program's precision settings."""

from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

import hoikernels as hk
from hoikernels import models, tasks
from hoikernels.data import synthetic_clips, synthetic_scenes, synthetic_videos
from hoikernels.nn.manifold.cast import Cast


def boxes(device):
    inputs = torch.rand(7, 4).cumsum(1).to(device), torch.randint(3, (7,)).to(device)
    graph = hk.Graph.complete([3, 4], device)
    return models.BoxGPNN(3, 4), lambda model, dtype: model(inputs[0].to(dtype), inputs[1], graph)


def pairs(device):
    inputs = torch.rand(7, 4).cumsum(1).to(device), torch.randint(3, (7,)).to(device)
    graph, edges = hk.Graph.complete([3, 4], device), torch.arange(25, device=device)
    network = models.PairGPNN(3, 4, members=1)
    return network, lambda model, dtype: model(inputs[0].to(dtype), inputs[1], graph, edges)[0]


def video(device):
    inputs = torch.randn(10, 8, device=device), torch.randn(34, 6, device=device)
    graph = models.VideoGraph([3, 4], [2, 1], device)
    network = models.VideoGPNN(8, 6, 3, 4, link_widths=(8,), node_memory=True)
    return network, lambda model, dtype: model(*(x.to(dtype) for x in inputs), graph)


def manifold(device):
    data = synthetic_clips(1, 1)
    cast, settings = Cast(data.skeleton, 1), models.ManifoldSettings(frames=8)
    clips = cast.normalized([clip.joints for clip in data.clips], device)
    network = models.ManifoldNetwork(cast.bones, cast.joints, 6, settings).to(device)
    network.fit(clips, torch.arange(6, device=device))
    return network, lambda m, dtype: [m.costs(m(replace(clips, joints=clips.joints.to(dtype))))]


@pytest.mark.parametrize("case", [boxes, pairs, video, manifold])
def test_networks_follow_float64_in_every_precision(case, torch_device):
    network, call = case(torch_device)

    def outputs(dtype, autocast=False):
        model = deepcopy(network).to(torch_device, dtype).eval()
        with torch.autocast(torch_device.type, torch.bfloat16, autocast):
            found = torch.cat([part.flatten() for part in call(model, dtype)])
        found.sum().backward()
        assert all(p.grad is None or p.grad.isfinite().all() for p in model.parameters())
        return found

    exact = outputs(torch.float64)
    assert exact.dtype == torch.float64
    for found, share in (
        (
            outputs(torch.float32),
            1e-3 if torch_device.type == "cuda" else 1e-5,
        ),  # TF32 convolutions
        (outputs(torch.bfloat16), 0.05),
        (outputs(torch.float32, autocast=True), 0.05),
    ):
        assert_close(found.double(), exact, rtol=0, atol=share * exact.abs().max().item())


@contextmanager
def other_precisions():
    torch.set_default_dtype(torch.float64)
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast("cpu"):
            yield
            assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
        torch.set_float32_matmul_precision("highest")


def test_tasks_ignore_autocast_rounded_products_and_the_default_dtype():
    scenes, videos, clips = synthetic_scenes(4), synthetic_videos(2), synthetic_clips(2, 1)

    def results():
        detector = tasks.InteractionDetector(tasks.InteractionSettings(epochs=2)).fit(scenes)
        of_videos = tasks.VideoRecognizer(tasks.VideoSettings(epochs=2)).fit(videos)
        of_clips = tasks.ActionRecognizer(tasks.ActionSettings(epochs=1, frames=4)).fit(clips)
        return [
            detector.predict(scenes),
            of_videos.predict(videos),
            of_videos.step(videos[0].segment(0)),
            [found.confidence for found in of_clips.explain(clips)],
            of_clips.distances(clips),
        ]

    with other_precisions():
        found = results()
    assert_close(found, results(), rtol=0, atol=0)
