"""Settings of the video recogniser, and their ablations."""

from dataclasses import dataclass
from typing import Any

from hoikernels._support.arguments import MAX_REPEATS, MAX_WIDTH, check_choice, check_range
from hoikernels.models.gpnn import STRUCTURES
from hoikernels.tasks.gpnn_settings import GPNN_ABLATIONS, GPNNSettings


@dataclass(frozen=True)
class VideoSettings(GPNNSettings):
    width: int = 64
    link_width: int = 32
    link_layers: int = 1  # before the last, of width 1
    rounds: int = 3
    structure: str = "joint"  # as for GPNN
    node_memory: bool = True
    link_loss: str = "logistic"  # or "l1", the paper's; or "none"
    dropout: float = 0.2
    camera_moves: float = 0.05  # how far tracks are shifted and zoomed in training; 0 for no change
    balance: float = 0.5  # a class weighs its count to the power of minus this
    epochs: int = 60
    batch_size: int = 12
    learning_rate: float = 5e-3
    weight_decay: float = 0.1
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self, "link_width", least=1, most=MAX_WIDTH)
        check_range(self, "link_layers", least=1, most=MAX_REPEATS)
        check_range(self, "camera_moves", "balance", least=0)
        check_choice("structure", self.structure, STRUCTURES)


ABLATIONS: dict[str, dict[str, Any]] = {
    **GPNN_ABLATIONS,
    "L1 graph loss": {"link_loss": "l1"},
    "no node memory": {"node_memory": False},
    "constant graph, no node memory": {"structure": "constant", "node_memory": False},
    "no graph, no node memory": {"structure": "none", "node_memory": False},
}
