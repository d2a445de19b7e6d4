"""What the layers share: when the kernels can stand in for PyG's steps."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.nn import MessagePassing, aggr

from hoikernels._support.modules import is_plain

Nodes = Tensor | tuple[Tensor, Tensor | None]  # of all nodes, or of the senders and the receivers
Size = tuple[int, int] | None

# The arguments of `propagate` and `aggregate` that match each of PyG's aggregations.
_REDUCTIONS: dict[type, dict[str, Any]] = {
    aggr.SumAggregation: {},
    aggr.MeanAggregation: {"normalize": "mean"},
    aggr.MaxAggregation: {"reduce": "max"},
    aggr.MinAggregation: {"reduce": "min"},
}
_DEVICES = "cpu", "cuda"
_STEPS = "message", "aggregate", "update", "edge_update"
_HOOKS = [
    f"_{step}_forward{kind}_hooks"
    for step in ("propagate", "message", "aggregate", "edge_update")
    for kind in ("", "_pre")
]


def sides(x: Nodes) -> tuple[Any, Any]:
    """The features of the senders and of the receivers."""
    return (x, x) if isinstance(x, Tensor) else (x[0], x[1])


def node_counts(x: Nodes, size: Size) -> tuple[int, int]:
    """The numbers of senders and of receivers."""
    senders, receivers = sides(x)
    if receivers is not None:
        return senders.shape[0], receivers.shape[0]
    return senders.shape[0], senders.shape[0] if size is None else size[1]


def _is_matrix(features: Any) -> bool:
    return (
        isinstance(features, Tensor)
        and features.dim() == 2
        and features.layout == torch.strided
        and features.is_floating_point()
        and features.device.type in _DEVICES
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
        steps = {*_STEPS, "propagate", "edge_updater"}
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
        if self._own_steps or any(name in self.__dict__ for name in _STEPS):
            return False
        if self.explain or any(getattr(self, name) for name in _HOOKS):
            return False
        if self.flow != "source_to_target" or self.node_dim not in (0, -2):
            return False
        if self.decomposed_layers != 1 or not is_plain(self.aggr_module, *_REDUCTIONS):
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
