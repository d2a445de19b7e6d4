"""Settings of the video recogniser, and their ablations."""

from dataclasses import dataclass, field
from typing import Any

from hoikernels._support.arguments import MAX_REPEATS, MAX_WIDTH, check_choice, check_range
from hoikernels.models.gpnn import STRUCTURES
from hoikernels.tasks.gpnn_settings import GPNN_ABLATIONS, GPNNSettings
from hoikernels.tasks.video.segmenter import MAX_STRIDE


@dataclass(frozen=True)
class VideoSettings(GPNNSettings):
    """How a `VideoRecognizer` is built and trained.

    Attributes:
        width: The channels of node and edge states, and of the segmenter's layers.
        link_width: The channels of each LSTM layer of the link.
        link_layers: The link's layers before the last, which has width 1.
        rounds: Of message passing in each segment.
        structure: How the adjacency is found, as for `GPNN`.
        node_memory: Whether each node has an LSTM over the segments, as each edge has.
        link_loss: "logistic"; "l1", the paper's; or "none".
        dropout: GPNN's rate.
        camera_moves: How far augmentation shifts and zooms the tracks, as a share of the frame.
            At 0 they are not mirrored either.
        balance: In GPNN's loss, a class weighs its count to the power of minus this.
        epochs: GPNN's passes over the videos. The segmenter makes twice as many.
        batch_size: The videos in each of GPNN's steps.
        learning_rate: GPNN's, at its peak.
        weight_decay: GPNN's. The segmenter's is twice as strong.
        seed: Of everything drawn at random.
        find_segments: Whether to train the segmenter, which `segment` and `stream` need.
        stride: The frames in each of its windows; 0 for a fifth of the median segment.
        segmenter_dropout: Its rate.
        segmenter_learning_rate: Its own, at its peak.

    Examples:
        >>> VideoSettings(epochs=20, find_segments=False).rounds
        3
    """

    width: int = 64
    link_width: int = 32
    link_layers: int = 1
    rounds: int = 3
    structure: str = "joint"
    node_memory: bool = True
    link_loss: str = "logistic"
    dropout: float = 0.2
    camera_moves: float = 0.05
    balance: float = 0.5
    epochs: int = 60
    batch_size: int = 12
    learning_rate: float = 5e-3
    weight_decay: float = 0.1
    seed: int = 0
    # GPNN's checkpoints hold a hash of the repr, and do not depend on these.
    find_segments: bool = field(default=True, repr=False)
    stride: int = field(default=0, repr=False)
    segmenter_dropout: float = field(default=0.3, repr=False)
    segmenter_learning_rate: float = field(default=1e-2, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self, "link_width", least=1, most=MAX_WIDTH)
        check_range(self, "link_layers", least=1, most=MAX_REPEATS)
        check_range(self, "camera_moves", "balance", "segmenter_learning_rate", least=0)
        check_range(self, "stride", least=0, most=MAX_STRIDE)
        check_range(self, "segmenter_dropout", least=0, most=1)
        check_choice("structure", self.structure, STRUCTURES)


ABLATIONS: dict[str, dict[str, Any]] = {
    **GPNN_ABLATIONS,
    "L1 graph loss": {"link_loss": "l1"},
    "no node memory": {"node_memory": False},
    "constant graph, no node memory": {"structure": "constant", "node_memory": False},
    "no graph, no node memory": {"structure": "none", "node_memory": False},
}
