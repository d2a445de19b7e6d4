"""The training clips as a trained network sees them: their neighbour graph, and links into it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from hoikernels.models.manifold.features import WHOLE, ClipFeatures, Share
from hoikernels.models.manifold.network import Links, ManifoldNetwork
from hoikernels.nn import PackedClips


def series_of(
    network: ManifoldNetwork, clips: PackedClips, classes: Tensor | None = None
) -> ClipFeatures:
    """What the network makes of the clips, a block at a time."""

    def make(rows: slice) -> list[Tensor]:
        return [network(clips[rows], None if classes is None else classes[rows])]

    return ClipFeatures(make, len(clips), network.curves)


@dataclass
class Gallery:
    network: ManifoldNetwork
    clips: PackedClips
    classes: Tensor
    groups: Tensor  # clips of one group are never neighbours

    @cached_property
    def series(self) -> ClipFeatures:
        return series_of(self.network, self.clips, self.classes)

    @cached_property
    def means(self) -> Tensor:
        return torch.cat([series.mean(1) for _, (series,) in self.series.blocks()])

    def costs(
        self, pivots: ClipFeatures, progress: bool = False, share: Share = WHOLE
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Blocks of the pivots' series, with their DTW costs [block, gallery]."""
        for rows, (series,), costs in pivots.against(self.series, self._compare, progress, share):
            if pivots is self.series:
                costs.masked_fill_(self.groups[rows, None] == self.groups, torch.inf)
            yield series, costs

    def links(
        self, pivots: ClipFeatures, neighbours: Tensor, progress: bool = False
    ) -> tuple[Links, Tensor]:
        """Each pivot's links, nearest first, and their DTW costs."""
        blocks = zip(*self._linked(pivots, neighbours, progress, WHOLE), strict=True)
        nodes, logits, costs = map(torch.cat, blocks)
        costs, order = costs.where(logits.isfinite(), torch.inf).sort(dim=1, stable=True)
        return Links(nodes.gather(1, order), logits.gather(1, order)), costs

    def own_links(self, neighbours: Tensor, progress: bool, share: Share) -> Links:
        """The links of the gallery's clips to each other."""
        blocks = list(self._linked(self.series, neighbours, progress, share))
        return Links(*(share.joined([block[k] for block in blocks]) for k in range(2)))

    def neighbours(self, progress: bool = False, share: Share = WHOLE) -> Tensor:
        """[clips, k], nearest first."""
        blocks = self.costs(self.series, progress, share)
        return share.joined([self.network.neighbours(costs) for _, costs in blocks])

    def _linked(
        self, pivots: ClipFeatures, neighbours: Tensor, progress: bool, share: Share
    ) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        for series, costs in self.costs(pivots, progress, share):
            nodes, logits = self.network.links(costs, neighbours, series.mean(1), self.means)
            yield nodes, logits, costs.gather(1, nodes)

    def _compare(self, first: list[Tensor], second: list[Tensor]) -> Tensor:
        return self.network.costs(*first, *second)
