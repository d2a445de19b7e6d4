"""Synthetic scenes."""

import numpy as np
import torch

from hoikernels.data.scenes.scene import PERSON, Scene, SceneSet

# (action, category, the object's centre and size, in units of the person's box)
_USES = [
    ("hold", "cup", (0.6, 0.0), (0.25, 0.1)),
    ("drink from", "cup", (0.15, -0.36), (0.25, 0.1)),
    ("kick", "ball", (0.6, 0.44), (0.35, 0.14)),
    ("throw", "ball", (0.7, -0.55), (0.35, 0.14)),
    ("ride", "bicycle", (0.0, 0.3), (1.8, 0.6)),
    ("sit on", "chair", (0.0, 0.25), (1.1, 0.55)),
]


def synthetic_scenes(count: int, seed: int = 0) -> SceneSet:
    """People who use objects, among objects that nobody uses. Where a thing lies tells its use.

    Args:
        count: The number of scenes, each with one to three people.
        seed: Another gives other scenes.

    Returns:
        Annotated scenes, with five categories and six actions.

    Examples:
        >>> synthetic_scenes(2).actions[:3]
        ['hold', 'drink from', 'kick']
    """
    random = np.random.default_rng(seed)
    categories = [PERSON, *dict.fromkeys(use[1] for use in _USES)]
    scenes = []
    for number in range(count):
        nodes: list[tuple[np.ndarray, np.ndarray, str]] = []
        interactions = []
        for column in random.permutation(3)[: random.integers(1, 4)]:
            centre = np.array([110 + 210 * column, 250]) + random.normal(0, [15, 30])
            size = np.array([80, 200]) * random.uniform(0.8, 1.2)
            actor = len(nodes)
            nodes.append((centre, size, PERSON))
            for action in random.permutation(len(_USES))[: random.integers(1, 3)]:
                _, category, place, share = _USES[action]
                offset = random.normal(place, 0.05) * [random.choice([-1, 1]), 1]
                interactions.append((actor, len(nodes), int(action)))
                nodes.append((centre + size * offset, size * share, category))
        for use in random.integers(len(_USES), size=random.integers(3)):
            place = random.uniform([40, 40], [600, 440])
            nodes.append((place, np.array([80, 200]) * _USES[use][3], _USES[use][1]))
        boxes = np.array(
            [[*(centre - size / 2), *(centre + size / 2)] for centre, size, _ in nodes]
        )
        kinds = torch.tensor([categories.index(category) for *_, category in nodes])
        scene_boxes = torch.tensor(boxes, dtype=torch.float32)
        scenes.append(Scene(f"synthetic {number}", scene_boxes, kinds, torch.tensor(interactions)))
    return SceneSet(scenes, categories, [use[0] for use in _USES])
