"""PyTorch Geometric's layers on hoikernels' ops, with the same arguments, parameters and results.

Each is a subclass of PyG's own, whose `forward` runs wherever the kernels do not apply.
"""

from hoikernels.pyg.attention import GATConv, GATv2Conv, TransformerConv
from hoikernels.pyg.edge_conv import EdgeConv
from hoikernels.pyg.sums import GCNConv, GINConv, SAGEConv

__all__ = ["EdgeConv", "GATConv", "GATv2Conv", "GCNConv", "GINConv", "SAGEConv", "TransformerConv"]
