from collections import Counter

import pytest
import torch
from cuda_shim import controls
from torch import nn
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import hoikernels as hk
from hoikernels import reference
from hoikernels._support.modules import is_plain
from hoikernels.models import GPNN
from hoikernels.nn import Message, adjacency_loss, multilabel_loss


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        *({"rounds": rounds} for rounds in (1, 2, 3, 4)),
        *({"structure": structure} for structure in ("initial", "constant", "none")),
        *({"link_widths": widths} for widths in ((7,), (40, 6, 5))),
    ],
    ids=str,
)
def test_the_factored_form_equals_the_papers(options, packed, torch_device):
    model = GPNN(5, 3, 4, **{"link_widths": (7, 6), **options}).to(torch_device, torch.float64)
    nodes, edges = (
        torch.randn(2, *shape).to(torch_device, torch.float64) for shape in ((4, 5), (4, 4, 3))
    )
    nodes.requires_grad_(), edges.requires_grad_()
    if packed:
        fast = model(
            nodes.flatten(0, 1), edges.flatten(0, 2), hk.Graph.complete([4, 4], torch_device)
        )
    else:
        fast = model(nodes, edges)

    def with_gradients(outputs):
        flat = torch.cat([outputs[0].flatten(), outputs[1].sigmoid().flatten()])
        return flat, torch.autograd.grad(
            flat.sin().sum(), [*model.parameters(), nodes, edges], allow_unused=True
        )

    literal = reference.gpnn(model, nodes, edges)
    assert_close(with_gradients(fast), with_gradients(literal), rtol=0, atol=1e-12)


def test_a_penalty_on_gradients_equals_the_papers(torch_device):
    model = GPNN(5, 3, 4, link_widths=(7, 6)).to(torch_device, torch.float64)
    inputs = [
        torch.randn(2, *shape).to(torch_device, torch.float64) for shape in ((4, 5), (4, 4, 3))
    ]
    inputs, found = [rows.requires_grad_() for rows in inputs], []
    for forward in (GPNN.__call__, reference.gpnn):
        loss = sum(output.sin().sum() for output in forward(model, *inputs))
        slopes = torch.autograd.grad(loss, inputs, create_graph=True)
        penalty = sum(slope.square().sum() for slope in slopes)
        found.append(torch.autograd.grad(penalty, [*model.parameters()]))
    assert_close(*found, rtol=0, atol=1e-12)


def test_node_states_carry_over_between_rounds():
    model, inputs = GPNN(5, 3, 4), (torch.randn(1, 4, 5), torch.randn(1, 4, 4, 3))
    torch.nn.init.zeros_(model.link.rest[-1].weight)  # fixes the adjacency
    three = model(*inputs)
    model.rounds = 1
    assert torch.equal(model(*inputs).link_logits, three.link_logits)
    assert not torch.allclose(model(*inputs).node_logits, three.node_logits, atol=1e-3)


class WrittenOutMessages(torch.nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner, self.width = inner, inner.width

    def forward(self, states, edges, graph):
        return Message(self.inner(states, edges, graph).per_edge(graph))


class WrittenOutLink(torch.nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, states, message, graph, memory):
        link = self.inner
        block = link.first_message if message.adjacency is None else link.message
        ends = link.receiver(states), link.sender(states)
        hidden = hk.edge_sum(*ends, block(message.per_edge(graph)), graph, "relu")
        return link.rest(hidden).squeeze(-1)


@pytest.mark.parametrize("replaced", ["link", "messages"])
def test_each_function_can_be_another_module(replaced):
    model, inputs = GPNN(5, 3, 4), (torch.randn(2, 4, 5), torch.randn(2, 4, 4, 3))
    parts = dict(model.named_children())
    wrapper = {"link": WrittenOutLink, "messages": WrittenOutMessages}[replaced]
    other = GPNN(5, 3, 4, **{**parts, replaced: wrapper(parts[replaced])})
    assert_close(other(*inputs), model(*inputs))


def test_it_compiles_whole_and_runs_under_autocast(torch_device):
    model = GPNN(8, 8, 4).to(torch_device)
    inputs = [torch.randn(shape, device=torch_device) for shape in ((2, 4, 8), (2, 4, 4, 8))]

    def with_gradient(forward):
        logits = forward(*inputs).node_logits.float()
        return logits, *torch.autograd.grad(logits.sum(), model.link.message.weight)

    expected = with_gradient(model)
    assert_close(with_gradient(torch.compile(model, fullgraph=True, backend="aot_eager")), expected)
    with torch.autocast(torch_device.type, torch.bfloat16):
        assert_close(with_gradient(model), expected, rtol=0, atol=0.03)


@pytest.mark.parametrize("structure", ["joint", "initial"])
def test_one_compilation_serves_scenes_of_any_sizes(structure):
    model, programs = GPNN(8, 6, 4, structure=structure), []
    torch.compiler.reset()
    compiled = torch.compile(
        model, dynamic=True, backend=lambda program, _: programs.append(program) or program
    )
    for counts in ([4, 5], [4, 5, 2], [7, 6]):
        graph = hk.Graph.complete(counts)
        inputs = torch.randn(sum(counts), 8), torch.randn(graph.num_edges, 6), graph
        assert_close(compiled(*inputs), model(*inputs))
    assert len(programs) == 1


def test_the_papers_losses():
    logits, targets = (
        torch.tensor([[0.5, -2.0, 3], [0, 0, -1]]),
        torch.tensor([[1.0, 0, 0], [0, 1, 0]]),
    )
    weights = torch.tensor([2.0, 3, 5])
    assert multilabel_loss(logits, targets, "hinge", weights) == (2 * 0.5 + 4 + 1 + 3) / 2
    assert adjacency_loss(torch.tensor([0, torch.inf]), torch.tensor([1.0, 1]), "l1") == 0.25


def test_an_empty_module_is_a_function_too():
    model = GPNN(6, 4, 3, readout=torch.nn.Sequential())
    assert model(torch.randn(1, 2, 6), torch.randn(1, 2, 2, 4)).node_logits.shape == (1, 2, 6)


def with_another_activation(model):
    model.link.rest[1] = torch.nn.PReLU().double()


def with_a_hook(model):
    model.link.rest.register_forward_hook(lambda _, __, output: 2 * output)


def with_a_hook_on_the_activation(model):
    model.link.rest[1].register_forward_hook(lambda _, __, output: output + 1)


def with_no_bias(model):
    model.link.rest[2].bias = None


def with_spectral_norms(model):
    for layer in (model.link.rest[0], model.link.message, model.messages.edge):
        torch.nn.utils.spectral_norm(layer)


def with_a_parametrisation(model):
    torch.nn.utils.parametrizations.spectral_norm(model.link.rest[2])


def with_other_projections(model):
    model.link.message = torch.nn.Sequential(model.link.message, torch.nn.Tanh())
    model.messages.edge.register_forward_hook(lambda _, __, output: output.tanh())


def with_a_hook_on_the_update(model):
    model.update.register_forward_hook(lambda _, __, output: -output)


def with_an_update_without_biases(model):
    model.update = nn.GRUCell(12, 4, bias=False).double()


def with_narrower_edge_messages(model):
    model.messages.edge, model.link.message = (
        nn.Linear(*sizes, bias=False).double() for sizes in ((3, 1), (9, 6))
    )
    model.update = nn.GRUCell(9, 4).double()


def with_other_biases(model):
    model.link.receiver.bias, model.link.sender.bias = None, model.link.receiver.bias


def calling_every_module(model, nodes, edges):
    link, states, term = model.link, nodes, model.link.first_message(edges)
    for _ in range(model.rounds):
        first = link.receiver(states)[:, :, None] + link.sender(states)[:, None] + term
        logits = link.rest(first.relu())
        ends = model.messages.node(states)
        messages = logits.sigmoid() * hk.edge_concat(ends, ends, model.messages.edge(edges))
        states = model.update(messages.sum(2).flatten(0, 1), states.flatten(0, 1)).view_as(nodes)
        term = link.message(messages)
    return model.readout(states), logits[..., 0]


@pytest.mark.parametrize(
    "change",
    [
        *(with_another_activation, with_a_hook, with_a_hook_on_the_activation, with_no_bias),
        *(with_spectral_norms, with_a_parametrisation, with_other_projections),
        *(with_a_hook_on_the_update, with_an_update_without_biases),
        *(with_narrower_edge_messages, with_other_biases),
    ],
)
def test_changed_layers_and_hooks_are_honoured(change):
    model = GPNN(4, 3, 2, link_widths=(6, 5)).double()
    change(model)
    inputs, found = (torch.randn(2, 3, 4).double(), torch.randn(2, 3, 3, 3).double()), []
    for forward in (GPNN.__call__, calling_every_module):
        outputs = [*forward(model.eval(), *inputs)]
        loss = sum(output.square().sum() for output in outputs)
        found.append([outputs, torch.autograd.grad(loss, [*model.parameters()])])
    assert_close(*found)


class Calls(TorchDispatchMode):
    """Counts the ops that compute something."""

    def __init__(self):
        super().__init__()
        self.ours, self.torchs = Counter(), Counter()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        name = op.overloadpacket.__name__
        if not op.is_view and name != "_unsafe_view":
            (self.ours if op.namespace == "hoikernels" else self.torchs)[name] += 1
        return op(*args, **(kwargs or {}))


def ops_of(model):
    with Calls() as calls:
        outputs = model(torch.randn(1, 2, 4), torch.randn(1, 2, 2, 3, requires_grad=True))
        outputs.node_logits.sum().backward()
    return calls.ours


def test_what_is_unchanged_stays_fused():
    model = GPNN(4, 3, 2)
    assert ops_of(model) == {"gpnn_rounds": 1, "gpnn_rounds_backward": 1}
    model.link.register_forward_hook(lambda *_: None)
    assert ops_of(model).keys() == {
        "edge_mlp",
        "edge_mlp_backward",
        "gpnn_update",
        "gpnn_update_backward",
    }


# torch has no public way to ask for hooks, so this holds `is_plain` to every way of adding one.
HOOKS = [
    name
    for name in dir(nn.Module)
    if name.startswith("register_") and name.endswith("_hook") and "state_dict" not in name
]


@pytest.mark.parametrize("register", HOOKS)
def test_every_kind_of_hook_is_seen(register, monkeypatch):
    # torch would otherwise refuse other kinds of backward hook from now on.
    monkeypatch.setattr(nn.modules.module, "_global_is_full_backward_hook", None)
    everywhere = getattr(nn.modules.module, register.replace("register", "register_module"))
    layer = nn.ReLU()
    for add in (getattr(layer, register), everywhere):
        with add(print):
            assert not is_plain(layer, nn.ReLU)
        assert is_plain(layer, nn.ReLU)


def test_a_hook_on_any_layer_is_called():
    model, called = GPNN(4, 3, 2), []
    for layer in model.modules():
        with layer.register_forward_hook(lambda layer, *_: called.append(layer)):
            ops_of(model)
    assert {*called} == {*model.modules()}


def test_the_results_may_be_changed_in_place():
    model = GPNN(4, 3, 2, readout=nn.Identity())
    outputs = model(torch.randn(1, 2, 4), torch.randn(1, 2, 2, 3))
    sum(output.zero_().sum() for output in outputs).backward()
    assert not any(weight.grad.any() for weight in model.parameters())


@pytest.mark.shim
@pytest.mark.parametrize("packed", [False, True])
def test_a_training_step_takes_under_100_launches(packed):
    """Each of torch's ops counts as one, and so does each call of cuBLAS."""
    model, inputs = GPNN(256, 256, 26), [torch.empty(32, 16, 256), torch.empty(32, 16, 16, 256)]
    graph = hk.Graph.complete([16] * 32) if packed else None
    inputs = [(rows.flatten(0, -2) if packed else rows).requires_grad_() for rows in inputs]
    with controls.recording(dry=True) as launches, Calls() as calls:
        node_logits, link_logits = model(*inputs, graph)
        (node_logits.sigmoid().sum() + link_logits.sigmoid().sum()).backward()
    assert all(tensor.grad is not None for tensor in [*inputs, *model.parameters()])
    assert len(launches) + calls.torchs.total() < 100
