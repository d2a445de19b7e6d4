"""Runs the first steps of a training command, and prints what happened in each as JSON.

python -m pretend_gpu.trainings DEVICE STEPS hoi train FILE ...
"""

import json
import sys
from contextlib import suppress
from dataclasses import asdict
from unittest.mock import patch

import torch

import pretend_gpu
from hoikernels import cli
from hoikernels.cli import training_run
from hoikernels.ops.library import kernels
from hoikernels.training import loop


class _Enough(BaseException):
    pass


def first_steps(device, count, words):
    """A step lasts from the start of one batch to the start of the next."""
    losses, gradients, backpropagate = [], [], loop._backpropagate

    def recorded(parameters, *args):
        if len(losses) == count:
            raise _Enough
        if not losses:
            findings.clear()
        losses.append(backpropagate(parameters, *args))
        if len(losses) == 1:
            gradients.extend(p.grad.norm() for p in parameters if p.grad is not None)
        return losses[-1]

    with (
        patch.object(loop, "_backpropagate", recorded),
        patch.object(training_run, "chosen_device", lambda _: device),
        pretend_gpu.watching() as findings,
        suppress(_Enough),
    ):
        cli.app([*map(str, words)], standalone_mode=False)
    numbers = {"losses": [*map(float, losses)], "first_gradient_norms": [*map(float, gradients)]}
    return {**numbers, **asdict(findings)}


if __name__ == "__main__":
    name, count, *words = sys.argv[1:]
    device = pretend_gpu.install() if name == pretend_gpu.DEVICE_TYPE else torch.device(name)
    found = first_steps(device, int(count), words)
    print(json.dumps({**found, "kernels": kernels.instruction_set()}))
