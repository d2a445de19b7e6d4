"""AdamW on torch's fused kernel. `torch.optim`'s classes take a second to import the compiler."""

import torch
from torch import nn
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
