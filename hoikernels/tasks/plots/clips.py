"""Pictures of skeleton clips, their neighbours and their labels."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import matplotlib
import torch
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from torch import Tensor

import hoikernels as hk
from hoikernels.data import Clip, ClipSet
from hoikernels.tasks.actions import ActionRecognizer, Clusters, Prediction, cluster_clips
from hoikernels.tasks.plots.common import plain_text, save, show_confusion
from hoikernels.training.precision import in_float32

_MOST_NODES = 800
_MOST_NAMED = 40  # groups in a legend
_MOST_COMPARED = 48  # clips, in the search for a pair to align
_POSES = 8  # drawn of each clip


def draw_results(
    recognizer: ActionRecognizer, test: ClipSet, found: Sequence[Prediction], folder: Path
) -> list[Path]:
    """Draws the confusion matrix, two clips of one action aligned, and the clips' neighbour graph.

    Args:
        recognizer: A trained one.
        test: Labelled clips.
        found: What `explain` made of them.
        folder: Gets `confusion.png`, `alignment.png` and, of two clips or more, `neighbours.png`.

    Returns:
        The paths of the pictures.
    """
    paths = [folder / f"{name}.png" for name in ("confusion", "alignment", "neighbours")]
    truth = [str(clip.label) for clip in test.clips]
    draw_confusion(truth, [each.label for each in found], paths[0])
    draw_alignment(recognizer, *_most_warped(recognizer, test, found), paths[1])
    if len(truth) < 2:
        return paths[:2]
    step = -(-len(truth) // _MOST_NODES)
    graph = cluster_clips(replace(test, clips=test.clips[::step]), recognizer)
    draw_neighbour_graph(graph, truth[::step], paths[2])
    return paths


@torch.no_grad()
@in_float32()
def _most_warped(
    recognizer: ActionRecognizer, test: ClipSet, found: Sequence[Prediction]
) -> tuple[Clip, Clip]:
    """Two clips of one action, if there are any, whose cost the warping lowers most."""
    clips = recognizer.record.arranged(test).clips
    if len(clips) == 1 and found[0].nearest and len(found[0].nearest[0].clip.joints):
        return clips[0], found[0].nearest[0].clip
    clips = sorted(clips, key=lambda clip: str(clip.label))[:_MOST_COMPARED]
    network = recognizer.model.network
    packed = recognizer.packed(ClipSet(recognizer.record.skeleton, clips))
    series = network(packed)
    unwarped = torch.cdist(series.flatten(1), series.flatten(1)).square()
    # The mean keeps a pair of copies, whose costs are rounding errors, from winning.
    gains = ((unwarped - network.costs(series)) / (unwarped + 0.1 * unwarped.mean() + 1e-9)).cpu()
    gains += 2 * torch.tensor([[one.label == other.label for other in clips] for one in clips])
    first, second = divmod(int(gains.fill_diagonal_(-1).argmax()), len(clips))
    return clips[first], clips[second]


@plain_text
def draw_confusion(truth: Sequence[str], predicted: Sequence[str], path: Path | str) -> None:
    """Draws how often each true label got each predicted one.

    Args:
        truth: A label for each clip.
        predicted: Likewise.
        path: Of the picture.
    """
    figure = Figure(figsize=(8, 8))
    show_confusion(figure.subplots(), truth, predicted, f"{len(truth)} clips")
    save(figure, path)


@plain_text
def draw_neighbour_graph(graph: Clusters, names: Sequence[str], path: Path | str) -> None:
    """Draws clips and their links. Of more than 800 clips, it draws those of the largest clusters.

    Args:
        graph: From `cluster_clips`.
        names: For each clip, the name whose mark it gets.
        path: Of the picture.
    """
    shown = graph.numbers.argsort(stable=True)[:_MOST_NODES]
    strengths = torch.zeros(len(shown), len(names))
    strengths = strengths.scatter_(1, graph.neighbours[shown], graph.weights[shown])[:, shown]
    strengths = strengths.maximum(strengths.T)
    places, ends = _layout(strengths), strengths.triu().nonzero()

    figure = Figure(figsize=(8, 8))
    axes = figure.subplots()
    shades = (0.1 + 0.5 * strengths[ends[:, 0], ends[:, 1]] ** 4).numpy()
    axes.add_collection(LineCollection(list(places[ends].numpy()), color="k", lw=shades, alpha=0.6))
    names = [names[index] for index in shown]
    marks = {}
    for number, name in enumerate(sorted(set(names))):
        own = places[torch.tensor([other == name for other in names])]
        colour, marker = matplotlib.colormaps["tab10"](number % 10), "os^D"[number // 10 % 4]
        marks[name] = axes.scatter(
            own[:, 0], own[:, 1], s=22, color=colour, marker=marker, zorder=2
        )
    named = list(marks)[:_MOST_NAMED]
    axes.legend([marks[n] for n in named], named, loc=(1, 0), frameon=False, fontsize=8)
    axes.set(title=f"{len(names)} clips, each joined to its nearest", aspect="equal")
    axes.set_axis_off()
    save(figure, path)


def _layout(strengths: Tensor, steps: int = 200) -> Tensor:
    """Links pull, all nodes push each other, and the centre holds them together."""
    places = torch.randn(len(strengths), 2, generator=torch.Generator().manual_seed(0))
    reach = len(places) ** 0.5
    for step in range(steps):
        gaps = torch.cdist(places, places).clamp(min=0.05)
        pulls = (strengths * gaps - 1 / gaps**2).fill_diagonal_(0)
        forces = pulls @ places - (pulls.sum(1, True) + 0.5) * places
        limit = 0.3 * reach * (1 - step / steps) ** 2
        places += forces * (limit / forces.norm(dim=1, keepdim=True)).clamp(max=0.2)
    return places


@plain_text
@torch.no_grad()
@in_float32()
def draw_alignment(recognizer: ActionRecognizer, clip: Clip, other: Clip, path: Path | str) -> None:
    """Draws two clips through time, joined where the network's DTW path matches them.

    Args:
        recognizer: A trained one.
        clip: With the joints of the training skeleton.
        other: Likewise.
        path: Of the picture.
    """
    clips = recognizer.packed(ClipSet(recognizer.record.skeleton, [clip, other]))
    series = recognizer.model.network(clips)
    best = hk.dtw_path(series[:1], series[1:], radius=recognizer.settings.radius)
    times = best.cells[0, : best.lengths[0]].T / max(series.shape[1] - 1, 1)
    chosen = torch.linspace(0, times.shape[1] - 1, _POSES).round().long()
    poses, times = clips.at(times[:, chosen]).cpu(), times.cpu()

    figure = Figure(figsize=(12, 7), layout="constrained")
    upper, middle, lower = figure.subplots(3, height_ratios=[3, 1.2, 3])
    lower.sharex(upper)
    lower.sharey(upper)
    rows = zip(
        (upper, lower),
        (clip, other),
        _side_by_side(poses, recognizer.record.dimensions),
        times,
        strict=True,
    )
    for row, (axes, one, frames, moments) in enumerate(rows):
        colour, level = f"C{row}", 1 - row
        _show_poses(axes, frames, recognizer.model.cast.bones, colour)
        title = one.name if one.label is None else f"{one.name}: {one.label}"
        axes.set_title(f"{title} ({len(one.joints)} frames)", color=colour, loc="left")
        middle.plot([0, 1], [level, level], color=colour)
        middle.scatter(moments[chosen], [level] * _POSES, color=colour, zorder=3)
    middle.plot(times, [1, 0], color="0.8", lw=1, zorder=1)
    middle.plot(times[:, chosen], [1, 0], color="0.2", lw=1, zorder=2)
    middle.set(
        yticks=[],
        frame_on=False,
        xlabel="Share of each clip. Lines join matched moments, and dots are the poses drawn.",
    )
    unwarped = float((series[0] - series[1]).square().sum())
    figure.suptitle(
        f"Aligned by DTW, which lowers the cost from {unwarped:.3g} to {float(best.costs[0]):.3g}"
    )
    save(figure, path)


def _side_by_side(poses: Tensor, dimensions: int) -> Tensor:
    """[clips, poses, joints, 3] to 2. 3D poses are half turned, so that steps and punches show."""
    across, depth = (1.0, 0.0) if dimensions == 2 else (0.8, 0.6)
    flat = poses @ torch.tensor([[across, 0], [0, 1], [depth, 0]])
    flat[..., 0] -= flat[..., 0].mean(2, keepdim=True)
    width, height = flat.abs().amax((0, 1, 2))
    flat[..., 0] += max(2.1 * width, height) * torch.arange(_POSES)[:, None]
    return flat


def _show_poses(axes: Axes, poses: Tensor, bones: Sequence[Sequence[int]], colour: str) -> None:
    lines = poses[:, torch.tensor(bones)].flatten(0, 1).numpy()
    axes.add_collection(LineCollection(list(lines), color=colour))
    axes.scatter(poses[..., 0], poses[..., 1], s=5, color=colour)
    axes.set_aspect("equal")
    axes.set_axis_off()
