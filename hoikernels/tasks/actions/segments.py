"""Cuts long recordings into labelled stretches, whole or as their frames arrive."""

from collections import deque
from collections.abc import Sequence
from itertools import islice

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from tqdm import tqdm

from hoikernels._support.arguments import check_within
from hoikernels.data import Clip, ClipSet
from hoikernels.data.skeletons.axes import up_axis, upright
from hoikernels.data.skeletons.keypoints import as_array, positions
from hoikernels.data.skeletons.known import usual_confidence, usual_up
from hoikernels.tasks.actions.arrays import Arrays
from hoikernels.tasks.actions.recognizer import UNKNOWN, ActionRecognizer
from hoikernels.tasks.actions.segment_search import Candidate, Search, Stretch, Windows

_ENDS_AT_ONCE = 32  # of a whole recording, whose windows are scored in one call


class ActionSegmenter:
    """Finds the actions of a long recording, with a recogniser that was trained on cut clips.

    It scores windows of about the training clips' lengths, and takes the sequence of windows that
    fits best. Recordings should have the frame rate of the training clips. Use `segment` for whole
    recordings, and `step` and `finish` for one whose frames arrive one at a time.

    Args:
        recognizer: A trained one.
        delay: How many frames after its end `step` gives a stretch. More is more accurate. By
            default, the median length of the training clips.
        stride: Frames between the places where a stretch may end. More is faster. By default, a
            fifteenth of that length, and at least 2.
        up: The axis that points up in arrays and poses. The default is that of `ClipSet.of`.

    Examples:
        >>> segmenter = ActionSegmenter(ActionRecognizer.load("runs/mine"))  # doctest: +SKIP
        >>> for pose in camera:  # doctest: +SKIP
        ...     for start, end, label, confidence in segmenter.step(pose):
        ...         print(start, end, label)
    """

    def __init__(
        self,
        recognizer: ActionRecognizer,
        delay: int | None = None,
        stride: int | None = None,
        up: str | None = None,
    ) -> None:
        _ = recognizer.model  # raises if it is not trained
        check_within("delay", delay or 0, 0)
        check_within("stride", 1 if stride is None else stride, 1)
        self._recognizer, self._windows = recognizer, Windows(recognizer, stride)
        self._up = None if up is None else up_axis(up)
        self._delay = round(self._windows.typical) if delay is None else delay
        self._restart()

    def segment(self, data: ClipSet | Arrays, progress: bool = False) -> list[list[Stretch]]:
        """Cuts whole recordings. Any labels that they carry are not read.

        Args:
            data: A `ClipSet`, or arrays [time, joints, 2 or 3].
            progress: Whether to show a bar on standard error.

        Returns:
            For each recording, stretches that cover all its frames, in order.
        """
        record = self._recognizer.record
        if not isinstance(data, ClipSet):
            data = ClipSet.of(data, skeleton=record.skeleton, up=self._up)
        self._recognizer.check_orientation(data := record.arranged(data))
        return [self._whole(clip, progress) for clip in data.clips]

    def step(
        self, pose: ArrayLike | Tensor | None, partner: ArrayLike | Tensor | None = None
    ) -> list[Stretch]:
        """Takes the next frame. Memory and time for a frame do not grow with the recording.

        Args:
            pose: [joints, 2 or 3], perhaps with a confidence after the coordinates, and in the
                order of the training skeleton. A lost joint is NaN. None if nobody is seen.
            partner: A second person, for a recogniser that was trained on two.

        Returns:
            The stretches that this frame settles, which is usually none.
        """
        self._recent.append(np.stack([self._upright(one) for one in (pose, partner)]))
        self._frames += 1
        return [] if self._frames % self._windows.stride else self._advance()

    @property
    def current(self) -> Stretch | None:
        """The stretch that seems to be under way, which later frames may revise."""
        return next(reversed(self._search.unsettled), None)

    def finish(self) -> list[Stretch]:
        """Returns the stretches that `step` has not given yet, and starts a new recording."""
        found = self._advance() if self._frames % self._windows.stride else []
        found += self._search.unsettled
        self._restart()
        return found

    def _restart(self) -> None:
        self._search = Search(self._windows, self._delay)
        self._recent: deque[np.ndarray] = deque(maxlen=self._windows.lengths[-1])
        self._frames, self._is_checked = 0, False

    def _upright(self, pose: ArrayLike | Tensor | None) -> np.ndarray:
        """[joints, 3], as `ClipSet.of` would turn it, with its lost joints still lost."""
        record = self._recognizer.record
        joints = torch.zeros(record.skeleton.joints, 3)
        if pose is None:
            return joints.numpy()
        values = as_array(pose)
        if values.shape not in [(len(joints), size) for size in (2, 3, 4)]:
            raise ValueError(
                f"pose: expected shape [{len(joints)}, 2 or 3], got {list(values.shape)}"
            )
        third = values[:, 2:]
        has_confidence = record.dimensions == 2 and third.any() and not (third < 0).any()
        coordinates = {2: "xy", 3: "xyc" if has_confidence else "xyz", 4: "xyzc"}[values.shape[1]]
        places = positions(values[None], coordinates, usual_confidence(record.skeleton))[0]
        joints[:, : places.shape[1]] = torch.tensor(places)
        return upright(joints, self._up or usual_up(record.skeleton, places.shape[1])).numpy()

    def _advance(self) -> list[Stretch]:
        """Gaps are filled from the recent frames alone."""
        recent, end = ClipSet(self._recognizer.record.skeleton), self._frames
        first, second = np.stack(self._recent, 1)
        recent.add("the stream", first, partner=second)
        windows = self._windows.ending_at(end)
        if not recent.clips:
            nobody = Stretch(windows[-1].start, end, UNKNOWN, 1.0)
            return self._search.advance(end, [Candidate(0.0, nobody)])
        if not self._is_checked and len(first) >= self._windows.typical:
            self._is_checked = True
            self._recognizer.check_orientation(recent)
        return self._search.advance(end, self._scored(recent.clips[0], end - len(first), windows))

    def _whole(self, clip: Clip, progress: bool) -> list[Stretch]:
        stride, search = self._windows.stride, Search(self._windows, delay=len(clip.joints))
        ends = [*range(stride, len(clip.joints), stride), len(clip.joints)]
        firsts, hidden = range(0, len(ends), _ENDS_AT_ONCE), None if progress else True
        for first in tqdm(firsts, "cutting", leave=False, delay=1, disable=hidden):
            some = ends[first : first + _ENDS_AT_ONCE]
            windows = {end: self._windows.ending_at(end) for end in some}
            scored = iter(self._scored(clip, 0, [one for own in windows.values() for one in own]))
            for end, own in windows.items():
                search.advance(end, [*islice(scored, len(own))])
        return search.unsettled

    def _scored(self, clip: Clip, start: int, windows: Sequence[slice]) -> list[Candidate]:
        """`clip` holds the recording's frames from `start` on."""
        parts = [slice(window.start - start, window.stop - start) for window in windows]
        second = clip.partner
        clips = [
            Clip(clip.name, clip.joints[part], partner=None if second is None else second[part])
            for part in parts
        ]
        found = self._recognizer.assess(ClipSet(self._recognizer.record.skeleton, clips))
        return self._windows.candidates(windows, found)
