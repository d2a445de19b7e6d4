"""Skeleton clips as curves in a product of SE(3)s, flattened so that DTW can compare them."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

import hoikernels as hk
from hoikernels.models.manifold.settings import ManifoldSettings
from hoikernels.nn import (
    BonePairCurves,
    FrameEncoder,
    GraphEncoder,
    LinkGCN,
    PackedClips,
    SpatialBlock,
    TemporalBlock,
    Unrolling,
    pivot_subgraphs,
)
from hoikernels.nn.manifold.bones import spread_bones
from hoikernels.nn.manifold.link_gcn import nearest

_SAMPLE = 32  # clips that a mean curve is made from
_CHANNELS = 48  # of an encoded frame
_TEMPERATURE = 0.14  # of the neighbourhood loss, in DTW cost per frame


class Links(NamedTuple):
    nodes: Tensor  # [pivots, size], into the gallery
    logits: Tensor  # [pivots, size]; -inf for a node that does not count


class Encoded(NamedTuple):
    series: Tensor  # [clips, frames, channels]
    logits: list[Tensor]  # [clips, classes], from each of the encoder's heads


class ManifoldNetwork(nn.Module):
    """Normalised clips to series for DTW, and their costs to links between clips of one class.

    Bone pairs -> any blocks -> flattening -> the encoder -> DTW -> subgraphs -> the link GCN.
    These are the stages of `ManifoldClassifier` that learn by gradients. Call `fit` before anything
    else.

    Args:
        bones: (start, end) joints.
        joints: Their number.
        classes: Their number.
        settings: Which stages there are, and their sizes.

    Attributes:
        series_shape: The frames and the channels of a clip's series.

    Examples:
        >>> from hoikernels.nn import PackedClips
        >>> clips = PackedClips.of(torch.randn(30, 4, 3), [10, 20])
        >>> network = ManifoldNetwork([(0, 1), (1, 2), (1, 3)], 4, 2).eval()
        >>> network.fit(clips, torch.arange(2))
        >>> network.costs(network(clips)).shape
        torch.Size([2, 2])
    """

    def __init__(
        self,
        bones: Sequence[Sequence[int]],
        joints: int,
        classes: int,
        settings: ManifoldSettings | None = None,
    ) -> None:
        super().__init__()
        self.settings = settings = settings or ManifoldSettings()
        self.curves = BonePairCurves(spread_bones(bones, settings.most_bones), settings.frames)
        pairs, frames = self.curves.pairs, settings.frames

        self.blocks = nn.Sequential()
        if settings.pooling:
            self.blocks.append(SpatialBlock(pairs, settings.pooling))
            self.blocks.append(TemporalBlock(pairs, settings.pooling))
            frames = (frames + 1) // 2
        means = classes if settings.class_means else 1
        self.unrolling = Unrolling(frames, pairs, means) if settings.flattening == "roll" else None

        shape = {"joints": (joints, 3), "stretch": (pairs, 12)}.get(settings.flattening, (pairs, 6))
        width = settings.encoder_width
        self.encoder: GraphEncoder | FrameEncoder | None = None
        self.heads: list[nn.Linear] = []
        if settings.has_graph_encoder:
            is_paired = settings.flattening != "joints"
            receivers = self.curves.pair_joints if is_paired else [[k] for k in range(joints)]
            self.encoder = GraphEncoder(bones, joints, receivers, shape[1], width, _CHANNELS)
            self.head, self.pair_head = (nn.Linear(n, classes) for n in self.encoder.summary_widths)
            self.heads = [self.head, self.pair_head]
        elif width:
            self.encoder = FrameEncoder(*shape, width, _CHANNELS)
            self.head = nn.Linear(width, classes)
            self.heads = [self.head]
        channels = _CHANNELS if width else shape[0] * shape[1]
        self.series_shape = frames, channels
        self.gcn = LinkGCN(2 + channels * settings.differences) if settings.graph else None

    @torch.no_grad()
    def fit(self, clips: PackedClips, classes: Tensor) -> None:
        """Finds the means that features are measured from, on even samples of the clips.

        Args:
            clips: Normalised training clips.
            classes: [clips].
        """
        self.curves.fit(clips.sample(16 * _SAMPLE))
        self.fit_mean_curves(clips, classes)
        if self.encoder:
            self.encoder.fit(*self._encoder_inputs(clips.sample(2 * _SAMPLE)))

    @torch.no_grad()
    def fit_mean_curves(self, clips: PackedClips, classes: Tensor) -> None:
        """Finds the mean curves. They lie after any blocks, so call this again as those learn.

        Args:
            clips: Normalised training clips.
            classes: [clips].
        """
        if self.unrolling:
            for mean in range(len(self.unrolling.rolled)):
                members = clips[classes == mean] if self.settings.class_means else clips
                self.unrolling.fit(self.blocks(self.curves(members.sample(_SAMPLE)))[..., 3:], mean)

    def flattened(
        self, clips: PackedClips, classes: Tensor | None = None, jitter: bool = False
    ) -> Tensor:
        """Returns [clips, frames, pairs, values]. Translations stay flat: SE(3) cannot be rolled.

        Args:
            clips: Normalised clips.
            classes: [clips]. Only training clips may bring them, to choose their mean curves.
            jitter: As for `BonePairCurves`.
        """
        if self.settings.flattening == "joints":
            return clips.at(clips.even_times(self.settings.frames))
        translations, rotations = self.blocks(self.curves(clips, jitter)).split([3, 4], -1)
        if self.unrolling:
            flat = self.unrolling(rotations, classes)
        elif self.settings.flattening == "log":
            flat = hk.so3_log(rotations, layout="q")
        else:
            flat = hk.so3_convert(rotations, "3x3", layout="q").flatten(-2)
        # With a row for each pair, torch multiplies in long runs and not in threes.
        weights = flat.new_ones(flat.shape[2], 3 + flat.shape[3])
        weights[:, :3] = self.settings.translation_weight
        return torch.cat([translations, flat], -1).mul_(weights)

    def forward(self, clips: PackedClips, classes: Tensor | None = None) -> Tensor:
        """Returns series [clips, frames, channels] for DTW.

        Args:
            clips: Normalised clips.
            classes: [clips]. Only training clips may bring them, to choose their mean curves.
        """
        return self.encode(clips, classes).series

    def encode(self, clips: PackedClips, classes: Tensor | None = None) -> Encoded:
        """Returns the `series` of `forward`, and the class `logits` of each of the encoder's heads.

        Args:
            clips: Normalised clips.
            classes: [clips]. Only training clips may bring them, to choose their mean curves.
        """
        # The clips of a graph encoder come augmented, since mirroring may change their classes.
        jitter = self.training and self.settings.augment and not self.settings.has_graph_encoder
        inputs = self._encoder_inputs(clips, classes, jitter)
        if not self.encoder:
            return Encoded(inputs[0].flatten(2), [])
        series, *summaries = self.encoder(*inputs)
        return Encoded(series, [head(one) for head, one in zip(self.heads, summaries, strict=True)])

    def costs(self, series: Tensor, gallery: Tensor | None = None) -> Tensor:
        """Returns the DTW costs [clips, gallery].

        Args:
            series: From `forward`.
            gallery: Other series. By default, the same ones.
        """
        return hk.dtw_matrix(series, gallery, radius=self.settings.radius)

    def neighbours(self, costs: Tensor) -> Tensor:
        """Returns rows of the neighbour graph that `links` needs.

        Args:
            costs: Those rows of the gallery's costs to itself.
        """
        return nearest(costs, self.settings.graph_degree)

    def links(
        self, costs: Tensor, neighbours: Tensor, pivot_means: Tensor, gallery_means: Tensor
    ) -> Links:
        """Predicts which of each pivot's nearest clips are of its class.

        Args:
            costs: [pivots, gallery], infinite where a clip is barred.
            neighbours: The gallery's neighbour graph.
            pivot_means, gallery_means: The means of their series over time.

        Returns:
            `nodes` [pivots, size] into the gallery, and their `logits`, which are -inf for a node
            that does not count.
        """
        settings = self.settings
        if not self.gcn:
            nodes = nearest(costs, settings.neighbours)
            return Links(nodes, costs.new_zeros(nodes.shape))
        graphs = pivot_subgraphs(
            costs, neighbours, settings.neighbours, settings.second_neighbours, settings.joined
        )
        distances = (costs.gather(1, graphs.nodes).where(graphs.present, 0) + 1e-6).sqrt()
        features = torch.stack([distances, distances - distances[:, :1]], -1)
        if settings.differences:
            features = torch.cat([features, gallery_means[graphs.nodes] - pivot_means[:, None]], -1)
        return Links(graphs.nodes, self.gcn(features * graphs.present[..., None], graphs))

    def losses(
        self, clips: PackedClips, classes: Tensor, groups: Tensor, episodes: Sequence[int]
    ) -> dict[str, Tensor]:
        """Returns the losses "links", "neighbourhood" and "head", of the stages that there are.

        Args:
            clips: Normalised training clips.
            classes: [clips].
            groups: [clips]. Clips of one group, such as a subject, are never neighbours.
            episodes: The batch is cut into parts of these sizes, each a neighbour graph of its own.
        """
        series, class_logits = self.encode(clips, classes)
        blocks = [self.costs(episode) for episode in series.split(list(episodes))]
        together = torch.block_diag(*map(torch.ones_like, blocks)).bool()
        allowed = together & (groups[:, None] != groups)
        costs = torch.block_diag(*blocks).where(allowed, torch.inf)
        alike = allowed & (classes[:, None] == classes)
        losses = {}
        if self.gcn:
            means = series.mean(1)
            nodes, logits = self.links(costs, self.neighbours(costs), means, means)
            present, truth = logits.isfinite(), alike.gather(1, nodes).to(logits)
            each = binary_cross_entropy_with_logits(
                logits.where(present, 0), truth, reduction="none"
            )
            losses["links"] = _mean(each, present)
        if class_logits:
            closeness = -costs / (_TEMPERATURE * series.shape[1])
            everyone, own = (closeness.where(mask, -1e4).logsumexp(1) for mask in (allowed, alike))
            losses["neighbourhood"] = _mean(everyone - own, alike.any(1))
            losses["head"] = torch.stack(
                [cross_entropy(one, classes, label_smoothing=0.1) for one in class_logits]
            ).sum()
        return losses

    def _encoder_inputs(
        self, clips: PackedClips, classes: Tensor | None = None, jitter: bool = False
    ) -> list[Tensor]:
        flat = self.flattened(clips, classes, jitter)
        if self.settings.has_graph_encoder:
            return [flat, clips.at(clips.even_times(flat.shape[1]))]
        return [flat]


def _mean(values: Tensor, counted: Tensor) -> Tensor:
    return (values * counted).sum() / counted.sum().clamp(min=1)
