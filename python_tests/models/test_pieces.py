"""Large images and videos are worked on in pieces, with the results of the whole."""

from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from hoikernels.data import Features, synthetic_scenes, synthetic_videos
from hoikernels.nn import Standardize
from hoikernels.nn.gpnn import pieces
from hoikernels.tasks import (
    InteractionDetector,
    InteractionSettings,
    VideoRecognizer,
    VideoSettings,
)
from hoikernels.tasks.hoi import batches as scene_batches
from hoikernels.tasks.video import batches as video_batches
from hoikernels.training import loop


def one_step(task, data, monkeypatch):
    """The loss, gradients, scales and predictions, and the most bytes kept for a backward pass."""
    found, kept, backpropagate = [], {}, loop._backpropagate

    def keep(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor

    def recorded(parameters, loss, batch):
        def watched(share):
            with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
                return loss(share)

        found.append(backpropagate(parameters, watched, batch))
        found.extend(p.grad.clone() for p in parameters if p.grad is not None)
        return found[0]

    with monkeypatch.context() as patch:
        patch.setattr(loop, "_backpropagate", recorded)
        task.fit(data)
    results = found, list(task.model.buffers()), task.predict(data)
    return results, sum(storage.nbytes() for storage in kept.values())


@pytest.mark.parametrize(
    ("form", "structure"),
    [("robust", "joint"), ("paper", "joint"), ("paper", "constant"), ("paper", "mlp")],
)
def test_images_in_pieces(form, structure, torch_device, monkeypatch):
    data = synthetic_scenes(30)
    sizes = [len(scene.boxes) for scene in data.scenes]
    features = [Features(torch.randn(n, 3), torch.randn(n, n, 2)) for n in sizes]
    scenes = [replace(s, features=f) for s, f in zip(data.scenes, features, strict=True)]
    data = replace(data, scenes=scenes)
    settings = InteractionSettings(epochs=1, dropout=0, learning_rate=0, structure=structure)
    settings = replace(settings, form=form, members=2, bystanders=0.2)
    whole, needed = one_step(InteractionDetector(settings, torch_device), data, monkeypatch)
    monkeypatch.setattr(scene_batches, "_PIECE_EDGES", 250)
    pieced, kept = one_step(InteractionDetector(settings, torch_device), data, monkeypatch)
    assert_close(pieced, whole)
    assert kept < 0.8 * needed  # in scenes this small, the nodes take much


@pytest.mark.parametrize("segments", [1, 2])
@pytest.mark.parametrize("kind", ["tracks", "features"])
def test_a_video_in_pieces(kind, segments, torch_device, monkeypatch):
    (video,) = synthetic_videos(1)
    video.activities[1] = ""
    if kind == "features":
        shape = video.segments, video.nodes
        features = Features(torch.randn(*shape, 3), torch.randn(*shape, video.nodes, 2))
        video = replace(video, content=features)
    settings = VideoSettings(epochs=1, dropout=0, learning_rate=0, find_segments=False)
    whole, needed = one_step(VideoRecognizer(settings, torch_device), [video], monkeypatch)
    monkeypatch.setattr(video_batches, "_MAX_EDGES", segments * video.nodes**2)
    monkeypatch.setattr(video_batches, "_BOXES_AT_ONCE", 100)
    monkeypatch.setattr(pieces, "_BRANCHES", 2)
    pieced, kept = one_step(VideoRecognizer(settings, torch_device), [video], monkeypatch)
    assert_close(pieced, whole)
    assert kept < 0.1 * needed


def test_the_backward_pass_meets_the_dropout_of_the_forward_pass(torch_device):
    weight = torch.ones(50, device=torch_device, requires_grad=True)

    def step(_, state):
        following = torch.dropout(weight, 0.5, True) + sum(state)
        return following.sum(), (following,)

    total = pieces.summed_through_time(step, range(40))
    total.backward()
    assert weight.grad.sum() == total


def test_scales_from_pieces_are_those_of_all_rows():
    rows, layer = torch.randn(20, 3) + 5, Standardize(3)
    rows[:12, 0] = torch.nan
    layer.fit_in_pieces(lambda: rows.split(7))
    assert_close(layer.mean, rows.nanmean(0))
    assert_close(layer.scale[0], 1 / rows[12:, 0].std(correction=0))
