"""The variants of GPNN in Table 4 of its paper, as overrides of the image or video settings."""

from typing import Any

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
