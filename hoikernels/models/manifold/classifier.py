"""The whole manifold network, from joints to class scores."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from hoikernels.models.manifold.features import WHOLE, Share
from hoikernels.models.manifold.gallery import Gallery, GalleryState
from hoikernels.models.manifold.landmarks import LandmarkClassifier
from hoikernels.models.manifold.network import ManifoldNetwork
from hoikernels.models.manifold.scores import ClassScores, class_scores
from hoikernels.models.manifold.settings import ManifoldSettings
from hoikernels.nn import MotionViews, name_clusters, propagate_labels
from hoikernels.nn.manifold.augmentation import augmented
from hoikernels.nn.manifold.cast import Cast, JointTree

_MIRRORED = 0.3  # of a batch, at full tolerance; well below a half, so that sides still differ


class ManifoldClassifier(nn.Module):
    """Classifies clips by an encoder and its links to the training clips, and a ridge classifier.

    To train it, call `remember` and `network.fit`, minimise `loss`, and then call `fit` in eval
    mode. `hoikernels.tasks.ActionRecognizer` does all that.

    Args:
        skeleton: One person's, such as a `hoikernels.data.Skeleton`.
        classes: Their number.
        clips: The number of training clips.
        settings: Which stages there are, and their sizes.
        people: 1, or 2 to pair the bones of two people.
        mirrored: Whether the training clips include mirror images, so that no more are made.
        across: Two joints that stand in for the hips of a skeleton with none.

    Examples:
        >>> model = ActionRecognizer().fit(train).model  # doctest: +SKIP
        >>> model([clip.joints for clip in test.clips]).probabilities  # doctest: +SKIP
    """

    neighbours: Tensor  # of each training clip
    votes: Tensor  # the class that each training clip votes for
    twins: Tensor  # of each joint, if mirror images are to be made
    gallery: Gallery

    def __init__(
        self,
        skeleton: JointTree,
        classes: int,
        clips: int,
        settings: ManifoldSettings | None = None,
        people: int = 1,
        mirrored: bool = False,
        across: tuple[int, int] | None = None,
    ) -> None:
        super().__init__()
        self.settings = settings = settings or ManifoldSettings()
        self.classes, self.cast = classes, Cast(skeleton, people, across)
        self.network = ManifoldNetwork(self.cast.bones, self.cast.joints, classes, settings)
        stores, tolerance = not settings.holds_clips, settings.mirror_tolerance
        self.encoded = GalleryState(clips, self.network.series_shape) if stores else None
        twins = None if mirrored else self.cast.twins
        self.register_buffer("twins", torch.tensor(twins or [], dtype=torch.long), persistent=False)
        self.landmarks: LandmarkClassifier | None = None
        if count := min(settings.landmarks, clips):
            views = MotionViews(self.network.curves.bones, self.cast.joints, settings.compact_views)
            self.landmarks = LandmarkClassifier(views, count, classes, twins, tolerance, stores)
        width = min(settings.graph_degree, clips) * settings.graph
        self.register_buffer("neighbours", torch.zeros(clips, width, dtype=torch.long))
        self.register_buffer("votes", torch.zeros(clips, dtype=torch.long))

    @torch.no_grad()
    def forward(self, joints: Sequence[Tensor], progress: bool = False) -> ClassScores:
        """Returns the `ClassScores` of clips of any lengths.

        Args:
            joints: Of each clip, [frames, joints, 3] with y up. A second person's follow the
                first's.
            progress: Whether to show a bar on standard error.
        """
        clips = self.cast.normalized(joints, self.votes.device)
        gallery = self.gallery
        # Bone pairs, unrolling and the encoder; then DTW, subgraphs and the link GCN.
        matches = gallery.matches(clips, self.neighbours, progress)
        ridge = self.landmarks(clips, gallery.classes, progress) if self.landmarks else None
        return class_scores(matches, ridge, self.votes, gallery)

    def remember(
        self,
        joints: Sequence[Tensor],
        classes: Tensor,
        groups: Tensor,
        mirror_classes: Tensor | None = None,
    ) -> None:
        """Takes the training clips, which are not in `state_dict`, and draws landmarks among them.

        Args:
            joints: Of each clip, as for `forward`.
            classes: [clips], on the module's device, as are the next two.
            groups: [clips]. Clips of one group, such as a subject, are never neighbours.
            mirror_classes: [classes]: what each becomes in a mirror. By default, itself.
        """
        self.recall(classes)
        clips = self.cast.normalized(joints, self.votes.device)
        self.gallery.clips, self.gallery.groups = clips, groups
        self.mirror_classes = mirror_classes
        self.votes.copy_(classes)
        if self.landmarks:
            self.landmarks.remember(clips, classes)

    def recall(self, classes: Tensor) -> None:
        """Takes the place of `remember` for a trained state, unless `settings.holds_clips`.

        Args:
            classes: [clips], of the training clips.
        """
        self.gallery = Gallery(self.network, classes, self.classes, self.encoded)

    def loss(self, episodes: Sequence[Tensor]) -> Tensor:
        """Returns the loss of a batch, which it augments.

        Args:
            episodes: Each holds the numbers of some training clips, to compare with each other.
        """
        drawn, sizes = torch.cat(list(episodes)), [len(episode) for episode in episodes]
        gallery, settings = self.gallery, self.settings
        clips, classes, mirrored = gallery.clips[drawn], gallery.classes[drawn], None
        if settings.augment and settings.has_graph_encoder:
            if len(self.twins):
                chances = torch.rand(len(drawn), device=self.twins.device)
                mirrored = chances < _MIRRORED * settings.mirror_tolerance
                if self.mirror_classes is not None:
                    classes = self.mirror_classes[classes].where(mirrored, classes)
            clips = augmented(clips, settings.frames, self.twins, mirrored)
        losses = self.network.losses(clips, classes, gallery.groups[drawn], sizes)
        return torch.stack(list(losses.values())).sum()

    @torch.no_grad()
    def fit(self, progress: bool = False, share: Share = WHOLE) -> None:
        """Finds what needs no gradients: the clips' features, their neighbours and the ridge.

        Args:
            progress: Whether to show a bar on standard error.
            share: This process's part of the work, where several share it.
        """
        gallery = self.gallery
        gallery.refresh()
        if self.settings.graph:
            self.neighbours.copy_(gallery.neighbours(progress, share))
        if self.settings.cluster_names:
            nodes, logits = gallery.own_links(self.neighbours, progress, share)
            largest = int(gallery.classes.bincount().max())
            clusters = propagate_labels(nodes, logits.sigmoid(), largest)
            self.votes.copy_(name_clusters(clusters, gallery.classes))
        if self.landmarks:
            self.landmarks.fit(gallery.classes, progress, share)
