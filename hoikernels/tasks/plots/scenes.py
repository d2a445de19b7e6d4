"""Pictures of parsed scenes."""

from collections import defaultdict
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL.Image import Image

from hoikernels.data import Scene, SceneSet
from hoikernels.data.scenes.scene import PERSON
from hoikernels.tasks.hoi import ParsedScene
from hoikernels.tasks.hoi.detections import likely
from hoikernels.tasks.plots.common import plain_text, save

_PERSON_COLOUR, _OBJECT_COLOUR, _LINK_COLOUR = "#c44e52", "#4c72b0", "#2b7a4b"


@plain_text
def draw_parse_graph(
    scene: Scene,
    parsed: ParsedScene,
    names: SceneSet,
    path: Path,
    photo: Image | None = None,
    threshold: float = 0.5,
) -> None:
    """The boxes, joined by their likely actions, beside the adjacency matrix."""
    figure = Figure(figsize=(13, 6), layout="constrained")
    picture, matrix = figure.subplots(1, 2, width_ratios=(2, 1))
    labels = [f"{node} {names.categories[kind]}" for node, kind in enumerate(scene.categories)]
    for (x1, y1, x2, y2), kind, label in zip(
        scene.boxes.tolist(), scene.categories, labels, strict=True
    ):
        colour = _PERSON_COLOUR if names.categories[kind] == PERSON else _OBJECT_COLOUR
        picture.add_patch(Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, color=colour, lw=1.5))
        _caption(picture, x1, y1, label, colour, "top")
    captions = defaultdict(list)
    for actor, target, action, score in likely(parsed, names, threshold):
        captions[actor, target].append(f"{action} {score:.2f}")
    centres = (scene.boxes[:, :2] + scene.boxes[:, 2:]) / 2
    for pair, lines in captions.items():
        ends = centres[list(pair)]
        picture.plot(*ends.T, "o-", color=_LINK_COLOUR, markersize=4, lw=2)
        x, y = ends[0].lerp(ends[1], 0.7).tolist()
        _caption(picture, x, y, "\n".join(lines), _LINK_COLOUR, "bottom")
    if photo is None:
        picture.autoscale()
        picture.invert_yaxis()
    else:
        picture.imshow(photo)
    picture.set(title=f"Parse graph of {scene.name}", aspect="equal", xticks=[], yticks=[])

    if labels:
        shades = matrix.imshow(parsed.adjacency.numpy(), cmap="Greens", vmin=0, vmax=1)
        figure.colorbar(shades, shrink=0.5)
    matrix.set_xticks(range(len(labels)), labels, rotation=90)
    matrix.set_yticks(range(len(labels)), labels)
    matrix.set(title="Adjacency", xlabel="sender", ylabel="receiver")
    save(figure, path)


def _caption(axes: Axes, x: float, y: float, text: str, colour: str, side: str) -> None:
    background = {"facecolor": colour, "edgecolor": "none", "alpha": 0.85, "pad": 1}
    axes.text(x, y, text, color="white", fontsize=8, va=side, bbox=background)
