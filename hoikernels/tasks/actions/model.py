"""All that a recogniser fits, and how it scores clips."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from hoikernels.data import ClipSet
from hoikernels.models import ManifoldNetwork
from hoikernels.nn import MotionViews, PackedClips, name_clusters, propagate_labels
from hoikernels.tasks.actions.episodes import draw_epoch, draw_landmarks, neighbour_groups
from hoikernels.tasks.actions.features import Cast
from hoikernels.tasks.actions.graph import ClipGraph
from hoikernels.tasks.actions.landmarks import LandmarkClassifier
from hoikernels.tasks.actions.mirroring import with_mirror_images
from hoikernels.tasks.actions.settings import ActionSettings
from hoikernels.training.loop import seeded, train

_NEARER_WINS_TIES = 1.00001  # as 1/2 + 1/3 + 1/6 = 1
_VOTE_WEIGHT = 0.1  # of the graph's vote, beside the ridge's scores
_SHARPNESS = 13.0  # turns their sum into probabilities


class Scores(NamedTuple):
    probabilities: Tensor  # [clips, labels]
    nearest: Tensor  # [clips, k], training clips
    costs: Tensor  # [clips, k], in rising order, and infinite where there is no clip


class ActionModel(nn.Module):
    """The network with its graph of training clips, and the ridge classifier beside it."""

    neighbours: Tensor  # of each training clip
    votes: Tensor  # the class that each training clip votes for

    def __init__(self, training: ClipSet, settings: ActionSettings, device: torch.device) -> None:
        super().__init__()
        self.settings, self.cast = settings, Cast.of(training)
        if settings.mirror:
            training = with_mirror_images(training, settings.mirror_labels)
        self.clips = training.clips
        self.labels = sorted({str(clip.label) for clip in self.clips})
        numbers = {label: number for number, label in enumerate(self.labels)}
        self.classes = torch.tensor([numbers[str(clip.label)] for clip in self.clips]).to(device)
        packed = self.cast.packed(self.clips, device)

        with seeded(device, settings.seed):
            self.network = ManifoldNetwork(
                self.cast.bones, self.cast.joints, len(numbers), settings
            )
            self.landmarks = self._new_landmarks(packed) if settings.landmarks else None
        groups = neighbour_groups(self.clips).to(device)
        self.graph = ClipGraph(self.network, packed, groups, self.classes)
        width = self.network.neighbours(torch.empty(0, len(packed))).shape[1] * settings.graph
        self.register_buffer("neighbours", torch.zeros(len(packed), width, dtype=torch.long))
        self.register_buffer("votes", self.classes.clone())
        self.to(device).eval()

    def _new_landmarks(self, packed: PackedClips) -> LandmarkClassifier:
        return LandmarkClassifier(
            MotionViews(self.network.curves.bones, self.cast.joints),
            packed,
            draw_landmarks(self.classes, self.settings.landmarks),
            len(self.labels),
            None if self.settings.mirror else self.cast.twins,
            self.settings.mirror_tolerance,
        )

    def fit(self, checkpoint: Path | str | None, progress: bool) -> None:
        self.network.fit(self.graph.clips, self.classes)
        if self.settings.learns and len(self.labels) > 1:
            train(
                self.network,
                self.settings,
                self._epoch,
                self.loss,
                self._identity(),
                checkpoint,
                progress,
            )
        with torch.no_grad():
            self._fit_graph(progress)
            if self.landmarks:
                self.landmarks.fit(self.classes, progress)

    def loss(self, episodes: Sequence[Tensor]) -> Tensor:
        drawn, sizes = torch.cat(list(episodes)), [len(episode) for episode in episodes]
        batch = self.graph.clips[drawn], self.classes[drawn], self.graph.groups[drawn]
        return torch.stack(list(self.network.losses(*batch, sizes).values())).sum()

    @torch.no_grad()
    def forward(self, clips: PackedClips, progress: bool = False) -> Scores:
        (nodes, logits), costs = self.graph.links(self.neighbours, clips, progress)
        costs, order = costs.where(logits.isfinite(), torch.inf).sort(dim=1, stable=True)
        nodes = nodes.gather(1, order)
        scores = self._vote(nodes, logits.gather(1, order))
        if self.landmarks:
            ridge = self.landmarks(clips, progress)
            scores = (_SHARPNESS * (ridge + _VOTE_WEIGHT * scores)).softmax(1)
        return Scores(scores, nodes, costs)

    def _vote(self, nodes: Tensor, logits: Tensor) -> Tensor:
        """The k-th nearest clip has a vote of its link's probability over k."""
        ranks = torch.arange(1.0, nodes.shape[1] + 1, device=nodes.device)
        shares = (logsigmoid(logits) - _NEARER_WINS_TIES * ranks.log()).softmax(1)
        scores = shares.new_zeros(len(nodes), len(self.labels))
        for voter, share in zip(self.votes[nodes].T, shares.T, strict=True):  # in a fixed order
            scores.scatter_add_(1, voter[:, None], share[:, None])
        return scores

    def _epoch(self) -> list[Sequence[Tensor]]:
        self.network.fit_mean_curves(self.graph.clips, self.classes)
        return draw_epoch(self.classes, self.settings.batch_size)

    def _identity(self) -> Iterable[object]:
        yield self.cast
        for clip in self.clips:
            yield from (clip.joints, clip.partner, clip.label, clip.subject)

    def _fit_graph(self, progress: bool) -> None:
        if self.settings.graph:
            self.neighbours.copy_(self.graph.neighbours(progress))
        if self.settings.cluster_names:
            (nodes, logits), _ = self.graph.links(self.neighbours, None, progress)
            largest = int(self.classes.bincount().max())
            clusters = propagate_labels(nodes, logits.sigmoid(), largest)
            self.votes.copy_(name_clusters(clusters, self.classes))
