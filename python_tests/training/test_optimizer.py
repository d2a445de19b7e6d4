import torch
from torch.testing import assert_close

from hoikernels.training.optimizer import AdamW


def test_the_optimizer_equals_torchs(torch_device):
    mine = [torch.nn.Parameter(torch.randn(size, device=torch_device)) for size in (3, 40)]
    theirs = [torch.nn.Parameter(parameter.detach().clone()) for parameter in mine]
    optimizer, peer = (
        AdamW(mine, 0.1),
        torch.optim.AdamW(theirs, 0.01, weight_decay=0.1, fused=True),
    )
    for used in 1, 2, 1, 2:
        for parameters in mine, theirs:
            torch.cat(parameters[:used]).sin().sum().backward()
        optimizer.step(0.01)
        peer.step()
        peer.zero_grad()
    assert_close(mine, theirs, rtol=0, atol=0)
    assert_close(optimizer.state, peer.state_dict()["state"], rtol=0, atol=0)
