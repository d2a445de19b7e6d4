"""Pictures of parsed scenes."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from hoikernels.data import Scene, SceneSet
from hoikernels.data.scenes import PERSON
from hoikernels.tasks.interactions import ParsedScene
from hoikernels.tasks.plots.common import plain_text, save

_PERSON_COLOUR, _OBJECT_COLOUR, _LINK_COLOUR = "#c44e52", "#4c72b0", "#2b7a4b"


@plain_text
def draw_parse_graph(scene: Scene, parsed: ParsedScene, names: SceneSet, path: Path) -> None:
    """The boxes, joined by their likely actions, beside the adjacency matrix."""
    figure = Figure(figsize=(12, 5), layout="constrained")
    picture, matrix = figure.subplots(1, 2, width_ratios=(3, 2))
    labels = [f"{node} {names.categories[kind]}" for node, kind in enumerate(scene.categories)]
    for (x1, y1, x2, y2), kind, label in zip(
        scene.boxes.tolist(), scene.categories, labels, strict=True
    ):
        colour = _PERSON_COLOUR if names.categories[kind] == PERSON else _OBJECT_COLOUR
        picture.add_patch(Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, color=colour))
        picture.text(x1, y1, label, color=colour, fontsize=8, va="bottom")
    centres = (scene.boxes[:, :2] + scene.boxes[:, 2:]) / 2
    for pair, action in (parsed.scores > 0.5).nonzero().tolist():
        ends = centres[parsed.pairs[pair]]
        picture.plot(*ends.T, "o-", color=_LINK_COLOUR, markersize=3)
        caption = f" {names.actions[action]} {parsed.scores[pair, action]:.2f}"
        picture.text(*ends[1].tolist(), caption, color=_LINK_COLOUR, fontsize=9, va="top")
    picture.autoscale()
    picture.invert_yaxis()
    picture.set(title=f"Parse graph of {scene.name}", aspect="equal", xticks=[], yticks=[])

    figure.colorbar(
        matrix.imshow(parsed.adjacency.numpy(), cmap="Greens", vmin=0, vmax=1), shrink=0.7
    )
    matrix.set_xticks(range(len(labels)), labels, rotation=90)
    matrix.set_yticks(range(len(labels)), labels)
    matrix.set(title="Adjacency", xlabel="sender", ylabel="receiver")
    save(figure, path)
