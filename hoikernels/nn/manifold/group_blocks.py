"""Blocks whose weights and outputs stay on SE(3). Poses are [clips, frames, pairs, 7]."""

import torch
from torch import Tensor, nn

import hoikernels as hk
from hoikernels._support.arguments import check_choice
from hoikernels.nn.constraint import keep_on_group


class GroupMap(nn.Module):
    """g -> W g, with one pose W for each pair of bones. It starts at the identity."""

    def __init__(self, pairs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(hk.se3_exp(torch.zeros(pairs, 6), "tq"))
        keep_on_group(self, "weight", "tq")

    def forward(self, poses: Tensor) -> Tensor:
        return hk.se3_compose(self.weight, poses)


class GroupPooling(nn.Module):
    """Two poses to one: their geodesic "mean" with a learned weight, or the "largest" turn."""

    def __init__(self, pairs: int, pooling: str) -> None:
        super().__init__()
        check_choice("pooling", pooling, ["mean", "largest"])
        self.balance = nn.Parameter(torch.zeros(pairs)) if pooling == "mean" else None

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        if self.balance is not None:
            return hk.se3_interpolate(first, second, self.balance.sigmoid())
        # A quaternion's last number is the cosine of half its angle.
        return first.where(first[..., 6:].abs() <= second[..., 6:].abs(), second)


class SpatialBlock(nn.Module):
    """Maps both orders of each pair, g and its inverse, and pools them.

    The second is inverted again before pooling. That keeps its angle, and spares the curve a jump
    wherever the other order takes over.

    Args:
        pairs: Of bones.
        pooling: "mean" for the geodesic mean with a learned weight, or "largest" for the larger
            turn.

    Examples:
        >>> poses = hk.se3_exp(torch.randn(2, 8, 3, 6), "tq")
        >>> SpatialBlock(3)(poses).shape
        torch.Size([2, 8, 3, 7])
    """

    def __init__(self, pairs: int, pooling: str = "mean") -> None:
        super().__init__()
        self.first, self.second = GroupMap(pairs), GroupMap(pairs)
        self.pool = GroupPooling(pairs, pooling)

    def forward(self, poses: Tensor) -> Tensor:
        """Returns poses of the same shape.

        Args:
            poses: [clips, frames, pairs, 7], in the layout "tq".
        """
        other_order = hk.se3_compose(poses, hk.se3_inverse(self.second.weight))  # (W g^-1)^-1
        return self.pool(self.first(poses), other_order)


class TemporalBlock(nn.Module):
    """Maps each pair, and pools each two frames into one. An odd last frame stays as it is.

    Args:
        pairs: Of bones.
        pooling: "mean" for the geodesic mean with a learned weight, or "largest" for the larger
            turn.

    Examples:
        >>> poses = hk.se3_exp(torch.randn(2, 8, 3, 6), "tq")
        >>> TemporalBlock(3)(poses).shape
        torch.Size([2, 4, 3, 7])
    """

    def __init__(self, pairs: int, pooling: str = "mean") -> None:
        super().__init__()
        self.map, self.pool = GroupMap(pairs), GroupPooling(pairs, pooling)

    def forward(self, poses: Tensor) -> Tensor:
        """Returns poses with half as many frames.

        Args:
            poses: [clips, frames, pairs, 7], in the layout "tq".
        """
        if poses.shape[1] % 2:
            poses = torch.cat([poses, poses[:, -1:]], 1)
        if self.pool.balance is None:
            return self._pooled(self.map(poses))
        return self.map(self._pooled(poses))  # the map keeps geodesics, and now has half the poses

    def _pooled(self, poses: Tensor) -> Tensor:
        return self.pool(*poses.unflatten(1, (-1, 2)).unbind(2))
