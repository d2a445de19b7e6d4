"""JSON files of keypoints: COCO's annotations and results, and those of OpenPose and MMPose."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hoikernels.data.io.files import blaming, read_bytes
from hoikernels.data.io.json_file import MAX_BYTES, parsed_json
from hoikernels.data.skeletons.clips import CLIPS
from hoikernels.data.skeletons.keypoint_files.contents import (
    KEYPOINTS,
    Contents,
    NoKeypoints,
    Recording,
)
from hoikernels.data.skeletons.known import COCO_17, OPENPOSE_18, OPENPOSE_25
from hoikernels.data.skeletons.skeleton import JOINTS, Skeleton, joint_name

_Id = int | str
_Numbers = tuple[float | None, ...]
_NUMBERED = re.compile(r"(.*?)[\W_]*(\d{1,15})\D*", re.DOTALL)
_OPENPOSE = {one.joints: one for one in (OPENPOSE_18, OPENPOSE_25)}


@dataclass(slots=True)
class _Person:
    keypoints: tuple[float | _Numbers | None, ...] | None = None
    keypoint_scores: _Numbers | None = None
    pose_keypoints: _Numbers | None = None  # before OpenPose 1.3
    pose_keypoints_2d: _Numbers | None = None
    pose_keypoints_3d: _Numbers | None = None
    image_id: _Id | None = None
    frame_id: int | None = None
    track_id: _Id | None = None
    person_id: _Id | list[int] | None = None


@dataclass(slots=True)
class _Image:
    id: _Id
    file_name: str | None = None
    frame_id: int | None = None
    video_id: _Id | None = None
    vid_id: _Id | None = None


@dataclass(slots=True)
class _Category:
    keypoints: list[str] = field(default_factory=list)
    skeleton: list[tuple[int, int]] = field(default_factory=list)


@dataclass(slots=True)
class _Entry(_Person):
    """A person, or a frame with its people."""

    people: list[_Person] | None = None
    instances: list[_Person] | None = None


@dataclass(slots=True)
class _File(_Entry):
    instance_info: list[_Entry] | None = None
    annotations: list[_Entry] | None = None
    images: list[_Image] = field(default_factory=list)
    categories: list[_Category] = field(default_factory=list)


class Detection(NamedTuple):
    video: str
    frame: int
    pose: np.ndarray | None  # [joints, values], or None in a frame with nobody
    person: str | None = None
    is_openpose: bool = False
    has_confidence: bool = True  # or its joints' last value may be a depth


class Frame(NamedTuple):
    """A file of one frame, which makes a clip together with the files that are named like it."""

    video: str
    detections: list[Detection]


@np.errstate(over="ignore")  # a number beyond float32 is a lost joint
def read_keypoint_json(path: Path) -> Contents | Frame:
    if not re.search(rb'keypoints|"people"', text := read_bytes(path, MAX_BYTES)):
        raise NoKeypoints("has no keypoints as COCO, OpenPose or MMPose write them")
    found = parsed_json(text, _File | list[_Entry])
    del text
    file = _File(annotations=found) if isinstance(found, list) else found
    if file.people is not None:
        video, number = _video_and_frame(path.stem) or (path.stem, 0)
        return Frame(video, list(_detections(file, "", number)))
    if (entries := file.annotations or file.instance_info) is None:
        raise NoKeypoints("expected a list of poses, or 'annotations', 'people' or 'instance_info'")
    images = {str(image.id): _place(image) for image in file.images}
    detections = [Detection(*place, None) for place in images.values()]
    for number, entry in enumerate(entries):
        place = "", number if entry.frame_id is None else entry.frame_id
        if entry.image_id is not None and entry.frame_id is None:
            place = images.get(str(entry.image_id)) or _place(_Image(entry.image_id))
        detections += _detections(entry, *place)
    return contents_of(path.name, detections, file.categories)


def contents_of(
    name: str, detections: Sequence[Detection], categories: Iterable[_Category] = ()
) -> Contents:
    """A recording for each video."""
    seen = [one for one in detections if one.pose is not None]
    shapes = {one.pose.shape for one in seen if one.pose is not None}
    if len(shapes) > 1:
        raise ValueError(f"expected poses of one shape, got {sorted(map(list, shapes))}")
    shape = next(iter(shapes), (OPENPOSE_25.joints, 3))
    JOINTS.check(shape[0])
    KEYPOINTS.check(len(detections) * shape[0])
    videos = defaultdict(list)
    for one in detections:
        videos[one.video].append(one)
    CLIPS.check(len(videos))
    recordings, nobody = [], np.full(shape, np.nan, np.float32)
    for video, own in videos.items():
        poses = np.array([nobody if one.pose is None else one.pose for one in own])
        is_tracked = all(one.person is not None for one in own if one.pose is not None)
        people = np.array([one.person or "" for one in own], object) if is_tracked else None
        frames = np.array([one.frame for one in own])
        title = f"{name}[{video}]" if len(videos) > 1 else name
        recordings.append(Recording(title, poses, frames, people))
    if not recordings:
        raise ValueError("has no poses")
    names, skeleton = _joints(categories, shape[0])
    if (not seen or seen[0].is_openpose) and shape[0] in _OPENPOSE:
        names = _OPENPOSE[shape[0]].names
    coordinates = "xyzc" if shape[1] == 4 else "xyc"
    is_stated = all(one.has_confidence for one in seen)
    return Contents(recordings, coordinates if is_stated else None, names, skeleton)


def _joints(
    categories: Iterable[_Category], count: int
) -> tuple[tuple[str, ...] | None, Skeleton | None]:
    category = next((one for one in categories if len(one.keypoints) == count), None)
    if category is None:
        return None, None
    names = tuple(map(joint_name, category.keypoints))
    if names == COCO_17.names or not category.skeleton:
        return names, None
    first = min(1, *map(min, category.skeleton))  # COCO counts from 1, but some tools from 0
    return names, Skeleton.of(np.subtract(category.skeleton, first), names=names)


def _video_and_frame(name: str) -> tuple[str, int] | None:
    """("walk", 12) for "walk_000012_keypoints"."""
    return (match[1], int(match[2])) if (match := _NUMBERED.fullmatch(name[-255:])) else None


def _place(image: _Image) -> tuple[str, int]:
    name = image.file_name or image.id
    named = _video_and_frame(re.sub(r"\.\w+$", "", name)) if isinstance(name, str) else None
    video, frame = named or ("", image.id)
    frame = frame if image.frame_id is None else image.frame_id
    if not isinstance(frame, int):
        raise ValueError(f"the image '{image.id}' has no number that tells its place in time")
    stated = image.video_id if image.vid_id is None else image.vid_id
    return video if stated is None else str(stated), frame


def _detections(entry: _Entry, video: str, frame: int) -> Iterator[Detection]:
    yield Detection(video, frame, None)
    for person in entry.people or entry.instances or [entry]:
        openpose = person.pose_keypoints_3d or person.pose_keypoints_2d or person.pose_keypoints
        if values := openpose or person.keypoints:
            with blaming(f"frame {frame}"):
                pose = _pose(values, 4 if person.pose_keypoints_3d else 3, person.keypoint_scores)
            is_stated = not isinstance(values[0], tuple) or len(values[0]) < pose.shape[1]
            given = person.person_id if person.track_id is None else person.track_id
            name = None if given in (None, -1, [-1]) else str(given)
            yield Detection(video, frame, pose, name, bool(openpose), is_stated)


def _pose(values: Sequence[object], size: int, scores: _Numbers | None) -> np.ndarray:
    """[joints, values], the last of which is a confidence."""
    try:
        pose = np.array(values, np.float32)
    except ValueError:
        raise ValueError("expected as many numbers for each joint as for the others") from None
    if pose.ndim == 1 and len(pose) % size:
        raise ValueError(f"expected {size} numbers for each joint, got {len(pose)} in all")
    pose = pose.reshape(-1, size) if pose.ndim == 1 else pose
    if scores is not None and len(scores) != len(pose):
        raise ValueError(f"expected {len(pose)} keypoint_scores, got {len(scores)}")
    if scores is not None or pose.shape[1] == 2:
        return np.column_stack([pose, np.array(scores or [1] * len(pose), np.float32)])
    return pose
