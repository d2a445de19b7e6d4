"""Synthetic videos with several objects."""

import numpy as np
import torch

from hoikernels.data.videos.video import IDLE_ACTIVITY, IDLE_AFFORDANCE, Tracks, Video

# For each type, what the person does with it once it is lifted, and its affordance then
_USES = {
    "cup": ("drinking", "drinkable"),
    "apple": ("eating", "edible"),
    "book": ("reading", "readable"),
    "phone": ("calling", "callable"),
}
_BODY, _THING = np.array([0.14, 0.5]), np.array([0.05, 0.05])


def synthetic_videos(
    count: int, seed: int = 0, subjects: int = 4, objects: tuple[int, int] = (3, 6)
) -> list[Video]:
    """A person walks to one of several objects, lifts it, uses it and puts it down, once or twice.

    All uses look alike, so only the type of the object in use tells them apart. Other objects
    slide about or drop out of sight.

    Args:
        count: The number of videos.
        seed: Of everything drawn at random.
        subjects: How many the videos are dealt out to, in turn.
        objects: The least and the most objects in a video.

    Returns:
        Labelled videos of box tracks, in a frame of size 1.

    Examples:
        >>> synthetic_videos(1)[0].activities[:3]
        ['null', 'reaching', 'moving']
    """
    random = np.random.default_rng(seed)
    return [
        _video(
            f"synthetic {k}",
            str(1 + k % subjects),
            int(random.integers(*objects, endpoint=True)),
            random,
        )
        for k in range(count)
    ]


def _video(name: str, subject: str, objects: int, random: np.random.Generator) -> Video:
    types = random.choice([*_USES], objects).tolist()
    places = random.uniform([0.1, 0.55], [0.9, 0.8], (1 + objects, 2))
    places[0, 1] = 0.45
    sizes = np.array([_BODY, *[_THING] * objects]) * random.uniform(0.8, 1.2, (1 + objects, 1))
    pieces, activities, affordances = [], [], []

    def segment(activity: str, used: int, affordance: str, moves: dict[int, np.ndarray]) -> None:
        goals = places.copy()
        sliding = random.random(1 + objects) < 0.25
        sliding[[0, used]] = False
        goals[sliding] += random.normal(0, 0.08, (sliding.sum(), 2))
        for node, goal in moves.items():
            goals[node] = goal
        centres = random.normal(np.linspace(places, goals, random.integers(8, 25)), 0.004)
        boxes = np.concatenate([centres - sizes / 2, centres + sizes / 2], -1)
        boxes[:, 1:][random.random((len(boxes), objects)) < 0.05] = 0
        places[:] = goals
        pieces.append(boxes)
        activities.append(activity)
        affordances.append(
            [affordance if k == used else IDLE_AFFORDANCE for k in range(1, 1 + objects)]
        )

    segment(IDLE_ACTIVITY, 0, "", {})
    for used in (1 + random.permutation(objects)[: random.integers(1, 3)]).tolist():
        rest, (activity, affordance) = places[used].copy(), _USES[types[used - 1]]
        segment("reaching", used, "reachable", {0: rest - [0, 0.15]})
        segment("moving", used, "movable", {used: places[0] - [0, 0.12]})
        segment(activity, used, affordance, {})
        segment("placing", used, "placeable", {used: rest + random.normal(0, 0.03, 2)})
    boxes = torch.tensor(np.concatenate(pieces), dtype=torch.float32)
    tracks = Tracks(boxes, torch.tensor([len(piece) for piece in pieces]))
    return Video(name, tracks, types, subject, activities, affordances)
