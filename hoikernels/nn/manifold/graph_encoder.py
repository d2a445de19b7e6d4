"""An encoder that passes the poses of bone pairs to the joints, and then convolves over time."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

import hoikernels as hk
from hoikernels.nn.linear import Linear
from hoikernels.nn.manifold.encoder import signed_root

_PAIR_CHANNELS, _JOINT_CHANNELS = 8, 32
_JOINT_VALUES = 9  # its place, its place within the body, and the direction of its bones
_PAIR_KNEE, _JOINT_KNEE = 0.05, 0.1  # of the signed roots, in standard deviations
_LEAST_SPREAD = 1e-3  # keeps a constant value, such as depth in 2D, from being magnified
_PAIR_DROPOUT, _DROPOUT = 0.3, 0.2
_PAIR_PACE = 0.1  # slows a head on the pairs' many values to the pace of one on the frames


class GraphEncoder(nn.Module):
    """Encodes a skeleton as a graph, with joints as nodes and the poses of bone pairs as edges.

    Each pair has a small layer of its own, on its flattened pose and that pose's velocity. Each
    joint takes a learned sum of its pairs' states, by `hoikernels.propagate`, beside its own place
    and velocity. The joints' states make up a frame, and residual convolutions run over the frames.
    Call `fit` first.

    Args:
        bones: (start, end) joints.
        joints: Their number.
        pair_joints: For each pair, the joints that receive its state.
        values: Of a pair in one frame.
        width: Channels of the convolutions.
        channels: Of an encoded frame.

    Attributes:
        summary_widths: Of the two summaries that `forward` gives.

    Examples:
        >>> encoder = GraphEncoder([(0, 1), (1, 2)], 3, [[1, 2], [1], [2]], 6, 16, 4)
        >>> encoder(torch.randn(2, 8, 3, 6), torch.randn(2, 8, 3, 3))[0].shape
        torch.Size([2, 8, 4])
    """

    incidence: Tensor
    edges: Tensor

    def __init__(
        self,
        bones: Sequence[Sequence[int]],
        joints: int,
        pair_joints: Sequence[Sequence[int]],
        values: int,
        width: int,
        channels: int,
    ) -> None:
        super().__init__()
        pairs = len(pair_joints)
        self.summary_widths = 2 * width, 2 * pairs * _PAIR_CHANNELS
        edges = [(pair, joint) for pair, own in enumerate(pair_joints) for joint in own]
        self.register_buffer("edges", torch.tensor(edges).T.contiguous(), persistent=False)
        self.register_buffer("incidence", _incidence(bones, joints), persistent=False)

        self.pair_scaling = _Scaling(pairs, values)
        self.pair_weight = nn.Parameter(0.3 * torch.randn(pairs, _PAIR_CHANNELS, 2 * values))
        self.pair_bias = nn.Parameter(torch.zeros(pairs, _PAIR_CHANNELS, 1))
        self.pair_summary = nn.Sequential(
            nn.BatchNorm1d(self.summary_widths[1]), nn.Dropout(_PAIR_DROPOUT)
        )
        spread = (joints / len(edges)) ** 0.5
        self.edge_weight = nn.Parameter(0.3 * spread * torch.randn(len(edges), _PAIR_CHANNELS))

        self.joint_scaling = _Scaling(joints, _JOINT_VALUES)
        self.joint_layer = _Dense(2 * _JOINT_VALUES + _PAIR_CHANNELS, _JOINT_CHANNELS)
        self.joint_bias = nn.Parameter(0.5 * torch.randn(joints, _JOINT_CHANNELS))
        self.frame_layer = _Dense(joints * _JOINT_CHANNELS, width)
        self.blocks = nn.Sequential(_Residual(width, 1), _Residual(width, 2))
        self.dropout = nn.Dropout(_DROPOUT)
        self.out = nn.Linear(width, channels)

    def fit(self, curves: Tensor, joints: Tensor) -> None:
        """Takes the means and spreads of the inputs.

        Args:
            curves, joints: Of some training clips, as for `forward`.
        """
        self.pair_scaling.fit(curves)
        self.joint_scaling.fit(self._joint_values(joints))

    def forward(self, curves: Tensor, joints: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Encodes clips.

        Args:
            curves: The pairs' flattened poses, [clips, frames, pairs, values].
            joints: Their normalised places, [clips, frames, joints, 3].

        Returns:
            Frames [clips, frames, channels] of length 1 for DTW, and two summaries of each clip
            for classifiers: one of the frames, and one of the pairs.
        """
        pairs = self._pair_states(curves)
        own = self.joint_scaling(self._joint_values(joints))
        steps = signed_root(_velocities(own, 1), _JOINT_KNEE)
        received = self._received(pairs, joints.shape[2])
        states = self.joint_layer(torch.cat([own, steps, received], -1)) + self.joint_bias
        frames = self.blocks(self.frame_layer(states.relu().flatten(2)).relu())

        pooled = torch.cat([frames.mean(1), frames.max(1).values], 1)
        halves = _halves(pairs.shape[2], pairs) @ pairs
        pair_summary = _PAIR_PACE * self.pair_summary(halves.flatten(0, -2).T.contiguous())
        return normalize(self.out(frames), dim=-1), self.dropout(pooled), pair_summary

    def _pair_states(self, curves: Tensor) -> Tensor:
        """[pairs, channels, frames, clips]: each pair's layer is then one matrix product."""
        poses = self.pair_scaling(curves).permute(2, 3, 1, 0).contiguous()
        inputs = signed_root(torch.cat([poses, _velocities(poses, 2)], 1), _PAIR_KNEE)
        states = torch.baddbmm(self.pair_bias, self.pair_weight, inputs.flatten(2)).relu_()
        return states.unflatten(2, poses.shape[2:])

    def _received(self, pairs: Tensor, joints: int) -> Tensor:
        """[clips, frames, joints, channels]. Each channel is a head, with weights of its own."""
        graph = hk.Graph.from_edge_index(self.edges, (len(pairs), joints))
        sums = hk.propagate(self.edge_weight, pairs.flatten(1), graph)
        return sums.unflatten(1, pairs.shape[1:]).permute(3, 2, 0, 1)

    def _joint_values(self, joints: Tensor) -> Tensor:
        bones = (joints.mT @ self.incidence).mT.contiguous()  # a strided norm is far slower
        directions = normalize(bones, dim=-1, eps=_LEAST_SPREAD)
        return torch.cat([joints, joints - joints.mean(2, keepdim=True), directions], -1)


def _incidence(bones: Sequence[Sequence[int]], joints: int) -> Tensor:
    """[joints, joints]: a column adds up the bones that end at its joint."""
    rows = [[0.0] * joints for _ in range(joints)]
    for start, end in bones:
        rows[start][end] -= 1
        rows[end][end] += 1
    return torch.tensor(rows)


def _halves(frames: int, like: Tensor) -> Tensor:
    """[2, frames]: weights that average the start of a clip, and its end."""
    ramp = torch.linspace(0, 2 / frames, frames, dtype=like.dtype, device=like.device)
    return torch.stack([2 / frames - ramp, ramp])


def _velocities(series: Tensor, dim: int) -> Tensor:
    return series.diff(dim=dim, prepend=series.narrow(dim, 0, 1))


class _Scaling(nn.Module):
    """Centres [..., items, values]. Items share a value's scale, so still ones stay small."""

    centre: Tensor
    scale: Tensor

    def __init__(self, items: int, values: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(items, values))
        self.register_buffer("scale", torch.ones(items, values))

    def fit(self, series: Tensor) -> None:
        self.centre.copy_(series.mean((0, 1)))
        spread = (series - self.centre).square().mean((0, 1, 2)).sqrt()
        self.scale.copy_(1 / (spread + _LEAST_SPREAD))

    def forward(self, series: Tensor) -> Tensor:
        return (series - self.centre) * self.scale


class _Dense(nn.Module):
    """A linear layer and batch norm, on the last dimension."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear, self.norm = Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs)

    def forward(self, values: Tensor) -> Tensor:
        return self.norm(self.linear(values.flatten(0, -2))).unflatten(0, values.shape[:-1])


class _Residual(nn.Module):
    """On [clips, frames, width]: a convolution over three frames `reach` apart, and a dense one."""

    def __init__(self, width: int, reach: int) -> None:
        super().__init__()
        self.reach, self.first, self.second = reach, _Dense(3 * width, width), _Dense(width, width)

    def forward(self, frames: Tensor) -> Tensor:
        padded, count = pad(frames, (0, 0, self.reach, self.reach)), frames.shape[1]
        around = torch.cat([padded[:, :count], frames, padded[:, -count:]], -1)
        return (frames + self.second(self.first(around).relu())).relu()
