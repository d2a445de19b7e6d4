"""Pictures of labelled videos."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hoikernels.data.videos.video import IDLE_ACTIVITY, IDLE_AFFORDANCE, Tracks, Video
from hoikernels.metrics.segments import Segment
from hoikernels.tasks.plots.common import plain_text, save, show_confusion
from hoikernels.tasks.video.labels import VideoLabels, outcomes
from hoikernels.tasks.video.timeline import Timeline, given_timeline

_MOST_OBJECTS, _MOST_SEGMENTS = 7, 40  # that a timeline can show
_LETTERS = 190  # that fit across it
_IDLE = "", IDLE_ACTIVITY, IDLE_AFFORDANCE

Bars = dict[str, list[Segment[str]]]  # by the name of their row


@plain_text
def draw_confusions(videos: Sequence[Video], found: Sequence[VideoLabels], path: Path) -> None:
    """A confusion matrix over the true segments, for each of the four tasks that has labels."""
    figure = Figure(figsize=(11, 11), layout="constrained")
    for place, (task, labels) in enumerate(outcomes(videos, found).items(), 1):
        show_confusion(figure.add_subplot(2, 2, place), *labels, task.replace("_", " "))
    save(figure, path)


@plain_text
def draw_timeline(
    video: Video,
    given: VideoLabels | None,
    path: Path,
    found: Timeline | None = None,
    streamed: Timeline | None = None,
) -> None:
    """Rows of labelled bars for the person, and for each object that is in use at some time.

    Args:
        video: Its own labels, if it has any, make the first row.
        given: The labels predicted for the video's own segments, or None.
        path: The picture's file.
        found: The segments found in the whole video.
        streamed: Those found in a stream.
    """
    rows = {
        "true": given_timeline(video, VideoLabels.true(video)) if video.activities else None,
        "segments found": found,
        "found in a stream": streamed,
        "segments given": given and given_timeline(video, given),
    }
    timelines = {name: timeline for name, timeline in rows.items() if timeline is not None}
    if given:
        ahead = VideoLabels([[""] * video.nodes, *given.next], given.next)
        timelines["anticipated"] = given_timeline(video, ahead)
    last = max((one[-1].end for one in timelines.values() if one), default=video.first_frame + 1)
    ends = [one[_MOST_SEGMENTS].start for one in timelines.values() if len(one) > _MOST_SEGMENTS]
    span = video.first_frame, min(ends, default=last)
    timelines = {name: [s for s in one if s.start < span[1]] for name, one in timelines.items()}

    used = [
        (f"{kind or 'object'} {k}", _bars(timelines, k))
        for k, kind in zip(video.ids, video.types, strict=True)
    ]
    used = [(title, bars) for title, bars in used if _names(bars).difference(_IDLE)]
    panels = [(f"person {video.person_id}", _bars(timelines, None)), *used[:_MOST_OBJECTS]]
    height = 0.8 + len(panels) * (0.35 + 0.3 * len(timelines))
    figure = Figure(figsize=(15, height), layout="constrained")
    grid = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    colours = [_colours([bars for _, bars in some]) for some in (panels[:1], panels[1:])]
    for place, (axes, (title, bars)) in enumerate(zip(grid, panels, strict=True)):
        _show_bars(axes, bars, colours[place > 0], span)
        axes.set_title(title, loc="left", size=10)
    is_tracks = isinstance(video.content, Tracks)
    unit, hidden = "frame" if is_tracks else "segment", video.nodes - len(panels)
    grid[-1].set_xlabel(unit)
    figure.suptitle(
        f"Video {video.name}"
        + f", up to {unit} {span[1]} of {last}" * bool(ends)
        + f" (other objects, not shown: {hidden})" * bool(hidden)
    )
    save(figure, path)


def _bars(timelines: dict[str, Timeline], object_id: str | None) -> Bars:
    """Of an object's affordances, or of the person's activities."""
    return {
        name: [
            Segment(s.start, s.end, s.affordances.get(object_id, "") if object_id else s.activity)
            for s in timeline
        ]
        for name, timeline in timelines.items()
    }


def _names(bars: Bars) -> set[str]:
    return {bar.label for row in bars.values() for bar in row if bar.label}


def _colours(panels: list[Bars]) -> dict[str, tuple[float, ...]]:
    """Light ones, on which black text can be read."""
    names = sorted(set().union(*map(_names, panels)).difference(_IDLE))
    palette = matplotlib.colormaps["tab20"]
    hues = [k for k in (*range(0, 20, 2), *range(1, 20, 2)) if k // 2 != 7]  # grey is for idling
    colours = {name: palette(hues[k % len(hues)], 0.55) for k, name in enumerate(names)}
    return colours | dict.fromkeys(_IDLE, (0.92, 0.92, 0.92, 1.0))


def _show_bars(
    axes: Axes, bars: Bars, colours: dict[str, tuple[float, ...]], span: tuple[int, int]
) -> None:
    shown = {}
    for height, row in enumerate(bars.values()):
        for start, end, name in row:
            if name:
                width = min(end, span[1]) - start
                shown[name] = axes.barh(height, width, 0.85, start, color=colours[name], ec="white")
                if len(name) + 1 <= _LETTERS * width / (span[1] - span[0]):
                    axes.text(start + width / 2, height, name, ha="center", va="center", size=8)
    axes.set_yticks(range(len(bars)), bars, size=9)
    axes.set(xlim=span, ylim=(len(bars) - 0.5, -0.5))
    columns = 1 + len(shown) // (2 * len(bars))
    axes.legend(
        shown.values(),
        shown,
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        frameon=False,
        fontsize=8,
        ncols=columns,
    )
