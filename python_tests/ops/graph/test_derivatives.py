"""The derivatives of the graph ops are each other. See also test_transforms.py."""

from functools import partial

import pytest
import torch
from torch.func import jacfwd, jacrev, jvp, vmap
from torch.testing import assert_close

import hoikernels as hk
from hoikernels import checks, reference
from hoikernels.checks.boxes import random_boxes
from hoikernels.checks.case import TINY, TOLERANCE
from hoikernels.checks.trial import assert_match, second_order

OPS = "aggregate", "propagate", "edge_sum", "edge_concat", "union_roi_align"
CASES = [case for case in checks.CASES if not case.sizes and case.name.startswith(OPS)]
every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


@every_case
def test_second_derivatives_never_run_the_reference(case, monkeypatch):
    op, plain, inputs = case.build(TINY, torch.device("cpu"))

    def scaled(function):
        return lambda scale: function(*(scale * tensor for tensor in inputs)).sin().sum()

    one = torch.ones((), dtype=torch.float64)
    expected = jacrev(jacrev(scaled(plain)))(one)
    monkeypatch.setattr(reference.common, "WORKING_DTYPE", "which no reference can run in")
    with pytest.raises(RuntimeError):
        plain(*inputs)
    for outer, inner in (jacrev, jacrev), (jacfwd, jacfwd):
        assert_close(outer(inner(scaled(op)))(one), expected)


@every_case
def test_derivatives_in_half_precision_keep_the_dtype(case):
    op, plain, inputs = case.build((3, 6), torch.device("cpu"), torch.bfloat16)

    def derivatives(function, tensors):
        return [jvp(function, (*tensors,), (*tensors,))[1], *second_order(function, tensors)]

    found = derivatives(op, inputs)
    assert {tensor.dtype for tensor in found} == {torch.bfloat16}
    # Each is a sum of up to three terms that were rounded.
    expected = derivatives(plain, [tensor.double() for tensor in inputs])
    assert_match(found, expected, 3 * TOLERANCE[torch.bfloat16])


@pytest.mark.parametrize("counts", [None, [3, 1]], ids=str)
def test_vmap_pools_each_sample_from_its_own_images(counts):
    graph = hk.Graph.from_edge_index(torch.tensor([[0, 2, 3], [1, 0, 3]]), 4)
    features, boxes = torch.randn(3, len(counts or [4]), 2, 9, 9), random_boxes(3, 4, spread=4)
    pool = partial(hk.union_roi_align, output_size=2, graph=graph, counts=counts)
    assert_close(vmap(pool)(features, boxes), torch.stack([*map(pool, features, boxes)]))


def test_a_graph_can_be_built_under_a_transform():
    def total(ops, nodes):
        graph = hk.Graph.from_edge_index(torch.tensor([[0, 2], [1, 1]]), 3, self_loops=True)
        return ops.propagate(None, nodes, graph, reduce="max").square().sum()

    nodes = torch.randn(4, 3, 2)
    assert_close(*(vmap(jacrev(partial(total, ops)))(nodes) for ops in (hk, reference)))
