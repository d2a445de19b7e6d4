"""Both networks, end to end, on synthetic data."""

import time
from pathlib import Path
from typing import Any

import torch

from hoikernels.cli.common import percentages
from hoikernels.data import synthetic_clips, synthetic_scenes, synthetic_videos
from hoikernels.tasks.actions import ActionRecognizer, ActionSettings
from hoikernels.tasks.actions.recognizer import accuracy
from hoikernels.tasks.hoi import InteractionDetector, InteractionSettings
from hoikernels.tasks.hoi.detections import described
from hoikernels.tasks.plots.clips import draw_results
from hoikernels.tasks.plots.scenes import draw_parse_graph
from hoikernels.tasks.plots.videos import draw_timeline
from hoikernels.tasks.video import VideoRecognizer, VideoSettings
from hoikernels.tasks.video_scores import f1_scores, labels_of, timeline_scores


def interaction_demo(folder: Path, device: torch.device, seed: int) -> dict[str, Any]:
    train, test = synthetic_scenes(600, 2 * seed), synthetic_scenes(300, 2 * seed + 1)
    start = time.perf_counter()
    settings = InteractionSettings(epochs=6, batch_size=16, width=32, members=1, seed=seed)
    detector = InteractionDetector(settings, device).fit(train, progress=True)
    seconds = time.perf_counter() - start

    shown = max(range(10), key=lambda index: len(test.scenes[index].boxes))
    scene, parsed = test.scenes[shown], detector.predict(test)[shown]
    picture = folder / "parse_graph.png"
    threshold = detector.calibration.threshold
    draw_parse_graph(scene, parsed, test, picture, threshold=threshold)
    found = described(scene, parsed, test, threshold)["interactions"]
    return {
        "train_images": len(train.scenes),
        "seconds": seconds,
        "map": 100 * detector.score(test),
        "found": [one["caption"] for one in found],
        "picture": str(picture),
    }


def video_demo(folder: Path, device: torch.device, seed: int) -> dict[str, Any]:
    train, test = synthetic_videos(60, 2 * seed), synthetic_videos(30, 2 * seed + 1)
    start = time.perf_counter()
    settings = VideoSettings(
        width=32,
        link_width=16,
        rounds=2,
        dropout=0.05,
        segmenter_dropout=0.05,
        epochs=14,
        batch_size=8,
        learning_rate=1e-2,
        seed=seed,
    )
    recognizer = VideoRecognizer(settings, device).fit(train, progress=True)
    found, timelines = labels_of(recognizer, test), recognizer.segment(test)
    seconds = time.perf_counter() - start

    shown = min(range(len(test)), key=lambda index: (test[index].nodes, -test[index].segments))
    picture = folder / "timeline.png"
    draw_timeline(test[shown], found[shown], picture, timelines[shown])
    return {
        "train_videos": len(train),
        "seconds": seconds,
        **percentages(f1_scores(test, found)),
        "frame_accuracy": 100 * timeline_scores(test, timelines)["frame_accuracy"],
        "picture": str(picture),
    }


def action_demo(folder: Path, device: torch.device, seed: int) -> dict[str, Any]:
    train, test = synthetic_clips(8, 4, seed).split([1, 3, 5, 7])
    start = time.perf_counter()
    recognizer = ActionRecognizer(ActionSettings(seed=seed), device).fit(train, progress=True)
    found = recognizer.explain(test, unknown=False)
    seconds = time.perf_counter() - start

    pictures = [str(path) for path in draw_results(recognizer, test, found, folder)]
    return {
        "train_clips": len(train.clips),
        "test_clips": len(test.clips),
        "seconds": seconds,
        "accuracy": 100 * accuracy(test, [each.label for each in found]),
        "picture": pictures[1],
        "pictures": pictures,
    }
