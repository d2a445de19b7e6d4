"""The state of an unfinished training, in one safetensors file that is replaced atomically."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import safetensors
import torch
from torch import Tensor, nn

from hoikernels.data.files import write_durably
from hoikernels.tasks.runs import serialized

_VERSION = "1"


def fingerprint(parts: Iterable[object]) -> str:
    """Of tensors' contents, and of anything else's repr."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, Tensor):
            digest.update(part.detach().cpu().flatten().contiguous().view(torch.uint8).numpy().data)
            part = part.shape
        digest.update(repr(part).encode())
    return digest.hexdigest()


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    identity: str  # the fingerprint of the data and settings

    def save(self, model: nn.Module, optimizer: torch.optim.Optimizer, epochs: int) -> None:
        tensors = {f"model/{name}": tensor for name, tensor in model.state_dict().items()}
        for index, state in optimizer.state_dict()["state"].items():
            tensors |= {f"{index}/{name}": tensor for name, tensor in state.items()}
        facts = {"version": _VERSION, "identity": self.identity, "epochs": str(epochs)}
        write_durably(self.path, serialized(tensors, facts))

    def restore(self, model: nn.Module, optimizer: torch.optim.Optimizer) -> int:
        """Returns the epochs already done."""
        if not self.path.exists():
            return 0
        states: dict[str, dict[str, Tensor]] = defaultdict(dict)
        try:
            with safetensors.safe_open(self.path, "pt") as file:
                facts = file.metadata() or {}
                for key in file.keys():  # noqa: SIM118 (not a dict)
                    owner, _, name = key.partition("/")
                    states[owner][name] = file.get_tensor(key).clone()
        except safetensors.SafetensorError:
            facts = {}
        if (facts.get("version"), facts.get("identity")) != (_VERSION, self.identity):
            raise FileExistsError(
                f"{self.path}: is not a checkpoint of this data and these settings; "
                "remove it, or choose another name"
            )
        model.load_state_dict(states.pop("model"))
        kept = {int(index): state for index, state in states.items()}
        optimizer.load_state_dict({**optimizer.state_dict(), "state": kept})
        return int(facts["epochs"])
