"""Runs layers a piece at a time, where their activations would not fit in memory at once.

A piece's activations are dropped, and the backward pass computes them again, so values and
gradients are those of the whole. A piece of a graph has the same nodes, and a run of the edges.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

import hoikernels as hk
from hoikernels.nn.gpnn.link import Memory
from hoikernels.nn.gpnn.messages import Message

Piece = TypeVar("Piece")
State = tuple[Tensor, ...]

_BRANCHES = 16


def pieces_of(graph: hk.Graph, edges: int) -> list[hk.Graph]:
    """Runs of at most so many edges, in order."""
    runs = torch.stack([graph.senders, graph.receivers]).split(edges, 1)
    return [hk.Graph.from_edge_index(run, graph.num_receivers) for run in runs]


def by_piece(
    layer: Callable[..., Tensor],
    graph: hk.Graph,
    pieces: Sequence[hk.Graph],
    *per_edge: Tensor | None,
) -> Tensor:
    """`layer(graph, *per_edge)`, joined from any pieces of the graph and their rows."""
    if not pieces:
        return layer(graph, *per_edge)
    sizes = [piece.num_edges for piece in pieces]
    columns = [[None] * len(sizes) if rows is None else rows.split(sizes) for rows in per_edge]
    inputs = zip(pieces, *columns, strict=True)
    return torch.cat([checkpoint(layer, *own, use_reentrant=False) for own in inputs])


def link_in_pieces(link: nn.Module, pieces: Sequence[hk.Graph]) -> Callable[..., Tensor]:
    """A link function like `link`, which must treat each edge alone."""

    def whole(states: Tensor, message: Message, graph: hk.Graph, _: Memory) -> Tensor:
        def part(piece: hk.Graph, edges: Tensor, adjacency: Tensor | None) -> Tensor:
            return link(states, message._replace(edges=edges, adjacency=adjacency), piece, {})

        return by_piece(part, graph, pieces, message.edges, message.adjacency)

    return whole


def summed_through_time(
    step: Callable[[Piece, State], tuple[Tensor, State]], pieces: Sequence[Piece]
) -> Tensor:
    """The sum of the values that `step(piece, state)` gives, each with the next piece's state.

    The first state is empty. Runs of pieces are nested as a tree, so the states that are kept for
    the backward pass grow only with the logarithm of their number. Gradients reach the parameters
    that `step` uses through `backward()`, and not through `torch.autograd.grad`.
    """

    def run(pieces: Sequence[Piece], anchor: Tensor, *state: Tensor) -> State:
        if len(pieces) == 1:
            value, state = step(pieces[0], state)
            return value, *state
        values, length = [], -(-len(pieces) // _BRANCHES)
        for start in range(0, len(pieces), length):
            branch = partial(run, pieces[start : start + length])
            value, *following = checkpoint(branch, anchor, *state, use_reentrant=True)
            values.append(value)
            state = tuple(following)
        return torch.stack(values).sum(), *state

    # The reentrant form records no graph, whose small nodes would pin the heap behind each piece.
    # It needs an input that takes gradients.
    return run(pieces, torch.zeros((), requires_grad=True))[0]
