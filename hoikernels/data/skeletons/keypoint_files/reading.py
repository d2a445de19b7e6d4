"""Reads keypoint files together, so that what they leave open is settled once for all of them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from hoikernels.data.io.files import blaming, check_distinct
from hoikernels.data.io.notices import listed
from hoikernels.data.skeletons.archive import is_archive
from hoikernels.data.skeletons.clips import ClipSet
from hoikernels.data.skeletons.keypoint_files.arrays import (
    read_keypoint_array,
    read_keypoint_arrays,
)
from hoikernels.data.skeletons.keypoint_files.contents import Contents, Recording
from hoikernels.data.skeletons.keypoint_files.detections import (
    Frame,
    contents_of,
    read_keypoint_json,
)
from hoikernels.data.skeletons.keypoint_files.interpretation import Hints, Reading, reading_of
from hoikernels.data.skeletons.keypoint_files.tables import read_keypoint_table
from hoikernels.data.skeletons.keypoint_files.tracking import cast_of
from hoikernels.data.skeletons.keypoints import positions
from hoikernels.data.skeletons.known import usual_confidence, usual_up
from hoikernels.data.skeletons.linking import LINKED_CLIPS, linked, spread
from hoikernels.data.skeletons.skeleton import Skeleton

SUFFIXES = (".csv", ".json", ".npy", ".npz", ".tsv")


def is_keypoint_file(path: Path) -> bool:
    suffix = path.suffix.lower()
    return suffix in SUFFIXES and not path.is_dir() and not (suffix == ".npz" and is_archive(path))


class KeypointReader:
    """Gives the clips of each file, or under its first file those of a file for each frame.

    Args:
        hints: The caller's options.
        skipped: Gets the reason for each file that is passed over.
        passed_over: The errors for which a file is, such as `NoKeypoints`. Others are raised.
    """

    def __init__(
        self, hints: Hints, skipped: dict[Path, str], *passed_over: type[ValueError]
    ) -> None:
        self.hints, self.skipped, self.passed_over = hints, skipped, passed_over
        self._linked: dict[object, Skeleton] = {}

    def read(self, paths: Iterable[Path]) -> dict[Path, ClipSet]:
        alike: dict[object, dict[Path, Contents]] = defaultdict(dict)
        for path, one in self._contents(paths).items():
            shape = one.recordings[0].poses.shape[1:]
            alike[shape, one.coordinates, one.names, one.skeleton][path] = one
        found: dict[Path, ClipSet] = {}
        for files in alike.values():
            settled = None
            with self._trying(*files):
                settled = self._settled(files.values())
            for path, contents in files.items():
                with self._trying(path):
                    if settled:
                        found[path] = self._clip_set(contents, *settled)
        return dict(sorted(found.items()))

    @contextmanager
    def _trying(self, *paths: Path) -> Iterator[None]:
        with blaming(paths[0]):
            try:
                yield
            except self.passed_over as error:
                self.skipped |= dict.fromkeys(paths, str(error))

    def _contents(self, paths: Iterable[Path]) -> dict[Path, Contents]:
        found: dict[Path, Contents] = {}
        videos: dict[tuple[Path, str], dict[Path, Frame]] = defaultdict(dict)
        for path in paths:
            with self._trying(path):
                if isinstance(one := self._parsed(path), Frame):
                    videos[path.parent, one.video][path] = one
                else:
                    found[path] = one
        for (folder, video), frames in videos.items():
            with self._trying(*frames):
                detections = [one for frame in frames.values() for one in frame.detections]
                found[next(iter(frames))] = contents_of(video or folder.resolve().name, detections)
        return found

    def _parsed(self, path: Path) -> Contents | Frame:
        suffix = path.suffix.lower()
        if suffix == ".json":
            return read_keypoint_json(path)
        if suffix == ".npy":
            return read_keypoint_array(path, self.hints.axes)
        if suffix == ".npz":
            return read_keypoint_arrays(path, self.hints.axes)
        return read_keypoint_table(path, self.hints.whole)

    def _settled(self, files: Collection[Contents]) -> tuple[Reading, Skeleton]:
        """For files whose poses have one form."""
        every = [recording for contents in files for recording in contents.recordings]
        contents = replace(next(iter(files)), recordings=every)
        reading = reading_of(contents, self.hints)
        key = reading.shape[0], contents.names
        if reading.skeleton is None and key not in self._linked:
            poses = [self._positions(one, reading) for one in spread(every, LINKED_CLIPS)]
            self._linked[key] = linked(poses, contents.names)
        return reading, reading.skeleton or self._linked[key]

    def _positions(self, recording: Recording, reading: Reading) -> np.ndarray:
        least = self.hints.min_confidence
        least = usual_confidence(reading.skeleton) if least is None else least
        return positions(reading.picked(recording.poses), reading.coordinates, least)

    def _clip_set(self, contents: Contents, reading: Reading, skeleton: Skeleton) -> ClipSet:
        check_distinct((one.name for one in contents.recordings), "clips")
        found = ClipSet(skeleton, assumed=list(reading.assumed))
        if contents.unused:
            found.assumed.append(f"Passed over the columns or arrays {listed(contents.unused)}")
        for one in contents.recordings:
            people, dropped, numbers = cast_of(
                self._positions(one, reading), one.frames, one.people
            )
            first, *partner = people
            found.add(one.name, first, one.label, one.subject, *partner, frame_numbers=numbers)
            if dropped:
                found.dropped_bodies[one.name] = dropped
        return found.turned(self.hints.up or usual_up(skeleton, 2 + ("z" in reading.coordinates)))
