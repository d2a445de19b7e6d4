"""The state of an unfinished training, in one safetensors file that is replaced atomically."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import torch
from torch import Tensor, nn

from hoikernels._support.hashing import digest_of
from hoikernels._support.saving import write_file
from hoikernels.training.optimizer import AdamW
from hoikernels.training.tensor_files import read_tensors, serialized

_VERSION = "1"


def fingerprint(parts: Iterable[object]) -> str:
    """Of tensors' contents and shapes, and of anything else's repr."""
    shaped = ((part, part.shape) if isinstance(part, Tensor) else (part,) for part in parts)
    return digest_of(chain.from_iterable(shaped))


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    identity: str  # the fingerprint of the data and settings

    def save(self, model: nn.Module, optimizer: AdamW, epochs: int) -> None:
        tensors = {f"model/{name}": tensor for name, tensor in model.state_dict().items()}
        for index, state in optimizer.state.items():
            tensors |= {f"{index}/{name}": tensor for name, tensor in state.items()}
        facts = {"version": _VERSION, "identity": self.identity, "epochs": str(epochs)}
        write_file(self.path, serialized(tensors, facts))

    def restore(self, model: nn.Module, optimizer: AdamW) -> int:
        """Returns the epochs already done."""
        if not self.path.exists():
            return 0
        try:
            tensors, facts = read_tensors(self.path)
            if (facts.get("version"), facts.get("identity")) != (_VERSION, self.identity):
                raise ValueError("is not a checkpoint of this data and these settings")
            states: dict[str, dict[str, Tensor]] = defaultdict(dict)
            for key, tensor in tensors.items():
                owner, _, name = key.partition("/")
                states[owner][name] = tensor
            model.load_state_dict(states.pop("model"))
            for index, state in states.items():
                for name, tensor in state.items():
                    optimizer.state[int(index)][name].copy_(tensor)
            return int(facts["epochs"])
        except torch.cuda.OutOfMemoryError:
            raise
        except (KeyError, OSError, RuntimeError, ValueError) as error:
            raise FileExistsError(
                f"{self.path}: {error}; remove it, or choose another name"
            ) from error
