"""The closed-form half of a recogniser: ridge regression on distances to some training clips."""

from collections.abc import Iterator
from functools import cached_property

import torch
from torch import Tensor, nn

from hoikernels._support import processes
from hoikernels.nn import LandmarkRidge, MotionViews, PackedClips
from hoikernels.tasks.actions.features import ClipFeatures
from hoikernels.tasks.actions.sharing import own_rows


class LandmarkClassifier(nn.Module):
    """Scores clips against the `chosen` ones of `training`, by their `views`.

    If a clip's mirror image is nearer to a landmark than the clip, the share `tolerance` of the gap
    is forgiven, so that a left-hander matches right-handers. The rest tells left kicks from right.
    """

    chosen: Tensor
    twins: Tensor

    def __init__(
        self,
        views: MotionViews,
        training: PackedClips,
        chosen: Tensor,
        classes: int,
        twins: list[int] | None,
        tolerance: float,
    ) -> None:
        super().__init__()
        self.views, self.training_clips = views, training
        self.tolerance = tolerance if twins else 0
        self.ridge = LandmarkRidge(len(chosen), classes)
        self.register_buffer("chosen", chosen)
        self.register_buffer("twins", torch.tensor(twins or [], dtype=torch.long))

    def fit(self, classes: Tensor, progress: bool = False) -> None:
        self.views.fit(self.training_clips[self.chosen])
        own = own_rows(len(classes))
        clips, classes = self.training_clips[own], classes[own]
        blocks = self._distances(clips, progress) if len(clips) else ()
        self.ridge.fit(((distances, classes[rows]) for rows, distances in blocks), processes.summed)

    def forward(self, clips: PackedClips, progress: bool = False) -> Tensor:
        return torch.cat([self.ridge(block) for _, block in self._distances(clips, progress)])

    @cached_property
    def _landmarks(self) -> ClipFeatures:
        views, clips = self.views, self.training_clips[self.chosen]
        return ClipFeatures(lambda rows: views(clips[rows]), len(clips), views.curves)

    def _distances(self, clips: PackedClips, progress: bool) -> Iterator[tuple[slice, Tensor]]:
        def make(rows: slice) -> list[Tensor]:
            images = self.views(clips[rows].mirrored(self.twins)) if self.tolerance else []
            return self.views(clips[rows]) + images

        queries = ClipFeatures(make, len(clips), self.views.curves)
        for rows, _, distances in queries.against(self._landmarks, self._compare, progress):
            yield rows, distances

    def _compare(self, queries: list[Tensor], landmarks: list[Tensor]) -> Tensor:
        direct = self.views.distances(queries[: len(landmarks)], landmarks)
        if images := queries[len(landmarks) :]:
            nearer = direct.minimum(self.views.distances(images, landmarks))
            return direct.lerp(nearer, self.tolerance)
        return direct
