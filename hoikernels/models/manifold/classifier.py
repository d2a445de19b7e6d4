"""The whole manifold network, from joints to class scores."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from hoikernels.models.manifold.features import WHOLE, Share
from hoikernels.models.manifold.gallery import Gallery, series_of
from hoikernels.models.manifold.landmarks import LandmarkClassifier
from hoikernels.models.manifold.network import Links, ManifoldNetwork
from hoikernels.models.manifold.settings import ManifoldSettings
from hoikernels.nn import MotionViews, name_clusters, propagate_labels
from hoikernels.nn.manifold.cast import Cast, JointTree

_NEARER_WINS_TIES = 1.00001  # as 1/2 + 1/3 + 1/6 = 1
_VOTE_WEIGHT = 0.1  # of the graph's vote, beside the ridge's scores
_SHARPNESS = 13.0  # turns their sum into probabilities


class ClassScores(NamedTuple):
    probabilities: Tensor  # [clips, classes]
    nearest: Tensor  # [clips, k], training clips
    costs: Tensor  # [clips, k], in rising order, and infinite where there is no clip


class ManifoldClassifier(nn.Module):
    """Classifies clips by their links to the training clips, beside a ridge classifier.

    To train it, call `remember` and `network.fit`, minimise `loss`, and then call `fit` in eval
    mode. `hoikernels.tasks.ActionRecognizer` does all that.

    Args:
        skeleton: One person's, such as a `hoikernels.data.Skeleton`.
        classes: Their number.
        clips: The number of training clips.
        settings: Which stages there are, and their sizes.
        people: 1, or 2 to pair the bones of two people.
        mirrored: Whether the training clips include mirror images, so that the ridge makes none.
    """

    neighbours: Tensor  # of each training clip
    votes: Tensor  # the class that each training clip votes for
    gallery: Gallery

    def __init__(
        self,
        skeleton: JointTree,
        classes: int,
        clips: int,
        settings: ManifoldSettings | None = None,
        people: int = 1,
        mirrored: bool = False,
    ) -> None:
        super().__init__()
        self.settings = settings = settings or ManifoldSettings()
        self.classes, self.cast = classes, Cast(skeleton, people)
        self.network = ManifoldNetwork(self.cast.bones, self.cast.joints, classes, settings)
        self.landmarks: LandmarkClassifier | None = None
        if count := min(settings.landmarks, clips):
            views = MotionViews(self.network.curves.bones, self.cast.joints)
            twins, tolerance = None if mirrored else self.cast.twins, settings.mirror_tolerance
            self.landmarks = LandmarkClassifier(views, count, classes, twins, tolerance)
        width = min(settings.graph_degree, clips) * settings.graph
        self.register_buffer("neighbours", torch.zeros(clips, width, dtype=torch.long))
        self.register_buffer("votes", torch.zeros(clips, dtype=torch.long))

    @torch.no_grad()
    def forward(self, joints: Sequence[Tensor], progress: bool = False) -> ClassScores:
        """Scores clips of any lengths, each [frames, joints, 3] with y up.

        A second person's joints follow the first's.
        """
        clips = self.cast.normalized(joints, self.votes.device)
        series = series_of(self.network, clips)  # bone pairs, group blocks, unrolling, encoder
        links, costs = self.gallery.links(series, self.neighbours, progress)  # DTW, subgraphs, GCN
        scores = self._vote(links)
        if self.landmarks:
            ridge = self.landmarks(clips, progress)
            scores = (_SHARPNESS * (ridge + _VOTE_WEIGHT * scores)).softmax(1)
        return ClassScores(scores, links.nodes, costs)

    def remember(self, joints: Sequence[Tensor], classes: Tensor, groups: Tensor) -> None:
        """Takes the training clips, which are not in `state_dict`, and draws landmarks among them.

        `classes` and `groups` are [clips], on the module's device. Clips of one group, such as a
        subject, are never each other's neighbours.
        """
        clips = self.cast.normalized(joints, self.votes.device)
        self.gallery = Gallery(self.network, clips, classes, groups)
        self.votes.copy_(classes)
        if self.landmarks:
            self.landmarks.remember(clips, classes)

    def loss(self, episodes: Sequence[Tensor]) -> Tensor:
        """Of a batch. Each episode lists some training clips, to compare with each other."""
        drawn, sizes = torch.cat(list(episodes)), [len(episode) for episode in episodes]
        batch = self.gallery.clips[drawn], self.gallery.classes[drawn], self.gallery.groups[drawn]
        return torch.stack(list(self.network.losses(*batch, sizes).values())).sum()

    @torch.no_grad()
    def fit(self, progress: bool = False, share: Share = WHOLE) -> None:
        """Finds what needs no gradients: the neighbour graph, its clusters and the ridge."""
        gallery = self.gallery
        if self.settings.graph:
            self.neighbours.copy_(gallery.neighbours(progress, share))
        if self.settings.cluster_names:
            nodes, logits = gallery.own_links(self.neighbours, progress, share)
            largest = int(gallery.classes.bincount().max())
            clusters = propagate_labels(nodes, logits.sigmoid(), largest)
            self.votes.copy_(name_clusters(clusters, gallery.classes))
        if self.landmarks:
            self.landmarks.fit(gallery.classes, progress, share)

    def _vote(self, links: Links) -> Tensor:
        """The k-th nearest clip has a vote of its link's probability over k."""
        nodes, logits = links
        ranks = torch.arange(1.0, nodes.shape[1] + 1, device=nodes.device)
        shares = (logsigmoid(logits) - _NEARER_WINS_TIES * ranks.log()).softmax(1)
        scores = shares.new_zeros(len(nodes), self.classes)
        for voter, share in zip(self.votes[nodes].T, shares.T, strict=True):  # in a fixed order
            scores.scatter_add_(1, voter[:, None], share[:, None])
        return scores
