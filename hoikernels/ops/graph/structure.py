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
    """The edges of one graph, or of a batch of graphs packed together without padding.

    Build one with `complete`, `bipartite`, `from_edge_index` or `from_csr`, and not with the
    constructor. Building checks the indices and sorts the edges by both of their ends, so reuse a
    graph where you can. It may have up to 2^31 - 1 nodes and as many edges.

    Attributes:
        table: The sorted edges as the kernels read them, int32 [6, E].
        receiver_offsets: Where each receiver's edges start among those, int32 [receivers + 1].
        sender_offsets: The same for the senders, int32 [senders + 1].
        counts: The number of receivers in each graph of the batch, or None if that is not known.

    Examples:
        >>> hk.Graph.from_edge_index(torch.tensor([[0, 1], [2, 2]]), num_nodes=3)
        Graph(receivers=3, senders=3, edges=2, device=cpu)
    """

    table: Tensor  # int32 [6, E]: see csrc/core/graph/edges.h
    receiver_offsets: Tensor  # int32 [receivers + 1]
    sender_offsets: Tensor  # int32 [senders + 1]
    counts: Tensor | None = None  # receivers in each graph of the batch, where known

    @classmethod
    def complete(cls, counts: Counts, device: Device = None) -> "Graph":
        """Joins each node to all the nodes of its own graph, itself included.

        Args:
            counts: The number of nodes in each graph of the batch.
            device: Where to build the graph. The default is where `counts` are.

        Returns:
            A graph whose edges are ordered by graph, then by receiver, then by sender.

        Examples:
            >>> hk.Graph.complete([2, 1]).senders
            tensor([0, 1, 0, 1, 2])
        """
        sizes = _as_counts(counts, "counts")
        return cls._joining(sizes, sizes, device)

    @classmethod
    def bipartite(
        cls, receiver_counts: Counts, sender_counts: Counts, device: Device = None
    ) -> "Graph":
        """Joins each graph's receivers to all its senders, which are a separate set of nodes.

        Args:
            receiver_counts: The number of receivers in each graph of the batch.
            sender_counts: The number of senders in each.
            device: Where to build the graph. The default is where `receiver_counts` are.

        Returns:
            A graph whose edges are ordered by graph, then by receiver, then by sender.

        Examples:
            >>> hk.Graph.bipartite([1, 2], [3, 1])
            Graph(receivers=3, senders=4, edges=5, device=cpu)
        """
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
        """Builds a graph from a list of edges in PyTorch Geometric's format.

        It can be called under `torch.compile` and `torch.export`, and never waits for the GPU.

        Args:
            edge_index: Integers [2, E], in any order. Row 0 sends and row 1 receives.
            num_nodes: The number of nodes, or (senders, receivers) if those are separate sets.
            self_loops: Whether to add, after the E edges, an edge from sender i to receiver i for
                each i that is both. Any such edge among the E stays too.

        Returns:
            A graph on the device of `edge_index`, whose edges keep their order.

        Raises:
            ValueError: If an index is out of range, on the CPU. On a GPU it fails an assertion on
                the device instead, as in torch's own indexing.

        Examples:
            >>> hk.Graph.from_edge_index(torch.tensor([[0], [1]]), 2, self_loops=True).receivers
            tensor([1, 0, 1])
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
        """Builds a graph with an edge for each stored entry of a sparse matrix.

        Args:
            adjacency: A sparse CSR tensor [receivers, senders].

        Returns:
            A graph whose edges have the order of `adjacency.values()`. With those values as its
            weights, `propagate` multiplies by the matrix.

        Examples:
            >>> matrix = torch.tensor([[0.0, 2.0], [3.0, 0.0]]).to_sparse_csr()
            >>> hk.propagate(matrix.values(), torch.ones(2, 1), hk.Graph.from_csr(matrix)).flatten()
            tensor([2., 3.])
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
        """The number of edges, E."""
        return self.table.shape[1]

    @property
    def num_receivers(self) -> int:
        """The number of nodes that can receive, whether or not they have edges."""
        return self.receiver_offsets.shape[0] - 1

    @property
    def num_senders(self) -> int:
        """The number of nodes that can send, whether or not they have edges."""
        return self.sender_offsets.shape[0] - 1

    def to(self, device: Device, non_blocking: bool = False) -> "Graph":
        """Moves the graph to a device.

        Args:
            device: Where to move it.
            non_blocking: Whether to send it to a GPU through pinned memory, without waiting.

        Returns:
            The graph on that device.
        """
        move = sent if non_blocking else Tensor.to
        return self._map(lambda part: move(part, device))

    def pin_memory(self) -> "Graph":
        """Returns the graph in pinned memory. A `DataLoader` with `pin_memory=True` calls this."""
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
