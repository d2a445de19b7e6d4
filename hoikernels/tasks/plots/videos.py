"""Pictures of labelled videos."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from hoikernels.data.videos.video import IDLE_ACTIVITY, IDLE_AFFORDANCE, Tracks, Video
from hoikernels.tasks.plots.common import plain_text, save, show_confusion
from hoikernels.tasks.video.labels import VideoLabels, outcomes

_MOST_NODES, _MOST_SEGMENTS = 8, 60  # that a timeline can show


@plain_text
def draw_confusions(videos: Sequence[Video], found: Sequence[VideoLabels], path: Path) -> None:
    figure = Figure(figsize=(11, 11), layout="constrained")
    for place, (task, labels) in enumerate(outcomes(videos, found).items(), 1):
        show_confusion(figure.add_subplot(2, 2, place), *labels, task.replace("_", " "))
    save(figure, path)


@plain_text
def draw_timeline(video: Video, found: VideoLabels, path: Path) -> None:
    """For each node, bars of the true labels, the detected ones, and those anticipated one
    segment earlier."""
    is_tracks = isinstance(video.content, Tracks)
    lengths = (
        video.content.lengths.numpy() if isinstance(video.content, Tracks) else [1] * video.segments
    )
    ends = np.cumsum([0, *lengths[:_MOST_SEGMENTS]])
    tables = {
        **({"true": VideoLabels.true(video).now} if video.activities else {}),
        "detected": found.now,
        "anticipated": [[""] * video.nodes, *found.next],
    }
    names = sorted({name for table in tables.values() for row in table for name in row})
    palette = matplotlib.colormaps["tab20"]
    colours = {name: palette(k % palette.N) for k, name in enumerate(names)}
    colours |= dict.fromkeys((IDLE_ACTIVITY, IDLE_AFFORDANCE), (0.9, 0.9, 0.9, 1.0))

    types = video.object_types or [""] * (video.nodes - 1)
    titles = ["person", *(f"{kind or 'object'} {k}" for k, kind in enumerate(types, 1))]
    titles = titles[:_MOST_NODES]
    figure = Figure(figsize=(15, 0.8 + 1.3 * len(titles)), layout="constrained")
    panels = figure.subplots(len(titles), sharex=True, squeeze=False)[:, 0]
    for node, (axes, title) in enumerate(zip(panels, titles, strict=True)):
        shown = {}
        for height, table in enumerate(tables.values()):
            for row, start, end in zip(table, ends, ends[1:], strict=False):
                if name := row[node]:
                    style = {"color": colours[name], "edgecolor": "white"}
                    shown[name] = axes.barh(height, end - start, 0.85, start, **style)
        axes.set_yticks(range(len(tables)), tables)
        axes.set(ylabel=title, xlim=(0, ends[-1]), ylim=(len(tables) - 0.5, -0.5))
        options = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "ncols": 2, "frameon": False}
        axes.legend(shown.values(), shown, fontsize=8, **options)
    panels[0].set_title(f"Video {video.name}")
    panels[-1].set_xlabel("frame" if is_tracks else "segment")
    save(figure, path)
