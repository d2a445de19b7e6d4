"""Faster replacements for seven layers of PyTorch Geometric (PyG). They need the `pyg` extra.

Each is a subclass of PyG's layer of the same name, with the same arguments, parameters and results.
PyG's own code runs wherever the kernels do not apply; docs/guide/pyg.md lists those cases.
"""

from hoikernels.pyg.attention import GATConv, GATv2Conv, TransformerConv
from hoikernels.pyg.edge_conv import EdgeConv
from hoikernels.pyg.sums import GCNConv, GINConv, SAGEConv

__all__ = ["EdgeConv", "GATConv", "GATv2Conv", "GCNConv", "GINConv", "SAGEConv", "TransformerConv"]
