import pytest
import torch
from torch.testing import assert_close

import hoikernels as hk
from hoikernels import reference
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
