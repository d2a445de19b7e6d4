"""Training steps of this library's networks, and of the same ones in plain or compiled PyTorch."""

import copy
from contextlib import ExitStack
from unittest.mock import patch

import plain
import torch
from harness import OURS, Contender


def step(name, loss, replacements=(), compiled=False):
    """`loss(model, *inputs)` and its gradients, with `replacements` for names in the library."""

    def prepare(model, *inputs):
        torch.compiler.reset()
        model, total = (
            copy.deepcopy(model),
            torch.compile(loss, dynamic=False) if compiled else loss,
        )

        def run():
            with ExitStack() as stack:
                if name != OURS:
                    stack.enter_context(plain.in_place_of_the_ops(merged=True))
                    linear = "hoikernels.nn.linear.linear", torch.nn.functional.linear
                    for replacement in linear, *replacements:
                        stack.enter_context(patch(*replacement))
                wanted = [*model.parameters()]
                grads = torch.autograd.grad(total(model, *inputs), wanted, materialize_grads=True)
            return [torch.cat([grad.flatten() for grad in grads])]

        return run

    return Contender(name, prepare)


def steps(loss, replacements=()):
    """Ours, eager torch and compiled torch."""
    return [
        step(OURS, loss),
        step("eager torch", loss, replacements),
        step("compiled torch", loss, replacements, compiled=True),
    ]


def without_dropout(model):
    """So that all contenders agree."""
    for layer in model.modules():
        if isinstance(layer, torch.nn.Dropout):
            layer.p = 0
    return model
