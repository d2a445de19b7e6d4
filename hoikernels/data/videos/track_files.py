"""Box tracks of many videos in one `.npz` file. See docs/guide/video-data.md."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from hoikernels.data.io.files import UpTo, blaming
from hoikernels.data.io.notices import Notify, announce
from hoikernels.data.io.npz import INTEGERS, NUMBERS, Arrays, Size, check_lengths, opened_npz
from hoikernels.data.scenes.triplets import plain_name
from hoikernels.data.videos.video import Tracks, Video, check_size, checked_presence, one_subject

VERSION = 1
_SEGMENTS, _OBJECTS = UpTo(1_000_000, "segments"), UpTo(10_000, "objects")  # in one file


def read_tracks(path: Path, notify: Notify) -> list[Video]:
    """A file without `lengths` holds one unsegmented video."""
    with opened_npz(path, VERSION) as file:
        table = _Table.of(file)
        names = _column(file, "video", len(table.lengths)) or [path.stem] * len(table.lengths)
        is_segmented = "lengths" in file
    members, videos, absent = defaultdict(list), [], []
    for segment, name in enumerate(names):
        members[name].append(segment)
    for name, rows in members.items():
        with blaming(f"video {name}"):
            video, slots = table.video(name, rows)
        videos.append(video if is_segmented else replace(video, content=Tracks(video.tracks.boxes)))
        absent += [f"object {slot} of video {name}" for slot in slots]
    announce(notify, "left out objects with no box and no type, counting from 0", absent)
    return videos


@dataclass(frozen=True)
class _Table:
    """A file's arrays, for all its videos."""

    lengths: np.ndarray  # [segments]
    starts: np.ndarray
    person: np.ndarray  # [frames, 4]
    objects: np.ndarray  # [frames, objects, 4]
    subjects: list[str]  # [segments], or empty
    activities: list[str]
    affordances: np.ndarray | None  # [segments, objects]
    types: np.ndarray | None

    @classmethod
    def of(cls, file: Arrays) -> "_Table":
        person = file.read("human_boxes", NUMBERS, "frames", 4)
        # Arrays with a row for each segment need `lengths`.
        is_cut = any(key in file for key in ("lengths", "video", "activity", "affordance"))
        lengths = file.read("lengths", INTEGERS, _SEGMENTS) if is_cut else np.array([len(person)])
        with blaming("human_boxes"):
            check_lengths(lengths.tolist(), len(person), least=1)
        if not len(lengths):
            raise ValueError("has no segments")
        read_boxes = partial(file.read, "object_boxes", NUMBERS)
        objects = _per_object(read_boxes, file.shape("object_boxes"), len(person), _OBJECTS, 4)
        affordances, types = (
            _per_object(partial(file.texts, key), file.shape(key), len(lengths), objects.shape[1])
            if key in file and is_cut
            else None
            for key in ("affordance", "object_type")
        )
        if "object_type" in file and not is_cut:
            types = file.texts("object_type", objects.shape[1])[None]
        subjects, activities = (_column(file, key, len(lengths)) for key in ("subject", "activity"))
        starts = lengths.cumsum() - lengths
        return cls(lengths, starts, person, objects, subjects, activities, affordances, types)

    def video(self, name: str, rows: list[int]) -> tuple[Video, list[int]]:
        """Also gives the objects left out that have labels or lie before others, unlike padding."""
        lengths, slots = self.lengths[rows], self.objects.shape[1]
        shifts = self.starts[rows] - (lengths.cumsum() - lengths)
        frames = np.arange(lengths.sum()) + shifts.repeat(lengths)
        boxes = np.concatenate([self.person[frames, None], self.objects[frames]], 1)
        seen = checked_presence(boxes)[:, 1:].sum(0).tolist()
        kinds = [""] * slots if self.types is None else _object_types(self.types[rows])
        kept = [k for k, kind in enumerate(kinds) if seen[k] or kind or slots == 1]
        check_size(len(kept), len(rows))
        boxes = boxes.take([0, *(k + 1 for k in kept)], 1).astype(np.float32, copy=False)
        uses = None if self.affordances is None else self.affordances[rows][:, kept].tolist()
        is_labelled = np.zeros(slots, bool)
        if self.affordances is not None:
            is_labelled = (self.affordances[rows] != "").any(0)
        last = max(kept, default=0)
        absent = [k for k in sorted({*range(slots)} - {*kept}) if k < last or is_labelled[k]]
        video = Video(
            name,
            Tracks(torch.from_numpy(boxes), torch.from_numpy(lengths)),
            [kinds[k] for k in kept],
            one_subject({self.subjects[row] for row in rows}) if self.subjects else None,
            [self.activities[row].lower() for row in rows] if self.activities else None,
            uses and [[label.lower() for label in row] for row in uses],
        )
        return video, absent


def _column(file: Arrays, name: str, segments: int) -> list[str]:
    return file.texts(name, segments).tolist() if name in file else []


def _per_object(
    read: Callable[..., np.ndarray], found: tuple[int, ...], *shape: Size
) -> np.ndarray:
    """The dimension of objects, the second, may be left out for one."""
    if len(found) == len(shape) - 1 and shape[1] in (1, _OBJECTS):
        return read(shape[0], *shape[2:])[:, None]
    return read(*shape)


def _object_types(by_segment: np.ndarray) -> list[str]:
    """Each object's first type that is not empty, since one may enter in a later segment."""
    first = (by_segment != "").argmax(0)
    return [*map(_type_name, by_segment[first, np.arange(len(first))].tolist())]


def _type_name(text: str) -> str:
    """CAD-120 puts the object's number in front, as in "1:bowl"."""
    return plain_name(re.sub(r"^\d+:", "", text))
