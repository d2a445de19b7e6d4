"""Packs videos into one graph, with their training targets."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

import hoikernels as hk
from hoikernels.data.videos.video import IDLE_ACTIVITY, IDLE_AFFORDANCE, Tracks, Video, present
from hoikernels.models.video import VideoGraph, VideoParse, one_segment
from hoikernels.models.video_features import EncodedVideoGPNN, VideoInputs
from hoikernels.nn.gpnn.geometry import mirrored
from hoikernels.nn.gpnn.pieces import State
from hoikernels.nn.gpnn.tracks import TrackSummary, summarize_tracks, track_features
from hoikernels.ops.transfer import sent
from hoikernels.tasks.video.labels import ParsedVideo, VideoLabels
from hoikernels.training.loop import batches_within

UNLABELLED = -100  # what cross_entropy ignores
_MAX_EDGES = 2**15  # in a batch, or in a piece of a video that alone has more
_BOXES_AT_ONCE = 2**19  # summarising takes ten times their memory


class Targets(NamedTuple):
    """Laid out like a `VideoParse`."""

    activity: Tensor
    next_activity: Tensor
    affordance: Tensor
    next_affordance: Tensor
    links: Tensor


def targets_of(video: Video, activities: Sequence[str], affordances: Sequence[str]) -> Targets:
    def indices(rows: Sequence[Sequence[str]], names: Sequence[str]) -> tuple[Tensor, Tensor]:
        index = {name: place for place, name in enumerate(names)}
        now = torch.tensor(
            [[index.get(n, UNLABELLED) for n in row] for row in rows], dtype=torch.long
        )
        following = torch.cat([now[1:], torch.full_like(now[:1], UNLABELLED)])
        return now.flatten(), following.flatten()

    true = VideoLabels.true(video).now
    idle = torch.tensor(
        [[r[0] == IDLE_ACTIVITY, *(n == IDLE_AFFORDANCE for n in r[1:])] for r in true]
    )
    unknown = torch.tensor([[not name for name in row] for row in true])
    absent = idle[:, :, None] | idle[:, None] | torch.eye(video.nodes, dtype=torch.bool)
    links = torch.where(unknown[:, :, None] | unknown[:, None], float(UNLABELLED), 1.0)
    links.masked_fill_(absent, 0)
    of_person = indices([row[:1] for row in true], activities)
    return Targets(*of_person, *indices([row[1:] for row in true], affordances), links.flatten())


def kinds_of(names: Sequence[str], types: Sequence[str]) -> Tensor:
    """The numbers by which the networks know objects of these types; 1 if not among `types`."""
    return torch.tensor([2 + types.index(n) if n in types else 1 for n in names], dtype=torch.long)


@dataclass(frozen=True)
class PreparedVideo:
    """What need be worked out only once. Rows are the nodes or edges of all segments."""

    nodes: int
    segments: int
    rows: tuple[Tensor, ...]  # a TrackSummary, or node and edge features
    kinds: Tensor
    targets: Targets | None = None

    @classmethod
    def of(cls, video: Video, types: Sequence[str], frame_size: float) -> "PreparedVideo":
        content = video.content
        rows: tuple[Tensor, ...]
        if isinstance(content, Tracks):
            rows = _summary(content, frame_size)
        else:
            rows = tuple(part.flatten(0, -2).float() for part in content if part is not None)
        kinds = pad(kinds_of(video.types, types), (1, 0))
        return cls(video.nodes, video.segments, rows, kinds.repeat(video.segments))

    @property
    def edges(self) -> int:
        return self.segments * self.nodes**2

    @property
    def has_tracks(self) -> bool:
        """Whether its features are still to be made from boxes."""
        return isinstance(self.rows, TrackSummary)

    @property
    def is_large(self) -> bool:
        """Whether it is worked on in pieces. It is then alone in its batch."""
        return self.edges > _MAX_EDGES

    def pieces(self) -> list["PreparedVideo"]:
        """Runs of segments in order, each no larger than a batch."""
        length = max(_MAX_EDGES // self.nodes**2, 1)
        starts = range(0, self.segments, length)
        return [self._part(start, min(start + length, self.segments)) for start in starts]

    def moved(self, amount: float) -> "PreparedVideo":
        """Seen from another camera, at random."""
        if not (amount and isinstance(self.rows, TrackSummary)):
            return self
        return replace(self, rows=_moved(self.rows, [len(self.kinds)], amount))

    def _part(self, start: int, end: int) -> "PreparedVideo":
        def cut(rows: Tensor) -> Tensor:
            each = len(rows) // self.segments
            return rows[start * each : end * each]

        rows = tuple(map(cut, self.rows))
        if self.has_tracks:
            rows = TrackSummary(*rows)
        targets = Targets(*map(cut, self.targets)) if self.targets else None
        return PreparedVideo(self.nodes, end - start, rows, cut(self.kinds), targets)


def _summary(tracks: Tracks, frame_size: float) -> TrackSummary:
    lengths, frames = tracks.segment_lengths.tolist(), _BOXES_AT_ONCE // tracks.boxes.shape[1]
    runs = list(batches_within(lengths, len(lengths), int, frames))
    parts = [
        summarize_tracks(boxes.float() / frame_size, present(boxes.float()), torch.tensor(run))
        for run, boxes in zip(runs, tracks.boxes.split([*map(sum, runs)]), strict=True)
    ]
    return TrackSummary(*map(torch.cat, zip(*parts, strict=True)))


def batches_of(videos: Iterable[PreparedVideo], size: int) -> Iterator[list[PreparedVideo]]:
    return batches_within(videos, size, lambda video: video.edges, _MAX_EDGES)


class VideoBatch:
    """With `camera_moves`, each video's tracks are seen from another camera, at random."""

    def __init__(
        self, videos: Sequence[PreparedVideo], device: torch.device, camera_moves: float = 0
    ) -> None:
        def joined(parts: Sequence[Sequence[Tensor]]) -> list[Tensor]:
            return [torch.cat(column) for column in zip(*parts, strict=True)]

        nodes, segments = [v.nodes for v in videos], [v.segments for v in videos]
        if segments == [1]:
            layout = one_segment(nodes[0], device)
        else:
            layout = VideoGraph(nodes, segments, device)
        graph = layout.graph  # the order of segments matters only if their sizes differ
        if len(set(nodes)) > 1:
            counts = torch.tensor(nodes).repeat_interleave(torch.tensor(segments))
            graph = hk.Graph.complete(counts).to(device, non_blocking=True)
        kinds, *rows = joined([(video.kinds, *video.rows) for video in videos])
        if videos[0].has_tracks and camera_moves:
            sizes = [len(video.kinds) for video in videos]
            rows = [*_moved(TrackSummary(*rows), sizes, camera_moves)]
        kinds, *rows = (sent(part, device) for part in (kinds, *rows))
        if videos[0].has_tracks:
            rows = [*track_features(TrackSummary(*rows), graph)]
        self.inputs = VideoInputs(rows[0], rows[1], kinds, graph, layout)
        targets = joined([video.targets for video in videos if video.targets])
        self.targets = [sent(part, device) for part in targets]
        if targets:  # found here, as a mask on a GPU would have to be counted, with a wait
            self.labelled_edges = sent((targets[-1] >= 0).nonzero()[:, 0], device)


def _moved(tracks: TrackSummary, rows: list[int], amount: float) -> TrackSummary:
    """Shifts and zooms the rows of each video alike, and mirrors half the videos."""
    keys, speeds, timing = tracks
    draws = zip(*((torch.randn(2, 2), torch.rand(1, 1)) for _ in rows), strict=True)
    moves, coins = (torch.stack(d).repeat_interleave(torch.tensor(rows), 0).to(keys) for d in draws)
    zoom, shift = (amount * moves).repeat(1, 1, 2).split(1, 1)
    keys, speeds = (keys - 0.5) * zoom.exp() + shift, speeds * zoom[:, 0].exp()
    keys = torch.where(coins < 0.5, mirrored(keys), keys)
    speeds = torch.where(coins[:, 0] < 0.5, mirrored(speeds).abs(), speeds)
    return TrackSummary(keys + 0.5, speeds, timing)


def parsed_videos(logits: VideoParse, videos: Sequence[PreparedVideo]) -> list[ParsedVideo]:
    """Splits a batch's logits into each video's probabilities, on the CPU."""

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


def resumed(
    model: EncodedVideoGPNN, piece: PreparedVideo, state: State | None, device: torch.device
) -> tuple[ParsedVideo, State]:
    """The probabilities of some segments, after those that gave `state`; and the new state."""
    logits, state = model.resume(VideoBatch([piece], device).inputs, state)
    return parsed_videos(logits, [piece])[0], state
