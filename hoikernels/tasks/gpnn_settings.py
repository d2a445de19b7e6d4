"""What the settings for images and for videos share."""

from typing import Any

from hoikernels._support.arguments import MAX_REPEATS, MAX_WIDTH, check_choice, check_range
from hoikernels.nn.gpnn.losses import LINK_LOSSES
from hoikernels.training.loop import Schedule


class GPNNSettings(Schedule):
    link_loss: str

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self, "width", least=1, most=MAX_WIDTH)
        check_range(self, "batch_size", least=1)
        check_range(self, "rounds", least=1, most=MAX_REPEATS)
        check_range(self, "dropout", least=0, most=1)
        check_choice("link_loss", self.link_loss, LINK_LOSSES)


# The variants in Table 4 of the paper.
GPNN_ABLATIONS: dict[str, dict[str, Any]] = {
    "GPNN": {},
    "no graph": {"structure": "none"},
    "constant graph": {"structure": "constant"},
    "no graph loss": {"link_loss": "none"},
    "no joint parsing": {"structure": "initial"},
    "1 round": {"rounds": 1},
    "2 rounds": {"rounds": 2},
    "4 rounds": {"rounds": 4},
}
