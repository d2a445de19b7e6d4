"""Similar series, where nearest neighbours lie, on CPUs and on tensor cores that truncate."""

import contextlib

import pytest
import torch
from conftest import ON_SHIM
from cuda_shim import controls
from torch.testing import assert_close

import hoikernels as hk
from hoikernels import reference


@pytest.fixture(params=controls.TENSOR_CORES if ON_SHIM else ["own"])
def tensor_cores(request):
    with controls.tensor_cores(request.param) if ON_SHIM else contextlib.nullcontext():
        yield


def similar_series(count, time, channels, kind, device):
    """Their costs lie on both sides of 1/24 of their energy, below which pairs are done again."""
    base = torch.randn(time, channels)
    if kind == "one-signed":
        base = (1 + 0.1 * base) * (torch.arange(time) % 2 * 2 - 1)[:, None]
    x, y = base + torch.linspace(0.14, 0.34, count)[:, None, None] * torch.randn(
        2, count, time, channels
    )
    if kind == "shared channels":
        x[..., ::2] = y[..., ::2] = base[:, ::2]
    return x.to(device), y.to(device)


@pytest.mark.parametrize("kind", ["random", "one-signed", "shared channels"])
@pytest.mark.parametrize(
    ("channels", "options"),
    [(75, {}), (256, {}), (75, {"radius": 1}), (600, {"cost": "euclidean"}), (2280, {})],
    ids=str,
)
def test_similar_series_keep_float32_accuracy(channels, options, kind, tensor_cores, device):
    count = 64 if device.type == "cuda" else 12
    for time in (2, 6):
        x, y = similar_series(count, time, channels, kind, device)
        expected = reference.dtw_matrix(x.double(), y.double(), **options)
        assert_close(hk.dtw_matrix(x, y, **options).double(), expected, rtol=1e-5, atol=0)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_float16_accumulation_does_not_reach_dtw(monkeypatch):
    x, y = similar_series(8, 6, 2280, "random", "cuda")
    expected = hk.dtw_matrix(x, y)
    monkeypatch.setattr(torch.backends.cuda.matmul, "allow_fp16_accumulation", True)
    assert torch.equal(hk.dtw_matrix(x, y), expected)
