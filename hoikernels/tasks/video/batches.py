"""Packs videos into one graph, with their training targets."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

import hoikernels as hk
from hoikernels.data.videos.video import IDLE_ACTIVITY, IDLE_AFFORDANCE, Tracks, Video, present
from hoikernels.models.video import VideoGraph, one_segment
from hoikernels.models.video_features import VideoInputs
from hoikernels.nn.gpnn.tracks import TrackSummary, summarize_tracks, track_features
from hoikernels.ops.transfer import sent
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

    assert video.activities is not None and video.affordances is not None
    rows = [[own, *others] for own, others in zip(video.activities, video.affordances, strict=True)]
    idle = torch.tensor(
        [[r[0] == IDLE_ACTIVITY, *(n == IDLE_AFFORDANCE for n in r[1:])] for r in rows]
    )
    unknown = torch.tensor([[not name for name in row] for row in rows])
    absent = idle[:, :, None] | idle[:, None] | torch.eye(video.nodes, dtype=torch.bool)
    links = torch.where(unknown[:, :, None] | unknown[:, None], float(UNLABELLED), 1.0)
    links.masked_fill_(absent, 0)
    of_person = indices([[name] for name in video.activities], activities)
    return Targets(*of_person, *indices(video.affordances, affordances), links.flatten())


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
        names = video.object_types or [""] * (video.nodes - 1)
        kinds = [0, *(2 + types.index(name) if name in types else 1 for name in names)]
        return cls(video.nodes, video.segments, rows, torch.tensor(kinds).repeat(video.segments))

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
    lengths, frames = tracks.lengths.tolist(), _BOXES_AT_ONCE // tracks.boxes.shape[1]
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
    swapped, signs = [2, 1, 0, 3], keys.new_tensor([-1, 1, -1, 1])
    keys = torch.where(coins < 0.5, keys[..., swapped] * signs, keys)
    speeds = torch.where(coins[:, 0] < 0.5, speeds[:, swapped], speeds)
    return TrackSummary(keys + 0.5, speeds, timing)
