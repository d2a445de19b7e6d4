"""Pictures of skeleton clips and their distances."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from torch import Tensor

from hoikernels.tasks.plots.common import plain_text, save


@plain_text
def draw_distances(costs: Tensor, rows: Sequence[str], columns: Sequence[str], path: Path) -> None:
    """DTW costs [test clips, training clips], grouped by label."""
    figure = Figure(figsize=(7, 6), layout="constrained")
    axes = figure.subplots()
    orders = []
    for labels, axis in ((rows, axes.yaxis), (columns, axes.xaxis)):
        orders.append(sorted(range(len(labels)), key=labels.__getitem__))
        ranked, classes = sorted(labels), sorted(set(labels))
        axis.set_ticks([ranked.index(c) + (ranked.count(c) - 1) / 2 for c in classes], classes)
    image = axes.imshow(
        costs[orders[0]][:, orders[1]].sqrt().numpy(), cmap="viridis", aspect="auto"
    )
    figure.colorbar(image, label="square root of the DTW cost")
    axes.set(title="Distances between clips", xlabel="training clips", ylabel="test clips")
    save(figure, path)
