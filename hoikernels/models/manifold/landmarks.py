"""The closed-form half of the classifier: ridge regression on distances to some training clips."""

from collections.abc import Iterator
from functools import cached_property

import torch
from torch import Tensor, nn

from hoikernels.models.manifold.features import (
    WHOLE,
    ClipFeatures,
    Share,
    clips_at_once,
    nearest_by_class,
)
from hoikernels.nn import LandmarkRidge, MotionViews, PackedClips
from hoikernels.nn.manifold.clips import shuffled_by_class


def draw_landmarks(classes: Tensor, most: int) -> Tensor:
    """Clips from each class in turn, so that the small classes keep all of theirs."""
    order = shuffled_by_class(classes)
    ranks = torch.arange(len(order), device=order.device)
    ranks = ranks - torch.searchsorted(classes[order], classes[order])
    return order[ranks.argsort(stable=True)[:most]].sort().values


class LandmarkClassifier(nn.Module):
    """Scores clips against `count` of the training clips, by their `views`.

    If a clip's mirror image is nearer to a landmark than the clip, the share `tolerance` of the gap
    is forgiven, so that a left-hander matches right-handers. The rest tells left kicks from right.
    With `stores_views`, the landmarks' views are in `state_dict`, and prediction needs no clips.
    """

    chosen: Tensor
    twins: Tensor

    def __init__(
        self,
        views: MotionViews,
        count: int,
        classes: int,
        twins: list[int] | None,
        tolerance: float,
        stores_views: bool,
    ) -> None:
        super().__init__()
        self.views, self.tolerance = views, tolerance if twins else 0
        self.ridge = LandmarkRidge(count, classes)
        self.register_buffer("chosen", torch.zeros(count, dtype=torch.long))
        self.register_buffer("twins", torch.tensor(twins or [], dtype=torch.long))
        self.stored = nn.Module()
        for index, shape in enumerate(views.shapes if stores_views else []):
            self.stored.register_buffer(str(index), torch.zeros(count, *shape))

    def remember(self, training: PackedClips, classes: Tensor) -> None:
        self.training_clips = training
        self.chosen.copy_(draw_landmarks(classes, len(self.chosen)))

    def fit(self, classes: Tensor, progress: bool = False, share: Share = WHOLE) -> None:
        vars(self).pop("_landmarks", None)  # those of an earlier fit
        self.views.fit(self.training_clips[self.chosen])
        if stored := list(self.stored.buffers()):
            self._made_views().copy_to(stored)
        clips, classes = self.training_clips[share.rows], classes[share.rows]
        blocks = self._distances(clips, progress) if len(clips) else ()
        self.ridge.fit(((distances, classes[rows]) for rows, distances in blocks), share.summed)

    def forward(
        self, clips: PackedClips, classes: Tensor, progress: bool = False
    ) -> tuple[Tensor, Tensor]:
        """The ridge's scores, and the distance to each class's nearest landmark: [clips, classes].

        `classes` are those of the training clips.
        """
        count, classes = self.ridge.weight.shape[1], classes[self.chosen]
        blocks = [
            (self.ridge(block), nearest_by_class(block, classes, count))
            for _, block in self._distances(clips, progress)
        ]
        scores, distances = map(torch.cat, zip(*blocks, strict=True))
        return scores, distances

    @cached_property
    def _landmarks(self) -> ClipFeatures:
        stored = list(self.stored.buffers())
        return ClipFeatures.of(stored) if stored else self._made_views()

    def _made_views(self) -> ClipFeatures:
        views, clips = self.views, self.training_clips[self.chosen]
        step = clips_at_once(views.curves)
        return ClipFeatures(lambda rows: views(clips[rows]), len(clips), step)

    def _distances(self, clips: PackedClips, progress: bool) -> Iterator[tuple[slice, Tensor]]:
        sides = [clips, clips.mirrored(self.twins)] if self.tolerance else [clips]

        def make(rows: slice) -> list[Tensor]:
            views = zip(*(self.views(side[rows]) for side in sides), strict=True)
            return [torch.stack(view, 1) for view in views]

        queries = ClipFeatures(make, len(clips), clips_at_once(self.views.curves))
        for rows, _, distances in queries.against(self._landmarks, self._compare, progress):
            yield rows, distances

    def _compare(self, queries: list[Tensor], landmarks: list[Tensor]) -> Tensor:
        """`queries` are [clips, sides, ...]: each clip, and then any mirror image."""
        distances = self.views.distances([view.flatten(0, 1) for view in queries], landmarks)
        sides = distances.unflatten(0, queries[0].shape[:2])
        return sides[:, 0].lerp(sides.amin(1), self.tolerance)
