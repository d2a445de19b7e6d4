"""What the layers share: when the kernels can stand in for PyG's steps, and on what graph."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch_geometric import EdgeIndex
from torch_geometric.nn import MessagePassing, aggr

from hoikernels.ops.graph.structure import Graph

Nodes = Tensor | tuple[Tensor, Tensor | None]  # of all nodes, or of the senders and the receivers
Size = tuple[int, int] | None

# The arguments of `propagate` and `aggregate` that match each of PyG's aggregations.
_REDUCTIONS: dict[type, dict[str, Any]] = {
    aggr.SumAggregation: {},
    aggr.MeanAggregation: {"normalize": "mean"},
    aggr.MaxAggregation: {"reduce": "max"},
    aggr.MinAggregation: {"reduce": "min"},
}
_HOOKS = [
    f"_{step}_forward{kind}_hooks"
    for step in ("propagate", "message", "aggregate", "edge_update")
    for kind in ("", "_pre")
]


def has_hooks(module: torch.nn.Module) -> bool:
    forward = module._forward_pre_hooks or module._forward_hooks
    return bool(forward or module._backward_pre_hooks or module._backward_hooks)


def sides(x: Nodes) -> tuple[Any, Any]:
    """The features of the senders and of the receivers."""
    return (x, x) if isinstance(x, Tensor) else (x[0], x[1])


def node_counts(x: Nodes, size: Size) -> tuple[int, int]:
    """The numbers of senders and of receivers."""
    senders, receivers = sides(x)
    if receivers is not None:
        return senders.shape[0], receivers.shape[0]
    return senders.shape[0], senders.shape[0] if size is None else size[1]


def plain(edge_index: Tensor) -> Tensor:
    return edge_index.as_tensor() if isinstance(edge_index, EdgeIndex) else edge_index


def graph_of(edge_index: Tensor, counts: tuple[int, int], self_loops: bool = False) -> Graph:
    return Graph.from_edge_index(plain(edge_index), counts, self_loops=self_loops)


def with_new_loops(edge_index: Tensor, counts: tuple[int, int]) -> tuple[Graph, Tensor | None]:
    """The graph with a loop added at each node, and which edges count, or None if all do.

    PyG first removes the loops that were there. Marking them instead keeps shapes independent of
    the data, so that a GPU need not wait for the host, nor the compiler break its graph.
    """
    graph, index = graph_of(edge_index, counts, self_loops=True), plain(edge_index)
    counted = index[0] != index[1]
    if index.is_cpu and not torch.compiler.is_compiling() and counted.all():
        return graph, None
    return graph, functional.pad(counted, (0, graph.num_edges - index.shape[1]), value=True)


def _is_matrix(features: Any) -> bool:
    return (
        isinstance(features, Tensor)
        and features.dim() == 2
        and features.layout == torch.strided
        and features.is_floating_point()
        and features.device.type in ("cpu", "cuda")
    )


class Fused(MessagePassing):
    """Comes before PyG's class among a layer's bases.

    PyG generates code from `propagate_type` and `edge_updater_type` comments. It skips the source
    of a base with the layer's own name, so each layer repeats them.
    """

    # Explanations need this generic method, not one that PyG has generated for the base class.
    propagate = MessagePassing.propagate
    _own_steps = False  # whether a subclass has replaced a step that the kernels would skip

    def __init_subclass__(cls) -> None:
        steps = {"propagate", "message", "aggregate", "update", "edge_updater", "edge_update"}
        mixed_in = cls.__mro__[: cls.__mro__.index(Fused)]
        cls._own_steps = any(
            # PyG itself sets generated methods on every class that it has made a layer of.
            name in steps and getattr(method, "__qualname__", name) != name
            for base in mixed_in
            for name, method in vars(base).items()
        )

    @property
    def reduction(self) -> dict[str, Any]:
        return _REDUCTIONS[type(self.aggr_module)]

    def fuses(self, x: Nodes, edge_index: Any, size: Size = None) -> bool:
        """Whether the kernels give what PyG's steps would."""
        if self.explain or self._own_steps or any(getattr(self, name) for name in _HOOKS):
            return False
        if self.flow != "source_to_target" or self.node_dim not in (0, -2):
            return False
        if type(self.aggr_module) not in _REDUCTIONS or has_hooks(self.aggr_module):
            return False
        if self.decomposed_layers != 1:
            return False
        if not isinstance(edge_index, Tensor) or edge_index.layout != torch.strided:
            return False
        senders, receivers = sides(x)
        if not _is_matrix(senders):
            return False
        if isinstance(edge_index, EdgeIndex) and receivers is None:
            return False  # it may hold the number of receivers
        if receivers is not None and not _is_matrix(receivers):
            return False
        return size is None or (None not in size and tuple(size) == node_counts(x, size))
