"""The sorted graph of an edge index, which layers and steps on the CPU share."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.weak import WeakTensorKeyDictionary
from torch_geometric import EdgeIndex

from hoikernels.ops.graph.structure import Graph
from hoikernels.ops.transforms import transforming

# For each living edge index: a copy of its values, and their graphs by how they were built.
_BUILT = WeakTensorKeyDictionary()


def _plain(edge_index: Tensor) -> Tensor:
    return edge_index.as_tensor() if isinstance(edge_index, EdgeIndex) else edge_index


def _is_at_hand(index: Tensor) -> bool:
    """Whether its values can be read with no wait for a GPU, and nothing is recording the call."""
    recording = torch.compiler.is_compiling() or torch.jit.is_tracing() or transforming()
    return not recording and type(index) is Tensor and index.is_cpu


def graph_of(edge_index: Tensor, counts: tuple[int, int], self_loops: bool = False) -> Graph:
    """`Graph.from_edge_index`. Comparing the edges with earlier ones costs a tenth of sorting."""
    index = _plain(edge_index)
    if not _is_at_hand(index):
        return Graph.from_edge_index(index, counts, self_loops=self_loops)
    seen, graphs = _BUILT.get(edge_index, (None, {}))
    if seen is None or not np.array_equal(seen.numpy(), index.numpy()):
        seen, graphs = _BUILT[edge_index] = index.clone(), {}
    way = counts, self_loops, torch.is_inference_mode_enabled()
    if way not in graphs:
        graphs[way] = Graph.from_edge_index(index, counts, self_loops=self_loops)
    return graphs[way]


def with_new_loops(edge_index: Tensor, counts: tuple[int, int]) -> tuple[Graph, Tensor | None]:
    """The graph with a loop added at each node, and which edges count, or None if all do.

    PyG first removes the loops that were there. Marking them instead keeps shapes independent of
    the data, so that a GPU need not wait for the host, nor the compiler break its graph.
    """
    graph, index = graph_of(edge_index, counts, self_loops=True), _plain(edge_index)
    counted = index[0] != index[1]
    if _is_at_hand(index) and counted.all():
        return graph, None
    return graph, functional.pad(counted, (0, graph.num_edges - index.shape[1]), value=True)
