"""Measures an interaction detector in synthetic crowds, and how well its scores are calibrated.

    python bench/hoi_crowds.py RUN TEST.json
    python bench/hoi_crowds.py TRAIN.json TEST.json     # trains one, on synthetic features

See docs/results/hoi.md.
"""

import math
import sys
from dataclasses import replace
from pathlib import Path

import torch

from hoikernels.data import Features, read_vcoco
from hoikernels.metrics import mean_average_precision
from hoikernels.tasks import InteractionDetector, InteractionSettings

# The least and the greatest side of a bystander, as shares of the frame's, and their number.
CROWDS = {
    "5 small": (0.03, 0.15, 5),
    "15 small": (0.03, 0.15, 15),
    "30 small": (0.03, 0.15, 30),
    "5 of any size": (0.03, 1.0, 5),
    "15 of any size": (0.03, 1.0, 15),
    "30 of any size": (0.03, 1.0, 30),
    "30 large": (0.3, 1.0, 30),
}


def crowded(data, least, most, count, kinds=None):
    """Adds boxes of any category, or of those in `kinds`, between the origin and the last box."""
    random, scenes = torch.Generator().manual_seed(0), []
    named = [k for k, name in enumerate(data.categories) if name != "background"]
    kinds = torch.tensor(kinds or named)
    for scene in data.scenes:
        sizes = torch.empty(count, 2).uniform_(math.log(least), math.log(most), generator=random)
        sizes = sizes.lerp(sizes.flip(1), 0.25).exp()  # sides that are somewhat alike
        corners = torch.rand(count, 2, generator=random) * (1 - sizes)
        boxes = torch.cat([corners, corners + sizes], 1) * scene.boxes[:, 2:].amax(0).repeat(2)
        drawn = kinds[torch.randint(len(kinds), (count,), generator=random)]
        boxes, drawn = torch.cat([scene.boxes, boxes]), torch.cat([scene.categories, drawn])
        scenes.append(replace(scene, boxes=boxes, categories=drawn))
    return replace(data, scenes=scenes)


def with_synthetic_features(data):
    """Under noise of deviation 1, a node has 2 at its category, and an edge 1.5 at its actions."""

    def features(scene):
        nodes = 2 * torch.eye(len(data.categories))[scene.categories]
        edges = torch.zeros(len(nodes), len(nodes), len(data.actions))
        actor, target, action = scene.interactions.T
        edges[actor, target, action] = edges[target, actor, action] = 1.5
        return Features(*((part + torch.randn_like(part)).half() for part in (nodes, edges)))

    return replace(data, scenes=[replace(s, features=features(s)) for s in data.scenes])


def candidates(detector, data, plain):
    """Scores and truth [pairs, actions], and which pairs have only boxes of the `plain` scenes."""
    rows = []
    for scene, own, found in zip(data.scenes, plain.scenes, detector.predict(data), strict=True):
        truth = torch.zeros(*found.adjacency.shape, len(data.actions), dtype=torch.bool)
        truth[scene.interactions.unbind(1)] = True
        is_own = (found.pairs < len(own.boxes)).all(1)
        rows.append((found.scores, truth[found.pairs.unbind(1)], is_own))
    return map(torch.cat, zip(*rows, strict=True))


def print_crowds(detector, plain, crowds):
    """`crowds` gives (name, scenes). Figures are per cent."""
    print("bystanders\tscore kept\tfound\tmAP, own pairs\tmAP, all pairs\tfalse per image")
    threshold, alone = detector.calibration.threshold, None
    for name, data in crowds:
        scores, truth, is_own = candidates(detector, data, plain)
        true, positives = scores[truth], truth.sum(0)
        alone = alone or true.sum()
        matter = ((scores > 1e-4) | truth).any(1)  # the rest would only slow the sorting
        figures = (
            true.sum() / alone,
            (true >= threshold).float().mean(),
            *(mean_average_precision(scores[k], truth[k], positives) for k in (is_own, matter)),
        )
        false = (scores[~truth] >= threshold).sum() / len(data.scenes)
        print(name, *(f"{100 * value:.1f}" for value in figures), f"{false:.2f}", sep="\t")


def print_calibration(detector, data):
    scores, truth, _ = candidates(detector, data, data)
    print(detector.calibration, "scores\tcandidates\tmean score\ttrue", sep="\n")
    for low in 0.0, 0.2, 0.4, 0.6, 0.8:
        inside = (scores > low) & (scores <= low + 0.2)
        means = (f"{values[inside].float().mean():.3f}" for values in (scores, truth))
        print(f"{low:.1f} to {low + 0.2:.1f}", int(inside.sum()), *means, sep="\t")
    reported = scores >= detector.calibration.threshold
    print(f"precision {truth[reported].float().mean():.3f}")


def main(detector, data, names=CROWDS):
    data = replace(data, scenes=[scene for scene in data.scenes if len(scene.boxes)])
    prepared = with_synthetic_features if any(detector.feature_widths) else lambda data: data

    def crowds():
        yield "none", data
        yield from ((name, crowded(data, *CROWDS[name])) for name in names)
        yield "10 people", crowded(data, 0.03, 1.0, 10, [data.categories.index("person")])

    print_crowds(detector, data, ((name, prepared(scenes)) for name, scenes in crowds()))
    print_calibration(detector, prepared(data))


if __name__ == "__main__":
    source, test = Path(sys.argv[1]), read_vcoco(sys.argv[2])
    torch.manual_seed(0)
    if source.is_dir():
        main(InteractionDetector.load(source), test)
    else:
        trained = InteractionDetector(InteractionSettings(members=1, epochs=20))
        trained.fit(with_synthetic_features(read_vcoco(source)))
        main(trained, test, ["30 small", "30 of any size"])
