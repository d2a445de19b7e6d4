"""What training videos fix for all later ones: the classes, the kind of input and its unit."""

from collections.abc import Sequence
from dataclasses import dataclass

from hoikernels.data.videos.video import Tracks, Video, present
from hoikernels.nn.gpnn.tracks import EDGE_FEATURES, NODE_FEATURES
from hoikernels.training.runs import FeatureWidth

_OTHER_UNIT = 30  # the ratio of sizes that shows pixels taken for fractions, or the reverse


@dataclass(frozen=True)
class VideoVocabulary:
    """What a run learned from its training videos, besides its weights.

    Attributes:
        activities: The person's classes, in the order of their probabilities.
        affordances: An object's classes; `[""]` if no object was labelled.
        object_types: The types that the networks know.
        frame_size: The largest coordinate of the tracks; 0 for a run on features.
        feature_widths: Of nodes and of edges.
    """

    activities: list[str]
    affordances: list[str]
    object_types: list[str]
    frame_size: float
    feature_widths: tuple[FeatureWidth, FeatureWidth]

    @classmethod
    def of(cls, videos: Sequence[Video]) -> "VideoVocabulary":
        """Returns the vocabulary of some videos. Raises ValueError if they have no labels.

        Args:
            videos: The training videos.
        """
        for video in videos:
            if video.activities is None:
                raise ValueError(f"video {video.name}: needs activities to train on")
        activities = {name for video in videos for name in video.activities or ()}
        affordances = {name for video in videos for row in video.affordances or () for name in row}
        types = {name for video in videos for name in video.object_types}
        names = [sorted(found - {""}) for found in (activities, affordances, types)]
        if not names[0]:
            raise ValueError("there are no labelled activities to train on")
        extent = max(map(_extent, videos))
        if isinstance(videos[0].content, Tracks) and not extent:
            raise ValueError("there are no boxes to train on: all are zero or NaN")
        return cls(names[0], names[1] or [""], names[2], extent, _widths(videos[0]))

    @property
    def has_affordances(self) -> bool:
        """Whether any object was labelled in training."""
        return any(self.affordances)

    def check(self, video: Video) -> None:
        """Raises ValueError unless the video has the kind of input and the unit of training.

        Args:
            video: One to train on or to predict.
        """

        def kind(is_tracks: bool, widths: Sequence[int]) -> str:
            return "box tracks" if is_tracks else f"features of widths {list(widths)}"

        wanted = kind(self.frame_size > 0, self.feature_widths)
        if (found := kind(isinstance(video.content, Tracks), _widths(video))) != wanted:
            raise ValueError(f"video {video.name}: expected {wanted} as in training, got {found}")
        extent, size = _extent(video), self.frame_size
        if extent and not size / _OTHER_UNIT < extent < size * _OTHER_UNIT:
            raise ValueError(
                f"video {video.name}: expected boxes in the unit of training, where they reach "
                f"{size:g}, got ones that reach {extent:g}"
            )


def _extent(video: Video) -> float:
    """The largest coordinate, or 0 if there are no boxes."""
    if not isinstance(video.content, Tracks):
        return 0.0
    boxes = video.content.boxes[present(video.content.boxes)]
    return float(boxes.abs().max()) if len(boxes) else 0.0


def _widths(video: Video) -> tuple[int, int]:
    if isinstance(video.content, Tracks):
        return NODE_FEATURES, EDGE_FEATURES
    nodes, edges = video.content
    if edges is None or nodes.dim() != 3 or edges.shape[:-1] != (*nodes.shape[:2], video.nodes):
        raise ValueError(
            f"video {video.name}: expected nodes [segments, N, F] and edges [segments, N, N, G]"
        )
    return nodes.shape[-1], edges.shape[-1]
