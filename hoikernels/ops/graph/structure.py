"""The edges of a packed batch of graphs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from hoikernels.ops.library import fake_of
from hoikernels.ops.transfer import Device, beside, sent

Counts = Sequence[int] | Tensor

MAX_SIZE = 2**31 - 1  # of nodes and of edges: indices are 32-bit


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """Build one with `complete`, `bipartite` or `from_edge_index`, and reuse it across calls.

    Building checks the indices and sorts the edges by both ends, so the ops need do neither.
    """

    table: Tensor  # int32 [6, E]: see csrc/core/graph/edges.h
    receiver_offsets: Tensor  # int32 [receivers + 1]
    sender_offsets: Tensor  # int32 [senders + 1]
    counts: Tensor | None = None  # receivers in each graph of the batch, where known

    @classmethod
    def complete(cls, counts: Counts, device: Device = None) -> "Graph":
        """Joins all nodes within each graph, self-edges included.

        Edges are ordered by graph, then receiver, then sender.
        """
        sizes = _as_counts(counts, "counts")
        return cls._joining(sizes, sizes, device)

    @classmethod
    def bipartite(
        cls, receiver_counts: Counts, sender_counts: Counts, device: Device = None
    ) -> "Graph":
        """Joins each graph's receivers to all its senders, which are numbered separately."""
        rows = _as_counts(receiver_counts, "receiver_counts")
        columns = _as_counts(sender_counts, "sender_counts").to(rows.device)
        if len(rows) != len(columns):
            raise ValueError(
                f"sender_counts: expected {len(rows)} counts like receiver_counts, "
                f"got {len(columns)}"
            )
        return cls._joining(rows, columns, device)

    @classmethod
    def from_edge_index(cls, edge_index: Tensor, num_nodes: int) -> "Graph":
        """From [2, E] indices: row 0 sends and row 1 receives. The edges keep their order."""
        index = _as_integers(edge_index, "edge_index")
        if index.dim() != 2 or len(index) != 2:
            raise ValueError(f"edge_index: expected shape [2, edges], got {list(index.shape)}")
        check_size("num_nodes", num_nodes)
        check_size("edge_index", index.shape[1])
        for node in map(int, index.aminmax() if index.numel() else ()):
            if not 0 <= node < num_nodes:
                raise ValueError(
                    f"edge_index: expected nodes from 0 to {num_nodes - 1}, got {node}"
                )
        return cls(*_sorted(index[1], index[0], num_nodes, num_nodes))

    @classmethod
    def _joining(cls, rows: Tensor, columns: Tensor, device: Device) -> "Graph":
        sizes = torch.stack([rows, columns]).double()  # which cannot overflow
        totals = [*map(int, sizes.sum(1).tolist()), int(sizes.prod(0).sum())]
        check_size("counts", max(totals))
        num_receivers, num_senders, num_edges = totals
        if device is not None:
            there = torch.empty(0, device=device)
            rows, columns = (beside(counts, there).to(device) for counts in (rows, columns))
        graphs = torch.repeat_interleave(rows, output_size=num_receivers)
        degrees = columns[graphs]
        receivers = torch.repeat_interleave(degrees, output_size=num_edges)
        shift = columns.cumsum(0)[graphs] - degrees.cumsum(0)
        senders = shift.index_select(0, receivers).add_(torch.arange(num_edges, device=rows.device))
        return cls(*_sorted(receivers, senders, num_receivers, num_senders), rows)

    @property
    def receivers(self) -> Tensor:
        """The node that each edge points to: int64 [E]."""
        return self.table[0].long()

    @property
    def senders(self) -> Tensor:
        """The node that each edge comes from: int64 [E]."""
        return self.table[1].long()

    @property
    def num_edges(self) -> int:
        return self.table.shape[1]

    @property
    def num_receivers(self) -> int:
        return self.receiver_offsets.shape[0] - 1

    @property
    def num_senders(self) -> int:
        return self.sender_offsets.shape[0] - 1

    def to(self, device: Device, non_blocking: bool = False) -> "Graph":
        """The graph on `device`. With `non_blocking`, it reaches a GPU through pinned memory."""
        move = sent if non_blocking else Tensor.to
        counts = None if self.counts is None else move(self.counts, device)
        table, receiver_offsets, sender_offsets = (move(part, device) for part in indices(self))
        return Graph(table, receiver_offsets, sender_offsets, counts)

    def __repr__(self) -> str:
        return (
            f"Graph(receivers={self.num_receivers}, senders={self.num_senders}, "
            f"edges={self.num_edges}, device={self.table.device})"
        )


torch.export.register_dataclass(Graph, serialized_type_name="hoikernels.Graph")


def indices(graph: Graph | None) -> tuple[Any, Any, Any]:
    """The three tensors that stand for a graph in an op's schema."""
    if graph is None:
        return None, None, None
    if not isinstance(graph, Graph):
        raise TypeError(f"graph: expected a hoikernels.Graph or None, got {type(graph).__name__}")
    return graph.table, graph.receiver_offsets, graph.sender_offsets


@fake_of("sort_edges")
def _sorted_by_counting(
    receivers: Tensor, senders: Tensor, num_receivers: int, num_senders: int
) -> list[Tensor]:
    shapes = (6, receivers.shape[0]), (num_receivers + 1,), (num_senders + 1,)
    return [receivers.new_empty(shape, dtype=torch.int32) for shape in shapes]


def _sorted(receivers: Tensor, senders: Tensor, *sizes: int) -> tuple[Tensor, Tensor, Tensor]:
    """A graph's table and offsets, given the numbers of receivers and of senders."""
    sort = _sorted_by_counting if receivers.is_cpu else sorted_by_torch
    return sort(receivers, senders, *sizes)


def sorted_by_torch(
    receivers: Tensor, senders: Tensor, *sizes: int
) -> tuple[Tensor, Tensor, Tensor]:
    table, offsets = [receivers, senders], []
    for own, other, size in zip((receivers, senders), (senders, receivers), sizes, strict=True):
        ordered, order = own.sort(stable=True)
        table += [order, other[order]]
        offsets.append(torch.searchsorted(ordered, torch.arange(size + 1, device=own.device)).int())
    return torch.stack(table).int(), offsets[0], offsets[1]


def _as_integers(values: Counts, name: str) -> Tensor:
    if values is None:
        raise TypeError(f"{name}: expected integers, got None")
    tensor = torch.as_tensor(values)
    if tensor.numel() and (tensor.is_floating_point() or tensor.dtype == torch.bool):
        raise ValueError(f"{name}: expected integers, got {tensor.dtype}")
    return tensor.long()


def _as_counts(values: Counts, name: str) -> Tensor:
    counts = _as_integers(values, name)
    if counts.dim() != 1:
        raise ValueError(f"{name}: expected shape [graphs], got {list(counts.shape)}")
    if (counts < 0).any():
        raise ValueError(f"{name}: expected counts of at least 0, got {int(counts.min())}")
    return counts.clone()  # a graph keeps them


def check_size(name: str, size: int) -> None:
    if not 0 <= size <= MAX_SIZE:
        raise ValueError(f"{name}: expected 0 to {MAX_SIZE} nodes or edges, got {size}")
