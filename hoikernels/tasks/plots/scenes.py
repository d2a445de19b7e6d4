"""Pictures of parsed scenes."""

from collections.abc import Iterator
from itertools import count, cycle
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.patheffects import withStroke
from matplotlib.transforms import Bbox
from PIL.Image import Image

from hoikernels.data import Scene, SceneSet
from hoikernels.tasks.hoi import ParsedScene
from hoikernels.tasks.hoi.detections import Interaction, likely, names_in
from hoikernels.tasks.plots.common import plain_text, save

# Each is dark enough for white text.
_COLOURS = "#d1351f", "#1565c0", "#2e7d32", "#8e24aa", "#c76a00", "#00838f", "#c2185b", "#5d4037"
_LINES = 26  # that the list beside the picture has room for
_OUTLINE = [withStroke(linewidth=3.6, foreground="white")]


@plain_text
def draw_parse_graph(
    scene: Scene,
    parsed: ParsedScene,
    names: SceneSet,
    path: Path,
    photo: Image | None = None,
    threshold: float = 0.5,
) -> None:
    """Draws what interacts, with a colour for each person, beside a list of what each one does.

    Boxes that take no part are faint, and have no names.

    Args:
        scene: The boxes.
        parsed: What the detector found in them.
        names: Gives the names of categories and actions.
        path: The picture's file, which is replaced. Its ending chooses the format.
        photo: Shown behind the boxes.
        threshold: The least score to show.
    """
    found = likely(parsed, names, threshold)
    by_person = _best_that_fit(found)
    colours = dict(zip(by_person, cycle(_COLOURS), strict=False))
    called = names_in(found, scene, names)

    figure = Figure(figsize=(11.5, 6.5))
    picture, words = figure.add_axes((0, 0, 0.68, 0.94)), figure.add_axes((0.7, 0, 0.3, 0.94))
    centres = (scene.boxes[:, :2] + scene.boxes[:, 2:]) / 2
    for person, own in by_person.items():
        for thing in sorted({one.object for one in own if one.object is not None}):
            ends, colour = centres[[person, thing]].T, colours[person]
            picture.plot(*ends, "o-", color=colour, ms=5, lw=2, path_effects=_OUTLINE, zorder=3)
            colours.setdefault(thing, colour)
    boxes = [Bbox.from_extents(*box) for box in scene.boxes.tolist()]
    for node, box in enumerate(boxes):
        outline = Rectangle((box.x0, box.y0), box.width, box.height, fill=False)
        if node in colours:
            outline.set(color=colours[node], lw=2, path_effects=_OUTLINE, zorder=2)
        else:
            outline.set(color="white" if photo else "grey", lw=0.6, alpha=0.4)
        picture.add_patch(outline)
    if photo is None:
        picture.autoscale()
        picture.invert_yaxis()
    else:
        picture.imshow(photo)
    picture.set(title=scene.name, aspect="equal", anchor="NE", xticks=[], yticks=[])
    picture.apply_aspect()
    taken: list[Bbox] = []
    for node in sorted(colours, key=lambda node: boxes[node].width):  # least room first
        taken.append(_tag(picture, boxes[node], called[node], colours[node], taken))

    words.set_ylim(_LINES + 1, 0)
    words.set_axis_off()
    line = count()
    for person, own in by_person.items():
        words.text(0, next(line), called[person], color=colours[person], weight="bold", va="top")
        for one in own:
            words.text(0.04, row := next(line), f"{one.score:.0%}", color="grey", va="top")
            words.text(0.17, row, one.in_words(called), va="top")
    rest = len(found) - sum(map(len, by_person.values()))
    if rest or not found:
        ending = f"and {rest} more" if rest else f"nothing scores {threshold:.0%}"
        words.text(0, next(line), ending, color="grey", va="top")
    save(figure, path)


def _best_that_fit(found: list[Interaction]) -> dict[int, list[Interaction]]:
    """By person. Those with an object come first, as they are what the picture can show."""
    by_person: dict[int, list[Interaction]] = {}
    for shown, one in enumerate(sorted(found, key=lambda one: one.object is None), 1):
        if shown + len({*by_person, one.person}) > _LINES:
            break
        by_person.setdefault(one.person, []).append(one)
    return by_person


def _tag(axes: Axes, box: Bbox, name: str, colour: str, taken: list[Bbox]) -> Bbox:
    """Names a box, at the first place that covers no other name. Gives the space that it takes."""
    background = {"facecolor": colour, "edgecolor": "none", "pad": 1.5}
    tag = axes.annotate(name, (0, 0), (0, 0), textcoords="offset points", annotation_clip=False)
    tag.set(color="white", size=9, bbox=background, zorder=4)
    for tag.xy, side, edge, down in _places(box):
        tag.set(ha=side, va=edge, position=(0, (2.5 if edge == "bottom" else -2.5) - down))
        space = tag.get_window_extent().padded(2.5)
        if not space.count_overlaps(taken) and space.y1 <= axes.bbox.y1:
            break
    return space


def _places(box: Bbox) -> Iterator[tuple[tuple[float, float], str, str, int]]:
    """At its corners, and then further and further down its sides."""
    sides = (box.x0, "left"), (box.x1, "right")
    for y, edge in (box.y0, "bottom"), (box.y0, "top"), (box.y1, "top"):
        yield from (((x, y), side, edge, 0) for x, side in sides)
    for down in count(14, 14):
        yield from (((x, box.y0), side, "top", down) for x, side in sides)
