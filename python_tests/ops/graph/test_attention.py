"""What the contract's cases leave out: every kernel shape, masks, dropout, hubs and memory."""

from functools import partial

import pytest
import torch
from harness import peak_bytes
from torch.nn.functional import scaled_dot_product_attention
from torch.testing import assert_close

import hoikernels as hk
from hoikernels import reference
from hoikernels.checks.trial import assert_match, results


def random_graph(device, senders=13, receivers=9, edges=60):
    """The last receiver has no edges."""
    ends = torch.randint(senders, (edges,)), torch.randint(receivers - 1, (edges,))
    return hk.Graph.from_edge_index(torch.stack(ends).to(device), (senders, receivers))


def nodes_of(graph, keys, values, dtype=torch.float64):
    shapes = (graph.num_receivers, keys), (graph.num_senders, keys), (graph.num_senders, values)
    return [torch.randn(shape, dtype=dtype).to(graph.table.device) for shape in shapes]


def compare(call, tensors, tolerance=1e-12):
    """`call(attend, *tensors)` on the kernels and on the reference, from the same seed."""
    found = []
    for attend, inputs in (hk.attend, tensors), (reference.attend, [t.double() for t in tensors]):
        torch.manual_seed(1)
        found.append(results(partial(call, attend), inputs))
    assert_match(*found, tolerance)


@pytest.mark.parametrize("heads", [1, 6])
@pytest.mark.parametrize("width", [1, 3, 4, 7, 8, 13, 16, 30, 80, 136])
def test_every_head_width(heads, width, device):
    graph = random_graph(device, edges=30)
    tensors = nodes_of(graph, heads * width, heads * (width + 4), torch.float32)
    compare(lambda attend, *qkv: attend(*qkv, graph, heads=heads), tensors, 2e-6)

    def additive(attend, a, *qkv):
        return attend(*qkv, graph, heads=heads, score="gatv2", coefficients=a, negative_slope=0.3)

    compare(additive, [torch.randn(heads * width).to(device) / width**0.5, *tensors], 2e-6)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("nodes", [5, 40])
def test_dense_attention_equals_torchs(nodes, causal, device):
    mask = torch.ones(nodes, nodes, dtype=torch.bool, device=device).tril() if causal else None
    tensors = [torch.randn(2, nodes, 24, dtype=torch.float64).to(device) for _ in "qkv"]

    def torchs(*qkv):
        by_head = [rows.unflatten(-1, (3, 8)).transpose(1, 2) for rows in qkv]
        return scaled_dot_product_attention(*by_head, mask).transpose(1, 2).flatten(2)

    assert_match(results(partial(hk.attend, heads=3, mask=mask), tensors), results(torchs, tensors))


def dense_nodes(graphs, receivers, senders, keys, values, dtype=torch.float32):
    shapes = (receivers, keys), (senders, keys), (senders, values)
    return [torch.randn(graphs, *shape, dtype=dtype) for shape in shapes]


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-6), (torch.float64, 1e-12)])
@pytest.mark.parametrize(
    "sizes",  # graphs, receivers, senders, heads, and the widths of a head's keys and values
    [(3, 8, 1, 1, 1, 1), (2, 37, 9, 3, 3, 6), (1, 277, 140, 2, 16, 7), (9, 70, 300, 2, 70, 133)],
    ids=str,
)
def test_dense_attention_by_products(sizes, dtype, tolerance):
    graphs, receivers, senders, heads, keys, values = sizes
    tensors = dense_nodes(graphs, receivers, senders, heads * keys, heads * values, dtype)
    padding = torch.rand(graphs, 1, senders) < 0.8
    padding[1:2] = False

    def biased(attend, bias, *qkv):
        return attend(*qkv, heads=heads, bias=bias, dropout=0.3)

    compare(lambda attend, *qkv: attend(*qkv, heads=heads), tensors, tolerance)
    compare(lambda attend, *qkv: attend(*qkv, heads=heads, mask=padding), tensors, tolerance)
    for shape in (receivers, senders), (graphs, receivers, senders, heads):
        compare(biased, [torch.randn(shape, dtype=dtype), *tensors], tolerance)


@pytest.mark.parametrize("wanted", range(3))
def test_dense_attention_finds_one_gradient_alone(wanted):
    tensors = dense_nodes(1, 200, 20, 8, 4, torch.float64)

    def call(attend, varied):
        return attend(*tensors[:wanted], varied, *tensors[wanted + 1 :], heads=2)

    compare(call, [tensors[wanted]])


@pytest.mark.slow
def test_dense_attention_keeps_nothing_for_each_edge_and_its_sums_stay_accurate():
    tensors = dense_nodes(1, 1500, 20_000, 4, 4)
    assert peak_bytes(lambda: results(hk.attend, tensors), "cpu") < 1500 * 20_000 * 4 / 2
    query, key, value = tensors
    compare(lambda attend, v: attend(query[:, :9].to(v), key.to(v), v), [value + 3], 2e-6)


def test_a_nan_in_dense_attention_reaches_what_it_reaches_edge_by_edge():
    query, key, value = dense_nodes(3, 20, 20, 8, 8)
    query[0, 3, 0], key[1, 4, 7], value[2, 5, 1] = torch.nan, torch.nan, torch.nan
    options = {"heads": 2, "mask": torch.ones(20, 20, dtype=torch.bool).tril()}
    expected, _ = hk.attend(query, key, value, return_weights=True, **options)
    assert_close(hk.attend(query, key, value, **options), expected, equal_nan=True)


@pytest.mark.parametrize("heads", [1, 2, 3, 4, 6, 8, 16])
@pytest.mark.parametrize("senders", [5, 16, 37])
def test_the_steps_on_dense_input(heads, senders, device):
    def scores(ops, *ends):
        return ops.edge_softmax(ops.edge_dot(*ends, heads=heads))

    tensors = [t.to(device) / 2 for t in dense_nodes(2, 9, senders, 5 * heads, 0)[:2]]
    expected = results(partial(scores, reference), [tensor.double() for tensor in tensors])
    assert_match(results(partial(scores, hk), tensors), expected, 2e-6)


def test_a_masked_edge_is_like_a_missing_one(device):
    graph = random_graph(device)
    mask = (torch.rand(60).to(device) < 0.7) & (graph.receivers != 2)
    fewer = hk.Graph.from_edge_index(
        torch.stack([graph.senders, graph.receivers])[:, mask], (13, 9)
    )
    tensors = nodes_of(graph, 16, 16)
    masked = results(partial(hk.attend, graph=graph, heads=4, mask=mask), tensors)
    assert_match(masked, results(partial(hk.attend, graph=fewer, heads=4), tensors))
    assert not masked[0][[2, 8]].any()


def test_large_scores_do_not_overflow(device):
    graph = random_graph(device)
    query, key, value = nodes_of(graph, 8, 8, torch.float32)
    for shift in (-4096.0, 4096.0):
        bias = torch.full((60,), shift, device=device)
        found = hk.attend(query.round(), key.round(), value, graph, scale=1.0, bias=bias)
        assert_close(found, hk.attend(query.round(), key.round(), value, graph, scale=1.0))


@pytest.mark.parametrize("listed", [False, True])
def test_dropout_follows_torchs_generator(listed, device):
    graph = random_graph(device)

    def call(attend, edges, *qkv):
        found = attend(*qkv, graph, heads=5, edge_values=edges, dropout=0.4, return_weights=listed)
        return torch.cat([part.flatten() for part in found]) if listed else found

    tensors = [torch.randn(60, 10, dtype=torch.float64).to(device), *nodes_of(graph, 20, 10)]
    compare(call, tensors)
    assert not torch.equal(call(hk.attend, *tensors), call(hk.attend, *tensors))


def test_dropout_has_second_derivatives(torch_device):
    graph = random_graph(torch_device)

    def dropped(*qkv):
        torch.manual_seed(1)
        return hk.attend(*qkv, graph, heads=2, dropout=0.5)

    tensors = [tensor.requires_grad_() for tensor in nodes_of(graph, 4, 4)]
    assert torch.autograd.gradgradcheck(dropped, tensors, fast_mode=True)


@pytest.mark.parametrize("score", ["dot", "gatv2"])
def test_hubs_are_split_among_workers(score, device):
    edges = 1500 if torch.ops.hoikernels.instruction_set() == "shim" else 12_000
    index = torch.randint(300, (2, edges))
    index[:, torch.rand(edges) < 0.7] %= 2
    graph = hk.Graph.from_edge_index(index.to(device), 300)
    # Whole pieces of one hub are masked.
    mask = (graph.receivers != 0) | (torch.arange(edges, device=device) > edges * 0.8)

    def call(attend, a, *qkv):
        a, qkv = (a, qkv) if score == "gatv2" else (None, (qkv[0] * a, *qkv[1:]))
        return attend(*qkv, graph, heads=3, score=score, coefficients=a, mask=mask, dropout=0.2)

    compare(call, [torch.randn(12, dtype=torch.float64).to(device), *nodes_of(graph, 12, 12)])


@pytest.mark.parametrize("dense", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_results_do_not_depend_on_the_number_of_threads(dense):
    index = torch.randint(500, (2, 30_000)) * (torch.rand(2, 30_000) < 0.7)
    graph, threads, found = hk.Graph.from_edge_index(index, 500), torch.get_num_threads(), []
    tensors = nodes_of(graph, 32, 32, torch.float32)
    if dense:
        graph, tensors = None, [tensor[None] for tensor in tensors]
    for count in (1, 3):
        torch.set_num_threads(count)
        found.append(results(partial(hk.attend, graph=graph, heads=4), tensors))
    torch.set_num_threads(threads)
    assert_match(*found, tolerance=0)


@pytest.mark.parametrize("listed", [False, True])
def test_no_per_edge_features_are_written(listed):
    graph = random_graph("cpu", 50, 50, 5000)

    def call(a, *qkv):
        found = hk.attend(*qkv, graph, score="gatv2", coefficients=a, return_weights=listed)
        return found[0] if listed else found

    tensors = [torch.randn(256), *nodes_of(graph, 256, 256, torch.float32)]
    assert peak_bytes(lambda: results(call, tensors), "cpu") < 5000 * 256 * 4 / 5


def test_a_changing_or_learned_scale_compiles_once():
    torch.compiler.reset()
    graph = random_graph("cpu")
    tensors = nodes_of(graph, 8, 8)
    compiled = torch.compile(hk.attend, fullgraph=True, dynamic=True, backend="aot_eager")
    compiled(*tensors, graph, scale=0.9)
    with torch.compiler.set_stance("fail_on_recompile"):
        for scale in (0.7, 0.2):
            expected = reference.attend(*tensors, graph, scale=scale)
            assert_close(compiled(*tensors, graph, scale=scale), expected)
    compare(lambda attend, s, *qkv: attend(*qkv, graph, scale=s), [tensors[0][0, 0], *tensors])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"heads": 3}, "heads: expected a divisor of the 8 channels of query, got 3"),
        ({"heads": 0}, "heads: expected at least 1"),
        ({"score": "cosine"}, "score: expected one of"),
        ({"score": "gat"}, "query: expected a channel for each of 1 heads"),
        ({"coefficients": torch.ones(8)}, "coefficients: expected None with score='dot'"),
        ({"dropout": 1.5}, "dropout: expected 0 to 1, got 1.5"),
        ({"mask": torch.ones(60)}, "mask: expected booleans"),
        (
            {"bias": torch.ones(59)},
            r"bias: expected a shape that broadcasts to \[60\] or \[60, 1\]",
        ),
        ({"edge_keys": torch.ones(60, 7)}, r"edge_keys: expected shape \[60, 8\]"),
        ({"edge_values": torch.ones(59, 8)}, r"edge_values: expected shape \[60, 8\]"),
    ],
)
def test_bad_options_are_named(options, message):
    graph = random_graph("cpu")
    with pytest.raises(ValueError, match=message):
        hk.attend(*nodes_of(graph, 8, 8, torch.float32), graph, **options)
