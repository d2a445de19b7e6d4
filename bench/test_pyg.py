"""The layers of `hoikernels.pyg` beside PyG's own, on edges sorted by sender as in its datasets.

Ours sort a new graph in every call, except without linear layers, where they meet the same one
again. PyG's CSR matrix is always built beforehand.
"""

import importlib
from functools import partial

import torch
from harness import OURS, Contender, Workload, assert_agree, every_contender, measure
from torch import nn

NODES, WIDTH, HEADS = 8_000, 64, 4
ATTENTION = ["GATConv", "GATv2Conv", "TransformerConv"]
ON_CSR = ["GCNConv", "SAGEConv", "GINConv"]
LAYERS = [*ON_CSR, "EdgeConv", *ATTENTION]


def layer_of(package, name, inputs=WIDTH, outputs=WIDTH):
    kind = getattr(importlib.import_module(package), name)
    if name in ATTENTION:
        return kind(inputs, outputs // HEADS, heads=HEADS)
    if name in ("GINConv", "EdgeConv"):
        first = nn.Linear(inputs * (1 + (name == "EdgeConv")), outputs)
        return kind(nn.Sequential(first, nn.ReLU(), nn.Linear(outputs, outputs)))
    return kind(inputs, outputs)


def without_linear_layers(package, name):
    layer = layer_of(package, name)
    for child in "lin", "lin_l", "lin_r", "nn":
        if hasattr(layer, child):
            setattr(layer, child, nn.Identity())
    return layer


class Network(nn.Module):
    def __init__(self, package, name):
        super().__init__()
        self.layers = nn.ModuleList(layer_of(package, name) for _ in range(2))
        self.head = nn.Linear(WIDTH, 10)

    def forward(self, x, edges):
        for layer in self.layers:
            x = layer(x, edges).relu()
        return self.head(x)


def anew(edges):
    """Another tensor, for which our layers have no sorted graph."""
    return edges.detach()


def with_backward(model, x, edges, renew=anew):
    x = x.detach().requires_grad_()
    grad = torch.randn(model(x, edges).shape, generator=torch.Generator().manual_seed(2)).to(x)
    return lambda: torch.autograd.grad(model(x, renew(edges)), [x, *model.parameters()], grad)[:1]


def training_step(model, x, edges):
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    labels = torch.arange(len(x), device=x.device) % 10

    def step():
        optimizer.zero_grad()
        scores = model(x, anew(edges))
        nn.functional.cross_entropy(scores, labels).backward()
        optimizer.step()
        return [scores.detach()]

    return step


def workload(device, name, degree, title, build, run):
    def make():
        index = torch.randint(NODES, (2, NODES * degree))
        return torch.randn(NODES, WIDTH), index[:, index[0] != index[1]].unique(dim=1).contiguous()

    def contender(label, package="torch_geometric.nn", compiled=False, csr=False):
        def prepare(x, index):
            from torch_geometric.utils import to_torch_csr_tensor

            torch.compiler.reset()
            torch.manual_seed(1)
            model = build(package, name).to(device)
            edges = to_torch_csr_tensor(index.flip(0), size=NODES) if csr else index
            return run(torch.compile(model, dynamic=False) if compiled else model, x, edges)

        # Rounding can change which edge wins a maximum, and so gets its gradient.
        agree = partial(assert_agree, tolerance=1e-2) if name == "EdgeConv" else assert_agree
        return Contender(label, prepare, "torch_geometric", agree=agree)

    contenders = [contender(OURS, "hoikernels.pyg"), contender("PyG")]
    contenders += [contender("compiled PyG", compiled=True)]
    contenders += [contender("PyG on CSR", csr=True)] * (name in ON_CSR)
    return Workload(f"{name} {title}, degree {degree}", device, make, contenders)


def workloads(device):
    for name in LAYERS:
        for degree in 5, 20:
            yield workload(device, name, degree, "with backward", layer_of, with_backward)
            if name not in ATTENTION:
                title, run = "without linear layers", partial(with_backward, renew=lambda e: e)
                yield workload(device, name, degree, title, without_linear_layers, run)
        yield workload(device, name, 10, "training step of two layers", Network, training_step)


@every_contender(load for device in ("cpu", "cuda") for load in workloads(device))
def test_pyg(benchmark, workload, contender):
    measure(benchmark, workload, contender)
