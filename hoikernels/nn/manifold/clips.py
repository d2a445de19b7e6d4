"""Clips of any lengths in one tensor, and their normalisation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

import hoikernels as hk


@dataclass(frozen=True)
class PackedClips:
    """Clips of any lengths in one tensor. Make them with `PackedClips.of`.

    Indexing shares the frames, so a batch is drawn on the device with no copy and no padding.

    Attributes:
        joints: [all frames, joints, 3], with y up.
        starts: [clips], the first frame of each.
        lengths: [clips].
        twins: Set by `mirrored`.
    """

    joints: Tensor
    starts: Tensor
    lengths: Tensor
    twins: Tensor | None = None

    @classmethod
    def of(cls, joints: Tensor, lengths: Sequence[int]) -> "PackedClips":
        """Returns the clips that lie end to end in a tensor.

        Args:
            joints: [all frames, joints, 3].
            lengths: The frames of each clip.
        """
        counts = torch.tensor(lengths, dtype=torch.long, device=joints.device)
        return cls(joints, counts.cumsum(0) - counts, counts)

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: slice | Tensor) -> "PackedClips":
        return replace(self, starts=self.starts[index], lengths=self.lengths[index])

    def mirrored(self, twins: Tensor) -> "PackedClips":
        """Returns their mirror images.

        Args:
            twins: Each joint's twin on the other side of the body.
        """
        return replace(self, twins=twins)

    def sample(self, most: int) -> "PackedClips":
        """Returns evenly spaced clips.

        Args:
            most: Their number, at most.
        """
        return self[:: -(-len(self) // most)]

    def even_times(self, frames: int) -> Tensor:
        """Returns times [clips, frames] in even steps from 0 to 1.

        Args:
            frames: Their number in each clip.
        """
        return torch.linspace(0, 1, frames, device=self.joints.device).expand(len(self), frames)

    def around(self, times: Tensor) -> tuple[Tensor, Tensor]:
        """Finds the frames on both sides of some times.

        Args:
            times: [clips, count], which run from 0 to 1 in each clip.

        Returns:
            The frames [2, clips, count, joints, 3], and how far each time lies between them.
        """
        places = times * (self.lengths[:, None] - 1)
        sides = torch.stack([places.floor(), places.ceil()]).long()
        frames = self.starts[:, None] + sides
        joints = self.joints.index_select(0, frames.flatten()).unflatten(0, frames.shape)
        if self.twins is not None:
            joints = mirror_joints(joints, self.twins)
        return joints, (places - sides[0]).to(joints)

    def at(self, times: Tensor) -> Tensor:
        """Returns the joints [clips, count, joints, 3] at some times, interpolated linearly.

        Args:
            times: [clips, count], which run from 0 to 1 in each clip.
        """
        (before, after), fractions = self.around(times)
        return before.lerp(after, fractions[..., None, None])

    def motions(self) -> Tensor:
        """Returns [clips]: how far the joints stray from their mean places, as a root mean square.

        Each of a few stretches of a clip is averaged first, so a tracker's jitter counts little.
        """
        stretches = self.at(self.even_times(32)).unflatten(1, (8, 4)).mean(2)
        return (stretches - stretches.mean(1, keepdim=True)).square().sum(3).mean((1, 2)).sqrt()


def shuffled_by_class(classes: Tensor) -> Tensor:
    """The clips' numbers, class by class, and at random within each."""
    order = torch.randperm(len(classes)).to(classes.device)
    return order[classes[order].argsort(stable=True)]


def mirror_joints(joints: Tensor, twins: Tensor) -> Tensor:
    """[..., joints, 3] reflected in x, with each joint in its twin's place."""
    images = joints[..., twins, :]
    images[..., 0] *= -1
    return images


def normalize_clips(
    joints: Tensor,
    lengths: Sequence[int],
    bones: Sequence[Sequence[int]],
    hips: Sequence[int] | None,
) -> Tensor:
    """Removes position, size and view from clips laid end to end, [all frames, joints, 3].

    In each clip, the root's mean position becomes the origin, the mean bone length becomes 1, and
    one turn about y lays the mean line of the hips along x. Joints that `bones` does not name, such
    as a second person's, move with the rest.

    Args:
        joints: With y up.
        lengths: The frames of each clip.
        bones: (start, end) joints. Unless they have one root, their joints' mean stands for it.
        hips: Any two joints that lie across the body. With None, the clips are not turned.

    Returns:
        A tensor shaped like `joints`.

    Examples:
        >>> normalize_clips(torch.randn(30, 4, 3), [10, 20], [(0, 1), (1, 2), (1, 3)], (2, 3)).shape
        torch.Size([30, 4, 3])
    """
    starts, ends = map(list, zip(*bones, strict=True))
    roots = set(starts) - set(ends)
    middle = sorted(roots if len(roots) == 1 and len(set(ends)) == len(ends) else {*starts, *ends})
    counts = torch.tensor(lengths, device=joints.device)

    def clip_mean(values: Tensor) -> Tensor:
        means = torch.segment_reduce(values.double(), "mean", lengths=counts).to(joints)
        return means.repeat_interleave(counts, 0, output_size=len(joints))[:, None]

    size = clip_mean((joints[:, ends] - joints[:, starts]).norm(dim=-1).mean(1, keepdim=True))
    centred = joints - clip_mean(joints[:, middle].mean(1))
    if hips is not None:
        x, _, z = clip_mean(joints[:, hips[1]] - joints[:, hips[0]]).unbind(-1)
        turn = hk.so3_exp(torch.atan2(z, x)[..., None] * joints.new_tensor([0, 1, 0]))
        centred = hk.so3_act(turn, centred)
    return centred / size.where(size > 1e-12, 1)
