"""Each layer beside PyTorch Geometric's own, with the same parameters."""

import copy
import inspect
import weakref

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

theirs = pytest.importorskip("torch_geometric.nn")
from torch_geometric import EdgeIndex  # noqa: E402
from torch_geometric.data import Data  # noqa: E402
from torch_geometric.explain.algorithm.utils import set_masks  # noqa: E402
from torch_geometric.loader import DataLoader  # noqa: E402
from torch_geometric.utils import to_torch_csr_tensor  # noqa: E402

from hoikernels import pyg as ours  # noqa: E402
from hoikernels.ops import product  # noqa: E402
from hoikernels.pyg.graphs import graph_of  # noqa: E402

NODES, EDGES, WIDTH = 12, 50, 6
NETWORKS = {
    "relu": lambda width: nn.Sequential(nn.Linear(width, 7), nn.ReLU(), nn.Linear(7, 5)),
    "leaky": lambda width: nn.Sequential(nn.Linear(width, 5), nn.LeakyReLU(0.3)),
    "silu": lambda width: nn.Sequential(nn.Sequential(nn.Linear(width, 5, False), nn.SiLU())),
    "norm first": lambda width: nn.Sequential(nn.BatchNorm1d(width), nn.Linear(width, 5)),
    "mlp": lambda width: theirs.MLP([width, 7, 5], dropout=0.2),
    "mlp, act first": lambda width: theirs.MLP([width, 7, 5], act_first=True, plain_last=False),
    "function": lambda width: torch.tanh,
}
GAT_OPTIONS = [
    {"concat": False, "negative_slope": 0.5, "bias": False},
    {"add_self_loops": False, "residual": True},
    {"add_self_loops": False, "dropout": 0.4},
    {"edge_dim": 3, "dropout": 0.4},
    {"edge_dim": 1, "fill_value": 2.0, "residual": True, "concat": False},
]
REDUCTIONS = [{"aggr": name} for name in ("sum", "mean", "max", "min")]
OPTIONS = {
    "GCNConv": [
        *REDUCTIONS,
        {"improved": True, "bias": False},
        {"cached": True},
        {"add_self_loops": False},
        {"normalize": False},
    ],
    "SAGEConv": [*REDUCTIONS, {"normalize": True, "project": True}, {"root_weight": False}],
    "GINConv": [*REDUCTIONS, {"eps": 0.3, "train_eps": True}],
    "EdgeConv": [*REDUCTIONS, *({"network": name} for name in NETWORKS)],
    "GATConv": [{}, *GAT_OPTIONS],
    "GATv2Conv": [{}, *GAT_OPTIONS, {"share_weights": True}],
    "TransformerConv": [
        {},
        {"concat": False, "beta": True, "bias": False},
        {"root_weight": False, "dropout": 0.4},
        {"edge_dim": 3, "beta": True},
    ],
}
ATTENTION = ["GATConv", "GATv2Conv", "TransformerConv"]
every_layer = pytest.mark.parametrize("name", OPTIONS)
every_option = pytest.mark.parametrize(
    ("name", "options"), [(name, o) for name, all_of in OPTIONS.items() for o in all_of], ids=str
)


def layer_of(kind, channels=WIDTH, network="relu", **options):
    torch.manual_seed(0)
    if issubclass(kind, theirs.GINConv | theirs.EdgeConv):
        return kind(NETWORKS[network](WIDTH * (1 + issubclass(kind, theirs.EdgeConv))), **options)
    attends = issubclass(kind, tuple(getattr(theirs, name) for name in ATTENTION))
    return kind(channels, 5, **({"heads": 2} if attends else {}), **options)


def both(name, device="cpu", dtype=torch.float64, **options):
    """PyG's layer and ours. No parameter is left at zero."""
    pair = [layer_of(getattr(package, name), **options) for package in (theirs, ours)]
    for parameter in pair[0].parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    pair[1].load_state_dict(pair[0].state_dict())
    return [layer.to(device, dtype) for layer in pair]


def features(*shape, device="cpu"):
    return torch.randn(shape, dtype=torch.float64).to(device).requires_grad_()


def edges(senders=NODES, receivers=NODES, device="cpu"):
    """With a repeated edge and repeated self-loops, and none to the last receiver."""
    index = torch.stack([torch.randint(senders, (EDGES,)), torch.randint(receivers - 1, (EDGES,))])
    index[:, 5], index[:, [10, 20]] = index[:, 6], 3
    return index.to(device)


def per_edge(options, device="cpu"):
    shapes = {None: [], 1: [(EDGES,)], 3: [(EDGES, 3)]}[options.get("edge_dim")]
    return [features(*shape, device=device) for shape in shapes]


class KernelCalls(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        self.count += op.namespace == "hoikernels"
        return op(*args, **(kwargs or {}))


def outcome(layer, *args, **kwargs):
    """The results, and the gradients of the arguments and parameters."""
    torch.manual_seed(1)
    found = torch.utils._pytree.tree_leaves(layer(*args, **kwargs))
    inputs = torch.utils._pytree.tree_leaves([args, *layer.parameters()])
    wanted = [tensor for tensor in inputs if getattr(tensor, "requires_grad", False)]
    loss = sum(tensor.sin().sum() for tensor in found if tensor.is_floating_point())
    return found, torch.autograd.grad(loss, wanted, materialize_grads=True)


def assert_alike(pair, *args, fused=True, **kwargs):
    with KernelCalls() as calls:
        found = outcome(pair[1], *args, **kwargs)
    assert_close(found, outcome(pair[0], *args, **kwargs), rtol=1e-9, atol=1e-10)
    assert_close(pair[1].state_dict(), pair[0].state_dict())
    assert bool(calls.count) == fused


@every_layer
def test_the_arguments_are_pygs(name):
    original, fused = getattr(theirs, name), getattr(ours, name)
    assert issubclass(fused, original)
    assert inspect.signature(fused) == inspect.signature(original)
    first, second = (inspect.signature(kind.forward).parameters for kind in (original, fused))
    assert [(p.name, p.default) for p in first.values()] == [
        (p.name, p.default) for p in second.values()
    ]


@every_option
def test_results_and_gradients(name, options, torch_device):
    pair = both(name, torch_device, **options)
    for training in (True, False):
        x, index = features(NODES, WIDTH, device=torch_device), edges(device=torch_device)
        layers = [layer.train(training) for layer in pair]
        assert_alike(layers, x, index, *per_edge(options, torch_device))


@pytest.mark.parametrize("widths", [(3, 8), (8, 3)], ids=str)
@pytest.mark.parametrize(
    ("name", "options"),
    [(name, o) for name in ("GCNConv", "SAGEConv", "GINConv") for o in OPTIONS[name]],
    ids=str,
)
def test_layers_that_widen_or_narrow(name, options, widths):
    def layer(package):
        torch.manual_seed(0)
        given = [nn.Sequential(nn.Linear(*widths), nn.Tanh())] if name == "GINConv" else widths
        return getattr(package, name)(*given, **options).double()

    assert_alike([layer(theirs), layer(ours)], features(NODES, widths[0]), edges())


@pytest.mark.parametrize("options", OPTIONS["GCNConv"], ids=str)
def test_gcn_with_edge_weights(options):
    weights = torch.rand(EDGES, dtype=torch.float64, requires_grad=True)
    assert_alike(both("GCNConv", **options), features(NODES, WIDTH), edges(), weights)


def test_gcn_forgets_its_cached_graph_when_reset():
    pair, x = both("GCNConv", cached=True), features(NODES, WIDTH)
    for _ in range(2):
        assert_alike(pair, x, edges())
        for layer in pair:
            torch.manual_seed(2)
            layer.reset_parameters()


@pytest.mark.parametrize("receivers", [7, 15])
@pytest.mark.parametrize("name", [name for name in OPTIONS if name != "GCNConv"])
def test_bipartite_input(name, receivers):
    index = edges(NODES, receivers)
    assert_alike(both(name), (features(NODES, WIDTH), features(receivers, WIDTH)), index)
    if name not in ("GINConv", "EdgeConv"):
        options = {"residual": True, "edge_dim": 3, "fill_value": 0.5} if "GAT" in name else {}
        pair = both(name, channels=(WIDTH, 4), **options)
        x = features(NODES, WIDTH), features(receivers, 4)
        assert_alike(pair, x, index, *per_edge(options))


@pytest.mark.parametrize("size", [None, (NODES, 7), (NODES, 15)])
@pytest.mark.parametrize("name", ["SAGEConv", "GINConv", "GATConv"])
def test_receivers_without_features(name, size):
    assert_alike(both(name), (features(NODES, WIDTH), None), edges(NODES, 7), size=size)


@pytest.mark.parametrize("options", [{}, {"edge_dim": 3}, {"dropout": 0.4}], ids=str)
@pytest.mark.parametrize("name", ATTENTION)
def test_attention_weights_are_returned_with_their_edges(name, options):
    arguments = features(NODES, WIDTH), edges(), *per_edge(options)
    fused = not (name == "TransformerConv" and "dropout" in options)
    assert_alike(both(name, **options), *arguments, return_attention_weights=True, fused=fused)


@pytest.mark.parametrize("name", ["GATConv", "GATv2Conv"])
def test_dropout_is_pygs_on_a_graph_without_loops(name):
    index = edges()
    assert_alike(both(name, dropout=0.5), features(NODES, WIDTH), index[:, index[0] != index[1]])


@every_layer
def test_other_forms_of_edge_index(name):
    pair, x, index = both(name), features(NODES, WIDTH), edges()
    assert_alike(pair, x, EdgeIndex(index, sparse_size=(NODES, NODES)))
    assert_alike(pair, x, index[:, :0])
    assert_close(pair[1](x, index.int()), pair[0](x, index))
    with pytest.raises(ValueError, match=f"expected .* from 0 to {NODES - 1}, got {NODES}"):
        pair[1](x, index.where(index != 3, NODES))


@pytest.mark.filterwarnings("ignore:Sparse")
@every_layer
def test_what_has_no_kernel_takes_pygs_path(name):
    x, index = features(NODES, WIDTH), edges()
    for options in {"flow": "target_to_source"}, {"aggr": "std"}:
        assert_alike(both(name, **options), x, index, fused=False)
    adjacency = to_torch_csr_tensor(index.unique(dim=1).flip(0), size=NODES).double()
    assert_close(*(layer(x, adjacency) for layer in both(name)))
    if name in ATTENTION:
        assert_alike(both(name, aggr="max"), x, index, fused=False)
    else:
        assert_alike(both(name), features(2, NODES, WIDTH), index, fused=False)


@every_layer
def test_hooks_and_explanations_are_honoured(name):
    x, index = features(NODES, WIDTH), edges()
    pair = both(name)
    hooks = [layer.register_message_forward_hook(lambda _, __, out: out * 2) for layer in pair]
    assert_alike(pair, x, index, fused=False)
    for hook in hooks:
        hook.remove()
    assert_alike(pair, x, index)
    mask = torch.randn(EDGES, dtype=torch.float64)
    for layer in pair:
        set_masks(layer, mask, index)
    assert_alike(pair, x, index, fused=False)


def test_a_hook_inside_edge_convs_network_is_honoured():
    pair = both("EdgeConv")
    for layer in pair:
        layer.nn[0].register_forward_hook(lambda _, __, out: out + 1)
    assert_alike(pair, features(NODES, WIDTH), edges())


class Renamed(ours.SAGEConv):
    pass


class Doubling(Renamed):
    def message(self, x_j):
        return 2 * x_j


def test_a_subclass_keeps_its_own_message():
    x, index = features(NODES, WIDTH), edges()
    original = layer_of(theirs.SAGEConv).double()
    assert_alike([original, layer_of(Renamed).double()], x, index)
    assert_close(layer_of(Doubling).double()(x, index), original((2 * x, x), index))
    patched = layer_of(ours.SAGEConv).double()
    patched.message = lambda x_j: 2 * x_j
    assert_close(patched(x, index), original((2 * x, x), index))


@pytest.mark.parametrize("name", ["GCNConv", "SAGEConv", *ATTENTION])
def test_lazy_channels(name):
    x, index, found = torch.randn(NODES, WIDTH), edges(), []
    for package in theirs, ours:
        found.append(layer_of(getattr(package, name), channels=-1)(x, index))
    assert_close(*found)


@every_layer
def test_training_on_batches_whose_graph_changes(name):
    sizes = [4, 9, 6, 12, 5, 7]
    graphs = [Data(features(n, WIDTH).detach(), torch.randint(n, (2, 3 * n))) for n in sizes]
    pair = both(name)
    pair[1] = copy.deepcopy(pair[1])
    for layer in pair:
        optimizer = torch.optim.SGD(layer.parameters(), 0.01)
        for batch in DataLoader(graphs, batch_size=2):
            optimizer.zero_grad()
            layer(batch.x, batch.edge_index).square().mean().backward()
            optimizer.step()
    assert_close(*(layer.state_dict() for layer in pair))


def test_a_sorted_graph_is_shared_while_its_edges_live_unchanged():
    pair, x, index = both("SAGEConv"), features(NODES, WIDTH), edges()
    with torch.inference_mode():
        pair[1](x, index)
    assert_alike(pair, x, index)
    graph = weakref.ref(graph_of(index, (NODES, NODES)))
    assert graph_of(index, (NODES, NODES)) is graph() is not None
    index.numpy()[0, :9] = 0  # which torch does not notice
    assert_alike(pair, x, index)
    assert_alike(pair, features(NODES + 1, WIDTH), index)
    graph = weakref.ref(graph_of(index, (NODES, NODES)))
    del index
    assert graph() is None


@every_layer
def test_linear_layers_on_many_nodes(name, monkeypatch):
    monkeypatch.setattr(product, "_HAS_AVX512", True)
    monkeypatch.setattr(product, "_LEAST_MULTIPLY_ADDS", 0)
    x, index = features(NODES, WIDTH).float(), edges()
    assert_close(*(outcome(layer, x, index) for layer in both(name, dtype=torch.float32)))


@every_layer
def test_function_transforms(name):
    samples, index = features(3, NODES, WIDTH), edges()
    found = [
        torch.vmap(torch.func.grad(lambda x, layer: layer(x, index).sin().sum()), (0, None))(
            samples, layer
        )
        for layer in both(name)
    ]
    assert_close(*found)


@every_layer
def test_autocast(name, torch_device):
    x, index = features(NODES, WIDTH, device=torch_device).float(), edges(device=torch_device)
    pair = both(name, torch_device, torch.float32)
    with torch.autocast(torch_device.type, torch.bfloat16):
        (expected,), (found,) = (outcome(layer, x, index)[0] for layer in pair)
    assert_close(found, expected, rtol=0.03, atol=0.03, check_dtype=torch_device.type == "cpu")


@every_layer
def test_one_compilation_serves_every_graph(name):
    torch.compiler.reset()
    original, fused = both(name)
    compiled = torch.compile(fused, fullgraph=True, dynamic=True, backend="aot_eager")
    for stance, nodes, count in ("default", NODES, EDGES), ("fail_on_recompile", 17, 41):
        x, index = features(nodes, WIDTH), edges(nodes, nodes)[:, :count].clone()
        with torch.compiler.set_stance(stance):
            assert_close(outcome(compiled, x, index), outcome(original, x, index))


def test_to_hetero():
    original, fused = both("SAGEConv")
    x, index = features(NODES, WIDTH), edges()
    kinds = [("paper", "cites", "paper"), ("author", "writes", "paper"), ("paper", "by", "author")]
    nodes, found = {"paper": x, "author": features(NODES, WIDTH)}, []
    for layer in original, fused:
        torch.manual_seed(2)
        model = theirs.Sequential("x, edge_index", [(layer, "x, edge_index -> x")])
        model = theirs.to_hetero(model, (list(nodes), kinds))
        found.append(model(nodes, dict.fromkeys(kinds, index)))
    assert_close(*found)
