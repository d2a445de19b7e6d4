"""Settings of the interaction detector, and their ablations."""

from dataclasses import dataclass
from typing import Any

from hoikernels._support.arguments import MAX_REPEATS, MAX_WIDTH, check_choice, check_range
from hoikernels.models.gpnn import STRUCTURES
from hoikernels.nn.gpnn.losses import LABEL_LOSSES, LINK_LOSSES
from hoikernels.tasks.gpnn_ablations import GPNN_ABLATIONS
from hoikernels.training.loop import check_schedule


@dataclass(frozen=True)
class InteractionSettings:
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
        check_schedule(self)
        check_range(self, "width", least=1, most=MAX_WIDTH)
        check_range(self, "batch_size", least=1)
        check_range(self, "rounds", least=1, most=MAX_REPEATS)
        check_range(self, "distractors", "jitter", least=0)
        check_range(self, "dropout", least=0, most=1)
        check_choice("structure", self.structure, [*STRUCTURES, "mlp"])
        check_choice("label_loss", self.label_loss, LABEL_LOSSES)
        check_choice("link_loss", self.link_loss, LINK_LOSSES)


ABLATIONS: dict[str, dict[str, Any]] = {
    **GPNN_ABLATIONS,
    "the paper's losses": {"label_loss": "hinge", "link_loss": "l1"},
    "no distractors": {"distractors": 0.0},
    "MLP baseline": {"structure": "mlp"},
}
