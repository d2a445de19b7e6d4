"""Settings of the interaction detector, and their ablations."""

from dataclasses import dataclass
from typing import Any

from hoikernels._support.arguments import check_choice, check_range
from hoikernels.models.gpnn import STRUCTURES
from hoikernels.nn.gpnn.losses import LABEL_LOSSES
from hoikernels.tasks.gpnn_settings import GPNN_ABLATIONS, GPNNSettings

FORMS = "robust", "paper"
_MOST_MEMBERS = 100


@dataclass(frozen=True)
class InteractionSettings(GPNNSettings):
    """How an `InteractionDetector` is built and trained.

    Attributes:
        width: Of node states and edges.
        rounds: Of message passing.
        dropout: On edges and on features.
        epochs: Passes over the training set.
        batch_size: Scenes in a step, over all processes.
        learning_rate: AdamW's, at its peak.
        weight_decay: AdamW's.
        seed: Of everything drawn at random.
        structure: As for `GPNN`. Or "mlp", the baseline that sees each pair alone, which is
            trained as the paper's form is.
        label_loss: "logistic", or the paper's "hinge", which weights rare actions more.
        link_loss: On the adjacency: "logistic", the paper's "l1", or "none".
        distractors: The share of training scenes that get boxes from other scenes. In the paper's
            form, scenes with features get none.
        jitter: How far the sides of boxes are moved in training, for their size.
        form: "robust", which keeps its scores in a crowd and finds actions with no object; or
            "paper", which reads actions from nodes, and does not use the next three settings.
        bystanders: The share of training scenes that get up to 30 boxes drawn at random.
        members: The networks whose answers are averaged. Time grows with their number.
        held_out: The share of the training images that calibrate the scores and choose the
            threshold, instead of being trained on. At most 500 are taken, and none if they would
            have fewer than 100 interactions.
    """

    width: int = 64
    rounds: int = 3
    dropout: float = 0.1
    epochs: int = 40
    batch_size: int = 64
    learning_rate: float = 5e-3
    weight_decay: float = 0.2
    seed: int = 0
    structure: str = "joint"
    label_loss: str = "logistic"
    link_loss: str = "logistic"
    distractors: float = 0.25
    jitter: float = 0.04
    form: str = "robust"
    bystanders: float = 0.75
    members: int = 3
    held_out: float = 0.05

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self, "distractors", "jitter", "bystanders", least=0)
        check_range(self, "members", least=1, most=_MOST_MEMBERS)
        check_range(self, "held_out", least=0, most=0.5)
        check_choice("structure", self.structure, [*STRUCTURES, "mlp"])
        check_choice("label_loss", self.label_loss, LABEL_LOSSES)
        check_choice("form", self.form, FORMS)

    @property
    def is_robust(self) -> bool:
        """Whether the network is `PairGPNN`, and neither the paper's nor the baseline."""
        return self.form == "robust" and self.structure != "mlp"


_OF_THE_PAPER = {
    **GPNN_ABLATIONS,
    "the paper's losses": {"label_loss": "hinge", "link_loss": "l1"},
    "no distractors": {"distractors": 0.0},
    "MLP baseline": {"structure": "mlp"},
}
ABLATIONS: dict[str, dict[str, Any]] = {
    **{name: {"form": "paper", **variant} for name, variant in _OF_THE_PAPER.items()},
    "robust form": {"form": "robust"},
}
