"""PyTorch Geometric's GATConv on hoikernels' ops: the same parameters and results, with no
per-edge features."""

from torch import Tensor
from torch.nn.functional import leaky_relu
from torch_geometric.nn import GATConv
from torch_geometric.utils import add_self_loops, remove_self_loops

import hoikernels as hk


def graph_for(edge_index: Tensor, nodes: int) -> hk.Graph:
    """With one self-edge a node, as GATConv has it. Build it once for all layers and steps."""
    edge_index = add_self_loops(remove_self_loops(edge_index)[0], num_nodes=nodes)[0]
    return hk.Graph.from_edge_index(edge_index, nodes)


class FusedGATConv(GATConv):
    """Covers GATConv's default options."""

    def forward(self, x: Tensor, graph: hk.Graph) -> Tensor:
        values = self.lin(x)
        by_head = values.unflatten(1, (self.heads, self.out_channels))
        asked, offered = ((by_head * side).sum(-1) for side in (self.att_dst, self.att_src))
        scores = leaky_relu(hk.edge_sum(asked, offered, graph=graph), self.negative_slope)
        return hk.propagate(scores, values, graph, normalize="softmax") + self.bias
