import pytest
import torch
from torch.nn.utils.rnn import pack_sequence
from torch.testing import assert_close

from hoikernels.checks.trial import assert_match, results
from hoikernels.ops.lstm import lstm_scan
from hoikernels.reference import lstm as reference

SIZES = [4, 4, 2, 1]


def operands(width, device, dtype=torch.float64):
    shapes = (sum(SIZES), 4 * width), (4 * width, width), (2, SIZES[0], width)
    return [torch.randn(shape, dtype=dtype, device=device) for shape in shapes]


@pytest.mark.parametrize("width", [1, 19])
@pytest.mark.parametrize("with_state", [False, True])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-12), (torch.float32, 2e-6)])
def test_values_and_gradients_match_the_reference(dtype, tolerance, with_state, width, device):
    inputs = operands(width, device, dtype)[: 2 + with_state]
    inputs[1] /= width**0.5
    found, expected = (
        results(lambda x, weight, state=None, scan=scan: scan(x, weight, state, SIZES), inputs)
        for scan in (lstm_scan, reference.lstm_scan)
    )
    assert_match(found, expected, tolerance)


def test_it_is_torchs_lstm():
    layer = torch.nn.LSTM(3, 5, bias=False)
    packed = pack_sequence([torch.randn(length, 3) for length in (4, 3, 2, 2)])
    projected = packed.data @ layer.weight_ih_l0.T
    assert_close(lstm_scan(projected, layer.weight_hh_l0, None, SIZES)[0], layer(packed)[0].data)


def test_extremes_saturate_and_nan_stays_in_its_sequence(device):
    inputs, weight, _ = operands(16, device, torch.float32)
    inputs[0], inputs[2], inputs[5, 3] = 1e30, -torch.inf, torch.nan
    found, expected = (
        scan(inputs, weight, None, SIZES) for scan in (lstm_scan, reference.lstm_scan)
    )
    assert_close(found, expected, equal_nan=True, rtol=0, atol=1e-4)


def test_second_derivatives_compiling_and_autocast(torch_device):
    def scan(*inputs):
        return lstm_scan(*inputs, SIZES)

    inputs = [tensor.requires_grad_() for tensor in operands(2, torch_device)]
    assert torch.autograd.gradgradcheck(scan, inputs, fast_mode=True)
    inputs = [tensor.float() for tensor in inputs]
    expected = results(scan, inputs)
    assert_match(
        results(torch.compile(scan, fullgraph=True, backend="aot_eager"), inputs), expected
    )
    with torch.autocast(torch_device.type, torch.bfloat16):
        assert_match(results(scan, inputs), expected)


def test_sizes_that_rise_are_refused():
    with pytest.raises(ValueError, match="sizes: expected positive counts that never rise"):
        lstm_scan(*operands(2, "cpu")[:2], None, SIZES[::-1])
