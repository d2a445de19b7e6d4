"""The CPU matrix product behind the linear layers of `hoikernels.pyg`."""

import pytest
import torch

from hoikernels.checks.layouts import contiguous, strided
from hoikernels.checks.trial import assert_match, results
from hoikernels.ops.product import MatrixProduct


def product(left, right):
    return MatrixProduct(left, right).run()


@pytest.mark.slow
@pytest.mark.parametrize("layout", [contiguous, strided])
@pytest.mark.parametrize(
    "size", [(0, 3, 2), (1, 1, 1), (7, 0, 5), (389, 301, 70), (4500, 19, 33), (9, 4500, 130)]
)
def test_values_and_gradients(size, layout, device):
    if device.type != "cpu":
        pytest.skip("GPUs use torch's product")
    factors = [layout(torch.randn(size[:2])), layout(torch.randn(size[1:]))]
    expected = results(torch.mm, [factor.double() for factor in factors])
    assert_match(results(product, factors, layout), expected, 2e-6)


def test_second_derivatives_and_compiling():
    def force(multiply, left, right):
        return torch.autograd.grad(multiply(left, right).sin().sum(), left, create_graph=True)[0]

    factors = [torch.randn(9, 4), torch.randn(4, 6)]
    found = [results(lambda *f, m=m: force(m, *f), factors) for m in (product, torch.mm)]
    assert_match(*found, 1e-5)
    compiled = torch.compile(product, fullgraph=True, dynamic=True, backend="aot_eager")
    assert_match(results(compiled, factors), results(product, factors), 0)
