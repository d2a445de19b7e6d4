"""Attention among boxes, scored by a small network on each pair, in plain PyTorch and then on
hoikernels' ops. The two have the same parameters and results."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

import hoikernels as hk


class PairwiseAttention(nn.Module):
    """Takes nodes [B, N, width], and pair features [B, N, N, 36] such as `box_pair_features`."""

    def __init__(self, width: int, hidden: int = 128) -> None:
        super().__init__()
        self.first = nn.Linear(2 * width + 36, hidden)
        self.second, self.score = nn.Linear(hidden, hidden), nn.Linear(hidden, 1)
        self.value = nn.Linear(width, width)

    def forward(self, x: Tensor, pairs: Tensor) -> Tensor:
        joined = torch.cat([*torch.broadcast_tensors(x[:, :, None], x[:, None]), pairs], -1)
        scores = self.score(self.second(self.first(joined).relu()).relu()).squeeze(-1)
        return x + scores.softmax(-1) @ self.value(x)


class FusedPairwiseAttention(PairwiseAttention):
    def forward(self, x: Tensor, pairs: Tensor) -> Tensor:
        of_receiver, of_sender, of_pair = self.first.weight.split([x.shape[-1], x.shape[-1], 36], 1)
        terms = (
            linear(x, of_receiver, self.first.bias),
            linear(x, of_sender),
            linear(pairs, of_pair),
        )
        scores = hk.edge_mlp(*terms, *self.second.parameters(), *self.score.parameters())
        return x + hk.propagate(scores, self.value(x), normalize="softmax")
