"""The best way to tile a recording with labelled windows, found as its frames arrive.

This is the Viterbi search of a semi-Markov model. Its weights were chosen on training subjects of
UTKinect and MSR Action3D.
"""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from hoikernels.models import ClassScores
from hoikernels.tasks.actions.recognizer import UNKNOWN, ActionRecognizer

_STRIDES = 15  # in a clip of the median length
_MOST_LENGTHS, _LENGTH_RATIO = 11, 1.25
_LEAST_SPREAD = 0.3  # of the log of a class's lengths
# A frame of a window scores these, less the window's distance to the class:
_PROBABILITY_WEIGHT, _LENGTH_WEIGHT = 0.3, 0.02
# Only a still window has less familiarity than this. Unless short, it scores like a good match.
_AT_REST, _REST_SCORE = 0.05, 0.15
_UNCOVERED_SCORE = -3.0  # of a frame that only prolongs the stretch before it


class Stretch(NamedTuple):
    """A part of a recording that shows one action.

    Attributes:
        start: Its first frame, counting from 0.
        end: The frame after its last.
        label: A class, or "unknown" for rest, and where no window resembles any class.
        confidence: From 0 to 1.
    """

    start: int
    end: int
    label: str
    confidence: float


class Candidate(NamedTuple):
    score: float
    stretch: Stretch


class Windows:
    """Which windows to try, going by the lengths of the training clips, and how they score."""

    def __init__(self, recognizer: ActionRecognizer, stride: int | None) -> None:
        record, self.labels = recognizer.record, recognizer.labels
        self.least_familiarity = recognizer.settings.least_familiarity
        shortest, self.typical, longest = np.quantile(record.lengths, [0.05, 0.5, 0.95])
        self.stride = stride or max(2, round(self.typical / _STRIDES))
        span = longest / shortest * _LENGTH_RATIO**2
        count = min(_MOST_LENGTHS, 1 + round(np.log(span) / np.log(_LENGTH_RATIO)))
        lengths = np.geomspace(shortest / _LENGTH_RATIO, longest * _LENGTH_RATIO, count)
        strides = np.unique((lengths / self.stride).round().clip(min=1))
        self.lengths: list[int] = (self.stride * strides).astype(int).tolist()

        logs = np.log(record.lengths)
        classes = np.array([self.labels.index(str(label)) for label in record.labels])
        self._means = np.bincount(classes, logs) / np.bincount(classes)
        self._spread = max((logs - self._means[classes]).std(), _LEAST_SPREAD)

    def ending_at(self, end: int) -> list[slice]:
        """They start at multiples of the stride, even where a recording ends between two."""
        starts = {max(0, end + -end % self.stride - length) for length in self.lengths}
        return [slice(start, end) for start in sorted(starts)]

    def candidates(self, windows: Sequence[slice], found: ClassScores) -> list[Candidate]:
        """The best label of each window. One cut in the wrong place is far from every class."""
        probabilities, distances = found.probabilities.numpy(), found.distances.numpy()
        lengths = np.array([window.stop - window.start for window in windows])
        scores = (
            _PROBABILITY_WEIGHT * found.familiarity.numpy()[:, None] * probabilities - distances
        )
        scores -= _LENGTH_WEIGHT * ((np.log(lengths)[:, None] - self._means) / self._spread) ** 2
        candidates = []
        for k, familiarity in enumerate(found.familiarity.tolist()):
            best = scores[k].argmax()
            score, label, confidence = scores[k, best], self.labels[best], probabilities[k, best]
            if familiarity < self.least_familiarity:
                label, confidence = UNKNOWN, 1 - familiarity
                if familiarity < _AT_REST and 2 * lengths[k] >= self.typical:
                    score = _REST_SCORE
            stretch = Stretch(windows[k].start, windows[k].stop, label, float(confidence))
            candidates.append(Candidate(float(score * lengths[k]), stretch))
        return candidates


class _Path(NamedTuple):
    score: float
    stretches: tuple[Stretch, ...]  # without those that ended before the last settled one

    def followed_by(self, score: float, new: Stretch) -> "_Path":
        if not self.stretches or (last := self.stretches[-1]).label != new.label:
            return _Path(self.score + score, (*self.stretches, new))
        share = (new.end - new.start) / (new.end - last.start)
        confidence = last.confidence + share * (new.confidence - last.confidence)
        joined = last._replace(end=new.end, confidence=confidence)
        return _Path(self.score + score, (*self.stretches[:-1], joined))


class Search:
    """Holds the best path to each recent frame, and settles stretches `delay` frames late."""

    def __init__(self, windows: Windows, delay: int) -> None:
        self._shortest, self._longest, self._delay = windows.lengths[0], windows.lengths[-1], delay
        self._paths, self._end, self._settled = {0: _Path(0.0, ())}, 0, 0

    @property
    def unsettled(self) -> list[Stretch]:
        """On the best path to the last frame."""
        return self._after_settled(self._paths[self._end].stretches)

    def advance(self, end: int, candidates: Sequence[Candidate]) -> list[Stretch]:
        """Takes the windows that end at a frame, and returns the stretches that are now settled."""
        last = next(reversed(self._paths[self._end].stretches), Stretch(0, 0, UNKNOWN, 1.0))
        prolonged = last._replace(start=self._end, end=end)
        paths = {start: p for start, p in self._paths.items() if start >= end - self._longest}
        score, stretch = max(
            [Candidate(_UNCOVERED_SCORE * (end - self._end), prolonged), *candidates],
            key=lambda option: paths[option.stretch.start].score + option.score,
        )
        paths[end] = paths[stretch.start].followed_by(score, stretch)
        self._paths, self._end = paths, end
        return self._settle(end - self._delay)

    def _settle(self, until: int) -> list[Stretch]:
        """The last action may be half done, so the best path is free to stop short of it."""
        usual = min(0, self._paths[self._end].score / self._end)  # or else all would stop early
        ends = (end for end in self._paths if end >= until)
        best = self._paths[max(ends, key=lambda end: self._paths[end].score - usual * end)]
        settled = []
        for stretch in takewhile(lambda one: one.end <= until, best.stretches[:-1]):
            if stretch.end - self._settled >= self._shortest:  # or else it joins the next
                settled.append(stretch._replace(start=self._settled))
                self._settled = stretch.end
        if settled:
            self._paths = {
                end: _Path(path.score, tuple(self._after_settled(path.stretches)))
                for end, path in self._paths.items()
            }
        return settled

    def _after_settled(self, stretches: Sequence[Stretch]) -> list[Stretch]:
        later = (one for one in stretches if one.end > self._settled)
        return [one._replace(start=max(one.start, self._settled)) for one in later]
