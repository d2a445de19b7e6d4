"""Labels as a CSV file of start, end and name. See docs/guide/video-data.md."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np
import torch

from hoikernels.data.io.files import MAX_COORDINATE, blaming
from hoikernels.data.io.notices import Notify, announce
from hoikernels.data.io.tables import Table, check_lines, read_table
from hoikernels.data.skeletons.clips import subject_name
from hoikernels.data.videos.video import (
    IDLE_ACTIVITY,
    IDLE_AFFORDANCE,
    Tracks,
    Video,
    check_size,
    one_subject,
)

_COLUMNS = (
    ("start", "start_frame", "start_time", "begin", "begin_time", "from", "first_frame"),
    ("end", "end_frame", "end_time", "stop", "stop_frame", "to", "last_frame"),
    ("name", "label", "activity", "action", "class", "behavior", "behaviour"),
)
_SECONDS = re.compile(r"time|sec|(\b|_)m?s\b", re.IGNORECASE)
_NOT_SECONDS = re.compile(r"frame|milli|(\b|_)ms", re.IGNORECASE)
_GAP = -1


class _Label(NamedTuple):
    start: int
    end: int
    line: int
    name: str
    video: str
    person: str
    object: str
    subject: str


def with_labels(
    videos: Sequence[Video], path: Path, fps: float | None, notify: Notify
) -> list[Video]:
    """Cuts each person's tracks at their labels. People who have none are left out."""
    with blaming(path):
        labels = _labels(read_table(path), fps)
        by_video = _by_video(labels, videos)
        has_affordances = any(label.object for label in labels)
        labelled, bare, used, gaps = [], [], set(), 0
        for video in videos:
            own = [one for one in by_video[video.name] if one.person in ("", video.person_id)]
            rows = _painted([label for label in own if not label.object], video)
            if (rows == _GAP).all():
                bare.append(f"person {video.person_id} of {video.name}")
                continue
            with blaming(f"person {video.person_id} of {video.name}"):
                cut, lines = _cut(video, rows, own, has_affordances)
            labelled.append(cut)
            used |= lines
            gaps += int((rows == _GAP).sum())
        if not labelled:
            raise ValueError(f"labels no frame of {bare[0]}, nor of any other person")
    unused = [label.line for label in labels if label.line not in used]
    announce(notify, f"{path}: left out the lines that label no segment of any track", unused)
    announce(notify, f"{path}: left out people without labels", bare)
    if gaps:
        frames = sum(len(video.tracks.boxes) for video in labelled)
        notify(f"{path}: {gaps} of {frames} frames have no label, and count as '{IDLE_ACTIVITY}'")
    return labelled


def _labels(table: Table, fps: float | None) -> list[_Label]:
    if not table.header and table.width != 3:
        raise ValueError(f"expected a header, or the 3 columns start, end, name; got {table.width}")
    *places, name = [table.needed(*names) for names in _COLUMNS] if table.header else range(3)
    times, heading = table.numbers(places), table.header[places[0]] if table.header else ""
    in_seconds = "if they are in seconds, give the frame rate with --fps"
    if not fps and _SECONDS.search(heading):
        raise ValueError(f"expected frame numbers, got the column '{heading}'; {in_seconds}")
    if fps and _NOT_SECONDS.search(heading):
        raise ValueError(f"--fps is for labels in seconds, got the column '{heading}'")
    with np.errstate(over="ignore"):
        bounds = (times * fps).round() + 1 if fps else times  # MOT counts frames from 1
    for is_right, expected in (
        (np.abs(bounds) <= MAX_COORDINATE, f"a start and an end of up to {MAX_COORDINATE:g}"),
        (bounds.round() == bounds, f"whole frame numbers; {in_seconds}"),
        (bounds[:, :1] <= bounds[:, 1:], "a start that is not after the end"),
    ):
        check_lines(table.lines, is_right, expected)

    def optional(*names: str) -> np.ndarray:
        return table.texts(table.column(*names), subject_name)

    names = table.texts(name, str.lower)
    owners = optional("person", "person_id", "track_id"), optional("object", "object_id")
    columns = table.lines.tolist(), names, optional("video", "file"), *owners, optional("subject")
    return [*map(_Label, *bounds.astype(int).T.tolist(), *columns)]


def _by_video(labels: list[_Label], videos: Sequence[Video]) -> dict[str, list[_Label]]:
    """By the names of the videos. A label must say whose it is wherever that is open."""
    people, found = defaultdict(list), defaultdict(list)
    for video in videos:
        people[video.name].append(video.person_id)
    names = {subject_name(name): name for name in people}
    for label in labels:
        if not label.video and len(names) > 1:
            raise ValueError(f"line {label.line}: there are several videos; add a column 'video'")
        given = label.video or videos[0].name
        name = names.get(
            subject_name(given), names.get(subject_name(PureWindowsPath(given).stem), "")
        )
        if not (label.person or label.object) and len(people[name]) > 1:
            raise ValueError(
                f"line {label.line}: {name} has {len(people[name])} people; "
                "add a column 'person' with their track ids, or choose one with --person-id"
            )
        found[name].append(label)
    return found


def _painted(labels: list[_Label], video: Video) -> np.ndarray:
    """For each frame, the line that labels it, or _GAP."""
    lines, first = np.full(len(video.tracks.boxes), _GAP), video.first_frame
    labels = sorted(labels)
    for label, following in zip(labels, [*labels[1:], None], strict=False):
        limit = following.start if following else first + len(lines)
        if following and limit < label.end:
            raise ValueError(f"line {following.line}: overlaps line {label.line}")
        # An end may be written as the last frame, or as the one after it.
        end = limit if limit == label.end + 1 else max(label.end, label.start + 1)
        lines[max(label.start - first, 0) : max(end - first, 0)] = label.line
    return lines


def _cut(
    video: Video, rows: np.ndarray, labels: list[_Label], has_affordances: bool
) -> tuple[Video, set[int]]:
    """The video with its segments, and the lines that gave them a label."""
    bounds = np.flatnonzero(np.diff(rows, prepend=_GAP - 1, append=_GAP - 1))
    check_size(video.nodes - 1, len(bounds) - 1)
    names, own, uses = {label.line: label.name for label in labels}, rows[bounds[:-1]].tolist(), []
    for name in video.ids:
        lines = _painted([label for label in labels if label.object == name], video)
        uses.append([_commonest(part) for part in np.split(lines, bounds[1:-1])])
    affordances = [[names.get(use[k], IDLE_AFFORDANCE) for use in uses] for k in range(len(own))]
    cut = replace(
        video,
        content=Tracks(video.tracks.boxes, torch.from_numpy(np.diff(bounds))),
        subject=one_subject({one.subject for one in labels if one.subject and not one.object}),
        activities=[names.get(line, IDLE_ACTIVITY) for line in own],
        affordances=affordances if has_affordances else None,
    )
    return cut, set(own).union(*uses)


def _commonest(lines: np.ndarray) -> int:
    values, counts = np.unique(lines, return_counts=True)
    return int(values[counts.argmax()])
