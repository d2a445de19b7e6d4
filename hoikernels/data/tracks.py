"""Box tracks of many videos in one `.npz` file. See docs/video.md."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from numpy.lib.npyio import NpzFile

from hoikernels.data.clips import subject_name
from hoikernels.data.files import blaming
from hoikernels.data.npz import INTEGERS, NAMES, NUMBERS, array_in, opened_npz, texts_in
from hoikernels.data.triplets import plain_name
from hoikernels.data.videos import Tracks, Video, check_size, present

VERSION = 1


def read_tracks(path: Path) -> list[Video]:
    with opened_npz(path, VERSION) as file:
        lengths = array_in(file, "lengths", INTEGERS, "segments").tolist()
        person = array_in(file, "human_boxes", NUMBERS, "frames", 4)
        if min(lengths, default=0) < 1 or sum(lengths) != len(person):
            raise ValueError(
                f"lengths: expected counts of at least 1 that add up to the {len(person)} frames, "
                f"got a sum of {sum(lengths)} and a least of {min(lengths, default=0)}"
            )
        objects = _per_object(file, "object_boxes", NUMBERS, len(person), "objects", 4)
        boxes = torch.from_numpy(np.concatenate([person[:, None], objects], 1).astype(np.float32))
        count, shape = len(lengths), (len(lengths), objects.shape[1])
        affordances, types = (
            _per_object(file, key, NAMES, *shape).astype(str) if key in file else None
            for key in ("affordance", "object_type")
        )
        names, subjects, activities = (
            texts_in(file, k, count) for k in ("video", "subject", "activity")
        )

    members, pieces, videos = defaultdict(list), boxes.split(lengths), []
    for segment, name in enumerate(names or [path.stem] * count):
        members[name].append(segment)
    for name, rows in members.items():
        with blaming(f"video {name}"):
            own = torch.cat([pieces[row] for row in rows])
            _check_order(own)
            kinds = [""] * shape[1] if types is None else [*map(_type_name, types[rows[0]])]
            seen = present(own[:, 1:]).any(0).tolist()
            kept = [k for k, kind in enumerate(kinds) if seen[k] or kind or shape[1] == 1]
            check_size(len(kept), len(rows))
            tracks = Tracks(
                own[:, [0, *(k + 1 for k in kept)]], torch.tensor([lengths[r] for r in rows])
            )
            videos.append(
                Video(
                    name,
                    tracks,
                    [kinds[k] for k in kept],
                    _one_subject([subjects[row] for row in rows]) if subjects else None,
                    [_label(activities[row]) for row in rows] if activities else None,
                    None
                    if affordances is None
                    else [[*map(_label, affordances[r, kept])] for r in rows],
                )
            )
    return videos


def _per_object(file: NpzFile, name: str, kinds: str, *shape: int | str) -> np.ndarray:
    """The dimension of objects, the second, may be left out for one."""
    if name in file and np.ndim(file[name]) == len(shape) - 1 and shape[1] in (1, "objects"):
        return array_in(file, name, kinds, shape[0], *shape[2:])[:, None]
    return array_in(file, name, kinds, *shape)


def _label(text: str) -> str:
    return text.strip().lower()


def _type_name(text: str) -> str:
    """CAD-120 puts the object's number in front, as in "1:bowl"."""
    return plain_name(re.sub(r"^\d+:", "", text))


def _check_order(boxes: torch.Tensor) -> None:
    wrong = (present(boxes) & (boxes[..., :2] > boxes[..., 2:]).any(-1)).nonzero().tolist()
    for frame, node in wrong[:1]:
        raise ValueError(
            f"frame {frame}: expected a box as x1, y1, x2, y2 with x1 <= x2 and y1 <= y2, "
            f"got {boxes[frame, node].tolist()}"
        )


def _one_subject(subjects: list[str]) -> str:
    names = sorted({subject_name(subject) for subject in subjects})
    if len(names) > 1:
        raise ValueError(f"expected one subject, got {', '.join(names)}")
    return names[0]
