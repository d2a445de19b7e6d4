"""Draws docs/results/speed.svg from the tables in docs/results: python bench/chart.py"""

import re
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs" / "results"
# The chart's label: the first cell of its row.
HEADLINES = {
    "DTW matrix, 1 channel": "dtw_matrix 128x128, T=128, D=1",
    "DTW matrix, 6 channels": "dtw_matrix 64x64, T=128, D=6",
    "DTW matrix, 2,280 channels": "dtw_matrix 32x32, T=100, D=2280",
    "Soft-DTW and gradient, 1 channel": "soft-DTW with backward, B=16, T=256, D=1",
    "Soft-DTW and gradient, 64 channels": "soft-DTW with backward, B=16, T=256, D=64",
    "se3_exp, a million poses": "se3_exp, 1,000,000 poses",
    "se3_log, a million poses": "se3_log, 1,000,000 poses",
    "DTW search, a million samples": (
        "dtw_search, 2 queries of 128 in 10^6 samples of a random walk, radius 12"
    ),
    "Graph attention and gradient": (
        "attend (dot) with backward, 8,000 nodes, degree 20, 4 heads of 16"
    ),
    "aggregate, packed": "packed aggregate, B=32, N=100, D=256",
    "aggregate, dense": "aggregate, B=32, N=100, D=256",
    "union_roi_align": "256 channels, 2\N{MULTIPLICATION SIGN}2 samples",
    "GPNN step, real scene sizes": "GPNN step, 64 V-COCO scenes, d=256",
    "GPNN step, equal sizes": "GPNN step, B=8, N=32, d=256",
}


def speed_up(page, work):
    """Over the fastest peer, which a row names first."""
    row = re.search(
        rf"^\| {re.escape(work)} \|[^|]*\| ([\d.]+)x ([^,|]*[^,| ])", page, re.MULTILINE
    )
    return float(row[1]), row[2]


def draw():
    page = "".join(path.read_text() for path in DOCS.glob("*.md"))
    found = [speed_up(page, work) for work in HEADLINES.values()]
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes = figure.subplots()
    axes.barh(list(HEADLINES), [ratio - 1 for ratio, _ in found], left=1, color="#3b74b5")
    for row, (ratio, peer) in enumerate(found):
        place = {"xy": (max(ratio, 1), row), "xytext": (4, 0), "textcoords": "offset points"}
        axes.annotate(f"{ratio:g}x {peer}", **place, va="center", fontsize=9)
    axes.axvline(1, color="0.3", linewidth=0.8)
    axes.set(xscale="log", xlim=(0.7, 900), xlabel="Times as fast as the fastest peer")
    axes.set_xticks(ticks := [1, 2, 5, 10, 20, 50, 100], map(str, ticks))
    axes.minorticks_off()
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "speed"}):
        figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})
    return figure


if __name__ == "__main__":
    draw()
