import torch
from pairwise_attention import FusedPairwiseAttention, PairwiseAttention
from torch.testing import assert_close

import hoikernels as hk
from hoikernels.checks.boxes import random_boxes


def assert_equal_layers(plain, fused, x, plain_input, fused_input):
    fused.load_state_dict(plain.state_dict())
    found = []
    for layer, other in (plain, plain_input), (fused, fused_input):
        y = layer.to(x)(x.requires_grad_(), other)
        found.append([y, *torch.autograd.grad(y.sin().sum(), [x, *layer.parameters()])])
    assert_close(*found, rtol=0, atol=1e-11)


def test_the_fused_pairwise_attention_equals_the_plain_one(torch_device):
    pairs = hk.box_pair_features(random_boxes(2, 7, spread=9).to(torch_device), (16, 16))
    x = torch.randn(2, 7, 12).to(pairs)
    assert_equal_layers(PairwiseAttention(12), FusedPairwiseAttention(12), x, pairs, pairs)
