"""GPNN's update, and all its rounds, as one op each. `hoikernels.models.GPNN` calls them."""

from collections.abc import Collection
from math import prod
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear
from typing_extensions import Self

from hoikernels.ops.graph.aggregate import aggregate, propagate
from hoikernels.ops.graph.mlp import EdgeMlp, Terms
from hoikernels.ops.graph.op import GraphOp, Index
from hoikernels.ops.graph.structure import Graph, indices
from hoikernels.ops.library import fake_of
from hoikernels.ops.tensors import contiguous_like, promoted, widened_half
from hoikernels.ops.transforms import Tensors

_ONES = 16  # see csrc/ops/gpnn/args.h, which also says what the ops save


def summed_messages(
    adjacency: Tensor,
    nodes: Tensor | None,
    edges: Tensor,
    edge_weight: Tensor | None,
    graph: Graph | None,
) -> Tensor:
    """The sum over w of A_vw [n_v, n_w, edge_weight e_vw], with no tensor per edge."""
    from_edges = aggregate(adjacency, edges, graph)
    if edge_weight is not None:
        from_edges = linear(from_edges, edge_weight)
    if nodes is None:
        return from_edges
    if graph is None:
        degree = adjacency.sum(-1, keepdim=True)
    else:
        degree = aggregate(adjacency, torch.ones_like(adjacency)[..., None], graph)
    return torch.cat([degree * nodes, propagate(adjacency, nodes, graph), from_edges], -1)


class _Updating(GraphOp):
    """The arguments that both ops start with."""

    states: Tensor
    edges: Tensor
    edge_weight: Tensor
    weight_ih: Tensor
    weight_hh: Tensor
    bias_ih: Tensor
    bias_hh: Tensor

    def gru(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        return self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh

    def saved_by_update(self) -> int:
        part, edge_width = self.edge_weight.shape
        return prod(self.states.shape[:-1]) * (edge_width + 3 * part + 6 * self.states.shape[-1])

    def fake_gradients(self, of_states: bool, of_edges: bool) -> tuple[Tensor, ...]:
        states, edges, *weights = self.values()[: self.names.index("table")]
        optional = contiguous_like(states, of_states), contiguous_like(edges, of_edges)
        return *optional, *map(contiguous_like, weights)

    def gradients_by(
        self, kernel: Any, grad: Tensor, wanted: Collection[str], saved: Tensors
    ) -> Tensors:
        found = kernel(grad, *self.values(), *saved.values(), "states" in wanted, "edges" in wanted)
        return dict(zip(self.names, found, strict=False))

    def merged(self, size: int, varying: Collection[str]) -> Self | None:
        return None  # what the ops save is no stack of each sample's


class GpnnUpdate(_Updating, name="gpnn_update"):
    adjacency: Tensor
    nodes: Tensor
    table: Index
    receiver_offsets: Index
    sender_offsets: Index

    saves = ("activations",)

    def fake(self) -> tuple[Tensor, Tensor]:
        return contiguous_like(self.states), self.states.new_empty(self.saved_by_update())

    def backward(self, grad: Tensor, wanted: Collection[str], saved: Tensors) -> Tensors:
        return self.gradients_by(_update_backward, grad, wanted, saved)

    def composed(self) -> Tensor:
        with torch.autocast(self.states.device.type, enabled=False):
            factors = self.adjacency, self.nodes, self.edges, self.edge_weight
            summed = summed_messages(*factors, self.graph)
            # Written out, as torch's fused cell for GPUs has no forward mode.
            from_input = linear(summed, self.weight_ih, self.bias_ih).chunk(3, -1)
            from_state = linear(self.states, self.weight_hh, self.bias_hh).chunk(3, -1)
        reset, update = ((from_input[k] + from_state[k]).sigmoid() for k in (0, 1))
        return (from_input[2] + reset * from_state[2]).tanh().lerp(self.states, update)


class GpnnRounds(_Updating, name="gpnn_rounds"):
    node_weight: Tensor
    receiver_weight: Tensor
    receiver_bias: Tensor
    sender_weight: Tensor
    first_weight: Tensor
    message_weight: Tensor
    weight: Tensor
    bias: Tensor
    readout: Tensor
    readout_bias: Tensor
    table: Index
    receiver_offsets: Index
    sender_offsets: Index
    rounds: int

    saves = ("activations", "masks")

    def fake(self) -> tuple[Tensor, Tensor, Tensor]:
        nodes, edges = prod(self.states.shape[:-1]), prod(self.edges.shape[:-1])
        (part, edge_width), (units, link) = self.edge_weight.shape, self.weight.shape
        width = self.states.shape[-1]
        weights = (2 * link + part + 3 * width) * (width + _ONES) + link * (2 * part + edge_width)
        each = self.saved_by_update() + nodes * (width + _ONES + part + 2 * link) + edges
        saved = weights + self.rounds * each + 2 * link * (edges + (self.rounds - 1) * nodes)
        masks = self.states.new_empty((self.rounds, edges, (units + 31) // 32), dtype=torch.int32)
        return self.states.new_empty(nodes * width + edges), self.states.new_empty(saved), masks

    def backward(self, grad: Tensor, wanted: Collection[str], saved: Tensors) -> Tensors:
        return self.gradients_by(_rounds_backward, grad, wanted, saved)

    def composed(self) -> Tensor:
        states, arguments = self.states, self.arguments()
        *of_ends, of_edge = self.message_weight.chunk(3, 1)
        with torch.autocast(states.device.type, enabled=False):
            later_term = linear(self.edges, of_edge @ self.edge_weight)
            message: tuple[Tensor, ...] = (linear(self.edges, self.first_weight),)
            for _ in range(self.rounds):
                receivers = linear(states, self.receiver_weight, self.receiver_bias)
                terms = Terms(receivers, linear(states, self.sender_weight), *message)
                logits = EdgeMlp.of(arguments | terms._asdict()).composed()
                adjacency, nodes = logits.sigmoid(), linear(states, self.node_weight)
                given = {"states": states, "adjacency": adjacency, "nodes": nodes}
                states = GpnnUpdate.of(arguments | given).composed()
                message = later_term, adjacency, *(linear(nodes, end) for end in of_ends)
        return torch.cat([states.flatten(), logits.flatten()])


@fake_of("gpnn_update_backward")
def _update_backward(grad: Tensor, *values: Any) -> tuple[Tensor, ...]:
    *arguments, _activations, of_states, of_edges = values
    return GpnnUpdate(*arguments).fake_gradients(of_states, of_edges)


@fake_of("gpnn_rounds_backward")
def _rounds_backward(grad: Tensor, *values: Any) -> tuple[Tensor, ...]:
    *arguments, _activations, _masks, of_states, of_edges = values
    return GpnnRounds(*arguments).fake_gradients(of_states, of_edges)


def _run(op: type[_Updating], tensors: Collection[Any], *options: Any) -> Tensor:
    states, *_ = given = promoted(*tensors)
    widened = [widened_half(t) if isinstance(t, Tensor) else t for t in given]
    return op(*widened, *options).run().to(states.dtype)


def gpnn_update(
    states: Tensor,
    edges: Tensor,
    edge_weight: Tensor,
    weight_ih: Tensor,
    weight_hh: Tensor,
    bias_ih: Tensor,
    bias_hh: Tensor,
    adjacency: Tensor,
    nodes: Tensor,
    graph: Graph | None = None,
) -> Tensor:
    """The new states GRU(sum over w of A_vw [n_v, n_w, edge_weight e_vw], h_v).

    Dense: `states` [B, N, S], `edges` [B, N, N, R], `adjacency` [B, N, N] and `nodes` [B, N, D].
    Packed: [V, S], [E, R], [E] and [V, D]. `edge_weight` is [D, R], and the other four are those of
    an `nn.GRUCell(3 * D, S)`.
    """
    tensors = states, edges, edge_weight, weight_ih, weight_hh, bias_ih, bias_hh, adjacency, nodes
    return _run(GpnnUpdate, tensors, *indices(graph))


def gpnn_rounds(*tensors: Tensor, graph: Graph | None = None, rounds: int) -> Tensor:
    """Two or more rounds of GPNN: the last states and then the last link logits, flattened.

    The tensors are the fields of `GpnnRounds`: the first seven of `gpnn_update`; `node_weight`
    [D, S], which gives its `nodes`; the blocks of the link's first layer, of H channels, for the
    receiver [H, S] and [H], the sender [H, S], the edge in the first round [H, R] and the message
    after it [H, 3 * D]; and the two layers of `edge_mlp`.
    """
    return _run(GpnnRounds, tensors, *indices(graph), rounds)
