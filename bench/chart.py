"""Draws the README's chart from the tables in docs/results: python bench/chart.py"""

import re
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

RESULTS = Path(__file__).parents[1] / "docs" / "results"
# The chart's label: the first cell of its row.
HEADLINES = {
    "DTW matrix, 1 channel": "dtw_matrix 128x128, T=128, D=1",
    "DTW matrix, 6 channels": "dtw_matrix 64x64, T=128, D=6",
    "DTW matrix, 2,280 channels": "dtw_matrix 32x32, T=100, D=2280",
    "Soft-DTW with gradient, 64 channels": "soft-DTW with backward, B=16, T=256, D=64",
    "DTW search in a million samples": (
        "dtw_search, 2 queries of 128 in 10^6 samples of a random walk, radius 12"
    ),
    "SE(3) exp, a million poses": "se3_exp, 1,000,000 poses",
    "SE(3) log, a million poses": "se3_log, 1,000,000 poses",
    "Forward kinematics with gradient": "se3_chain with backward, 2,000 bodies of 24 joints",
    "Point alignment with gradient": "se3_align with backward, 10,000 sets of 50",
    "Graph attention with gradient": (
        "attend (dot) with backward, 8,000 nodes, degree 20, 4 heads of 16"
    ),
    "Sum over a sparse graph with gradient": (
        "packed propagate with backward, 20,000 nodes, 400,000 edges, D=128"
    ),
    "Sum over a sparse graph, forward only": "packed propagate, 20,000 nodes, 400,000 edges, D=128",
    "RoI Align of box pairs": "256 channels, 2\N{MULTIPLICATION SIGN}2 samples",
    "GPNN training step": "GPNN step, 64 V-COCO scenes, d=256",
}


def speed_ups():
    """For each headline, the speed-up over the fastest peer in its row, and that peer."""
    tables = "".join(page.read_text() for page in RESULTS.glob("*.md"))
    for work in HEADLINES.values():
        (cell,) = re.findall(rf"^\| {re.escape(work)} \|[^|]*\| ([^|]*) \|", tables, re.MULTILINE)
        yield min((float(ratio), peer) for ratio, peer in re.findall(r"([\d.]+)x ([^,]+)", cell))


def caption(ratio, peer):
    return f"{ratio:g}x {peer}"


def draw():
    found = list(speed_ups())
    figure = Figure(figsize=(8, 0.6 + 0.27 * len(found)), layout="constrained")
    axes = figure.subplots()
    axes.barh(list(HEADLINES), [ratio - 1 for ratio, _ in found], left=1, color="#3b74b5")
    for row, (ratio, peer) in enumerate(found):
        place = {"xy": (max(ratio, 1), row), "xytext": (4, 0), "textcoords": "offset points"}
        axes.annotate(caption(ratio, peer), **place, va="center", fontsize=9)
    axes.axvline(1, color="0.3", linewidth=0.8)
    axes.set(xscale="log", xlim=(0.7, 1500), xlabel="Times as fast as the fastest other code")
    axes.set_xticks(ticks := [1, 2, 5, 10, 20, 50, 100], map(str, ticks))
    axes.minorticks_off()
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "speed"}):
        figure.savefig(RESULTS / "speed.svg", metadata={"Date": None, "Creator": None})
    return figure


if __name__ == "__main__":
    draw()
