"""The edges of a packed batch of graphs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from multiprocessing.reduction import ForkingPickler
from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from hoikernels._support.arguments import check_tensor
from hoikernels.ops.library import fake_of
from hoikernels.ops.transfer import Device, beside, sent

Counts = Sequence[int] | Tensor

MAX_SIZE = 2**31 - 1  # of nodes and of edges: indices are 32-bit
_SIZE_TYPES = int, torch.SymInt, Integral, Tensor


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """Build one with `complete`, `bipartite`, `from_edge_index` or `from_csr`, and reuse it.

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
    def from_edge_index(
        cls, edge_index: Tensor, num_nodes: int | tuple[int, int], *, self_loops: bool = False
    ) -> "Graph":
        """From a list of edges, which keep their order.

        It can be called under `torch.compile` and `torch.export`, and waits for no GPU. A bad
        index raises `ValueError` on the CPU, and on a GPU fails an assertion, as in torch's ops.

        Args:
            edge_index: integers [2, E]. Row 0 sends and row 1 receives.
            num_nodes: their number, or (senders, receivers) where those are numbered separately.
            self_loops: whether to add, after the E edges, one from sender i to receiver i for each
                i that is both. A loop among the E edges stays.
        """
        index = _as_integers(edge_index, "edge_index")
        if index.dim() != 2 or index.shape[0] != 2:
            raise ValueError(f"edge_index: expected shape [2, edges], got {list(index.shape)}")
        sizes = num_nodes if isinstance(num_nodes, (tuple, list)) else (num_nodes, num_nodes)
        if len(sizes) != 2 or not all(isinstance(size, _SIZE_TYPES) for size in sizes):
            raise TypeError(
                f"num_nodes: expected an int or (senders, receivers), got {num_nodes!r}"
            )
        return cls(*_sort_edges(index[1], index[0], sizes[1], sizes[0], self_loops))

    @classmethod
    def from_csr(cls, adjacency: Tensor) -> "Graph":
        """From a sparse CSR tensor [receivers, senders], with an edge for each stored entry.

        The edges have the order of `adjacency.values()`, so with those as its weights,
        `propagate` is a product with the matrix.
        """
        check_tensor("adjacency", adjacency)
        if adjacency.layout != torch.sparse_csr or adjacency.crow_indices().dim() != 1:
            raise ValueError(
                "adjacency: expected a sparse CSR tensor [receivers, senders], "
                f"got a {adjacency.layout} tensor {list(adjacency.shape)}"
            )
        senders, degrees = adjacency.col_indices(), adjacency.crow_indices().diff()
        receivers = torch.repeat_interleave(degrees, output_size=senders.shape[0])
        return cls(*_sort_edges(receivers, senders, *adjacency.shape[:2], False))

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
        graph = cls(*_sort_edges(receivers, senders, num_receivers, num_senders, False))
        return replace(graph, counts=rows)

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
        return self._map(lambda part: move(part, device))

    def pin_memory(self) -> "Graph":
        """The graph in pinned memory. A `DataLoader` with `pin_memory=True` calls this."""
        return self._map(lambda part: part.pin_memory())

    def _map(self, change: Callable[[Tensor], Tensor]) -> "Graph":
        counts = None if self.counts is None else change(self.counts)
        table, receiver_offsets, sender_offsets = map(change, indices(self))
        return Graph(table, receiver_offsets, sender_offsets, counts)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """The kernels trust a graph's indices, so those from a file are checked."""
        vars(self).update(state)
        if self.table.is_meta:
            return
        stored = indices(self.to("cpu"))
        sizes = self.num_receivers, self.num_senders
        if not all(map(torch.equal, stored, _sort_edges(*stored[0][:2], *sizes, False))):
            raise ValueError("graph: expected indices that agree with its edges, got damaged ones")

    def __repr__(self) -> str:
        return (
            f"Graph(receivers={self.num_receivers}, senders={self.num_senders}, "
            f"edges={self.num_edges}, device={self.table.device})"
        )


torch.export.register_dataclass(Graph, serialized_type_name="hoikernels.Graph")
torch.serialization.add_safe_globals([Graph])
# A graph from a DataLoader's worker needs no second check.
ForkingPickler.register(Graph, lambda graph: (Graph, (*indices(graph), graph.counts)))


def indices(graph: Graph | None) -> tuple[Any, Any, Any]:
    """The three tensors that stand for a graph in an op's schema."""
    if graph is None:
        return None, None, None
    if not isinstance(graph, Graph):
        raise TypeError(f"graph: expected a hoikernels.Graph or None, got {type(graph).__name__}")
    return graph.table, graph.receiver_offsets, graph.sender_offsets


@fake_of("sort_edges")
def _sort_edges(
    receivers: Tensor, senders: Tensor, num_receivers: int, num_senders: int, self_loops: bool
) -> list[Tensor]:
    """A graph's table and offsets."""
    loops = torch.sym_min(num_receivers, num_senders) if self_loops else 0
    shapes = (6, receivers.shape[0] + loops), (num_receivers + 1,), (num_senders + 1,)
    return [receivers.new_empty(shape, dtype=torch.int32) for shape in shapes]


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
