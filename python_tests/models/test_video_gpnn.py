import pytest
import torch
from torch.testing import assert_close

from hoikernels.models import VideoGPNN, VideoGraph, VideoParse

NODES, SEGMENTS = [3, 1, 4, 2], [2, 3, 5, 3]


def random_video(nodes, segments, device="cpu"):
    shapes = (segments, nodes, 5), (segments, nodes, nodes, 3)
    return [torch.randn(shape, dtype=torch.float64, device=device) for shape in shapes]


def parse(model, *videos):
    nodes, edges = (
        torch.cat([x.flatten(0, -2) for x in part]) for part in zip(*videos, strict=True)
    )
    sizes = [[video[0].shape[axis] for video in videos] for axis in (1, 0)]
    return model(nodes, edges, VideoGraph(*sizes, nodes.device))


def joined(parses):
    return VideoParse(*map(torch.cat, zip(*parses, strict=True)))


def with_gradients(model, found):
    loss = sum(part.sigmoid().sin().sum() for part in found)
    return found, torch.autograd.grad(loss, [*model.parameters()], allow_unused=True)


@pytest.fixture(
    params=[{}, {"node_memory": True}, {"structure": "initial"}, {"structure": "constant"}], ids=str
)
def model(request, torch_device):
    return VideoGPNN(5, 3, 4, 6, link_widths=(7, 6), **request.param).to(torch_device).double()


def test_a_video_is_parsed_alike_alone_in_a_batch_and_twice(model, torch_device):
    videos = [random_video(*sizes, torch_device) for sizes in zip(NODES, SEGMENTS, strict=True)]
    videos.append(videos[0])
    together, alone = parse(model, *videos), joined(parse(model, video) for video in videos)
    assert_close(with_gradients(model, together), with_gradients(model, alone), rtol=0, atol=1e-12)
    assert_close(parse(model, *videos), together, rtol=0, atol=0)


def test_streaming_gives_what_the_whole_video_does(model, torch_device):
    video, state, steps = random_video(3, 4, torch_device), None, []
    for nodes, edges in zip(*video, strict=True):
        found, state = model.step(nodes, edges, state)
        steps.append(found)
    whole = with_gradients(model, parse(model, video))
    assert_close(with_gradients(model, joined(steps)), whole, rtol=0, atol=1e-12)


@pytest.mark.parametrize("node_memory", [False, True])
def test_outputs_depend_on_earlier_segments_and_never_on_later_ones(node_memory):
    model = VideoGPNN(5, 3, 4, 6, link_widths=(7,), node_memory=node_memory).double()
    video = [part.requires_grad_() for part in random_video(3, 5)]
    for output in parse(model, video):
        third = output.reshape(5, -1)[2].sum()
        for grad in torch.autograd.grad(third, video, retain_graph=True):
            assert grad.flatten(1).any(1).tolist() == [True, True, True, False, False]


def test_the_link_is_a_stack_of_lstms_on_the_papers_input():
    model, (nodes, edges) = VideoGPNN(5, 3, 4, 6, 2, (7,)).double(), random_video(3, 4)
    gpnn, link = model.gpnn, model.gpnn.link

    def lstm(inputs, weight, bias, layer):
        theirs = torch.nn.LSTM(weight.shape[1], len(weight) // 4).double()
        values = weight, layer.weight, bias, 0 * bias
        theirs.load_state_dict(dict(zip(theirs.state_dict(), values, strict=True)))
        return theirs(inputs)[0]

    def pairs(states):
        return torch.broadcast_tensors(states[:, :, None], states[:, None])

    states, messages = nodes, edges
    for block in link.first_message, link.message:
        weight = torch.cat([link.receiver.weight, link.sender.weight, block.weight], 1)
        inputs = torch.cat([*pairs(states), messages], -1).flatten(1, 2)
        hidden = lstm(inputs, weight, link.receiver.bias, link.layers[0])
        logits = 8 * lstm(hidden, *link.inputs[0].parameters(), link.layers[1]).view(4, 3, 3, 1)
        parts = [*pairs(gpnn.messages.node(states)), gpnn.messages.edge(edges)]
        messages = logits.sigmoid() * torch.cat(parts, -1)
        states = gpnn.update(messages.sum(2).flatten(0, 1), states.flatten(0, 1)).view_as(nodes)
    of_objects = model.affordance(states[:, 1:].flatten(0, 1)).chunk(2, 1)
    expected = VideoParse(*model.activity(states[:, 0]).chunk(2, 1), *of_objects, logits.flatten())
    assert_close(parse(model, (nodes, edges)), expected, rtol=0, atol=1e-12)


def test_a_step_can_be_trained_after_one_in_inference_mode():
    model, (nodes, edges) = VideoGPNN(5, 3, 4, 6, 1, (7,)).double(), random_video(9, 1)
    with torch.inference_mode():
        expected = model.step(nodes[0], edges[0])[0]
    found = model.step(nodes[0], edges[0])[0]
    found.activity.sum().backward()
    assert_close(found, expected)


def test_wrong_sizes_are_named():
    model, (nodes, edges) = VideoGPNN(5, 3, 4, 6, 1, (7,)).double(), random_video(3, 2)
    with pytest.raises(ValueError, match=r"nodes: expected shape \[9, channels\], got \[6, 5\]"):
        model(nodes.flatten(0, 1), edges.flatten(0, 2), VideoGraph([3], [3]))
    with pytest.raises(ValueError, match="at least 1 node and 1 segment"):
        VideoGraph([3], [0])
    state = model.step(nodes[0], edges[0])[1]
    with pytest.raises(ValueError, match="state: expected shape"):
        model.step(nodes[1, :2], edges[1, :2, :2], state)
