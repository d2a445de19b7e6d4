"""Groups clips that have no labels."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from hoikernels._support.arguments import check_within
from hoikernels.data import ClipSet
from hoikernels.models import ManifoldNetwork
from hoikernels.models.manifold.features import ClipFeatures, clips_at_once
from hoikernels.nn import MotionViews, PackedClips, diffusion_weights, propagate_labels
from hoikernels.nn.manifold.bones import spread_bones
from hoikernels.nn.manifold.cast import Cast, joints_across
from hoikernels.nn.manifold.link_gcn import nearest
from hoikernels.tasks.actions.recognizer import ActionRecognizer
from hoikernels.training.loop import seeded
from hoikernels.training.precision import in_float32

_NEIGHBOURS = 5
_MOST_BONES = 48  # that are paired
_LEARNED_WEIGHT = 0.5  # of a trained network's costs, beside the views'


class Clusters(NamedTuple):
    """Groups of clips, and the links that they were found by.

    Attributes:
        numbers: [clips]. Cluster 0 is the largest.
        neighbours: [clips, k], nearest first.
        weights: [clips, k], of those links, from 0 to 1.
    """

    numbers: Tensor
    neighbours: Tensor
    weights: Tensor


@torch.no_grad()
@in_float32()
def cluster_clips(
    data: ClipSet,
    recognizer: ActionRecognizer | None = None,
    *,
    largest: int | None = None,
    device: torch.device | str = "cpu",
    seed: int = 0,
    progress: bool = False,
) -> Clusters:
    """Groups clips by label propagation over their own neighbour graph. No labels are read.

    Args:
        data: Two or more clips.
        recognizer: A trained one adds its learned distance, and brings its own device.
        largest: A cluster is cut while it has more clips. By default, twice the root of their
            number.
        device: Where the work is done.
        seed: Of the noise that weights the links.
        progress: Whether to show a bar on standard error.

    Returns:
        The cluster of each clip, and its links.

    Examples:
        >>> from hoikernels.data import synthetic_clips
        >>> cluster_clips(synthetic_clips(subjects=1, takes=1)).numbers.shape
        torch.Size([6])
    """
    count = len(data.clips)
    if count < 2:
        raise ValueError(f"expected at least 2 clips to cluster, got {count}")
    if largest is not None:
        check_within("largest", largest, 1)
    if recognizer:
        cast, network = recognizer.model.cast, recognizer.model.network
        recognizer.check_orientation(data)
        clips = recognizer.packed(data)
    else:
        joints = [clip.everyone for clip in data.clips]
        cast, network = Cast(data.skeleton, data.people, joints_across(data.skeleton, joints)), None
        clips = cast.normalized(joints, torch.device(device))
    neighbours = _neighbours(clips, cast, network, progress)
    with seeded(neighbours.device, seed):
        weights = diffusion_weights(neighbours)
    numbers = propagate_labels(neighbours, weights, largest or math.ceil(2 * math.sqrt(count)))
    return Clusters(numbers.cpu(), neighbours.cpu(), weights.cpu())


def _neighbours(
    clips: PackedClips, cast: Cast, network: ManifoldNetwork | None, progress: bool
) -> Tensor:
    views = MotionViews(spread_bones(cast.bones, _MOST_BONES), cast.joints)
    views.to(clips.joints.device).fit(clips)
    usual = network.costs(network(clips.sample(32))).mean().clamp(min=1e-6) if network else 1

    def make(rows: slice) -> list[Tensor]:
        return views(clips[rows]) + ([network(clips[rows])] if network else [])

    def compare(first: list[Tensor], second: list[Tensor]) -> Tensor:
        if not network:
            return views.distances(first, second)
        learned = network.costs(first[-1], second[-1]) / usual
        return views.distances(first[:-1], second[:-1]) + _LEARNED_WEIGHT * learned

    features, found = ClipFeatures(make, len(clips), clips_at_once((network or views).curves)), []
    for rows, _, costs in features.against(features, compare, progress):
        costs.diagonal(rows.start).fill_(torch.inf)
        found.append(nearest(costs, min(_NEIGHBOURS, len(clips) - 1)))
    return torch.cat(found)
