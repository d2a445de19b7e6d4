"""The training clips in a stored run: whole, or only as a record with no joints and no names."""

from dataclasses import asdict, dataclass
from typing import Annotated, Literal, NamedTuple

import msgspec
import torch
from torch import Tensor

from hoikernels.data import Clip, ClipSet, Skeleton
from hoikernels.data.io.json_file import converted
from hoikernels.nn.manifold.cast import Cast
from hoikernels.tasks.actions.orientation import Orientation
from hoikernels.tasks.actions.record import TrainingRecord
from hoikernels.training.runs import Run
from hoikernels.training.tensor_files import check_shapes

_Name = str | int | float | bool | None  # programs may have given numbers for text
_Frames = Annotated[int, msgspec.Meta(ge=1)]


class _WholeClip(NamedTuple):
    name: _Name
    frames: _Frames
    label: _Name
    subject: _Name
    has_partner: bool = False  # version 1 had one person


@dataclass
class _WholeClips:
    skeleton: Skeleton
    clips: Annotated[list[_WholeClip], msgspec.Meta(min_length=1)]


@dataclass
class _Record:
    skeleton: Skeleton
    dimensions: Literal[2, 3]
    people: Literal[1, 2]
    across: tuple[int, int] | None
    # The label, the frames and the digest of each.
    clips: Annotated[list[tuple[_Name, _Frames, str]], msgspec.Meta(min_length=1)]


def store_clips(run: Run, training: ClipSet) -> None:
    clips = training.clips
    entries = [
        _WholeClip(c.name, len(c.joints), c.label, c.subject, c.partner is not None) for c in clips
    ]
    run.description |= {"skeleton": asdict(training.skeleton), "clips": entries}
    people = [one for clip in clips for one in (clip.joints, clip.partner) if one is not None]
    run.tensors["joints"] = torch.cat(people)


def stored_clips(run: Run) -> ClipSet:
    """Takes their joints out of the run's tensors."""
    stored = converted(run.description, _WholeClips)
    sizes = [entry.frames * (1 + entry.has_partner) for entry in stored.clips]
    joints = _taken(run, "joints", sum(sizes), stored.skeleton.joints, 3)
    clips = []
    for entry, piece in zip(stored.clips, joints.split(sizes), strict=True):
        first, *partner = piece.split(entry.frames)
        clips.append(Clip(entry.name, first, entry.label, entry.subject, *partner))
    return ClipSet(Skeleton.of(**asdict(stored.skeleton)), clips)


def store_record(run: Run, record: TrainingRecord) -> None:
    run.description |= {
        "skeleton": asdict(record.skeleton),
        "dimensions": record.dimensions,
        "people": record.people,
        "across": record.orientation.cast.across,
        "clips": list(zip(record.labels, record.lengths, record.digests, strict=True)),
    }
    run.tensors["orientation.projection"] = record.orientation.projection
    run.tensors["orientation.gallery"] = record.orientation.gallery


def stored_record(run: Run) -> tuple[TrainingRecord, ClipSet]:
    """Also gives a stand-in for each clip, with its label, a number for a name, and no frames."""
    stored = converted(run.description, _Record)
    skeleton = stored.skeleton
    if not set(stored.across or ()) <= set(range(skeleton.joints)):
        raise ValueError(f"across: expected two of the joints, got {stored.across}")
    projection = _taken(run, "orientation.projection", *Orientation.projection_shape(skeleton))
    rows = max(run.tensors.get("orientation.gallery", projection).shape[:1].numel(), 1)
    gallery = _taken(run, "orientation.gallery", rows, projection.shape[1])
    orientation = Orientation(Cast(skeleton, 1, stored.across), projection.float(), gallery.float())
    labels, lengths, digests = map(list, zip(*stored.clips, strict=True))
    names = [f"training clip {number}" for number in range(len(labels))]
    no_frames = torch.empty(0, skeleton.joints, 3)
    clips = [Clip(name, no_frames, label) for name, label in zip(names, labels, strict=True)]
    facts = stored.dimensions, stored.people, names, labels, lengths, digests
    return TrainingRecord(skeleton, *facts, orientation), ClipSet(skeleton, clips)


def _taken(run: Run, name: str, *shape: int) -> Tensor:
    found = {name: run.tensors.pop(name)} if name in run.tensors else {}
    check_shapes(found, {name: shape})
    return found[name]
