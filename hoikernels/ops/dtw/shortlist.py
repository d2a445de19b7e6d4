"""What a pruned search keeps of the candidates that it has seen."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from hoikernels.ops.library import fake_of

LONGEST_IN_FLOAT32 = 10_000  # as in csrc/ops/dtw/ops.cpp


@fake_of("dtw_matches")
def _matches(queries: Tensor, candidates: Tensor, *state: object) -> tuple[Tensor, Tensor, Tensor]:
    costs = queries.new_empty(queries.shape[0], candidates.shape[0])
    indices = torch.empty_like(costs, dtype=torch.long)
    return costs, indices, indices.new_empty(queries.shape[0])


class Shortlist:
    """For each of `queries` [count, time, channels], the candidates that may be among its k best.

    Two candidates overlap if their indices differ by less than `extent`. `excluded` has an index
    for each query to leave out.
    """

    def __init__(
        self,
        queries: Tensor,
        k: int,
        radius: int | None,
        memory_limit: int,
        *,
        extent: int = 1,
        normalize: bool = False,
        excluded: Tensor | None = None,
    ) -> None:
        self.queries, self.k, self.extent, self.excluded = queries, k, extent, excluded
        overlapped = 2 * extent - 1  # by one match, itself included
        self.size = (k - 1) * overlapped + 1
        self.settings = overlapped, radius, normalize
        self.memory_limit = memory_limit
        unknown = queries.new_full((len(queries), k), torch.inf)
        self.witnesses = unknown, torch.zeros_like(unknown, dtype=torch.long)
        self.costs, self.indices = (part[:, :0] for part in self.witnesses)

    def add(self, candidates: Tensor, first: int, may_give_up: bool = False) -> bool:
        """Looks at candidates, whose indices count from `first`.

        With `may_give_up`, it stops and gives False if it prunes too little to pay.
        """
        options = *self.settings, may_give_up, self.memory_limit
        costs, indices, found = _matches(
            self.queries, candidates, *self.witnesses, self.excluded, first, *options
        )
        counts = found.tolist()
        if min(counts, default=0) < 0:
            return False
        if width := max(counts, default=0):
            unwritten = torch.arange(width, device=found.device) >= found[:, None]
            self.merge(costs[:, :width].masked_fill(unwritten, torch.inf), indices[:, :width])
        return True

    def merge(self, costs: Tensor, indices: Tensor) -> None:
        """Keeps the best of these and its own, in order of cost and then of index."""
        indices, by_index = torch.cat([self.indices, indices], 1).sort()
        costs, by_cost = torch.cat([self.costs, costs], 1).gather(1, by_index).sort(stable=True)
        self.costs, self.indices = costs[:, : self.size], indices.gather(1, by_cost[:, : self.size])

    def best(self) -> tuple[Tensor, Tensor]:
        """The best, then the best that overlaps none taken, and so on; then inf and -1."""
        missing = (0, max(0, self.k - self.costs.shape[1]))
        costs, indices = pad(self.costs, missing, value=torch.inf), pad(self.indices, missing)
        if self.extent > 1 and self.k > 1:
            taken = []
            for _ in range(self.k):
                cost, place = costs.min(1, keepdim=True)
                taken.append((cost, indices.gather(1, place)))
                costs = costs.masked_fill((indices - taken[-1][1]).abs() < self.extent, torch.inf)
            costs, indices = (torch.cat(parts, 1) for parts in zip(*taken, strict=True))
        return costs, indices.masked_fill(costs == torch.inf, -1)
