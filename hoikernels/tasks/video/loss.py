"""The loss of a batch of videos."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from hoikernels.models.video import VideoParse
from hoikernels.nn import adjacency_loss
from hoikernels.tasks.video.batches import VideoBatch
from hoikernels.tasks.video.settings import VideoSettings


def class_weights(labels: list[Tensor], classes: int, settings: VideoSettings) -> Tensor:
    """The rarer a class is among the labels, the more it weighs."""
    known = torch.cat(labels)
    return known[known >= 0].bincount(minlength=classes).clamp(min=1) ** -float(settings.balance)


@dataclass(frozen=True)
class VideoLoss:
    """The mean loss of the links, plus that of each of the four kinds of label.

    The means are over a whole batch, so the losses of its pieces add up to its own.
    """

    weights: Sequence[Tensor]  # of the classes of each kind of label
    totals: Sequence[Tensor]  # the summed weights of each kind's labels
    labelled_edges: int
    link_loss: str

    @classmethod
    def of(
        cls, labels: Sequence[Tensor], edges: int, weights: Sequence[Tensor], link_loss: str
    ) -> "VideoLoss":
        """From the whole batch's labels and count of labelled edges, and the weights of activities
        and of affordances."""
        weights = [weights[place // 2] for place in range(len(labels))]
        totals = [
            (own[given.clamp(min=0)] * (given >= 0)).sum().clamp(min=1e-9)  # there may be none
            for own, given in zip(weights, labels, strict=True)
        ]
        return cls(weights, totals, edges, link_loss)

    def __call__(self, parsed: VideoParse, batch: VideoBatch) -> Tensor:
        (*logits, links), (*labels, linked), known = parsed, batch.targets, batch.labelled_edges
        total = adjacency_loss(links[known], linked[known], self.link_loss)
        if len(known) != self.labelled_edges:
            total = total * (len(known) / self.labelled_edges)
        for found, given, own, whole in zip(logits, labels, self.weights, self.totals, strict=True):
            total = total + cross_entropy(found, given, own, reduction="sum") / whole
        return total
