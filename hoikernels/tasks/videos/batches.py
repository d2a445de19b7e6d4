"""Packs videos into one graph, with their training targets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

import hoikernels as hk
from hoikernels.data.videos import IDLE_ACTIVITY, IDLE_AFFORDANCE, Tracks, Video, present
from hoikernels.models.video import VideoGraph
from hoikernels.nn.tracks import TrackSummary, summarize_tracks, track_features
from hoikernels.tasks.training import batches_within

UNLABELLED = -100  # what cross_entropy ignores
_MAX_EDGES = 2**15  # in a batch, unless one video alone has more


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
    busy = torch.tensor(
        [
            [
                activity not in (IDLE_ACTIVITY, ""),
                *(name not in (IDLE_AFFORDANCE, "") for name in row),
            ]
            for activity, row in zip(video.activities, video.affordances, strict=True)
        ]
    )
    links = busy[:, :, None] & busy[:, None] & ~torch.eye(video.nodes, dtype=torch.bool)
    of_person = indices([[name] for name in video.activities], activities)
    return Targets(*of_person, *indices(video.affordances, affordances), links.flatten().float())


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
            boxes = content.boxes.float()
            rows = summarize_tracks(boxes / frame_size, present(boxes), content.lengths)
        else:
            rows = tuple(part.flatten(0, -2).float() for part in content if part is not None)
        names = video.object_types or [""] * (video.nodes - 1)
        kinds = [0, *(2 + types.index(name) if name in types else 1 for name in names)]
        return cls(video.nodes, video.segments, rows, torch.tensor(kinds).repeat(video.segments))

    def moved_at_random(self, amount: float) -> "PreparedVideo":
        """The same tracks from another camera: shifted, zoomed, and mirrored half the time."""
        if not isinstance(self.rows, TrackSummary) or not amount:
            return self
        keys, speeds, timing = self.rows
        zoom, shift = (amount * torch.randn(2, 2)).repeat(1, 2)
        keys, speeds = (keys - 0.5) * zoom.exp() + shift, speeds * zoom.exp()
        if torch.rand(()) < 0.5:
            keys = keys[..., [2, 1, 0, 3]] * torch.tensor([-1, 1, -1, 1])
            speeds = speeds[:, [2, 1, 0, 3]]
        return replace(self, rows=TrackSummary(keys + 0.5, speeds, timing))


def batches_of(videos: Sequence[PreparedVideo], size: int) -> Iterator[list[PreparedVideo]]:
    return batches_within(videos, size, lambda video: video.segments * video.nodes**2, _MAX_EDGES)


class VideoBatch:
    def __init__(self, videos: Sequence[PreparedVideo], device: torch.device) -> None:
        def joined(parts: Sequence[Sequence[Tensor]]) -> list[Tensor]:
            return [torch.cat(column).to(device) for column in zip(*parts, strict=True)]

        nodes, segments = [v.nodes for v in videos], [v.segments for v in videos]
        self.layout = VideoGraph(nodes, segments, device)
        self.graph = hk.Graph.complete(
            torch.tensor(nodes).repeat_interleave(torch.tensor(segments))
        ).to(device)
        self.kinds, *rows = joined([(video.kinds, *video.rows) for video in videos])
        is_tracks = isinstance(videos[0].rows, TrackSummary)
        self.nodes, self.edges = (
            track_features(TrackSummary(*rows), self.graph) if is_tracks else rows
        )
        self.targets = joined([video.targets for video in videos if video.targets])
