"""What all pictures share."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hoikernels._support.saving import creating

# Names from the data are drawn as they are, never parsed as mathematics.
plain_text = matplotlib.rc_context({"text.parse_math": False, "text.usetex": False})

_MOST_ANNOTATED = 24  # classes, beyond which counts no longer fit in their cells


def save(figure: Figure, path: Path | str) -> None:
    with creating(Path(path), replace=True) as file:
        figure.savefig(file, format=Path(path).suffix[1:] or None, dpi=110, bbox_inches="tight")


def show_confusion(axes: Axes, truth: Sequence[str], predicted: Sequence[str], title: str) -> None:
    """Counts, shaded by their share of each true class."""
    classes, indices = np.unique([*truth, *predicted], return_inverse=True)
    counts = np.zeros((len(classes), len(classes)), int)
    np.add.at(counts, (indices[: len(truth)], indices[len(truth) :]), 1)
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere(counts) if len(classes) <= _MOST_ANNOTATED else []:
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", size=7, color=colour)
    size = min(9, 300 / max(len(classes), 1))
    axes.set_xticks(range(len(classes)), classes, rotation=90, size=size)
    axes.set_yticks(range(len(classes)), classes, size=size)
    axes.set(title=title, xlabel="predicted", ylabel="true")
