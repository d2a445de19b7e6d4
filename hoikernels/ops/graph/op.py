"""What the ops on a graph share."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from typing_extensions import Self

from hoikernels.ops.graph.structure import Graph, check_size
from hoikernels.ops.op import Op
from hoikernels.ops.transforms import tensors_in

Index = Tensor | None  # one of the three tensors of `structure.indices`; None if dense


class GraphOp(Op):
    """An op with the arguments `table`, `receiver_offsets` and `sender_offsets`.

    Under `vmap` the samples become one batch of graphs. That suits every tensor whose first
    dimension counts graphs, nodes or edges; a subclass sees to any other in its own `merged`.
    """

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    @property
    def graph(self) -> Graph | None:
        parts = self.table, self.receiver_offsets, self.sender_offsets
        return None if self.table is None else Graph(*parts)

    def edge_shape(self, receivers: Tensor, senders: Tensor) -> tuple[int, ...]:
        """The leading dimensions of a per-edge tensor."""
        dense = self.table is None
        return (*receivers.shape[:2], senders.shape[1]) if dense else self.table.shape[1:]

    def merged(self, size: int, varying: Collection[str]) -> Self | None:
        stacks = tensors_in(self.arguments())
        if self.table is None:
            return self.replace(**{name: stack.flatten(0, 1) for name, stack in stacks.items()})
        graph = _side_by_side(*(stacks.pop(name) for name in _INDICES))
        joined = {name: stack.flatten(0, 1) for name, stack in stacks.items()}
        return self.replace(**joined, **dict(zip(_INDICES, graph, strict=True)))


_INDICES = "table", "receiver_offsets", "sender_offsets"


def _side_by_side(tables: Tensor, *offsets: Tensor) -> tuple[Tensor, ...]:
    """One graph from stacks of graphs of equal sizes. See csrc/core/graph/edges.h for the table."""
    count, _, edges = tables.shape
    receivers, senders = (side.shape[1] - 1 for side in offsets)
    check_size("vmap", count * max(edges, receivers, senders))
    place = torch.arange(count, dtype=torch.int32, device=tables.device)[:, None]
    steps = receivers, senders, edges, senders, edges, receivers
    table = torch.stack([tables[:, row] + place * step for row, step in enumerate(steps)])
    ends = [pad((side[:, 1:] + place * edges).flatten(), (1, 0)) for side in offsets]
    return table.flatten(1), *ends
