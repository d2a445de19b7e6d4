"""Both networks, end to end, on synthetic data."""

import time
from pathlib import Path
from typing import Any

import torch

from hoikernels.data import synthetic_clips, synthetic_scenes
from hoikernels.tasks.actions import ActionRecognizer, ActionSettings
from hoikernels.tasks.actions.recognizer import accuracy
from hoikernels.tasks.interactions import InteractionDetector, InteractionSettings
from hoikernels.tasks.plots.clips import draw_results
from hoikernels.tasks.plots.scenes import draw_parse_graph


def interaction_demo(folder: Path, device: torch.device, seed: int) -> dict[str, Any]:
    train, test = synthetic_scenes(1200, 2 * seed), synthetic_scenes(300, 2 * seed + 1)
    start = time.perf_counter()
    settings = InteractionSettings(epochs=8, batch_size=24, seed=seed)
    detector = InteractionDetector(settings, device).fit(train, progress=True)
    seconds = time.perf_counter() - start

    shown = max(range(10), key=lambda index: len(test.scenes[index].boxes))
    scene, parsed = test.scenes[shown], detector.predict(test)[shown]
    picture = folder / "parse_graph.png"
    draw_parse_graph(scene, parsed, test, picture)
    found = []
    for pair, action in (parsed.scores > 0.5).nonzero().tolist():
        actor, target = parsed.pairs[pair].tolist()
        thing = test.categories[scene.categories[target]]
        found.append(f"person {actor}: {test.actions[action]} {thing} {target}")
    return {
        "train_images": len(train.scenes),
        "seconds": seconds,
        "map": 100 * detector.score(test),
        "found": found,
        "picture": str(picture),
    }


def action_demo(folder: Path, device: torch.device, seed: int) -> dict[str, Any]:
    train, test = synthetic_clips(8, 4, seed).split([1, 3, 5, 7])
    start = time.perf_counter()
    recognizer = ActionRecognizer(ActionSettings(seed=seed), device).fit(train, progress=True)
    found = recognizer.explain(test)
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
