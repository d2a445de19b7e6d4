"""Recognises and anticipates sub-activities and affordances in videos."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from math import prod
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from hoikernels.data.videos import Tracks, Video, present
from hoikernels.models.gpnn import STRUCTURES
from hoikernels.models.video import State, VideoParse
from hoikernels.models.video_features import EncodedVideoGPNN
from hoikernels.nn import adjacency_loss
from hoikernels.nn.graph_losses import LINK_LOSSES
from hoikernels.nn.tracks import EDGE_FEATURES, NODE_FEATURES
from hoikernels.reference.common import check_choice
from hoikernels.tasks.runs import Format, opened_run, save_run
from hoikernels.tasks.training import batches_within, check_at_least, seeded, shuffled, train
from hoikernels.tasks.video_batches import PreparedVideo, VideoBatch, targets_of

_FORMAT = Format("video", 1)
_MAX_EDGES = 2**15  # in a batch, unless one video alone has more
_OTHER_UNIT = 30  # the ratio of sizes that shows pixels taken for fractions, or the reverse


@dataclass(frozen=True)
class VideoSettings:
    width: int = 64
    link_width: int = 32
    link_layers: int = 1  # before the last, of width 1
    rounds: int = 3
    structure: str = "joint"  # as for GPNN
    node_memory: bool = True
    link_loss: str = "logistic"  # or "l1", the paper's; or "none"
    dropout: float = 0.2
    camera_moves: float = 0.05  # how far tracks are shifted and zoomed in training; 0 for no change
    balance: float = 0.5  # a class weighs its count to the power of minus this
    epochs: int = 60
    batch_size: int = 12
    learning_rate: float = 5e-3
    weight_decay: float = 0.1
    seed: int = 0

    def __post_init__(self) -> None:
        sizes = "width", "link_width", "link_layers", "rounds", "epochs", "batch_size"
        check_at_least(self, 1, *sizes)
        check_at_least(self, 0, "camera_moves", "balance", "learning_rate")
        check_choice("structure", self.structure, STRUCTURES)
        check_choice("link_loss", self.link_loss, LINK_LOSSES)


@dataclass(frozen=True)
class VideoVocabulary:
    """What a run learned from its training videos, besides its weights."""

    activities: list[str]
    affordances: list[str]
    object_types: list[str]
    frame_size: float  # the largest coordinate of the tracks; 0 for a run on features
    feature_widths: tuple[int, int]

    @classmethod
    def of(cls, videos: Sequence[Video]) -> "VideoVocabulary":
        for video in videos:
            if video.activities is None or video.affordances is None:
                raise ValueError(
                    f"video {video.name}: needs activities and affordances to train on"
                )
        activities = {name for video in videos for name in video.activities or ()}
        affordances = {name for video in videos for row in video.affordances or () for name in row}
        types = {name for video in videos for name in video.object_types}
        names = [sorted(found - {""}) for found in (activities, affordances, types)]
        if not names[0] or not names[1]:
            raise ValueError("there are no labelled activities and affordances to train on")
        extent = max(map(_extent, videos))
        if isinstance(videos[0].content, Tracks) and not extent:
            raise ValueError("there are no boxes to train on: all are zero or NaN")
        return cls(names[0], names[1], names[2], extent, _widths(videos[0]))


class ParsedVideo(NamedTuple):
    """Probabilities. "Next" at segment t is for segment t + 1."""

    activity: Tensor  # [segments, activities]
    next_activity: Tensor
    affordance: Tensor  # [segments, objects, affordances]
    next_affordance: Tensor
    adjacency: Tensor  # [segments, nodes, nodes], with the person first


class VideoRecognizer:
    def __init__(
        self, settings: VideoSettings | None = None, device: torch.device | str = "cpu"
    ) -> None:
        self.settings = settings or VideoSettings()
        self.device = torch.device(device)
        self._names: VideoVocabulary | None = None

    @property
    def names(self) -> VideoVocabulary:
        if self._names is None:
            raise RuntimeError("call fit or load first")
        return self._names

    def fit(
        self, videos: Sequence[Video], progress: bool = False, checkpoint: Path | str | None = None
    ) -> "VideoRecognizer":
        given, names = self.settings, VideoVocabulary.of(videos)
        with seeded(self.device, given.seed):
            self._build(names)
        prepared = [
            replace(self._prepared(v), targets=targets_of(v, names.activities, names.affordances))
            for v in videos
        ]
        with seeded(self.device, given.seed):
            sample = self._changed(next(_batches(shuffled(prepared), len(prepared))))
        self.model.fit_scales(sample.nodes, sample.edges, sample.kinds)
        weights = [
            _class_weights([v.targets[place] for v in prepared if v.targets], len(classes), given)
            for place, classes in ((0, names.activities), (2, names.affordances))
        ]
        weights = [part.to(self.device) for part in weights]
        train(
            self.model,
            given,
            lambda: _batches(shuffled(prepared), given.batch_size),
            lambda chosen: self._loss(self._changed(chosen), weights),
            [names, *(part for v in prepared for part in (*v.rows, v.kinds, *(v.targets or ())))],
            checkpoint,
            progress,
        )
        return self

    @torch.no_grad()
    def predict(self, videos: Sequence[Video]) -> list[ParsedVideo]:
        """The videos' own labels are not read."""
        parsed: list[ParsedVideo] = []
        for chosen in _batches([self._prepared(video) for video in videos], 256):
            parsed += _by_video(self._parse(VideoBatch(chosen, self.device)), chosen)
        return parsed

    @torch.no_grad()
    def step(self, segment: Video, state: State | None = None) -> tuple[ParsedVideo, State]:
        """One segment, after those that gave `state`: its part of what `predict` gives."""
        if segment.segments != 1:
            raise ValueError(f"segment: expected a video of 1 segment, got {segment.segments}")
        prepared = [self._prepared(segment)]
        logits, state = self.model.gpnn.step(
            *self._encoded(VideoBatch(prepared, self.device)), state
        )
        return _by_video(logits, prepared)[0], state

    def save(self, folder: Path | str) -> None:
        description = {"settings": asdict(self.settings), "names": asdict(self.names)}
        save_run(folder, _FORMAT, description, self.model.state_dict())

    @classmethod
    def load(cls, folder: Path | str, device: torch.device | str = "cpu") -> "VideoRecognizer":
        with opened_run(folder, _FORMAT) as (description, tensors):
            recognizer = cls(VideoSettings(**description["settings"]), device)
            recognizer._build(VideoVocabulary(**description["names"]))
            recognizer.model.load_state_dict(tensors)
        return recognizer

    def _build(self, names: VideoVocabulary) -> None:
        self._names, given = names, self.settings
        self.model = EncodedVideoGPNN(
            names.feature_widths,
            len(names.object_types),
            given.width,
            given.dropout,
            (len(names.activities), len(names.affordances)),
            rounds=given.rounds,
            link_widths=[given.link_width] * given.link_layers,
            structure=given.structure,
            node_memory=given.node_memory,
        )
        self.model.to(self.device).eval()

    def _prepared(self, video: Video) -> PreparedVideo:
        def kind(is_tracks: bool, widths: Sequence[int]) -> str:
            return "box tracks" if is_tracks else f"features of widths {list(widths)}"

        wanted = kind(self.names.frame_size > 0, self.names.feature_widths)
        if (found := kind(isinstance(video.content, Tracks), _widths(video))) != wanted:
            raise ValueError(f"video {video.name}: expected {wanted} as in training, got {found}")
        extent, size = _extent(video), self.names.frame_size
        if extent and not size / _OTHER_UNIT < extent < size * _OTHER_UNIT:
            raise ValueError(
                f"video {video.name}: expected boxes in the unit of training, where they reach "
                f"{size:g}, got ones that reach {extent:g}"
            )
        return PreparedVideo.of(video, self.names.object_types, self.names.frame_size)

    def _changed(self, videos: Sequence[PreparedVideo]) -> VideoBatch:
        moved = [video.moved_at_random(self.settings.camera_moves) for video in videos]
        return VideoBatch(moved, self.device)

    def _encoded(self, batch: VideoBatch) -> tuple[Tensor, Tensor]:
        return self.model.encode(batch.nodes, batch.edges, batch.kinds, batch.graph)

    def _parse(self, batch: VideoBatch) -> VideoParse:
        return self.model.gpnn(*self._encoded(batch), batch.layout)

    def _loss(self, batch: VideoBatch, weights: Sequence[Tensor]) -> Tensor:
        *logits, links = self._parse(batch)
        linked = self.model.gpnn.gpnn.linked_rounds
        total = adjacency_loss(
            links, batch.targets[-1], self.settings.link_loss if linked else "none"
        )
        for place, (found, labels) in enumerate(zip(logits, batch.targets, strict=False)):
            # The mean by hand, as a batch may have no label of a kind.
            own = weights[place // 2]
            weight = (own[labels.clamp(min=0)] * (labels >= 0)).sum().clamp(min=1e-9)
            total = total + cross_entropy(found, labels, own, reduction="sum") / weight
        return total


def _class_weights(labels: list[Tensor], classes: int, settings: VideoSettings) -> Tensor:
    known = torch.cat(labels)
    return known[known >= 0].bincount(minlength=classes).clamp(min=1) ** -float(settings.balance)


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


def _batches(videos: Sequence[PreparedVideo], size: int) -> Iterator[list[PreparedVideo]]:
    return batches_within(videos, size, lambda video: video.segments * video.nodes**2, _MAX_EDGES)


def _by_video(logits: VideoParse, videos: Sequence[PreparedVideo]) -> list[ParsedVideo]:
    def pieces(rows: Tensor, shapes: Sequence[Sequence[int]]) -> list[Tensor]:
        parts = rows.cpu().split([prod(shape) for shape in shapes])
        return [part.unflatten(0, shape) for part, shape in zip(parts, shapes, strict=True)]

    people = [(video.segments,) for video in videos]
    objects = [(video.segments, video.nodes - 1) for video in videos]
    edges = [(video.segments, video.nodes, video.nodes) for video in videos]
    columns = [
        *(pieces(part.softmax(1), people) for part in logits[:2]),
        *(pieces(part.softmax(1), objects) for part in logits[2:4]),
        pieces(logits.link_logits.sigmoid(), edges),
    ]
    return list(map(ParsedVideo, *columns))
