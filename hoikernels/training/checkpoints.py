"""The state of an unfinished training, in one safetensors file that is replaced atomically."""

from dataclasses import dataclass
from pathlib import Path

from torch import Tensor, nn
from torch.optim import AdamW

from hoikernels._support.saving import write_file
from hoikernels.training.tensor_files import check_shapes, read_tensors, serialized

_VERSION = "1"
_MOMENTS = "exp_avg", "exp_avg_sq"


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    identity: str  # a digest of the data and settings

    def save(self, model: nn.Module, optimizer: AdamW, epochs: int) -> None:
        tensors = {f"model/{name}": tensor for name, tensor in model.state_dict().items()}
        for index, state in optimizer.state_dict()["state"].items():
            tensors |= {f"{index}/{name}": tensor for name, tensor in state.items()}
        facts = {"version": _VERSION, "identity": self.identity, "epochs": str(epochs)}
        write_file(self.path, serialized(tensors, facts))

    def is_stored(self) -> bool:
        """Whether the file is there, whole, and of this training."""
        try:
            return read_tensors(self.path)[1].get("identity") == self.identity
        except (OSError, ValueError):
            return False

    def restore(self, model: nn.Module, optimizer: AdamW) -> int:
        """Returns the epochs already done."""
        if not self.path.exists():
            return 0
        try:
            tensors, facts = read_tensors(self.path)
            if (facts.get("version"), facts.get("identity")) != (_VERSION, self.identity):
                raise ValueError("is not a checkpoint of this data and these settings")
            epochs = int(facts.get("epochs", ""))
            shapes = {f"model/{name}": tensor.shape for name, tensor in model.state_dict().items()}
            # A parameter has a state once it has had a gradient.
            parameters = enumerate(optimizer.param_groups[0]["params"])
            stepped = {index: p for index, p in parameters if f"{index}/step" in tensors}
            for index, parameter in stepped.items():
                shapes |= {f"{index}/{name}": parameter.shape for name in _MOMENTS}
            check_shapes(tensors, shapes | {f"{index}/step": () for index in stepped})
        except (OSError, ValueError) as error:
            raise FileExistsError(
                f"{self.path}: {error}; remove it, or choose another name"
            ) from error

        def state_of(owner: int | str) -> dict[str, Tensor]:
            own = (key for key in tensors if key.startswith(f"{owner}/"))
            return {key.partition("/")[2]: tensors[key].clone() for key in own}

        model.load_state_dict(state_of("model"))
        states = {index: state_of(index) for index in stepped}
        optimizer.load_state_dict(optimizer.state_dict() | {"state": states})
        return epochs
