"""Settings of the interaction detector, and their ablations."""

from dataclasses import dataclass
from typing import Any

from hoikernels._support.arguments import check_choice, check_range
from hoikernels.models.gpnn import STRUCTURES
from hoikernels.nn.gpnn.losses import LABEL_LOSSES
from hoikernels.tasks.gpnn_settings import GPNN_ABLATIONS, GPNNSettings


@dataclass(frozen=True)
class InteractionSettings(GPNNSettings):
    width: int = 64
    rounds: int = 3
    dropout: float = 0.1
    epochs: int = 40
    batch_size: int = 64
    learning_rate: float = 5e-3
    weight_decay: float = 0.2
    seed: int = 0
    structure: str = "joint"  # as for GPNN; or "mlp", the baseline that sees each pair alone
    label_loss: str = "logistic"  # or "hinge"
    link_loss: str = "logistic"  # or "l1", or "none"
    distractors: float = 0.25  # the share of scenes that get some, unless they have features
    jitter: float = 0.04  # how far the sides of boxes are moved in training, for their size

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self, "distractors", "jitter", least=0)
        check_choice("structure", self.structure, [*STRUCTURES, "mlp"])
        check_choice("label_loss", self.label_loss, LABEL_LOSSES)


ABLATIONS: dict[str, dict[str, Any]] = {
    **GPNN_ABLATIONS,
    "the paper's losses": {"label_loss": "hinge", "link_loss": "l1"},
    "no distractors": {"distractors": 0.0},
    "MLP baseline": {"structure": "mlp"},
}
