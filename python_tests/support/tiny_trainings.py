"""A tiny training of each estimator, on synthetic data that has the same bits on every machine.

A checkpoint holds a hash of its data, so those in stored_checkpoints/ resume only on these.
"""

import torch

from hoikernels import data, tasks


def numbers(*shape, seed):
    """Eighths from 0 to 4, in no plain order."""
    steps = torch.arange(torch.Size(shape).numel()) + 13 * seed + 1
    return (steps**2 * 7 % 101 % 32).view(shape) / 8


def scenes(seed=0):
    def scene(k):
        boxes = (numbers(3, 2, 2, seed=seed + k) + 1).cumsum(1).flatten(1)
        pair = torch.tensor([[0, 1 + k % 2, k % 2]])
        return data.Scene(f"{seed} {k}", boxes, torch.tensor([0, 1, 1]), pair)

    return data.SceneSet([*map(scene, range(4))], ["person", "cup"], ["hold", "lift"])


def videos(seed=0):
    def video(k):
        features = data.Features(numbers(3, 2, 2, seed=seed + k), numbers(3, 2, 2, 1, seed=k))
        labels = ["reach", "move", "null"], [["reachable"], ["movable"], ["stationary"]]
        return data.Video(f"{seed} {k}", features, ["cup"], str(k), *labels)

    return [*map(video, range(4))]


def clips(seed=0):
    rest = torch.tensor([[0.0, 0, 0], [-8, -4, 0], [8, -4, 0], [0, 16, 4]])
    skeleton = data.Skeleton.of([(0, 1), (0, 2), (0, 3)], (1, 2))
    moves = [rest + numbers(5, 4, 3, seed=seed + k) for k in range(8)]
    named = [data.Clip(f"{seed} {k}", one, "ab"[k % 2], str(k // 2)) for k, one in enumerate(moves)]
    return data.ClipSet(skeleton, named)


TRAININGS = {
    "hoi": (
        tasks.InteractionDetector,
        tasks.InteractionSettings(width=2, rounds=1, epochs=3, batch_size=2),
        scenes,
    ),
    "video": (
        tasks.VideoRecognizer,
        tasks.VideoSettings(width=2, link_width=2, rounds=1, epochs=3, batch_size=2),
        videos,
    ),
    "actions": (
        tasks.ActionRecognizer,
        tasks.ActionSettings(frames=4, encoder_width=2, neighbours=3, epochs=3, batch_size=4),
        clips,
    ),
}


def outputs(estimator, given):
    """All that the estimator predicts, as one row of numbers."""
    if isinstance(estimator, tasks.ActionRecognizer):
        confidences = torch.tensor([found.confidence for found in estimator.explain(given)])
        return torch.cat([confidences, estimator.distances(given).flatten()])
    return torch.cat([part.flatten() for found in estimator.predict(given) for part in found])
