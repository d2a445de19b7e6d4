"""The neighbour graph of a set of clips, and links into it."""

from collections.abc import Iterator
from functools import cached_property

import torch
from torch import Tensor

from hoikernels.models import ManifoldNetwork
from hoikernels.models.manifold import Links
from hoikernels.nn import PackedClips
from hoikernels.tasks.actions.features import ClipFeatures
from hoikernels.tasks.actions.sharing import from_all, own_rows


class ClipGraph:
    """Clips as a trained network sees them. Those of one group are never neighbours."""

    def __init__(
        self,
        network: ManifoldNetwork,
        clips: PackedClips,
        groups: Tensor,
        classes: Tensor | None = None,
    ) -> None:
        self.network, self.clips, self.groups, self.classes = network, clips, groups, classes

    @cached_property
    def series(self) -> ClipFeatures:
        return self._series_of(self.clips, self.classes)

    @cached_property
    def means(self) -> Tensor:
        return torch.cat([series.mean(1) for _, (series,) in self.series.blocks()])

    def costs(
        self, pivots: PackedClips | None = None, progress: bool = False
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Blocks of series, with their costs against the graph's clips.

        By default the pivots are this process's share of those clips.
        """
        queries = self.series if pivots is None else self._series_of(pivots, None)
        within = own_rows(queries.count) if pivots is None else slice(None)
        for rows, (series,), costs in queries.against(self.series, self._compare, progress, within):
            if pivots is None:
                costs.masked_fill_(self.groups[rows, None] == self.groups, torch.inf)
            yield series, costs

    def neighbours(self, progress: bool = False) -> Tensor:
        """[clips, k], nearest first, on the CPU."""
        blocks = self.costs(None, progress)
        return torch.cat(from_all(self.network.neighbours(costs).cpu() for _, costs in blocks))

    def links(
        self, neighbours: Tensor, pivots: PackedClips | None = None, progress: bool = False
    ) -> tuple[Links, Tensor]:
        """Each pivot's links, and their DTW costs. By default, those of all the graph's clips."""
        found = []
        for series, costs in self.costs(pivots, progress):
            links = self.network.links(costs, neighbours, series.mean(1), self.means)
            found.append([*links, costs.gather(1, links.nodes)])
        if pivots is None:
            found = from_all([part.cpu() for part in block] for block in found)
        nodes, logits, costs = (
            torch.cat(c).to(neighbours.device) for c in zip(*found, strict=True)
        )
        return Links(nodes, logits), costs

    def _series_of(self, clips: PackedClips, classes: Tensor | None) -> ClipFeatures:
        network = self.network  # not self, which would keep its features until a garbage collection

        def make(rows: slice) -> list[Tensor]:
            return [network(clips[rows], None if classes is None else classes[rows])]

        return ClipFeatures(make, len(clips), network.curves)

    def _compare(self, first: list[Tensor], second: list[Tensor]) -> Tensor:
        return self.network.costs(*first, *second)
