"""The variants of GPNN in Table 4 of its paper, as changes to a task's settings."""

from typing import Any

ABLATIONS: dict[str, dict[str, Any]] = {
    "GPNN": {},
    "no graph": {"structure": "none"},
    "constant graph": {"structure": "constant"},
    "no graph loss": {"link_loss": "none"},
    "no joint parsing": {"structure": "initial"},
    "1 round": {"rounds": 1},
    "2 rounds": {"rounds": 2},
    "4 rounds": {"rounds": 4},
}

IMAGE_ABLATIONS: dict[str, dict[str, Any]] = {
    **ABLATIONS,
    "the paper's losses": {"label_loss": "hinge", "link_loss": "l1"},
    "no distractors": {"distractors": 0.0},
    "MLP baseline": {"structure": "mlp"},
}

VIDEO_ABLATIONS: dict[str, dict[str, Any]] = {
    **ABLATIONS,
    "L1 graph loss": {"link_loss": "l1"},
    "no node memory": {"node_memory": False},
    "constant graph, no node memory": {"structure": "constant", "node_memory": False},
    "no graph, no node memory": {"structure": "none", "node_memory": False},
}
