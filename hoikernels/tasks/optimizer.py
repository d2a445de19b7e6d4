"""AdamW on torch's fused kernel. `torch.optim`'s classes take a second to import the compiler."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw


class AdamW:
    """The updates and the state of `torch.optim.AdamW(fused=True)`."""

    def __init__(self, parameters: list[nn.Parameter], weight_decay: float) -> None:
        self.parameters, self.weight_decay = parameters, weight_decay
        self.state = {
            index: {
                "exp_avg": torch.zeros_like(parameter),
                "exp_avg_sq": torch.zeros_like(parameter),
                "step": parameter.new_zeros((), dtype=torch.float32),
            }
            for index, parameter in enumerate(parameters)
        }

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        """Uses up the gradients. A parameter without one stays as it is."""
        rows = [
            (parameter, parameter.grad, *self.state[index].values())
            for index, parameter in enumerate(self.parameters)
            if parameter.grad is not None
        ]
        parameters, gradients, means, squares, steps = map(list, zip(*rows, strict=True))
        adamw(
            parameters,
            gradients,
            means,
            squares,
            [],
            steps,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=learning_rate,
            weight_decay=self.weight_decay,
            eps=1e-8,
            maximize=False,
        )
        for parameter in parameters:
            parameter.grad = None

    def state_dict(self) -> dict[str, Any]:
        return {"state": self.state}

    def load_state_dict(self, stored: dict[str, dict[int, dict[str, Tensor]]]) -> None:
        for index, tensors in stored["state"].items():
            for name, tensor in tensors.items():
                self.state[index][name].copy_(tensor)
