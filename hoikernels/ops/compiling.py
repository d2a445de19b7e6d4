"""Imported once `torch.compile` meets an op under a transform.

Its front end would trace only the `forward` and `backward` of an `autograd.Function`, and so lose
the other rules. Left whole in the graph, the call is traced later, with the transforms running.
"""

import torch

from hoikernels.ops.transforms import run_transformed

torch.compiler.allow_in_graph(run_transformed)
