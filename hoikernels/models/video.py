"""GPNN for video: sections 3.2 and 4.2 of Qi et al. (ECCV 2018)."""

from collections.abc import Sequence
from functools import lru_cache
from math import isqrt
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

import hoikernels as hk
from hoikernels.models.gpnn import GPNN
from hoikernels.nn import Messages
from hoikernels.nn.gpnn.pieces import State
from hoikernels.nn.gpnn.recurrent import Past, Recurrence, RecurrentLink
from hoikernels.ops.transfer import sent


class VideoParse(NamedTuple):
    """Logits, by video, then segment, then object or edge. "Next" is for the segment to come.

    Attributes:
        activity: [segments, activities].
        next_activity: The same shape.
        affordance: [objects of all segments, affordances].
        next_affordance: The same shape.
        link_logits: [edges of all segments].
    """

    activity: Tensor
    next_activity: Tensor
    affordance: Tensor
    next_affordance: Tensor
    link_logits: Tensor


class VideoGraph:
    """A packed batch of videos, from each one's nodes (the person, then the objects) and segments.

    Each segment is a complete graph. The recurrence wants them in order of time, longest video
    first, so this also holds that order. Build it once and reuse it.

    Args:
        nodes: The number in each video.
        segments: The number in each video.
        device: Where the network runs.

    Examples:
        >>> VideoGraph(nodes=[2, 4], segments=[5, 3]).graph.num_edges
        68
    """

    def __init__(
        self,
        nodes: Sequence[int],
        segments: Sequence[int],
        device: torch.device | str | None = None,
    ) -> None:
        if not len(nodes) or len(nodes) != len(segments) or min(*nodes, *segments) < 1:
            raise ValueError(
                "expected at least 1 node and 1 segment for each of one or more videos, "
                f"got nodes {list(nodes)} and segments {list(segments)}"
            )
        lengths = torch.as_tensor(segments)
        counts = torch.as_tensor(nodes).repeat_interleave(lengths)
        video = torch.repeat_interleave(lengths)
        time = torch.arange(len(video)) - (lengths.cumsum(0) - lengths)[video]
        rank = lengths.argsort(descending=True, stable=True).argsort()
        order = (time * len(lengths) + rank[video]).argsort()
        self.graph = hk.Graph.complete(counts[order]).to(device, non_blocking=True)
        self.node_sizes, self.edge_sizes = (
            torch.zeros(max(segments), dtype=torch.long).index_add(0, time, size).tolist()
            for size in (counts, counts**2)
        )
        # Which given row comes at each place in time, and the places of the given rows.
        node_order, edge_order = (_rows_in(order, size) for size in (counts, counts**2))
        is_person = torch.zeros(len(node_order), dtype=torch.bool)
        is_person[counts.cumsum(0) - counts] = True
        places = node_order.argsort()
        self.node_order, self.edge_order = sent(node_order, device), sent(edge_order, device)
        self.people = sent(places[is_person], device)
        self.objects = sent(places[~is_person], device)
        self.edges = sent(edge_order.argsort(), device)


@lru_cache(maxsize=16)
def one_segment(nodes: int, device: torch.device) -> VideoGraph:
    with torch.inference_mode(False):  # a later step may need gradients
        return VideoGraph([nodes], [1], device)


def _rows_in(order: Tensor, sizes: Tensor) -> Tensor:
    """The rows of blocks of these sizes, with the blocks in this order."""
    starts, moved = (sizes.cumsum(0) - sizes)[order], sizes[order]
    return torch.arange(int(sizes.sum())) + (starts - moved.cumsum(0) + moved).repeat_interleave(
        moved
    )


class VideoGPNN(nn.Module):
    """GPNN on each segment, with a link function that remembers the segments before.

    In the paper nothing else does. `node_memory` adds an LSTM on each node before the readout.

    Args:
        node_width: The channels of each node's features and state.
        edge_width: The channels of each edge's features.
        activities: The number of classes of the person.
        affordances: The number of classes of an object.
        rounds: Of message passing in each segment.
        link_widths: Of the link's LSTM layers, before the last, which has width 1.
        structure: How the adjacency is found, as for `GPNN`.
        node_memory: Whether each node has an LSTM too.
        dropout: The rate before the readout.

    Examples:
        >>> model = VideoGPNN(12, 6, activities=10, affordances=12, link_widths=(32,))
        >>> logits = model(torch.randn(10, 12), torch.randn(20, 6), VideoGraph([2], [5]))
        >>> logits.activity.shape
        torch.Size([5, 10])
    """

    def __init__(
        self,
        node_width: int,
        edge_width: int,
        activities: int,
        affordances: int,
        rounds: int = 3,
        link_widths: Sequence[int] = (1024, 1024, 1024),
        *,
        structure: str = "joint",
        node_memory: bool = False,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        messages = Messages(node_width, edge_width, node_width)
        link = RecurrentLink(node_width, edge_width, messages.width, link_widths)
        parts = {"link": link, "messages": messages, "readout": nn.Dropout(dropout)}
        self.gpnn = GPNN(node_width, edge_width, 0, rounds, structure=structure, **parts)  # type: ignore[arg-type]
        self.remembered = nn.Linear(node_width, 4 * node_width) if node_memory else None
        self.memory = Recurrence(node_width) if node_memory else None
        self.activity, self.affordance = (
            nn.Linear(node_width * (1 + node_memory), 2 * classes)
            for classes in (activities, affordances)
        )

    @property
    def linked_rounds(self) -> int:
        """The rounds in which the adjacency is inferred."""
        return self.gpnn.linked_rounds

    def forward(self, nodes: Tensor, edges: Tensor, videos: VideoGraph) -> VideoParse:
        """Returns the logits of whole videos. State starts afresh in each.

        Args:
            nodes: [V, node_width], by video, then segment, with the person first.
            edges: [E, edge_width], by video, then segment, and then as in `Graph.complete`.
            videos: Their sizes.
        """
        return self._parse(nodes, edges, videos, Past())

    def step(
        self, nodes: Tensor, edges: Tensor, state: State | None = None
    ) -> tuple[VideoParse, State]:
        """Runs one segment, after those before it.

        Args:
            nodes: [N, node_width], with the person first.
            edges: [N, N, edge_width].
            state: What the step before returned, or None at the start of a video.

        Returns:
            That segment's part of what `forward` gives, and the new state.
        """
        return self.resume(
            nodes, edges.flatten(0, -2), one_segment(len(nodes), nodes.device), state
        )

    def resume(
        self, nodes: Tensor, edges: Tensor, video: VideoGraph, state: State | None = None
    ) -> tuple[VideoParse, State]:
        """As `step`, for several segments of one video.

        Args:
            nodes: Laid out as for `forward`.
            edges: Likewise.
            video: The sizes of these segments.
            state: What the call before returned, or None at the start of a video.

        Returns:
            Their logits, and the new state.
        """
        past, segments = Past(state), len(video.node_sizes)
        parsed = self._parse(nodes, edges, video, past)
        # Copies, as a view would keep every segment's states alive.
        return parsed, tuple(part.chunk(segments, 1)[-1].clone() for part in past.after)

    def carried(self, state: State, places: Sequence[int]) -> State:
        """Returns `state` for a next segment that has other nodes, as objects come and go.

        Args:
            state: From `step` or `resume`.
            places: For each node of the next segment, its place in the last one, or -1 if it is
                new. A new node and its edges start afresh.
        """
        if not state:
            return state
        index, parts = sent(torch.tensor(places), state[0].device), []
        of_edges = len(state) - (self.memory is not None)
        for part in state[:of_edges]:
            square = pad(part.unflatten(1, (isqrt(part.shape[1]), -1)), (0, 0, 0, 1, 0, 1))
            parts.append(square[:, index[:, None], index].flatten(1, 2))
        return (*parts, *(pad(part, (0, 0, 0, 1))[:, index] for part in state[of_edges:]))

    def _parse(self, nodes: Tensor, edges: Tensor, videos: VideoGraph, past: Past) -> VideoParse:
        for name, rows, order in (
            ("nodes", nodes, videos.node_order),
            ("edges", edges, videos.edge_order),
        ):
            if rows.shape[:-1] != order.shape:
                raise ValueError(
                    f"{name}: expected shape [{len(order)}, channels], got {list(rows.shape)}"
                )
        memory = {"past": past, "edge_sizes": videos.edge_sizes}
        states, links = self.gpnn.parse(
            nodes[videos.node_order], edges[videos.edge_order], videos.graph, memory
        )
        if self.remembered is not None and self.memory is not None:
            history = self.memory(self.remembered(states), videos.node_sizes, past)
            states = torch.cat([states, history], 1)
        activity, next_activity = self.activity(states[videos.people]).chunk(2, 1)
        affordance, next_affordance = self.affordance(states[videos.objects]).chunk(2, 1)
        return VideoParse(activity, next_activity, affordance, next_affordance, links[videos.edges])
