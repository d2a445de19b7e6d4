"""`hoikernels video predict`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, NamedTuple
from urllib.parse import quote

import typer

from hoikernels._support.saving import check_absent
from hoikernels.cli.common import Device, Json, chosen_device, escaped, note, report, row
from hoikernels.cli.video.options import FORMS, PersonClass, PersonIds
from hoikernels.data import Video, read_videos
from hoikernels.data.io.files import blaming
from hoikernels.data.io.notices import announce
from hoikernels.tasks import VideoRecognizer
from hoikernels.tasks.video import LabelledSegment, write_timelines
from hoikernels.tasks.video.labels import VideoLabels
from hoikernels.tasks.video.timeline import Timeline, given_timeline
from hoikernels.tasks.video_scores import labels_of

_LABELS = "activity\taffordances\tnext activity\tnext affordances"


class _Result(NamedTuple):
    video: Video
    timeline: Timeline
    given: VideoLabels | None = None  # if the segments are the video's own


def predict_video(
    run: Annotated[Path, typer.Argument(help="A folder made by `video train --out`.")],
    files: Annotated[list[Path], typer.Argument(help=FORMS)],
    segment: Annotated[
        bool, typer.Option("--segment", help="Find the segments even where a file gives them.")
    ] = False,
    delay: Annotated[
        int | None,
        typer.Option(min=0, help="Find them as a stream would, at most so many frames late."),
    ] = None,
    person_class: PersonClass = None,
    person_ids: PersonIds = None,
    csv: Annotated[Path | None, typer.Option(help="A new CSV file for the results.")] = None,
    pictures: Annotated[Path | None, typer.Option(help="Folder for each one's timeline.")] = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Find the segments of new videos, label each and anticipate the next, with a stored run."""
    if csv:
        check_absent(csv)
    recognizer, results = VideoRecognizer.load(run, chosen_device(device)), []
    for path in files:
        videos = read_videos(path, note, person_class=person_class, person_ids=person_ids or ())
        with blaming(path):
            if segment or delay is not None or not videos[0].is_segmented:
                results += [*map(_Result, videos, recognizer.segment(videos, delay))]
            else:
                pairs = zip(videos, labels_of(recognizer, videos), strict=True)
                results += [_Result(v, given_timeline(v, labels), labels) for v, labels in pairs]
        types = {kind for video in videos for kind in video.object_types}
        new = sorted(types - {"", *recognizer.names.object_types})
        announce(note, f"{path}: types of object not met in training, and read as unknown", new)
    if csv:
        write_timelines(csv, (one.video for one in results), (one.timeline for one in results))
    records = [*map(_record, results)]
    if pictures:
        for number, (result, record) in enumerate(zip(results, records, strict=True), 1):
            name = f"{number}-{quote(result.video.name, safe=' ')[:100]}.png"
            _draw(result, pictures / name, delay is not None)
            record["picture"] = str(pictures / name)
    report(as_json, {"videos": records}, *_lines(results))


def _draw(result: _Result, path: Path, is_streamed: bool) -> None:
    from hoikernels.tasks.plots.videos import draw_timeline

    found = None if result.given else result.timeline
    draw_timeline(result.video, result.given, path, *((None, found) if is_streamed else (found,)))


def _record(result: _Result) -> dict[str, Any]:
    def described(segment: LabelledSegment) -> dict[str, Any]:
        start, end, activity, confidence, uses, next_activity, next_uses = segment
        return {
            "start": start,
            "end": end,
            "activity": activity,
            "confidence": confidence and 100 * confidence,
            "object_ids": [*uses],
            "affordance": [*uses.values()],
            "next_activity": next_activity,
            "next_affordance": [*next_uses.values()],
        }

    video = result.video
    return {
        "video": video.name,
        "person": video.person_id,
        "objects": video.object_types,
        "object_ids": video.ids,
        "segments": [*map(described, result.timeline)],
    }


def _lines(results: list[_Result]) -> Iterator[str]:
    """A table of the given segments, and one of those that were found."""
    if given := [result for result in results if result.given]:
        yield f"video\tsegment\t{_LABELS}"
    for video, timeline, _ in given:
        for index, segment in enumerate(timeline):
            yield f"{row(video.name, index)}\t{_cells(segment, with_ids=False)}"
    if found := [result for result in results if not result.given]:
        yield f"video\tperson\tstart\tend\t{_LABELS}"
    for video, timeline, _ in found:
        for segment in timeline:
            place = row(video.name, video.person_id, segment.start, segment.end)
            yield f"{place}\t{_cells(segment, with_ids=True)}"


def _cells(segment: LabelledSegment, with_ids: bool) -> str:
    """The affordances share a cell, so a comma within a label is escaped."""

    def joined(uses: dict[str, str]) -> str:
        labels = (f"{name}: {use}" if with_ids else use for name, use in uses.items() if use)
        return ", ".join(escaped(label).replace(",", "\\,") for label in labels)

    now = escaped(segment.activity), joined(segment.affordances)
    return "\t".join([*now, escaped(segment.next_activity), joined(segment.next_affordances)])
