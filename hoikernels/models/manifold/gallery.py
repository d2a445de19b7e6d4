"""The training clips as a trained network sees them: their neighbour graph, and links into it."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor, nn

from hoikernels.models.manifold.features import (
    WHOLE,
    ClipFeatures,
    Share,
    clips_at_once,
    nearest_by_class,
)
from hoikernels.models.manifold.network import Links, ManifoldNetwork
from hoikernels.nn import PackedClips

_SAMPLE = 32  # clips that the usual cost is taken from


class Matches(NamedTuple):
    """What the network finds for some clips."""

    nodes: Tensor  # [clips, size]: training clips, nearest first
    link_logits: Tensor  # [clips, size]; -inf for a node that does not count
    costs: Tensor  # [clips, size], by DTW; infinite for such a node
    class_costs: Tensor  # [clips, classes]: to each class's nearest clip, over the usual cost
    class_logits: Tensor  # [clips, classes]: the mean of the encoder's heads
    motions: Tensor  # [clips]


def encoded(
    network: ManifoldNetwork, clips: PackedClips, classes: Tensor | None = None
) -> ClipFeatures:
    """The clips' series, their motions and the logits of each head, a block at a time."""

    def make(rows: slice) -> list[Tensor]:
        series, logits = network.encode(clips[rows], None if classes is None else classes[rows])
        return [series, clips[rows].motions(), *logits]

    return ClipFeatures(make, len(clips), clips_at_once(network.curves))


class GalleryState(nn.Module):
    """All that prediction needs of the training clips, in place of their joints."""

    series: Tensor
    motions: Tensor

    def __init__(self, clips: int, series_shape: tuple[int, int]) -> None:
        super().__init__()
        self.register_buffer("series", torch.zeros(clips, *series_shape))
        self.register_buffer("motions", torch.zeros(clips))


class Gallery:
    """Clips of one group, such as a subject, are never neighbours.

    Their features are read from `state` if there is one, and else made from `clips` as needed.
    """

    clips: PackedClips  # in training, and wherever there is no state
    groups: Tensor

    def __init__(
        self, network: ManifoldNetwork, classes: Tensor, count: int, state: GalleryState | None
    ) -> None:
        self.network, self.classes, self.count, self.state = network, classes, count, state

    def refresh(self) -> None:
        """Takes the clips as the network sees them now, which training may have changed."""
        for cached in "features", "means", "least_motions", "usual_cost":
            vars(self).pop(cached, None)
        if self.state:
            made = encoded(self.network, self.clips, self.classes)
            made.copy_to([self.state.series, self.state.motions])

    @cached_property
    def features(self) -> ClipFeatures:
        if self.state:
            return ClipFeatures.of([self.state.series, self.state.motions])
        return encoded(self.network, self.clips, self.classes)

    @cached_property
    def means(self) -> Tensor:
        return torch.cat([block[0].mean(1) for _, block in self.features.blocks()])

    @cached_property
    def class_sizes(self) -> Tensor:
        return self.classes.bincount(minlength=self.count).clamp(min=1).float()

    @cached_property
    def least_motions(self) -> Tensor:
        """[classes]: of each one's stillest clip."""
        motions = torch.cat([block[1] for _, block in self.features.blocks()])
        return nearest_by_class(motions[None], self.classes, self.count)[0]

    @cached_property
    def usual_cost(self) -> Tensor:
        """The mean DTW cost among an even sample of the clips."""
        sample = slice(None, None, -(-len(self.classes) // _SAMPLE))
        return self.network.costs(self.features.make(sample)[0]).mean().clamp(min=1e-6)

    def costs(
        self, pivots: ClipFeatures, progress: bool = False, share: Share = WHOLE
    ) -> Iterator[tuple[list[Tensor], Tensor]]:
        """Blocks of the pivots' features, with their DTW costs [block, gallery]."""
        for rows, block, costs in pivots.against(self.features, self._compare, progress, share):
            if pivots is self.features:
                costs.masked_fill_(self.groups[rows, None] == self.groups, torch.inf)
            yield block, costs

    def matches(self, clips: PackedClips, neighbours: Tensor, progress: bool = False) -> Matches:
        blocks = []
        for (series, motions, *heads), costs in self.costs(encoded(self.network, clips), progress):
            nodes, logits = self.network.links(costs, neighbours, series.mean(1), self.means)
            linked = costs.gather(1, nodes).where(logits.isfinite(), torch.inf)
            linked, order = linked.sort(dim=1, stable=True)
            by_class = nearest_by_class(costs, self.classes, self.count) / self.usual_cost
            by_heads = torch.stack(heads).mean(0) if heads else torch.zeros_like(by_class)
            links = nodes.gather(1, order), logits.gather(1, order)
            blocks.append((*links, linked, by_class, by_heads, motions))
        return Matches(*map(torch.cat, zip(*blocks, strict=True)))

    def own_links(self, neighbours: Tensor, progress: bool, share: Share) -> Links:
        """The links of the gallery's clips to each other."""
        blocks = [
            self.network.links(costs, neighbours, block[0].mean(1), self.means)
            for block, costs in self.costs(self.features, progress, share)
        ]
        return Links(*(share.joined([block[k] for block in blocks]) for k in range(2)))

    def neighbours(self, progress: bool = False, share: Share = WHOLE) -> Tensor:
        """[clips, k], nearest first."""
        blocks = self.costs(self.features, progress, share)
        return share.joined([self.network.neighbours(costs) for _, costs in blocks])

    def _compare(self, first: list[Tensor], second: list[Tensor]) -> Tensor:
        return self.network.costs(first[0], second[0])
