"""A linear layer for many rows."""

from torch import Tensor, nn

from hoikernels.ops.product import linear


def projected(values: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`torch.nn.functional.linear` of [..., inputs], by the CPU kernel where that is faster."""
    return linear(values.flatten(0, -2), weight, bias).unflatten(0, values.shape[:-1])


class Linear(nn.Linear):
    """`torch.nn.Linear`, computed by `projected`."""

    def forward(self, values: Tensor) -> Tensor:
        return projected(values, self.weight, self.bias)
