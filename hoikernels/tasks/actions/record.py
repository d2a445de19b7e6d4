"""What is known of the training clips without their joints, to check other clips against."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hoikernels._support.hashing import digest_of
from hoikernels.data import Clip, ClipSet, Skeleton
from hoikernels.nn.manifold.cast import joints_across
from hoikernels.tasks.actions.orientation import Orientation


@dataclass(frozen=True)
class TrainingRecord:
    """Facts about some training clips. A stored run has these even if it holds no clips.

    Attributes:
        skeleton: Of one person.
        dimensions: 2 or 3.
        people: 1, or 2 if any clip has a partner.
        names: Of each clip. They are only numbered in a run that holds no clips.
        labels: Of each clip.
        lengths: The frames of each clip.
        digests: A hash of each clip's coordinates.
        orientation: Which way the bodies point.
    """

    skeleton: Skeleton
    dimensions: int
    people: int
    names: list[str]
    labels: list[str | None]
    lengths: list[int]
    digests: list[str]
    orientation: Orientation

    @classmethod
    def of(cls, training: ClipSet) -> "TrainingRecord":
        """Returns the record of some clips.

        Args:
            training: One or more labelled clips.
        """
        skeleton, clips = training.skeleton, training.clips
        across = joints_across(skeleton, [clip.everyone for clip in clips])
        return cls(
            skeleton,
            training.dimensions,
            training.people,
            [clip.name for clip in clips],
            [clip.label for clip in clips],
            [len(clip.joints) for clip in clips],
            [_digest(clip) for clip in clips],
            Orientation.of(training, across),
        )

    def arranged(self, data: ClipSet) -> ClipSet:
        """Returns the clips with their joints in the training order.

        Args:
            data: The clips. It raises ValueError if they have other joints, or are 2D where
                training was 3D, or the reverse.
        """
        data = data.arranged_like(self.skeleton)
        if data.clips and data.dimensions != self.dimensions:
            raise ValueError(
                f"expected {self.dimensions}D clips, as in training, got {data.dimensions}D ones"
            )
        return data

    def copies(self, data: ClipSet) -> dict[str, str]:
        """Returns, by the name of each clip with a training clip's very coordinates, that one's.

        Args:
            data: The clips.
        """
        if not data.clips:
            return {}
        trained = dict(zip(self.digests, self.names, strict=True))
        digests = {clip.name: _digest(clip) for clip in self.arranged(data).clips}
        return {name: trained[digest] for name, digest in digests.items() if digest in trained}

    def check_orientation(self, data: ClipSet, files: Sequence[tuple[Path, int]] = ()) -> list[str]:
        """Returns the names of the clips that are plainly turned or reflected.

        Args:
            data: The clips. If half of them or more are, it raises ValueError.
            files: Those that the clips come from, each with its number of clips. It also raises for
                half of any one file.
        """
        return self.orientation.check(self.arranged(data), files)


def _digest(clip: Clip) -> str:
    return digest_of([clip.everyone.float() + 0.0])  # the sum turns -0.0 into 0.0
